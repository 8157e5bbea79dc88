"""From a solver's passes to a fitted model."""

import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from math import inf
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from andor_runtime.checkpoints import Checkpoint, contents_of
from andor_runtime.choices import WhileExact
from andor_runtime.cluster import Cluster
from andor_runtime.data.weights import Floats, WeightStore
from andor_runtime.errors import DataError
from andor_runtime.fields.options import log_approximations
from andor_runtime.inference.engine import Engine
from andor_runtime.inference.queries import Queries
from andor_runtime.learning import rounds
from andor_runtime.learning.blended import Blended
from andor_runtime.learning.criteria import Criterion, has_choices
from andor_runtime.learning.objective import Solver, check_positive
from andor_runtime.learning.problem import Pass, Progress
from andor_runtime.learning.ranking import Ranking, misordered, thresholds
from andor_runtime.modelfile import Fitted, Ranks
from andor_runtime.state import State
from andor_runtime.task import Examples, Task
from andor_runtime.threads import wait_for_abandoned
from andor_runtime.training import TrainingSet, starting_blocks

_ASYMMETRY = 0.3  # The most that noise spreads the weights at the start, to tell hidden states apart.
_SWAY = 0.25  # The most variance that it gives the hidden choices' scores, for each nat of those choices.
_libraries = cache(ThreadpoolController)  # Finding them takes longer than a small fit.


def _asymmetry(problem: TrainingSet, w: Floats, random: np.random.Generator) -> Floats:
    """Too little noise leaves a solver at the saddle where hidden states are alike. Too much, as with many or large
    features, makes the hidden choices at random."""

    def soft(at: Floats) -> float:
        return float(problem.soft_maxima(at, 1, agreeing=True, among=has_choices(problem.log_counts(True))).sum())

    noise, level, most = random.normal(0, _ASYMMETRY, len(w)), soft(w), _SWAY * problem.log_counts(True).sum()
    while (variance := soft(w + noise) + soft(w - noise) - 2 * level) > most:
        noise *= 0.9 * np.sqrt(most / variance)
    return noise


@dataclass(frozen=True)
class Watch:
    """How a fit is followed and stopped. `metadata` is the model's, for its checkpoints."""

    validation: Any
    patience: int
    progress: bool | None
    checkpoint: Any
    metadata: dict[str, Any]

    def __post_init__(self) -> None:
        check_positive(patience=self.patience)
        if not (
            self.validation is None or (isinstance(self.validation, tuple | list) and len(self.validation) in (2, 3))
        ):
            raise TypeError("validation must be (X, Y), or to rank (X, Y, groups)")


class Fit:
    """One fit. The model is changed only by `finish`."""

    def __init__(self, state: State, task: Task, watch: Watch, X: Any, Y: Any, warm_start: bool, client: Any) -> None:
        self._watch = watch
        self._began, self._state, self._task = time.perf_counter(), state, task
        bindings, kept, grow = state.for_fit(warm_start)
        self._examples = examples = task.read(X, Y, bindings, grow)
        kept = state.carried(examples.bindings, kept)
        store = WeightStore(examples.bindings, starting_blocks(examples.bindings, kept))
        self._problem = problem = task.problem(examples, Engine(state.module, store))
        problem.drop_unseen(kept)
        if client is not None:
            problem.queries.batch.cluster = Cluster(client, problem.queries)
        self._held_out = None if watch.validation is None else self._read_validation()
        self._checkpoint = None if watch.checkpoint is None else self._open_checkpoint()
        self._resumed = resumed = self._checkpoint.read() if self._checkpoint else None
        problem.settle()
        self._w = resumed.w if resumed else problem.stored[problem.slots]
        self._is_trained = warm_start and any(state.is_set_by_hand(state.weights[n], b) for n, b in kept.items())
        temperature = getattr(task.criterion, "temperature", 0)
        prefers_risk = bool(temperature) and problem.has_hidden and examples.ranks is None
        self.fitted = Fitted(temperature=temperature or 1, prefers_risk=prefers_risk, skipped=problem.skipped.tolist())
        if resumed:
            self.fitted, self._is_trained = resumed.fitted, True
            self._began -= sum(it.seconds for it in resumed.fitted.history[-1:])
        if self.fitted.skipped:
            warnings.warn(f"skipped {len(problem.skipped)} examples that no derivation agrees with", stacklevel=3)

    def _read_validation(self) -> tuple[Examples, Queries]:
        X, Y, groups = (*self._watch.validation, None)[:3]
        criterion, engine = self._task.criterion, self._problem.queries.engine
        try:
            examples = Examples.read(
                X, Y, groups, criterion, engine.bindings, set(), not isinstance(criterion, Ranking)
            )
            return examples, examples.on(engine, self._task.inference.for_training(), lenient=True)
        except DataError as error:
            raise DataError(f"validation: {error}") from None

    def _open_checkpoint(self) -> Checkpoint:
        identity: Iterable[Any] = self._task.identity(self._examples)
        if self._held_out:
            examples, queries = self._held_out
            identity = chain(identity, [str(self._watch.patience)], self._task.identity(examples), contents_of(queries))
        return Checkpoint(self._watch.checkpoint, self._problem, identity, self._watch.metadata)

    def _validate(self, w: Floats, examples: Examples, queries: Queries) -> float:
        """The mean loss of the predictions; to rank, the share of pairs that are out of order."""
        self._problem.load(w)
        if examples.ranks is not None and examples.queries is not None:
            scores = replace(queries, given=None).log_partition(self._task.criterion.temperature)
            return misordered(scores, examples.ranks, examples.queries)
        by_risk = self.fitted.prefers_risk and queries.engine.signature.has_risk
        return float(queries.losses(self.fitted.temperature if by_risk else None).mean())

    def _passes(self, solver: Solver, random: np.random.Generator) -> Iterator[Progress]:
        task, problem, w, trained = self._task, self._problem, self._w, self._is_trained
        objective = replace(
            task.objective(problem, self._examples), resumed=self._resumed.solver if self._resumed else {}
        )
        minimise = solver.minimise if isinstance(solver, WhileExact) else partial(rounds.minimise, solver)
        if problem.has_hidden and not trained:
            w = w + _asymmetry(problem, w, random)
        w, seed = np.clip(w, objective.lower, objective.upper), int(random.integers(2**31))
        if isinstance(task.criterion, Criterion) and task.criterion.start and not trained:
            bound = replace(task, criterion=task.criterion.start).objective(problem, self._examples)
            for step in minimise(bound, w, seed, trained):
                w = step.w
                yield Progress(w, step.objective)
            trained = True
        yield from minimise(objective, w, seed, trained)

    def _passes_left(self, solver: Solver, seed: int | None) -> Iterable[Progress]:
        done = len(self.fitted.history)
        passes = self._passes(solver, np.random.default_rng([seed, done] if done and seed is not None else seed))
        if done and getattr(solver, "has_schedule", False):
            passes = islice(passes, max(0, solver.max_passes - done))
        return () if self.fitted.converged else passes

    def run(self, solver: Solver, seed: int | None) -> None:
        """With validation, the weights kept are the last of those that did best on it."""
        fitted, patience, progress = self.fitted, self._watch.patience, self._watch.progress
        losses = [it.validation for it in fitted.history if it.validation is not None]
        judged, loss, least, waited, step = None, None, min(losses, default=inf), 0, None
        bar = tqdm(desc="fit", unit="pass", disable=None if progress is None else not progress)
        # BLAS's own threads would make sums depend on their number.
        with bar, _libraries().limit(limits=1, user_api="blas"):
            for step in self._passes_left(solver, seed):
                if self._held_out and step.w is not judged:
                    loss = self._validate(judged := step.w, *self._held_out)
                    least, waited = min(least, loss), 0 if loss < least or step.is_early else waited + 1
                if loss is None or loss == least:
                    self._w = step.w
                fitted.history.append(Pass(step.objective, step.gap, time.perf_counter() - self._began, loss))
                fitted.converged = step.converged or waited >= patience
                validation = "" if loss is None else f", validation {loss:.4g}"
                bar.set_postfix_str(f"objective {step.objective:.8g}{validation}", False)
                bar.update()
                if waited >= patience:
                    break
                if self._checkpoint:
                    self._checkpoint.write(self._w, fitted, step, is_last=False)
        if self._checkpoint and step:
            self._checkpoint.write(self._w, fitted, step, is_last=True)
        self._report(solver)

    def _report(self, solver: Solver) -> None:
        fitted = self.fitted
        blended = solver.blended if isinstance(solver, WhileExact) else solver
        temperature = getattr(self._task.criterion, "temperature", 1)
        batch = self._problem.queries.batch
        if batch.was_pruned.any() or not self._problem.is_exact(self._w, temperature or isinstance(blended, Blended)):
            log_approximations(list(map(batch.report, self._problem.examples.tolist())), "in training, ")
            if isinstance(blended, Blended):
                fitted.counting = blended.propagation.node, blended.propagation.factor
        if not fitted.converged and not getattr(solver, "has_schedule", False):
            warnings.warn(f"training reached its limit of {solver.max_passes} passes before it converged", stacklevel=4)

    def finish(self, is_interrupted: bool = False) -> Fitted:
        problem, ranks = self._problem, self._examples.ranks
        if ranks is not None:
            wait_for_abandoned()
            temperature = self._task.criterion.temperature
            levels, cuts = thresholds(problem.soft_maxima(self._w, temperature), ranks[problem.examples])
            self.fitted.ranks = Ranks(temperature=temperature, levels=levels.tolist(), thresholds=cuts.tolist())
        engine = problem.queries.engine
        if is_interrupted:  # A step that is under way may yet write to the weights that are loaded.
            engine = Engine(engine.module, WeightStore(engine.bindings, problem.blocks_at(self._w)))
        else:
            problem.load(self._w)
        self._state.adopt(engine)
        return self.fitted
