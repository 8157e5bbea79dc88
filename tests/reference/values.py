"""What an expression can evaluate to, besides Python's own numbers."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Member:
    """A member of a listed or open domain. A label that several domains share has no position yet."""

    label: object
    position: int | None


@dataclass(frozen=True)
class Record:
    values: tuple
    names: tuple | None = None


@dataclass
class Array:
    """A NumPy array of objects. Without `axes`, each axis starts at 0."""

    cells: np.ndarray
    axes: list | None = None


@dataclass
class Affine:
    """`constant + Σ coefficient · weight`. Terms are never merged, so a forbidden weight cannot cancel."""

    constant: float
    terms: list


def array_of(items, shape, axes=None):
    cells = np.empty(len(items), dtype=object)
    cells[:] = items
    return Array(cells.reshape(shape), axes)


def vector_of(items):
    if items and isinstance(items[0], Array):
        return Array(np.stack([item.cells for item in items]))
    return array_of(items, len(items))


def number(value):
    if isinstance(value, Member):
        value = value.position
    if not isinstance(value, int | float):
        raise TypeError(f"{value!r} is not a number")
    return int(value) if isinstance(value, bool) else value


def integer(value):
    value = number(value)
    if not isinstance(value, int):
        raise TypeError(f"{value!r} is not an integer")
    return value


def parts(value):
    """The cells of an array, the fields of a record, or a scalar alone."""
    if isinstance(value, Array):
        return list(value.cells.flat)
    return list(value.values) if isinstance(value, Record) else [value]


def scalars(value):
    """The indices that a value stands for: one for each field of a record."""
    if isinstance(value, Record):
        return [scalar for part in value.values for scalar in scalars(part)]
    return [value]


def exported(value):
    """The form in which Python sees a value."""
    if isinstance(value, Record):
        return tuple(map(exported, scalars(value)))
    return value.label if isinstance(value, Member) else value
