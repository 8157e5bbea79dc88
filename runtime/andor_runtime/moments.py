"""The second moments of the real inputs that weights are multiplied by."""

import numpy as np

from andor_runtime.data.batch import Batch
from andor_runtime.data.inputs import Column
from andor_runtime.data.weights import Floats, Indices, WeightStore
from andor_runtime.learning.problem import Moments

_ROWS = 32  # For each entry of a row. Of more, an evenly spaced sample will do.
_ALWAYS = 128  # Entries of a row. A longer one's eigenbasis must take no more than a few passes.


def _second_moments(column: Column, length: int, sample_weights: Floats) -> Floats:
    rows = column.entries.reshape(-1, length)
    taken = np.linspace(0, len(rows) - 1, min(len(rows), _ROWS * max(length, _ALWAYS))).astype(np.intp)
    examples = np.searchsorted(column.starts, taken * length, side="right") - 1
    sample = rows[taken]
    if sample.min() == -np.inf:
        sample[sample == -np.inf] = 0
    largest = max(-sample.min(), sample.max()) or 1  # Squares must not overflow.
    sample *= (np.sqrt(sample_weights[examples] / sample_weights.max()) / largest)[:, None]
    matrix: Floats = sample.T @ sample
    return matrix


def moments(batch: Batch, store: WeightStore, slots: Indices, sample_weights: Floats, work: float) -> list[Moments]:
    """For the weights whose entries are all among the sorted `slots`. A pass takes about `work` operations."""
    columns, found = {column.data.name: column for column in batch.columns}, []
    for weight in store.bindings.signature.weights:
        block = store.block(weight.name)
        if weight.meets is None or weight.meets[1] not in columns or block.seen is not None:
            continue
        axis, column = weight.meets[0], columns[weight.meets[1]]
        own, length = store.slots(weight.name), block.shape[axis]
        is_whole = len(own) and len(column.entries) and np.isin(own, slots).all()
        fits = all(shape[-1] == length or 0 in shape for shape in set(column.shapes))
        if is_whole and fits and (length <= _ALWAYS or 4 * length**3 <= work):
            rows = np.moveaxis(np.searchsorted(slots, own).reshape(block.shape), axis, -1).reshape(-1, length)
            found.append(Moments(rows, _second_moments(column, length, sample_weights)))
    return [it for it in found if it.matrix.any()]
