"""What training minimises."""

from dataclasses import dataclass

import numpy as np

from andor_runtime.learning.problem import Problem, Vector


@dataclass(frozen=True)
class Likelihood:
    """The soft maximum over all derivations, less that over those that agree with the annotation."""

    temperature: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.temperature < np.inf:
            raise ValueError(f"the likelihood's temperature must be above 0, not {self.temperature}")

    def __call__(self, problem: Problem, w: Vector) -> tuple[float, Vector]:
        free, gradient = problem.soft_maximum(w, self.temperature)
        agreeing, expected = problem.soft_maximum(w, self.temperature, agreeing=True)
        gradient -= expected
        return free - agreeing, gradient


@dataclass(frozen=True)
class L2:
    """½‖w‖², each weight's share scaled by its decay."""

    def __call__(self, w: Vector, decay: Vector | float) -> tuple[float, Vector]:
        gradient = decay * w
        return float(gradient @ w) / 2, gradient


@dataclass(frozen=True)
class Objective:
    """R(w) + C Σᵢ uᵢ Lᵢ(w)."""

    problem: Problem
    criterion: Likelihood
    regularizer: L2
    C: float

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        risk, gradient = self.criterion(self.problem, w)
        penalty, shrinkage = self.regularizer(w, self.problem.decay)
        gradient *= self.C
        gradient += shrinkage
        return penalty + self.C * risk, gradient
