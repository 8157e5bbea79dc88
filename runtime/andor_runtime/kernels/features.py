"""Products of sparse feature rows with a weight, and their transposes.

A weight keeps a whole padded row for a feature that has many entries, and just the entries of one that has few. A
batch's rows are first *bound* to the weight: turned into a list of whole rows and a list of single entries. A pass
over those has no look-up and no branch that depends on a feature, so the processor can fetch far ahead.
"""

from typing import Any

import numpy as np

from andor_runtime.kernels.driver import fetch
from andor_runtime.kernels.frame import ANY_LENGTH
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.primitives import (
    address,
    doubles,
    extent,
    fill,
    flat,
    halves,
    lanes,
    nonzero,
    shorts,
    splat,
    weighted,
    words,
)

# What `frame.features` points to for a weight. Each list has the end of each row's part, then slots, and then values,
# whose address is 0 if they are all 1. Single entries also have their columns.
ROW_LENGTH, MARKS, COLUMNS = range(3)
NAMED, WHOLE, SINGLE = 3, 6, 9  # The rows as they were given, with ids for slots; and the two lists.
RECORD = 12
_AHEAD = 12  # Features.


@entry
def count_bound(ends: Any, ids: Any, runs: Any, row_length: int, whole_ends: Any, single_ends: Any) -> None:
    """`runs` has, by a feature's id, its first slot and its number of slots; its last row is for the id -1."""
    whole, single = 0, 0
    for row in range(len(ends) - 1):
        for j in range(ends[row], ends[row + 1]):
            length = runs[ids[j], 1]
            whole, single = whole + (length == row_length), single + length * (length != row_length)
        whole_ends[row + 1], single_ends[row + 1] = whole, single


@entry
def bind(
    ids: Any, values: Any, runs: Any, columns: Any, row_length: int,
    whole_slots: Any, whole_values: Any, single_slots: Any, single_values: Any, single_columns: Any,
) -> None:  # fmt: skip
    whole, single = 0, 0
    for j in range(len(ids)):
        fetch(runs.ctypes.data + 8 * np.int64(ids[min(j + 2 * _AHEAD, len(ids) - 1)]), 1)
        fetch(columns.ctypes.data + 2 * np.int64(runs[ids[min(j + _AHEAD, len(ids) - 1)], 0]), 1)
        start, length = runs[ids[j], 0], runs[ids[j], 1]
        if length == row_length:
            whole_slots[whole] = start
            if len(values):
                whole_values[whole] = values[j]
            whole += 1
            continue
        for slot in range(start, start + length):
            single_slots[single], single_columns[single] = slot, columns[slot]
            if len(values):
                single_values[single] = values[j]
            single += 1


@helper
def _list(frame: Any, table: Any, features: int, weight: int, which: int) -> tuple[Any, ...]:
    """This example's number of rows and their length, and its part of a list: ends, slots and values."""
    record = address(frame.features, weight)
    length, values = address(record, ROW_LENGTH), address(record, which + 2)
    count = extent(table, 0) // length if length else 0
    ends = address(record, which) + address(frame.inputs, features) - address(record, NAMED)
    return (
        count,
        length,
        words(ends, count + 1),
        halves(address(record, which + 1), ANY_LENGTH),
        doubles(values, ANY_LENGTH * (values != 0)),
    )


@helper
def _columns(frame: Any, weight: int) -> Any:
    return shorts(address(address(frame.features, weight), COLUMNS), ANY_LENGTH)


@helper
def _value(values: Any, j: int) -> float:
    value: float = values[j] if extent(values, 0) else 1.0
    return value


@helper
def project(frame: Any, table: Any, features: int, weight: int, width: Any) -> None:
    sums, weights = flat(table), doubles(frame.weights, ANY_LENGTH)
    count, length, ends, slots, values = _list(frame, sums, features, weight, WHOLE)
    for row in range(count):
        for k in lanes(0, length, width):
            total = splat(0.0, width)
            for j in range(ends[row], ends[row + 1]):
                total += weights[k + slots[j]] * _value(values, j)
            sums[k + row * length] = total
    count, length, ends, slots, values = _list(frame, sums, features, weight, SINGLE)
    columns = _columns(frame, weight)
    for row in range(count):
        for j in range(ends[row], ends[row + 1]):
            sums[row * length + columns[j]] += weights[slots[j]] * _value(values, j)


@helper
def scatter(frame: Any, table: Any, features: int, weight: int, width: Any) -> None:
    counts, gradient = flat(table), doubles(frame.gradient, ANY_LENGTH)
    count, length, ends, slots, values = _list(frame, counts, features, weight, WHOLE)
    for row in range(count):
        for k in lanes(0, length, width):
            own = counts[k + row * length]
            for j in range(ends[row], ends[row + 1]):
                gradient[k + slots[j]] += own * _value(values, j)
    count, length, ends, slots, values = _list(frame, counts, features, weight, SINGLE)
    columns = _columns(frame, weight)
    for row in range(count):
        for j in range(ends[row], ends[row + 1]):
            gradient[slots[j]] += counts[row * length + columns[j]] * _value(values, j)


@helper
def project_with_care(frame: Any, table: Any, features: int, weight: int, width: Any) -> None:
    """Like `project`, where a forbidden weight may meet a value that is not positive."""
    sums, weights = flat(table), doubles(frame.weights, ANY_LENGTH)
    fill(sums, 0.0)
    count, length, ends, slots, values = _list(frame, sums, features, weight, WHOLE)
    for row in range(count):
        for j in range(ends[row], ends[row + 1]):
            for column in range(length):
                sums[row * length + column] += weighted(_value(values, j), weights[slots[j] + column])
    count, length, ends, slots, values = _list(frame, sums, features, weight, SINGLE)
    columns = _columns(frame, weight)
    for row in range(count):
        for j in range(ends[row], ends[row + 1]):
            sums[row * length + columns[j]] += weighted(_value(values, j), weights[slots[j]])


@helper
def mark(frame: Any, table: Any, features: int, weight: int, width: Any) -> None:
    """Sets the bit of each pair of a feature and a column that has a count."""
    counts, marks = flat(table), words(address(address(frame.features, weight), MARKS), ANY_LENGTH)
    count, length, ends, ids, values = _list(frame, counts, features, weight, NAMED)
    for row in range(count):
        for column in range(length):
            for j in range(ends[row], ends[row + 1] if counts[row * length + column] != 0 else 0):
                if ids[j] >= 0 and _value(values, j) != 0:
                    bit = ids[j] * length + column
                    marks[bit >> 6] |= 1 << (bit & 63)


@helper
def credit(frame: Any, weight: int, value: float) -> None:
    """Lists what the weight at an address gets, unless that is 0. It has no branch, as zeros come at random."""
    at = frame.listed if frame.listed < frame.room else frame.room
    halves(frame.slots, frame.room + 1)[at] = (weight - frame.weights) >> 3
    doubles(frame.credits, frame.room + 1)[at] = value
    frame.listed += value != 0


def list_gradient(frame: Any) -> None:
    """Lists the gradient that has been summed, and clears it."""
    gradient = doubles(frame.gradient, frame.weight_count)
    for k in range(frame.weight_count if frame.finishing else 0):
        credit(frame, frame.weights + 8 * k, gradient[k])
        gradient[k] = 0.0


@helper
def list_features(frame: Any, table: Any, features: int, weight: int, width: Any) -> None:
    counts = flat(table)
    count, length, ends, slots, values = _list(frame, counts, features, weight, WHOLE)
    for row in range(count):
        for at in nonzero(counts, (), row * length, (row + 1) * length):
            for j in range(ends[row], ends[row + 1]):
                credit(frame, frame.weights + 8 * (slots[j] + at - row * length), counts[at] * _value(values, j))
    count, length, ends, slots, values = _list(frame, counts, features, weight, SINGLE)
    columns = _columns(frame, weight)
    for row in range(count):
        for j in range(ends[row], ends[row + 1]):
            credit(frame, frame.weights + 8 * slots[j], counts[row * length + columns[j]] * _value(values, j))
