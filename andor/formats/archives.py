"""Between the bytes of an `.npz` file and its arrays, with no pickle and no trust in what its headers declare."""

import io
import sys
import zipfile
from math import prod
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from andor.formats.text import check_expansion
from andor_runtime.errors import DataError, in_units

type Arrays = dict[str, NDArray[Any]]


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, place: str) -> NDArray[Any]:
    """NumPy allocates what a header declares, so that is checked first."""
    with archive.open(member) as file:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = header(file)
        if dtype.hasobject:
            raise DataError(
                f"{place} holds Python objects, which andor never unpickles; save numbers or strings, and put"
                " examples of different lengths end to end, with an array `lengths`"
            )
        if dtype.kind not in "biufUS":
            raise DataError(f"{place} holds {dtype}; expected numbers or strings")
        # Axes beside an empty one take no room in the file, but each of their entries would become an example.
        size = prod(shape) * dtype.itemsize if all(shape) else prod(filter(None, shape)) >> 10
        if size > member.file_size or not dtype.itemsize:
            raise DataError(f"{place} declares the shape {shape}, but has only {in_units(member.file_size)}")
        file.seek(0)
        array = npy.read_array(file, allow_pickle=False)
    if dtype.kind == "U" and np.frombuffer(array.tobytes(), f"{dtype.byteorder}u4").max(initial=0) > sys.maxunicode:
        raise DataError(f"{place} holds strings that are not Unicode")
    return np.char.decode(array, "utf-8") if dtype.kind == "S" else array


def unpack(contents: bytes, name: str) -> Arrays:
    try:
        with zipfile.ZipFile(io.BytesIO(contents)) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            check_expansion(name, len(contents), sum(member.file_size for member in members))
            return {(key := it.filename[:-4]): _array(archive, it, f"{name}: `{key}`") for it in members}
    except DataError, MemoryError:
        raise
    except Exception as error:  # Zip files, their several compressions and NumPy's headers each fail in their own way.
        raise DataError(f"{name}: not an .npz file, or a damaged one: {error}") from None


def pack(arrays: Arrays) -> bytes:
    """`numpy.savez` would take some names for its own parameters."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)
    return file.getvalue()
