"""Writes predictions from one code for each cell."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.batch import Batch
from andor_runtime.data.bindings import Bindings
from andor_runtime.data.codec import codecs, plain_codec
from andor_runtime.data.layout import Layout
from andor_runtime.kernels.frame import FIRST_CELL


def write_outputs(codes: NDArray[np.int32], layout: Layout, bindings: Bindings, start: int = 0) -> Any:
    outputs = {}
    for codec in codecs(layout, bindings):
        outputs[codec.output.name] = codec.decode(codes[start : start + codec.cells])
        start += codec.cells
    return bare(outputs)


def write_predictions(codes: NDArray[np.int32], batch: Batch) -> list[Any]:
    starts = batch.rows[:, FIRST_CELL].tolist()
    if codec := plain_codec(batch):
        values = codec.members(codes)
        if not codec.shape:
            return values.tolist()  # type: ignore[no-any-return]
        if len(codec.shape) == 1:
            return list(map(values.__getitem__, map(slice, starts, starts[1:], strict=False)))
    return [write_outputs(codes, batch.layout(i), batch.bindings, start) for i, start in enumerate(starts[:-1])]


def bare(outputs: dict[str, Any]) -> Any:
    return next(iter(outputs.values())) if len(outputs) == 1 else outputs
