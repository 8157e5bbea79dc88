"""The form of a graph that solvers work on: one *region* for all the factors that join the same nodes."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from andor_runtime.fields.graph import LEARNS_GAIN, Flags, Graph, Ints, Longs, ends_of, grouped, intern, runs
from andor_runtime.kernels.jit import entry
from andor_runtime.kernels.structs import Struct


class Walk(NamedTuple):
    """A breadth-first search. Component `c` is `order[ends[c]:ends[c + 1]]`. A node's level is above those of its
    neighbours that come before it, so the nodes of one level are independent."""

    order: Ints
    ends: Longs
    components: Ints
    levels: Ints


class Regions(Struct):
    """Region `r` joins two or more nodes, by the *links* from `ends[r]` to `ends[r + 1]`. Its score is a gain times an
    entry of table `tables[r]`, which is row-major over those nodes. Regions whose factors read the same entries share
    a table. If a region `is_scaled`, its factors all read one table, and their gains add; otherwise its table is the
    sum of its factors, and its gain is 1."""

    graph: Graph
    firsts: Longs  # Where each node's values start among all nodes' values.
    singles: Ints  # The factors on one node.
    ends: Longs
    nodes: Ints  # Of each link,
    regions: Ints  # and its region.
    around_ends: Longs
    around: Ints  # Each node's links.
    member_ends: Longs
    members: Ints  # Each region's factors.
    is_scaled: Flags
    tables: Ints
    table_ends: Longs
    owners: Ints  # A region that has each table.
    learns_gain: Flags  # Of each table: whether counts go to its regions' gains instead.

    @staticmethod
    def of(graph: Graph) -> Regions:
        arities = np.diff(graph.ends)
        joining = np.flatnonzero(arities > 1).astype(np.int32)
        scope_ends, links = runs(graph.ends, joining)
        numbers, firsts = intern(scope_ends, graph.nodes[links])
        member_ends, members = grouped(numbers, len(firsts))
        ends, links = runs(graph.ends, joining[firsts]) if len(firsts) < len(joining) else (scope_ends, links)
        nodes, members = graph.nodes[links], joining[members]
        is_scaled, word_ends = np.empty(len(firsts), np.int8), np.zeros(len(firsts) + 1, np.int64)
        words = np.empty(2 * (len(joining) + scope_ends[-1]), np.int64)
        _describe(graph, member_ends, members, is_scaled, word_ends, words)
        tables, owners = intern(word_ends, words)
        own_ends, own_links = runs(ends, owners)
        lengths = np.multiply.reduceat(graph.sizes[nodes[own_links]].astype(np.int64), own_ends[:-1])
        return Regions(
            graph,
            ends_of(graph.sizes),
            np.flatnonzero(arities == 1).astype(np.int32),
            ends,
            nodes,
            np.repeat(np.arange(len(firsts), dtype=np.int32), np.diff(ends)),
            *grouped(nodes, len(graph.sizes)),
            member_ends,
            members,
            is_scaled,
            tables,
            ends_of(lengths),
            owners,
            graph.flags[members[member_ends[owners]]] & LEARNS_GAIN & is_scaled[owners],
        )

    @cached_property
    def walk(self) -> Walk:
        count = len(self.graph.sizes)
        order, components, levels = np.full((3, count), -1, np.int32)
        ends = np.zeros(count + 1, np.int64)
        return Walk(order, ends[: 1 + _search(self, order, ends, components, levels)], components, levels)

    @cached_property
    def loops(self) -> Longs:
        """How many independent loops each component has."""
        ends, components = self.walk.ends, self.walk.components
        links = np.bincount(components[self.nodes], minlength=len(ends) - 1)
        regions = np.bincount(components[self.nodes[self.ends[:-1]]], minlength=len(ends) - 1)
        loops: Longs = links - regions - np.diff(ends) + 1
        return loops

    @property
    def is_pairwise(self) -> bool:
        return len(self.nodes) == 2 * len(self.tables)

    @cached_property
    def most_values(self) -> int:
        return int(self.graph.sizes.max(initial=1))


@entry
def _describe(graph: Graph, ends: Any, members: Any, is_scaled: Any, word_ends: Any, words: Any) -> None:
    """Writes, for each region, words that are the same for another just if its table is."""
    at = 0
    for r in range(len(is_scaled)):
        head = members[ends[r]]
        first, arity, adds = graph.ends[head], graph.ends[head + 1] - graph.ends[head], True
        for m in range(ends[r] + 1, ends[r + 1]):
            f = members[m]
            # Gains of either sign could cancel, and hide a table's -inf.
            adds &= graph.bases[f] == graph.bases[head] and (graph.gains[f] < 0 or graph.flags[f] & LEARNS_GAIN != 0)
            adds &= graph.gains[head] < 0 or graph.flags[head] & LEARNS_GAIN != 0
            for k in range(arity):
                adds &= graph.strides[graph.ends[f] + k] == graph.strides[first + k]
        for k in range(arity):
            words[at], at = -2 - graph.sizes[graph.nodes[first + k]], at + 1
        for m in range(ends[r], ends[r] + 1 if adds else ends[r + 1]):
            f = members[m]
            words[at], words[at + 1], at = graph.bases[f], -1 if adds else graph.gains[f], at + 2
            for k in range(arity):
                words[at], at = graph.strides[graph.ends[f] + k], at + 1
        is_scaled[r], word_ends[r + 1] = adds, at


@entry
def _search(it: Regions, order: Any, ends: Any, components: Any, levels: Any) -> int:
    count, found = 0, 0
    for root in range(len(order)):
        if components[root] >= 0:
            continue
        done = found
        order[found], components[root], found = root, count, found + 1
        while done < found:
            node, level, done = order[done], 0, done + 1
            for k in range(it.around_ends[node], it.around_ends[node + 1]):
                region = it.regions[it.around[k]]
                for link in range(it.ends[region], it.ends[region + 1]):
                    other = it.nodes[link]
                    level = max(level, levels[other] + 1)
                    if components[other] < 0:
                        order[found], components[other], found = other, count, found + 1
            levels[node] = level
        count += 1
        ends[count] = found
    return count
