"""Stochastic gradient, with adaptive steps and averaging.

It follows the regularised leader: a weight minimises the sum of its gradients so far, the regulariser's share of those
steps, and a proximal term that grows with the gradients' root sum of squares. That has a closed form, so a weight
that a step does not touch needs no update. Later passes count for more, so the first, poor gradients fade.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count as counter
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from andor_runtime.kernels.jit import entry, helper
from andor_runtime.learning.objective import Objective, check_positive
from andor_runtime.learning.online import MET, Trail, end_step, move, slot_kinds
from andor_runtime.learning.problem import Progress, Vector
from andor_runtime.learning.regularizers import minimiser
from andor_runtime.learning.terms import Compiled, tangent

_STEPS_TO_TRY = [3.0**-k for k in range(-7, 8)]
_TRIAL_LENGTH = 500
_NEARLY_NOTHING, _AS_WELL = 0.01, 0.1


class Leader(NamedTuple):
    pull: Vector
    stiffness: Vector
    kinds: Any
    table: Vector
    factors: Vector
    step: float


@helper
def _follow(it: Leader, slot: int, mass: float) -> float:
    return minimiser(it.table, it.kinds[slot], it.pull[slot], mass, it.stiffness[slot])


@entry
def _steps(it: Compiled, order: Any, done: int, trail: Trail, leader: Leader, importance: float, before: float) -> int:
    plane = it.plane
    for position in range(done, len(order)):
        value, count = tangent(it, order[position])
        if count < 0:
            return position
        factor, mass = leader.factors[order[position]], before + importance * (position + 1) / len(leader.factors)
        for k in range(count):
            slot, slope = plane.slots[k], importance * factor * plane.values[k]
            step = leader.step / max(1.0, abs(plane.values[k]))  # A large feature needs a small weight.
            stiffness = sqrt(leader.stiffness[slot] ** 2 + (slope / step) ** 2)
            leader.pull[slot] += (stiffness - leader.stiffness[slot]) * plane.w[slot] - slope
            leader.stiffness[slot] = stiffness
            move(trail, plane.w, slot, _follow(leader, slot, mass))
        end_step(trail, factor * value, count)
    return len(order)


@entry
def _catch_up(leader: Leader, slots: Any, w: Any, mass: float) -> None:
    for j in range(len(slots)):
        kind = leader.kinds[slots[j]]
        if leader.stiffness[slots[j]] > 0 or leader.table[kind, 0] + leader.table[kind, 1] > 0:
            w[j] = _follow(leader, slots[j], mass)


@dataclass(frozen=True)
class SGD:
    """`step` is how far a weight's first gradient moves it; by default the best of a few short trials. Stops when
    the objective has stayed within `tolerance` of its least for the later half of the passes, and at least
    `patience` of them."""

    step: float | None = None
    tolerance: float = 2e-3
    max_passes: int = 2000
    patience: int = 10

    def __post_init__(self) -> None:
        check_positive(max_passes=self.max_passes, patience=self.patience, step=1 if self.step is None else self.step)

    def minimise(self, objective: Objective, w: Vector, seed: int) -> Iterator[Progress]:
        problem, terms, random = objective.problem, objective.each_term("sgd"), np.random.default_rng(seed)
        kinds, table, count = slot_kinds(problem), objective.regularizer.table(problem), len(terms.factors)

        def start(step: float) -> Leader:
            return Leader(
                np.zeros(len(kinds)), np.zeros(len(kinds)), kinds, table, objective.C * terms.factors, float(step)
            )

        def run(leader: Leader, w: Vector, order: Any, importance: float, before: float) -> Trail:
            trail = Trail.of(problem)
            problem.load(w)
            terms.sweep(_steps, order, lambda _: (trail, leader, importance, before))
            return trail

        sample = np.resize(random.permutation(count), min(_TRIAL_LENGTH, 5 * count))

        def tried() -> float:
            """From trained weights, or near a saddle, the best trial is one that hardly moves. So trials start from
            nearly nothing, and the longest step that does about as well as any is taken."""
            cold = np.clip(random.normal(0, _NEARLY_NOTHING, len(w)), objective.lower, objective.upper)
            met = {step: run(start(step), cold, sample, 1.0, 0.0).tally[MET] for step in _STEPS_TO_TRY}
            least = min(met.values())
            return max(step for step, value in met.items() if value <= least + _AS_WELL * abs(least))

        def passes(leader: Leader, w: Vector, best: Progress) -> Iterator[Progress]:
            mean, mass, values = w, 0.0, []
            for number in counter(1):
                trail = run(leader, w, random.permutation(count), float(number), mass)
                mean = np.clip(mean + (trail.mean(problem) - mean) * 4 / (number + 3), objective.lower, objective.upper)
                w, mass = problem.stored[problem.slots], mass + number
                _catch_up(leader, problem.slots, w, mass)
                # The mean is the steadier; but a weight that L1 has put at 0 stays near it there, not at it.
                candidate = np.where(w == 0, 0, mean)
                values.append(objective.value(candidate))
                best = Progress(candidate, values[-1]) if values[-1] < best.objective else best
                # Progress is slow and uneven, so a spell without a new best says little.
                excess = max(values[-max(self.patience, number // 2) :]) - best.objective
                converged = number >= self.patience and excess <= self.tolerance * abs(best.objective)
                yield Progress(best.w, best.objective, converged=converged)

        step, first = self.step or tried(), Progress(w, objective.value(w))
        while True:
            for number, progress in enumerate(passes(start(step), w, first), 1):
                yield progress
                if progress.converged:
                    return
                if progress.w is w and number >= self.patience and not self.step:
                    break  # The steps are so long that they lose more than they find.
            step /= 3
