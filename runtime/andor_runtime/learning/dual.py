"""What the dual solvers share: the weights that a mixture of planes implies, and the gap.

Planes under the risk, mixed, give a plane `offset - pull · w`. The weights that minimise R plus that plane follow
entry by entry, and the minimum is a lower bound on the objective. Where R is not strongly convex, a proximal term
½ · stiffness · (w - centre)² stands in, and its centre follows the solution. A stiff term makes each
such problem easy but the centre slow, so the stiffness adapts to how long they take.
"""

from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.kernels.jit import entry, helper
from andor_runtime.learning.objective import Objective, Risk, check_count, check_positive
from andor_runtime.learning.planes import MEMORY
from andor_runtime.learning.problem import Progress, Vector
from andor_runtime.learning.regularizers import minimiser

_STIFFNESS = 1.0  # At the start, and at most.
_QUICK, _SLOW = 2, 10  # Passes between moves of the centre.


@dataclass(frozen=True)
class DualSolver:
    """Stops when the duality gap is at most `gap` times the objective. The planes take at most `memory` bytes. A
    run of inference gives up to `planes` of them."""

    gap: float = 1e-3
    max_passes: int = 1000
    memory: float = MEMORY
    planes: int = 1

    def __post_init__(self) -> None:
        check_positive(gap=self.gap, max_passes=self.max_passes, memory=self.memory)
        check_count(planes=self.planes)

    def needs_convexity(self, risk: Risk) -> bool:
        return True


class Implied(NamedTuple):
    """`pull` includes the centre's. `stiffness` and `give` are by kind of weight; `give` is how far a weight can
    move for each unit of pull. If all weights are `plain`, with one L2 and no bounds, it is how far they do. The
    arrays may change in `Dual.report`."""

    pull: Vector
    kinds: NDArray[np.int16]
    table: Vector
    stiffness: Vector
    give: Vector
    plain: bool


@helper
def implied_weight(it: Implied, slot: Any) -> float:
    return minimiser(it.table, it.kinds[slot], it.pull[slot], 1.0, it.stiffness[it.kinds[slot]])


@entry
def _imply(it: Implied, slots: Any, w: Any) -> None:
    for j in range(len(slots)):
        w[j] = implied_weight(it, slots[j])


class Dual:
    """Entry j of the weights is at `slots[j]` in arrays of `size` entries. `value` is the objective at `w`."""

    def __init__(
        self,
        objective: Objective,
        w: Vector,
        gap: float,
        slots: NDArray[np.intp],
        size: int,
        value: float | None = None,
    ) -> None:
        self._objective, self._gap, self._slots = objective, gap, slots
        table, kinds = objective.regularizer.table(objective.problem), np.zeros(size, np.int16)
        kinds[slots] = objective.problem.kinds
        curvature = objective.regularizer.curvatures(objective.problem)
        stiffness = np.where(curvature > 0, 0, _STIFFNESS)
        plain = bool(len(table) and (table == [0, curvature[0], 2, -inf, inf]).all() and curvature[0])
        self.implied = Implied(np.zeros(size), kinds, table, stiffness, 1 / (curvature + stiffness), plain)
        self._stiffness, self._centre = stiffness[objective.problem.kinds], np.zeros(len(w))
        self.is_proximal = bool(self._stiffness.any())
        self._curvature, self._waited = curvature, 0
        self._recentre(w, 1)
        self.restart(w, objective.value(w) if value is None else value)

    def restart(self, w: Vector, value: float) -> None:
        """Forgets the best weights and the bound, as the risk has changed."""
        self.best, self._bound = Progress(w, value), -inf

    def _recentre(self, w: Vector, stiffening: float) -> None:
        implied, before = self.implied, self._stiffness * self._centre
        implied.stiffness[:] = np.minimum(stiffening * implied.stiffness, _STIFFNESS)
        implied.give[:] = 1 / (self._curvature + implied.stiffness)
        self._stiffness, self._centre, self._waited = implied.stiffness[self._objective.problem.kinds], w, 0
        implied.pull[self._slots] += self._stiffness * w - before

    def weights(self) -> Vector:
        w = np.empty(len(self._slots))
        _imply(self.implied, self._slots, w)
        return w

    def slope(self) -> Vector:
        """The pull of the mixed plane alone."""
        slope: Vector = self.implied.pull[self._slots] - self._stiffness * self._centre
        return slope

    def proximal(self, w: Vector) -> float:
        return float(self._stiffness @ (w - self._centre) ** 2) / 2 if self.is_proximal else 0

    def offer(self, w: Vector, value: float) -> None:
        if value < self.best.objective:
            self.best = Progress(w, value)

    def report(self, w: Vector, mixture: float, reached: tuple[Vector, float]) -> Progress:
        """After a pass: `mixture` is the mixed plane's value at the implied weights `w`, and `reached` is a point
        with its objective."""
        self.offer(*reached)
        gap, converged = self._judge(w, mixture, reached)
        if converged and self.implied.table[:, 0].any() and self.best.w[w == 0].any():
            sparse = np.where(w == 0, 0, self.best.w)  # Points between iterates lose the zeros that L1 gives.
            self.offer(sparse, self._objective.value(sparse))
        return Progress(self.best.w, self.best.objective, gap, converged)

    def _judge(self, w: Vector, mixture: float, reached: tuple[Vector, float]) -> tuple[float | None, bool]:
        """The gap, if it is known, and whether to stop. Moves the centre when its problem is solved."""
        bound = self._objective.penalty(w) + self.proximal(w) + mixture
        enough = self._gap * abs(self.best.objective) + 1e-12
        if not self.is_proximal:
            self._bound = max(self._bound, bound)
            gap = max(0.0, self.best.objective - self._bound)
            return gap, gap <= enough
        # Without the proximal term the bound would be lower by its slope times the distance to the optimum. That
        # distance is not known, and the size of the weights stands in for it, or 1 while they are small.
        slope = np.abs(self._stiffness * (w - self._centre))
        size = np.maximum(np.abs(w), np.abs(w - self._centre))
        converged = max(0, self.best.objective - bound + self.proximal(w)) + float(slope @ size.clip(1)) <= enough
        self._waited += 1
        if reached[1] + self.proximal(reached[0]) - bound <= max(float(slope @ size), enough / 2):
            self._recentre(w, 0.5 if self._waited <= _QUICK else 1)
        elif self._waited >= _SLOW:
            self._recentre(self._centre, 2)
        return None, converged
