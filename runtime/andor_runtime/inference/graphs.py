"""Builds each example's factor graph from what the grammar's `graph` kernel lists, once for each distinct graph."""

import hashlib
from collections.abc import Callable, Hashable
from math import prod
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from andor_runtime.data.batch import Batch
from andor_runtime.data.layout import Layout, stored_shape
from andor_runtime.errors import TooLarge, in_units
from andor_runtime.fields.graph import FREE, LEARNS_GAIN, SYMMETRIC, Graph, Longs, ends_of
from andor_runtime.fields.planning import FEW_PLANS, Planner, Recent, weight_of
from andor_runtime.kernels.frame import FRAME, INPUTS, address_of
from andor_runtime.kernels.jit import entry
from andor_runtime.kernels.primitives import invoke
from andor_runtime.signature import Field, shape_of

_BYTES_PER_WORD = 60  # Of the list, once it has become a graph with its plans.


@entry
def _list(frames: Any, steps: Any) -> None:
    frames[0].listed = 0
    for step in steps:
        invoke(step, frames[0])


@entry
def _parse(
    words: Any, flags: Any, member_ends: Any, firsts: Any, strides: Any, turns: Any, graph: Graph
) -> tuple[int, int]:
    """Gives the number of factors, and of the words that are left at the start: each turn's family and counters."""
    at, count, link, left = 0, 0, 0, 0
    while at < len(words):
        family = words[at]
        graph.bases[count], graph.gains[count], graph.flags[count] = words[at + 1] >> 3, -1, max(flags[family], 0)
        at += 2
        if flags[family] >= 0:
            graph.gains[count], at = words[at] >> 3, at + 1
        for member in range(member_ends[family], member_ends[family + 1]):
            graph.nodes[link], graph.strides[link] = (
                firsts[member] + words[at] if words[at] >= 0 else -1,
                strides[member],
            )
            at, link = at + 1, link + 1
        if turns[family]:
            words[left], left = family, left + 1
        for _ in range(turns[family]):
            words[left], left, at = words[at], left + 1, at + 1
        count += 1
        graph.ends[count] = link
    return count, left


def _planner(field: Field, layout: Layout, words: Longs) -> Planner:
    extents = [shape_of(array.box(layout.sizes)) for array in field.nodes]
    counts = np.array([prod(shape) for _, *shape in extents], np.int64)
    sizes, firsts = np.repeat(np.array([own[0] for own in extents], np.int32), counts), ends_of(counts)
    members: list[tuple[int, int]] = []
    for family in field.families:
        shape = stored_shape(layout.signature.arrays[family.table], layout.boxes[family.table])
        steps = [prod(shape[k + 1 :]) for k in range(len(shape))]
        members += [(firsts[array], int(np.dot(moves, steps))) for array, moves in family.members]
    flags = [
        -1 if it.gain is None else LEARNS_GAIN * it.learns_gain | SYMMETRIC * it.symmetric for it in field.families
    ]
    ends = ends_of(np.array([len(family.members) for family in field.families], np.int64))
    raw = Graph.empty(sizes, len(words) // 2, len(words))
    columns = np.array(members, np.int64).reshape(-1, 2).T.copy()
    turns = np.array([len(family.turns) for family in field.families], np.int64)
    count, left = _parse(words, np.array(flags, np.int64), ends, columns[0], columns[1], turns, raw)
    return Planner(
        raw.first(count).restricted(np.full(len(sizes), FREE, np.int32), constants=True), words[:left].copy()
    )


class Graphs:
    """`steps` gives the addresses of the `graph` kernel, and `constants` that of the constant arrays."""

    def __init__(self, field: Field, steps: Callable[[], list[int]], constants: int) -> None:
        self.field, self._steps, self._constants = field, steps, constants
        self._live, self._lock = WeakKeyDictionary[Batch, int](), Lock()
        self._planners = Recent[Planner](lambda planner: weight_of(planner.graph))

    def _key(self, batch: Batch, i: int) -> Hashable:
        digest = hashlib.sha256()
        for column in batch.columns:
            if column.data.name in self.field.reads:
                digest.update(column.numbers(i).data)
        return *batch.layout(i).sizes.values(), digest.digest()

    def planner(self, batch: Batch, i: int, memory: int) -> Planner:
        if i not in batch.graph_keys:
            batch.graph_keys[i] = self._key(batch, i)
        with self._lock:  # Training comes back to each example, with and without its annotation.
            self._live[batch] = batch.count
            count = FEW_PLANS + 3 * sum(self._live.values())
        planner = self._planners.get(batch.graph_keys[i], lambda: self._build(batch, i, memory), memory // 4, count)
        planner.most_kept = count
        return planner

    def _build(self, batch: Batch, i: int, memory: int) -> Planner:
        # With the arena at address 0, the address of an entry is eight times its position.
        frames, steps = np.zeros(1, FRAME), np.array(self._steps(), np.int64)
        frames["layout"], frames["constants"] = batch.layout(i).address, self._constants
        frames["inputs"] = address_of(batch.rows[i, INPUTS:])
        _list(frames, steps)
        if (needed := _BYTES_PER_WORD * int(frames["listed"][0])) > memory:
            raise TooLarge(f"its graph needs {in_units(needed)}, and the limit is {in_units(memory)}")
        words = np.empty(frames["listed"][0], np.int64)
        frames["slots"], frames["room"] = address_of(words), len(words)
        _list(frames, steps)
        return _planner(self.field, batch.layout(i), words)
