"""Finds the structure of each tied table, and with it the kernel for its messages. Weights change, and so this is
done for each query: a kernel is used only where it gives what the general one would."""

from math import inf
from typing import Any

import numpy as np

from andor_runtime.fields.graph import Floats, Longs
from andor_runtime.fields.potentials import Potentials
from andor_runtime.fields.regions import Regions
from andor_runtime.fields.schedule import Schedule, Types
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.primitives import exp, flat, maximum, minimum
from andor_runtime.kernels.structs import Struct, packs

# Any table; a product of matrices, with each lane's own gain or with one for all; one number on the diagonal and
# another off it; and for a table that falls with the distance between values: a band, a line and a parabola, each of
# which may level off.
GENERAL, SCALED, DENSE, POTTS, BANDED, LINEAR, QUADRATIC = range(7)
ROWS_AT_ONCE = 4
_WIDEST_SPREAD = 600.0
_MOST_REPULSION = 8.0  # Beyond it, a Potts sum would lose digits in a subtraction.
_NARROW, _WIDE = 3, 32  # Bands that are quicker than the transform for a line, and for a parabola.
_ROUNDING = 1e-13


class Kernels(Struct):
    """For each type: its kernel; its table with the node's own axis first; and the distance from which that is level.
    A `DENSE` one is `prepared` too: times its gain, and for sums as exponentials relative to a peak."""

    kinds: Longs
    reaches: Longs
    matrices: Floats
    prepared: Floats
    peaks: Floats
    spans: Floats  # More than any two of a region's scores differ by.

    @staticmethod
    def of(regions: Regions, scores: Potentials, schedule: Schedule, is_hard: bool) -> Kernels:
        count, room = len(schedule.types.tables), schedule.types.entry_ends[-1] + ROWS_AT_ONCE * schedule.widest
        (kinds, reaches), (matrices, prepared) = np.zeros((2, count), np.int64), np.zeros((2, room))
        it = Kernels(kinds, reaches, matrices, prepared, np.zeros(count), np.zeros(count))
        _find(regions, scores, schedule.types, is_hard, it)
        return it


@helper
def entries_after(types: Types, kind: int) -> int:
    """The stride of the node's own axis in a type's table."""
    after = 1
    for k in range(types.size_ends[kind] + types.positions[kind], types.size_ends[kind + 1]):
        after *= types.sizes[k]
    return after


@helper
def turned(types: Types, kind: int, size: int, at: int) -> int:
    """Where an entry of a type's table goes when the node's own axis, of this size, is put first."""
    after = entries_after(types, kind)
    count: int = (types.entry_ends[kind + 1] - types.entry_ends[kind]) // size
    return at // after % size * count + at // (after * size) * after + at % after


@helper
def _by_distance(matrix: Any, size: int, low: float, high: float, is_tame: bool, is_hard: bool) -> tuple[int, int]:
    """The kernel and the reach for a square table whose gains lie between `low` and `high`; or `GENERAL`."""
    reach, falls, is_line, is_parabola, step = 1, True, True, True, matrix[0] - matrix[1]
    for a in range(size):
        for b in range(size):
            if matrix[a * size + b] != matrix[abs(a - b)]:
                return GENERAL, 0
        reach = a + 1 if matrix[a] != matrix[size - 1] else reach
    if reach == 1 and (is_hard or (is_tame and minimum(low * step, high * step) > -_MOST_REPULSION)):
        return POTTS, reach
    for d in range(1, reach + 1):
        drop, slack, more = matrix[0] - matrix[d], _ROUNDING * abs(matrix[0] - matrix[d]), matrix[d - 1] - matrix[d]
        falls &= minimum(low * more, high * more) >= 0
        if d < reach or not is_hard:
            is_line, is_parabola = (
                is_line and abs(drop - step * d) <= slack,
                is_parabola and abs(drop - step * d * d) <= slack,
            )
        else:  # The level may cut in before the curve gets here.
            is_line, is_parabola = (
                is_line and abs(step * d) >= abs(drop) - slack,
                is_parabola and abs(step * d * d) >= abs(drop) - slack,
            )
    if not (is_tame and falls):
        return GENERAL, 0
    if is_line and reach > _NARROW and (is_hard or reach == size - 1):
        return LINEAR, reach
    if is_parabola and reach > _WIDE and is_hard:
        return QUADRATIC, reach
    return BANDED if 4 * reach <= size or (low != high and not is_hard) else GENERAL, reach


@entry
def _find(regions: Regions, scores: Potentials, types: Types, is_hard: bool, it: Kernels) -> None:
    low, high = inf, -inf
    for kind in range(len(types.tables)):
        table, start, position = types.tables[kind], types.entry_ends[kind], types.positions[kind]
        if table < 0:
            continue
        if not position:  # The table's other types follow this one.
            low, high = inf, -inf
            for region in range(len(regions.tables)):
                if regions.tables[region] == table:
                    low, high = minimum(low, scores.gains[region]), maximum(high, scores.gains[region])
        size, entries = (
            regions.graph.sizes[regions.nodes[regions.ends[types.regions[kind]] + position]],
            types.entry_ends[kind + 1] - start,
        )
        matrix, least, most = flat(packs(it.matrices, start)), inf, -inf
        for at in range(entries):
            matrix[turned(types, kind, size, at)] = entry = scores.tables[regions.table_ends[table] + at]
            least, most = minimum(least, entry), maximum(most, entry)
        span = maximum(-low, high) * (most - least)
        is_tame, it.spans[kind] = (
            span < (inf if is_hard else _WIDEST_SPREAD),
            1.001 * span + 1e-9 if span < inf else inf,
        )
        if types.size_ends[kind + 1] - types.size_ends[kind] == 1 and size * size == entries:
            it.kinds[kind], it.reaches[kind] = _by_distance(matrix, size, low, high, is_tame, is_hard)
        if it.kinds[kind] == GENERAL and (is_tame or (is_hard and low > 0)):
            it.kinds[kind] = DENSE if low == high else SCALED if is_hard else GENERAL
            it.peaks[kind] = peak = maximum(low * least, low * most)
            for at in range(entries):
                it.prepared[start + at] = low * matrix[at] if is_hard else exp(low * matrix[at] - peak)
