"""Lays messages out so that eight nodes are updated at once, one in each lane of a vector.

Nodes are taken level by level, which gives the results of a sweep in breadth-first order, and so is exact on a tree
after one sweep each way. A *block* is up to eight nodes of one level and size. It has a row of *slots*. A slot holds
one link of each of those nodes, or none; its links are of one *type*: the same place in regions of one shape, and with
one table if that is tied among many regions.

A large graph with loops is cut into *bands* of blocks, which are not neighbours, and so can be swept at once. The
*seams* between them come after them. That depends on the graph alone, and so no result depends on the threads.
"""

from functools import cached_property
from operator import gt
from typing import Any

import numpy as np

from andor_runtime.fields.graph import Floats, Ints, Longs, ends_of, intern, runs
from andor_runtime.fields.regions import Regions
from andor_runtime.kernels.frame import LANES
from andor_runtime.kernels.jit import entry
from andor_runtime.kernels.primitives import flat
from andor_runtime.kernels.structs import Struct
from andor_runtime.threads import cuts

_MOST_TIED = 16  # Tables that get types of their own. With more, few slots would be full.
_LEAST_BAND, _MOST_IN_SEAMS = 1 << 17, 1 / 8  # Vectors of messages; and a share of the blocks.


class Types(Struct):
    tables: Ints  # -1 unless it is tied.
    regions: Ints  # One that has a link of the type,
    positions: Ints  # and which of its links that is.
    size_ends: Longs
    sizes: Ints  # Of the other nodes.
    entry_ends: Longs  # By the number of entries of its table.


class Schedule(Struct):
    """Positions are counted in vectors. The messages start with zeros, which empty lanes read."""

    types: Types
    block_nodes: Ints  # For each lane; -1 in an empty one.
    degrees: Floats
    value_ends: Longs  # Of each block's values.
    slot_ends: Longs
    slot_types: Ints
    slot_regions: Ints  # For each lane; in an empty one, that of another.
    is_live: Floats  # For each lane: 0 if it is empty, or else 1 or 2, for the one of the `runs` that it reads.
    message_ends: Longs
    source_ends: Longs
    sources: Ints  # For each other node of a slot's regions, and each lane: which double its message starts at.
    runs: Ints  # Two for each slot: where whole vectors start that have the first sources in their lanes; or -1.
    own_ends: Longs  # Of the copies of the tables that are not tied.

    @cached_property
    def widest(self) -> int:
        """The most values that a node has, or that a region's other nodes have together."""
        sizes = np.diff(self.value_ends)
        return int(max(sizes.max(), np.multiply.reduceat(self.types.sizes, self.types.size_ends[:-1]).max(initial=0)))

    @cached_property
    def most_received(self) -> int:
        return int((np.diff(self.slot_ends) * np.diff(self.value_ends)).max())

    @cached_property
    def bytes(self) -> int:
        vectors = self.message_ends[-1] + self.own_ends[-1] + 2 * self.value_ends[-1] + 4 * len(self.slot_types)
        return 8 * LANES * int(vectors)

    @cached_property
    def bands(self) -> list[tuple[int, int]]:
        """The first block of each, and the first after it."""
        blocks = len(self.slot_ends) - 1
        stops = cuts(np.diff(self.message_ends[self.slot_ends]), _LEAST_BAND)
        starts = list(map(self._beyond, stops))
        while stops and (
            sum(starts) - sum(stops) > _MOST_IN_SEAMS * blocks or any(map(gt, starts, stops[1:], strict=False))
        ):
            starts, stops = starts[1::2], stops[1::2]
        return list(zip([0, *starts], [*stops, blocks], strict=True))

    def _beyond(self, stop: int) -> int:
        """The first block from which on none is a neighbour of one before `stop`."""
        last = self.sources[: LANES * self.source_ends[self.slot_ends[stop]]].max(initial=0) // LANES
        return max(stop, int(np.searchsorted(self.message_ends[self.slot_ends], last, side="right")))

    @staticmethod
    def of(regions: Regions) -> Schedule:
        sizes, walk, degrees = regions.graph.sizes, regions.walk, np.diff(regions.around_ends)
        types, link_types = _types(regions)
        # Nodes with the same types of links go side by side.
        mixes = np.bincount(regions.nodes, link_types % 4_093 * 40_503 % 4_093, len(sizes)).astype(np.int64) % (1 << 12)
        keys = walk.levels.astype(np.int64) << 32 | sizes % (1 << 12) << 20 | np.minimum(degrees, 255) << 12 | mixes
        order = walk.order[np.argsort(keys[walk.order], kind="stable")]
        is_new = np.append(True, (np.diff(walk.levels[order]) != 0) | (np.diff(sizes[order]) != 0))
        places = np.arange(len(order))
        lanes = (places - np.maximum.accumulate(places * is_new)) % LANES
        blocks = np.cumsum(lanes == 0) - 1
        block_nodes, block_sizes = np.full(LANES * (blocks[-1] + 1), -1, np.int32), sizes[order[lanes == 0]]
        block_nodes[LANES * blocks + lanes] = order
        slot_ends, by_type = np.zeros(len(block_sizes) + 1, np.int64), np.full((len(types.tables), 3), -1)
        following, slot_types, seats = np.empty((3, len(link_types)), np.int32)
        _seat(regions, block_nodes, link_types, by_type, following, slot_ends, slot_types, seats)
        slot_types = slot_types[: slot_ends[-1]].copy()
        source_ends = ends_of(np.diff(types.size_ends)[slot_types])
        it = Schedule(
            types,
            block_nodes,
            np.where(block_nodes < 0, -1.0, degrees[block_nodes]).reshape(-1, LANES),
            ends_of(block_sizes),
            slot_ends,
            slot_types,
            np.empty(LANES * len(slot_types), np.int32),
            np.zeros((len(slot_types), LANES)),
            regions.most_values + 1 + ends_of(np.repeat(block_sizes, np.diff(slot_ends))),
            source_ends,
            np.zeros(LANES * source_ends[-1], np.int32),
            np.empty(2 * len(slot_types), np.int32),
            ends_of((np.diff(types.entry_ends) * (types.tables < 0))[slot_types]),
        )
        _wire(regions, seats, it)
        return it


def _is_tied(uses: Longs) -> Any:
    return (uses > 1) & (uses * _MOST_TIED >= uses.sum())


def shares_untied_tables(regions: Regions) -> bool:
    uses = np.bincount(regions.tables)
    return bool(((uses > 1) & ~_is_tied(uses)).any())


def _types(regions: Regions) -> tuple[Types, Ints]:
    uses = np.bincount(regions.tables)
    tied = np.where(_is_tied(uses), np.arange(len(uses)), -1)
    ends, links = runs(regions.ends, regions.owners)
    words = np.insert(regions.graph.sizes[regions.nodes[links]], ends[:-1], tied)
    shapes, tables = intern(ends + np.arange(len(ends)), words)
    owners = regions.owners[tables]
    firsts, links = runs(regions.ends, owners)
    arities = np.diff(firsts)
    positions = np.arange(len(links)) - np.repeat(firsts[:-1], arities)
    _, scopes = runs(regions.ends, np.repeat(owners, arities))
    others = scopes[scopes != np.repeat(links, np.repeat(arities, arities))]
    types = Types(
        np.repeat(tied[tables], arities).astype(np.int32),
        np.repeat(owners, arities),
        positions.astype(np.int32),
        ends_of(np.repeat(arities - 1, arities)),
        regions.graph.sizes[regions.nodes[others]],
        ends_of(np.repeat(np.diff(regions.table_ends)[tables], arities)),
    )
    link_types = (firsts[shapes[regions.tables]] - regions.ends[:-1])[regions.regions] + np.arange(len(regions.nodes))
    return types, link_types.astype(np.int32)


@entry
def _seat(
    regions: Regions, nodes: Any, link_types: Any, by_type: Any, following: Any, ends: Any, slot_types: Any, seats: Any
) -> None:
    """Gives each link a lane in a slot: the first of its type in its block that its node has not taken yet."""
    slots = 0
    for block in range(len(ends) - 1):
        for lane in range(LANES):
            node = nodes[LANES * block + lane]
            for k in range(regions.around_ends[max(node, 0)], regions.around_ends[node + 1]):
                link = regions.around[k]
                kind = link_types[link]
                first, taker, taken = by_type[kind, 0], by_type[kind, 1], by_type[kind, 2]
                slot = following[taken] if taker == node else first if first >= ends[block] else -1
                if slot < 0:
                    slot, slot_types[slots], following[slots], slots = slots, kind, -1, slots + 1
                    if taker == node:
                        following[taken] = slot
                    else:
                        by_type[kind, 0] = slot
                by_type[kind, 1], by_type[kind, 2], seats[link] = node, slot, LANES * slot + lane
        ends[block + 1] = slots


@entry
def _wire(regions: Regions, seats: Any, it: Schedule) -> None:
    for link in range(len(seats)):
        for lane in range(LANES):
            it.slot_regions[seats[link] // LANES * LANES + lane] = regions.regions[link]
    for link in range(len(seats)):
        region, seat = regions.regions[link], seats[link]
        it.slot_regions[seat], at = region, LANES * it.source_ends[seat // LANES] + seat % LANES
        flat(it.is_live)[seat] = 1.0
        for other in range(regions.ends[region], regions.ends[region + 1]):
            if other != link:
                it.sources[at], at = LANES * it.message_ends[seats[other] // LANES] + seats[other] % LANES, at + LANES
    for slot in range(len(it.slot_types)):  # In a regular graph, neighbours lie side by side as the nodes do.
        first, second, is_regular = -1, -1, True
        for lane in range(LANES):
            if flat(it.is_live)[LANES * slot + lane]:
                start = it.sources[LANES * it.source_ends[slot] + lane] - lane
                first = start if first < 0 else first
                second = start if second < 0 and start != first else second
                flat(it.is_live)[LANES * slot + lane] = 1 + (start != first)
                is_regular &= (start == first) | (start == second)
        it.runs[2 * slot], it.runs[2 * slot + 1] = first if is_regular else -1, first if second < 0 else second
