"""Keeps an `Oracle` going: it compiles the slower steps that an example turns out to need, and makes room."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from andor_runtime.data.batch import Batch
from andor_runtime.errors import NoDerivation
from andor_runtime.inference.engine import Engine
from andor_runtime.inference.options import Inference
from andor_runtime.inference.pipeline import MAIN, Pipeline, Query
from andor_runtime.inference.references import References
from andor_runtime.inference.workspace import bases
from andor_runtime.kernels.driver import Oracle
from andor_runtime.kernels.frame import Status, address_of
from andor_runtime.threads import Shard

_WORK_PER_WEIGHT = 2  # Operations.


class OracleKeeper:
    """The query is on the `examples` of a batch. Of those, the positions in `nearest` have annotations that no
    derivation agrees with. With `references`, it gives the soft maximum less those derivations."""

    def __init__(
        self,
        engine: Engine,
        batch: Batch,
        inference: Inference,
        query: Query,
        examples: Shard,
        nearest: Sequence[int] = (),
        references: References | None = None,
    ) -> None:
        self._engine, self._batch, self._inference = engine, batch, inference
        # Above temperature 0 every entry has a count. Few weights are then quicker to sum in vectors, and go through.
        is_dense = query.temperature and _WORK_PER_WEIGHT * len(engine.store.values) < batch.work[examples].mean()
        self._query = query = replace(query, result=query.result or ("summed" if is_dense else "listing"))
        self._workspace = engine.workspace(batch)
        self._check = engine.aim(self._workspace, query, batch, inference)
        self._references = references
        self._workspace.frames[MAIN]["reference"] = address_of(references.directory) if references else 0
        self._pipelines: list[Pipeline] = []
        self.oracle = Oracle(
            self._workspace.frames,
            np.zeros((0, 0, 4), np.int64),
            np.zeros(0, np.int64),
            np.zeros(len(examples), np.int8),
            batch.rows,
            bases(replace(query, nearest=bool(len(nearest) and query.given))),
            examples,
            float(query.temperature),
            np.zeros(0, np.int32),
            np.zeros(0),
            np.zeros(2, np.int64),
            batch.shelf.absent if batch.shelf else np.zeros(batch.count, bool),
        )
        self._make_room(1 << 12)
        is_far = np.isin(np.arange(len(examples)), nearest)
        for far, pruned in sorted({*zip(is_far.tolist(), batch.is_pruned[examples].tolist(), strict=True)}):
            pipeline = engine.pipeline(query.for_unreachable() if far else query, pruned)
            variant = self._variant(pipeline._replace(less_reference=references is not None))
            self.oracle.variants[(is_far == far) & (batch.is_pruned[examples] == pruned)] = variant

    def _make_room(self, room: int) -> None:
        slots, credits = np.zeros(room + 1, np.int32), np.zeros(room + 1)
        main = self.oracle.frames[MAIN]
        main["slots"], main["credits"], main["room"] = address_of(slots), address_of(credits), room
        self.oracle = self.oracle._replace(slots=slots, credits=credits)

    def _variant(self, pipeline: Pipeline) -> int:
        if pipeline not in self._pipelines:
            self._pipelines.append(pipeline)
            each = [self._engine.steps(known) for known in self._pipelines]
            lengths = np.array(list(map(len, each)))
            steps = np.stack([np.pad(own, [(0, lengths.max() - len(own)), (0, 0)]) for own in each])
            self.oracle = self.oracle._replace(steps=steps, lengths=lengths)
        return self._pipelines.index(pipeline)

    def allow_again(self) -> None:
        """Lets `ask_again` work, where it can: on the best of all derivations, with no field and no beam."""
        is_whole = self._batch.beams is None and not self._engine.signature.field
        if is_whole and not (self._query.temperature or self._query.given):
            variant = self._variant(self._pipelines[0]._replace(again=True))
            self.oracle = self.oracle._replace(again=variant)

    def stop(self) -> None:
        self._workspace.stop()

    def recover(self, is_stuck: bool = False) -> None:
        """Removes what stopped the oracle, if anything did, or raises the error that it stands for. If the caller
        `is_stuck` where it last was, it needs the examples that were loaded then as well."""
        k, status = self.oracle.trouble.tolist()
        self.oracle.trouble[:] = 0
        self._check()
        if status == Status.ABSENT and self._batch.shelf:
            self._batch.shelf.hold([int(self.oracle.examples[k])], is_stuck)
        elif status == Status.NO_ROOM:
            self._make_room(2 * int(self.oracle.frames[MAIN]["listed"]))
        elif status:
            example, pipeline = self.oracle.examples[k : k + 1], self._pipelines[self.oracle.variants[k]]
            if status == Status.IMPOSSIBLE:
                raise NoDerivation(f"example {example[0]} has no derivation at the present weights")
            self._engine.raise_errors(self._batch, status, example, pipeline, self._inference)
            if status == Status.NO_RECORDS:
                self._check = self._engine.aim(self._workspace, self._query, self._batch, self._inference)
            variant = self._variant(pipeline.after(status))
            self.oracle.variants[k] = variant
