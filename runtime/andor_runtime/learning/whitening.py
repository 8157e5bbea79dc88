"""A first guess at the Hessian, for L-BFGS to correct, from the inputs that weights are multiplied by.

Along a row of `w` in `w[k] @ x[t]`, a risk curves roughly as Σ x xᵀ does. So steps are taken in the eigenbasis of that
matrix, where the guess is diagonal: the regulariser's curvature, plus each eigenvalue times a factor for its weight.
The factors are measured from the steps. Features may then differ in scale, or be correlated, at little cost.
"""

import numpy as np

from andor_runtime.learning.curvature import Curvature
from andor_runtime.learning.objective import Objective
from andor_runtime.learning.problem import Moments, Vector

_FLATTEST = 1e-13  # Of the greatest eigenvalue. Those below are rounding.
_MEASURED = 5  # Steps.


class Whitened(Curvature):
    """Bounds and kinks lie along the weights' own axes. With any, those are only rescaled, and not `turned`."""

    def __init__(self, objective: Objective, memory: int, moments: list[Moments], turned: bool) -> None:
        problem = objective.problem
        super().__init__(len(problem.slots), memory)
        self._kinds, self._known = problem.kinds, objective.regularizer.curvatures(problem)[problem.kinds]
        self._spectrum, self._roots = np.ones((2, len(problem.slots)))
        self._bases = []
        for rows, matrix in moments:
            values, basis = np.linalg.eigh(matrix) if turned else (matrix.diagonal(), None)
            self._spectrum[rows] = (values / values.max()).clip(_FLATTEST)
            self._bases += [] if basis is None else [(rows, basis)]
        self._steps = 0

    def _turned(self, vector: Vector, back: bool = False) -> Vector:
        vector = vector.copy()
        for rows, basis in self._bases:
            vector[rows] = vector[rows] @ (basis.T if back else basis)
        return vector

    def add(self, step: Vector, change: Vector) -> None:
        super().add(self._turned(step) * self._roots, self._turned(change) / self._roots)
        self._steps += 1
        if self._steps.bit_count() == 1:  # Each new guess means going through all the steps that are remembered.
            self._guess()

    def _guess(self) -> None:
        """The weights' factors are in the ratio of their gradients' mean square changes, which is robust to how they
        are coupled. Together they are to explain how the risk curved along the steps."""
        steps, changes = self.latest(_MEASURED)
        steps = steps / self._roots
        changes = changes * self._roots - self._known * steps
        squares = np.bincount(self._kinds, (changes**2).sum(0) / self._spectrum) / np.bincount(self._kinds).clip(1)
        guess = squares[self._kinds] * self._spectrum
        curved, guessed = float((changes * steps).sum()), float((steps**2).sum(0) @ guess)
        if curved > 0 and guessed > 0:
            diagonal = self._known + guess * (curved / guessed)
            roots = np.sqrt(diagonal.clip(_FLATTEST * diagonal.max()))
            self.rescale(roots / self._roots)
            self._roots = roots

    def direction(self, gradient: Vector) -> Vector:
        return self._turned(super().direction(self._turned(gradient) / self._roots) / self._roots, back=True)
