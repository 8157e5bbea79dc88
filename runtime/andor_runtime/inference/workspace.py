"""The memory that one thread works in."""

import numpy as np

from andor_runtime.data.layout import address_of, aligned, aligned_zeros
from andor_runtime.data.weights import Floats, WeightStore
from andor_runtime.inference.pipeline import COUNTING
from andor_runtime.kernels.frame import FRAME, NO_BLAME, WIDEST


class Workspace:
    """Arenas for tables of `doubles` and outputs of `entries`, and frames that point to them."""

    def __init__(self, store: WeightStore, doubles: int, entries: int) -> None:
        self.doubles, self.entries = doubles, entries
        lengths = dict.fromkeys(("values", "counts", "support"), doubles) | dict.fromkeys(
            ("terms", "marginals"), entries
        )
        self._memory = aligned_zeros(sum(aligned(length + WIDEST) for length in lengths.values()))
        self._gradient: Floats | None = None
        self._length = len(store.values)
        self.frames = frames = np.zeros(2, FRAME)
        at = address_of(self._memory)
        for arena, length in lengths.items():
            frames[arena], at = at, at + 8 * aligned(length + WIDEST)
        frames["weights"], frames["constants"] = address_of(store.values), address_of(store.directory)
        frames["blame"] = NO_BLAME
        counting = frames[COUNTING]
        counting["values"], counting["has_terms"], counting["reward"] = counting["support"], True, 1

    @property
    def gradient(self) -> Floats:
        """Zeros, laid out like the weights. Whoever takes a sum from it clears it."""
        if self._gradient is None:
            self._gradient = aligned_zeros(self._length)
            self.frames["gradient"] = address_of(self._gradient)
        return self._gradient
