"""Regularisers, all of the form l1 · |w| + power · |w|^p / p, summed over the weights and scaled by their decay."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import maximum, minimum
from andor_runtime.learning.problem import Problem, Vector


class Regularizer:
    @property
    def parts(self) -> tuple[float, float, float]:
        """(l1, power, p)."""
        return 0, 1, 2

    def __call__(self, w: Vector, decay: Vector | float) -> tuple[float, Vector]:
        """The value and the gradient, which takes |w| to be level at 0."""
        l1, power, p = self.parts
        slope = (power * decay) * (w if p == 2 else np.sign(w) * np.abs(w) ** (p - 1))
        value = float(slope @ w) / p
        if l1:
            kink = (l1 * decay) * np.sign(w)
            return value + float(kink @ w), slope + kink
        return value, slope

    def table(self, problem: Problem) -> Vector:
        """For compiled code: a row of (l1, power, p, min, max) for each kind of weight."""
        (l1, power, p), (decay, low, high) = self.parts, problem.options.T
        return np.stack([l1 * decay, power * decay, np.full_like(decay, p), low, high], axis=1)

    def curvatures(self, problem: Problem) -> Vector:
        """For each kind of weight, a second derivative that R has at least, everywhere."""
        _, power, p = self.parts
        return problem.options[:, 0] * power * (p == 2)


@dataclass(frozen=True)
class L2(Regularizer):
    """½‖w‖²."""


@dataclass(frozen=True)
class L1(Regularizer):
    """‖w‖₁."""

    @property
    def parts(self) -> tuple[float, float, float]:
        return 1, 0, 2


@dataclass(frozen=True)
class ElasticNet(Regularizer):
    """l1_ratio · ‖w‖₁ + (1 - l1_ratio) · ½‖w‖²."""

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.l1_ratio <= 1:
            raise ValueError(f"l1_ratio must be between 0 and 1, not {self.l1_ratio}")

    @property
    def parts(self) -> tuple[float, float, float]:
        return self.l1_ratio, 1 - self.l1_ratio, 2


@dataclass(frozen=True)
class Norm(Regularizer):
    """‖w‖ₚᵖ / p."""

    p: float

    def __post_init__(self) -> None:
        if not 1 <= self.p < inf:
            raise ValueError(f"a norm needs a finite p of 1 or more, not {self.p}")

    @property
    def parts(self) -> tuple[float, float, float]:
        return (1, 0, 2) if self.p == 1 else (0, 1, self.p)


@helper
def _root(power: float, p: float, stiffness: float, pull: float) -> float:
    """The w > 0 with power · w^(p - 1) + stiffness · w = pull. The left side is convex in log w, so Newton's
    method comes down to it from above."""
    w: float = minimum(pull / stiffness, (pull / power) ** (1 / (p - 1)))
    for _ in range(50):
        curved = power * w ** (p - 1)
        step = (curved + stiffness * w - pull) / ((p - 1) * curved + stiffness * w)
        if not step > 1e-13:
            break
        w *= np.exp(-step)
    return w


@helper
def minimiser(table: Any, kind: int, pull: float, mass: float, stiffness: float) -> float:
    """The w within its bounds that minimises mass · R(w) + stiffness · w² / 2 - pull · w."""
    size, power, p = maximum(abs(pull) - mass * table[kind, 0], 0.0), mass * table[kind, 1], table[kind, 2]
    if size > 0:
        size = size / (power + stiffness) if p == 2 or power == 0 else _root(power, p, stiffness, size)
    w: float = minimum(maximum(size if pull > 0 else 0 - size, table[kind, 3]), table[kind, 4])
    return w
