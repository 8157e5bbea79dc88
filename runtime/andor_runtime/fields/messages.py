"""The message from a slot's regions to their nodes, by the cheapest kernel that the structure of their table allows.

For each value `k` of the node, it is the soft maximum over the others' values `j` of
`gain · table[k, j] + incoming[j]`. The greatest of `incoming` is 0, so sums of exponentials are exact to rounding
wherever the table spreads little.
"""

from math import inf
from typing import Any

import numpy as np

from andor_runtime.fields.graph import Floats, Longs, product
from andor_runtime.fields.potentials import Potentials
from andor_runtime.fields.regions import Regions
from andor_runtime.fields.schedule import Schedule
from andor_runtime.kernels.frame import LANES
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import (
    Width,
    absolute,
    exponential,
    flat,
    if_below,
    logarithm,
    maximum,
    minimum,
    splat,
)
from andor_runtime.kernels.structs import Struct, gather, packs, picks

WIDTH = Width(LANES)
# Any table; a product of matrices; one number on the diagonal and another off it; and for a table that falls with the
# distance between values: a band, a truncated line, and a truncated parabola.
GENERAL, DENSE, POTTS, BANDED, LINEAR, QUADRATIC = range(6)
ROWS_AT_ONCE = 4
_WIDEST_SPREAD = 600.0
_MOST_REPULSION = 8.0  # Beyond it, a Potts sum would lose digits in a subtraction.
_NARROW, _WIDE = 3, 32  # Bands that are quicker than the transform for a line, and for a parabola.


class Kernels(Struct):
    """For each type: its kernel; its table with the node's own axis first; and the distance from which that is level.
    For `DENSE` sums there are the exponentials too, relative to a peak."""

    kinds: Longs
    reaches: Longs
    matrices: Floats
    exponentials: Floats
    peaks: Floats

    @staticmethod
    def of(regions: Regions, scores: Potentials, schedule: Schedule, is_hard: bool) -> "Kernels":
        types, count = schedule.types, len(schedule.types.tables)
        room = np.zeros((2, types.entry_ends[-1] + ROWS_AT_ONCE * np.diff(types.entry_ends).max(initial=0)))
        it = Kernels(np.full(count, GENERAL), np.zeros(count, np.int64), room[0], room[1], np.zeros(count))
        for kind in np.flatnonzero(types.tables >= 0).tolist():
            table, region, own = types.tables[kind], types.regions[kind], slice(*types.entry_ends[kind : kind + 2])
            shape = regions.graph.sizes[regions.nodes[regions.ends[region] : regions.ends[region + 1]]]
            entries = scores.tables[regions.table_ends[table] : regions.table_ends[table + 1]].reshape(shape)
            matrix = np.moveaxis(entries, types.positions[kind], 0).reshape(shape[types.positions[kind]], -1)
            if not types.positions[kind]:
                gains = scores.gains[regions.tables == table] if len(regions.owners) > 1 else scores.gains
                low, high = float(gains.min()), float(gains.max())
            it.matrices[own] = matrix.ravel()
            with np.errstate(invalid="ignore"):
                it.kinds[kind], it.reaches[kind] = _choose(matrix, len(shape) == 2, low, high, is_hard)
            if it.kinds[kind] == DENSE and not is_hard:
                it.peaks[kind] = (low * matrix).max()
                it.exponentials[own] = np.exp(low * matrix.ravel() - it.peaks[kind])
        return it


def _choose(matrix: Floats, is_pair: bool, low: float, high: float, is_hard: bool) -> tuple[int, int]:
    """The kernel for a table whose gains lie between `low` and `high`, and the reach of its band."""
    profile, size, span = matrix[0], len(matrix), float(np.ptp(matrix))
    is_tame = max(-low, high) * span < (inf if is_hard else _WIDEST_SPREAD)
    distances = np.abs(np.arange(size)[:, None] - np.arange(size)) if is_pair and size == len(profile) else None
    if distances is not None and np.array_equal(matrix, profile[distances]):
        reach = int(np.flatnonzero(profile != profile[-1]).max(initial=0)) + 1
        drops = profile[0] - profile
        if reach == 1 and (is_hard or (is_tame and min(low * drops[1], high * drops[1]) > -_MOST_REPULSION)):
            return POTTS, reach
        if is_tame and (np.outer([low, high], np.diff(drops)) >= 0).all():
            follows = [np.allclose(drops[:reach], drops[1] * np.arange(reach) ** power, 1e-13, 0) for power in (1, 2)]
            line, parabola = (abs(drops[1]) * reach**power * (1 + 1e-13) for power in (1, 2))
            if follows[0] and reach > _NARROW and line >= abs(drops[-1]):
                is_whole = reach == size - 1 and line <= abs(drops[-1]) * (1 + 1e-12)
                if is_hard or is_whole:
                    return LINEAR, reach
            if follows[1] and reach > _WIDE and parabola >= abs(drops[-1]) and is_hard:
                return QUADRATIC, reach
            if 4 * reach <= size or (low != high and not is_hard):
                return BANDED, reach
    is_dense = (is_tame or 0 < low <= high < inf) if is_hard else (is_tame and low == high)
    return DENSE if is_dense else GENERAL, 0


class Messages(Struct):
    """The state of belief propagation. `sent` has what each node tells each of its regions."""

    schedule: Schedule
    kernels: Kernels
    sent: Floats
    unary: Floats
    counting: Floats  # Each node's counting number, where a region's is 1.
    gains: Floats
    falls: Floats  # For a Potts sum: the exponential of the lesser entry, relative to the greater.
    own_tables: Floats
    incoming: Floats
    spare: Floats


@helper
def soft_maximum(values: Any, count: int, is_hard: bool) -> Any:
    peak = values[0]
    for k in range(1, count):
        peak = maximum(peak, values[k])
    if is_hard:
        return peak
    total = splat(0.0, WIDTH)
    for k in range(count):
        total += exponential(values[k] - peak)
    return peak + logarithm(total)


@helper
def _receive(it: Messages, slot: int, kind: int) -> int:
    """Sums what the regions' other nodes have sent, for each combination of their values. Gives their number."""
    schedule, incoming, sent, types = it.schedule, it.incoming, flat(it.sent), it.schedule.types
    first, count = schedule.source_ends[slot], types.sizes[types.size_ends[kind]]
    places = picks(schedule.sources, LANES * first)
    for j in range(count):
        incoming[j] = gather(sent, places, LANES * j)
    for other in range(1, schedule.source_ends[slot + 1] - first):
        places, size = picks(schedule.sources, LANES * (first + other)), types.sizes[types.size_ends[kind] + other]
        for j in range(count - 1, -1, -1):
            before = incoming[j]
            for k in range(size):
                incoming[j * size + k] = before + gather(sent, places, LANES * k)
        count *= size
    return int(count)


@helper
def entry_at(it: Messages, slot: int, kind: int, at: int) -> Any:
    if it.schedule.types.tables[kind] < 0:
        return it.own_tables[it.schedule.own_ends[slot] + at]
    return product(it.gains[slot], it.kernels.matrices[it.schedule.types.entry_ends[kind] + at])


@helper
def _hard_potts(incoming: Any, out: Any, size: int, same: Any, different: Any) -> None:
    first = second = splat(-inf, WIDTH)
    for k in range(size):
        first, second = maximum(first, incoming[k]), maximum(second, minimum(first, incoming[k]))
    for k in range(size):
        out[k] = maximum(incoming[k] + same, if_below(incoming[k], first, first, second) + different)


@helper
def _envelope(incoming: Any, out: Any, notes: Any, size: int, lane: int, curvature: float) -> None:
    """One lane's distance transform: the upper envelope of a parabola that hangs from each value."""
    count = 0
    for j in range(size):
        height, start = incoming[LANES * j + lane] - curvature * j * j, -inf
        if height > -inf:
            while count:
                start = (notes[3 * count - 2] - height) / (2 * curvature * (j - notes[3 * count - 3]))
                if start > notes[3 * count - 1]:
                    break
                count, start = count - 1, -inf
            notes[3 * count], notes[3 * count + 1], notes[3 * count + 2], count = j, height, start, count + 1
    for k in range(size - 1, -1, -1):
        while count > 1 and notes[3 * count - 1] > k:
            count -= 1
        j = int(notes[3 * count - 3])
        out[LANES * k + lane] = incoming[LANES * j + lane] - curvature * (k - j) * (k - j)


@helper
def _hard(it: Messages, out: Any, kernel: int, reach: int, table: Any, gain: Any, size: int, count: int) -> None:
    incoming = it.incoming
    if kernel == POTTS:
        _hard_potts(incoming, out, size, product(gain, table[0]), product(gain, table[1]))
        return
    if kernel == DENSE:
        for k in range(0, size, ROWS_AT_ONCE):
            a = b = c = d = splat(-inf, WIDTH)
            for j in range(count):
                at, own = k * count + j, incoming[j]
                a, b = maximum(gain * table[at] + own, a), maximum(gain * table[at + count] + own, b)
                c, d = maximum(gain * table[at + 2 * count] + own, c), maximum(gain * table[at + 3 * count] + own, d)
            out[k], out[k + 1], out[k + 2], out[k + 3] = a, b, c, d
        return
    top, step, level = gain * table[0], gain * (table[1] - table[0]), gain * table[size - 1]
    if kernel == LINEAR:
        best = splat(-inf, WIDTH)
        for k in range(size):
            out[k] = best = maximum(incoming[k], best + step)
        for k in range(size - 2, -1, -1):
            out[k] = best = maximum(out[k], best + step)
    elif kernel == QUADRATIC:
        it.spare[0] = maximum(0.0 - step, 1e-100)
        for lane in range(LANES):
            _envelope(flat(incoming), flat(out), flat(packs(flat(it.spare), LANES)), size, lane, flat(it.spare)[lane])
    else:
        for k in range(size):
            best = incoming[k]
            for j in range(max(0, k - reach + 1), min(size, k + reach)):
                best = maximum(gain * (table[abs(k - j)] - table[0]) + incoming[j], best)
            out[k] = best
    for k in range(size):
        out[k] = maximum(out[k] + top, level)


@helper
def _soft(it: Messages, out: Any, slot: int, kind: int, table: Any, size: int, count: int) -> None:
    kernel, gain, chances, total = it.kernels.kinds[kind], it.gains[slot], it.spare, splat(0.0, WIDTH)
    for j in range(count):
        chances[j] = exponential(it.incoming[j])
        total += chances[j]
    top = gain * table[0]
    if kernel == POTTS:
        different, fall = gain * table[1], it.falls[slot]
        own, rest = if_below(top, different, fall - 1.0, 1.0 - fall), total * if_below(top, different, 1.0, fall)
        for k in range(size):
            out[k] = own * chances[k] + rest
        top = maximum(top, different)
    elif kernel == DENSE:
        powers, start, top = (
            it.kernels.exponentials,
            it.schedule.types.entry_ends[kind],
            splat(it.kernels.peaks[kind], WIDTH),
        )
        for k in range(0, size, ROWS_AT_ONCE):
            a = b = c = d = splat(0.0, WIDTH)
            for j in range(count):
                at, own = start + k * count + j, chances[j]
                a, b = a + powers[at] * own, b + powers[at + count] * own
                c, d = c + powers[at + 2 * count] * own, d + powers[at + 3 * count] * own
            out[k], out[k + 1], out[k + 2], out[k + 3] = a, b, c, d
    elif kernel == LINEAR:
        fall, before, after = exponential(gain * table[1] - top), splat(0.0, WIDTH), splat(0.0, WIDTH)
        for k in range(size):
            out[k] = before = before * fall + chances[k]
        for k in range(size - 1, -1, -1):
            out[k], after = out[k] + after, (after + chances[k]) * fall
    else:
        level = exponential(gain * table[size - 1] - top)
        for k in range(size):
            out[k] = level * total + (1.0 - level) * chances[k]
        for distance in range(1, it.kernels.reaches[kind]):
            above = exponential(gain * table[distance] - top) - level
            for k in range(distance, size):
                out[k] += above * chances[k - distance]
                out[k - distance] += above * chances[k]
    for k in range(size):
        out[k] = top + logarithm(out[k])


@helper
def send(it: Messages, slot: int, out: Any, size: int, is_hard: bool) -> int:
    """Writes a slot's messages. Gives the length of `incoming`, which stays as it was received."""
    kind = it.schedule.slot_types[slot]
    count, kernel = _receive(it, slot, kind), it.kernels.kinds[kind]
    table = flat(packs(it.kernels.matrices, it.schedule.types.entry_ends[kind]))
    if kernel == GENERAL:
        for k in range(size):
            for j in range(count):
                it.spare[j] = entry_at(it, slot, kind, k * count + j) + it.incoming[j]
            out[k] = soft_maximum(it.spare, count, is_hard)
    elif is_hard:
        _hard(it, out, kernel, it.kernels.reaches[kind], table, it.gains[slot], size, count)
    else:
        _soft(it, out, slot, kind, table, size, count)
    return count


@helper
def potts_fall(it: Messages, slot: int) -> Any:
    start = it.schedule.types.entry_ends[it.schedule.slot_types[slot]]
    return exponential(0.0 - absolute(it.gains[slot] * (it.kernels.matrices[start] - it.kernels.matrices[start + 1])))
