"""Checks a caller's numbers, and brings them into the types that kernels read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.bindings import Bindings, solve_sizes
from andor_runtime.errors import DataError
from andor_runtime.signature import Data, shape_of

_LARGEST_REAL = np.finfo(np.float64).max
_LARGEST_INTEGER = 2**53  # Far below where index arithmetic could overflow.


def as_numbers(value: object) -> NDArray[Any]:
    """Raises a `DataError` that says what is wrong, but not where."""
    if getattr(value, "mask", None) is not None and np.ma.is_masked(value):
        raise DataError("expected numbers, but some entries are masked; fill them in")
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
        if array.dtype == object and not any(isinstance(x, str | None) for x in array.flat):
            array = array.astype(np.float64)
    except ValueError, TypeError:
        raise DataError("expected an array of numbers, with rows of one length") from None
    except OverflowError:
        raise DataError("an integer is too large for a double") from None
    if array.dtype.kind not in "biuf":
        found = next((x for x in array.ravel().tolist() if not isinstance(x, int | float)), array.dtype)
        raise DataError(f"expected numbers, but found {found!r}")
    return array


def unfit(values: NDArray[Any], type_: str) -> tuple[int, str] | None:
    """The first of the flat values that is not of the language's type, and what is expected of it."""
    if not values.size or values.dtype == bool:
        return None
    if type_ == "real":
        if np.maximum.reduce(values) <= _LARGEST_REAL:
            return None
        fits, expected = values <= _LARGEST_REAL, "a finite number or -inf"
    elif type_ == "bool":
        fits, expected = (values == 0) | (values == 1), "true or false"
    elif values.dtype.kind == "i" and np.maximum.reduce(np.abs(values, dtype=float)) < _LARGEST_INTEGER:
        return None
    else:
        fits, expected = (
            (values >= -_LARGEST_INTEGER) & (values <= _LARGEST_INTEGER) & (values == np.floor(values)),
            "an integer",
        )
    return None if fits.all() else (int(np.argmin(fits)), expected)


def normalised(values: NDArray[Any], type_: str) -> NDArray[Any]:
    array = np.asarray(values, np.float64 if type_ == "real" else np.int64, order="C")
    return array if array.flags.aligned else array.copy()


def entry_text(shape: tuple[int, ...], position: int, value: object, expected: str) -> str:
    index = ", ".join(str(int(k)) for k in np.unravel_index(position, shape))
    return f"{f'the entry at position [{index}]' if shape else 'the value'} is {value}; expected {expected}"


def checked(value: object, type_: str, place: str) -> NDArray[Any]:
    """A copy of one array of the language's type."""
    try:
        array = as_numbers(value)
    except DataError as error:
        raise DataError(f"{place}: {error}") from None
    if problem := unfit(array.ravel(), type_):
        raise DataError(f"{place}: {entry_text(array.shape, problem[0], array.flat[problem[0]], problem[1])}")
    return normalised(array, type_).copy()


def with_constants(bindings: Bindings, supplied: Mapping[str, object]) -> Bindings:
    """Adds the grammar's literal arrays and those that the caller supplies, with the shapes that they bind."""
    constants, sizes = dict(bindings.constants), dict(bindings.sizes)
    for constant in bindings.signature.constants:
        if constant.values is not None:
            constants[constant.name] = normalised(np.array(constant.values), constant.type)
        elif constant.name in supplied:
            constants[constant.name] = checked(supplied[constant.name], constant.type, f"constant `{constant.name}`")
            solve_sizes(constant.binds, constants[constant.name].shape, sizes)
    # An open domain may yet be collected from annotations, so only plain sizes are bound here.
    shapes = {name: size for name, size in sizes.items() if name not in bindings.open_domains}
    bindings = replace(bindings, constants=constants).with_sizes(shapes)
    check_constants(bindings)
    return bindings


def check_constants(bindings: Bindings) -> None:
    for constant in bindings.signature.constants:
        array = bindings.constants.get(constant.name)
        if array is not None and constant.values is None:
            try:
                expected = expected_shape(constant, bindings, bindings.sizes)
            except KeyError:  # It is checked again when all sizes are known.
                continue
            if array.shape != expected:
                raise DataError(f"constant `{constant.name}`: expected shape {expected}, not {array.shape}")


def expected_shape(data: Data, bindings: Bindings, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return shape_of(bindings.signature.arrays[data.array].box(sizes))[: data.ndim]
