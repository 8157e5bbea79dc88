"""Products of sparse feature rows with a weight, and their transposes.

A weight keeps a run of slots for each feature. A frequent feature has a whole padded row, which vectors
add at once; a rare one lists just its entries, each with its column.
"""

from typing import Any

from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import (
    address,
    doubles,
    extent,
    fill,
    flat,
    halves,
    lanes,
    splat,
    weighted,
    words,
)

# What `frame.constants` points to for a weight, and `frame.features` for an input.
STARTS, COLUMNS, ROW_LENGTH, SLOT_COUNT, MARKS = range(5)
IDS, VALUES, ID_COUNT = range(3)
_ANY = 2**62  # The length of an array whose indices were checked when it was made.


@helper
def _open(frame: Any, sums: Any, features: int, weight: int) -> tuple[Any, ...]:
    rows, structure = address(frame.features, features), address(frame.constants, weight)
    length, count, slots = (
        address(structure, ROW_LENGTH),
        address(rows, ID_COUNT),
        address(structure, SLOT_COUNT),
    )
    row_count = extent(sums, 0) // length if length else 0
    return (
        row_count,
        length,
        words(address(frame.inputs, features), row_count + 1),
        halves(address(rows, IDS), count),
        doubles(address(rows, VALUES), count if address(rows, VALUES) else 0),
        words(address(structure, STARTS), _ANY),  # By id + 1, as a name that is not known has the id -1.
        halves(address(structure, COLUMNS), slots),
        slots,
    )


@helper
def project(frame: Any, table: Any, features: int, weight: int, width: Any) -> None:
    sums = flat(table)
    row_count, length, ends, ids, values, starts, columns, slots = _open(frame, sums, features, weight)
    weights, has_values = doubles(frame.weights, slots), extent(values, 0) > 0
    fill(sums, 0.0)
    for row in range(row_count):
        at, first = row * length, True
        for k in lanes(0, length, width):
            whole = splat(0.0, width)
            for j in range(ends[row], ends[row + 1]):
                start, stop, value = starts[ids[j] + 1], starts[ids[j] + 2], values[j] if has_values else 1.0
                if stop - start == length:
                    whole += weights[k + start] * value
                elif first:
                    for slot in range(start, stop):
                        sums[at + columns[slot]] += weights[slot] * value
            sums[k + at] += whole
            first = False


@helper
def scatter(frame: Any, table: Any, features: int, weight: int, width: Any) -> None:
    counts = flat(table)
    row_count, length, ends, ids, values, starts, columns, slots = _open(frame, counts, features, weight)
    gradient, has_values = doubles(frame.gradient, slots), extent(values, 0) > 0
    for row in range(row_count):
        at, first = row * length, True
        for k in lanes(0, length, width):
            whole = counts[k + at]
            for j in range(ends[row], ends[row + 1]):
                start, stop, value = starts[ids[j] + 1], starts[ids[j] + 2], values[j] if has_values else 1.0
                if stop - start == length:
                    gradient[k + start] += whole * value
                elif first:
                    for slot in range(start, stop):
                        gradient[slot] += counts[at + columns[slot]] * value
            first = False


@helper
def project_with_care(frame: Any, table: Any, features: int, weight: int, width: Any) -> None:
    """Like `project`, where a forbidden weight may meet a value that is not positive."""
    sums = flat(table)
    row_count, length, ends, ids, values, starts, columns, slots = _open(frame, sums, features, weight)
    weights = doubles(frame.weights, slots)
    fill(sums, 0.0)
    for row in range(row_count):
        for j in range(ends[row], ends[row + 1]):
            for slot in range(starts[ids[j] + 1], starts[ids[j] + 2]):
                sums[row * length + columns[slot]] += weighted(values[j] if extent(values, 0) else 1.0, weights[slot])


@helper
def mark(frame: Any, table: Any, features: int, weight: int, width: Any) -> None:
    """Sets the bit of each pair of a feature and a column that has a count."""
    counts = flat(table)
    row_count, length, ends, ids, values, _, _, _ = _open(frame, counts, features, weight)
    marks = words(address(address(frame.constants, weight), MARKS), _ANY)
    for row in range(row_count):
        for column in range(length):
            if counts[row * length + column] != 0:
                for j in range(ends[row], ends[row + 1]):
                    if ids[j] >= 0 and (extent(values, 0) == 0 or values[j] != 0):
                        bit = ids[j] * length + column
                        marks[bit >> 6] |= 1 << (bit & 63)


@helper
def credit(frame: Any, weight: int, value: float) -> None:
    """Lists what the weight at an address gets, unless that is 0. It has no branch, as zeros come at random."""
    at = frame.listed if frame.listed < frame.room else frame.room
    halves(frame.slots, frame.room + 1)[at] = (weight - frame.weights) >> 3
    doubles(frame.credits, frame.room + 1)[at] = value
    frame.listed += value != 0


@helper
def list_features(frame: Any, table: Any, features: int, weight: int, width: Any) -> None:
    counts = flat(table)
    row_count, length, ends, ids, values, starts, columns, _ = _open(frame, counts, features, weight)
    for row in range(row_count):
        for column in range(length):
            count = counts[row * length + column]
            for j in range(ends[row], ends[row + 1] if count != 0 else 0):
                start, stop = starts[ids[j] + 1], starts[ids[j] + 2]
                value = count * values[j] if extent(values, 0) else count
                if stop - start == length:
                    credit(frame, frame.weights + 8 * (start + column), value)
                else:
                    for slot in range(start, stop):
                        credit(frame, frame.weights + 8 * slot, value * (columns[slot] == column))
