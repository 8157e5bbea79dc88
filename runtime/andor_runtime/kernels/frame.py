"""The frame that every step of a query receives, and the layout that it points to."""

import ctypes
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

_OBJECT_HEADER, _pointer_at = object.__basicsize__, ctypes.c_void_p.from_address
_ARENAS = ["values", "counts", "support", "terms", "marginals", "weights", "gradient"]
_ADDRESSES = [
    "layout",  # Of this example's sizes and arrays.
    "inputs",  # Of one address for each input, by the number of its array.
    "slopes",  # Of the distance from each input to its gradient, or 0 if that is not wanted.
    "constants",  # Of one address for each constant array.
    "features",  # The same for the batch's features, by the weight that they are bound to.
    "given",  # Of the codes of the annotation that derivations must agree with, one for each cell.
    "truth",  # The same for the annotation that the loss is measured against.
    "given_sets",  # Of the sets of values that those codes refer to.
    "truth_sets",
    "decoded",  # Of the place for this example's prediction, one code for each cell.
    "chances",  # Of this example's marginals, outside the workspace.
    "slots",  # Of the listed gradient: which entries of the weights, and what each gets.
    "credits",
    "reference",  # Of the derivations that are taken away: see `reference`.
    "solver",  # Of the steps in the interpreter that solve a field,
    "walker",  # and that walk derivations.
    "indices",  # Of the entry whose terms are asked for. Their scores go to `credits`, and what is told to `slots`.
    "pool",  # Of the records of charts that are lists: see `records`.
    "beams",  # Of each listed chart's beam.
    "collector",  # Of the step that prunes a block.
    "partner",  # Of the frame of the second example, for kernels that take two.
    "pruned",  # Of a flag for each example of the batch, which is set if a beam drops an entry.
]
_INTEGERS = [
    "example",
    "inexact",  # Its field was solved approximately.
    "fresh",  # The tables that examples share are yet to be filled.
    "finishing",  # The last example is done, and shared tables have their final counts.
    "wants_gradient",
    "wants_marginals",
    "wants_entropy",
    "listed",  # The length of the listed gradient, which may exceed the room for it.
    "room",
    "weight_count",
    "asked",  # The number of that entry's array.
    "offers",
    "most_offers",
    "picked",  # Which of the terms on offer is to be told.
    "summing",  # Under a beam, terms are summed; else the best is taken.
    "guided",  # The lists are those of the annotated derivations, whose entries must be kept.
    "stopped",  # Another thread wants no more examples to be started.
    "status",
    "blame",
]
_REALS = [
    "scale",  # What scores are multiplied by: 1/T, or 0 to keep only whether they are finite.
    "loss_scale",
    "weight",  # The root's count: what this example's gradient is multiplied by.
    "reward",  # The term for giving an annotated cell an allowed value.
    "annotated",  # How many cells that rules set have a value in the annotation.
    "offset",  # The loss of setting no cell at all.
    "result",
    "total",  # The value of the entry whose terms are being gone through,
    "uses",  # its count,
    "share",  # and the present term's part of that.
    "unused",  # The count of a listed entry that no derivation uses: 0, or -inf for max-marginals.
]
FRAME = np.dtype(
    [(name, np.int64) for name in (*_ARENAS, *_ADDRESSES, *_INTEGERS)] + [(name, np.float64) for name in _REALS],
    align=True,
)


class Status(IntEnum):
    """Why the steps for an example stopped."""

    ALONE = -2  # The example could not be run in a pair.
    ABSENT = -1  # The example is lazy, and is not in memory.
    DONE = 0
    IMPOSSIBLE = 1  # There is no derivation.
    SUSPECT = 2  # A score is NaN or +inf in plain arithmetic.
    SPREAD = 3  # Scaled arithmetic would lose small entries.
    SET_TWICE = 4
    NO_ROOM = 5  # For the listed gradient.
    FAILED = 6  # A step in the interpreter raised an exception.
    NARROW = 7  # The beam has dropped every derivation.
    NO_RECORDS = 8  # The pool is full.
    BAD_LOSS = 9  # Plus the number of the fault.


# `blame` is the number of the one fault that scores, or one of these.
NO_BLAME, ANY_FAULT = -1, -2

# A cell's code is the position of its value, or one of these. Codes below UNSET_CODE count down through the sets.
UNKNOWN_CODE, UNSET_CODE = -1, -2

# A layout is an array of integers: the number of outputs, the positions of the sizes and of the outputs' shapes, and
# then each array's offset in its arena. An output's shape is its numbers of cells and of values, and if rules set it.
OUTPUT_COUNT, SIZES_AT, SHAPES_AT, OFFSETS = range(4)

# The columns of a batch's rows. The addresses of the inputs follow, by the numbers of their arrays.
LAYOUT, FIRST_CELL, FIRST_ENTRY, INPUTS = range(4)
# Where a query's codes and marginals start, for the whole batch.
GIVEN, TRUTH, DECODED, CHANCES = range(4)
# The columns of a list of steps.
ADDRESS, FRAME_NUMBER, FINISHES, TAKES_BOTH = range(4)

POOL_HEADER, RECORD_LENGTH, RUN = 32, 4, 4  # In words.
# A beam is its limits on rank and score, and then for each axis the radius of suppression, or `PER`.
KEEP, MARGIN, RADII = range(3)
PER = -1
MOST_WIDENED = 6  # A beam that has been widened this often drops nothing.

ANY_LENGTH = 2**62  # Of an array whose indices were checked when it was made.
LANES = 8  # Of each entry of a table of packs.
WIDEST = 32  # Lanes. Arenas end with this much slack, as vectors overhang the ends of rows.


def pitch_for(extent: int) -> int:
    """The distance between rows of this length that keeps them aligned."""
    return -(-extent // 8) * 8 if extent > 4 else 4 if extent == 3 else extent


def address_of(array: NDArray[Any]) -> int:
    """An array's object starts with this pointer. `array.ctypes.data` takes ten times as long."""
    return _pointer_at(id(array) + _OBJECT_HEADER).value or 0
