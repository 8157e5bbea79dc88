"""L-BFGS, with bounds on the weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from andor_runtime.learning.criteria import Objective
from andor_runtime.learning.curvature import Curvature
from andor_runtime.learning.problem import Progress, Vector

_SUFFICIENT_DECREASE, _STILL_STEEP = 1e-4, 0.9  # Wolfe's conditions.
_MOST_TRIALS = 30


@dataclass(frozen=True)
class LBFGS:
    """Stops when `patience` steps lower the objective by less than `tolerance` of itself."""

    tolerance: float = 1e-5
    max_passes: int = 2000
    memory: int = 10
    patience: int = 10

    def minimise(self, objective: Objective, w: Vector) -> Iterator[Progress]:
        lower, upper = objective.problem.lower, objective.problem.upper
        bounded = bool(np.any(np.isfinite(lower)) or np.any(np.isfinite(upper)))
        curvature = Curvature(len(w), self.memory)
        value, gradient = objective(w)
        values = [value]
        while True:
            # A weight that presses on its bound stays there for this step.
            free = ~((w <= lower) & (gradient > 0) | (w >= upper) & (gradient < 0)) if bounded else None
            slope = gradient if free is None else gradient * free
            stalled = len(values) > self.patience and values[-self.patience - 1] - value <= self.tolerance * abs(value)
            converged = stalled or not slope.any()
            yield Progress(w, value, converged=converged)
            if converged:
                return
            direction = curvature.direction(slope)
            if free is not None:
                direction *= free
            length, best = 1 if curvature else 1 / float(np.linalg.norm(direction)), None
            for trial in range(_MOST_TRIALS):
                if trial:
                    yield Progress(*(best or (w, value))[:2])
                candidate = w + direction if length == 1 else w + length * direction
                if bounded:
                    np.clip(candidate, lower, upper, out=candidate)
                step = candidate - w
                expected = float(slope @ step)
                reached, following = objective(candidate)
                if expected < 0 and reached <= (best[1] if best else value + _SUFFICIENT_DECREASE * expected):
                    best = candidate, reached, following, step
                    if float(following @ step) >= _STILL_STEEP * expected:
                        break
                    length *= 4
                elif best or abs(expected) <= 1e-15 * abs(value):
                    break
                else:  # The minimum of the parabola through what is known, within reason.
                    excess = reached - value - expected
                    length *= min(0.5, max(0.05, -expected / (2 * excess))) if excess > 0 else 0.1
            if best is None or best[1] >= value:
                if not curvature:  # Not even the steepest direction goes down: the rest is rounding.
                    yield Progress(w, value, converged=True)
                    return
                curvature.forget()
                continue
            change = best[2] - gradient
            curvature.add(best[3], change if free is None else change * free)
            w, value, gradient, _ = best
            values.append(value)
