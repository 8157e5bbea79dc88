"""The step of a query that solves an example's field. It runs in the interpreter, between the grammar's kernels, and
the solvers that it calls let other threads run."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.batch import Batch
from andor_runtime.fields.exact import Exact
from andor_runtime.fields.explaining import outline
from andor_runtime.fields.graph import Floats, Ints
from andor_runtime.fields.options import Report
from andor_runtime.fields.planning import Planner
from andor_runtime.fields.potentials import entries_at, score_labels
from andor_runtime.fields.propagation import Kept
from andor_runtime.fields.solving import Settings, solve
from andor_runtime.inference.factors import FactorTables, Rewarded
from andor_runtime.inference.graphs import Graphs
from andor_runtime.inference.options import Inference
from andor_runtime.inference.pipeline import MAIN, Query
from andor_runtime.inference.walks import Root
from andor_runtime.kernels.frame import Status, address_of
from andor_runtime.threads import MOST_SHARDS


def settings_of(inference: Inference, at_once: int = 1) -> Settings:
    """For each of so many graphs that are solved at once."""
    memory, threads = int(inference.memory), min(inference.threads, MOST_SHARDS) // at_once
    return Settings(inference.name, inference.propagation, inference.budget, memory, memory // at_once, threads)


def _needs_a_tree(query: Query) -> str:
    """What the query asks for, if only a junction tree can give that."""
    if query.result == "marginals" and not query.temperature:
        return "max-marginals"
    if query.result == "best" and query.count != 1:
        return "the k best derivations"
    return "samples" if query.result == "samples" else ""


@dataclass
class FieldStep:
    """Solves the fields of a batch in one workspace. For a walk, it leaves the ways to start in `roots`."""

    graphs: Graphs
    frames: NDArray[Any]
    arenas: dict[str, Floats]
    batch: Batch
    query: Query
    settings: Settings
    roots: list[Root]
    supported: tuple[int, float] = (-1, 0)  # The example whose greatest support was last found, and that.

    def __call__(self, number: int) -> int:
        frame, query = self.frames[number], self.query
        i, values = int(frame["example"]), self.arenas["values" if number == MAIN else "support"]
        planner = self.graphs.planner(self.batch, i, self.settings.memory)
        if query.found is not None and query.result == "plan":
            query.found[i] = outline(planner, self.settings, int(frame["values"]), not query.temperature)
            return Status.DONE
        tables = FactorTables(self.graphs.field, self.batch.layout(i), planner.graph)
        if (fault := tables.fault(values, lambda: self._has_infinity(i))) is not None:
            return Status.BAD_LOSS + fault
        if number == MAIN:
            value = self._answer(planner, tables, frame)
        else:
            value = solve(planner, int(frame["values"]), self.settings, True, False).value
            self.supported = i, value
        frame["result"] = value + frame["offset"]
        return Status.DONE if value > -inf else Status.IMPOSSIBLE

    def _has_infinity(self, i: int) -> bool:
        reals = (column for column in self.batch.columns if column.data.type == "real")
        return any(np.isinf(column.numbers(i)).any() for column in reals)

    def _answer(self, planner: Planner, tables: FactorTables, frame: Any) -> float:
        i, query, scores = int(frame["example"]), self.query, Rewarded(self.arenas["values"])
        if query.result == "usage":  # With signs, uses could cancel. The scores are all 0 or -inf, and stay so.
            for span in tables.spans(scores=False):
                np.abs(scores.values[span], out=scores.values[span])
        if self.supported[0] == i:
            scores = tables.rewarded(scores.values, self.arenas["support"], self.supported[1])
        value, report = (self._exactly if _needs_a_tree(query) else self._solve)(planner, frame, scores)
        bound = value if report.exact else report.bound - scores.bonus
        self.batch.note(i, replace(report, bound=(query.temperature or 1) * (bound + float(frame["offset"]))))
        frame["inexact"] = not report.exact
        return value

    def _root(self, planner: Planner, labels: Ints) -> Root:
        entries_at(planner.graph, labels, slots := np.empty(len(planner.graph.bases), np.int64))
        return Root(
            score_labels(planner.graph, labels, int(self.frames[MAIN]["values"]), 0, 0.0), slots, labels, planner.turns
        )

    def _solve(self, planner: Planner, frame: Any, scores: Rewarded) -> tuple[float, Report]:
        query, values, kept = self.query, int(frame["values"]), None
        if query.kept is not None:
            kept = query.kept.setdefault(int(frame["example"]), Kept()).at(query.temperature)
        answer = solve(
            planner, address_of(scores.values), self.settings, not query.temperature, bool(query.result), kept
        )
        if answer.labels is not None and query.result == "best":
            self.roots[:] = [self._root(planner, answer.labels)]
        elif query.result and answer.value > -inf:
            answer.count(values, int(frame["counts"]), float(frame["weight"]))
        if answer.labels is not None and scores.bonus:  # Taking the bonus off would lose digits.
            return score_labels(planner.graph, answer.labels, values, 0, 0.0), answer.report
        return answer.value - scores.bonus, answer.report

    def _exactly(self, planner: Planner, frame: Any, scores: Rewarded) -> tuple[float, Report]:
        query, rewarded = self.query, address_of(scores.values)
        exact = Exact(planner, rewarded, self.settings, not query.temperature, _needs_a_tree(query))
        if (value := exact.value - scores.bonus) == -inf:
            return value, exact.report
        if query.result == "marginals":
            exact.max_marginals(int(frame["counts"]), value, scores.margin)
        elif query.result == "samples":
            drawn = exact.samples(query.count, query.random(int(frame["example"]), 1))
            self.roots[:] = [self._root(planner, labels) for labels in drawn]
        else:
            least = exact.value - scores.margin
            found = (it for it in exact.best(query.count) if score_labels(planner.graph, it, rewarded, 0, 0.0) > least)
            self.roots[:] = [self._root(planner, labels) for labels in found]
        return value, exact.report
