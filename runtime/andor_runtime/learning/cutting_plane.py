"""One-slack cutting planes: each cut is a plane under the whole risk.

Where a term's planes are derivations, they are cached, and a cut is made from the cache for as long as that cuts
deep enough. Cuts are taken between the best weights and those that the cuts so far imply, which stops the zigzag.
A risk with very many kinks, as in ranking, is as good as smooth; so at first L-BFGS chooses where to cut.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from andor_runtime.kernels.jit import entry, helper
from andor_runtime.learning.dual import Dual, DualSolver
from andor_runtime.learning.lbfgs import LBFGS
from andor_runtime.learning.mining import SLACK, mine
from andor_runtime.learning.objective import Objective, Risk
from andor_runtime.learning.planes import Bundles, Planes, add_plane, height, measure
from andor_runtime.learning.problem import Arrays, Problem, Progress, Vector
from andor_runtime.learning.terms import Compiled, tangent

_CACHED = 10  # Planes for each term.
_TOWARDS_IMPLIED = 0.2
_DEEP_ENOUGH = 0.3  # Of the gap, for a cut from the cache.
_MOST_FROM_CACHE = 50  # Between passes.
_MOST_IDLE = 30  # Solutions in which a cut has no share, before it is dropped.
_PATIENCE, _BRISK = 8, 0.7  # Passes of L-BFGS, and the most of the gap that they may leave.
_RIDGE = 1e-13  # Of the greatest curvature: cuts may outnumber the weights.

Cut = tuple[Vector, float, Vector]  # A point, and the risk's value and slope there.


@helper
def _take_highest(planes: Planes, term: int, factor: float, w: Any, slope: Any) -> float:
    top, high = 0, -inf
    for j in range(planes.counts[term]):
        value = height(planes, term, j, w)
        if value > high:
            top, high = j, value
    for k in range(planes.of[term, top].start, planes.of[term, top].stop):
        slope[planes.slots[k]] += factor * planes.values[k]
    return factor * high


@helper
def _favour_highest(planes: Planes, term: int) -> float:
    """Here a share only keeps a plane from being dropped. Gives the height of the one that has it."""
    own, top = planes.of[term], 0
    for j in range(planes.counts[term]):
        own[j].share, top = 0.0, j if own[j].height > own[top].height else top
    own[top].share = 1.0
    return float(own[top].height)


@entry
def _fill_cache(it: Compiled, order: Any, done: int, planes: Planes, floors: Any, more: int) -> int:
    """Adds each term's tangent, in place of its lowest plane if there is no other room."""
    for term in range(done, len(order)):
        value, count = tangent(it, term)
        if count < 0:
            return term
        measure(planes, term, it.plane.w)
        is_new = value > _favour_highest(planes, term) + SLACK * abs(value)
        if is_new and not add_plane(planes, term, it.plane, count, value):
            return term
        _favour_highest(planes, term)
        if value > floors[term] + SLACK * abs(value):
            mine(it, planes, term, more, value, floors[term])
    return len(order)


@entry
def _cut_from_cache(planes: Planes, factors: Any, w: Any, slope: Any) -> float:
    value = 0.0
    for term in range(len(factors)):
        value += _take_highest(planes, term, factors[term], w, slope)
    return value


def _reshare(gram: Vector, heights: Vector, shares: Vector, enough: float) -> None:
    """An active-set method on the dual's quadratic model. Its steps are Newton's, so the features' scales do not
    slow it as they would steps between pairs of cuts."""
    active, ridge = shares > 0, _RIDGE * gram.diagonal().max() + 1e-100
    for _ in range(3 * len(shares)):
        if heights.max() - shares @ heights <= enough:
            return
        active[heights.argmax()] = True
        while len(own := np.flatnonzero(active)) > 1:
            # The first cut makes up for what the others take.
            across = gram[own[1:]] - gram[own[0]]
            curvature = across[:, own[1:]] - across[:, own[:1]] + ridge * np.eye(len(across))
            taken = np.linalg.solve(curvature, heights[own[1:]] - heights[own[0]])
            change = np.append(-taken.sum(), taken)
            room = np.divide(shares[own], -change, out=np.full(len(own), inf), where=change < 0)
            step = min(1, room.min())
            shares[own] = np.maximum(shares[own] + step * change, 0)
            heights -= step * taken @ across
            if step == 1:
                break
            shares[own[room.argmin()]], active[own[room.argmin()]] = 0, False


class _Cuts:
    """The cuts so far, their shares, and the weights `w` that those imply."""

    def __init__(self, dual: Dual, size: int) -> None:
        self._dual, self._give = dual, dual.implied.give[dual.implied.kinds]
        self._room = np.empty((16, size))
        self.offsets, self.shares, self.idle, self.gram = np.zeros(0), np.zeros(0), np.zeros(0), np.zeros((0, 0))
        self.w, self.mixture = dual.weights(), -inf

    def follow_stiffness(self) -> None:
        implied, slopes = self._dual.implied, self._room[: len(self.shares)]
        if self._dual.is_proximal and not np.array_equal(give := implied.give[implied.kinds], self._give):
            self._give, self.gram = give, slopes @ (slopes * give).T

    def add(self, at: Vector, value: float, slope: Vector) -> None:
        keep = np.flatnonzero(self.idle <= _MOST_IDLE)
        for new, old in enumerate(keep):
            if new != old:
                self._room[new] = self._room[old]
        count = len(keep)
        if count == len(self._room):
            self._room = np.resize(self._room, (count + count // 2, len(slope)))
        self._room[count] = slope
        gram = np.empty((count + 1, count + 1))
        gram[:count, :count] = self.gram[np.ix_(keep, keep)]
        gram[count] = gram[:, count] = self._room[: count + 1] @ (slope * self._give)
        self.gram, self.offsets = gram, np.append(self.offsets[keep], value - slope @ at)
        self.shares, self.idle = np.append(self.shares[keep], float(not count)), np.append(self.idle[keep], 0)
        if not count:
            self._dual.implied.pull[:] -= slope

    def saved(self) -> Arrays:
        return {"cuts": self._room[: len(self.shares)], "offsets": self.offsets, "shares": self.shares}

    def restore(self, saved: Arrays) -> None:
        for slope, offset in zip(saved["cuts"], saved["offsets"], strict=True):
            self.add(np.zeros(len(slope)), offset, slope)
        self._dual.implied.pull[:] -= (saved["shares"] - self.shares) @ saved["cuts"]
        self.shares = saved["shares"].copy()

    def solve(self, enough: float) -> bool:
        """Whether it got close enough. The model is exact for L2 without bounds. Otherwise it is cautious, and is
        set up again a few times."""
        slopes = self._room[: len(self.shares)]
        for tries_left in range(20, -1, -1):
            self.w = self._dual.weights()
            heights = self.offsets + slopes @ self.w
            self.mixture = float(self.shares @ heights)
            if heights.max() - self.mixture <= enough or not tries_left:
                break
            before = self.shares.copy()
            _reshare(self.gram, heights, self.shares, enough / 2)
            self._dual.implied.pull[:] -= (self.shares - before) @ slopes
        self.idle = np.where(self.shares > 0, 0, self.idle + 1)
        return tries_left > 0


@dataclass(frozen=True)
class _Noted(Risk):
    problem: Problem
    risk: Risk
    met: list[Cut]
    is_convex = True

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        self.met.append((w, *self.risk(w)))
        return self.met[-1][1:]


def _descent(objective: Objective, w: Vector) -> Iterator[Cut]:
    """The cuts at the points that L-BFGS tries."""
    risk = _Noted(objective.problem, objective.risk, [])
    for _ in LBFGS(tolerance=0).descend(replace(objective, risk=risk), w):
        yield from ((at, objective.C * value, objective.C * slope) for at, value, slope in risk.met)
        risk.met.clear()


@dataclass(frozen=True)
class CuttingPlane(DualSolver):
    """Unless it is `cached`, every cut takes a pass, which threads or a cluster can share."""

    max_passes: int = 2000
    cached: bool = True

    def minimise(self, objective: Objective, w: Vector, seed: int) -> Iterator[Progress]:
        problem, risk = objective.problem, objective.risk
        dual = Dual(objective, w, self.gap, np.arange(len(w)), len(w))
        cuts, terms = _Cuts(dual, len(w)), risk.terms() if risk.has_sparse_terms and self.cached else None
        cache = (
            Bundles(terms.floors, max(_CACHED, 4 * self.planes), self.memory, terms.compiled.plane.sums)
            if terms
            else None
        )
        if "cuts" in objective.resumed:
            cuts.restore(objective.resumed)
        if terms and self.planes > 1:
            terms.allow_mining()

        def cut(at: Vector, afresh: bool) -> tuple[float, Vector]:
            if terms is None or cache is None:
                value, slope = risk(at)
                return objective.C * value, objective.C * slope
            problem.load(at)
            if afresh:
                terms.sweep(
                    _fill_cache,
                    np.arange(len(terms.factors)),
                    lambda _: (cache.with_room(), terms.floors, self.planes - 1),
                )
            slope = np.zeros(len(problem.stored))
            return _cut_from_cache(cache.planes, objective.C * terms.factors, problem.stored, slope), slope[
                problem.slots
            ]

        # The centre is the best point for the objective with its proximal term, which the cuts are aimed at.
        centre, at, gap = (w, dual.best.objective), w, inf
        is_rounded = not (risk.has_sparse_terms or dual.is_proximal or "cuts" in objective.resumed)
        descent, gaps = _descent(objective, w) if is_rounded else iter(()), [inf] * _PATIENCE
        for _ in range(self.max_passes):
            at, value, slope = next(descent, None) or (at, *cut(at, True))
            reached = objective.penalty(at) + value
            dual.offer(at, reached)
            centre = min(centre, (at, reached), key=lambda point: point[1] + dual.proximal(point[0]))
            for tries in range(1 + _MOST_FROM_CACHE * bool(cache)):
                if tries:
                    value, slope = cut(at, False)
                    if value + slope @ (cuts.w - at) - cuts.mixture < _DEEP_ENOUGH * gap:
                        break
                cuts.add(at, value, slope)
                is_solved = cuts.solve(0.05 * min(gap, abs(centre[1])))
                gap = (
                    centre[1]
                    + dual.proximal(centre[0])
                    - objective.penalty(cuts.w)
                    - dual.proximal(cuts.w)
                    - cuts.mixture
                )
                gap = max(gap, self.gap * abs(centre[1]) / 10)
                at = centre[0] + _TOWARDS_IMPLIED * (cuts.w - centre[0])
                if not is_solved:  # More cuts would only make it harder.
                    break
            gaps.append(gap)
            descent = descent if gap < _BRISK * gaps[-1 - _PATIENCE] else iter(())
            progress = dual.report(cuts.w, cuts.mixture, centre)
            yield replace(progress, state=cuts.saved)
            if progress.converged:
                return
            cuts.follow_stiffness()
