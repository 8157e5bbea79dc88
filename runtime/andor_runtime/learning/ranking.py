"""Rank-SVM: the mean over a group's pairs with different ranks of max(0, 1 - (F(better) - F(worse)))."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from andor_runtime.errors import DataError
from andor_runtime.learning.criteria import Tangent, has_choices
from andor_runtime.learning.objective import Risk
from andor_runtime.learning.pairs import Groups, total_loss
from andor_runtime.learning.problem import Integers, Problem, Vector
from andor_runtime.learning.terms import Terms

_MOST_LEVELS = 64  # That each get a threshold of their own choosing.


@dataclass(frozen=True)
class Ranking:
    """F is the root's soft maximum at `temperature`. `groups` has each example's query, if `fit` is not given it."""

    temperature: float = 1.0
    groups: Any = None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < inf:
            raise ValueError(f"a criterion's temperature must be 0 or more, not {self.temperature}")


def pair_count(groups: Groups) -> float:
    """The total weight of the pairs: at equal scores, each misses its margin by 1."""
    groups.upper[:] = groups.lower[:] = 0
    return total_loss(groups)


def misordered(scores: Vector, ranks: Vector, queries: Integers) -> float:
    """The share of the pairs whose better member does not score higher."""
    groups = Groups.of(ranks, queries, np.ones(len(ranks)))
    pairs = pair_count(groups)
    # Distinct scores are put more than the margin apart.
    groups.upper[:] = groups.lower[:] = 2.0 * np.unique(scores, return_inverse=True)[1][groups.members]
    total_loss(groups)
    return float(groups.as_upper.sum() / max(pairs, 1))


def thresholds(scores: Vector, ranks: Vector) -> tuple[Vector, Vector]:
    """The distinct ranks, and the scores between them. Each cut misplaces the fewest examples, which minimises the
    absolute error in levels; among very many ranks, each keeps its share of the examples instead."""
    levels, counts = np.unique(ranks, return_counts=True)
    order = np.argsort(scores)
    between = np.concatenate([[-inf], (scores[order][1:] + scores[order][:-1]) / 2, [inf]])
    if len(levels) > _MOST_LEVELS:
        return levels, between[np.cumsum(counts)[:-1]]
    tied = np.pad(np.diff(scores[order]) == 0, 1)
    errors = (np.cumsum([0, *np.where(ranks[order] > level, 1, -1).tolist()]) for level in levels[:-1])
    return levels, np.sort([between[np.argmin(np.where(tied, inf, error))] for error in errors])


@dataclass(frozen=True)
class Pairs(Risk):
    """F is convex, so the risk is too once a `tangent` stands for each pair's better member."""

    problem: Problem
    groups: Groups
    pairs: float
    temperature: float
    tangent: Tangent | None = None

    @staticmethod
    def of(problem: Problem, ranks: Vector, queries: Integers, temperature: float) -> Pairs:
        groups = Groups.of(ranks, queries, problem.sample_weights)
        if not (pairs := pair_count(groups)):
            raise DataError("there is nothing to rank: no group has two examples with different ranks")
        return Pairs(problem, groups, pairs, temperature)

    @property
    def is_convex(self) -> bool:
        return self.tangent is not None or not has_choices(self.problem.log_counts(False)).any()

    @property
    def is_smooth(self) -> bool:
        return False

    @cached_property
    def _planes(self) -> tuple[Vector, Any]:
        from scipy.sparse import csr_array  # Slow to import, and seldom needed.

        anchors, problem = self.terms().anchors, self.problem
        used, shape = anchors.ends[-1], (len(anchors.known), len(problem.stored))
        return anchors.offsets, csr_array((anchors.values[:used], anchors.slots[:used], anchors.ends), shape)[
            :, problem.slots
        ]

    def value(self, w: Vector) -> float:
        upper = lower = self.problem.soft_maxima(w, self.temperature)
        if self.tangent:
            upper = self._planes[0] + self._planes[1] @ w
        self.groups.upper[:], self.groups.lower[:] = upper[self.groups.members], lower[self.groups.members]
        return total_loss(self.groups) / self.pairs

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        value, (as_upper, as_lower) = self.value(w), np.empty((2, len(self.groups.members)))
        as_upper[self.groups.members], as_lower[self.groups.members] = self.groups.as_upper, self.groups.as_lower
        gradient = self.problem.soft_maximum(w, self.temperature, factors=as_lower - as_upper * (not self.tangent))[1]
        return value, (gradient - as_upper @ self._planes[1] if self.tangent else gradient) / self.pairs

    def convexified(self, w: Vector, first: bool) -> Risk:
        return replace(self, tangent=Tangent(self.problem, w, self.temperature, False, first))

    def terms(self) -> Terms:
        count, oracle = len(self.groups.ends) - 1, self.problem.oracle(self.temperature)
        terms = Terms(self.problem, oracle, oracle, np.full(count, 1 / self.pairs), np.zeros(count), self.groups)
        if self.tangent:
            self.tangent.anchor(terms)
        return terms
