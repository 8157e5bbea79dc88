"""The step of a query that walks an example's derivations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.batch import Batch
from andor_runtime.inference.pipeline import MAIN, Query
from andor_runtime.inference.walks import Root, SetTwice, Walker
from andor_runtime.kernels.frame import Status


@dataclass
class WalkStep:
    """`terms` gives the addresses of that kernel, for a plan that is pruned or not.
    A field's step leaves its `roots` here."""

    frames: NDArray[Any]
    batch: Batch
    query: Query
    terms: Callable[[bool], Sequence[int]]
    roots: list[Root]

    def __call__(self, _: int) -> int:
        frames, query = self.frames[MAIN : MAIN + 1].copy(), self.query
        i, is_random = int(frames["example"][0]), query.result == "samples"
        layout, roots = self.batch.layout(i), self.roots
        if not layout.signature.field:
            root = Root(float(frames["result"][0]), np.array([layout.offsets[layout.plan.root]]))
            roots = [root] * (query.count if is_random else 1)
        walker = Walker(layout, frames, self.terms(layout.is_pruned), is_random)
        assert query.found is not None
        try:
            seed = int(query.random(i).integers(2**63)) if is_random else 0
            query.found[i] = list(walker.samples(roots, seed) if is_random else walker.best(roots, query.count))
        except SetTwice:
            return Status.SET_TWICE
        walker.finish()
        return Status.DONE
