"""A model's weights and bindings, from before their shapes are known until they are packed for inference."""

import threading
from collections.abc import Mapping

import numpy as np

from andor_runtime.data.bindings import Bindings, Members
from andor_runtime.data.weights import Block, WeightStore, axes_of, carry_over, initial, initial_value
from andor_runtime.errors import DataError
from andor_runtime.generated import Generated
from andor_runtime.inference.engine import Engine
from andor_runtime.signature import Data, Weight


class State:
    """Once there is an engine, its store holds the weights, and arrays that callers hold are views of it."""

    def __init__(self, module: Generated, bindings: Bindings) -> None:
        self.module, self.bindings = module, bindings
        self.weights = {weight.name: weight for weight in module.signature.weights}
        self._loose: dict[str, Block] = {}
        self._engine: Engine | None = None
        self._lock = threading.RLock()

    @property
    def engine(self) -> Engine:
        with self._lock:
            if self._engine is None:
                if self.bindings.lack:
                    raise DataError(self.bindings.lack)
                self.adopt(Engine(self.module, WeightStore(self.bindings, self._loose)))
            assert self._engine is not None
            return self._engine

    def adopt(self, engine: Engine) -> None:
        with self._lock:
            self._engine, self.bindings, self._loose = engine, engine.bindings, {}

    def blocks(self) -> dict[str, Block]:
        """The weights that have values."""
        return self._engine.store.blocks() if self._engine else dict(self._loose)

    def block(self, name: str) -> Block:
        if self.bindings.lack is None:
            return self.engine.store.block(name)
        if name not in self._loose:
            try:
                self._loose[name] = initial(self.weights[name], self.bindings)
            except KeyError as size:
                raise DataError(
                    f"weight `{name}` has no shape yet, as {size} is not known; fit the model, or assign it"
                ) from None
        return self._loose[name]

    def carried(self, bindings: Bindings, blocks: Mapping[str, Block]) -> dict[str, Block]:
        """The blocks for other bindings. Entries follow their members; but if an axis has all new members, and
        as many, they are taken as new names for the old ones."""

        def renamed(before: Members, after: Members) -> Members:
            return after if len(before) == len(after) and (before == after or set(before).isdisjoint(after)) else before

        carried = {}
        for name, block in blocks.items():
            weight = self.weights[name]
            old, new = axes_of(weight, self.bindings), axes_of(weight, bindings)
            old = list(map(renamed, old, new, strict=True))
            same = all(before is after for before, after in zip(old, new, strict=True))
            carried[name] = block if same else carry_over(block, old, new, weight)
        return carried

    def rebind(self, bindings: Bindings, changed: Mapping[str, Block] = {}) -> None:
        with self._lock:
            if bindings is self.bindings and self._engine and self._overwrite(changed):
                return
            others = {name: block for name, block in self.blocks().items() if name not in changed}
            self._loose = self.carried(bindings, others) | dict(changed)
            self.bindings, self._engine = bindings, None

    def _overwrite(self, changed: Mapping[str, Block]) -> bool:
        """Writes the blocks in place, if they have the entries that the store does."""
        store = self.engine.store
        for name, block in changed.items():
            if not np.array_equal(block.seen, store.block(name).seen):  # type: ignore[arg-type]
                return False
        for name, block in changed.items():
            store.values[store.slots(name)] = block.values.ravel()
        return True

    def is_set_by_hand(self, weight: Weight, block: Block) -> bool:
        return block.seen is not None or bool((block.values != initial_value(weight)).any())

    def for_fit(self, warm_start: bool) -> tuple[Bindings, dict[str, Block], set[str]]:
        """What a fit keeps, and the domains and vocabularies that it collects."""
        bindings, blocks = self.bindings, self.blocks()
        fixed = [
            w for w in self.weights.values() if w.fixed and w.name in blocks and self.is_set_by_hand(w, blocks[w.name])
        ]
        # What gives a fixed weight or a constant its shape has to stay as it is.
        arrays: list[Weight | Data] = [
            *fixed,
            *(c for c in self.module.signature.constants if c.name in bindings.constants),
        ]
        pinned = {name for array in arrays for _, name, _, _ in array.binds} | {w.features for w in fixed}
        pinned |= {size for weight in fixed for size in self._sizes_in(weight)} | bindings.assigned
        learned = {*bindings.open_domains, *bindings.vocabularies} - (pinned & bindings.members.keys())
        if warm_start:
            return bindings, blocks, learned
        forgotten = learned | (bindings.shapes.keys() - pinned)
        return bindings.without(forgotten), {w.name: blocks[w.name] for w in fixed}, learned

    def _sizes_in(self, weight: Weight) -> list[str]:
        def is_needed(name: str) -> bool:
            try:
                self.module.signature.arrays[weight.array].box(self.bindings.without([name]).sizes)
            except KeyError:
                return True
            return False

        return list(filter(is_needed, (*self.bindings.shapes, *self.bindings.members)))
