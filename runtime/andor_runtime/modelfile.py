"""Model files: a zip archive of one JSON document and some arrays, with no code and no pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, StrictInt, StrictStr

from andor_runtime.data.arrays import checked, with_constants
from andor_runtime.data.bindings import Bindings
from andor_runtime.data.weights import Block, axes_of
from andor_runtime.errors import DataError, in_units
from andor_runtime.learning.problem import Pass
from andor_runtime.signature import Signature

FORMAT = 1
_HEADER = "model.json"
_MOST_GROWTH, _ANY_SIZE = 100, 2**26  # When it is unpacked; and bytes.


class Ranks(BaseModel):
    """The ranks that a fit saw, and the scores, at its temperature, that lie between them."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings", defer_build=True)

    temperature: float = Field(ge=0)
    levels: list[float]
    thresholds: list[float]

    def of(self, scores: NDArray[np.float64]) -> list[Any]:
        levels = [int(level) if level.is_integer() else level for level in self.levels]
        return [levels[k] for k in np.searchsorted(self.thresholds[: len(levels) - 1], scores)]


class Fitted(BaseModel):
    """What the last fit leaves behind, besides weights."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings", defer_build=True)

    temperature: float = Field(default=1.0, gt=0)
    prefers_risk: bool = False
    converged: bool = False
    skipped: list[int] = []
    history: list[Pass] = []
    ranks: Ranks | None = None
    counting: tuple[PositiveFloat, PositiveFloat] | None = None  # Of the convex BP that the weights were fitted to.


class Header(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    format: int
    sources: dict[str, str] = Field(min_length=1)
    imports: dict[str, dict[str, str]]
    overrides: str
    members: dict[str, list[StrictStr | StrictInt]]
    assigned: list[str]
    sizes: dict[str, int]
    fitted: Fitted
    metadata: dict[str, Any]


@dataclass(frozen=True)
class ModelFile:
    header: Header
    arrays: dict[str, NDArray[Any]]

    @staticmethod
    def of(bindings: Bindings, blocks: Mapping[str, Block], fitted: Fitted, metadata: dict[str, Any]) -> ModelFile:
        signature = bindings.signature
        supplied = [c.name for c in signature.constants if c.values is None and c.name in bindings.constants]
        arrays = {f"constants/{name}": bindings.constants[name] for name in supplied}
        for name, block in blocks.items():
            arrays |= {f"weights/{name}": block.values} | ({} if block.seen is None else {f"seen/{name}": block.seen})
        header = Header(
            format=FORMAT,
            sources=signature.sources,
            imports=signature.imports,
            overrides=signature.overrides,
            members={name: list(members) for name, members in bindings.members.items()},
            assigned=sorted(bindings.assigned),
            sizes=dict(bindings.shapes),
            fitted=fitted,
            metadata=metadata,
        )
        return ModelFile(header, arrays)

    def write(self, file: IO[bytes]) -> None:
        document = self.header.model_dump(exclude={"fitted"}) | {
            "fitted": json.loads(self.header.fitted.model_dump_json()),
            "arrays": list(self.arrays),  # The archive's own list has no checksum.
        }
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(document), zipfile.ZIP_DEFLATED, 1)
            for name, array in self.arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

    @staticmethod
    def read(file: Path | IO[bytes]) -> ModelFile:
        try:
            with zipfile.ZipFile(file) as archive:
                packed, whole = (
                    sum(getattr(it, size) for it in archive.filelist) for size in ("compress_size", "file_size")
                )
                if whole > _MOST_GROWTH * packed + _ANY_SIZE:
                    raise ValueError(f"it would unpack to {in_units(whole)}")
                document = json.loads(archive.read(_HEADER))
                if document["format"] > FORMAT:
                    raise DataError(
                        f"{file} has format {document['format']}, and this andor reads up to {FORMAT}; upgrade it"
                    )
                if not isinstance(json.loads(document["overrides"]), dict):
                    raise ValueError("its constants are not a JSON object")
                arrays = {}
                for name in document.pop("arrays"):
                    with archive.open(f"{name}.npy") as member:
                        arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
                        member.read()  # Reaching the end checks the checksum.
                return ModelFile(Header.model_validate(document), arrays)
        except DataError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
            MemoryError,
        ) as error:
            raise DataError(f"{file} is not a model file, or is damaged: {error}") from None

    def bindings(self, signature: Signature) -> Bindings:
        bindings = Bindings(signature)
        for name, members in self.header.members.items():
            bindings = bindings.assign(name, members)
        bindings = replace(bindings, assigned=frozenset(self.header.assigned)).with_sizes(self.header.sizes)
        constants = {name.removeprefix("constants/"): array for name, array in self.arrays.items()}
        return with_constants(bindings, constants)

    def blocks(self, bindings: Bindings) -> dict[str, Block]:
        """Kernels trust these shapes and positions, so they are checked like any data."""
        blocks = {}
        for weight in bindings.signature.weights:
            if f"weights/{weight.name}" not in self.arrays:
                continue
            place = f"the model file's weight `{weight.name}`"
            values, seen = (
                checked(self.arrays[f"weights/{weight.name}"], "real", place),
                self.arrays.get(f"seen/{weight.name}"),
            )
            try:
                shape = tuple(map(len, axes_of(weight, bindings)))
            except KeyError as size:
                raise DataError(f"{place} needs the size {size}, which the file lacks") from None
            fits = values.shape == shape
            if seen is not None:
                seen = checked(seen, "int", place)
                fits = values.shape == seen.shape == (seen.size,)
                fits = fits and bool((np.diff(seen, prepend=-1, append=prod(shape)) > 0).all())
            if not fits:
                raise DataError(f"{place} does not fit its shape, {shape}; the file is damaged")
            blocks[weight.name] = Block(shape, values, seen)
        return blocks
