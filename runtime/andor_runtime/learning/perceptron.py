"""The averaged perceptron: constant steps, and no regulariser."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from andor_runtime.kernels.jit import entry
from andor_runtime.kernels.primitives import maximum, minimum
from andor_runtime.learning.objective import Objective, check_positive
from andor_runtime.learning.online import MET, MOVES, Trail, end_step, move, slot_kinds
from andor_runtime.learning.problem import Progress, Vector
from andor_runtime.learning.terms import Compiled, tangent


@entry
def _steps(
    it: Compiled, order: Any, done: int, trail: Trail, factors: Any, step: float, kinds: Any, options: Any
) -> int:
    plane = it.plane
    for position in range(done, len(order)):
        value, count = tangent(it, order[position])
        if count < 0:
            return position
        factor = factors[order[position]]
        for k in range(count):
            slot = plane.slots[k]
            new = plane.w[slot] - step * factor * plane.values[k]
            move(trail, plane.w, slot, minimum(maximum(new, options[kinds[slot], 1]), options[kinds[slot], 2]))
        end_step(trail, factor * value, count)
    return len(order)


@dataclass(frozen=True)
class Perceptron:
    """Makes `max_passes` passes, and gives the mean of the weights over all steps. It minimises nothing: the history
    has C times the sum of the terms as each pass met them, and it has converged if the last pass changed nothing."""

    max_passes: int = 10
    step: float = 1.0
    has_schedule = True

    def __post_init__(self) -> None:
        check_positive(max_passes=self.max_passes, step=self.step)

    def minimise(self, objective: Objective, w: Vector, seed: int) -> Iterator[Progress]:
        problem, terms, random = objective.problem, objective.each_term("perceptron"), np.random.default_rng(seed)
        trail = Trail.of(problem)
        state = trail, terms.factors, float(self.step), slot_kinds(problem), problem.options
        for number in range(1, self.max_passes + 1):
            problem.load(w)
            trail.tally[[MET, MOVES]] = 0
            terms.sweep(_steps, random.permutation(len(terms.factors)), lambda _: state)
            w, is_still = problem.stored[problem.slots], not trail.tally[MOVES]
            mean = np.clip(trail.mean(problem), objective.lower, objective.upper)
            yield Progress(
                mean, objective.C * float(trail.tally[MET]), converged=is_still and number == self.max_passes
            )
