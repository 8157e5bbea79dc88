"""Cuts work into shards of equal work, runs them on a pool of threads, and adds up their gradients.

Neither the cuts nor the order of the sums depend on the number of threads or machines, and so no result does.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Shard = NDArray[np.int64]
type Vector = NDArray[np.float64]

MOST_SHARDS = 64  # And so threads.
_BRIEF = 3e7  # Operations. Handing more to another thread costs nothing beside them.
_GLANCE = 0.2  # Seconds. On Windows, Ctrl-C does not end a wait.
_abandoned: dict[Future[Any], object] = {}


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_SHARDS, "andor")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandoned.clear)
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its parent's threads.


def cuts(work: Vector, least_work: float) -> list[int]:
    """Where to cut examples into a power of two of runs."""
    if (total := work.sum()) < 2 * least_work:
        return []
    count = min(MOST_SHARDS, 2 ** int(np.log2(total / least_work)))
    found: list[int] = np.searchsorted(np.cumsum(work), total * np.arange(1, count) / count, side="right").tolist()
    return found


def together[Result](
    calls: Sequence[Callable[[], Result]], work: float, stop: Callable[[], None], *kept: object
) -> list[Result]:
    """Makes the calls at once. Compiled code does not notice Ctrl-C, so this thread takes none if the most `work` that
    they do there at a stretch is long. If it is interrupted, it tells them to `stop`, and does not wait. What is `kept`
    owns memory that they use, and so lives until they end."""
    own = work < _BRIEF
    if own and len(calls) == 1:
        return [calls[0]()]
    futures = [_pool().submit(call) for call in calls[own:]]
    try:
        results = [call() for call in calls[:own]]
        while futures and wait(futures, _GLANCE).not_done:
            pass
        return results + [future.result() for future in futures]
    except BaseException:
        stop()
        for future in futures:
            _abandoned[future] = kept
            future.add_done_callback(_abandoned.pop)
        raise


def wait_for_abandoned() -> None:
    wait(list(_abandoned))


class Subtotal(NamedTuple):
    """Of `count` shards from the `first`."""

    first: int
    count: int  # type: ignore[assignment]
    sum: Vector


class Tally:
    """Adds the shards' gradients in pairs, up a binary tree. So any run of shards comes to a few `subtotals`."""

    def __init__(self) -> None:
        self.subtotals: list[Subtotal] = []

    def add(self, it: Subtotal, is_lent: bool = False) -> None:
        """Shards come in order. An array that `is_lent` is neither kept nor changed."""
        given, done = it.sum, self.subtotals
        while done and done[-1].count == it.count and it.first % (2 * it.count) == it.count:
            left = done.pop()
            it = Subtotal(left.first, 2 * it.count, np.add(left.sum, it.sum, out=left.sum))
        done.append(it._replace(sum=given.copy()) if is_lent and it.sum is given else it)
