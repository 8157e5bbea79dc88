"""Each example's criterion or soft maximum, with its gradient by the weights and by the real inputs. A library of
neural networks needs no more."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from andor_runtime.data.annotations import Annotations
from andor_runtime.data.weights import Floats
from andor_runtime.inference.pipeline import Query
from andor_runtime.inference.queries import Queries
from andor_runtime.learning.criteria import Criterion


@dataclass(frozen=True)
class Gradients:
    """`weights` is laid out like the store's values, and each of the `inputs` like the entries of its column."""

    values: Floats
    weights: Floats
    inputs: dict[str, Floats]


@dataclass(frozen=True)
class Differentiable:
    """The first of the `terms`, less any other. A criterion `needs_derivations`."""

    queries: Queries
    terms: Sequence[Query]
    needs_derivations: bool = False

    @staticmethod
    def soft_maximum(queries: Queries, temperature: float) -> Differentiable:
        return Differentiable(queries, [Query(temperature, queries.given)])

    @staticmethod
    def criterion(queries: Queries, criterion: Criterion) -> Differentiable:
        if criterion.impute and queries.given:
            codes = queries.given.codes.copy()
            queries.insist(queries.run(Query(0, queries.given, result="decoded", into=codes)))
            queries = replace(queries, given=Annotations(codes, queries.given.sets))
        free = queries.soft_maximum(criterion.temperature, criterion.loss_scale, agreeing=False)
        reference = queries.soft_maximum(criterion.temperature, 0, criterion.reference == "agree")
        return Differentiable(queries, [free, reference], needs_derivations=True)

    def _difference(self, terms: Sequence[Query]) -> Floats:
        values = []
        for term in reversed(terms):  # What is wrong with an annotation is the more useful error.
            values.append(self.queries.run(term))
            if self.needs_derivations:
                self.queries.insist(values[-1])
        return values[-1] - sum(values[:-1])

    def values(self) -> Floats:
        return self._difference(self.terms)

    def gradients(self, factors: Floats, inputs: Collection[str] = ()) -> Gradients:
        """Of the sum of the values, each times its factor. An example with no derivation adds nothing."""
        weights = np.zeros(len(self.queries.engine.store.values))
        slopes = {c.data.name: np.zeros(len(c.entries)) for c in self.queries.batch.columns if c.data.name in inputs}
        terms = [
            replace(term, result="gradient", into=weights, weights=sign * factors, slopes=slopes)
            for term, sign in zip(self.terms, (1, -1), strict=False)
        ]
        return Gradients(self._difference(terms), weights, slopes)
