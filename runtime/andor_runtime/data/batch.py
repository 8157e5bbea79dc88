"""A batch as the driver reads it: each example's layout, and the addresses of its inputs."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.arrays import expected_shape
from andor_runtime.data.bindings import Bindings, extreme, solve_sizes
from andor_runtime.data.inputs import Column
from andor_runtime.data.layout import Layout, Needs
from andor_runtime.errors import DataError
from andor_runtime.fields.options import Report
from andor_runtime.kernels.frame import FIRST_CELL, FIRST_ENTRY, INPUTS, LAYOUT, address_of

_WORK_OF_FEATURE = 16  # Operations.
_MOST_LAYOUTS = 4096  # That are remembered between batches.


def implied_sizes(columns: Sequence[Column], i: int, bindings: Bindings) -> dict[str, int]:
    """The sizes that are known once example `i` is, with those that the model has already."""
    sizes = dict(bindings.sizes)
    for column in sorted(columns, key=lambda column: 0 in column.shapes[i]):
        solve_sizes(column.data.binds, column.shapes[i], sizes)
    return sizes


def bind_shared_sizes(columns: Sequence[Column], count: int, bindings: Bindings) -> Bindings:
    for i in range(count):
        if bindings.lack is None:
            break
        bindings = bindings.with_sizes(implied_sizes(columns, i, bindings))
    return bindings


def _extremes(columns: Sequence[Column], bindings: Bindings) -> dict[str, list[int]]:
    """For each size that is the least or the most of an input, its value in each example."""
    found = {}
    for size in bindings.signature.sizes:
        for column in columns if size.source in ("least", "most") else ():
            if size.of == column.data.name:
                parts = np.split(column.entries, column.starts[1:-1])
                found[size.name] = [extreme(part, size.source) for part in parts]
    return found


def _layout(columns: Sequence[Column], i: int, extremes: dict[str, int], bindings: Bindings) -> Layout:
    signature = bindings.signature
    sizes = dict.fromkeys((size.name for size in signature.sizes), 0) | implied_sizes(columns, i, bindings) | extremes
    for column in columns:
        shape, expected = column.shapes[i], expected_shape(column.data, bindings, sizes)
        # An empty list cannot show the lengths of its other axes.
        if shape != expected and not (shape[-1:] == (0,) and shape == expected[: len(shape)]):
            place = f"example {i}, input `{column.data.name}`"
            if len(shape) != len(expected):
                advice = "; if this is one example, put it in a list" * (i == 0 and len(shape) + 1 == len(expected))
                raise DataError(f"{place}: expected {len(expected)} axes, but its shape is {shape}{advice}")
            known = ", ".join(dict.fromkeys(f"{name} = {sizes[name]}" for _, name, _, _ in column.data.binds))
            raise DataError(f"{place}: expected shape {expected}{f' ({known})' * bool(known)}, not {shape}")
    return Layout(signature, sizes)


def _kinds(traits: Sequence[list[Any]], count: int) -> tuple[Iterable[Hashable], list[int]]:
    """The distinct combinations of the examples' traits, and which of them each example has."""
    if count and all(own.count(own[0]) == count for own in traits):
        return [tuple(own[0] for own in traits)], [0] * count
    keys = list(zip(*traits, strict=True))
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return numbers, list(map(numbers.__getitem__, keys))


class Batch:
    """Example `i` has `layouts[kinds[i]]`. `known` remembers layouts from one batch to the next."""

    def __init__(
        self, columns: Sequence[Column], count: int, bindings: Bindings, known: dict[Hashable, Layout]
    ) -> None:
        self.columns, self.count, self.bindings = columns, count, bindings
        self.shelf = next((column.shelf for column in columns if column.shelf), None)
        self.bound: Any = None  # Its features, as `bound_features` last bound them.
        self.cluster: Any = None  # That has copies of its parts.
        self.graph_keys: dict[int, Hashable] = {}
        self.reports: dict[int, Report] = {}
        self.is_probed = False  # For cells that are set twice.
        self.beams: Mapping[int, Any] | None = None  # Of the charts, by array, if some layouts are pruned.
        extremes = _extremes(columns, bindings)
        keys, self.kinds = _kinds([*(column.shapes for column in columns), *extremes.values()], count)
        layouts, first = list[Layout](), 0
        for number, key in enumerate(keys):
            layout = known.get(key)
            if layout is None:
                first = self.kinds.index(number, first)
                layout = _layout(columns, first, {name: values[first] for name, values in extremes.items()}, bindings)
                if len(known) < _MOST_LAYOUTS:
                    known[key] = layout
            layouts.append(layout)
        self.lay_out(layouts)

    def lay_out(self, layouts: list[Layout]) -> None:
        """Notes the `most` that any layout needs, and the `total_work`. NumPy would slow a small batch down."""
        self.layouts, needs, works = layouts, [it.needs for it in layouts], [it.work for it in layouts]
        self.most = needs[0] if len(needs) == 1 else Needs(*map(max, zip(Needs(), *needs, strict=True)))
        self.total_work = works[0] * self.count if len(works) == 1 else sum(map(works.__getitem__, self.kinds))
        for column in self.columns:
            self.total_work += _WORK_OF_FEATURE * len(column.features.ids) if column.features else 0

    def note(self, i: int, report: Report) -> None:
        """A query may solve a field several times. If any of those is inexact, that is what is reported."""
        if not report.exact or self.reports.get(i, report).exact:
            self.reports[i] = report

    def report(self, i: int) -> Report | None:
        if self.beams is not None and self.was_pruned[i]:
            return Report("beam", False, inf)
        return self.reports.get(i)

    def layout(self, i: int) -> Layout:
        return self.layouts[self.kinds[i]]

    def each(self, values: Sequence[Any]) -> NDArray[Any]:
        """Spreads a value for each layout over the examples."""
        if len(values) == 1:
            return np.repeat(values, self.count, axis=0)
        return np.array(values).take(self.kinds, 0) if values else np.zeros(0, np.int64)

    @cached_property
    def kind_numbers(self) -> NDArray[np.int64]:
        return self.each(range(len(self.layouts)))

    @cached_property
    def is_pruned(self) -> NDArray[np.bool_]:
        return self.each([layout.is_pruned for layout in self.layouts])

    @cached_property
    def was_pruned(self) -> NDArray[np.int64]:
        """Whether a beam has dropped an entry of each example, in any query so far."""
        return np.zeros(self.count, np.int64)

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """One row for each example, and one more with the totals of cells and of entries."""
        signature = self.bindings.signature
        width = INPUTS + len(signature.outputs) + len(signature.inputs)
        if self.count == 1:  # Each call of NumPy would take longer than the example's inference.
            (layout,), first = self.layouts, [0] * width
            first[LAYOUT] = layout.address
            for column in self.columns:
                first[INPUTS + column.data.array] = address_of(column.entries)
            rows = np.array([first, first], np.int64)
            rows[1, FIRST_CELL], rows[1, FIRST_ENTRY] = layout.cells, layout.entries
        else:
            rows = np.zeros((self.count + 1, width), np.int64)
            each = self.each([(layout.address, layout.cells, layout.entries) for layout in self.layouts]).reshape(-1, 3)
            rows[:-1, LAYOUT] = each[:, 0]
            each[:, 1:].cumsum(axis=0, out=rows[1:, FIRST_CELL : FIRST_ENTRY + 1])
            for column in self.columns:
                rows[:, INPUTS + column.data.array] = address_of(column.entries) + 8 * column.starts
        if self.shelf:
            self.shelf.publish(rows[:, INPUTS:])
        return rows

    def portions(self, examples: NDArray[np.int64]) -> Iterable[NDArray[np.int64]]:
        """The examples, in runs that are in memory in turn."""
        return self.shelf.portions(examples) if self.shelf else [examples]

    def work_of(self, examples: NDArray[np.int64]) -> float:
        return self.total_work if len(examples) == self.count else float(self.work[examples].sum())

    @cached_property
    def work(self) -> NDArray[np.float64]:
        """Roughly how many operations each example takes."""
        work = self.each([layout.work for layout in self.layouts])
        for column in self.columns:
            if column.features is not None:
                work = work + _WORK_OF_FEATURE * np.diff(column.entries[column.starts])
        return work
