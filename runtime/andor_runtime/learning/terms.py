"""A risk as a sum of terms, each of which gives compiled code its value and its tangent plane.

Nothing here costs more than what one example touches. Weights are indexed by their slots.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.kernels.driver import Oracle, ask, ask_again
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.learning.pairs import Groups, group_loss
from andor_runtime.learning.problem import Integers, Keeper, Problem, Vector
from andor_runtime.threads import together

CANCELLED = 1e-12


class Anchors(NamedTuple):
    """For each example that is `known`, a plane that stands for its reference term."""

    known: NDArray[np.bool_]
    ends: Integers
    offsets: Vector
    slots: NDArray[np.int32]
    values: Vector


class Plane(NamedTuple):
    """A gradient that is being summed in `sums`, and is then listed in `slots` and `values`. A slot that is
    `taken` is in the list already, or holds no free weight."""

    w: Vector
    sums: Vector
    taken: NDArray[np.bool_]
    slots: NDArray[np.int32]
    values: Vector


class Compiled(NamedTuple):
    """A term is `free` less `reference` for one example or, if there are `groups`, the pairs of one group."""

    free: Oracle
    reference: Oracle
    anchors: Anchors
    groups: Groups
    plane: Plane


@helper
def _product(slots: Any, values: Any, k: int, w: Any) -> float:
    product: float = values[np.uintp(k)] * w[np.uint32(slots[np.uintp(k)])]
    return product


@helper
def dot(slots: Any, values: Any, start: int, stop: int, w: Any) -> float:
    a, b, c, d = 0.0, 0.0, 0.0, 0.0  # Several sums hide the time that an addition takes.
    for k in range(start, stop - 3, 4):
        a, b = a + _product(slots, values, k, w), b + _product(slots, values, k + 1, w)
        c, d = c + _product(slots, values, k + 2, w), d + _product(slots, values, k + 3, w)
    for k in range(stop - ((stop - start) & 3), stop):
        a += _product(slots, values, k, w)
    return (a + b) + (c + d)


@helper
def anchor_height(anchors: Anchors, k: int, w: Any) -> float:
    value: float = anchors.offsets[k] + dot(anchors.slots, anchors.values, anchors.ends[k], anchors.ends[k + 1], w)
    return value


@helper
def _add(plane: Plane, count: int, slots: Any, values: Any, start: int, stop: int, factor: float) -> int:
    for k in range(start, stop):
        slot, value = np.uint32(slots[np.uintp(k)]), factor * values[np.uintp(k)]
        total = plane.sums[slot] + value
        plane.sums[slot] = total if abs(total) > CANCELLED * abs(value) else 0.0
        plane.slots[np.uintp(count)] = slot
        count += not plane.taken[slot]
        plane.taken[slot] = True
    return count


@helper
def _close(plane: Plane, count: int) -> int:
    """Lists the sums that are not 0, and clears them all."""
    kept = 0
    for k in range(count):
        slot = np.uint32(plane.slots[k])
        plane.slots[np.uintp(kept)], plane.values[np.uintp(kept)] = slot, plane.sums[slot]
        kept += plane.sums[slot] != 0
        plane.sums[slot], plane.taken[slot] = 0.0, False
    return kept


@helper
def _include(it: Compiled, count: int, k: int, factor: float, reference: bool) -> tuple[float, int]:
    """Adds a multiple of the gradient of one of an example's soft maxima, and gives its value: NaN if the
    oracle stopped."""
    anchors = it.anchors
    if reference and anchors.known[k]:
        slots, values, start, stop = anchors.slots, anchors.values, anchors.ends[k], anchors.ends[k + 1]
        value = anchor_height(anchors, k, it.plane.w)
    else:
        oracle = it.reference if reference else it.free
        value, stop = ask(oracle, k)
        slots, values, start, value = oracle.slots, oracle.credits, 0, value if stop >= 0 else np.nan
    return value, _add(it.plane, count, slots, values, start, stop if factor else start, factor)


@helper
def tangent(it: Compiled, term: int) -> tuple[float, int]:
    """A term's value, and the length of its gradient in the plane; -1 if the interpreter must step in."""
    groups, value, count = it.groups, 0.0, 0
    ranked = len(groups.members) > 0
    # A group takes two rounds: its members' scores decide how much each gradient counts.
    for round_ in range(1 + ranked):
        for k in range(groups.ends[term], groups.ends[term + 1]) if ranked else range(term, term + 1):
            for side in range(2):
                factor = 1.0 - 2 * side
                if ranked:
                    factor *= round_ * (groups.as_upper[k] if side else groups.as_lower[k])
                    if round_ and not factor:
                        continue
                found, count = _include(it, count, groups.members[k] if ranked else k, factor, side == 1)
                if np.isnan(found):
                    _close(it.plane, count)
                    return 0.0, -1
                if not ranked:
                    value += factor * found
                elif not round_:
                    (groups.upper if side else groups.lower)[k] = found
        if ranked and not round_:
            value = group_loss(groups, term)
    return value, _close(it.plane, count)


@helper
def _add_anchor(plane: Plane, count: int, anchors: Anchors, k: int, factor: float) -> int:
    return _add(plane, count, anchors.slots, anchors.values, anchors.ends[k], anchors.ends[k + 1], factor)


@helper
def next_tangent(it: Compiled, term: int) -> tuple[float, int]:
    """After `tangent`, the same for the next, disjoint derivation of an anchored term; -1 if there is none."""
    value, stop = ask_again(it.free)
    if stop < 0:
        return 0.0, -1
    count = _add_anchor(
        it.plane, _add(it.plane, 0, it.free.slots, it.free.credits, 0, stop, 1.0), it.anchors, term, -1.0
    )
    return value - anchor_height(it.anchors, term, it.plane.w), _close(it.plane, count)


@helper
def anchor_shift(it: Compiled, term: int, new: Anchors) -> tuple[float, int]:
    """What a term gains if its anchor gives way to a new one: the offset, and the length of the slope in the plane."""
    count = _add_anchor(it.plane, _add_anchor(it.plane, 0, it.anchors, term, 1.0), new, term, -1.0)
    return it.anchors.offsets[term] - new.offsets[term], _close(it.plane, count)


@entry
def _anchor(it: Compiled, order: Any, done: int, new: Anchors) -> int:
    plane = it.plane
    for k in range(done, len(order)):
        new.ends[k + 1] = at = new.ends[k]
        if new.known[k]:
            value, count = _include(it, 0, k, 1.0, True)
            count = _close(plane, count)
            if np.isnan(value) or at + count > len(new.slots):
                new.ends[k + 1] += count
                return k
            for j in range(count):
                new.slots[at + j], new.values[at + j] = plane.slots[j], plane.values[j]
            new.ends[k + 1], new.offsets[k] = at + count, value - dot(plane.slots, plane.values, 0, count, plane.w)
    return len(order)


def _no_anchors(count: int) -> Anchors:
    return Anchors(
        np.zeros(count, bool), np.zeros(count + 1, np.int64), np.zeros(count), np.zeros(0, np.int32), np.zeros(0)
    )


class Terms:
    """The risk is the sum of the terms, each times its entry of `factors`. No term is below its entry of `floors`. With
    no `reference`, the `free` oracle gives whole terms."""

    def __init__(
        self,
        problem: Problem,
        free: Keeper,
        reference: Keeper | None,
        factors: Vector,
        floors: Vector,
        groups: Groups | None = None,
    ) -> None:
        self.problem, self.factors, self.floors = problem, factors, floors
        self._free, self._reference = free, reference or free
        self.anchors = _no_anchors(len(problem.sample_weights))
        self.anchors.known[:] = reference is None
        self._groups = groups or Groups.of(np.zeros(0), np.zeros(0, np.int64), np.zeros(0))
        size = len(problem.stored)
        self._plane = Plane(
            problem.stored, np.zeros(size), np.ones(size, bool), np.zeros(size + 1, np.int32), np.zeros(size + 1)
        )
        self._plane.taken[problem.slots] = False

    @property
    def compiled(self) -> Compiled:
        return Compiled(self._free.oracle, self._reference.oracle, self.anchors, self._groups, self._plane)

    def sweep(self, kernel: Callable[..., int], order: Integers, state: Callable[[int], tuple[Any, ...]]) -> None:
        """Runs `kernel(compiled, order, done, *state(done))`, which gives how far it got, until it is through."""
        done, has_tried = 0, False

        def stop() -> None:
            self._free.stop()
            self._reference.stop()

        while done < len(order):
            call = partial(kernel, self.compiled, order, done, *state(done))
            before, (done,) = done, together([call], self.problem.work, stop, self)
            for keeper in (self._free, self._reference):
                keeper.recover(done == before and has_tried)
            has_tried = True

    def allow_mining(self) -> None:
        """Lets `next_tangent` work, where it can. The terms must be anchored by then."""
        if not len(self._groups.members):
            self._free.allow_again()

    def tangents(self, w: Vector, examples: NDArray[np.bool_], reference: Keeper | None = None) -> Anchors:
        """The anchors, with those of these examples replaced by their tangents at `w`, or by another oracle's."""
        self.problem.load(w)
        own, self._reference = self._reference, reference or self._reference
        old, self.anchors = self.anchors, self.anchors._replace(known=self.anchors.known & ~examples)
        new = _no_anchors(len(examples))._replace(known=old.known | examples)

        def with_room(done: int) -> tuple[Anchors]:
            nonlocal new
            if (needed := int(new.ends[done + 1])) > len(new.slots):
                room = min(needed * len(examples) // (done + 1) * 5 // 4, 8 * needed) + 1024
                new = new._replace(slots=np.resize(new.slots, room), values=np.resize(new.values, room))
            return (new,)

        self.sweep(_anchor, np.arange(len(examples)), with_room)
        self.anchors, self._reference = old, own
        return new
