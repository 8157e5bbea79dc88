"""Lists the one derivation that agrees with each annotation, as `kernels.reference` reads it."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.kernels.driver import Oracle, ask
from andor_runtime.kernels.frame import address_of
from andor_runtime.kernels.jit import entry
from andor_runtime.threads import together


@entry
def _collect(oracle: Oracle, done: int, ends: Any, slots: Any, times: Any, rest: Any) -> int:
    """Gives how far it got. Examples are in order, and those that are left out have no entries."""
    for k in range(done, len(oracle.examples)):
        i, at = oracle.examples[k], ends[oracle.examples[k - 1] + 1] if k else 0
        rest[i], count = ask(oracle, k)
        ends[i], ends[i + 1] = at, at + max(count, 0)
        if count < 0 or at + count > len(slots):
            return k
        for j in range(count):
            slots[at + j], times[at + j] = oracle.slots[j], oracle.credits[j]
    return len(oracle.examples)


class References:
    """`keeper` lists the uses of each example's derivation."""

    def __init__(self, keeper: Any, count: int, work: float) -> None:
        ends, self.rest, done = np.zeros(count + 1, np.int64), np.zeros(count), 0
        slots, times, examples = np.empty(0, np.int32), np.empty(0), keeper.oracle.examples
        while done < len(examples):
            if (needed := int(ends[examples[done] + 1])) > len(slots):
                room = min(needed * len(examples) // (done + 1) * 5 // 4, 8 * needed) + 1024
                slots, times = np.resize(slots, room), np.resize(times, room)
            (done,) = together(
                [partial(_collect, keeper.oracle, done, ends, slots, times, self.rest)], work, keeper.stop, keeper
            )
            keeper.recover()
        self._arrays: tuple[NDArray[Any], ...] = ends, slots, times, self.rest
        self.directory = np.array([address_of(array) for array in self._arrays])
