"""The layout of a junction tree: a bucket for each node, in the order of elimination.

A bucket's clique is its node and then its *separator*. Its inputs are regions, and the messages of earlier buckets.
"""

from math import inf

import numpy as np

from andor_runtime.fields.graph import Floats, Ints, Longs, ends_of, grouped
from andor_runtime.fields.ordering import eliminate
from andor_runtime.fields.regions import Regions
from andor_runtime.kernels.frame import LANES
from andor_runtime.kernels.structs import Struct

BLOCK = 256  # Entries of a separator that are worked on together.


class Tree(Struct):
    """Bucket `i` eliminates `order[i]`. An input is a bucket's number, or the number of buckets plus a region's."""

    order: Ints
    separator_ends: Longs
    separators: Ints
    input_ends: Longs
    inputs: Ints
    message_ends: Longs
    sides: Longs  # The most room that a bucket needs: for its inputs' entries, strides and offsets, and for its rows.

    @staticmethod
    def of(regions: Regions, ranks: Floats) -> Tree:
        trial, sizes = eliminate(regions, ranks, np.full(len(regions.loops), inf)), regions.graph.sizes
        order, ends, count = trial.order, trial.clique_ends, len(trial.order)
        place, owners = np.empty(count, np.int32), np.repeat(np.arange(count), np.diff(ends))
        place[order] = np.arange(count)
        later = np.sort(owners << 32 | place[trial.cliques[: ends[-1]]]).astype(np.int32)
        lengths = np.rint(np.exp2(np.bincount(owners, np.log2(sizes[order[later]]), count))).astype(np.int64)
        parents = np.where(np.diff(ends) > 0, np.append(later, 0)[ends[:-1]], count)
        homes = np.concatenate([parents, np.minimum.reduceat(place[regions.nodes], regions.ends[:-1])], dtype=np.int32)
        entries = np.bincount(homes, np.append(lengths, np.diff(regions.table_ends)[regions.tables]), count)[:count]
        input_ends, inputs = grouped(homes, count + 1)
        counts, blocks = np.diff(input_ends)[:count], np.minimum(lengths, max(BLOCK, regions.most_values)) + LANES
        sides = [entries, counts * (1 + np.diff(ends)), counts * blocks, sizes[order] * blocks]
        return Tree(order, ends, order[later], input_ends, inputs, ends_of(lengths), np.max(sides, 1).astype(np.int64))

    @property
    def bytes(self) -> int:
        return 8 * int(self.message_ends[-1] + 2 * self.sides.sum())

    @property
    def width(self) -> int:
        return int(np.diff(self.separator_ends).max())
