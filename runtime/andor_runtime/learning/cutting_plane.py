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
from andor_runtime.learning.cuts import Cuts
from andor_runtime.learning.dual import Dual, DualSolver
from andor_runtime.learning.lbfgs import LBFGS
from andor_runtime.learning.mining import SLACK, mine
from andor_runtime.learning.objective import Objective, Risk
from andor_runtime.learning.planes import Bundles, Planes, add_plane, height, measure
from andor_runtime.learning.problem import Problem, Progress, Vector
from andor_runtime.learning.terms import Compiled, Terms, tangent

_CACHED = 10  # Planes for each term.
_TOWARDS_IMPLIED = 0.2
_DEEP_ENOUGH = 0.3  # Of the gap, for a cut from the cache.
_MOST_FROM_CACHE = 50  # Between passes.
_PATIENCE, _BRISK = 8, 0.7  # Passes of L-BFGS, and the most of the gap that they may leave.

type Cut = tuple[Vector, float, Vector]  # A point, and the risk's value and slope there.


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


class _Cache:
    """Some of each term's derivations, which give a cut with no inference."""

    def __init__(self, objective: Objective, terms: Terms, solver: DualSolver) -> None:
        self._problem, self._terms, self._factors = objective.problem, terms, objective.C * terms.factors
        self._bundles = Bundles(terms.floors, max(_CACHED, 4 * solver.planes), solver.memory, terms.compiled.plane.sums)
        self._more = solver.planes - 1
        if self._more:
            terms.allow_mining()

    def cut(self, at: Vector, afresh: bool = False) -> Cut:
        problem, terms, bundles = self._problem, self._terms, self._bundles
        problem.load(at)
        if afresh:
            every = np.arange(len(terms.factors))
            terms.sweep(_fill_cache, every, lambda _: (bundles.with_room(), terms.floors, self._more))
        slope = np.zeros(len(problem.stored))
        return at, _cut_from_cache(bundles.planes, self._factors, problem.stored, slope), slope[problem.slots]


def _tangent(objective: Objective, at: Vector) -> Cut:
    value, slope = objective.risk(at)
    return at, objective.C * value, objective.C * slope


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
        risk, dual = objective.risk, Dual(objective, w, self.gap, np.arange(len(w)), len(w))
        cuts, terms = Cuts(dual, len(w)), risk.terms() if risk.has_sparse_terms and self.cached else None
        cache = _Cache(objective, terms, self) if terms else None
        if "cuts" in objective.resumed:
            cuts.restore(objective.resumed)
        # The centre is the best point for the objective with its proximal term, which the cuts are aimed at.
        centre, at, gap = (w, dual.best.objective), w, inf
        is_rounded = not (risk.has_sparse_terms or dual.is_proximal or "cuts" in objective.resumed)
        descent, gaps = _descent(objective, w) if is_rounded else iter(()), [inf] * _PATIENCE
        for _ in range(self.max_passes):
            at, value, slope = next(descent, None) or (cache.cut(at, afresh=True) if cache else _tangent(objective, at))
            reached = objective.penalty(at) + value
            dual.offer(at, reached)
            centre = min(centre, (at, reached), key=lambda point: point[1] + dual.proximal(point[0]))
            for tries_left in range(_MOST_FROM_CACHE, -1, -1):
                cuts.add(at, value, slope)
                is_solved = cuts.solve(0.05 * min(gap, abs(centre[1])))
                bound = objective.penalty(cuts.w) + dual.proximal(cuts.w) + cuts.mixture
                gap = max(centre[1] + dual.proximal(centre[0]) - bound, self.gap * abs(centre[1]) / 10)
                at = centre[0] + _TOWARDS_IMPLIED * (cuts.w - centre[0])
                if not (cache and is_solved and tries_left):  # More cuts would only make a hard problem harder.
                    break
                _, value, slope = cache.cut(at)
                if value + slope @ (cuts.w - at) - cuts.mixture < _DEEP_ENOUGH * gap:
                    break
            gaps.append(gap)
            descent = descent if gap < _BRISK * gaps[-1 - _PATIENCE] else iter(())
            progress = dual.report(cuts.w, cuts.mixture, centre)
            yield replace(progress, state=cuts.saved)
            if progress.converged:
                return
            cuts.follow_stiffness()
