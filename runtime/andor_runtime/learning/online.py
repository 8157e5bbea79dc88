"""What the online solvers share: the mean of the weights over their steps, kept without touching all of them."""

from typing import Any, NamedTuple

import numpy as np

from andor_runtime.kernels.jit import helper
from andor_runtime.learning.problem import Problem, Vector


class Trail(NamedTuple):
    """`lag` sums each change of a weight times the number of steps before it. `tally` has the number of steps, the
    sum of the terms that they met, and how many had a gradient."""

    lag: Vector
    tally: Vector

    @staticmethod
    def of(problem: Problem) -> Trail:
        return Trail(np.zeros(len(problem.stored)), np.zeros(3))

    def mean(self, problem: Problem) -> Vector:
        mean: Vector = problem.stored[problem.slots] - self.lag[problem.slots] / self.tally[STEPS]
        return mean


STEPS, MET, MOVES = range(3)


@helper
def move(trail: Trail, w: Any, slot: int, new: float) -> None:
    trail.lag[slot] += (new - w[slot]) * trail.tally[STEPS]
    w[slot] = new


@helper
def end_step(trail: Trail, value: float, count: int) -> None:
    trail.tally[STEPS] += 1
    trail.tally[MET] += value
    trail.tally[MOVES] += count > 0


def slot_kinds(problem: Problem) -> Any:
    kinds = np.zeros(len(problem.stored), np.int16)
    kinds[problem.slots] = problem.kinds
    return kinds
