"""Exact inference by eliminating one node at a time, in log space.

A bucket sums its inputs, and takes its node out to make its own message. Only messages are stored: a clique's table is
made one block at a time, and made again on the way back.
"""

from math import inf
from typing import Any

import numpy as np

from andor_runtime.fields.buckets import BLOCK, Tree
from andor_runtime.fields.graph import Floats, Ints, Longs, product
from andor_runtime.fields.potentials import IMPOSSIBLE, Potentials, Solution, region_score
from andor_runtime.fields.regions import Regions
from andor_runtime.kernels.frame import LANES
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.primitives import (
    Width,
    exponential,
    if_below,
    lane_max,
    lane_sum,
    lanes,
    logarithm,
    maximum,
    splat,
)
from andor_runtime.kernels.structs import Struct, gather, packs, picks

_MOST_CENTRED = 64  # Entries of a message that is brought back to 0, so that long chains lose no digits.
_WIDTH = Width(LANES)
# How an input varies: not within a block; not from one block to the next; along a block as it does; or otherwise.
_SCALAR, _STATIC, _CONTIGUOUS, _GATHERED = range(4)


class _Scratch(Struct):
    """`work` has the messages, then a bucket's regions, then the counts of its inputs. For each input there is how it
    varies, where it starts, how far on its counts are, its stride for each node of the clique, and its offset for each
    entry of a block."""

    work: Floats
    shifts: Floats
    where: Ints
    digits: Longs
    kinds: Longs
    starts: Longs
    to_counts: Longs
    strides: Longs
    offsets: Ints
    static: Floats
    totals: Floats
    rows: Floats


@helper
def _open(regions: Regions, scores: Potentials, tree: Tree, it: _Scratch, i: int) -> tuple[int, int, int]:
    """Lays out a bucket. Gives how many nodes of its separator lie outside a block, a block's length, and its pitch."""
    sizes, work, node, first = regions.graph.sizes, it.work, tree.order[i], tree.separator_ends[i]
    depth, buckets = tree.separator_ends[i + 1] - first, len(tree.order)
    outer, block = depth, 1
    while outer and (block == 1 or block * sizes[tree.separators[first + outer - 1]] <= BLOCK):
        outer, block = outer - 1, block * sizes[tree.separators[first + outer - 1]]
    pitch, it.where[node] = (block + LANES - 1) // LANES * LANES, 0
    for k in range(depth):
        it.where[tree.separators[first + k]], it.digits[k] = k + 1, 0
    for x in range(sizes[node]):
        for k in range(pitch // LANES):
            packs(it.static, x * pitch)[k] = scores.unary[regions.firsts[node] + x]
    copied = tree.message_ends[buckets] + LANES
    counted = copied + tree.sides[0] + LANES
    for j in range(tree.input_ends[i + 1] - tree.input_ends[i]):
        source, strides, length = tree.inputs[tree.input_ends[i] + j], j * (depth + 1), 1
        region = source - buckets
        scope, ends, number = (
            (tree.separators, tree.separator_ends, source) if region < 0 else (regions.nodes, regions.ends, region)
        )
        for k in range(depth + 1):
            it.strides[strides + k] = 0
        for k in range(ends[number + 1] - 1, ends[number] - 1, -1):
            it.strides[strides + it.where[scope[k]]], length = length, length * sizes[scope[k]]
        start = tree.message_ends[source] if region < 0 else copied
        if region >= 0:
            table, gain, copied = regions.table_ends[regions.tables[region]], scores.gains[region], copied + length
            for k in range(length):
                work[start + k] = product(gain, scores.tables[table + k])
        offsets, done, is_outer, is_straight = j * pitch, 1, False, True
        it.offsets[offsets] = 0
        for k in range(depth, 0, -1):
            stride, size = it.strides[strides + k], sizes[tree.separators[first + k - 1]]
            if k <= outer:
                is_outer |= stride != 0
                continue
            for at in range(done, done * size):
                it.offsets[offsets + at] = it.offsets[offsets + at - done] + stride
            is_straight, done = is_straight and stride == done, done * size
        for k in range(block, pitch):
            it.offsets[offsets + k] = 0
        kind = _CONTIGUOUS if is_straight else _GATHERED if it.offsets[offsets + block - 1] else _SCALAR
        it.kinds[j], it.starts[j], it.to_counts[j] = kind if is_outer else _STATIC, start, counted - start
        counted += length
        for k in range(0, 0 if is_outer else pitch, LANES):
            places = picks(it.offsets, offsets + k)
            for x in range(sizes[node]):
                packs(it.static, x * pitch + k)[0] += gather(work, places, start + x * it.strides[strides])
    return outer, block, pitch


@helper
def _sum_inputs(it: _Scratch, inputs: int, clique: int, size: int, pitch: int) -> None:
    """Fills a row for each value of the bucket's node with the present block of the clique's table."""
    work, count = it.work, pitch // LANES
    for x in range(size):
        row, before, level = packs(it.rows, x * pitch), packs(it.static, x * pitch), 0.0
        for j in range(inputs):
            level += work[it.starts[j] + x * it.strides[j * clique]] if it.kinds[j] == _SCALAR else 0.0
        for k in range(count):
            row[k] = before[k] + level
        for j in range(inputs):
            start = it.starts[j] + x * it.strides[j * clique]
            if it.kinds[j] == _CONTIGUOUS:
                own = packs(work, start)
                for k in range(count):
                    row[k] += own[k]
            elif it.kinds[j] == _GATHERED:
                for k in range(count):
                    row[k] += gather(work, picks(it.offsets, j * pitch + k * LANES), start)


@helper
def _take_out(it: _Scratch, at: int, size: int, count: int, is_hard: bool) -> None:
    rows, message = packs(it.rows, 0), packs(it.work, at)
    for k in range(count):
        peak = rows[k]
        for x in range(1, size):
            peak = maximum(peak, rows[x * count + k])
        total = splat(1.0, _WIDTH)
        if size == 2 and not is_hard:
            total += exponential(if_below(rows[k], peak, rows[k], rows[count + k]) - peak)
        elif not is_hard:
            total = splat(0.0, _WIDTH)
            for x in range(size):
                total += exponential(rows[x * count + k] - peak)
        message[k] = peak if is_hard else peak + logarithm(total)


@helper
def _plus(a: Any, b: Any, is_hard: bool) -> Any:
    return maximum(a, b) if is_hard else a + b


@helper
def _spread(it: _Scratch, at: int, inputs: int, clique: int, size: int, block: int, pitch: int, is_hard: bool) -> None:
    """Turns the rows into beliefs, and adds those to the counts of the inputs that move from block to block. A hard
    belief is how far the best assignment with that entry falls short of the best of all."""
    work, down, zero = it.work, packs(it.work, at), -inf if is_hard else 0.0
    for x in range(size):
        row, totals, first = packs(it.rows, x * pitch), packs(it.totals, x * pitch), x * pitch
        for k in range(pitch // LANES):
            row[k] = maximum(row[k] + down[k], -inf) if is_hard else exponential(row[k] + down[k])
        for k in range(block, pitch):
            it.rows[first + k] = zero
        total = splat(zero, _WIDTH)
        for k in range(pitch // LANES):
            totals[k], total = _plus(totals[k], row[k], is_hard), _plus(total, row[k], is_hard)
        for j in range(inputs):
            start = it.starts[j] + it.to_counts[j] + x * it.strides[j * clique]
            if it.kinds[j] == _SCALAR:
                work[start] = _plus(work[start], lane_max(total) if is_hard else lane_sum(total), is_hard)
            elif it.kinds[j] == _CONTIGUOUS:
                own = packs(work, start)
                for k in range(pitch // LANES):
                    own[k] = _plus(own[k], row[k], is_hard)
            elif it.kinds[j] == _GATHERED:
                for k in range(block):
                    own_at = start + it.offsets[j * pitch + k]
                    work[own_at] = _plus(work[own_at], it.rows[first + k], is_hard)


@helper
def _close(
    regions: Regions,
    scores: Potentials,
    tree: Tree,
    it: _Scratch,
    counts: Potentials,
    i: int,
    block: int,
    pitch: int,
    is_hard: bool,
) -> None:
    """Hands on the counts of a bucket's inputs. A message gives way to what turns its bucket's sums into beliefs."""
    work, node, buckets = it.work, tree.order[i], len(tree.order)
    size, clique = regions.graph.sizes[node], 1 + tree.separator_ends[i + 1] - tree.separator_ends[i]
    for x in range(size):
        total = packs(it.totals, x * pitch)[0]
        for k in range(1, pitch // LANES):
            total = _plus(total, packs(it.totals, x * pitch)[k], is_hard)
        counts.unary[regions.firsts[node] + x] = lane_max(total) if is_hard else lane_sum(total)
    for j in range(tree.input_ends[i + 1] - tree.input_ends[i]):
        source, start = tree.inputs[tree.input_ends[i] + j], it.starts[j] + it.to_counts[j]
        for x in range(size if it.kinds[j] == _STATIC else 0):
            for k in range(block):
                at = start + x * it.strides[j * clique] + it.offsets[j * pitch + k]
                work[at] = _plus(work[at], it.totals[x * pitch + k], is_hard)
        if source < buckets:
            at, shift = tree.message_ends[source], it.shifts[source]
            for k in lanes(at, tree.message_ends[source + 1], _WIDTH):
                count = work[k + (start - at)]
                belief = count if is_hard else if_below(1e-300, count, logarithm(count), -inf)
                work[k] = maximum(belief - (work[k] + shift), -inf)
            continue
        table = regions.tables[source - buckets]
        for k in range(regions.table_ends[table], regions.table_ends[table + 1]):
            if is_hard:
                counts.tables[k] = maximum(counts.tables[k], work[start])
            elif regions.learns_gain[table]:
                counts.gains[source - buckets] += work[start] * scores.tables[k]
            else:
                counts.tables[k] += work[start] * scores.gains[source - buckets]
            start += 1


@entry
def _pass(
    regions: Regions, scores: Potentials, tree: Tree, it: _Scratch, counts: Potentials, is_hard: bool, is_back: bool
) -> float:
    sizes, work, buckets, result = regions.graph.sizes, it.work, len(tree.order), 0.0
    for step in range(buckets):
        i = buckets - 1 - step if is_back else step
        outer, block, pitch = _open(regions, scores, tree, it, i)
        first, size, inputs = tree.separator_ends[i], sizes[tree.order[i]], tree.input_ends[i + 1] - tree.input_ends[i]
        clique, start, stop = 1 + tree.separator_ends[i + 1] - first, tree.message_ends[i], tree.message_ends[i + 1]
        if is_back:
            work[start] = -it.shifts[i] if clique == 1 else work[start]
            for k in range(size * pitch):
                it.totals[k] = -inf if is_hard else 0.0
            for j in range(inputs):
                counted = it.starts[j] + it.to_counts[j]
                source = tree.inputs[tree.input_ends[i] + j]
                ends, number = (
                    (tree.message_ends, source)
                    if source < buckets
                    else (regions.table_ends, regions.tables[source - buckets])
                )
                for k in range(counted, counted + ends[number + 1] - ends[number]):
                    work[k] = -inf if is_hard else 0.0
        for at in range(start, stop, block):
            _sum_inputs(it, inputs, clique, size, pitch)
            if is_back:
                _spread(it, at, inputs, clique, size, block, pitch, is_hard)
            else:
                _take_out(it, at, size, pitch // LANES, is_hard)
            for k in range(outer, 0, -1):
                digit = it.digits[k - 1] + 1
                move = 1 if digit < sizes[tree.separators[first + k - 1]] else 1 - digit
                it.digits[k - 1] += move
                for j in range(inputs):
                    it.starts[j] += move * it.strides[j * clique + k]
                if move == 1:
                    break
        if is_back:
            _close(regions, scores, tree, it, counts, i, block, pitch, is_hard)
        elif stop - start <= _MOST_CENTRED:
            peak = -inf
            for k in range(start, stop):
                peak = maximum(peak, work[k])
            if peak == -inf:
                return -inf
            for k in range(start, stop):
                work[k] -= peak
            it.shifts[i], result = peak, result + peak
    return result


@entry
def _decode(
    regions: Regions, scores: Potentials, tree: Tree, it: _Scratch, labels: Any, notes: Any, below: int
) -> None:
    sizes, buckets = regions.graph.sizes, len(tree.order)
    for i in range(below - 1, -1, -1):
        node, best, choice = tree.order[i], -inf, 0
        first = regions.firsts[node]
        for x in range(sizes[node]):
            labels[node], score = x, scores.unary[first + x] + notes[first + x]
            for j in range(tree.input_ends[i], tree.input_ends[i + 1]):
                source, at = tree.inputs[j], 0
                region = source - buckets
                if region < 0:
                    for k in range(tree.separator_ends[source], tree.separator_ends[source + 1]):
                        at = at * sizes[tree.separators[k]] + labels[tree.separators[k]]
                    score += it.work[tree.message_ends[source] + at]
                else:
                    score += region_score(regions, scores, region, labels)
            notes[first + x] = score
            if score > best:
                best, choice = score, x
        for x in range(sizes[node]):
            notes[first + x] = inf if x == choice else best - notes[first + x]
        labels[node] = choice


class Passed:
    """A tree whose messages have been passed towards its roots, at temperature 0 if it `is_hard` and else at 1."""

    def __init__(self, regions: Regions, scores: Potentials, tree: Tree, is_hard: bool) -> None:
        self.regions, self.scores, self.tree, self._is_hard = regions, scores, tree, is_hard
        (entries, nodes, offsets, rows), count = tree.sides.tolist(), len(tree.order)
        arrays: list[Any] = [
            np.empty(tree.message_ends[-1] + 2 * entries + 3 * LANES),
            np.zeros(count),
            np.empty(count, np.int32),
        ]
        arrays += [*np.empty((5, max(nodes, 64)), np.int64), np.empty(offsets, np.int32), *np.empty((3, rows))]
        self._scratch = _Scratch(*arrays)
        self.value = _pass(regions, scores, tree, self._scratch, scores, is_hard, False)

    def decode(self, notes: Floats | None = None, labels: Ints | None = None, below: int | None = None) -> Ints:
        """Gives the node of each bucket `below` some one its best value, given those of the later ones. `notes` are
        added to the scores, and are then replaced by how much worse each other value is."""
        labels = np.empty(len(self.tree.order), np.int32) if labels is None else labels
        notes = np.zeros(len(self.scores.unary)) if notes is None else notes
        _decode(
            self.regions,
            self.scores,
            self.tree,
            self._scratch,
            labels,
            notes,
            len(labels) if below is None else int(below),
        )
        return labels

    def counts(self) -> Potentials:
        """Passes the messages back, which uses them up."""
        counts = Potentials.zeros(self.regions)
        if self._is_hard:
            counts.tables.fill(-inf)
        _pass(self.regions, self.scores, self.tree, self._scratch, counts, self._is_hard, True)
        return counts


def solve(regions: Regions, scores: Potentials, tree: Tree, is_hard: bool, is_counted: bool) -> Solution:
    passed = Passed(regions, scores, tree, is_hard)
    if passed.value == -inf:
        return IMPOSSIBLE
    return Solution(
        passed.value, passed.decode() if is_hard else None, passed.counts() if is_counted and not is_hard else None
    )
