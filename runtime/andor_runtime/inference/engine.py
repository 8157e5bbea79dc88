"""Runs a query on a batch: on threads, and again with more care for the examples that need it."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.arrays import check_constants
from andor_runtime.data.batch import Batch
from andor_runtime.data.inputs import Column
from andor_runtime.data.layout import Layout
from andor_runtime.data.weights import Floats, WeightStore
from andor_runtime.errors import DataError, TooLarge, in_units
from andor_runtime.generated import Generated
from andor_runtime.inference.beams import Pool
from andor_runtime.inference.budget import is_over_budget, prune
from andor_runtime.inference.callbacks import Callbacks, Step
from andor_runtime.inference.faults import fault, raise_first_fault, set_twice
from andor_runtime.inference.options import Inference
from andor_runtime.inference.pairs import is_worth_pairing
from andor_runtime.inference.pipeline import Pipeline, Query, compose
from andor_runtime.inference.repeats import probes
from andor_runtime.inference.workspace import Workspace, bases
from andor_runtime.kernels.driver import Pairing, drive, drive_pairs
from andor_runtime.kernels.frame import MOST_WIDENED, Status, address_of
from andor_runtime.threads import Shard, Subtotal, Tally, cuts, together

if TYPE_CHECKING:
    from andor_runtime.inference.graphs import Graphs

_LEAST_WORK = 5e6  # Operations in a shard: enough to hide the cost of handing it to a thread.
_WORK_PER_WEIGHT = 50  # And in a shard with a gradient, enough to hide the cost of adding that up.
_SPARSE = 25  # Entries of a dense table that take as long as one of a list.
_FIRST_RECORDS = 1 << 20  # Memory that is never touched costs nothing, and running out costs a pass.
_MOST_KEPT = 1 << 26  # Bytes in each arena of a workspace that is kept for the next query.
_UNWEIGHTED = np.zeros(0)


class Job(NamedTuple):
    """One try at a query, on shards that are numbered from `first`."""

    query: Query
    pipeline: Pipeline
    inference: Inference
    shards: Sequence[Shard]
    first: int = 0


class Engine:
    """Inference with one store of weights. Several threads may use it at once."""

    def __init__(self, module: Generated, store: WeightStore) -> None:
        self.module, self.store, self.bindings = module, store, store.bindings
        self.signature = module.signature
        check_constants(self.bindings)
        self._settings = module.settings(self.bindings.sizes)
        self._steps: dict[Pipeline, NDArray[np.int64]] = {}
        self._layouts: dict[Hashable, Layout] = {}
        self._idle: list[Workspace] = []
        self.records = _FIRST_RECORDS
        self._may_repeat = any(output.may_repeat for output in self.signature.outputs)

    def batch(self, columns: Sequence[Column], count: int, inference: Inference) -> Batch:
        batch = Batch(columns, count, self.bindings, self._layouts)
        if inference.beam is not None or any(is_over_budget(layout, inference) for layout in batch.layouts):
            prune(batch, inference)
        return batch

    @cached_property
    def graphs(self) -> Graphs:
        from andor_runtime.inference.graphs import Graphs  # A grammar with no field never waits for these imports.

        assert self.signature.field is not None
        steps = partial(self.module.kernel, "graph", self._settings)
        return Graphs(self.signature.field, steps, address_of(self.store.directory))

    def aim(
        self, workspace: Workspace, query: Query, batch: Batch, inference: Inference, at_once: int = 1
    ) -> Callable[[], None]:
        """Sets one of `at_once` workspaces up for a query. The result must be kept meanwhile, and called afterwards."""
        workspace.aim(query, batch)
        if batch.beams is not None:
            workspace.aim_beams(query, batch, self._room(batch, inference))
        steps: dict[str, Step] = {}
        roots: list[Any] = []
        if self.signature.field:
            from andor_runtime.inference.fieldstep import FieldStep, settings_of

            steps["solver"] = FieldStep(
                self.graphs, workspace.frames, workspace.arenas, batch, query, settings_of(inference, at_once), roots
            )
        if query.result in ("best", "samples"):
            from andor_runtime.inference.walkstep import WalkStep

            def terms(is_pruned: bool) -> list[int]:
                name = "terms" + "_pruned" * is_pruned + "_counted" * query.pipeline.is_counted(self.signature)
                return self.module.kernel(name, self._settings)

            steps["walker"] = WalkStep(workspace.frames, batch, query, terms, roots)
        return Callbacks(workspace.frames, steps) if steps else lambda: None

    def check_memory(self, batch: Batch, inference: Inference) -> int:
        """How many threads the batch's largest example leaves room for."""
        largest = batch.most.bytes
        lists = 0 if batch.beams is None else Pool.bytes(self._room(batch, inference))
        if largest > inference.memory:
            i = next(i for i in range(batch.count) if batch.layout(i).bytes == largest)
            raise TooLarge(
                f"example {i} needs {in_units(largest)} for its tables, and the limit is {in_units(inference.memory)};"
                " `explain` shows which rule is costly, and `Inference(memory=…)` sets the limit"
            )
        return max(1, int(min(inference.threads, inference.memory // max(1, largest + lists))))

    def steps(self, pipeline: Pipeline) -> NDArray[np.int64]:
        if pipeline not in self._steps:
            self._steps[pipeline] = compose(pipeline, self.module, self._settings)
        return self._steps[pipeline]

    def pipeline(self, query: Query, is_pruned: bool = False) -> Pipeline:
        """Sparse kernels give the same answers, so the present weights need only decide which are the quicker."""
        if is_pruned:
            return query.pipeline._replace(pruned=True, guided=query.is_guided, widened=MOST_WIDENED * query.is_whole)
        if not self.signature.rule_tables:
            return query.pipeline
        largest = [max(map(self.store.occupancy, names)) for names in self.signature.rule_tables]
        is_sparse = sum(_SPARSE * possible - entries for entries, possible in largest) < 0
        return query.pipeline._replace(sparse=True) if is_sparse else query.pipeline

    def run(self, batch: Batch, query: Query, inference: Inference, examples: Shard | None = None) -> Floats:
        """Each example's soft maximum: -inf if it has no derivation, or is not among `examples`."""
        if self._may_repeat and not batch.is_probed and query.result != "plan":
            batch.is_probed = True
            for given, having in probes(batch):
                self.run(batch, Query(0, given, flat=True), inference, having)
        (values := np.empty(batch.count)).fill(-inf)
        examples = np.arange(batch.count) if examples is None else examples
        if batch.beams is None:
            waiting = [(self.pipeline(query), examples)]
        else:
            waiting = [(self.pipeline(query, it), examples[batch.is_pruned[examples] == it]) for it in (False, True)]
        while waiting:
            pipeline, examples = waiting.pop()
            for portion in batch.portions(examples):
                statuses = self._drive(batch, query, pipeline, portion, inference, values)
                if not np.count_nonzero(statuses):
                    continue
                for status in np.unique(statuses[statuses > Status.IMPOSSIBLE]).tolist():
                    stopped = np.flatnonzero(statuses == status)
                    self.raise_errors(batch, status, stopped, pipeline, inference)
                    waiting.append((pipeline.after(status), stopped))
        return values if query.temperature in (0, 1) or query.result == "entropy" else values * query.temperature

    def raise_errors(self, batch: Batch, status: int, stopped: Shard, pipeline: Pipeline, inference: Inference) -> None:
        """Raises, unless the examples that stopped with this status only need slower steps."""
        if status == Status.FAILED:  # With no exception kept, the interpreter was stopped before it could start.
            raise KeyboardInterrupt
        if status == Status.NO_RECORDS:
            self._more_records(batch, stopped[0], inference)
        if status == Status.SET_TWICE:
            raise set_twice(self.signature, stopped[0])
        if status >= Status.BAD_LOSS:
            raise fault(batch, stopped[0], status - Status.BAD_LOSS)
        if status == Status.SUSPECT:
            if pipeline.careful:
                raise DataError(f"example {stopped[0]}: a score overflows at this temperature")
            raise_first_fault(batch, stopped, lambda query, among: self.run(batch, query, inference, among))

    def _room(self, batch: Batch, inference: Inference) -> int:
        """How many records a thread's pool has."""
        left = inference.memory - max(layout.bytes for layout in batch.layouts if layout.is_pruned)
        return int(max(0, min(self.records, left // Pool.bytes(1))))

    def _more_records(self, batch: Batch, i: int, inference: Inference) -> None:
        if self.records > self._room(batch, inference):
            raise TooLarge(
                f"example {i} needs more than the limit of {in_units(inference.memory)} for the states that the beam"
                " keeps; `Inference(beam=…)` narrows it, and `Inference(memory=…)` sets the limit"
            )
        self.records *= 4

    def workspace(self, batch: Batch) -> Workspace:
        _, doubles, entries = batch.most
        try:
            idle = self._idle.pop()
        except IndexError:
            return Workspace(self.store, doubles, entries)
        fits = doubles <= idle.doubles and entries <= idle.entries
        return idle if fits else Workspace(self.store, max(doubles, idle.doubles), max(entries, idle.entries))

    def cuts(self, batch: Batch, examples: Any = slice(None)) -> list[int]:
        """Between the shards of a gradient."""
        return cuts(batch.work[examples], _LEAST_WORK + _WORK_PER_WEIGHT * len(self.store.values))

    def _shards(self, batch: Batch, examples: Shard, is_fixed: bool, threads: int) -> list[Shard]:
        """`is_fixed` if each example must be in the same shard, whichever others are asked for."""
        if batch.count == 1 or batch.total_work < 2 * _LEAST_WORK or not (is_fixed or threads > 1):
            return [examples]
        if is_fixed and not batch.shelf:
            at = self.cuts(batch)
            ends = [0, *np.searchsorted(examples := np.sort(examples, kind="stable"), at).tolist(), None]
            return [examples[start:stop] for start, stop in pairwise(ends)]
        return np.split(examples, self.cuts(batch, examples) if is_fixed else cuts(batch.work[examples], _LEAST_WORK))

    def _drive(
        self, batch: Batch, query: Query, pipeline: Pipeline, examples: Shard, inference: Inference, values: Floats
    ) -> NDArray[np.int32]:
        statuses = np.zeros(batch.count, np.int32)
        if len(examples):
            is_remote = batch.cluster is not None and batch.cluster.takes(query)
            shards = self._shards(batch, examples, pipeline.sums or is_remote, inference.threads)
            job = Job(query, pipeline, inference, shards)
            for subtotal in (batch.cluster if is_remote else self).run_shards(batch, job, values, statuses).subtotals:
                np.add(query.into, subtotal.sum, out=query.into)  # type: ignore[arg-type]
        return statuses

    def run_shards(self, batch: Batch, job: Job, values: Floats, statuses: NDArray[np.int32]) -> Tally:
        query, pipeline, inference, shards, first = job
        workers = [self.workspace(batch) for _ in shards[: self.check_memory(batch, inference)]]
        checks = [self.aim(worker, query, batch, inference, len(workers)) for worker in workers]
        weights = _UNWEIGHTED if query.weights is None else query.weights
        steps, before, after = self.steps(pipeline), (batch.rows, bases(query)), (weights, values, statuses)
        is_paired = [is_worth_pairing(batch, pipeline, shard, inference.memory) for shard in shards]
        paired_steps = self.steps(pipeline._replace(paired=True)) if any(is_paired) else steps

        def run(k: int) -> Tally:
            """Each thread has one run of shards, so it waits for no other, and adds up its own gradients."""
            worker, tally = workers[k], Tally()
            for number in range(len(shards) * k // len(workers), len(shards) * (k + 1) // len(workers)):
                shard = shards[number]
                if is_paired[number]:
                    worker.aim_partner(query, batch)
                    pairing = Pairing(paired_steps, batch.kind_numbers, np.full(len(batch.layouts), -1))
                    drive_pairs(worker.frames, pairing, *before, shard, *after)
                    shard = shard[statuses[shard] == Status.ALONE]
                drive(worker.frames, steps, *before, shard, *after)
                checks[k]()
                if pipeline.sums:
                    tally.add(Subtotal(first + number, 1, worker.gradient), is_lent=True)
                    worker.gradient.fill(0)
            return tally

        def stop() -> None:
            for worker in workers:
                worker.stop()

        calls, work = [partial(run, k) for k in range(len(workers))], max(map(batch.work_of, shards))
        tally, *others = together(calls, work, stop, self, batch, batch.bound, query, checks)
        for other in others:
            for subtotal in other.subtotals:
                tally.add(subtotal)
        self._idle += [worker for worker in workers if max(8 * worker.doubles, worker.list_bytes) <= _MOST_KEPT]
        return tally
