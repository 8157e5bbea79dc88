"""Blended learning and inference (Schwing, Hazan, Pollefeys and Urtasun): a few sweeps of messages for each step of
the weights, where solving inference at every step would cost too much.

Convex BP's bound holds for any messages. So the objective is a bound on the true one, in the weights and the messages
together, and sweeps and steps both lower it. Where inference is exact it has no messages, and this is EM.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from andor_runtime.fields.options import ConvexBP
from andor_runtime.learning.criteria import Difference
from andor_runtime.learning.lbfgs import LBFGS
from andor_runtime.learning.objective import Objective, Risk, check_positive
from andor_runtime.learning.problem import Progress, Vector

_COOLING = 0.3


@dataclass(frozen=True)
class Blended:
    """Each step of the weights comes with so many `sweeps` on the free graphs. Every `refresh` steps, BP is run to
    convergence on the annotated ones. `propagation` has the counting numbers, and says when that is. At temperature 0
    descent would stall, so the free term cools from 1 to `temperature` instead. It stops when ten steps lower the
    objective by less than `tolerance` of itself."""

    tolerance: float = 1e-5
    max_passes: int = 5000
    temperature: float = 0.01
    sweeps: int = 4
    refresh: int = 5
    propagation: ConvexBP = field(default_factory=ConvexBP)

    def __post_init__(self) -> None:
        check_positive(
            max_passes=self.max_passes, temperature=self.temperature, sweeps=self.sweeps, refresh=self.refresh
        )
        if not isinstance(self.propagation, ConvexBP):
            raise TypeError(f"`propagation` must be an andor.ConvexBP, not {self.propagation!r}")

    def minimise(self, objective: Objective, w: Vector, seed: int) -> Iterator[Progress]:
        risk = objective.risk
        if not isinstance(risk, Difference):
            raise ValueError(
                "'blended' bounds one soft maximum for each example, and this criterion is not made of such terms;"
                " use 'lbfgs'"
            )
        bound = _Bound(risk, self, w)
        objective = replace(objective, risk=bound)

        def between(w: Vector, value: float, gradient: Vector) -> tuple[float, Vector]:
            rise, slope = bound.accept(w)
            return value + objective.C * rise, gradient + objective.C * slope

        while True:
            is_cold = risk.is_smooth or bound.temperature <= self.temperature
            for step in LBFGS(self.tolerance * (1 if is_cold else 100)).descend(objective, w, between):
                w = step.w
                yield replace(step, converged=step.converged and is_cold, is_early=not is_cold)
            if is_cold:
                return
            bound.temperature = max(self.temperature, _COOLING * bound.temperature)


class _Bound(Risk):
    """The bound after some more sweeps, with a plane for the reference term. Each trial of a line search has its own
    sweeps, so that steps need not be as short as fixed messages would make them; they are kept only with its step."""

    def __init__(self, risk: Difference, options: Blended, w: Vector) -> None:
        self.problem, self._risk, self._options, self._steps = risk.problem, risk, options, 0
        self.temperature = risk.criterion.temperature or max(1, options.temperature)
        self._messages: dict[int, Any] = {}
        self._trials: list[tuple[Vector, dict[int, Any]]] = []
        self._reference = replace(risk, problem=risk.problem.relaxed(options.propagation, {}))
        self._plane = self._tangent(w, first=True) if risk.tangent is None else risk.tangent.total

    def _tangent(self, w: Vector, first: bool) -> tuple[float, Vector]:
        tangent = self._reference.convexified(w, first).tangent
        assert tangent is not None
        return tangent.total

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        self._trials = [*self._trials[-1:], (w, deepcopy(self._messages))]  # A line search takes one of its last two.
        free = self.problem.relaxed(
            replace(self._options.propagation, max_sweeps=self._options.sweeps), self._trials[-1][1]
        )
        value, gradient = free.soft_maximum(w, self.temperature, self._risk.criterion.loss_scale)
        return value - self._plane[0] - float(self._plane[1] @ w), gradient - self._plane[1]

    def accept(self, w: Vector) -> tuple[float, Vector | float]:
        """Keeps the sweeps that went with these weights. Gives how a new plane changes the bound and its slope."""
        self._messages = next((messages for at, messages in self._trials if at is w), self._messages)
        self._trials, self._steps, before = [], self._steps + 1, self._plane
        if self._steps % self._options.refresh or self._risk.is_convex:
            return 0, 0
        plane = self._tangent(w, first=False)
        rise = before[0] - plane[0] + float((before[1] - plane[1]) @ w)
        if (
            rise > 0 and self._steps > self._options.refresh
        ):  # Inference has fallen short. The first plane is only a start.
            return 0, 0
        self._plane = plane
        return rise, before[1] - plane[1]
