"""Cuts a batch into shards of equal work, and runs them on a pool of threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Worker = TypeVar("Worker")
Shard = NDArray[np.int64]

_MOST_SHARDS = 64


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_SHARDS, "andor")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its parent's threads.


def shards(examples: Shard, work: NDArray[np.float64], least_work: float) -> list[Shard]:
    """A power of two of runs of the examples. The number of threads plays no part, so that sums over shards
    come out the same for any."""
    ends = np.cumsum(work[examples])
    count = min(_MOST_SHARDS, 2 ** int(np.log2(max(1, ends[-1] / least_work))))
    cuts = np.searchsorted(ends, ends[-1] * np.arange(1, count) / count, side="right")
    return [shard for shard in np.split(examples, cuts) if len(shard)]


def in_waves(
    run: Callable[[Worker, Shard], None], workers: Sequence[Worker], parts: Sequence[Shard]
) -> Iterator[Worker]:
    """Runs one shard on each worker at a time, and yields the workers that did, in the order of the shards."""
    for start in range(0, len(parts), len(workers)):
        wave = list(zip(workers, parts[start:], strict=False))
        others = [_pool().submit(run, *job) for job in wave[1:]]
        try:
            run(*wave[0])
        finally:
            wait(others)  # They write to memory that must outlive them.
        for other in others:
            other.result()
        yield from (worker for worker, _ in wave)
