"""One family of criteria: L = S_T over all derivations (s + a·l) - S_T over the reference set (s)."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, log
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from andor_runtime.learning.objective import Risk
from andor_runtime.learning.problem import Problem, Vector
from andor_runtime.learning.terms import Terms


@dataclass(frozen=True)
class Criterion:
    """`temperature` is T and `loss_scale` is a. The `reference` set is the derivations that `"agree"` with the
    annotation, or `"all"`. With `impute`, the cells that an annotation leaves unknown are first filled from the
    best derivation that agrees, and the loss is measured against those too."""

    temperature: float = 1.0
    loss_scale: float = 0.0
    reference: Literal["agree", "all"] = "agree"
    impute: bool = False

    def __post_init__(self) -> None:
        for name in ("temperature", "loss_scale"):
            if not 0 <= getattr(self, name) < inf:
                raise ValueError(f"a criterion's {name} must be 0 or more, not {getattr(self, name)}")
        if self.reference not in ("agree", "all"):
            raise ValueError(f"the reference set must be 'agree' or 'all', not {self.reference!r}")
        if self.reference == "all" and not self.loss_scale:
            raise ValueError("with all derivations as the reference and no loss, the criterion is always 0")

    @property
    def start(self) -> Criterion | None:
        """The upper bound whose solution training starts from."""
        return Criterion(self.temperature, self.loss_scale, "agree", self.impute) if self.reference == "all" else None

    def risk(self, problem: Problem) -> Risk:
        return Imputed(problem, self) if self.impute else Difference(problem, self)


@dataclass(frozen=True)
class Likelihood(Criterion):
    """The CRF's, and the hidden CRF's."""


@dataclass(frozen=True)
class SoftmaxMargin(Criterion):
    loss_scale: float = 1.0


@dataclass(frozen=True)
class Hinge(Criterion):
    """The structured SVM's, and the latent SVM's."""

    temperature: float = 0.0
    loss_scale: float = 1.0


@dataclass(frozen=True)
class PerceptronLoss(Criterion):
    """The criterion `"perceptron"`. `Perceptron` is the solver of that name."""

    temperature: float = 0.0


@dataclass(frozen=True)
class ExpectedLoss(Criterion):
    """log E[exp l]."""

    loss_scale: float = 1.0
    reference: Literal["agree", "all"] = "all"


@dataclass(frozen=True)
class Ramp(Criterion):
    temperature: float = 0.0
    loss_scale: float = 1.0
    reference: Literal["agree", "all"] = "all"


def has_choices(log_counts: Vector) -> NDArray[np.bool_]:
    return log_counts > log(2) / 2


@dataclass(frozen=True)
class Tangent:
    """Planes that no example's reference term is below: its tangents at `w`.

    At T = 0 the `first` round of a fit has no grounds to prefer one hidden choice, so it takes the tangents of
    the soft maximum at T = 1, lowered by log N. A bag's witness thus starts as the mean of its instances.
    """

    problem: Problem
    w: Vector
    temperature: float
    agreeing: bool
    first: bool

    @property
    def _lowered(self) -> Vector:
        return self.problem.log_counts(self.agreeing) * self._is_soft

    @property
    def _is_soft(self) -> bool:
        return self.first and self.temperature == 0

    @cached_property
    def total(self) -> tuple[float, Vector]:
        """The offset and the slope of their sum."""
        value, slope = self.problem.soft_maximum(self.w, self.temperature + self._is_soft, 0, self.agreeing)
        return value - float(slope @ self.w) - float(self._lowered @ self.problem.sample_weights), slope

    def anchor(self, terms: Terms) -> None:
        everyone = np.ones(len(self.problem.sample_weights), bool)
        terms.anchors = terms.tangents(
            self.w, everyone, self.problem.oracle(1, 0, self.agreeing) if self._is_soft else None
        )
        terms.anchors.offsets[:] -= self._lowered


@dataclass(frozen=True)
class Difference(Risk):
    """With a `tangent` in place of the second term, it is convex."""

    problem: Problem
    criterion: Criterion
    tangent: Tangent | None = None

    @property
    def _agreeing(self) -> bool:
        return self.criterion.reference == "agree"

    @property
    def is_convex(self) -> bool:
        return self.tangent is not None or not has_choices(self.problem.log_counts(self._agreeing)).any()

    @property
    def is_smooth(self) -> bool:
        return self.criterion.temperature > 0

    @property
    def has_sparse_terms(self) -> bool:
        return not self.is_smooth

    def _reference(self, w: Vector) -> tuple[float, Vector]:
        if self.tangent:
            offset, slope = self.tangent.total
            return offset + float(slope @ w), slope
        return self.problem.soft_maximum(w, self.criterion.temperature, 0, self._agreeing)

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        free, gradient = self.problem.soft_maximum(w, self.criterion.temperature, self.criterion.loss_scale)
        reference, slope = self._reference(w)
        gradient -= slope
        return free - reference, gradient

    def value(self, w: Vector) -> float:
        problem, temperature = self.problem, self.criterion.temperature
        free = problem.soft_maxima(w, temperature, self.criterion.loss_scale)
        if self.is_convex:
            return float(free @ problem.sample_weights) - self._reference(w)[0]
        return float((free - problem.soft_maxima(w, temperature, 0, self._agreeing)) @ problem.sample_weights)

    def convexified(self, w: Vector, first: bool) -> Difference:
        soft = first and self._agreeing  # Otherwise the weights have been trained already.
        return replace(self, tangent=Tangent(self.problem, w, self.criterion.temperature, self._agreeing, soft))

    def smoothed(self, temperature: float) -> Risk:
        return replace(self, criterion=replace(self.criterion, temperature=temperature))

    def terms(self) -> Terms:
        problem, temperature, scale = self.problem, self.criterion.temperature, self.criterion.loss_scale
        floors = scale * problem.least_losses() if scale else np.zeros(len(problem.sample_weights))
        if self._agreeing and not self.tangent and (whole := problem.less_reference(temperature, scale)):
            return Terms(problem, whole, None, problem.sample_weights, floors)
        free, reference = problem.oracle(temperature, scale), problem.oracle(temperature, 0, self._agreeing)
        terms = Terms(problem, free, reference, problem.sample_weights, floors)
        if self.tangent:
            self.tangent.anchor(terms)
        else:  # Where the reference set is one derivation, its term is a plane anyway.
            terms.anchors = terms.tangents(
                problem.stored[problem.slots], ~has_choices(problem.log_counts(self._agreeing))
            )
        return terms


@dataclass(frozen=True)
class Imputed(Risk):
    """The risk against annotations that the present weights fill in. It jumps where they change, so every solver
    runs on it in rounds."""

    problem: Problem
    criterion: Criterion
    in_rounds = True

    def _filled(self, w: Vector) -> Difference:
        return Difference(self.problem.imputed(w), self.criterion)

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        return self._filled(w)(w)

    def value(self, w: Vector) -> float:
        return self._filled(w).value(w)

    def convexified(self, w: Vector, first: bool) -> Risk:
        filled = self._filled(w)
        return filled if filled.is_convex else filled.convexified(w, first)


class OwnCriterion(Protocol):
    """A user's criterion. It may have a `temperature`, and say that it is `convex`."""

    def __call__(self, problem: Problem, w: Vector) -> tuple[float, Vector]: ...


@dataclass(frozen=True)
class OwnRisk(Risk):
    problem: Problem
    criterion: OwnCriterion

    @property
    def is_convex(self) -> bool:
        return bool(getattr(self.criterion, "convex", False))

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        return self.criterion(self.problem, w)
