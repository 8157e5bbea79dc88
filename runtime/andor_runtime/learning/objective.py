"""What solvers minimise: a regulariser plus C times a risk."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from andor_runtime.learning.problem import Arrays, Problem, Progress, Vector, per_weight
from andor_runtime.learning.regularizers import Regularizer
from andor_runtime.learning.terms import Terms


class Risk(ABC):
    """A criterion on a problem: Σᵢ uᵢ Lᵢ(w). It needs only `__call__`; the rest lets more solvers work, or faster."""

    problem: Problem
    in_rounds = False  # Whether all solvers, not only those that need convexity, must work on convex bounds.

    @property
    def is_convex(self) -> bool:
        return False

    @property
    def is_smooth(self) -> bool:
        return True

    @property
    def has_sparse_terms(self) -> bool:
        """Whether its terms' planes are derivations, which are few, small and worth keeping."""
        return False

    @abstractmethod
    def __call__(self, w: Vector) -> tuple[float, Vector]:
        """The value and a gradient."""

    def value(self, w: Vector) -> float:
        return self(w)[0]

    def convexified(self, w: Vector, first: bool) -> Risk | None:
        """A convex risk that is nowhere below this one, and touches it at `w`; None if there is no way to get one.
        The `first` need not touch."""
        return None

    def smoothed(self, temperature: float) -> Risk | None:
        return None

    def terms(self) -> Terms | None:
        """The risk as a sum of terms that compiled code can take one by one."""
        return None


@dataclass(frozen=True)
class Objective:
    """R(w) + C · risk(w), between the bounds `lower` and `upper`. `resumed` is a solver's state, from a checkpoint."""

    risk: Risk
    regularizer: Regularizer
    C: float
    resumed: Arrays = field(default_factory=dict)

    @property
    def problem(self) -> Problem:
        return self.risk.problem

    @cached_property
    def decay(self) -> Vector | float:
        return per_weight(self.problem, self.problem.options[:, 0])

    @cached_property
    def lower(self) -> Vector | float:
        return per_weight(self.problem, self.problem.options[:, 1])

    @cached_property
    def upper(self) -> Vector | float:
        return per_weight(self.problem, self.problem.options[:, 2])

    def each_term(self, solver: str) -> Terms:
        terms = self.risk.terms()
        if terms is None:
            raise ValueError(
                f"{solver!r} takes one example at a time, and this criterion is not a sum of such terms; use 'lbfgs'"
            )
        return terms

    def penalty(self, w: Vector) -> float:
        return self.regularizer(w, self.decay)[0]

    def value(self, w: Vector) -> float:
        return self.penalty(w) + self.C * self.risk.value(w)

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        risk, slope = self.risk(w)
        penalty, gradient = self.regularizer(w, self.decay)
        gradient += slope if self.C == 1 else self.C * slope
        return penalty + self.C * risk, gradient


class Solver(Protocol):
    """Yields after each pass, and is stopped after `max_passes`. One that has `needs_convexity(risk)`, and says
    so, is given convex bounds on the objective in turn. One with `minimise_in_rounds` is told if `w` is `trained`.
    For one that `has_schedule`, reaching the limit is no failure."""

    @property
    def max_passes(self) -> int: ...

    def minimise(self, objective: Objective, w: Vector, seed: int) -> Iterator[Progress]: ...


def has_stalled(values: list[float], patience: int, tolerance: float) -> bool:
    """Whether the last `patience` values are, in all, less than `tolerance` of themselves below the one before."""
    return len(values) > patience and values[-patience - 1] - values[-1] <= tolerance * abs(values[-1])


def check_positive(**options: float) -> None:
    for name, value in options.items():
        if not value > 0:
            raise ValueError(f"{name} must be above 0, not {value}")


def check_count(**options: int) -> None:
    for name, value in options.items():
        if not isinstance(value, int) or value < 1:
            raise ValueError(f"{name} must be a whole number above 0, not {value!r}")
