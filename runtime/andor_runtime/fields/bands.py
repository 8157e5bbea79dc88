"""The state of belief propagation on one graph, and passes over its bands, on threads."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import inf
from typing import Any

import numpy as np

from andor_runtime.fields.graph import Floats
from andor_runtime.fields.messages import Messages
from andor_runtime.fields.potentials import Potentials
from andor_runtime.fields.regions import Regions
from andor_runtime.fields.schedule import Schedule, shares_untied_tables
from andor_runtime.fields.structure import ROWS_AT_ONCE, Kernels
from andor_runtime.fields.sweeps import COUNT, EVALUATE, Sweep, count_tied, prepare, read, sweeper
from andor_runtime.kernels.frame import LANES
from andor_runtime.threads import together


def packs(*counts: int) -> list[Floats]:
    """Arrays of so many vectors of zeros."""
    memory, found = np.zeros(LANES * (sum(counts) + 1)), []
    skip = -memory.ctypes.data // 8 % LANES  # A vector that straddles two cache lines costs twice as much.
    for count in counts:
        found.append(memory[skip : skip + LANES * count].reshape(-1, LANES))
        skip += LANES * count
    return found


class Bands:
    """Each band has room of its own to work in. All share the messages `sent`, the `labels` and the `counts`."""

    def __init__(
        self, regions: Regions, scores: Potentials, schedule: Schedule, sent: Floats, counting: Floats, is_hard: bool,
        threads: int,
    ) -> None:  # fmt: skip
        self.regions, self.scores, self._is_hard, self._threads = regions, scores, is_hard, threads
        self.labels, self.counts = np.zeros(len(regions.graph.sizes), np.int32), Potentials.zeros(regions)
        self._blocks, slots, widest = len(schedule.slot_ends) - 1, len(schedule.slot_types), schedule.widest
        # A forest needs its order, to be exact after a sweep each way.
        self._bands = schedule.bands if regions.loops.any() else [(0, self._blocks)]
        self._seams = [(stop, start) for (_, stop), (start, _) in pairwise(self._bands)]
        unary, gains, falls, own = packs(schedule.value_ends[-1], slots, slots, schedule.own_ends[-1])
        kernels = Kernels.of(regions, scores, schedule, is_hard)

        def state() -> Sweep:
            incoming, spare, received, beliefs, tied = packs(
                widest, widest + 1, schedule.most_received + ROWS_AT_ONCE, widest, schedule.types.entry_ends[-1]
            )
            rivals = np.empty(widest + 1, np.int64)
            messages = Messages(schedule, kernels, sent, unary, counting, gains, falls, own, incoming, spare, rivals)
            return Sweep(regions, scores, messages, received, beliefs, self.labels, self.counts, tied)

        self._states = [state() for _ in self._bands]
        prepare(regions, scores, self._states[0].messages)

    def _each(self, kernel: Callable[..., float], *args: Any, threads: int, seams_first: bool = False) -> list[float]:
        """What the kernel gives for each band and each seam."""
        found, threads = [0.0] * len(self._bands), min(threads, len(self._bands))

        def of_bands(first: int) -> None:
            for k in range(first, len(found), threads):
                found[k] = kernel(self._states[k], *self._bands[k], *args)

        def of_seams() -> list[float]:
            return [kernel(self._states[0], *seam, *args) for seam in self._seams[:: -1 if seams_first else 1]]

        before = of_seams() if seams_first else []
        together([partial(of_bands, first) for first in range(threads)], 0, lambda: None, self)
        return found + (before if seams_first else of_seams())

    def sweep(self, backwards: bool, is_convex: bool, damping: float, floor: float, measures: bool) -> float:
        kernel = sweeper(self._is_hard, 2 * (self.regions.is_pairwise and self.regions.most_values == 2))
        args = backwards, is_convex, damping, floor, measures
        moved = self._each(kernel, *args, threads=self._threads, seams_first=backwards)
        return -inf if -inf in moved else max(moved)

    def settle(self, task: int) -> bool:
        """Gives each node a label in turn, and tells if any changed. Bands might break a tie in different ways."""
        return read(self._states[0], 0, self._blocks, task, True, False) > 0

    def evaluate(self, is_convex: bool, is_counted: bool) -> float:
        """The soft maximum by the present messages."""
        task, threads = COUNT if is_counted else EVALUATE, self._threads
        if is_counted and self._seams and threads > 1 and shares_untied_tables(self.regions):
            threads = 1  # Two bands might add to the counts of one table.
        value = sum(self._each(read, task, self._is_hard, is_convex, threads=threads))
        for state in self._states if is_counted else ():
            count_tied(state)
        return value
