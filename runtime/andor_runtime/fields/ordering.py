"""Finds an order of elimination for each component of a graph: the cheapest of several."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from andor_runtime.fields.graph import Flags, Floats, Ints, Longs
from andor_runtime.fields.regions import Regions
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.primitives import exp2, minimum
from andor_runtime.kernels.structs import Struct

_NEAR = 2.0**8  # A component whose first orders cost this many budgets or fewer is worth more tries.
_PROBED = 1500  # Nodes. A larger component is first tried on so many: if they cost too much, so does the whole.
_MOST_TRIES = 100
_COST_OF_STEP = 100  # In entries of tables. A step takes about 10, so the search takes a tenth of the time at most.
_USED, _STEPS = range(2)


class _Elimination(Struct):
    """The graph as elimination fills it in. Its edges are in a hash table, and in a linked list for each node."""

    logs: Floats  # Of each node's size.
    priorities: Floats  # Ties are broken by these.
    factors: Floats  # Of the fill, and of the log of the clique's size, in a node's score.
    components: Ints
    limits: Floats  # A component is given up when its cost passes this.
    costs: Floats
    is_in: Flags
    order: Ints
    clique_ends: Longs
    cliques: Ints
    keys: Longs
    heads: Ints
    following: Ints
    neighbours: Ints
    degrees: Ints
    fills: Longs  # How many pairs of a node's neighbours are not joined.
    weights: Floats
    scores: Floats  # A tournament: the least score beneath each entry.
    tally: Longs


@helper
def _find(it: _Elimination, a: int, b: int) -> tuple[int, int]:
    """The key of an edge, and its slot or else a free one."""
    key, mask = (a << 32 | b) if a < b else (b << 32 | a), len(it.keys) - 1
    at = (key * 0x2545F4914F6CDD1D >> 36) & mask
    while it.keys[at] != 0 and it.keys[at] != key:
        at = (at + 1) & mask
    return key, at


@helper
def _rescore(it: _Elimination, node: int) -> None:
    score = it.factors[0] * it.fills[node] + it.factors[1] * it.weights[node] + it.priorities[node]
    at, score = len(it.logs) + node, score if it.is_in[node] else inf
    while at and it.scores[at] != score:
        it.scores[at], score, at = score, minimum(score, it.scores[at ^ 1]), at >> 1


@helper
def _join(it: _Elimination, a: int, b: int) -> bool:
    """Adds an edge unless it is there. False if there is no room."""
    key, at = _find(it, a, b)
    used, common = it.tally[_USED], 0
    it.tally[_STEPS] += 1
    if it.keys[at] == key or used + 2 > len(it.following):
        return bool(it.keys[at] == key)
    few, many = (a, b) if it.degrees[a] < it.degrees[b] else (b, a)
    link, last = it.heads[few] if it.factors[0] else -1, -1
    while link >= 0:
        other = it.neighbours[link]
        if it.is_in[other]:
            last = link
            if it.keys[_find(it, other, many)[1]]:
                it.fills[other], common = it.fills[other] - 1, common + 1
                _rescore(it, other)
        elif last >= 0:
            it.following[last] = it.following[link]
        link, it.tally[_STEPS] = it.following[link], it.tally[_STEPS] + 1
    it.keys[at], it.tally[_USED] = key, used + 2
    for link in range(used, used + 2):
        it.neighbours[link], it.following[link], it.heads[a] = b, it.heads[a], link
        it.fills[a], it.degrees[a] = it.fills[a] + it.degrees[a] - common, it.degrees[a] + 1
        it.weights[a], a, b = it.weights[a] + it.logs[b], b, a
    return True


@entry
def _eliminate(regions: Regions, it: _Elimination) -> int:
    """Gives the number of nodes eliminated, or -1 if there was no room for the edges."""
    count, done, scope, region = len(it.logs), 0, regions.nodes, 0
    while True:
        # The regions are joined into cliques first, and then the neighbours of each node as it goes.
        node = -1
        if region < len(regions.tables):
            start, stop, region = regions.ends[region], regions.ends[region + 1], region + 1
        else:
            for other in range(count if region == len(regions.tables) else 0):
                _rescore(it, other)
            region, at, scope = len(regions.tables) + 1, 1, it.cliques
            if it.scores[1] == inf:
                return done
            while at < count:
                at = 2 * at + (it.scores[2 * at] != it.scores[at])
            node, start = at - count, it.clique_ends[done]
            component, stop, link = it.components[node], start, it.heads[node]
            it.costs[component] += exp2(minimum(it.weights[node], 1000.0))
            while link >= 0 and it.costs[component] <= it.limits[component]:
                scope[stop] = it.neighbours[link]
                stop, link = stop + it.is_in[scope[stop]], it.following[link]
        for i in range(start, stop):
            for j in range(i + 1, stop if it.is_in[scope[i]] else 0):
                if it.is_in[scope[j]] and not _join(it, scope[i], scope[j]):
                    return -1
        if node >= 0:
            it.is_in[node], it.order[done], it.clique_ends[done + 1], done = 0, node, stop, done + 1
            it.tally[_STEPS] += 10
            _rescore(it, node)
            for i in range(start, stop):
                other = scope[i]
                it.fills[other] -= it.degrees[other] - (stop - start)
                it.degrees[other], it.weights[other] = it.degrees[other] - 1, it.weights[other] - it.logs[node]
                _rescore(it, other)


class Trial(NamedTuple):
    """`cliques` has the neighbours of each node of `order` as it goes. A cost is the sum of the cliques' sizes."""

    order: Ints
    costs: Floats
    clique_ends: Longs
    cliques: Ints
    steps: int


def eliminate(
    regions: Regions, priorities: Floats, limits: Floats, fill: float = 0, weight: float = 0, chosen: Any = True
) -> Trial:
    """Eliminates the `chosen` nodes greedily, by the least of `fill` · fill + `weight` · log₂ size + priority."""
    components, logs = regions.walk.components, np.log2(regions.graph.sizes)
    count, is_in = len(logs), (limits[components] > 0) & chosen
    room = 64 + 8 * int(np.diff(regions.around_ends)[is_in].sum())
    while True:
        order, degrees = np.zeros((2, count), np.int32)
        cliques, following, neighbours = np.empty((3, room), np.int32)
        it = _Elimination(
            logs, priorities, np.array([fill, weight], float), components, limits, np.zeros(len(limits)),
            is_in.astype(np.int8), order, np.zeros(count + 1, np.int64), cliques,
            np.zeros(1 << room.bit_length(), np.int64), np.full(count, -1, np.int32), following, neighbours, degrees,
            np.zeros(count, np.int64), logs.copy(), np.full(2 * count + 2, inf), np.zeros(2, np.int64),
        )  # fmt: skip
        if (done := _eliminate(regions, it)) >= 0:
            costs = np.where((it.costs <= limits) & (limits > 0), it.costs, inf)
            return Trial(order[:done], costs, it.clique_ends, cliques, int(it.tally[_STEPS]))
        room *= 4


def _places(regions: Regions) -> Floats:
    """Each node's place in the search of its component."""
    walk, places = regions.walk, np.empty(len(regions.walk.order))
    places[walk.order] = np.arange(len(places))
    return places - walk.ends[walk.components]


def best_order(regions: Regions, budget: float) -> tuple[Floats, Floats]:
    """A rank for each node, and each component's cost by those ranks: inf if no order comes near the budget."""
    walk, places, has_loops = regions.walk, _places(regions), regions.loops > 0
    count, random = len(places), np.random.default_rng(0)
    # Sweeps suit forests and grids, and greed the rest.
    plain = [(-places, 0.0, 0.0), (np.zeros(count), 1, 1e-3), (np.arange(count, dtype=float), 0, 0)]
    limits = np.where(has_loops, _NEAR * budget, inf)
    if (is_large := has_loops & (np.diff(walk.ends) > 2 * _PROBED)).any():
        probes = (
            eliminate(regions, p, np.where(is_large, budget, 0.0), f, w, places < _PROBED) for p, f, w in plain[:2]
        )
        limits[is_large & (np.min([probe.costs for probe in probes], axis=0) == inf)] = 0
    ranks, costs, steps = np.zeros(count), np.full(len(limits), inf), 0
    for number in range(_MOST_TRIES):
        if number < len(plain):
            priorities, fill, weight = plain[number]
        else:
            priorities, fill, weight = random.random(count) * (1, 2, 4)[number % 3], 1, (0, 0.5, 0.1, 2)[number % 4]
            limits[costs == inf] = 0
        if (
            not limits.any()
            or steps * _COST_OF_STEP > np.minimum(costs, 4 * budget)[limits > 0].sum() * (1, 8)[number < 2]
        ):
            break
        trial = eliminate(regions, priorities, limits, fill, weight)
        better = trial.order[(trial.costs < costs)[walk.components[trial.order]]]
        ranks[better], costs, steps = np.arange(len(better)), np.minimum(costs, trial.costs), steps + trial.steps
        limits = np.minimum(limits, costs) * has_loops
    return ranks, costs


def widest_front(regions: Regions) -> tuple[int, float]:
    """The most nodes, and log₂ of the most entries, in a table of a sweep. It takes linear time on any graph."""
    order, logs = regions.walk.order, np.log2(regions.graph.sizes)
    place = np.argsort(order)
    # Going backwards, a node is in every table from that of its last neighbour to its own.
    last = place.copy()
    np.maximum.at(last, regions.nodes, np.maximum.reduceat(place[regions.nodes], regions.ends[:-1])[regions.regions])
    nodes, bits = (
        np.cumsum(np.bincount(place, own, len(place) + 1) - np.bincount(last + 1, own, len(place) + 1)).max()
        for own in (None, logs)
    )
    return int(nodes), float(bits)
