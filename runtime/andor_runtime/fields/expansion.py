"""α-expansion: each move lets any set of nodes take one label, and a minimum cut finds the best set.

With two labels and submodular scores, one move from all zeros is exact. With more, scores must be a negated metric.
"""

from math import inf
from typing import Any

import numpy as np

from andor_runtime.fields.graph import Floats, Ints, Longs, product
from andor_runtime.fields.maxflow import SOURCE, Network, cut
from andor_runtime.fields.potentials import IMPOSSIBLE, Potentials, Solution, score_regions
from andor_runtime.fields.regions import Regions
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.primitives import maximum, minimum
from andor_runtime.kernels.structs import Struct

_ROUNDING = 1e-12
_MOST_ROUNDS = 50
_LEAST_GAIN = 1e-3  # Of what all rounds have gained: a round that gains less is the last.


class Arcs(Struct):
    """The links of a pairwise graph, in the order of their nodes."""

    heads: Ints
    sisters: Ints
    regions: Ints
    tables: Longs  # Where the region's table starts,
    strides: Ints  # and how far the arc's own node moves in it.

    @staticmethod
    def of(regions: Regions) -> Arcs:
        links, places = regions.around, np.empty(len(regions.around), np.int32)
        places[links] = np.arange(len(links))
        heads, own = regions.nodes[links ^ 1], links >> 1
        strides = np.where(links & 1, np.int32(1), regions.graph.sizes[heads])
        return Arcs(heads, places[links ^ 1], own, regions.table_ends[regions.tables[own]], strides)


class _Moves(Struct):
    regions: Regions
    scores: Potentials
    arcs: Arcs
    network: Network
    labels: Ints
    floor: Floats  # What stands for -inf in a cut: so low that all other scores together cannot make up for it.
    hopes: Floats  # For each label and node: its own score.
    needs: Floats  # What that must be for the node to gain from the label, with all that its edges could gain.
    movers: Ints
    places: Ints  # Of each link's arc in the network.


@entry
def _is_metric(regions: Regions, scores: Potentials, signs: Any) -> bool:
    """Whether every move is submodular: no two nodes gain less from taking a label together than apart."""
    sizes = regions.graph.sizes
    for region in range(len(regions.tables)):
        table, gain = regions.tables[region], scores.gains[region]
        sign = 4 if gain == -inf else (gain > 0) + 2 * (gain < 0)
        if signs[table] & sign or not sign:
            continue
        signs[table] |= sign
        start, size = regions.table_ends[table], sizes[regions.nodes[2 * region]]
        if size != sizes[regions.nodes[2 * region + 1]]:
            return False
        for label in range(int(size == 2), size):
            same = product(gain, scores.tables[start + label * size + label])
            for a in range(size if size > 2 else 1):
                first = product(gain, scores.tables[start + a * size + label])
                for b in range(size if size > 2 else 1):
                    kept = product(gain, scores.tables[start + a * size + b])
                    apart = first + product(gain, scores.tables[start + label * size + b])
                    if kept + same < apart - _ROUNDING * (abs(first) + abs(apart)) or (
                        kept + same == -inf and size == 2
                    ):
                        return False
    return True


def applies(regions: Regions, scores: Potentials) -> bool:
    sizes = regions.graph.sizes
    is_even = regions.is_pairwise and sizes.min() == regions.most_values
    return bool(is_even and _is_metric(regions, scores, np.zeros(len(regions.owners), np.int8)))


@entry
def _measure(it: _Moves, spans: Any) -> float:
    """Starts each node at its own best label. Gives the sum of the best scores of all nodes and regions."""
    regions, scores, count, bound, spread = it.regions, it.scores, len(it.labels), 0.0, 1.0
    for table in range(len(regions.owners)):
        low, high = inf, -inf
        for at in range(regions.table_ends[table], regions.table_ends[table + 1]):
            low, high = minimum(low, scores.tables[at]), maximum(high, scores.tables[at])
            spans[table, 2] = maximum(spans[table, 2], abs(scores.tables[at]) if scores.tables[at] > -inf else 0.0)
        spans[table, 0], spans[table, 1] = low, high
    for node in range(count):
        first, best, reach, widest = regions.firsts[node], -inf, 0.0, 0.0
        for label in range(regions.firsts[node + 1] - first):
            it.hopes[label * count + node] = own = scores.unary[first + label]
            it.labels[node], best = label if own > best else it.labels[node], maximum(best, own)
            widest = maximum(widest, abs(own) if own > -inf else 0.0)
        for arc in range(regions.around_ends[node], regions.around_ends[node + 1]):
            gain, table = scores.gains[it.arcs.regions[arc]], regions.tables[it.arcs.regions[arc]]
            a, b = product(gain, spans[table, 0]), product(gain, spans[table, 1])
            top = 0.0 if gain == -inf else maximum(a, b) if spans[table, 0] > -inf else abs(gain) * spans[table, 2]
            reach, bound = reach + (top - minimum(a, b)), bound + top / 2
            spread += abs(gain) * spans[table, 2] if gain > -inf else 0.0
        it.needs[node], bound, spread = best - reach, bound + best, spread + 2 * widest
        it.network.excess[node] = reach
    it.floor[0] = -2 * spread
    return bound


@helper
def _score(it: _Moves, gain: float, at: int) -> float:
    score: float = gain * it.scores.tables[at]
    return score if abs(score) < inf else maximum(product(gain, it.scores.tables[at]), it.floor[0])


@entry
def _expand(it: _Moves, reaches: Any, label: int) -> float:
    """Makes the best move to a label, and gives what it gained."""
    regions, arcs, network, labels, movers = it.regions, it.arcs, it.network, it.labels, it.movers
    count, nodes, is_mover, gained = 0, len(labels), network.is_active, 0.0
    for node in range(nodes):  # A node whose own score would lose more than its edges could gain stays as it is.
        may = (it.hopes[label * nodes + node] > it.needs[node]) & (labels[node] != label)
        movers[count], is_mover[node], count = node, may, count + may
    for k in range(count):
        node = movers[k]
        own, first, slot = labels[node], regions.firsts[node], regions.around_ends[node]
        excess = it.scores.unary[first + label] - it.scores.unary[first + own]
        for arc in range(regions.around_ends[node], regions.around_ends[node + 1]):
            other, gain, stride = arcs.heads[arc], it.scores.gains[arcs.regions[arc]], arcs.strides[arc]
            across = arcs.strides[arcs.sisters[arc]]
            here, there = arcs.tables[arc] + own * stride, arcs.tables[arc] + label * stride
            alone = _score(it, gain, there + labels[other] * across) - _score(it, gain, here + labels[other] * across)
            if is_mover[other]:
                together = _score(it, gain, there + label * across) - _score(it, gain, here + label * across)
                network.heads[slot], network.capacities[slot] = other, maximum((together - alone) / 2, 0.0)
                alone, it.places[arc] = (alone + together) / 2, slot
                if other < node:
                    network.sisters[slot], network.sisters[it.places[arcs.sisters[arc]]] = (
                        it.places[arcs.sisters[arc]],
                        slot,
                    )
                slot += 1
            excess += alone
        network.excess[node], network.stops[node] = excess, slot
    cut(network, movers, count)
    for k in range(count):
        node = movers[k]
        if network.trees[node] == SOURCE:
            labels[node], gained = label, gained + network.excess[node]
            it.needs[node] = it.hopes[label * nodes + node] - reaches[node]
    return gained


def solve(regions: Regions, scores: Potentials, arcs: Arcs) -> Solution:
    count, size, links = len(regions.graph.sizes), regions.most_values, len(arcs.heads)
    heads, sisters, places = np.empty((3, links), np.int32)
    labels, movers, parents, stamps, depths = np.zeros((5, count), np.int32)
    trees, is_active = np.zeros((2, count), np.int8)
    active, orphans = np.empty((2, 1 << count.bit_length()), np.int32)
    network = Network(
        regions.around_ends, np.empty(count, np.int64), heads, sisters, np.empty(links), np.empty(count), trees,
        parents, stamps, depths, is_active, active, orphans,
    )  # fmt: skip
    it = _Moves(
        regions, scores, arcs, network, labels, np.zeros(1), np.empty(size * count), np.empty(count), movers, places
    )
    bound = _measure(it, np.zeros((len(regions.owners), 3)))
    reaches = network.excess.copy()
    if size == 2:
        labels[:], it.needs[:] = 0, it.hopes[:count] - reaches
        _expand(it, reaches, 1)
        value = score_regions(regions, scores, labels)
        return Solution(value, labels) if value > -inf else IMPOSSIBLE
    total, rounds, is_done = 0.0, 0, False
    while rounds < _MOST_ROUNDS and not is_done:
        gained = sum(_expand(it, reaches, label) for label in range(size))
        total, rounds, is_done = total + gained, rounds + 1, gained <= _LEAST_GAIN * (total + gained)
    return Solution(score_regions(regions, scores, labels), labels, bound=bound, sweeps=rounds, converged=is_done)
