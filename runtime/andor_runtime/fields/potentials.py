"""Brings scores from a graph's arena to its regions, and takes counts back."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from andor_runtime.fields.graph import FREE, Floats, Graph, Ints, Longs, count_at, product, score_at
from andor_runtime.fields.regions import Regions
from andor_runtime.kernels.frame import ANY_LENGTH
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.primitives import doubles, maximum
from andor_runtime.kernels.structs import Struct


class Potentials(Struct):
    """A number for each value of each node, for each region's gain, and for each entry of each table. As counts they
    are derivatives: of the `gains` where a table `learns_gain`, and of the `tables` elsewhere."""

    unary: Floats
    gains: Floats
    tables: Floats

    @staticmethod
    def zeros(regions: Regions, unary: Floats | None = None) -> Potentials:
        unary = np.zeros(regions.firsts[-1]) if unary is None else unary
        return Potentials(unary, np.zeros(len(regions.tables)), np.zeros(regions.table_ends[-1]))

    @staticmethod
    def of(regions: Regions, values: int, unary: Floats | None = None) -> Potentials:
        """From the arena at an address."""
        it = Potentials.zeros(regions, unary_scores(regions.graph, regions.firsts, values) if unary is None else unary)
        _load(regions, values, it)
        return it

    def largest(self) -> float:
        """A bound on the size of any one finite score."""
        return largest(self.unary) + largest(self.gains) * largest(self.tables)


def largest(values: Floats) -> float:
    """The greatest size of a finite value."""
    low, high = values.min(initial=0), values.max(initial=0)
    return float(max(-low, high) if high - low < inf else np.abs(values).max(where=np.isfinite(values), initial=0))


@dataclass(frozen=True)
class Solution:
    """The soft maximum, with the best `labels` that were found at temperature 0, or the `counts` above it. If it is
    approximate, the truth is no higher than `bound`. The rest is for its `Report`."""

    value: float
    labels: Ints | None = None
    counts: Potentials | None = None
    bound: float | None = None
    sweeps: int = 0
    residual: float = 0.0
    converged: bool = True


IMPOSSIBLE = Solution(-inf)


@helper
def region_score(regions: Regions, scores: Potentials, region: int, labels: Any) -> float:
    at = 0
    for link in range(regions.ends[region], regions.ends[region + 1]):
        at = at * regions.graph.sizes[regions.nodes[link]] + labels[regions.nodes[link]]
    score: float = product(scores.gains[region], scores.tables[regions.table_ends[regions.tables[region]] + at])
    return score


@entry
def score_regions(regions: Regions, scores: Potentials, labels: Any) -> float:
    total = 0.0
    for node in range(len(labels)):
        total += scores.unary[regions.firsts[node] + labels[node]]
    for region in range(len(regions.tables)):
        total += region_score(regions, scores, region, labels)
    return total


@entry
def _add_unary(graph: Graph, firsts: Any, arena: int, unary: Any) -> None:
    values = doubles(arena, ANY_LENGTH)
    for f in range(len(graph.bases)):
        link = graph.ends[f]
        if graph.ends[f + 1] == link + 1:
            node, base, stride = graph.nodes[link], graph.bases[f], graph.strides[link]
            own = doubles(unary.ctypes.data + 8 * firsts[node], graph.sizes[node])
            for k in range(len(own)):
                own[k] += score_at(graph, values, f, base + k * stride)


def unary_scores(graph: Graph, firsts: Longs, values: int) -> Floats:
    unary = np.zeros(firsts[-1])
    _add_unary(graph, firsts, values, unary)
    return unary


@entry
def _find_evidence(firsts: Any, unary: Any, states: Any) -> int:
    fixed = 0
    for node in range(len(states)):
        possible, last = 0, 0
        for k in range(firsts[node], firsts[node + 1]):
            if unary[k] > -inf:
                possible, last = possible + 1, k
                if possible > 1:
                    break
        if not possible:
            return -1
        states[node], fixed = last - firsts[node] if possible == 1 else FREE, fixed + (possible == 1)
    return fixed


def evidence(firsts: Longs, unary: Floats) -> tuple[Ints, int]:
    """The value of each node that has but one left, and how many those are: -1 if some node has none."""
    states = np.empty(len(firsts) - 1, np.int32)
    return states, _find_evidence(firsts, unary, states)


@helper
def _row(graph: Graph, f: int, row: int) -> int:
    """Where a row of a factor's entries, taken in row-major order, starts in the arena."""
    at: int = graph.bases[f]
    for link in range(graph.ends[f + 1] - 2, graph.ends[f] - 1, -1):
        size = graph.sizes[graph.nodes[link]]
        at, row = at + row % size * graph.strides[link], row // size
    return at


@entry
def _load(it: Regions, arena: int, into: Potentials) -> None:
    graph, values = it.graph, doubles(arena, ANY_LENGTH)
    for r in range(len(it.tables)):
        gain = 0.0 if it.is_scaled[r] else 1.0
        for m in range(it.member_ends[r], it.member_ends[r + 1] if it.is_scaled[r] else 0):
            at = graph.gains[it.members[m]]
            gain += values[at] if at >= 0 else 1.0
        into.gains[r] = gain
    for table in range(len(it.owners)):
        r, start = it.owners[table], it.table_ends[table]
        for m in range(it.member_ends[r], it.member_ends[r] + 1 if it.is_scaled[r] else it.member_ends[r + 1]):
            f = it.members[m]
            size, stride = graph.sizes[graph.nodes[graph.ends[f + 1] - 1]], graph.strides[graph.ends[f + 1] - 1]
            for row in range((it.table_ends[table + 1] - start) // size):
                at = _row(graph, f, row)
                for k in range(start + row * size, start + (row + 1) * size):
                    into.tables[k] += values[at] if it.is_scaled[r] else score_at(graph, values, f, at)
                    at += stride


@entry
def pass_counts(it: Regions, own: Potentials, arena: int, counts_arena: int, weight: float) -> None:
    """The transpose of loading: adds `weight` times these counts to the arena of counts."""
    graph, values, counts = it.graph, doubles(arena, ANY_LENGTH), doubles(counts_arena, ANY_LENGTH)
    for k in range(len(it.singles)):
        f = it.singles[k]
        node, stride = graph.nodes[graph.ends[f]], graph.strides[graph.ends[f]]
        for value in range(graph.sizes[node]):
            count = weight * own.unary[it.firsts[node] + value]
            count_at(graph, values, counts, f, graph.bases[f] + value * stride, count)
    for r in range(len(it.tables)):
        for m in range(it.member_ends[r], it.member_ends[r + 1] if it.learns_gain[it.tables[r]] else 0):
            counts[graph.gains[it.members[m]]] += weight * own.gains[r]
    for table in range(len(it.owners)):
        r, start = it.owners[table], it.table_ends[table]
        stop = it.member_ends[r] + 1 - it.learns_gain[table] if it.is_scaled[r] else it.member_ends[r + 1]
        for m in range(it.member_ends[r], stop):
            f = it.members[m]
            size, stride = graph.sizes[graph.nodes[graph.ends[f + 1] - 1]], graph.strides[graph.ends[f + 1] - 1]
            for row in range((it.table_ends[table + 1] - start) // size):
                at = _row(graph, f, row)
                for k in range(start + row * size, start + (row + 1) * size):
                    if it.is_scaled[r]:
                        counts[at] += weight * own.tables[k]
                    else:
                        count_at(graph, values, counts, f, at, weight * own.tables[k])
                    at += stride


@helper
def _entry_at(graph: Graph, f: int, labels: Any) -> int:
    at: int = graph.bases[f]
    for link in range(graph.ends[f], graph.ends[f + 1]):
        at += graph.strides[link] * labels[graph.nodes[link]]
    return at


@entry
def score_labels(graph: Graph, labels: Any, arena: int, counts_arena: int, weight: float) -> float:
    """The score of a value for each node. Unless the weight is 0, it is added to the count of each entry used."""
    total, values, counts = 0.0, doubles(arena, ANY_LENGTH), doubles(counts_arena, ANY_LENGTH)
    for f in range(len(graph.bases)):
        at = _entry_at(graph, f, labels)
        total += score_at(graph, values, f, at)
        if weight:
            count_at(graph, values, counts, f, at, weight)
    return total


@entry
def entries_at(graph: Graph, labels: Any, slots: Any) -> None:
    """Writes which entry each factor has, given a value for each node."""
    for f in range(len(slots)):
        slots[f] = _entry_at(graph, f, labels)


@entry
def raise_entries(counts_arena: int, slots: Any, score: float) -> None:
    for slot in slots:
        doubles(counts_arena, ANY_LENGTH)[slot] = score


@entry
def pass_best(it: Regions, own: Potentials, counts_arena: int, best: float, least: float) -> None:
    """Like `pass_counts`, for shortfalls from the `best` score. Only a table with no gain holds outputs' terms."""
    graph, counts = it.graph, doubles(counts_arena, ANY_LENGTH)
    for k in range(len(it.singles)):
        f = it.singles[k]
        node, stride = graph.nodes[graph.ends[f]], graph.strides[graph.ends[f]]
        for value in range(graph.sizes[node] if graph.gains[f] < 0 else 0):
            at, shortfall = graph.bases[f] + value * stride, own.unary[it.firsts[node] + value]
            counts[at] = maximum(counts[at], best + shortfall if shortfall > -least else -inf)
    for table in range(len(it.owners)):
        r, start = it.owners[table], it.table_ends[table]
        for m in range(it.member_ends[r], it.member_ends[r + 1]):
            f = it.members[m]
            size, stride = graph.sizes[graph.nodes[graph.ends[f + 1] - 1]], graph.strides[graph.ends[f + 1] - 1]
            for k in range(it.table_ends[table + 1] - start if graph.gains[f] < 0 else 0):
                at, shortfall = _row(graph, f, k // size) + k % size * stride, own.tables[start + k]
                counts[at] = maximum(counts[at], best + shortfall if shortfall > -least else -inf)
