"""From a caller's data and choices to a problem that learning can work on."""

import re
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from andor_runtime.data.annotations import as_annotations, read_annotations
from andor_runtime.data.arrays import checked
from andor_runtime.data.batch import bind_shared_sizes
from andor_runtime.data.bindings import Bindings
from andor_runtime.data.inputs import Column, as_batch, length, read_inputs
from andor_runtime.data.labels import collect_members
from andor_runtime.data.weights import Floats
from andor_runtime.errors import DataError
from andor_runtime.inference.engine import Engine
from andor_runtime.inference.options import Inference
from andor_runtime.inference.queries import Queries
from andor_runtime.learning.criteria import Criterion, OwnRisk
from andor_runtime.learning.objective import Objective, Risk
from andor_runtime.learning.problem import Integers
from andor_runtime.learning.ranking import Pairs, Ranking
from andor_runtime.learning.regularizers import Regularizer
from andor_runtime.state import State
from andor_runtime.training import TrainingSet, Unreachable


@dataclass(frozen=True)
class Examples:
    """A caller's examples, read. To rank, they have `ranks` and `queries` instead of annotations."""

    columns: list[Column]
    annotations: Any
    bindings: Bindings
    ranks: Floats | None = None
    queries: Integers | None = None

    @staticmethod
    def read(
        X: Any, Y: Any, groups: Any, criterion: Any, bindings: Bindings, grow: set[str], with_loss: bool
    ) -> Examples:
        batch = as_batch(X, "X")
        count = length(batch)
        annotations, ranks, queries = as_annotations(Y, count, "Y"), None, None
        if not count:
            raise DataError("there are no examples")
        if isinstance(criterion, Ranking):
            ranks, annotations = checked(annotations, "real", "Y"), [None] * count
            if ranks.shape != (count,) or ranks.min() == -inf:
                raise DataError("Y: to rank, expected one finite number for each example")
            numbers: dict[Any, int] = {}
            labels = [0] * count if groups is None else as_annotations(groups, count, "groups")
            queries = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
        elif groups is not None:
            raise ValueError("`groups` is for the criterion 'ranking'")
        columns, bindings = read_inputs(batch, bindings, grow, with_loss)
        bindings = collect_members(annotations, bindings, [name for name in bindings.open_domains if name in grow])
        bindings = bind_shared_sizes(columns, count, bindings)
        if bindings.lack:
            raise DataError(bindings.lack.replace("fit the model, or", "no annotation has one, so"))
        return Examples(columns, annotations, bindings, ranks, queries)

    def on(self, engine: Engine, inference: Inference, lenient: bool = False) -> Queries:
        batch = engine.batch(self.columns, len(self.annotations), inference)
        engine.check_memory(batch, inference)
        return Queries(engine, batch, inference, read_annotations(self.annotations, batch, lenient))


@dataclass(frozen=True)
class Task:
    """What is to be minimised."""

    criterion: Any
    C: float
    regularizer: Regularizer
    sample_weight: Any
    groups: Any
    unreachable: Unreachable
    inference: Inference

    def __post_init__(self) -> None:
        if not 0 < self.C < inf:
            raise ValueError(f"C must be above 0, not {self.C}")
        if self.unreachable not in ("error", "skip", "nearest"):
            raise ValueError(f"unreachable must be 'error', 'skip' or 'nearest', not {self.unreachable!r}")
        if not isinstance(self.regularizer, Regularizer):
            raise TypeError(f"a regularizer is an object such as andor.L2(), not {self.regularizer!r}")

    def read(self, X: Any, Y: Any, bindings: Bindings, grow: set[str]) -> Examples:
        groups = getattr(self.criterion, "groups", None) if self.groups is None else self.groups
        uses_loss = getattr(self.criterion, "loss_scale", not isinstance(self.criterion, Ranking))
        return Examples.read(
            X, Y, groups, self.criterion, bindings, grow, bool(uses_loss) or self.unreachable == "nearest"
        )

    def identity(self, examples: Examples) -> list[Any]:
        """Texts and arrays that tell it from another task on the same examples, in any process."""
        criterion = replace(self.criterion, groups=None) if isinstance(self.criterion, Ranking) else self.criterion
        options = criterion, float(self.C), self.regularizer, self.unreachable, replace(self.inference, threads=1)
        without_addresses = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(options))
        return [without_addresses, *(it for it in (examples.ranks, examples.queries) if it is not None)]

    def problem(self, examples: Examples, engine: Engine) -> TrainingSet:
        count = len(examples.annotations)
        weights = np.ones(count) if self.sample_weight is None else checked(self.sample_weight, "real", "sample_weight")
        if weights.shape != (count,) or weights.min() < 0 or not weights.any():
            raise DataError(f"sample_weight: expected {count} numbers of 0 or more, one for each example, not all zero")
        return TrainingSet(examples.on(engine, self.inference.for_training()), weights, self.unreachable)

    def objective(self, problem: TrainingSet, examples: Examples) -> Objective:
        risk: Risk
        if examples.ranks is not None and examples.queries is not None:
            ranks, queries = examples.ranks[problem.examples], examples.queries[problem.examples]
            risk = Pairs.of(problem, ranks, queries, self.criterion.temperature)
        else:
            risk = (
                self.criterion.risk(problem)
                if isinstance(self.criterion, Criterion)
                else OwnRisk(problem, self.criterion)
            )
        return Objective(risk, self.regularizer, self.C)

    def at_present_weights(self, state: State, X: Any, Y: Any) -> tuple[TrainingSet, Examples]:
        """Domains and vocabularies that have no members yet get those of the data."""
        unknown = {*state.bindings.open_domains, *state.bindings.vocabularies} - state.bindings.members.keys()
        examples = self.read(X, Y, state.bindings, unknown)
        state.rebind(examples.bindings)
        return self.problem(examples, state.engine), examples
