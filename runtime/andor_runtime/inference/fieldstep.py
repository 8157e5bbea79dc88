"""The step of a query that solves an example's field. It runs in the interpreter, between the grammar's kernels, and
the solvers that it calls let other threads run."""

from dataclasses import replace
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.batch import Batch
from andor_runtime.data.layout import Layout, address_of, stored_shape
from andor_runtime.fields.exact import Exact
from andor_runtime.fields.explaining import outline
from andor_runtime.fields.graph import Floats, Ints
from andor_runtime.fields.options import Report
from andor_runtime.fields.planning import Planner
from andor_runtime.fields.potentials import entries_at, largest, score_labels
from andor_runtime.fields.propagation import Kept
from andor_runtime.fields.solving import Settings, solve
from andor_runtime.inference.graphs import Graphs
from andor_runtime.inference.options import Inference
from andor_runtime.inference.pipeline import MAIN, Query
from andor_runtime.inference.walks import Root
from andor_runtime.kernels.frame import Status

_NEED_A_TREE = {"best": "the k best derivations", "samples": "samples"}
_NEGLIGIBLE = 50.0  # A score this far below the best adds nothing to a sum of doubles.


def settings_of(inference: Inference) -> Settings:
    memory = int(inference.memory)
    return Settings(inference.name, inference.propagation, inference.budget, memory, memory // inference.threads)


class Reward(NamedTuple):
    """Scores at the address `values` in which support is rewarded. The derivations of the greatest support get `bonus`,
    and all others are at least `margin` below the best of those."""

    values: int
    bonus: float = 0.0
    margin: float = inf
    kept: Floats | None = None


class FieldStep:
    """Solves the fields of a batch in one workspace. For a walk, it leaves the ways to start in `roots`."""

    def __init__(
        self,
        graphs: Graphs,
        frames: NDArray[Any],
        arenas: dict[str, Floats],
        batch: Batch,
        query: Query,
        inference: Inference,
        roots: list[Root],
    ) -> None:
        self._graphs, self._frames, self._arenas, self._batch, self._query = graphs, frames, arenas, batch, query
        self._settings, self._roots = settings_of(inference), roots
        self._supported: tuple[int, float] | None = None  # The example whose greatest support was just found, and that.

    def __call__(self, number: int) -> int:
        frame, query = self._frames[number], self._query
        i, values = int(frame["example"]), int(frame["values"])
        planner = self._graphs.planner(self._batch, i, self._settings.memory)
        if query.found is not None and query.result == "plan":
            query.found[i] = outline(planner, self._settings, values, not query.temperature)
            self._supported = None
            return Status.DONE
        if (fault := self._fault(planner, i, "values" if number == MAIN else "support")) is not None:
            return Status.BAD_LOSS + fault
        if number != MAIN:
            value = solve(planner, values, self._settings, True, False).value
            self._supported = i, value
        else:
            if query.result == "usage":  # With signs, uses could cancel. The scores are all 0 or -inf, and stay so.
                for table in self._tables(i, "values", scores=False):
                    np.abs(table, out=table)
            is_counted = self._supported is not None and self._supported[0] == i
            reward = self._reward(planner, *self._supported) if self._supported and is_counted else Reward(values)
            what = _NEED_A_TREE.get(query.result, "") if query.count != 1 or query.result == "samples" else ""
            what = "max-marginals" if query.result == "marginals" and not query.temperature else what
            value, report = self._exactly(planner, frame, reward, what) if what else self._solve(planner, frame, reward)
            frame["inexact"], bound = (
                not report.exact,
                value + (report.bound - value - reward.bonus if not report.exact else 0),
            )
            self._batch.note(i, replace(report, bound=(query.temperature or 1) * (bound + float(frame["offset"]))))
        frame["result"] = value + frame["offset"]
        return Status.DONE if value > -inf else Status.IMPOSSIBLE

    def _fault(self, planner: Planner, i: int, arena: str) -> int | None:
        """Looks for a factor whose score is multiplied by a number that is not finite."""
        layout, graph = self._batch.layout(i), planner.graph
        assert layout.signature.field is not None
        for family in layout.signature.field.families:
            if family.fault is not None and family.gain is not None:
                number = family.table if family.learns_gain else family.gain
                if not np.isfinite(table := self._table(layout, arena, number)).all():
                    used = (graph.bases if family.learns_gain else graph.gains) - layout.offsets[number]
                    used = used[(used >= 0) & (used < len(table))]
                    if len(used) and (family.learns_gain or not np.isfinite(table[used]).all()):
                        return family.fault
        return None

    def _table(self, layout: Layout, arena: str, number: int) -> Floats:
        length = prod(stored_shape(layout.signature.arrays[number], layout.boxes[number]))
        return self._arenas[arena][layout.offsets[number] :][:length]

    def _root(self, planner: Planner, labels: Ints) -> Root:
        entries_at(planner.graph, labels, slots := np.empty(len(planner.graph.bases), np.int64))
        return Root(score_labels(planner.graph, labels, int(self._frames[MAIN]["values"]), 0, 0.0), slots, labels)

    def _solve(self, planner: Planner, frame: Any, reward: Reward) -> tuple[float, Report]:
        query, values = self._query, int(frame["values"])
        kept = (
            None if query.kept is None else query.kept.setdefault(int(frame["example"]), Kept()).at(query.temperature)
        )
        answer = solve(planner, reward.values, self._settings, not query.temperature, bool(query.result), kept)
        if answer.labels is not None and query.result == "best":
            self._roots[:] = [self._root(planner, answer.labels)]
        elif query.result and answer.value > -inf:
            answer.count(values, int(frame["counts"]), float(frame["weight"]))
        if answer.labels is not None and reward.bonus:
            return score_labels(planner.graph, answer.labels, values, 0, 0.0), answer.report
        return answer.value - reward.bonus, answer.report

    def _exactly(self, planner: Planner, frame: Any, reward: Reward, what: str) -> tuple[float, Report]:
        query = self._query
        exact = Exact(planner, reward.values, self._settings, not query.temperature, what)
        if (value := exact.value - reward.bonus) == -inf:
            return value, exact.report
        if query.result == "marginals":
            exact.max_marginals(int(frame["counts"]), value, reward.margin)
        elif query.result == "samples":
            drawn = exact.samples(query.count, query.random(int(frame["example"]), 1))
            self._roots[:] = [self._root(planner, labels) for labels in drawn]
        else:
            least, graph = exact.value - reward.margin, planner.graph
            found = (it for it in exact.best(query.count) if score_labels(graph, it, reward.values, 0, 0.0) > least)
            self._roots[:] = [self._root(planner, labels) for labels in found]
        return value, exact.report

    def _tables(self, i: int, arena: str, scores: bool) -> list[Floats]:
        """The tables that the factors read: those of scores, or else those that multiply them."""
        layout, found = self._batch.layout(i), set[int | None]()
        assert layout.signature.field is not None
        for family in layout.signature.field.families:
            found.add(family.gain if family.learns_gain == scores else family.table)
        return [
            self._table(layout, arena, number) for number in sorted(number for number in found if number is not None)
        ]

    def _reward(self, planner: Planner, i: int, most: float) -> Reward:
        """To keep to the derivations that set every annotated cell, or have the least loss, support gets a reward so
        great that the others add nothing to a sum."""
        values = self._arenas["values"]
        scores, supports = self._tables(i, "values", True), self._tables(i, "support", True)

        levels = np.unique(np.concatenate([np.zeros(1), *(table[np.isfinite(table)] for table in supports)]).round(9))
        step = 1.0 if (levels == levels.round()).all() else np.diff(levels).min() / 16
        gain = max([1, *map(largest, self._tables(i, "values", False))])
        spread = 2 * len(planner.graph.bases) * gain * max(map(largest, scores), default=0)
        reward = 2.0 ** np.ceil(np.log2(2 * (spread + np.log(planner.graph.sizes).sum() + _NEGLIGIBLE) / step))
        rewarded = values.copy()
        for own, support in zip(scores, supports, strict=True):
            start = (address_of(own) - address_of(values)) // 8
            with np.errstate(invalid="ignore"):  # Padding holds anything.
                rewarded[start : start + len(own)] += reward * support
        return Reward(address_of(rewarded), reward * most, reward * step / 2, rewarded)
