"""Runs on a Dask cluster. Each worker keeps a part of the examples, and only weights and gradients travel.

The parts are tasks like any other, so Dask itself makes one again if its worker is lost.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from andor_runtime.data.annotations import Annotations, as_annotations
from andor_runtime.data.batch import Batch
from andor_runtime.data.bindings import Bindings
from andor_runtime.data.inputs import Column, as_batch, length, part_of
from andor_runtime.data.weights import Block, Floats, WeightStore
from andor_runtime.errors import Error, counting_from
from andor_runtime.generated import Generated
from andor_runtime.inference.engine import Engine, Job
from andor_runtime.inference.options import Inference
from andor_runtime.inference.pipeline import Query
from andor_runtime.inference.queries import Queries
from andor_runtime.kernels.frame import FIRST_CELL
from andor_runtime.threads import Shard, Tally

_KEPT = Annotations(np.zeros(0, np.int32), np.full(1, -1, np.int32))  # Stands for those that a worker has already.


def _workers(client: Any) -> dict[str, int]:
    """Their addresses, and how many threads each has."""
    if not hasattr(client, "nthreads"):
        raise TypeError(f"`client` must be a dask.distributed.Client, from andor's extra 'dask'; not {client!r}")
    while not (threads := client.nthreads()):
        client.submit(int, pure=False).result()  # An adaptive cluster starts a worker only for a task.
    return dict(sorted(threads.items()))


def _spans(count: int, threads: Sequence[int]) -> list[tuple[int, int]]:
    """Each worker's share of so many things."""
    return list(pairwise(np.rint(np.cumsum([0, *threads]) * count / sum(threads)).astype(int).tolist()))


@contextmanager
def _sending() -> Iterator[None]:
    """Dask would advise scattering large arguments, but what is scattered is lost with its worker."""
    import dask

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):
        yield


def _submit_near(client: Any, address: str, name: str, task: Callable[[], Any]) -> Any:
    with _sending():
        key = f"andor-{name}-{np.random.default_rng().bytes(16).hex()}"
        return client.submit(task, key=key, workers=[address], allow_other_workers=True)


def _predict(model: Any, first: int, threads: int, *arguments: Any) -> tuple[list[Any], list[Any]]:
    model.inference = replace(model.inference, threads=threads)
    try:
        return model.predict(*arguments), model.reports
    except Error as error:
        raise counting_from(first, error) from None


def predict_on(client: Any, model: Any, X: Any, given: Any, decision: str) -> tuple[list[Any], list[Any]]:
    """The predictions, and their reports. The workers read the examples too, which is often most of the work."""
    examples, workers, futures = as_batch(X, "X"), _workers(client), []
    given = None if given is None else as_annotations(given, length(examples), "given")
    for (address, threads), (a, b) in zip(workers.items(), _spans(length(examples), [*workers.values()]), strict=True):
        task = partial(_predict, model, a, threads, part_of(examples, a, b), given and given[a:b], decision)
        futures.append(_submit_near(client, address, "predict", task))
    answers = [future.result() for future in futures]
    return [it for own, _ in answers for it in own], [it for _, own in answers for it in own]


@dataclass
class _Part:
    """The examples from `first` on. It travels as data, and builds its engine where it lands."""

    module: Generated
    bindings: dict[str, Any]
    blocks: dict[str, Block]
    columns: list[Column]
    given: Annotations | None
    inference: Inference
    first: int
    count: int

    @cached_property
    def _built(self) -> tuple[Engine, Batch]:
        engine = Engine(self.module, WeightStore(Bindings(self.module.signature, **self.bindings), self.blocks))
        return engine, engine.batch(self.columns, self.count, self.inference)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_built"}

    def __sizeof__(self) -> int:
        """Dask moves tasks to where their largest inputs are."""
        return sum(c.entries.nbytes + (c.features.ids.nbytes if c.features else 0) for c in self.columns)

    def __call__(self) -> _Part:
        return self

    def run(self, job: Job, weights: Floats, records: int) -> tuple[Any, ...]:
        (engine, batch), query = self._built, job.query
        engine.store.values[:], engine.records = weights, records
        given, truth = (self.given if it and (it.sets[:1] < 0).any() else it for it in (query.given, query.truth))
        job = job._replace(query=replace(query, given=given, truth=truth))
        values, statuses = np.zeros(self.count), np.zeros(self.count, np.int32)
        try:
            tally = engine.run_shards(batch, job, values, statuses)
        except Error as error:
            raise counting_from(self.first, error) from None
        return values, statuses, tally.subtotals, batch.reports, batch.was_pruned


class Cluster:
    """Takes over the passes of one batch, by the same shards as an engine would make."""

    def __init__(self, client: Any, queries: Queries) -> None:
        engine, batch = queries.engine, queries.batch
        if batch.shelf:
            raise ValueError("lazy examples stay in this process, so they cannot go to a cluster; give a list")
        # The batch holds this. A reference back would keep the parts on the workers until a garbage collection.
        self._client, self._engine, self._rows, self._given = client, engine, batch.rows, queries.given
        self._ends, workers = [0, *engine.cuts(batch), batch.count], _workers(client)
        own = engine.bindings
        # Features have been looked up, so a vocabulary's length is enough.
        members = {name: range(len(it)) if name in own.vocabularies else it for name, it in own.members.items()}
        model = (
            engine.module,
            {"members": members, "shapes": own.shapes, "constants": own.constants},
            engine.store.blocks(),
        )
        self._parts: list[tuple[slice, slice, int, Any]] = []
        for (address, threads), (a, b) in zip(
            workers.items(), _spans(len(self._ends) - 1, [*workers.values()]), strict=True
        ):
            if a < b:
                own_examples = slice(start := self._ends[a], stop := self._ends[b])
                columns = [column.part(start, stop) for column in batch.columns]
                part = _Part(
                    *model, columns, self._cut(self._given, own_examples), queries.inference, start, stop - start
                )
                self._parts.append((slice(a, b), own_examples, threads, _submit_near(client, address, "part", part)))

    def _cut(self, annotations: Annotations | None, examples: slice) -> Annotations | None:
        start, stop = self._rows[[examples.start, examples.stop], FIRST_CELL]
        return annotations and Annotations(annotations.codes[start:stop], annotations.sets)

    def takes(self, query: Query) -> bool:
        if query.kept is not None:
            self.warn("'blended' keeps messages between its passes")
        return query.result in ("", "gradient") and query.kept is None

    @staticmethod
    def warn(reason: str) -> None:
        advice = "'lbfgs' and andor.CuttingPlane(cached=False) use the cluster"
        warnings.warn(f"{reason}, so it runs on this machine; {advice}", stacklevel=2)

    def _for_part(self, query: Query, examples: slice) -> Query:
        given, truth = (
            _KEPT if it and it is self._given else self._cut(it, examples) for it in (query.given, query.truth)
        )
        factors = None if query.weights is None else query.weights[examples]
        return replace(query, given=given, truth=truth, weights=factors, into=None)

    def run_shards(self, batch: Batch, job: Job, values: Floats, statuses: Any) -> Tally:
        futures, tally, engine = [], Tally(), self._engine
        with _sending():
            for shards, examples, threads, part in self._parts:
                own: list[Shard] = [shard - examples.start for shard in job.shards[shards]]
                inference = replace(job.inference, threads=threads)
                its = Job(self._for_part(job.query, examples), job.pipeline, inference, own, shards.start)
                task = partial(_Part.run, job=its, weights=engine.store.values, records=engine.records)
                futures.append(self._client.submit(task, part, pure=False))
        for (shards, examples, *_), answer in zip(self._parts, self._client.gather(futures), strict=True):
            done = np.concatenate(job.shards[shards])
            values[done], statuses[done] = (it[done - examples.start] for it in answer[:2])
            for subtotal in answer[2]:
                tally.add(subtotal, is_lent=True)  # It may be read-only.
            for i, report in answer[3].items():
                batch.note(examples.start + i, report)
            batch.was_pruned[examples] |= answer[4]
        return tally
