"""The step of a query that solves an example's field. It runs in the interpreter, between the grammar's kernels, and
the solvers that it calls let other threads run."""

from dataclasses import replace
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.batch import Batch
from andor_runtime.data.layout import address_of, stored_shape
from andor_runtime.errors import Error
from andor_runtime.fields.explaining import outline
from andor_runtime.fields.graph import Floats
from andor_runtime.fields.planning import Planner
from andor_runtime.fields.potentials import largest, score_labels
from andor_runtime.fields.propagation import Kept
from andor_runtime.fields.solving import Answer, Settings, solve
from andor_runtime.inference.graphs import Graphs
from andor_runtime.inference.options import Inference
from andor_runtime.inference.pipeline import MAIN, Query
from andor_runtime.kernels.frame import Status
from andor_runtime.kernels.jit import callback

_NEGLIGIBLE = 50.0  # A score this far below the best adds nothing to a sum of doubles.


def settings_of(inference: Inference) -> Settings:
    memory = int(inference.memory)
    return Settings(inference.name, inference.propagation, inference.budget, memory, memory // inference.threads)


class FieldStep:
    """Solves the fields of a batch in one workspace. What it raises is kept for `check`, as compiled code is between
    it and its caller."""

    def __init__(
        self,
        graphs: Graphs,
        frames: NDArray[Any],
        arenas: dict[str, Floats],
        batch: Batch,
        query: Query,
        inference: Inference,
    ) -> None:
        self._graphs, self._frames, self._arenas, self._batch, self._query = graphs, frames, arenas, batch, query
        self._settings = settings_of(inference)
        self._supported: tuple[int, float] | None = None  # The example whose greatest support was just found, and that.
        self._failure: BaseException | None = None

    def attach(self) -> list[object]:
        """Makes the frames call this step, for as long as the result is kept."""
        made = [callback(partial(self._run, number)) for number in range(len(self._frames))]
        self._frames["solver"] = [address for address, _ in made]
        return [kept for _, kept in made]

    def check(self, _: object) -> None:
        if self._failure:
            raise self._failure

    def _run(self, number: int) -> None:
        frame = self._frames[number]
        try:
            if self._failure is None:
                frame["status"] = self._solve(frame, number == MAIN)
        except BaseException as error:
            self._failure = type(error)(f"example {frame['example']}: {error}") if isinstance(error, Error) else error

    def _solve(self, frame: Any, is_main: bool) -> int:
        i, query, values = int(frame["example"]), self._query, int(frame["values"])
        planner = self._graphs.planner(self._batch, i, self._settings.memory)
        if query.plans is not None:
            query.plans[i] = outline(planner, self._settings, values, not query.temperature)
            return Status.DONE
        if not is_main:
            answer = solve(planner, values, self._settings, True, False)
            self._supported = i, answer.value
        else:
            if query.result == "usage":  # With signs, uses could cancel. The scores are all 0 or -inf, and stay so.
                for table in self._tables(i, "values", scores=False):
                    np.abs(table, out=table)
            kept = None if query.kept is None else query.kept.setdefault(i, Kept()).at(query.temperature)
            is_hard, is_counted = not query.temperature, bool(query.result)
            if self._supported and self._supported[0] == i:
                answer = self._solve_nearest(planner, *self._supported, is_hard, is_counted, kept)
            else:
                answer = solve(planner, values, self._settings, is_hard, is_counted, kept)
            report, scale = answer.report, query.temperature or 1
            frame["inexact"] = not report.exact
            self._batch.note(i, replace(report, bound=scale * (report.bound + float(frame["offset"]))))
            if is_counted and answer.value > -inf:
                answer.count(values, int(frame["counts"]), float(frame["weight"]))
        frame["result"] = answer.value + frame["offset"]
        return Status.DONE if answer.value > -inf else Status.IMPOSSIBLE

    def _tables(self, i: int, arena: str, scores: bool) -> list[Floats]:
        """The tables that the factors read: those of scores, or else those that multiply them."""
        layout, found = self._batch.layout(i), set[int | None]()
        assert layout.signature.field is not None
        for family in layout.signature.field.families:
            found.add(family.gain if family.learns_gain == scores else family.table)
        tables = []
        for number in sorted(number for number in found if number is not None):
            length = prod(stored_shape(layout.signature.arrays[number], layout.boxes[number]))
            tables.append(self._arenas[arena][layout.offsets[number] :][:length])
        return tables

    def _solve_nearest(
        self, planner: Planner, i: int, most: float, is_hard: bool, is_counted: bool, kept: Kept | None
    ) -> Answer:
        """Over just the derivations of the greatest support: those that set every annotated cell, or have the least
        loss. Support gets a reward so great that the others add nothing to the sum, which is then taken off again."""
        values = self._arenas["values"]
        scores, supports = self._tables(i, "values", True), self._tables(i, "support", True)

        levels = np.unique(np.concatenate([np.zeros(1), *(table[np.isfinite(table)] for table in supports)]).round(9))
        step = 1.0 if (levels == levels.round()).all() else np.diff(levels).min() / 16
        gain = max([1, *map(largest, self._tables(i, "values", False))])
        spread = 2 * len(planner.graph.bases) * gain * max(map(largest, scores), default=0)
        reward = 2.0 ** np.ceil(np.log2((spread + np.log(planner.graph.sizes).sum() + _NEGLIGIBLE) / step))
        rewarded = values.copy()
        for own, support in zip(scores, supports, strict=True):
            start = (address_of(own) - address_of(values)) // 8
            with np.errstate(invalid="ignore"):  # Padding holds anything.
                rewarded[start : start + len(own)] += reward * support
        answer = solve(planner, address_of(rewarded), self._settings, is_hard, is_counted, kept)
        if answer.value > -inf:
            slack = answer.report.bound - answer.value
            answer.value -= reward * most
            if answer.labels is not None:
                answer.value = score_labels(planner.graph, answer.labels, address_of(values), 0, 0.0)
            answer.report = replace(answer.report, bound=answer.value + slack)
        return answer
