"""A batch of arrays that lie end to end, and so can be read all at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Shape = tuple[int, ...]


@dataclass(frozen=True)
class Ragged(Sequence[Any]):
    entries: NDArray[Any]
    shapes: list[Shape]

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return starts_of(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, i: Any) -> Any:
        shape = self.shapes[i]
        return self.entries[self.starts[i] : self.starts[i + 1]].reshape(shape)


def starts_of(shapes: Sequence[Shape]) -> NDArray[np.int64]:
    return np.fromiter(accumulate(map(prod, shapes), initial=0), np.int64, len(shapes) + 1)
