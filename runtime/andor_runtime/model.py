"""A compiled grammar with its weights: what users hold."""

import io
import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from andor_runtime import cache
from andor_runtime.bounds import Bounds, bounds
from andor_runtime.choices import choose_criterion, choose_solver
from andor_runtime.cluster import predict_on
from andor_runtime.data.annotations import as_annotations, read_annotations
from andor_runtime.data.arrays import with_constants
from andor_runtime.data.batch import bind_shared_sizes
from andor_runtime.data.bindings import Bindings
from andor_runtime.data.inputs import as_batch, length, read_inputs
from andor_runtime.data.weights import Floats
from andor_runtime.display import Displayed
from andor_runtime.errors import DataError, Error
from andor_runtime.fields.options import ConvexBP, Report, log_approximations
from andor_runtime.fitting import Fit, Watch
from andor_runtime.generated import Generated, load_module
from andor_runtime.inference.options import Derivation, Inference, Plan, describe_rules
from andor_runtime.inference.queries import Queries
from andor_runtime.learning.criteria import Criterion, Hinge, OwnCriterion
from andor_runtime.learning.objective import Solver
from andor_runtime.learning.problem import Pass
from andor_runtime.learning.ranking import Ranking
from andor_runtime.learning.regularizers import L2, Regularizer
from andor_runtime.mappings import Domains, Weights, shown
from andor_runtime.modelfile import Fitted, ModelFile, Ranks
from andor_runtime.state import State
from andor_runtime.task import Task
from andor_runtime.training import Unreachable

type Examples = Any  # A sequence with one item for each example.


class Model(Displayed):
    """Make one with `andor.compile`, `andor.compile_text` or `andor.load`.

    Every query takes a sequence of examples, and gives one result for each. `given` has an annotation for each
    example, and restricts it to the derivations that agree with that. `metadata` is the caller's own, and is
    saved with the model as JSON. For a field, or under a beam, `reports` says how the last query solved each.
    """

    def __init__(self, module: Generated, supplied: Mapping[str, Any] = {}) -> None:
        bindings = Bindings(module.signature)
        for name in (*bindings.open_domains, *bindings.vocabularies):
            if name in supplied:
                bindings = bindings.assign(name, supplied[name])
        for size in module.signature.sizes:
            if size.source == "shape" and size.name in supplied:
                bindings = bindings.assign_size(size, supplied[size.name])
        self.state = State(module, with_constants(bindings, supplied))
        self._fitted = Fitted()
        self.signature = module.signature
        self.inference = Inference()
        self.metadata: dict[str, Any] = {}
        self.reports: list[Report | None] = []

    @property
    def weights(self) -> Weights:
        return Weights(self.state)

    @weights.setter
    def weights(self, values: Mapping[str, Any]) -> None:
        self.weights.update(values)

    @property
    def domains(self) -> Domains:
        return Domains(self.state)

    @domains.setter
    def domains(self, members: Mapping[str, Any]) -> None:
        self.domains.update(members)

    @property
    def temperature(self) -> float:
        """What probabilities are at: 1, unless a fit used another value above 0."""
        return self._fitted.temperature

    @temperature.setter
    def temperature(self, value: float) -> None:
        if not 0 < value < inf:
            raise ValueError(f"a model's temperature must be above 0, not {value}")
        self._fitted.temperature = float(value)

    @property
    def history(self) -> list[Pass]:
        return self._fitted.history

    @property
    def converged(self) -> bool:
        return self._fitted.converged

    @property
    def skipped(self) -> list[int]:
        """The examples that the last fit left out, as no derivation agreed with their annotations."""
        return self._fitted.skipped

    @property
    def ranks(self) -> Ranks | None:
        """After a fit by `"ranking"`, the ranks that it saw and the thresholds between them."""
        return self._fitted.ranks

    @property
    def code(self) -> str:
        """The generated module."""
        return self.state.module.text

    def describe(self) -> str:
        """Each rule's method and order of cost."""
        return describe_rules(self.signature)

    def __repr__(self) -> str:
        return f"<andor.Model {self.signature.rules[0].name}>"

    def queries(self, X: Examples, given: Examples | None = None, with_loss: bool = False) -> Queries | None:
        """Reads a batch, for the methods below and for adapters. None for an empty one, which needs no weights."""
        state, examples = self.state, as_batch(X, "X")
        count = length(examples)
        annotations = None if given is None else as_annotations(given, count, "given")
        if not count:
            self.reports = []
            return None
        columns, bindings = read_inputs(examples, state.bindings, with_loss=with_loss)
        if bindings.lack:
            bindings = bind_shared_sizes(columns, count, bindings)
            if bindings.lack:
                raise DataError(bindings.lack)
            state.rebind(bindings)
        engine = state.engine
        batch = engine.batch(columns, count, self.inference)
        inference, counting = self.inference, self._fitted.counting
        if counting and inference.fallback is None and inference.method != "bp":
            # Weights make up for the errors of the approximation that they were fitted to, and of no other.
            inference = replace(inference, fallback=ConvexBP(node=counting[0], factor=counting[1]))
        return Queries(engine, batch, inference, annotations and read_annotations(annotations, batch))

    def reported[Result](self, queries: Queries, result: Result) -> Result:
        batch, self.reports = queries.batch, []
        if self.signature.field or batch.beams is not None:
            self.reports = list(map(batch.report, range(batch.count)))
            log_approximations(self.reports)
        return result

    def temperature_or(self, temperature: float | None) -> float:
        if temperature is not None and not 0 <= temperature < inf:
            raise ValueError(f"the temperature must be 0 or more, not {temperature}")
        return self.temperature if temperature is None else float(temperature)

    def predict(
        self,
        X: Examples,
        given: Examples | None = None,
        decision: Literal["auto", "best", "risk"] = "auto",
        client: Any = None,
    ) -> list[Any]:
        """The outputs of the `"best"` derivation, or of the one with the least expected loss (`"risk"`).
        `"auto"` is `"risk"` after a fit in which the annotations left choices hidden. After a fit by
        `"ranking"` it gives ranks, by thresholds on the scores that `log_partition` gives. A Dask `client` shares the
        examples among its workers."""
        if decision not in ("auto", "best", "risk"):
            raise ValueError(f"the decision must be 'auto', 'best' or 'risk', not {decision!r}")
        if client is not None:
            predictions, self.reports = predict_on(client, self, X, given, decision)
            log_approximations(self.reports)
            return predictions
        if decision == "auto" and (ranks := self.ranks):
            return ranks.of(self.log_partition(X, given, ranks.temperature))
        if decision == "risk" and not self.signature.has_risk:
            raise Error("a grammar with `cost` or a `loss_only` input has no least-risk decision; use decision='best'")
        by_risk = decision == "risk" or (decision == "auto" and self.signature.has_risk and self._fitted.prefers_risk)
        queries = self.queries(X, given)
        return self.reported(queries, queries.predict(self.temperature if by_risk else None)) if queries else []

    def best(self, X: Examples, k: int = 1, given: Examples | None = None) -> list[list[Derivation]]:
        """Up to `k` distinct derivations, best first."""
        k, queries = _count(k, "k"), self.queries(X, given)
        return self.reported(queries, queries.best(k)) if queries else []

    def sample(
        self, X: Examples, n: int, given: Examples | None = None, seed: int | None = None
    ) -> list[list[Derivation]]:
        """`n` independent derivations, each drawn with its probability."""
        n, queries, seed = _count(n, "n"), self.queries(X, given), int(np.random.default_rng(seed).integers(2**63))
        return self.reported(queries, queries.samples(n, self.temperature, seed)) if queries else []

    def entropy(self, X: Examples, given: Examples | None = None) -> Floats:
        """Of the distribution over derivations, hidden choices included, in nats."""
        queries = self.queries(X, given)
        return self.reported(queries, queries.entropy(self.temperature)) if queries else np.zeros(0)

    def log_partition(self, X: Examples, given: Examples | None = None, temperature: float | None = None) -> Floats:
        """T log Σ exp(s/T): the best score at T = 0, and -inf where there is no derivation."""
        temperature, queries = self.temperature_or(temperature), self.queries(X, given)
        return self.reported(queries, queries.log_partition(temperature)) if queries else np.zeros(0)

    def marginals(self, X: Examples, given: Examples | None = None, temperature: float | None = None) -> list[Any]:
        """For each output, the probability of each cell's having each value: the output's axes, then its domain's.
        At temperature 0, the best score of a derivation in which it has that value."""
        temperature, queries = self.temperature_or(temperature), self.queries(X, given)
        return self.reported(queries, queries.marginals(temperature)) if queries else []

    def explain(self, X: Examples, given: Examples | None = None, temperature: float = 0) -> list[Plan]:
        """How each example would be solved, and at what cost: by default, for its best derivation. No inference is
        run."""
        temperature, queries = self.temperature_or(temperature), self.queries(X, given)
        return queries.explain(temperature) if queries else []

    def objective(
        self,
        X: Examples,
        Y: Examples,
        criterion: str | Criterion | Ranking | OwnCriterion = "likelihood",
        C: float = 1.0,
        regularizer: Regularizer = L2(),
        sample_weight: Any = None,
        unreachable: Unreachable = "error",
        groups: Any = None,
    ) -> tuple[float, dict[str, Any]]:
        """What `fit` minimises, and its gradient by weight name, at the present weights. The gradient is 0 for
        entries that are fixed or -inf. Domains and vocabularies that have no members yet get those of the data."""
        task = Task(choose_criterion(criterion), C, regularizer, sample_weight, groups, unreachable, self.inference)
        problem, examples = task.at_present_weights(self.state, X, Y)
        w, store = problem.stored[problem.slots], problem.store
        try:
            value, gradient = task.objective(problem, examples)(w)
        finally:
            problem.load(w)
        flat = np.zeros(len(store.values))
        flat[problem.slots] = gradient
        return value, {it.name: shown(it, store.bindings, store.block(it.name, flat)) for it in self.signature.weights}

    def bounds(
        self, X: Examples, Y: Examples, unreachable: Literal["error", "nearest"] = "error", tolerance: float = 1e-6
    ) -> Bounds:
        """Each example's risk, the criteria that bound it, and whether it is a support example: one whose hinge would
        be above 0 if the loss were larger by `tolerance` of itself."""
        if unreachable not in ("error", "nearest"):
            raise ValueError(
                f"every example gets its bounds, so unreachable is 'error' or 'nearest', not {unreachable!r}"
            )
        task = Task(Hinge(), 1, L2(), None, None, unreachable, self.inference)
        return bounds(task.at_present_weights(self.state, X, Y)[0], tolerance)

    def fit(
        self,
        X: Examples,
        Y: Examples,
        criterion: str | Criterion | Ranking | OwnCriterion = "likelihood",
        solver: str | Solver = "auto",
        C: float = 1.0,
        regularizer: Regularizer = L2(),
        sample_weight: Any = None,
        validation: Any = None,
        warm_start: bool = False,
        unreachable: Unreachable = "error",
        seed: int | None = 0,
        groups: Any = None,
        patience: int = 10,
        progress: bool | None = None,
        client: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Minimises R(w) + C Σᵢ uᵢ Lᵢ(w). What an annotation leaves open is hidden.

        With `validation=(X, Y)`, training stops after `patience` passes that predict it no better, and keeps the
        weights that did best. `groups` has each example's query, for `"ranking"`. The progress bar shows if standard
        error is a terminal, unless `progress` decides. If the data is at fault the model stays as it was; if training
        is interrupted it keeps the best weights so far. With a Dask `client`, its workers share the passes.
        Progress is kept in the file `checkpoint`, and the same fit goes on from there if it is run again.
        """
        task = Task(choose_criterion(criterion), C, regularizer, sample_weight, groups, unreachable, self.inference)
        method = choose_solver(solver, task.criterion)
        fit = Fit(
            self.state, task, Watch(validation, patience, progress, checkpoint, self.metadata), X, Y, warm_start, client
        )
        try:
            fit.run(method, seed)
        except KeyboardInterrupt, Warning:
            if fit.fitted.history:
                self._fitted = fit.finish(is_interrupted=True)
            raise
        self._fitted = fit.finish()
        return self

    def _contents(self, metadata: dict[str, Any]) -> ModelFile:
        return ModelFile.of(self.state.bindings, self.state.blocks(), self._fitted.model_copy(), metadata)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the grammar, its constants, its domains and its weights to one file, all or nothing."""
        contents = self._contents(self.metadata)
        with cache.replacing(Path(path)) as file:
            contents.write(file)

    @classmethod
    def restore(cls, module: Generated, contents: ModelFile) -> Self:
        model, bindings = cls(module), contents.bindings(module.signature)
        model.state.rebind(bindings, contents.blocks(bindings))
        model._fitted, model.metadata = contents.header.fitted, contents.header.metadata
        return model

    def copy(self, module: Generated | None = None) -> Self:
        """A model with weights of its own; with a `module`, on another plan for the same grammar."""
        contents = self._contents({})
        twin = self.restore(module or self.state.module, contents)
        twin.inference, twin.metadata = self.inference, deepcopy(self.metadata)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        self._contents({}).write(file)
        return (
            _unpickle,
            (self.code, file.getvalue()),
            {"inference": self.inference, "metadata": self.metadata},
        )


def _count(value: Any, name: str) -> int:
    if not isinstance(value, int | np.integer) or value < 0:
        raise ValueError(f"{name} must be a whole number of 0 or more, not {value!r}")
    return int(value)


def _unpickle(code: str, contents: bytes) -> Model:
    return Model.restore(load_module(code), ModelFile.read(io.BytesIO(contents)))
