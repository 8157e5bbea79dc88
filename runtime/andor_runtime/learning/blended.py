"""Blended learning and inference (Schwing, Hazan, Pollefeys and Urtasun): one sweep of messages for each step of the
weights, where solving inference at every step would cost too much.

Convex BP's bound holds for any messages. So the objective is a bound on the true one, in the weights and the messages
together, and sweeps and steps both lower it. Where inference is exact it has no messages, and this is EM.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import inf

from andor_runtime.fields.options import ConvexBP
from andor_runtime.learning.criteria import Difference
from andor_runtime.learning.lbfgs import LBFGS
from andor_runtime.learning.objective import Objective, check_positive
from andor_runtime.learning.problem import Progress, Vector

_COOLING = 0.3


@dataclass(frozen=True)
class Blended:
    """`propagation` has the counting numbers, and says when BP has converged on an annotated graph; that is run every
    `refresh` steps. At temperature 0 descent would stall, so the free term cools from 1 to `temperature` instead. It
    stops when ten steps lower the objective by less than `tolerance` of itself."""

    tolerance: float = 1e-5
    max_passes: int = 5000
    temperature: float = 0.01
    refresh: int = 5
    propagation: ConvexBP = field(default_factory=ConvexBP)

    def __post_init__(self) -> None:
        check_positive(max_passes=self.max_passes, temperature=self.temperature, refresh=self.refresh)
        if not isinstance(self.propagation, ConvexBP):
            raise TypeError(f"`propagation` must be an andor.ConvexBP, not {self.propagation!r}")

    def minimise(self, objective: Objective, w: Vector, seed: int) -> Iterator[Progress]:
        risk = objective.risk
        if not isinstance(risk, Difference):
            raise ValueError(
                "'blended' bounds one soft maximum for each example, and this criterion is not made of such terms;"
                " use 'lbfgs'"
            )
        blend = _Blend(objective, risk, self, w)
        while True:
            is_cold = risk.is_smooth or blend.temperature <= self.temperature
            descent = LBFGS(self.tolerance * (1 if is_cold else 100), self.max_passes)
            for step in descent.descend(blend.objective, w, blend.between):
                w = step.w
                yield replace(step, converged=step.converged and is_cold)
            if is_cold:
                return
            blend.temperature = max(self.temperature, _COOLING * blend.temperature)


class _Blend:
    """The bound as it stands: the free graphs' messages, and the plane that stands for the reference term."""

    def __init__(self, objective: Objective, risk: Difference, options: Blended, w: Vector) -> None:
        self._objective, self._risk, self._refresh, self._steps = objective, risk, options.refresh, 0
        self.temperature = risk.criterion.temperature or max(1, options.temperature)
        free: dict[int, object] = {}
        self._fixed, self._swept = (
            risk.problem.relaxed(replace(options.propagation, max_sweeps=n), free) for n in (0, 1)
        )
        self._reference = replace(risk, problem=risk.problem.relaxed(options.propagation, {}))
        self._tangent = risk.tangent or self._reference.convexified(w, first=not w.any() or not risk.is_smooth).tangent

    def _bound(self, is_swept: bool) -> Objective:
        criterion = replace(self._risk.criterion, temperature=self.temperature)
        return replace(
            self._objective, risk=Difference(self._swept if is_swept else self._fixed, criterion, self._tangent)
        )

    @property
    def objective(self) -> Objective:
        return self._bound(is_swept=False)

    def between(self, w: Vector) -> tuple[Objective, float, Vector]:
        """What comes before each step: the objective for it, with its value and gradient."""
        self._steps += 1
        if self._steps % self._refresh == 0 and not self._risk.is_convex:
            tangents = self._tangent, self._reference.convexified(w, first=False).tangent
            # The higher plane is the better. That is the new one, unless BP has failed to converge.
            self._tangent = max(tangents, key=lambda it: it.total[0] + float(it.total[1] @ w) if it else -inf)
        return self.objective, *self._bound(is_swept=True)(w)
