"""All that criteria and solvers know of a model and its examples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from andor_runtime.fields.options import ConvexBP
from andor_runtime.kernels.driver import Oracle

type Vector = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Arrays = Mapping[str, NDArray[Any]]


class Moments(NamedTuple):
    """Each of the `rows` has the positions in `w` of weights that multiply an input's row x. `matrix` is Σ x xᵀ."""

    rows: NDArray[np.intp]
    matrix: Vector


class Keeper(Protocol):
    """Holds an oracle for compiled code, and mends what stops it."""

    oracle: Oracle

    def allow_again(self) -> None: ...

    def recover(self, is_stuck: bool = False) -> None: ...

    def stop(self) -> None:
        """From another thread: the oracle answers no more."""


class Problem(Protocol):
    """Annotated examples, scored by a flat vector `w` of weights.

    `S(temperature, loss_scale, agreeing)` is an example's soft maximum of score + loss_scale · loss, over all of
    its derivations or those that agree with its annotation.
    """

    sample_weights: Vector
    kinds: NDArray[np.int16]  # For each weight, its row of `options`.
    options: Vector  # Rows of (decay, min, max).
    # Compiled code reads the weights from `stored`, where entry j of `w` is at `slots[j]`.
    stored: Vector
    slots: NDArray[np.intp]
    work: float  # Roughly how many operations a pass takes.

    def load(self, w: Vector) -> None: ...

    def soft_maxima(
        self, w: Vector, temperature: float, loss_scale: float = 0, agreeing: bool = False, among: Any = slice(None)
    ) -> Vector:
        """Each example's S, or that of those that `among` indexes."""

    def soft_maximum(
        self,
        w: Vector,
        temperature: float,
        loss_scale: float = 0,
        agreeing: bool = False,
        factors: Vector | None = None,
    ) -> tuple[float, Vector]:
        """The sum of the examples' S, each times its factor or else its sample weight; and the gradient."""

    def oracle(self, temperature: float, loss_scale: float = 0, agreeing: bool = False) -> Keeper:
        """S for one example at a time, at the weights that are loaded."""

    def less_reference(self, temperature: float, loss_scale: float) -> Keeper | None:
        """The same over all derivations, less the score of the one that agrees; None unless each has just one."""

    def log_counts(self, agreeing: bool) -> Vector:
        """The log of each example's number of derivations."""

    def least_losses(self) -> Vector:
        """For each example, a number that no derivation's loss is below."""

    def moments(self) -> list[Moments]:
        """For those weights for which they are quick to find."""

    def is_exact(self, w: Vector, temperature: float) -> bool:
        """Whether S over all derivations would be found exactly for every example."""

    def relaxed(self, propagation: ConvexBP, kept: dict[int, Any]) -> Problem:
        """The same, with convex BP's bound for S wherever that cannot be exact. Its messages are `kept` there."""

    def imputed(self, w: Vector) -> Problem:
        """The same examples, each annotated with the outputs of its best agreeing derivation."""


def per_weight(problem: Problem, values: Vector) -> Vector | float:
    """Spreads a value for each row of options over the weights; one number if they are all the same."""
    return float(values[0]) if len(set(values.tolist())) == 1 else values[problem.kinds]


@dataclass(frozen=True)
class Progress:
    """What a solver reports after each pass: the best weights so far, and their objective. `gap` bounds how far
    that is above the minimum. With `converged`, it is the last report. While it `is_early`, validation
    does not stop it. Until the solver goes on, `state` gives what it would need, besides `w`, to resume."""

    w: Vector
    objective: float
    gap: float | None = None
    converged: bool = False
    is_early: bool = False
    state: Callable[[], Arrays] = field(default=dict, repr=False, compare=False)


@dataclass(frozen=True)
class Pass:
    """One entry of a model's history. `seconds` counts from the start of the fit. `validation` is the mean loss
    of the predictions for the validation examples."""

    objective: float
    gap: float | None
    seconds: float
    validation: float | None = None
