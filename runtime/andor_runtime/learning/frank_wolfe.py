"""Block-coordinate Frank-Wolfe in the dual, with pairwise steps among the planes that each term has given.

A plane costs a run of inference, and a step between known planes only their entries. So after each pass the known
planes are worked on until they have little left to give.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count as counting
from math import inf
from typing import Any

import numpy as np

from andor_runtime.kernels.jit import entry
from andor_runtime.learning.blocks import Blocks, in_runs, solve_block
from andor_runtime.learning.cutting_plane import CuttingPlane
from andor_runtime.learning.dual import Dual, DualSolver, Implied
from andor_runtime.learning.mining import SLACK, mine
from andor_runtime.learning.objective import Objective
from andor_runtime.learning.planes import Planes, add_plane, foresee, measure, remove_plane
from andor_runtime.learning.problem import Progress, Vector
from andor_runtime.learning.terms import Compiled, tangent

_PASSES_BEFORE_CUTS, _MOST_WEIGHTS_FOR_CUTS = 100, 50_000
_FAR = 0.2  # A relative gap.
_SHARE_LEFT = 0.1  # Of the gap that a pass met: what the known planes may leave.
_WORK_AFTER_PASS = 1  # In passes.


@entry
def _visit(
    it: Compiled, order: Any, done: int, planes: Planes, factors: Any, floors: Any, more: int, dual: Implied, gap: Any
) -> int:
    for position in range(done, len(order)):
        term = order[position]
        foresee(planes, term, order[min(position + 1, len(order) - 1)])
        value, count = tangent(it, term)
        if count < 0:
            return position
        measure(planes, term, it.plane.w)
        highest, own, slack = -inf, planes.of[term], SLACK * abs(value)
        hard = min(value - slack, floors[term]) if more else value - slack  # Mined planes stay while they are hard.
        for j in range(planes.counts[term] - 1, -1, -1):
            if own[j].share == 0 and own[j].height < hard:
                remove_plane(planes, term, j)
            elif own[j].height > highest:
                highest = own[j].height
        if value > highest + slack and not add_plane(planes, term, it.plane, count, value):
            return position
        if value > floors[term] + slack:
            mine(it, planes, term, more, value, floors[term])
        gap[0] += solve_block(planes, term, factors[term], dual, it.plane)[0]
    return len(order)


@dataclass(frozen=True)
class FrankWolfe(DualSolver):
    def minimise(self, objective: Objective, w: Vector, seed: int) -> Iterator[Progress]:
        terms, problem, random = objective.risk.terms(), objective.problem, np.random.default_rng(seed)
        if terms is None:  # With the whole risk as its one block, this method is that one.
            yield from CuttingPlane(self.gap, self.max_passes, self.memory, self.planes).minimise(objective, w, seed)
            return
        dual = Dual(objective, w, self.gap, problem.slots, len(problem.stored))
        blocks, met = Blocks(objective, terms, self.planes, self.memory), np.zeros(1)
        start: Vector | None = dual.best.w
        rest = blocks.factors, terms.floors, self.planes - 1, dual.implied, met
        if "planes" in objective.resumed and blocks.bundles.restore(objective.resumed):
            dual.implied.pull[problem.slots] += objective.resumed["slope"]
            start = None
        mean, is_far = w, True
        for number in counting(1):
            blocks.load(dual)
            met[0] = 0
            order = in_runs(len(terms.factors), random)
            terms.sweep(_visit, order, lambda _: (blocks.bundles.with_room(), *rest))
            w, mixture, steady = blocks.solve(order, dual, _SHARE_LEFT * met[0], _WORK_AFTER_PASS)
            # The weights circle round the optimum, so a point between them and the best so far is better than both.
            # Far from it the best so far may be the start for many passes, and a running mean does better.
            mean = mean + 3 / (number + 2) * (steady - mean)
            tried = w if dual.is_proximal else mean if is_far else (3 * steady + dual.best.w) / 4
            progress = dual.report(w, mixture, (tried, objective.value(tried)))
            is_far = dual.best.w is start or (progress.gap or 0) > _FAR * abs(progress.objective)
            yield replace(progress, state=lambda: blocks.bundles.saved() | {"slope": dual.slope()})
            if progress.converged:
                return


@dataclass(frozen=True)
class FrankWolfeFirst(FrankWolfe):
    """What `"auto"` means at temperature 0. Steps on one example at a time crawl if the features differ much in scale.
    Cutting planes do not, but each cut is as long as the weights; so they take over only where those are few."""

    def minimise(self, objective: Objective, w: Vector, seed: int) -> Iterator[Progress]:
        for number, progress in enumerate(
            () if "cuts" in objective.resumed else super().minimise(objective, w, seed), 1
        ):
            yield progress
            if progress.converged:
                return
            if number == _PASSES_BEFORE_CUTS and len(w := progress.w) <= _MOST_WEIGHTS_FOR_CUTS:
                break
        yield from CuttingPlane(self.gap, self.max_passes, self.memory, self.planes).minimise(objective, w, seed)
