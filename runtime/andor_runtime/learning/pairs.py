"""Counts the pairs of a group that miss their margin, in O(n log n) and with no list of pairs."""

from typing import Any, NamedTuple

import numpy as np

from andor_runtime.kernels.jit import entry, helper
from andor_runtime.learning.problem import Integers, Vector

_LARGE = 1000  # Members of a group. NumPy's vectorised sort is then worth a call.


class Groups(NamedTuple):
    """Group `g` is `members[ends[g]:ends[g + 1]]`, and the other arrays are in the order of `members`.

    A pair misses its margin if the `lower` score of the one with the lower level is above the other's `upper`
    score, less 1. Each member's missed pairs, by weight, are counted in `as_upper` and `as_lower`.
    """

    members: Integers
    ends: Integers
    levels: Integers  # Of rank, from 0 within each group.
    weights: Vector
    upper: Vector
    lower: Vector
    as_upper: Vector
    as_lower: Vector
    orders: Integers  # Room for sorting,
    tree: Vector  # and for sums over levels.

    @staticmethod
    def of(ranks: Vector, groups: Integers, weights: Vector) -> Groups:
        members, count = np.lexsort((ranks, groups)), len(ranks)
        ends = np.flatnonzero(np.diff(groups[members], prepend=-1, append=-1))
        levels = np.cumsum(np.diff(ranks[members], prepend=ranks[members[:1]]) != 0)
        levels -= np.repeat(levels[ends[:-1]], np.diff(ends))
        upper, lower, as_upper, as_lower = np.zeros((4, count))
        room = np.tile(np.arange(count, dtype=np.int64), (3, 1)), np.zeros(count + 1)
        return Groups(members, ends, levels, weights[members], upper, lower, as_upper, as_lower, *room)


@helper
def _sort(keys: Any, order: Any, spare: Any, start: int, stop: int) -> None:
    """Merge sort, from the greatest key down. It is here because compiled loops may not allocate."""
    width = stop - start
    for k in range(start + 1, stop):  # The order that is there may do.
        if keys[order[k - 1]] < keys[order[k]]:
            width = 1
            break
    while width < stop - start:
        for left in range(start, stop, 2 * width):
            middle, right = min(left + width, stop), min(left + 2 * width, stop)
            a, b = left, middle
            for k in range(left, right):
                takes_a = b == right or (a < middle and keys[order[a]] >= keys[order[b]])
                spare[k] = order[a if takes_a else b]
                a, b = a + takes_a, b + 1 - takes_a
        for k in range(start, stop):
            order[k] = spare[k]
        width *= 2


@helper
def _count(it: Groups, start: int, stop: int, as_upper: bool) -> None:
    """Goes through the members in order of score, with their rivals so far summed by level in a Fenwick tree."""
    top, rival, last = it.levels[stop - 1] + 1, start, start + stop - 1
    for k in range(top + 1):
        it.tree[k] = 0.0
    for k in range(start, stop):
        i = it.orders[0, k] if as_upper else it.orders[1, last - k]
        while rival < stop:
            j = it.orders[1, rival] if as_upper else it.orders[0, last - rival]
            if it.lower[j if as_upper else i] <= it.upper[i if as_upper else j] - 1:
                break
            at = it.levels[j] + 1 if as_upper else top - it.levels[j]
            while at <= top:
                it.tree[at] += it.weights[j]
                at += at & -at
            rival += 1
        at, missed = it.levels[i] if as_upper else top - 1 - it.levels[i], 0.0
        while at > 0:
            missed += it.tree[at]
            at &= at - 1
        (it.as_upper if as_upper else it.as_lower)[i] = missed * it.weights[i]


@helper
def group_loss(it: Groups, group: int) -> float:
    """Σ max(0, 1 - upper + lower) over the group's pairs, each by its weight."""
    start, stop, loss = it.ends[group], it.ends[group + 1], 0.0
    for side in range(2):
        _sort(it.lower if side else it.upper, it.orders[side], it.orders[2], start, stop)
    for side in range(2):
        _count(it, start, stop, side == 0)
    for k in range(start, stop):
        loss += it.as_upper[k] * (1 - it.upper[k]) + it.as_lower[k] * it.lower[k]
    return loss


@entry
def _total_loss(it: Groups) -> float:
    loss = 0.0
    for group in range(len(it.ends) - 1):
        loss += group_loss(it, group)
    return loss


def total_loss(it: Groups) -> float:
    for group in np.flatnonzero(np.diff(it.ends) > _LARGE).tolist():
        own = slice(*it.ends[group : group + 2])
        it.orders[0, own] = own.start + np.argsort(-it.upper[own])
        is_same = np.array_equal(it.upper[own], it.lower[own])
        it.orders[1, own] = it.orders[0, own] if is_same else own.start + np.argsort(-it.lower[own])
    return _total_loss(it)
