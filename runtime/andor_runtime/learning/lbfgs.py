"""L-BFGS, with bounds on the weights, with L1 (OWL-QN), and by way of falling temperatures for a hard maximum."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from andor_runtime.errors import DataError
from andor_runtime.learning.curvature import Curvature
from andor_runtime.learning.objective import Objective, Risk, check_positive, has_stalled
from andor_runtime.learning.preconditioners import Rescaled, Whitened
from andor_runtime.learning.problem import Progress, Vector

_SUFFICIENT_DECREASE, _STILL_STEEP = 1e-4, 0.9  # Wolfe's conditions.
_MOST_TRIALS = 30
_STEEPEST = 1e140
_REMEMBERED = 200_000  # Entries of past steps that take little time beside a pass. More steps save passes.
_AMONG_KINKS = 5  # Times the patience: where nothing smooths them, descent pauses and then goes on.
_COOLING = 0.3
_COLD_ENOUGH, _COLDEST = 100, 1e-7  # In tolerances, of what smoothing adds to the objective; and a temperature.

type Between = Callable[[Vector, float, Vector], tuple[float, Vector]]


class _Reached(NamedTuple):
    w: Vector
    value: float
    gradient: Vector
    step: Vector


def _curvature(objective: Objective, memory: int, bounded: bool) -> Curvature:
    if (
        not objective.risk.is_convex
    ):  # With several minima, long steps along faint directions might lead to a worse one.
        return Curvature(len(objective.problem.slots), memory)
    moments = objective.problem.moments()
    return Whitened(objective, memory, moments, not bounded) if moments else Rescaled(objective, memory)


def _search(
    objective: Objective, start: Progress, slope: Vector, direction: Vector, length: float, box: tuple[Any, Any] | None
) -> Generator[Progress, None, _Reached | None]:
    """Along a line, which is bent to stay in the `box`. It reports each trial but the last, and gives the best."""
    w, value, best = start.w, start.objective, None
    for trial in range(_MOST_TRIALS):
        if trial:
            yield Progress(best.w, best.value) if best else start
        step = direction if length == 1 else length * direction
        candidate = w + step
        if box:
            step = np.clip(candidate, *box, out=candidate) - w
        expected = float(slope @ step)
        reached, gradient = objective(candidate)
        if expected < 0 and reached <= (best.value if best else value + _SUFFICIENT_DECREASE * expected):
            best = _Reached(candidate, reached, gradient, step)
            if float(gradient @ step) >= _STILL_STEEP * expected:
                break
            length *= 4
        elif best or abs(expected) <= 1e-15 * abs(value):
            break
        else:  # The minimum of the parabola through what is known, within reason.
            excess = reached - value - expected
            length *= min(0.5, max(0.05, -expected / (2 * excess))) if excess > 0 else 0.1
    return best


@dataclass(frozen=True)
class LBFGS:
    """Stops when `patience` steps lower the objective by less than `tolerance` of itself. It remembers `memory`
    steps: by default 10, and up to 40 if there are few weights."""

    tolerance: float = 1e-5
    max_passes: int = 5000
    memory: int | None = None
    patience: int = 10

    def __post_init__(self) -> None:
        check_positive(
            max_passes=self.max_passes, memory=1 if self.memory is None else self.memory, patience=self.patience
        )

    def needs_convexity(self, risk: Risk) -> bool:
        return not risk.is_smooth

    def minimise(self, objective: Objective, w: Vector, seed: int) -> Iterator[Progress]:
        temperature = 1.0
        smooth = None if objective.risk.is_smooth else objective.risk.smoothed(temperature)
        if smooth is None:
            patience = self.patience * (1 if objective.risk.is_smooth else _AMONG_KINKS)
            yield from replace(self, patience=patience).descend(objective, w)
            return
        best = Progress(w, objective.value(w))
        while smooth:
            before = best.objective
            for step in self.descend(replace(objective, risk=smooth), w):
                if step.w is not w:
                    w, value = step.w, objective.value(step.w)
                    best = Progress(w, value) if value < best.objective else best
                yield best
            # The smooth objective is above the true one, and comes down to it in proportion to the temperature.
            distance = max(step.objective - best.objective, before - best.objective)
            is_cold = distance <= _COLD_ENOUGH * self.tolerance * abs(best.objective) or temperature < _COLDEST
            temperature *= _COOLING
            smooth = None if is_cold else objective.risk.smoothed(temperature)
        yield replace(best, converged=True)

    def descend(self, objective: Objective, w: Vector, between: Between | None = None) -> Iterator[Progress]:
        """`between` is told of each step, and may lower the objective: it gives the new value and gradient."""
        l1 = objective.regularizer.parts[0] * objective.decay
        has_kinks = bool(np.any(l1))
        bounded = has_kinks or bool(np.any(np.isfinite(objective.lower)) or np.any(np.isfinite(objective.upper)))
        memory = self.memory or int(np.clip(_REMEMBERED // max(1, len(w)), 10, 40))
        curvature = _curvature(objective, memory, bounded)
        value, gradient = objective(w)
        if not np.abs(gradient).max(initial=0) < _STEEPEST:
            raise DataError(
                f"the gradient is above {_STEEPEST:g}, where its square would overflow; scale the inputs down"
            )
        values = list[float]()
        while True:
            if between:
                value, gradient = between(w, value, gradient)
            values.append(value)
            slope, lower, upper = gradient, objective.lower, objective.upper
            if has_kinks:  # A weight leaves 0 only if its slope beats the kink, and no step takes it through 0.
                slope = np.where(w == 0, gradient - np.clip(gradient, -l1, l1), gradient)
                side = np.where(w == 0, -slope, w)
                lower = np.where((l1 > 0) & (side >= 0), np.maximum(lower, 0), lower)
                upper = np.where((l1 > 0) & (side <= 0), np.minimum(upper, 0), upper)
            if bounded:  # A weight that presses on a bound stays there for this step.
                free = ~((w <= lower) & (slope >= 0) | (w >= upper) & (slope <= 0))
                slope = slope * free
            converged = has_stalled(values, self.patience, self.tolerance) or not slope.any()
            yield Progress(w, value, converged=converged)
            if converged:
                return
            direction = curvature.direction(slope)
            if bounded:
                direction *= free
            length = 1 if curvature else 1 / float(np.linalg.norm(direction))
            box = (lower, upper) if bounded else None
            best = yield from _search(objective, Progress(w, value), slope, direction, length, box)
            if best is None or best.value >= value:
                if not curvature:  # Not even the steepest direction goes down: the rest is rounding.
                    yield Progress(w, value, converged=True)
                    return
                curvature.forget()
                values.pop()
                continue
            change = best.gradient - gradient
            if has_kinks:
                change -= l1 * (np.sign(best.w) - np.sign(w))
            curvature.add(best.step, change * free if bounded else change)
            w, value, gradient = best.w, best.value, best.gradient
            del best, change, direction, slope  # Each is as long as the weights.
