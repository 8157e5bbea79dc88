"""Belief propagation, loopy or convex: sweeps until the messages settle, and then reads an answer from them."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from andor_runtime.fields.graph import Floats, Ints
from andor_runtime.fields.messages import ROWS_AT_ONCE, Kernels, Messages
from andor_runtime.fields.options import BP, ConvexBP
from andor_runtime.fields.potentials import IMPOSSIBLE, Potentials, Solution, score_regions
from andor_runtime.fields.regions import Regions
from andor_runtime.fields.schedule import Schedule
from andor_runtime.fields.search import repair
from andor_runtime.fields.sweeps import ADOPT, BACKWARDS, CHOOSE, COUNT, EVALUATE, FORWARDS, Sweep, prepare, sweep
from andor_runtime.kernels.frame import LANES

_DEEPEST = 100.0  # Times the largest score: how far below its best a message of loopy BP may put a value.
_POLISHES = 4  # Sweeps in which each node takes its best value given the others'.
_PATIENCE, _DAMPING = 8, 0.5  # Sweeps that bring no progress before damping sets in; and how much does then.


@dataclass
class Kept:
    """Messages that outlive a query, so that the next can start from them."""

    sent: Floats | None = None
    sweeps: int = 0
    temperature: float = 0

    def at(self, temperature: float) -> "Kept":
        """Scores come divided by the temperature, and so must messages."""
        if self.sent is not None and temperature and temperature != self.temperature:
            self.sent *= self.temperature / temperature
        self.temperature = temperature
        return self


def _packs(count: int) -> Floats:
    memory = np.zeros(LANES * (count + 1))
    skip = -memory.ctypes.data // 8 % LANES  # A vector that straddles two cache lines costs twice as much.
    return memory[skip : skip + LANES * count].reshape(-1, LANES)


def _start(
    regions: Regions, scores: Potentials, schedule: Schedule, sent: Floats, counting: Floats, is_hard: bool
) -> Sweep:
    types, slots, sizes = schedule.types, len(schedule.slot_types), np.diff(schedule.value_ends)
    widest = max(int(np.diff(types.entry_ends).max(initial=0)) // int(sizes.min()), regions.most_values)
    lengths = schedule.value_ends[-1], slots, slots, schedule.own_ends[-1], widest, widest + 1
    unary, *rest = map(_packs, lengths)
    messages = Messages(schedule, Kernels.of(regions, scores, schedule, is_hard), sent, unary, counting, *rest)
    prepare(regions, scores, messages)
    received, beliefs = _packs((np.diff(schedule.slot_ends) * sizes).max() + ROWS_AT_ONCE), _packs(regions.most_values)
    labels = np.zeros(len(regions.graph.sizes), np.int32)
    return Sweep(
        regions, scores, messages, received, beliefs, labels, Potentials.zeros(regions), _packs(types.entry_ends[-1])
    )


def _converge(it: Sweep, options: BP | ConvexBP, kept: Kept, is_hard: bool) -> Solution:
    is_convex, is_forest = isinstance(options, ConvexBP), not it.regions.loops.any()
    damping = 0.0 if isinstance(options, ConvexBP) or is_forest else options.damping
    residual, least, waited, sweeps, is_exact = inf, inf, 0, 0, is_forest and not is_convex
    # Hard constraints in a loop feed a message back on itself, until it has no digits left or is taken for -inf.
    floor = -inf if is_convex or is_forest else -_DEEPEST * (1 + it.scores.largest())
    while sweeps < options.max_sweeps and (is_exact or not residual < options.tolerance):
        damped = damping if damping is not None else _DAMPING * (waited >= _PATIENCE)
        residual = sweep(it, FORWARDS if kept.sweeps % 2 else BACKWARDS, is_hard, is_convex, float(damped), floor)
        sweeps, kept.sweeps = sweeps + 1, kept.sweeps + 1
        if residual == -inf:
            return IMPOSSIBLE
        if is_exact and sweeps == 2:
            return Solution(0, sweeps=sweeps)
        least, waited = min(least, residual), 0 if residual < least and waited < _PATIENCE else waited + 1
    return Solution(0, bound=inf, sweeps=sweeps, residual=residual, converged=residual < options.tolerance)


def _polish(it: Sweep, rounds: int) -> Ints:
    for _ in range(rounds):
        if not sweep(it, CHOOSE, True, False, 0.0, 0.0):
            break
    return it.labels


def _decode(it: Sweep, found: Solution) -> Solution:
    """Chooses values one by one, each given those before it. If hard constraints defeat that, a search takes over."""
    regions, scores = it.regions, it.scores
    sweep(it, CHOOSE, True, False, 0.0, 0.0)
    if found.bound is not None and score_regions(regions, scores, it.labels) == -inf:
        if not repair(regions, scores, it.counts.unary, it.labels):
            return IMPOSSIBLE
        sweep(it, ADOPT, True, False, 0.0, 0.0)
    labels = _polish(it, 0 if found.bound is None else _POLISHES)
    return replace(found, value=score_regions(regions, scores, labels), labels=labels)


def solve(
    regions: Regions,
    scores: Potentials,
    schedule: Schedule,
    options: BP | ConvexBP,
    is_hard: bool,
    is_counted: bool,
    kept: Kept | None = None,
) -> Solution:
    is_convex, unit, counting = isinstance(options, ConvexBP), 1.0, np.ones_like(schedule.degrees)
    if isinstance(options, ConvexBP):
        # The bound holds if a node's and its regions' numbers add up to 1. Scores are scaled so that a region's is 1.
        unit = 1.0 if is_hard else options.factor
        counting = np.maximum(options.node, 1 - options.factor * schedule.degrees) / options.factor
        counting[schedule.degrees < 0] = 2
        scores = scores if unit == 1 else Potentials(scores.unary / unit, scores.gains / unit, scores.tables)
    kept = kept or Kept()
    if kept.sent is None or len(kept.sent) != schedule.message_ends[-1]:
        kept.sent = _packs(schedule.message_ends[-1])
    it = _start(regions, scores, schedule, kept.sent, counting, is_hard)
    if (found := _converge(it, options, kept, is_hard)) is IMPOSSIBLE:
        return found
    if is_hard:
        if found.bound is not None:  # Any messages give a bound.
            found = replace(found, bound=sweep(it, COUNT, True, True, 0.0, 0.0))
        kept.sent = None  # Decoding spoils them.
        return IMPOSSIBLE if found.bound == -inf else _decode(it, found)
    value = unit * sweep(it, COUNT if is_counted else EVALUATE, False, is_convex, 0.0, 0.0)
    if value == -inf:
        return IMPOSSIBLE
    types, counts = schedule.types, it.counts
    for kind in np.flatnonzero((types.tables >= 0) & (types.positions == 0)).tolist() if is_counted else ():
        own = slice(*regions.table_ends[types.tables[kind] : types.tables[kind] + 2])
        counts.tables[own] = it.tied_counts[slice(*types.entry_ends[kind : kind + 2])].sum(axis=1)
    np.multiply(counts.tables, unit, out=counts.tables)
    return replace(found, value=value, counts=counts if is_counted else None, bound=value if is_convex else found.bound)
