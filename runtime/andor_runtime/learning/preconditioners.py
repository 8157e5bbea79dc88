"""First guesses at the Hessian, for L-BFGS to correct.

Each is diagonal in some basis: the regulariser's curvature, plus a guess at the risk's that is measured from the steps.
"""

import numpy as np

from andor_runtime.learning.curvature import Curvature
from andor_runtime.learning.objective import Objective
from andor_runtime.learning.problem import Moments, Vector, per_weight


class Rescaled(Curvature):
    """The risk curves most along the weights whose gradients change most, such as those of frequent features. But
    those overlap, and along their differences it is flat. So the guess goes only part of the way."""

    _MEASURED = 10  # Steps.
    _EXPLAINED = 0.1  # Of how the risk curved along them.
    _FLATTEST = 0.03  # Of the greatest curvature. With L1 alone, nothing else holds up the rare features.

    def __init__(self, objective: Objective, memory: int) -> None:
        problem = objective.problem
        super().__init__(len(problem.slots), memory)
        self._known = per_weight(problem, objective.regularizer.curvatures(problem))
        self._roots, self._steps = np.ones(len(problem.slots)), 0

    def _profile(self, squares: Vector) -> Vector:
        """The guess but for a factor, from each weight's sum of squared changes of the risk's gradient."""
        profile: Vector = np.sqrt(np.sqrt(squares))
        return profile

    def add(self, step: Vector, change: Vector) -> None:
        super().add(step * self._roots, change / self._roots)
        self._steps += 1
        if self._steps.bit_count() == 1:  # Each new guess means going through all the steps that are remembered.
            self._guess()

    def _measure(self) -> tuple[Vector, Vector, float]:
        """Over the latest steps: the profile, each weight's sum of squared steps, and how the risk curved."""
        squares, spans, curved = np.zeros(len(self._roots)), np.zeros(len(self._roots)), 0.0
        for step, change in self.latest(self._MEASURED):
            step, change = step / self._roots, change * self._roots
            change -= self._known * step
            curved += float(change @ step)
            squares += np.square(change, out=change)
            spans += np.square(step, out=step)
            del step, change  # Each is as long as the weights.
        return self._profile(squares), spans, curved

    def _guess(self) -> None:
        diagonal, spans, curved = self._measure()
        if curved > 0 and (guessed := float(spans @ diagonal)) > 0:
            diagonal = self._known + diagonal * (self._EXPLAINED * curved / guessed)
            roots = np.sqrt(diagonal.clip(self._FLATTEST * diagonal.max(), out=diagonal), out=diagonal)
            self.rescale(roots / self._roots)
            self._roots = roots

    def direction(self, gradient: Vector) -> Vector:
        direction = super().direction(gradient / self._roots)
        direction /= self._roots
        return direction


class Whitened(Rescaled):
    """Along a row of `w` in `w[k] @ x[t]`, a risk curves roughly as Σ x xᵀ does. So steps are taken in the eigenbasis
    of that matrix, and the guess is each eigenvalue times a factor for its weight. Features may then differ in scale,
    or be correlated, at little cost.

    Bounds and kinks lie along the weights' own axes. With any, those are not `turned`."""

    _MEASURED, _EXPLAINED, _FLATTEST = 5, 1.0, 1e-13  # What is flatter is rounding.

    def __init__(self, objective: Objective, memory: int, moments: list[Moments], turned: bool) -> None:
        super().__init__(objective, memory)
        self._kinds, self._spectrum = objective.problem.kinds, np.ones(len(self._roots))
        self._bases = []
        for rows, matrix in moments:
            values, basis = np.linalg.eigh(matrix) if turned else (matrix.diagonal(), None)
            self._spectrum[rows] = (values / values.max()).clip(self._FLATTEST)
            self._bases += [] if basis is None else [(rows, basis)]

    def _turned(self, vector: Vector, back: bool = False) -> Vector:
        vector = vector.copy()
        for rows, basis in self._bases:
            vector[rows] = vector[rows] @ (basis.T if back else basis)
        return vector

    def _profile(self, squares: Vector) -> Vector:
        """The factors are in the ratio of the weights' mean squares, which is robust to how they are coupled."""
        factors = np.bincount(self._kinds, squares / self._spectrum) / np.bincount(self._kinds).clip(1)
        profile: Vector = factors[self._kinds] * self._spectrum
        return profile

    def add(self, step: Vector, change: Vector) -> None:
        super().add(self._turned(step), self._turned(change))

    def direction(self, gradient: Vector) -> Vector:
        return self._turned(super().direction(self._turned(gradient)), back=True)
