"""All that criteria and solvers know of a model and its examples."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


class Problem(Protocol):
    """Annotated examples, scored by a flat vector of weights. Each entry has a `decay` and bounds."""

    decay: Vector | float
    lower: Vector | float
    upper: Vector | float

    def soft_maximum(self, w: Vector, temperature: float, agreeing: bool = False) -> tuple[float, Vector]:
        """Σᵢ uᵢ T log Σ exp(s/T), and its gradient: over all derivations, or those `agreeing` with the annotation."""


@dataclass(frozen=True)
class Pass:
    """The state of training after a pass over the examples. `gap` bounds how far the objective is above its
    minimum, where the solver can tell. `seconds` counts from the start of the fit."""

    objective: float
    gap: float | None
    seconds: float


@dataclass(frozen=True)
class Progress:
    """What a solver reports after each pass: the best weights so far."""

    w: Vector
    objective: float
    gap: float | None = None
    converged: bool = False
