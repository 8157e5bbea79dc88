"""What belief propagation does at each node, given the messages from its regions.

One update serves both kinds. With μ from each region, a node sends `ρ · (θ + Σ μ) - μ`: loopy BP has ρ = 1, and convex
BP has ρ = 1 / (its counting number + its degree).
"""

from math import inf
from typing import Any

from andor_runtime.fields.graph import Floats, Ints, product
from andor_runtime.fields.messages import POTTS, WIDTH, Messages, entry_at, potts_fall, send, soft_maximum
from andor_runtime.fields.potentials import Potentials
from andor_runtime.fields.regions import Regions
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

# To update the messages; to choose each node's value given those before it, or adopt the one it has, and send only
# that; or to find the soft maximum, and the counts too.
FORWARDS, BACKWARDS, CHOOSE, ADOPT, EVALUATE, COUNT = range(6)


class Sweep(Struct):
    regions: Regions
    scores: Potentials
    messages: Messages
    received: Floats
    beliefs: Floats
    labels: Ints
    counts: Potentials
    tied_counts: Floats  # By the entries of the types, lane by lane.


@entry
def prepare(regions: Regions, scores: Potentials, it: Messages) -> None:
    """Moves the potentials into lanes."""
    schedule, sizes, types = it.schedule, regions.graph.sizes, it.schedule.types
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
        if types.tables[kind] >= 0:
            continue
        count, after = (types.entry_ends[kind + 1] - types.entry_ends[kind]) // size, 1
        for k in range(types.size_ends[kind] + types.positions[kind], types.size_ends[kind + 1]):
            after *= types.sizes[k]
        for lane in range(LANES):
            region = schedule.slot_regions[LANES * slot + lane]
            at, own = regions.table_ends[regions.tables[region]], LANES * schedule.own_ends[slot] + lane
            for before in range(0, count, after):
                for k in range(size):
                    for j in range(k * count + before, k * count + before + after):
                        flat(it.own_tables)[own + LANES * j], at = (
                            product(scores.gains[region], scores.tables[at]),
                            at + 1,
                        )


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
    messages.spare[0] = mean * is_live
    for lane in range(LANES if learns_gain else 0):
        it.counts.gains[schedule.slot_regions[LANES * slot + lane]] += flat(messages.spare)[lane]


@helper
def _update(it: Sweep, block: int, size: int, share: Any, damping: float, floor: float) -> Any:
    """Gives how far the messages moved."""
    messages, schedule, beliefs, moved = it.messages, it.messages.schedule, it.beliefs, splat(0.0, WIDTH)
    for slot in range(schedule.slot_ends[block], schedule.slot_ends[block + 1]):
        sent, peak = packs(flat(messages.sent), LANES * schedule.message_ends[slot]), splat(-inf, WIDTH)
        own, change = packs(flat(it.received), LANES * size * (slot - schedule.slot_ends[block])), splat(0.0, WIDTH)
        for k in range(size):
            new = share * beliefs[k] - own[k]
            new = new + damping * (sent[k] - new) if damping else new
            own[k] = new = if_below(-inf, new, new, -inf)  # An impossible value stays so; its arithmetic gives NaN.
            peak = maximum(peak, new)
        for k in range(size):
            new = if_below(-inf, own[k], maximum(own[k] - peak, floor), -inf)
            sent[k], change = new, maximum(absolute(new - sent[k]), change)
        moved = maximum(if_below(0.0, schedule.is_live[slot], change, 0.0), moved)
    return moved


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
def sweep(it: Sweep, task: int, is_hard: bool, is_convex: bool, damping: float, floor: float) -> float:
    """Visits every node. Gives how far messages moved, how many labels changed, or the soft maximum; and -inf if
    some node has no possible value. No finite message goes below the `floor`.

    At temperature 0, the counts of a node's values are its beliefs."""
    messages, schedule, beliefs = it.messages, it.messages.schedule, it.beliefs
    blocks, result, changed = len(schedule.slot_ends) - 1, splat(0.0, WIDTH), 0
    for step in range(blocks):
        block = blocks - 1 - step if task == BACKWARDS else step
        first, size = schedule.slot_ends[block], schedule.value_ends[block + 1] - schedule.value_ends[block]
        for k in range(size):
            beliefs[k] = messages.unary[schedule.value_ends[block] + k]
        for slot in range(first, first if task == ADOPT else schedule.slot_ends[block + 1]):
            own, is_live = packs(flat(it.received), LANES * size * (slot - first)), schedule.is_live[slot]
            count = send(messages, slot, own, size, is_hard)
            for k in range(size):
                own[k] = if_below(0.0, is_live, own[k], 0.0)
                beliefs[k] += own[k]
            if task >= EVALUATE:
                for k in range(size):
                    own[k] += messages.sent[schedule.message_ends[slot] + k]
                # Each node of a region takes its share. Bethe's sum also takes away what the two have in common.
                total, arity = (
                    soft_maximum(own, size, is_hard),
                    1 + schedule.source_ends[slot + 1] - schedule.source_ends[slot],
                )
                if any_below(if_below(0.0, is_live, total, 0.0), -1e308):
                    return -inf
                result += if_below(0.0, is_live, total, 0.0) * (1 / arity - (not is_convex))
                if task == COUNT and not is_hard and not schedule.types.positions[schedule.slot_types[slot]]:
                    _count_regions(it, slot, size, count, total)
        if task == CHOOSE or task == ADOPT:  # noqa: SIM109
            changed += _settle(it, block, size, task == CHOOSE)
        elif any_below(soft_maximum(beliefs, size, True), -1e308):
            return -inf
        elif task >= EVALUATE:
            result += _evaluate_nodes(it, block, size, is_hard, is_convex, task == COUNT)
        else:
            share = 1.0 / (messages.counting[block] + schedule.degrees[block]) if is_convex else splat(1.0, WIDTH)
            result = maximum(_update(it, block, size, share, damping, floor), result)
    total_: float = lane_sum(result) if task >= EVALUATE else lane_max(result) + changed
    return total_
