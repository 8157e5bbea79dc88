"""Examples that are loaded when they are needed, and the part of them that is in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.errors import DataError
from andor_runtime.kernels.frame import address_of

type Arrays = dict[int, NDArray[Any]]  # An example's inputs, by the numbers of their arrays.
_PORTIONS = 4  # In the memory. The rest of it keeps the same examples from one pass to the next.


class Lazy(Sequence[Any]):
    """Example `i` is `load(items[i])`, which must give the same each time. A query or a fit holds at most `memory`
    bytes of these examples' arrays, and the example that it is loading."""

    def __init__(self, items: Iterable[Any], load: Callable[[Any], Any], memory: float = 2**30) -> None:
        if not callable(load):
            raise TypeError(f"load must be a function from an item to an example, not {load!r}")
        if not memory >= 0:
            raise ValueError(f"memory must be 0 or more, not {memory}")
        self.items, self.load, self.memory = list(items), load, memory

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Lazy(self.items[index], self.load, self.memory)
        return self.load(self.items[index])

    def __iter__(self) -> Iterator[Any]:
        return map(self.load, self.items)  # The default would take an IndexError in `load` for the end.


class Shelf:
    """Holds some examples' arrays. Compiled code finds them at `addresses`, and must keep off the `absent` ones."""

    def __init__(self, count: int, memory: float, read: Callable[[int], Arrays]) -> None:
        self._memory, self._read, self._free = memory, read, memory
        self._held: dict[int, Arrays] = {}
        self._pinned: set[int] = set()
        self.shapes: list[dict[int, tuple[int, ...]]] = []
        self._bytes, self.absent = np.zeros(count, np.int64), np.ones(count, bool)
        self._addresses = np.zeros((0, 0), np.int64)

    def note(self, i: int, arrays: Arrays) -> None:
        """Meets each example once, in order, and keeps those that fit."""
        self.shapes.append({number: array.shape for number, array in arrays.items()})
        self._bytes[i] = sum(array.nbytes for array in arrays.values())
        if self._bytes[i] <= self._free:
            self._keep(i, arrays)

    def _keep(self, i: int, arrays: Arrays) -> None:
        self._held[i], self.absent[i], self._free = arrays, False, self._free - self._bytes[i]
        for number, array in arrays.items() if len(self._addresses) else ():
            self._addresses[i, number] = address_of(array)

    def example(self, i: int) -> Arrays:
        return self._held.get(i) or self._read(i)

    def arrays(self) -> Iterator[NDArray[Any]]:
        """Of all the examples, in order."""
        return (array for i in range(len(self.shapes)) for array in self.example(i).values())

    def publish(self, addresses: NDArray[np.int64]) -> None:
        self._addresses = addresses
        for i, arrays in self._held.items():
            addresses[i, list(arrays)] = list(map(address_of, arrays.values()))

    def hold(self, examples: Sequence[int], keeping: bool = False) -> None:
        """Loads these examples, in place of others; if `keeping`, not of those that the last call held. The latest
        go first: passes go round all the examples, so the oldest are the next to be needed."""
        self._pinned = {*examples, *(self._pinned if keeping else ())}
        missing = [i for i in examples if self.absent[i]]
        needed, leaving = self._bytes[missing].sum() - self._free, []
        for i in reversed(self._held):
            if needed <= 0:
                break
            if i not in self._pinned:
                leaving.append(i)
                needed -= self._bytes[i]
        for i in leaving:
            self.absent[i], self._free = True, self._free + self._bytes[i]
            del self._held[i]
        for i in missing:
            arrays = self._read(i)
            if {number: array.shape for number, array in arrays.items()} != self.shapes[i]:
                raise DataError(f"example {i}: its shapes have changed since it was first loaded")
            self._keep(i, arrays)

    def portions(self, examples: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
        """Runs of the examples, each of which is in memory until the next is asked for."""
        ends, start = np.cumsum(self._bytes[examples]), 0
        most = self._memory if self._bytes.sum() <= self._memory else self._memory / _PORTIONS
        while start < len(examples):
            stop = max(start + 1, int(np.searchsorted(ends, (ends[start - 1] if start else 0) + most, "right")))
            self.hold(examples[start:stop].tolist())
            yield examples[start:stop]
            start = stop
