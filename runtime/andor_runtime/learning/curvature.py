"""L-BFGS's estimate of the inverse Hessian, in the compact form of Byrd, Nocedal and Schnabel (1994).

The two-loop recursion goes through its vectors one by one. This form needs three matrix products a step.
"""

import numpy as np

from andor_runtime.learning.problem import Vector

_LARGE = 100_000  # Weights. From here on memory traffic is the cost, and a direction needs no double precision.


class Curvature:
    """Remembers the last `memory` steps, and the changes of the gradient that they made."""

    def __init__(self, size: int, memory: int) -> None:
        self._vectors = np.zeros((memory, 2, size), np.float32 if size > _LARGE else np.float64)
        # The changes' products with each other; and the inverse of the triangle of each step's with each later change.
        self._products, self._inverse = np.zeros((2, memory, memory))
        self._order: list[int] = []  # The slots, oldest first.

    def __bool__(self) -> bool:
        return bool(self._order)

    def forget(self) -> None:
        self._order = []
        self._inverse.fill(0)

    @property
    def _rows(self) -> Vector:
        return self._vectors[: len(self._order)].reshape(2 * len(self._order), -1)

    def add(self, step: Vector, change: Vector) -> None:
        along, length = float(step @ change), float(change @ change)
        if along <= 1e-10 * np.sqrt(length * float(step @ step)):  # The estimate must stay positive definite.
            return
        slot = self._order.pop(0) if len(self._order) == len(self._vectors) else len(self._order)
        self._order.append(slot)
        # A common factor does not change the estimate; this one keeps single precision in range.
        for vector, kept in zip((step, change), self._vectors[slot], strict=True):
            np.multiply(vector, along**-0.5, out=kept, casting="same_kind")
        count = len(self._order)
        by_step, by_change = (self._rows @ self._vectors[slot, 1]).reshape(count, 2).T
        self._products[slot, :count] = self._products[:count, slot] = by_change
        # Without its first row and column, a triangle's inverse is the rest of what it was.
        inverse = self._inverse[:count, :count]
        inverse[slot] = inverse[:, slot] = 0
        inverse[:, slot] = inverse @ -by_step
        inverse[slot, slot], self._products[slot, slot] = 1, length / along

    def latest(self, count: int) -> list[Vector]:
        """Those steps, each with its change. A pair is scaled so that its product is 1."""
        return [self._vectors[slot] for slot in self._order[-count:]]

    def rescale(self, factors: Vector) -> None:
        """For coordinates that are the old ones times these factors."""
        count = len(self._order)
        steps, changes = self._vectors[:count].swapaxes(0, 1)
        steps *= factors
        changes /= factors
        self._products[:count, :count] = changes @ changes.T

    def direction(self, gradient: Vector) -> Vector:
        """-H g."""
        if not self._order:
            return -gradient
        count, rows, last = len(self._order), self._rows, self._order[-1]
        by_step, by_change = (rows @ gradient.astype(rows.dtype, copy=False)).reshape(count, 2).T
        inverse, products = self._inverse[:count, :count], self._products[:count, :count]
        first, scale, mixture = inverse @ by_step, 1 / products[last, last], np.empty((count, 2), rows.dtype)
        mixture[:, 0], mixture[:, 1] = (scale * (by_change - products @ first) - first) @ inverse, scale * first
        direction: Vector = gradient * -scale
        direction += mixture.ravel() @ rows
        return direction
