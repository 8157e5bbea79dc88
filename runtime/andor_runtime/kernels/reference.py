"""Takes an example's one reference derivation away from its soft maximum, while both are still counts of leaves.

The entries that the two share then cancel before any weight is touched, and the reference is kept as a few positions
in the example's tables, where its features might be hundreds of times as many.
"""

from typing import Any

from andor_runtime.kernels.features import credit
from andor_runtime.kernels.frame import ANY_LENGTH
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import address, doubles, extent, flat, halves, nonzero, slot, words

# `frame.reference` has the addresses of these arrays. Example i uses the entries `ENDS[i]` to `ENDS[i + 1]` of `SLOTS`,
# each so many `TIMES`, and the `REST` of its score has no weight in it.
ENDS, SLOTS, TIMES, REST = range(4)


@helper
def list_uses(frame: Any, leaf: Any, counts: Any) -> None:
    """Lists the positions of the entries that have a count, and takes their scores from the result."""
    scores, uses = flat(leaf), flat(counts)
    for k in nonzero(uses, (), 0, extent(uses, 0)):
        credit(frame, frame.weights + slot(uses, (k,)) - frame.counts, uses[k])
        frame.result -= uses[k] * scores[k]


@helper
def _uses(frame: Any) -> tuple[Any, Any, int, int]:
    lists, i = frame.reference, frame.example
    ends, times = words(address(lists, ENDS), i + 2), doubles(address(lists, TIMES), ANY_LENGTH)
    return halves(address(lists, SLOTS), ANY_LENGTH), times, ends[i], ends[i + 1]


def score_reference(frame: Any) -> None:
    (slots, times, start, stop), scores = _uses(frame), doubles(frame.values, ANY_LENGTH)
    total = frame.scale * doubles(address(frame.reference, REST), ANY_LENGTH)[frame.example]
    for k in range(start, stop):
        total += times[k] * scores[slots[k]]
    frame.offset -= total


def uncount_reference(frame: Any) -> None:
    (slots, times, start, stop), counts = _uses(frame), doubles(frame.counts, ANY_LENGTH)
    for k in range(start, stop):
        counts[slots[k]] -= times[k]
