"""A factor graph whose scores lie in someone else's memory, and the graphs that are left when nodes are taken out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.primitives import minimum, weighted
from andor_runtime.kernels.structs import Struct

type Ints = NDArray[np.int32]
type Longs = NDArray[np.int64]
type Floats = NDArray[np.float64]
type Flags = NDArray[np.int8]

LEARNS_GAIN, SYMMETRIC = 1, 2  # A factor's flags: see `signature.Family`.
FREE, DROPPED = -1, -2  # What may stand for a node's value.


class Graph(Struct):
    """Node `v` has `sizes[v]` values. Factor `f` joins `nodes[ends[f]:ends[f + 1]]`. It scores the entry at
    `bases[f] + Σ stride · value` of an arena, times the entry at `gains[f]` unless that is -1. So tied tables are
    never copied, and fixing a node only moves a base."""

    sizes: Ints
    ends: Longs
    nodes: Ints
    strides: Longs
    bases: Longs
    gains: Longs
    flags: Flags

    @staticmethod
    def empty(sizes: Ints, factors: int, links: int) -> Graph:
        bases, gains = np.empty((2, factors), np.int64)
        scopes = np.zeros(factors + 1, np.int64), np.empty(links, np.int32), np.empty(links, np.int64)
        return Graph(sizes, *scopes, bases, gains, np.empty(factors, np.int8))

    def first(self, factors: int) -> Graph:
        scopes = self.ends[: factors + 1], self.nodes[: self.ends[factors]], self.strides[: self.ends[factors]]
        return Graph(self.sizes, *scopes, self.bases[:factors], self.gains[:factors], self.flags[:factors])

    def restricted(self, states: Ints, constants: bool) -> Graph:
        """The graph on the `FREE` nodes, with the others at their states. Factors on a `DROPPED` node go, and so do
        those that are left with no node unless they are kept as `constants`. Each factor's nodes are then distinct
        and in order. A node of -1 has the value 0."""
        is_free = states == FREE
        rest = Graph.empty(self.sizes[is_free], len(self.bases), len(self.nodes))
        return rest.first(_restrict(self, states, np.cumsum(is_free, dtype=np.int32), constants, rest))


@entry
def _restrict(graph: Graph, states: Any, counts: Any, constants: bool, rest: Graph) -> int:
    kept, nodes, strides = 0, rest.nodes, rest.strides
    for f in range(len(graph.bases)):
        first, base, is_kept = rest.ends[kept], graph.bases[f], True
        end = first
        for link in range(graph.ends[f], graph.ends[f + 1]):
            node, stride = graph.nodes[link], graph.strides[link]
            state = states[node] if node >= 0 else 0
            if state != FREE:
                base, is_kept = base + stride * state, is_kept and state != DROPPED
                continue
            node, at = counts[node] - 1, first
            while at < end and nodes[at] < node:
                at += 1
            if at < end and nodes[at] == node:
                strides[at] += stride
                continue
            for later in range(end, at, -1):
                nodes[later], strides[later] = nodes[later - 1], strides[later - 1]
            nodes[at], strides[at], end = node, stride, end + 1
        if is_kept and (constants or end > first):
            if graph.flags[f] & SYMMETRIC and end == first + 2 and strides[first] < strides[first + 1]:
                strides[first], strides[first + 1] = (
                    strides[first + 1],
                    strides[first],
                )  # Both ways round are one table.
            rest.ends[kept + 1], rest.bases[kept] = end, base
            rest.gains[kept], rest.flags[kept], kept = graph.gains[f], graph.flags[f], kept + 1
    return kept


@helper
def product(gain: Any, entry: Any) -> Any:
    """0 if either is, and else -inf if either is."""
    return minimum(weighted(gain, entry), weighted(entry, gain))


@helper
def score_at(graph: Graph, values: Any, f: int, at: int) -> float:
    score: float = values[at] if graph.gains[f] < 0 else product(values[graph.gains[f]], values[at])
    return score


@helper
def count_at(graph: Graph, values: Any, counts: Any, f: int, at: int, count: float) -> None:
    """Passes on how often an entry of a factor is used."""
    if graph.flags[f] & LEARNS_GAIN:
        counts[graph.gains[f]] += count * values[at]
    else:
        counts[at] += count if graph.gains[f] < 0 else count * values[graph.gains[f]]


@entry
def _intern(ends: Any, words: Any, slots: Any, numbers: Any, firsts: Any) -> int:
    count, mask = 0, len(slots) - 1
    for k in range(len(numbers)):
        start, length, code = ends[k], ends[k + 1] - ends[k], 0
        for j in range(start, start + length):
            code = (code + words[j] + 1) * 0x2545F4914F6CDD1D
            code ^= code >> 29
        while True:
            known = slots[code & mask]
            if known < 0:
                slots[code & mask], numbers[k], firsts[count], count = count, count, k, count + 1
                break
            other, same = ends[firsts[known]], 0
            if ends[firsts[known] + 1] - other == length:
                while same < length and words[other + same] == words[start + same]:
                    same += 1
                if same == length:
                    numbers[k] = known
                    break
            code += 1
    return count


def intern(ends: Longs, words: NDArray[Any]) -> tuple[Ints, Ints]:
    """Numbers the distinct runs of words as they first appear. Gives each run's number, and each number's first run."""
    numbers, firsts = np.empty((2, len(ends) - 1), np.int32)
    slots = np.full(2 << len(numbers).bit_length(), -1, np.int32)
    return numbers, firsts[: _intern(ends, words.astype(np.int64, copy=False), slots, numbers, firsts)]


def ends_of(lengths: NDArray[Any]) -> Longs:
    ends = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=ends[1:])
    return ends


def runs(ends: Longs, chosen: NDArray[Any]) -> tuple[Longs, Longs]:
    """The ends of some runs when they are laid side by side, and where their entries come from."""
    lengths = ends[chosen + 1] - ends[chosen]
    own = ends_of(lengths)
    return own, np.arange(own[-1]) + np.repeat(ends[chosen] - own[:-1], lengths)


@entry
def _group(keys: Any, cursors: Any, members: Any) -> None:
    for k in range(len(keys)):
        members[cursors[keys[k]]] = k
        cursors[keys[k]] += 1


def grouped(keys: Ints, count: int) -> tuple[Longs, Ints]:
    """The ends of the runs of each key from 0 to `count - 1`, and the positions that have it, in order."""
    ends, members = ends_of(np.bincount(keys, minlength=count)), np.empty(len(keys), np.int32)
    _group(keys, ends.copy(), members)
    return ends, members
