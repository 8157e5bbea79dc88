"""The risk of each example at a model's weights, between its bounds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from andor_runtime.learning.problem import Vector
from andor_runtime.training import TrainingSet

_NUDGE = 1e-5  # Of the loss's scale, for its mean as a derivative of the log partition function.


@dataclass(frozen=True)
class Bounds:
    """Each field has one entry for each example. With N derivations, and losses of 0 or more:

        mean_loss ≤ expected_loss ≤ max_loss         best_loss ≤ ramp ≤ hinge
        |expected_loss - ramp| ≤ log_count           expected_loss ≤ hinge + log_count
        expected_loss = softmax_margin - likelihood

    `expected_loss` is log E[exp l], `mean_loss` is E[l], `best_loss` is that of the prediction, and `log_count` is
    log N. An example is `support` if its hinge is above 0, or if it has a tie on the margin.
    """

    expected_loss: Vector
    ramp: Vector
    hinge: Vector
    softmax_margin: Vector
    likelihood: Vector
    mean_loss: Vector
    max_loss: Vector
    best_loss: Vector
    log_count: Vector
    support: NDArray[np.bool_]


def bounds(problem: TrainingSet, tolerance: float) -> Bounds:
    w, queries = problem.stored[problem.slots], problem.queries

    def soft(temperature: float, loss_scale: float = 0, agreeing: bool = False) -> Vector:
        return problem.soft_maxima(w, temperature, loss_scale, agreeing)

    log_z, with_loss, agreeing = soft(1), soft(1, 1), soft(1, agreeing=True)
    hardest, best_agreeing = soft(0, 1), soft(0, agreeing=True)
    hinge = hardest - best_agreeing
    return Bounds(
        expected_loss=with_loss - log_z,
        ramp=hardest - soft(0),
        hinge=hinge,
        softmax_margin=with_loss - agreeing,
        likelihood=log_z - agreeing,
        mean_loss=(soft(1, _NUDGE) - soft(1, -_NUDGE)) / (2 * _NUDGE),
        max_loss=problem.extreme_losses(1),
        best_loss=queries.losses(None),
        log_count=problem.log_counts(False),
        # A tie shows once the margin is a little wider.
        support=soft(0, 1 + tolerance) - best_agreeing > 1e-12 * (1 + np.abs(hardest)),
    )
