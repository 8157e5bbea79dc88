"""The memory that one thread works in."""

from collections.abc import Mapping
from math import inf

import numpy as np

from andor_runtime.data.batch import Batch
from andor_runtime.data.bound import bound_features
from andor_runtime.data.layout import aligned, aligned_zeros
from andor_runtime.data.weights import Floats, WeightStore
from andor_runtime.errors import TooLarge, in_units
from andor_runtime.inference.beams import Pool, beam_table
from andor_runtime.inference.pipeline import COUNTING, GUIDE, MAIN, NEARING, Query
from andor_runtime.kernels.frame import FRAME, NO_BLAME, WIDEST, address_of
from andor_runtime.kernels.jit import step
from andor_runtime.kernels.pruning import prune


def bases(query: Query) -> tuple[int, int, int, int]:
    """Where the query's codes and marginals start."""
    given, truth = query.agreed, query.given if query.nearest else query.truth
    into = 0 if query.into is None else address_of(query.into)
    given_at, truth_at = address_of(given.codes) if given else 0, address_of(truth.codes) if truth else 0
    return given_at, truth_at, into, into if query.risk is None else address_of(query.risk)


class Workspace:
    """Arenas for tables of `doubles` and outputs of `entries`, and frames that point to them."""

    def __init__(self, store: WeightStore, doubles: int, entries: int) -> None:
        self.doubles, self.entries = doubles, entries
        lengths = dict.fromkeys(("values", "counts", "support"), doubles) | dict.fromkeys(
            ("terms", "marginals"), entries
        )
        count = sum(aligned(length + WIDEST) for length in lengths.values())
        try:
            memory = aligned_zeros(count)
        except MemoryError:
            raise TooLarge(f"the system refuses {in_units(8 * count)} for an example's tables") from None
        self._gradient: Floats | None = None
        self._store = store
        self._pool: Pool | None = None
        self._partner: Workspace | None = None
        self.frames = frames = np.zeros(4, FRAME)
        self._main, self._settings = frames[MAIN], tuple[object, ...]()
        self.arenas: dict[str, Floats] = {}
        for arena, length in lengths.items():
            self.arenas[arena], frames[arena], memory = (
                memory[:length],
                address_of(memory),
                memory[aligned(length + WIDEST) :],
            )
        frames["weights"], frames["constants"] = address_of(store.values), address_of(store.directory)
        frames["blame"], frames["weight_count"] = NO_BLAME, len(store.values)
        for frame in (frames[COUNTING], frames[NEARING]):
            frame["values"] = frame["support"]
        frames[COUNTING]["reward"], frames[NEARING]["loss_scale"] = 1, -1

    def aim(self, query: Query, batch: Batch) -> None:
        """Sets the frames for a query on a batch."""
        frames, main, temperature = self.frames, self._main, query.temperature or 1
        if 1 / temperature == inf:
            raise ValueError(f"a temperature of {temperature} is too small to divide by; 0 gives the limit")
        if batch.bindings.vocabularies:
            frames["features"] = bound_features(batch, self._store).address
        if query.agreed:
            frames["given_sets"] = frames[NEARING]["truth_sets"] = address_of(query.agreed.sets)
        if query.truth:
            main["truth_sets"] = address_of(query.truth.sets)
        main["slopes"] = self._aim_slopes(query.slopes, batch) if query.slopes else 0
        settings = (
            temperature,
            query.flat,
            query.risk is None,
            query.loss_scale,
            query.blame,
            query.result,
        )
        if settings == self._settings and not batch.bindings.signature.field:
            return
        self._settings = settings
        main["scale"] = 0 if query.flat or query.risk is not None else 1 / temperature
        main["loss_scale"], main["blame"] = query.loss_scale / temperature, query.blame
        main["wants_entropy"], main["inexact"] = query.result == "entropy", False
        main["wants_marginals"] = query.result in ("decoded", "marginals", "entropy")
        main["wants_gradient"] = query.result not in ("decoded", "marginals")
        if query.result in ("gradient", "usage", "summed"):
            main["gradient"] = address_of(self.gradient)

    def aim_partner(self, query: Query, batch: Batch) -> None:
        """The same for the second example of each pair, which has arenas of its own and adds to the same gradient."""
        other = self._partner = self._partner or Workspace(self._store, self.doubles, self.entries)
        other._gradient = self.gradient if query.pipeline.sums else other._gradient
        other.aim(query, batch)
        self._main["partner"] = address_of(other.frames)

    def _aim_slopes(self, slopes: Mapping[str, Floats], batch: Batch) -> int:
        self._distances = np.zeros(len(batch.bindings.signature.arrays), np.int64)
        for column in batch.columns:
            if column.data.name in slopes:
                self._distances[column.data.array] = address_of(slopes[column.data.name]) - address_of(column.entries)
        return address_of(self._distances)

    def aim_beams(self, query: Query, batch: Batch, records: int) -> None:
        """The same for the pruned plan, with room for this many records."""
        frames, main, guide = self.frames, self.frames[MAIN], self.frames[GUIDE]
        if self._pool is None or self._pool.records != records:
            self._pool = None  # Its memory is free before the new one takes any.
            self._pool = Pool(records)
        self._beams = beam_table(batch.bindings.signature, batch.beams or {}, query.temperature or 1)
        frames["pool"], frames["beams"], frames["collector"] = self._pool.address, address_of(self._beams), step(prune)
        frames["pruned"], frames["summing"] = address_of(batch.was_pruned), bool(query.temperature)
        main["unused"] = -inf if query.result == "marginals" and not query.temperature else 0
        guide["scale"] = main["scale"]

    def stop(self) -> None:
        """For good, from another thread."""
        self.frames[MAIN]["stopped"] = True

    @property
    def list_bytes(self) -> int:
        return Pool.bytes(self._pool.records) if self._pool else 0

    @property
    def gradient(self) -> Floats:
        """Zeros, laid out like the weights. Whoever takes a sum from it clears it."""
        if self._gradient is None:
            self._gradient = aligned_zeros(len(self._store.values))
        return self._gradient
