"""What belief propagation does at each node, given the messages from its regions.

One update serves both kinds. With μ from each region, a node sends `ρ · (θ + Σ μ) - μ`: loopy BP has ρ = 1, and convex
BP has ρ = 1 / (its counting number + its degree).
"""

from collections.abc import Callable
from functools import cache
from math import inf
from typing import Any

from andor_runtime.fields.graph import Floats, Ints, product
from andor_runtime.fields.messages import WIDTH, Messages, entry_at, potts_fall, send, soft_maximum
from andor_runtime.fields.potentials import Potentials
from andor_runtime.fields.regions import Regions
from andor_runtime.fields.structure import POTTS, entries_after
from andor_runtime.kernels.frame import LANES
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.primitives import (
    absolute,
    any_below,
    exponential,
    flat,
    if_below,
    lane_max,
    lane_sum,
    maximum,
    splat,
)
from andor_runtime.kernels.structs import Struct, packs
from andor_runtime.kernels.tables import prefetch

# To choose each node's value given those before it, or adopt the one it has, and send only that; or to find the soft
# maximum, and the counts too.
CHOOSE, ADOPT, EVALUATE, COUNT = range(4)
_AHEAD = 8  # Slots. Their messages are fetched from memory while those before are worked on.


class Sweep(Struct):
    regions: Regions
    scores: Potentials
    messages: Messages
    received: Floats
    beliefs: Floats
    labels: Ints
    counts: Potentials
    tied_counts: Floats  # By the entries of the types, lane by lane.


@helper
def _copy_tables(regions: Regions, scores: Potentials, it: Messages, slot: int, size: int) -> None:
    """Of a slot's regions, with the node's own axis first. Entries keep their order along the axes after that one."""
    schedule, kind = it.schedule, it.schedule.slot_types[slot]
    count, run = (schedule.own_ends[slot + 1] - schedule.own_ends[slot]) // size, entries_after(schedule.types, kind)
    own, runs = packs(flat(it.own_tables), LANES * schedule.own_ends[slot]), count // run
    for lane in range(LANES):
        region = schedule.slot_regions[LANES * slot + lane]
        at, gain = regions.table_ends[regions.tables[region]], scores.gains[region]
        for before in range(runs):
            for k in range(size):
                for j in range(k * count + before * run, k * count + (before + 1) * run):
                    flat(own)[LANES * j + lane], at = product(gain, scores.tables[at]), at + 1


@entry
def prepare(regions: Regions, scores: Potentials, it: Messages) -> None:
    """Moves the potentials into lanes."""
    schedule, sizes = it.schedule, regions.graph.sizes
    for seat in range(len(schedule.block_nodes)):
        node, at = schedule.block_nodes[seat], LANES * schedule.value_ends[seat // LANES] + seat % LANES
        for k in range(sizes[node] if node >= 0 else 0):
            flat(it.unary)[at + LANES * k] = scores.unary[regions.firsts[node] + k]
    for slot in range(len(schedule.slot_types)):
        kind, size = schedule.slot_types[slot], schedule.message_ends[slot + 1] - schedule.message_ends[slot]
        for lane in range(LANES):
            flat(it.gains)[LANES * slot + lane] = scores.gains[schedule.slot_regions[LANES * slot + lane]]
        if it.kernels.kinds[kind] == POTTS:
            it.falls[slot] = potts_fall(it, slot)
        if schedule.own_ends[slot + 1] > schedule.own_ends[slot]:
            _copy_tables(regions, scores, it, slot, size)


@helper
def _count_regions(it: Sweep, slot: int, size: int, count: int, total: Any) -> None:
    """Adds up the beliefs of a slot's regions, whose first node is the slot's. `total` is their soft maximum."""
    messages, schedule, regions = it.messages, it.messages.schedule, it.regions
    kind, sent = schedule.slot_types[slot], packs(flat(messages.sent), LANES * schedule.message_ends[slot])
    table, start, is_live = schedule.types.tables[kind], schedule.types.entry_ends[kind], schedule.is_live[slot]
    matrix, mean, learns_gain = messages.kernels.matrices, splat(0.0, WIDTH), table >= 0 and regions.learns_gain[table]
    total = if_below(0.0, is_live, total, inf)
    if learns_gain and messages.kernels.kinds[kind] == POTTS:
        same = entry_at(messages, slot, kind, 0) - total
        for k in range(size):
            mean += exponential(same + sent[k] + messages.incoming[k])
        mean, size = matrix[start + 1] + (matrix[start] - matrix[start + 1]) * mean, 0
    for k in range(size):
        for j in range(count):
            at = k * count + j
            belief = exponential(entry_at(messages, slot, kind, at) + (sent[k] - total) + messages.incoming[j])
            if learns_gain:
                mean += belief * matrix[start + at]
            elif table >= 0:
                it.tied_counts[start + at] += belief * messages.gains[slot]
            else:
                messages.spare[j] = belief
        for lane in range(LANES if table < 0 else 0):
            region = schedule.slot_regions[LANES * slot + lane]
            first = regions.table_ends[regions.tables[region]] + k * count
            for j in range(count):
                share = flat(messages.spare)[LANES * j + lane]
                if regions.learns_gain[regions.tables[region]]:
                    it.counts.gains[region] += share * it.scores.tables[first + j]
                else:
                    it.counts.tables[first + j] += share * it.scores.gains[region]
    messages.spare[0] = if_below(0.0, is_live, mean, 0.0)
    for lane in range(LANES if learns_gain else 0):
        it.counts.gains[schedule.slot_regions[LANES * slot + lane]] += flat(messages.spare)[lane]


@helper
def _believe(it: Sweep, block: int, size: int, slot: int, is_hard: bool, known: int) -> tuple[Any, int]:
    """Adds a slot's messages to its nodes' beliefs. Gives them, and the length of what their regions received."""
    schedule, beliefs = it.messages.schedule, it.beliefs
    own, is_live = packs(flat(it.received), LANES * size * (slot - schedule.slot_ends[block])), schedule.is_live[slot]
    count = send(it.messages, slot, own, size, is_hard, known)
    for k in range(size):
        beliefs[k] += if_below(0.0, is_live, own[k], 0.0)
    return own, count


@helper
def _begin(it: Sweep, block: int, known: int) -> int:
    """Starts a block's beliefs at its nodes' own scores, and gives their size."""
    first = it.messages.schedule.value_ends[block]
    size: int = known or it.messages.schedule.value_ends[block + 1] - first
    for k in range(size):
        it.beliefs[k] = it.messages.unary[first + k]
    return size


@helper
def _reply(it: Sweep, own: Any, slot: int, size: int, share: Any, damping: float, floor: float, measures: bool) -> Any:
    """Updates what a slot's nodes send. Gives how far that moved, if it `measures`."""
    schedule, beliefs, peak, moved = it.messages.schedule, it.beliefs, splat(-inf, WIDTH), splat(0.0, WIDTH)
    sent = packs(flat(it.messages.sent), LANES * schedule.message_ends[slot])
    for k in range(size):
        own[k] = new = maximum(share * beliefs[k] - own[k], -inf)  # An impossible value gives NaN, and stays -inf.
        peak = maximum(peak, new)
    if damping:
        peak = splat(-inf, WIDTH)
        for k in range(size):
            own[k] = new = (1 - damping) * own[k] + damping * sent[k]
            peak = maximum(peak, new)
    for k in range(size if floor > -inf else 0):
        own[k] = if_below(-inf, own[k], maximum(own[k], peak + floor), -inf)
    for k in range(size if measures else 0):
        moved = maximum(absolute(own[k] - peak - sent[k]), moved)
    for k in range(size):
        sent[k] = own[k] - peak
    return if_below(0.0, schedule.is_live[slot], moved, 0.0)


@cache
def sweeper(is_hard: bool, known: int) -> Callable[[Sweep, int, int, bool, bool, float, float, bool], float]:
    """With a `known` size of 2 or more, every region must join two nodes of that size. Short loops then unroll."""

    @entry
    def sweep(
        it: Sweep, start: int, stop: int, backwards: bool, is_convex: bool, damping: float, floor: float, measures: bool
    ) -> float:
        """Updates these blocks' messages; no finite one goes below the `floor`. Gives how far they moved, if it
        `measures`, or -inf if some node has no possible value."""
        schedule, moved = it.messages.schedule, splat(0.0, WIDTH)
        last, sent = len(schedule.slot_types) - 1, flat(it.messages.sent)
        for step in range(stop - start):
            block = stop - 1 - step if backwards else start + step
            size, first, end = _begin(it, block, known), schedule.slot_ends[block], schedule.slot_ends[block + 1]
            for slot in range(first, end):
                later = max(slot - _AHEAD, 0) if backwards else min(slot + _AHEAD, last)
                for k in range(0 if known else size):
                    prefetch(sent, schedule.runs[2 * later + 1] + LANES * (k + 1) - 1)
                    prefetch(sent, LANES * (schedule.message_ends[later] + k))
                _believe(it, block, size, slot, is_hard, known)
            if any_below(soft_maximum(it.beliefs, size, True), -1e308):
                return -inf
            share = 1.0 / (it.messages.counting[block] + schedule.degrees[block]) if is_convex else splat(1.0, WIDTH)
            for slot in range(first, end):
                own = packs(flat(it.received), LANES * size * (slot - first))
                moved = maximum(_reply(it, own, slot, size, share, damping, floor, measures), moved)
        farthest: float = lane_max(moved)
        return farthest

    return sweep


@helper
def _settle(it: Sweep, block: int, size: int, chooses: bool) -> int:
    """Gives how many labels changed."""
    messages, schedule, changed = it.messages, it.messages.schedule, 0
    best, choice = splat(-inf, WIDTH), splat(0.0, WIDTH)
    for k in range(size):
        best, choice = maximum(it.beliefs[k], best), if_below(best, it.beliefs[k], float(k), choice)
    messages.spare[0], chosen = choice, flat(messages.spare)
    for lane in range(LANES):
        node = schedule.block_nodes[LANES * block + lane]
        if node >= 0:
            label = int(chosen[lane]) if chooses else it.labels[node]
            it.labels[node], chosen[lane], changed = label, label, changed + (label != it.labels[node])
    choice = messages.spare[0]
    for slot in range(schedule.slot_ends[block], schedule.slot_ends[block + 1]):
        for k in range(size):
            messages.sent[schedule.message_ends[slot] + k] = if_below(absolute(choice - k), 0.5, 0.0, -inf)
    return changed


@helper
def _evaluate_nodes(it: Sweep, block: int, size: int, is_hard: bool, is_convex: bool, is_counted: bool) -> Any:
    messages, schedule, beliefs = it.messages, it.messages.schedule, it.beliefs
    counting = messages.counting[block] if is_convex else splat(1.0, WIDTH)
    for k in range(size if is_convex else 0):
        rest = messages.unary[schedule.value_ends[block] + k]
        for slot in range(schedule.slot_ends[block], schedule.slot_ends[block + 1]):
            rest = rest - if_below(0.0, schedule.is_live[slot], messages.sent[schedule.message_ends[slot] + k], 0.0)
        beliefs[k] = if_below(rest, inf, rest / counting, -inf)
    total = soft_maximum(beliefs, size, is_hard)
    for k in range(size if is_counted else 0):
        beliefs[k] = beliefs[k] - total if is_hard else exponential(beliefs[k] - total)
    for lane in range(LANES if is_counted else 0):
        node = schedule.block_nodes[LANES * block + lane]
        for k in range(size if node >= 0 else 0):
            it.counts.unary[it.regions.firsts[node] + k] = flat(beliefs)[LANES * k + lane]
    return if_below(schedule.degrees[block], 0.0, 0.0, counting * total)


@entry
def read(it: Sweep, start: int, stop: int, task: int, is_hard: bool, is_convex: bool) -> float:
    """Gives how many labels changed, or these blocks' part of the soft maximum. At temperature 0, a node's counts are
    its beliefs."""
    messages, schedule, total, changed = it.messages, it.messages.schedule, splat(0.0, WIDTH), 0
    for block in range(start, stop):
        size = _begin(it, block, 0)
        for slot in range(schedule.slot_ends[block], 0 if task == ADOPT else schedule.slot_ends[block + 1]):
            own, count = _believe(it, block, size, slot, is_hard, 0)
            if task >= EVALUATE:
                for k in range(size):
                    own[k] += messages.sent[schedule.message_ends[slot] + k]
                joint = if_below(0.0, schedule.is_live[slot], soft_maximum(own, size, is_hard), 0.0)
                if any_below(joint, -1e308):
                    return -inf
                # Each node of a region takes its share. Bethe's sum also takes away what the two have in common.
                total += joint * (
                    1 / (1 + schedule.source_ends[slot + 1] - schedule.source_ends[slot]) - (not is_convex)
                )
                if task == COUNT and not is_hard and not schedule.types.positions[schedule.slot_types[slot]]:
                    _count_regions(it, slot, size, count, joint)
        if task >= EVALUATE:
            total += _evaluate_nodes(it, block, size, is_hard, is_convex, task == COUNT)
        else:
            changed += _settle(it, block, size, task == CHOOSE)
    result: float = lane_sum(total) + changed
    return result


@entry
def count_tied(it: Sweep) -> None:
    """Adds what `read` has counted in lanes to the tied tables' counts."""
    types = it.messages.schedule.types
    for kind in range(len(types.tables)):
        first, table = types.entry_ends[kind], types.tables[kind]
        for at in range(0 if table < 0 or types.positions[kind] else types.entry_ends[kind + 1] - first):
            it.counts.tables[it.regions.table_ends[table] + at] += lane_sum(it.tied_counts[first + at])
