"""Translates between one output's values, as callers write them, and a code for each cell."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.batch import Batch
from andor_runtime.data.bindings import Bindings, Members, as_member, hint
from andor_runtime.data.layout import Layout
from andor_runtime.errors import DataError
from andor_runtime.kernels.frame import UNKNOWN_CODE, UNSET_CODE
from andor_runtime.signature import Output

SETS = (set, frozenset)
_MOST_LISTED = 1 << 12  # Values of a domain that get a table to look them up in.


class _Unset(Enum):
    UNSET = "UNSET"

    def __repr__(self) -> str:
        return "andor.UNSET"

    def __bool__(self) -> bool:
        return False


UNSET = _Unset.UNSET


class Partial(dict[Any, Any]):
    """An annotation of some cells of an output. The cells that it leaves out are unknown, rather than not set."""

    def __repr__(self) -> str:
        return f"Partial({super().__repr__()})"


def listed(value: Any) -> Any:
    """Arrays, series and tensors become lists. A masked entry becomes None, and so is unknown."""
    return value.tolist() if hasattr(value, "tolist") else value


def cells_of(value: Any, shape: Sequence[int | None]) -> list[Any]:
    """The cells of nested sequences, in order. None stands for all the cells beneath it."""
    if not shape:
        return [listed(value)]
    if value is None:
        return [None] * prod(extent or 0 for extent in shape)
    value = listed(value)
    if isinstance(value, (str, *SETS)) or not isinstance(value, Sequence):
        raise DataError(f"expected a sequence of values, not {value!r}")
    if shape[0] not in (None, len(value)):
        raise DataError(f"expected {shape[0]} values along an axis, to match the inputs, but there are {len(value)}")
    return list(value) if len(shape) == 1 else [cell for part in value for cell in cells_of(part, shape[1:])]


def fields_of(value: Any, count: int, bare: bool) -> Sequence[Any]:
    if bare:
        return (value,)
    value = listed(value)
    if not isinstance(value, list | tuple) or len(value) != count:
        raise DataError(f"expected {count} fields, not {value!r}")
    return value


class Sets:
    """The sets of values that codes refer to: each is its length, and then its values' codes."""

    def __init__(self, lenient: bool) -> None:
        self.lenient, self.words = lenient, list[int]()

    def code(self, members: Iterable[int]) -> int:
        codes = sorted({code for code in members if code >= UNSET_CODE})
        if len(codes) == 1:
            return codes[0]
        self.words += [len(codes), *codes]
        return UNKNOWN_CODE if UNKNOWN_CODE in codes else UNSET_CODE - (len(self.words) - len(codes))


class Codec:
    """Translates one output's cells and values, for examples of one size."""

    def __init__(self, output: Output, layout: Layout, bindings: Bindings) -> None:
        self.output, self._bindings = output, bindings
        self._axes = bindings.axes(layout.boxes[output.array], output.domains)
        self.shape, self._value_shape = layout.shapes[output.array]
        self.cells = prod(self.shape)

    def _position(self, parts: Sequence[Any], first: int) -> int:
        position = 0
        for k, part in enumerate(parts, first):
            axis, domain, member = self._axes[k], self.output.domains[k], part
            if isinstance(member, float | np.floating) and float(member).is_integer():
                member = int(member)
            member = as_member(member)
            if member not in (self._bindings.positions(domain) if domain else axis if isinstance(member, int) else ()):
                where = f"{axis.start}..{axis.stop}" if isinstance(axis, range) else f"`{domain}`{hint(part, axis)}"
                raise DataError(f"{listed(part)!r} is not in {where}")
            position = position * len(axis) + (
                self._bindings.positions(domain)[member] if domain else axis.index(member)
            )
        return position

    @cached_property
    def codes(self) -> dict[Any, int]:
        plain = not self.output.record and len(self._axes[-1]) <= _MOST_LISTED
        return {None: UNKNOWN_CODE} | ({member: i for i, member in enumerate(self._axes[-1])} if plain else {})

    def _code(self, value: Any, allowed: Sets) -> int:
        if value is None:
            return UNKNOWN_CODE
        if value is UNSET:
            if not self.output.is_set:
                raise DataError("the root reads this output, so it cannot be UNSET; None leaves it unknown")
            return UNSET_CODE
        if isinstance(value, SETS):
            return allowed.code([self._code(member, allowed) for member in value])
        fields = fields_of(value, len(self._value_shape), not self.output.record)
        if None not in fields:
            try:
                return self._position(fields, self.output.ndim)
            except DataError:
                if allowed.lenient:
                    return allowed.code([])
                raise
        choices = zip(fields, self._axes[self.output.ndim :], strict=True)
        if all(field is None for field in fields):
            return UNKNOWN_CODE
        return self._code(set(product(*(axis if field is None else [field] for field, axis in choices))), allowed)

    def index(self, cell: int) -> Any:
        """A cell's index as callers write it."""
        at = np.unravel_index(cell, self.shape)
        index = tuple(axis[int(k)] for axis, k in zip(self._axes, at, strict=False))
        return index[0] if len(index) == 1 else index

    def cell_name(self, cell: int) -> str:
        index = self.index(cell) if self.shape else ()
        inside = ", ".join(map(repr, index if isinstance(index, tuple) else [index]))
        return f"`{self.output.name}[{inside}]`" if self.shape else f"`{self.output.name}`"

    def encode(self, annotation: Any, allowed: Sets) -> list[int]:
        output, place = self.output, f"output `{self.output.name}`"
        try:
            if output.ndim and (isinstance(annotation, Mapping) or (output.is_set and annotation is not None)):
                if not isinstance(annotation, Mapping if output.is_set else Partial):
                    raise DataError("expected a dict from index to value" if output.is_set else "expected a sequence")
                codes = [UNKNOWN_CODE if isinstance(annotation, Partial) else UNSET_CODE] * self.cells
                for index, value in annotation.items():
                    place = f"output `{output.name}` at {index!r}"
                    cell = self._position(fields_of(index, output.ndim, output.ndim == 1), 0)
                    codes[cell] = self._code(value, allowed)
                return codes
            values = cells_of(annotation, self.shape)
            try:
                return list(map(self.codes.__getitem__, values))
            except KeyError, TypeError:
                codes = []
            try:
                for value in values:
                    codes.append(self._code(value, allowed))
            finally:
                place = f"cell {self.cell_name(len(codes))}" if len(codes) < len(values) else place
            return codes
        except DataError as error:
            raise DataError(f"{place}: {error}") from None

    @cached_property
    def _members(self) -> list[Callable[[NDArray[Any]], NDArray[Any]]]:
        """For each axis, from positions to what they stand for."""

        def look_up(axis: Members) -> Any:
            if isinstance(axis, range):
                return partial(np.add, np.int64(axis.start), dtype=np.int64)
            is_number = all(isinstance(member, int) and abs(member) < 2**63 for member in axis)
            return np.array(axis, None if is_number else object).take

        return list(map(look_up, self._axes))

    def members(self, codes: NDArray[np.int32]) -> NDArray[Any]:
        """For an output that is no record."""
        return self._members[-1](codes)

    def _look_up(self, positions: NDArray[Any], shape: Sequence[int], first: int) -> list[NDArray[Any]]:
        parts = np.unravel_index(positions, shape) if len(shape) > 1 and len(positions) else [positions] * len(shape)
        return [members(part) for members, part in zip(self._members[first:], parts, strict=False)]

    def decode(self, codes: NDArray[np.int32]) -> Any:
        output = self.output
        if output.ndim and not output.is_set:
            if not output.record:
                return self.members(codes.reshape(self.shape))
            fields = self._look_up(codes, self._value_shape, output.ndim)
            mixed = len({field.dtype for field in fields}) > 1
            return np.stack(fields, -1, dtype=object if mixed else None).reshape(*self.shape, len(fields))
        cells = np.flatnonzero(codes >= 0)
        columns = [field.tolist() for field in self._look_up(codes[cells], self._value_shape, output.ndim)]
        values = list(zip(*columns, strict=True)) if output.record else columns[0]
        if not output.ndim:
            return values[0] if values else UNSET
        indices = [axis.tolist() for axis in self._look_up(cells, self.shape, 0)]
        return dict(zip(zip(*indices, strict=True) if output.ndim > 1 else indices[0], values, strict=True))


def codecs(layout: Layout, bindings: Bindings) -> list[Codec]:
    if not layout.codecs:
        layout.codecs = [Codec(output, layout, bindings) for output in bindings.signature.outputs]
    return layout.codecs


def plain_codec(batch: Batch) -> Codec | None:
    """In the usual case one codec can translate the whole batch at once: the root reads the one output, and its cells
    all have one member of one domain."""
    outputs = batch.bindings.signature.outputs
    if len(outputs) != 1 or outputs[0].is_set or outputs[0].record:
        return None
    is_one_domain = (
        len(batch.layouts) == 1 or len({layout.boxes[outputs[0].array][-1] for layout in batch.layouts}) == 1
    )
    return codecs(batch.layouts[0], batch.bindings)[0] if is_one_domain else None
