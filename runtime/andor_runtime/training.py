"""Annotated examples and a model's weights, as the `Problem` that learning works on."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf, log
from typing import Any

import numpy as np

from andor_runtime.data.annotations import as_annotations, collect_members, read_annotations
from andor_runtime.data.arrays import checked
from andor_runtime.data.batch import bind_shared_sizes
from andor_runtime.data.bindings import Bindings
from andor_runtime.data.inputs import Column, as_batch, length, read_inputs
from andor_runtime.data.weights import Block, Floats, WeightStore, axes_of, initial
from andor_runtime.errors import DataError
from andor_runtime.generated import Generated
from andor_runtime.inference.engine import Engine
from andor_runtime.inference.options import Inference
from andor_runtime.inference.pipeline import Query
from andor_runtime.inference.queries import Queries
from andor_runtime.learning.problem import Vector

_ASYMMETRY = 0.1  # The spread of the noise that tells hidden states apart at the start.


def read_examples(X: Any, Y: Any, bindings: Bindings, grow: set[str]) -> tuple[list[Column], Any, Bindings]:
    """The inputs and the annotations. The domains and vocabularies in `grow` take in the members that they lack."""
    examples = as_batch(X, "X")
    annotations = as_annotations(Y, length(examples), "Y")
    if not len(annotations):
        raise DataError("there are no examples")
    columns, bindings = read_inputs(examples, bindings, grow)
    bindings = collect_members(annotations, bindings, [name for name in bindings.open_domains if name in grow])
    bindings = bind_shared_sizes(columns, len(annotations), bindings)
    if bindings.lack:
        raise DataError(bindings.lack.replace("fit the model, or", "no annotation has one, so"))
    return columns, annotations, bindings


def sample_weights(given: Any, count: int) -> Floats:
    weights = np.ones(count) if given is None else checked(given, "real", "sample_weight")
    if weights.shape != (count,) or weights.min() < 0:
        raise DataError(f"sample_weight: expected {count} numbers of 0 or more, one for each example")
    return weights


class TrainingSet:
    """The vector of weights has the entries that are neither fixed, unseen nor -inf."""

    def __init__(self, queries: Queries, weights: Floats, unreachable: str) -> None:
        self.queries, self._weights = queries, weights
        counts = queries.run(Query(1, queries.given, flat=True))  # The log of how many derivations agree.
        if unreachable == "error" or counts.max() == -inf:
            queries.insist(counts)
        self.skipped = np.flatnonzero(counts == -inf)
        self.examples = np.flatnonzero((counts > -inf) & (weights > 0))
        is_hidden = counts[self.examples] > log(2) / 2
        self._determined, self._hidden = self.examples[~is_hidden], self.examples[is_hidden]
        self.has_hidden = bool(len(self._hidden))
        self._use(queries.engine)

    @staticmethod
    def of(
        engine: Engine,
        columns: list[Column],
        annotations: Any,
        inference: Inference,
        weights: Any,
        unreachable: str,
    ) -> "TrainingSet":
        batch = engine.batch(columns, len(annotations))
        engine.check_memory(batch, inference)
        queries = Queries(engine, batch, inference, read_annotations(annotations, batch))
        return TrainingSet(queries, sample_weights(weights, batch.count), unreachable)

    def _use(self, engine: Engine) -> None:
        self.queries, self.store = replace(self.queries, engine=engine), engine.store
        free = [weight for weight in engine.signature.weights if not weight.fixed]
        slots = [self.store.slots(weight.name) for weight in free]
        slots = [own[self.store.values[own] > -inf] for own in slots]
        everything = np.concatenate(slots or [np.zeros(0, np.intp)])
        order = np.argsort(everything)  # Copies to and from the store then go straight through memory.
        self.slots = everything[order]

        def spread(values: list[float], default: float) -> Vector | float:
            if len(set(values)) > 1:
                return np.repeat(values, list(map(len, slots)))[order]
            return values[0] if values else default

        self.decay = spread([weight.decay for weight in free], 1)
        self.lower, self.upper = spread([w.min for w in free], -inf), spread([w.max for w in free], inf)
        self._linear: tuple[float, Vector] | None = None

    def drop_unseen(self, module: Generated, previous: Mapping[str, Block]) -> None:
        """Keeps the entries that an agreeing derivation uses, and those that `previous` has, with their values."""
        store, bindings = self.store, self.store.bindings
        weights = [weight for weight in module.signature.weights if weight.unseen and not weight.fixed]
        if not weights:
            return
        marking = WeightStore(bindings, store.blocks())
        marking.start_marking()
        usage = np.zeros(len(marking.values))
        query = Query(1, self.queries.given, flat=True, result="usage", into=usage)
        # Threads would race to set the bits.
        one_thread = replace(self.queries.inference, threads=1)
        Engine(module, marking).run(self.queries.batch, query, one_thread, self.examples)
        blocks = store.blocks()
        for weight in weights:
            name, old = weight.name, previous.get(weight.name)
            seen = marking.marked(name) if weight.features else np.flatnonzero(marking.block(name, usage).values)
            if old and old.seen is not None:
                seen = np.union1d(seen, old.seen)
            values = np.full(len(seen), np.clip(weight.init, weight.min, weight.max))
            if old and old.seen is not None:
                values[np.searchsorted(seen, old.seen)] = old.values
            elif old:
                values = old.values.flat[seen]
            blocks[name] = Block(blocks[name].shape, values, seen)
        self._use(Engine(module, WeightStore(bindings, blocks)))

    def start(self, seed: int | None, break_symmetry: bool) -> Vector:
        w: Vector = self.store.values[self.slots]
        if break_symmetry and self.has_hidden:
            w += np.random.default_rng(seed).normal(0, _ASYMMETRY, len(w))
        return np.clip(w, self.lower, self.upper)

    def load(self, w: Vector) -> None:
        self.store.values[self.slots] = w

    def _sum(self, query: Query, examples: Any) -> tuple[float, Vector]:
        gradient = np.zeros(len(self.store.values))
        query = replace(query, result="gradient", into=gradient, weights=self._weights)
        values = self.queries.run(query, examples)[examples]
        return float(values @ self._weights[examples]), gradient[self.slots]

    def soft_maximum(self, w: Vector, temperature: float, agreeing: bool = False) -> tuple[float, Vector]:
        if not agreeing:
            self.load(w)
            return self._sum(Query(temperature), self.examples)
        query = Query(temperature, self.queries.given)
        if self._linear is None or self.has_hidden:
            self.load(w)
        if self._linear is None:  # Where just one derivation agrees, its features are found once.
            value, features = self._sum(query, self._determined)
            self._linear = value - float(features @ w), features
        offset, features = self._linear
        if not self.has_hidden:
            return offset + float(features @ w), features
        value, gradient = self._sum(query, self._hidden)
        return value + offset + float(features @ w), gradient + features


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
