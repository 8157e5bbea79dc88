"""The message from a slot's regions to their nodes, by the cheapest kernel that the structure of their table allows.

For each value `k` of the node, it is the soft maximum over the others' values `j` of
`gain · table[k, j] + incoming[j]`. The greatest of `incoming` is 0, so sums of exponentials are exact to rounding
wherever the table spreads little.
"""

from math import inf
from typing import Any

from andor_runtime.fields.graph import Floats, Longs, product
from andor_runtime.fields.schedule import Schedule
from andor_runtime.fields.structure import (
    DENSE,
    GENERAL,
    LINEAR,
    POTTS,
    QUADRATIC,
    ROWS_AT_ONCE,
    SCALED,
    Kernels,
)
from andor_runtime.kernels.frame import LANES
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import (
    Width,
    absolute,
    any_below,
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
    rivals: Longs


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
def _receive(it: Messages, slot: int, kind: int, known: int) -> int:
    """Sums what the regions' other nodes have sent, for each combination of their values. Gives their number."""
    schedule, incoming, sent, types = it.schedule, it.incoming, flat(it.sent), it.schedule.types
    first, count = schedule.source_ends[slot], known or types.sizes[types.size_ends[kind]]
    if schedule.runs[2 * slot] >= 0:
        one, two = packs(sent, schedule.runs[2 * slot]), packs(sent, schedule.runs[2 * slot + 1])
        which = schedule.is_live[slot]
        for j in range(count):
            incoming[j] = if_below(which, 1.5, one[j], two[j])
    else:
        places = picks(schedule.sources, LANES * first)
        for j in range(count):
            incoming[j] = gather(sent, places, LANES * j)
    for other in range(1, 0 if known else schedule.source_ends[slot + 1] - first):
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
def _store(out: Any, k: int, size: int, a: Any, b: Any, c: Any, d: Any) -> None:
    """Rows past the last are written to slack, unless that would only keep the compiler from dropping them."""
    out[k], out[k + 1] = a, b
    if size > 2:
        out[k + 2], out[k + 3] = c, d


@helper
def _max_plus(it: Messages, out: Any, table: Any, gain: Any, size: int, count: int, span: float) -> None:
    """A value more than the `span` below the best cannot win, and is left out if that is so in all lanes."""
    incoming, rivals, kept = it.incoming, it.rivals, 0
    for j in range(count if count > ROWS_AT_ONCE else 0):
        rivals[kept], kept = j, kept + any_below(0.0 - incoming[j], span)
    for k in range(0, size, ROWS_AT_ONCE):
        a = b = c = d = splat(-inf, WIDTH)
        for rival in range(kept if count > ROWS_AT_ONCE else count):
            j = rivals[rival] if count > ROWS_AT_ONCE else rival
            at, own = k * count + j, incoming[j]
            a, b = maximum(a, gain * table[at] + own), maximum(b, gain * table[at + count] + own)
            c, d = maximum(c, gain * table[at + 2 * count] + own), maximum(d, gain * table[at + 3 * count] + own)
        _store(out, k, size, a, b, c, d)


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
    for k in range(size - 1 if count else -1, -1, -1):
        while count > 1 and notes[3 * count - 1] > k:
            count -= 1
        j = int(notes[3 * count - 3])
        out[LANES * k + lane] = incoming[LANES * j + lane] - curvature * (k - j) * (k - j)


@helper
def _hard(it: Messages, out: Any, slot: int, kind: int, table: Any, size: int, count: int) -> None:
    incoming, kernel, reach, gain = it.incoming, it.kernels.kinds[kind], it.kernels.reaches[kind], it.gains[slot]
    if kernel == POTTS:
        _hard_potts(incoming, out, size, product(gain, table[0]), product(gain, table[1]))
        return
    if kernel == DENSE:  # Additions run beside maxima, where multiplications would compete with them.
        _max_plus(
            it,
            out,
            flat(packs(it.kernels.prepared, it.schedule.types.entry_ends[kind])),
            1.0,
            size,
            count,
            it.kernels.spans[kind],
        )
        return
    if kernel == SCALED:
        _max_plus(it, out, table, gain, size, count, it.kernels.spans[kind])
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
def _soft(it: Messages, out: Any, slot: int, kind: int, table: Any, size: int, count: int, known: int) -> None:
    kernel, gain, chances, total = it.kernels.kinds[kind], it.gains[slot], it.spare, splat(0.0, WIDTH)
    if known == 2:  # One of the two is 0, and so the other is their sum.
        first, second = it.incoming[0], it.incoming[1]
        lesser = exponential(first + second)
        chances[0], chances[1] = if_below(first, second, lesser, 1.0), if_below(first, second, 1.0, lesser)
    for j in range(count):
        chances[j] = chances[j] if known == 2 else exponential(it.incoming[j])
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
            it.kernels.prepared,
            it.schedule.types.entry_ends[kind],
            splat(it.kernels.peaks[kind], WIDTH),
        )
        for k in range(0, size, ROWS_AT_ONCE):
            a = b = c = d = splat(0.0, WIDTH)
            for j in range(count):
                at, own = start + k * count + j, chances[j]
                a, b = a + powers[at] * own, b + powers[at + count] * own
                c, d = c + powers[at + 2 * count] * own, d + powers[at + 3 * count] * own
            _store(out, k, size, a, b, c, d)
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
    if known == 2:
        out[0], out[1] = 0.0, logarithm(out[1] / out[0])
    for k in range(0 if known == 2 else size):
        out[k] = top + logarithm(out[k])


@helper
def send(it: Messages, slot: int, out: Any, size: int, is_hard: bool, known: int) -> int:
    """Writes a slot's messages. Gives the length of `incoming`, which stays as it was received. That may be `known`:
    then every region joins two nodes of that size, and the messages are right only up to a constant."""
    kind = it.schedule.slot_types[slot]
    count, kernel = _receive(it, slot, kind, known), it.kernels.kinds[kind]
    table = flat(packs(it.kernels.matrices, it.schedule.types.entry_ends[kind]))
    if kernel == GENERAL:
        for k in range(size):
            for j in range(count):
                it.spare[j] = entry_at(it, slot, kind, k * count + j) + it.incoming[j]
            out[k] = soft_maximum(it.spare, count, is_hard)
    elif is_hard:
        _hard(it, out, slot, kind, table, size, count)
    else:
        _soft(it, out, slot, kind, table, size, count, known)
    return count


@helper
def potts_fall(it: Messages, slot: int) -> Any:
    start = it.schedule.types.entry_ends[it.schedule.slot_types[slot]]
    return exponential(0.0 - absolute(it.gains[slot] * (it.kernels.matrices[start] - it.kernels.matrices[start + 1])))
