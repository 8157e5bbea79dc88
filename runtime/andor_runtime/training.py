"""Annotated examples and a model's weights, as the `Problem` that learning works on."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from math import inf, log
from typing import Any, Literal

import numpy as np

from andor_runtime.data.annotations import Annotations
from andor_runtime.data.bindings import Bindings
from andor_runtime.data.bound import keep_only_bound
from andor_runtime.data.weights import Block, Floats, WeightStore, axes_of, initial, initial_value
from andor_runtime.fields.options import ConvexBP
from andor_runtime.inference.engine import Engine
from andor_runtime.inference.oracle import OracleKeeper
from andor_runtime.inference.pipeline import Query
from andor_runtime.inference.queries import Queries
from andor_runtime.inference.references import References
from andor_runtime.learning.criteria import has_choices
from andor_runtime.learning.problem import Moments, Vector
from andor_runtime.moments import moments
from andor_runtime.threads import Shard

type Unreachable = Literal["error", "skip", "nearest"]


class TrainingSet:
    """The vector of weights has the entries that are neither fixed, unseen nor -inf. The problem's examples are
    `examples` of the batch: all but those that are `skipped` or have no weight."""

    def __init__(self, queries: Queries, weights: Floats, unreachable: Unreachable) -> None:
        self.queries, self._weights = queries, weights
        self._kept: dict[int, Any] | None = None
        counts = queries.run(Query(1, queries.given, flat=True))
        self._is_far = np.zeros(len(counts), bool)  # Whether the nearest derivations stand for the annotation.
        if unreachable == "nearest" and queries.given and counts.min() == -inf:
            self._is_far = counts == -inf
            counts = np.maximum(
                counts, queries.run(Query(1, queries.given, True, flat=True), np.flatnonzero(self._is_far))
            )
        if unreachable != "skip" or counts.max() == -inf:
            queries.insist(counts)
        self.skipped = np.flatnonzero(counts == -inf)
        self.examples = np.flatnonzero((counts > -inf) & (weights > 0))
        self.sample_weights, self.work = weights[self.examples], float(queries.batch.work[self.examples].sum())
        self._counts = {True: self._at_least_two(counts[self.examples])}
        self._use(queries.engine)

    def _at_least_two(self, log_counts: Vector) -> Vector:
        """Where a beam has dropped something, there may be choices that it has not counted."""
        return np.where(self.queries.batch.was_pruned[self.examples], log_counts.clip(log(2)), log_counts)

    def _use(self, engine: Engine) -> None:
        self.queries, self.store, self.stored = replace(self.queries, engine=engine), engine.store, engine.store.values
        free = [weight for weight in engine.signature.weights if not weight.fixed]
        slots = [own[self.stored[own] > -inf] for own in (self.store.slots(weight.name) for weight in free)]
        everything = np.concatenate(slots or [np.zeros(0, np.intp)])
        order = np.argsort(everything)  # Copies to and from the store then go straight through memory.
        self.slots = everything[order]
        self.kinds = np.repeat(np.arange(len(free), dtype=np.int16), list(map(len, slots)))[order]
        self.options = np.array([(w.decay, w.min, w.max) for w in free] or [(1, -inf, inf)], np.float64)
        self._linear: tuple[float, Vector] | None = None
        self._moments: list[Moments] | None = None
        self._counts.pop(False, None)

    @property
    def has_hidden(self) -> bool:
        return bool(has_choices(self.log_counts(True)).any())

    def drop_unseen(self, previous: Mapping[str, Block]) -> None:
        """Keeps the entries that an agreeing derivation uses, and those that `previous` has, with their values."""
        module, store = self.queries.engine.module, self.store
        weights = [weight for weight in module.signature.weights if weight.unseen and not weight.fixed]
        if not weights:
            return
        marking = WeightStore(store.bindings, store.blocks())
        marking.start_marking()
        usage, own = np.zeros(len(marking.values)), self.queries
        # Threads would race to set the bits.
        self.queries = replace(own, engine=Engine(module, marking), inference=replace(own.inference, threads=1))
        self._run(Query(1, own.given, flat=True, result="usage", into=usage, is_whole=True), self.examples)
        self.queries, blocks = own, store.blocks()
        for weight in weights:
            name, old = weight.name, previous.get(weight.name)
            seen = marking.marked(name) if weight.features else np.flatnonzero(marking.block(name, usage).values)
            if old and old.seen is not None:
                seen = np.union1d(seen, old.seen)
            values = np.full(len(seen), initial_value(weight))
            if old and old.seen is not None:
                values[np.searchsorted(seen, old.seen)] = old.values
            elif old:
                values = old.values.flat[seen]
            blocks[name] = Block(blocks[name].shape, values, seen)
        self._use(Engine(module, WeightStore(store.bindings, blocks)))

    def settle(self) -> None:
        """Frees what only another choice of entries would need."""
        keep_only_bound(self.queries.batch, self.store)

    def load(self, w: Vector) -> None:
        self.stored[self.slots] = w

    def blocks_at(self, w: Vector) -> dict[str, Block]:
        """These weights, apart from those that are loaded."""
        stored = self.stored.copy()
        stored[self.slots] = w
        return {weight.name: self.store.block(weight.name, stored) for weight in self.store.bindings.signature.weights}

    def _query(self, temperature: float, loss_scale: float, agreeing: bool) -> Query:
        return replace(self.queries.soft_maximum(temperature, loss_scale, agreeing), kept=self._kept)

    def _run(self, query: Query, examples: Shard) -> Vector:
        is_far = self._is_far[examples] & (query.agreed is not None)
        values = self.queries.run(query, examples[~is_far])
        if is_far.any():
            values = np.maximum(values, self.queries.run(query.for_unreachable(), examples[is_far]))
        return values[examples]

    def _sum(self, query: Query, examples: Shard, factors: Vector) -> tuple[float, Vector]:
        gradient, wanted = np.zeros(len(self.stored)), examples[factors[examples] != 0]
        values = self._run(replace(query, result="gradient", into=gradient, weights=factors), wanted)
        return float(values @ factors[wanted]), gradient[self.slots]

    def soft_maxima(
        self, w: Vector, temperature: float, loss_scale: float = 0, agreeing: bool = False, among: Any = slice(None)
    ) -> Vector:
        self.load(w)
        return self._run(self._query(temperature, loss_scale, agreeing), self.examples[among])

    def soft_maximum(
        self,
        w: Vector,
        temperature: float,
        loss_scale: float = 0,
        agreeing: bool = False,
        factors: Vector | None = None,
    ) -> tuple[float, Vector]:
        query, weights = self._query(temperature, loss_scale, agreeing), self._weights
        if factors is not None:
            weights = np.zeros(len(weights))
            weights[self.examples] = factors
        if not agreeing or loss_scale or factors is not None:
            self.load(w)
            return self._sum(query, self.examples, weights)
        is_hidden = has_choices(self.log_counts(True))
        if self._linear is None:  # Where just one derivation agrees, its features are found once.
            self.load(w)
            value, features = self._sum(query, self.examples[~is_hidden], weights)
            self._linear = value - float(features @ w), features
        offset, features = self._linear
        if not is_hidden.any():
            return offset + float(features @ w), features.copy()
        self.load(w)
        value, gradient = self._sum(query, self.examples[is_hidden], weights)
        return value + offset + float(features @ w), gradient + features

    def oracle(self, temperature: float, loss_scale: float = 0, agreeing: bool = False) -> OracleKeeper:
        return self._keeper(self._query(temperature, loss_scale, agreeing))

    def less_reference(self, temperature: float, loss_scale: float) -> OracleKeeper | None:
        if self.has_hidden or self._is_far.any():
            return None
        # The loss is among the leaves' scores. It is the reference's own that must not be taken away.
        agreeing, signature = self._query(0, loss_scale, True), self.queries.engine.signature
        references = References(self._keeper(replace(agreeing, result="uses")), self.queries.batch.count, self.work)
        if loss_scale and (signature.has_cost or signature.has_loss):
            references.rest[self.examples] -= self._run(replace(agreeing, flat=True), self.examples)
        return self._keeper(self._query(temperature, loss_scale, False), references)

    def _keeper(self, query: Query, references: References | None = None) -> OracleKeeper:
        queries = self.queries
        if queries.batch.cluster:
            queries.batch.cluster.warn("this solver takes one example at a time")
        nearest = np.flatnonzero(self._is_far[self.examples] & (query.agreed is not None))
        return OracleKeeper(
            queries.engine, queries.batch, queries.inference, query, self.examples, nearest.tolist(), references
        )

    def log_counts(self, agreeing: bool) -> Vector:
        if agreeing not in self._counts:
            query = Query(1, self.queries.given if agreeing else None, flat=True)
            self._counts[agreeing] = self._at_least_two(self._run(query, self.examples))
        return self._counts[agreeing]

    def extreme_losses(self, sign: float) -> Vector:
        """Each example's greatest loss or, for a sign of -1, its least."""
        return sign * self._run(self.queries.extreme_loss(sign), self.examples)

    def least_losses(self) -> Vector:
        signature = self.queries.engine.signature
        return self.extreme_losses(-1) if signature.has_cost or signature.has_loss else np.zeros(len(self.examples))

    def moments(self) -> list[Moments]:
        if self._moments is None:
            self._moments = moments(self.queries.batch, self.store, self.slots, self._weights, self.work)
        return self._moments

    def is_exact(self, w: Vector, temperature: float) -> bool:
        outlines: dict[int, Any] = {}
        if self.queries.engine.signature.field:
            self.load(w)
            self._run(Query(temperature, result="plan", found=outlines), self.examples)
        return all(outline.exact for outline in outlines.values())

    def relaxed(self, propagation: ConvexBP, kept: dict[int, Any]) -> TrainingSet:
        own, view = self.queries.inference, copy(self)
        inference = replace(own, fallback=propagation, method=propagation if own.name == "bp" else own.method)
        view.queries, view._kept, view._counts = replace(self.queries, inference=inference), kept, {}
        return view

    def imputed(self, w: Vector) -> TrainingSet:
        self.load(w)
        given = self.queries.given
        assert given is not None
        codes = given.codes.copy()
        self._run(Query(0, given, result="decoded", into=codes), self.examples)
        filled = copy(self)
        filled.queries = replace(self.queries, given=Annotations(codes, given.sets))
        filled._is_far, filled._linear = np.zeros_like(self._is_far), None
        filled._counts = {agreeing: counts for agreeing, counts in self._counts.items() if not agreeing}
        return filled


def starting_blocks(bindings: Bindings, kept: Mapping[str, Block]) -> dict[str, Block]:
    """Weights under which any entry that a fit may yet find to be seen is possible."""
    blocks = dict(kept)
    for weight in bindings.signature.weights:
        if weight.unseen and not weight.fixed:
            if weight.features and weight.unseen == "zero":
                shape = tuple(map(len, axes_of(weight, bindings)))
                blocks[weight.name] = Block(shape, np.zeros(0), np.zeros(0, np.intp))
            else:
                blocks[weight.name] = initial(weight, bindings)
    return blocks
