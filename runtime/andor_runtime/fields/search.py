"""Finds values that break no hard constraint, by backtracking, where BP's own choice does."""

from math import inf
from typing import Any

import numpy as np

from andor_runtime.errors import TooLarge
from andor_runtime.fields.graph import Flags, Floats, Ints, Longs, product
from andor_runtime.fields.potentials import Potentials
from andor_runtime.fields.regions import Regions
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.structs import Struct

_MOST_WORK, _MORE_PER_ENTRY = 10**9, 50  # Entries of tables that the search may look at.
_FOUND, _NONE, _GAVE_UP = range(3)
_TRAIL, _WAITING, _WORK = range(3)


class _Search(Struct):
    regions: Regions
    scores: Potentials
    liking: Floats  # Of each value.
    labels: Ints
    is_alive: Flags
    is_supported: Flags
    left: Ints  # Each node's number of values alive.
    blame: Floats  # How often each node's regions have failed.
    is_waiting: Flags
    waiting: Ints
    trail: Longs  # The node and the value of each removal, to undo it.
    choices: Longs  # The node, the value and the length of the trail at each.
    tally: Longs


@helper
def _remove(it: _Search, node: int, value: int) -> None:
    regions, tally = it.regions, it.tally
    it.is_alive[regions.firsts[node] + value], it.left[node] = 0, it.left[node] - 1
    it.trail[tally[_TRAIL]], it.trail[tally[_TRAIL] + 1], tally[_TRAIL] = node, value, tally[_TRAIL] + 2
    for k in range(regions.around_ends[node], regions.around_ends[node + 1]):
        region = regions.regions[regions.around[k]]
        it.waiting[tally[_WAITING]] = region
        tally[_WAITING], it.is_waiting[region] = tally[_WAITING] + 1 - it.is_waiting[region], 1


@helper
def _propagate(it: _Search) -> bool:
    """Removes each value that some region allows with none of the others'. False if a node has none left."""
    regions, sizes, is_sound = it.regions, it.regions.graph.sizes, True
    while it.tally[_WAITING]:
        it.tally[_WAITING] -= 1
        region = it.waiting[it.tally[_WAITING]]
        first, end, table = regions.ends[region], regions.ends[region + 1], regions.tables[region]
        for at in range(regions.table_ends[table], regions.table_ends[table + 1] if is_sound else 0):
            fits, it.tally[_WORK] = product(it.scores.gains[region], it.scores.tables[at]) > -inf, it.tally[_WORK] + 1
            for marking in range(2):
                rest = at - regions.table_ends[table]
                for link in range(end - 1, first - 1 if fits else end, -1):
                    node = regions.nodes[link]
                    value, rest = regions.firsts[node] + rest % sizes[node], rest // sizes[node]
                    fits, it.is_supported[value] = fits and it.is_alive[value] != 0, it.is_supported[value] | marking
        for link in range(first, end if is_sound else first):
            node = regions.nodes[link]
            for value in range(sizes[node]):
                if it.is_alive[regions.firsts[node] + value] > it.is_supported[regions.firsts[node] + value]:
                    _remove(it, node, value)
                it.is_supported[regions.firsts[node] + value] = 0
            if not it.left[node]:
                is_sound, it.blame[node] = False, it.blame[node] + 1
        it.is_waiting[region] = 0
    return is_sound


@entry
def _search(it: _Search, order: Any, most_work: int) -> int:
    """Takes the nodes in order until something fails; from then on, first those most to blame."""
    firsts, sizes, depth, done, failures, patience = it.regions.firsts, it.regions.graph.sizes, 0, 0, 0, 50
    while it.tally[_WORK] < most_work:
        if not _propagate(it):
            if not depth:
                return _NONE
            failures += 1
            is_restart = failures > patience and depth > 1
            depth, done = 0 if is_restart else depth - 1, 0
            while it.tally[_TRAIL] > it.choices[3 * depth + 2]:
                it.tally[_TRAIL] -= 2
                node, value = it.trail[it.tally[_TRAIL]], it.trail[it.tally[_TRAIL] + 1]
                it.is_alive[firsts[node] + value], it.left[node] = 1, it.left[node] + 1
            if is_restart:
                patience += patience // 2
            else:
                _remove(it, it.choices[3 * depth], it.choices[3 * depth + 1])
            continue
        while done < len(order) and it.left[order[done]] == 1:
            done, it.tally[_WORK] = done + 1, it.tally[_WORK] + 1
        if done == len(order):
            for node in range(len(order)):
                for value in range(sizes[node]):
                    it.labels[node] = value if it.is_alive[firsts[node] + value] else it.labels[node]
            return _FOUND
        node = order[done]
        for k in range(done, min(len(order), done + 20 * failures)):
            other, it.tally[_WORK] = order[k], it.tally[_WORK] + 1
            if it.left[other] > 1 and it.blame[other] * it.left[node] > it.blame[node] * it.left[other]:
                node = other
        choice = -1
        for value in range(sizes[node]):
            is_better = choice < 0 or it.liking[firsts[node] + value] > it.liking[firsts[node] + choice]
            choice = value if it.is_alive[firsts[node] + value] and is_better else choice
        it.choices[3 * depth], it.choices[3 * depth + 1], it.choices[3 * depth + 2] = node, choice, it.tally[_TRAIL]
        depth += 1
        for value in range(sizes[node]):
            if value != choice and it.is_alive[firsts[node] + value]:
                _remove(it, node, value)
    return _GAVE_UP


def repair(regions: Regions, scores: Potentials, liking: Floats, labels: Ints) -> bool:
    """Writes possible values into `labels`, preferring those that are most liked. False if there are none."""
    count, is_alive, joints = len(labels), (scores.unary > -inf).astype(np.int8), len(regions.tables)
    it = _Search(
        regions, scores, liking, labels, is_alive, np.zeros_like(is_alive),
        np.add.reduceat(is_alive, regions.firsts[:-1], dtype=np.int32), np.zeros(count), np.ones(joints, np.int8),
        np.arange(joints + 1, dtype=np.int32), np.empty(2 * len(is_alive), np.int64), np.empty(3 * count, np.int64),
        np.array([0, joints, 0]),
    )  # fmt: skip
    work = _MOST_WORK + _MORE_PER_ENTRY * int(np.diff(regions.table_ends)[regions.tables].sum())
    if (outcome := _search(it, regions.walk.order, work)) == _GAVE_UP:
        raise TooLarge("the search for values that meet all of its hard constraints gave up; there may be none")
    return outcome == _FOUND
