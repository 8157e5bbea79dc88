"""Belief propagation, loopy or convex: sweeps until the messages settle, and then reads an answer from them."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from andor_runtime.fields.bands import Bands, packs
from andor_runtime.fields.graph import Floats, Ints
from andor_runtime.fields.options import BP, ConvexBP
from andor_runtime.fields.potentials import IMPOSSIBLE, Potentials, Solution, score_regions
from andor_runtime.fields.regions import Regions
from andor_runtime.fields.schedule import Schedule
from andor_runtime.fields.search import repair
from andor_runtime.fields.sweeps import ADOPT, CHOOSE

_DEEPEST = 100.0  # Times the largest score: how far below its best a message of loopy BP may put a value.
_POLISHES = 4  # Sweeps in which each node takes its best value given the others'.
_MEASURED = 4  # Every so many sweeps measure how far messages move, which makes them slower.
_PATIENCE, _DAMPING = 12, 0.5  # After so many sweeps, one that shows no progress brings in so much damping.


@dataclass
class Kept:
    """Messages that outlive a query, so that the next can start from them."""

    sent: Floats | None = None
    sweeps: int = 0
    temperature: float = 0

    def __deepcopy__(self, _: object) -> Kept:
        copy = replace(self, sent=None if self.sent is None else packs(len(self.sent))[0])
        if copy.sent is not None:
            copy.sent[:] = self.sent
        return copy

    def at(self, temperature: float) -> Kept:
        """Scores come divided by the temperature, and so must messages."""
        if self.sent is not None and temperature and temperature != self.temperature:
            self.sent *= self.temperature / temperature
        self.temperature = temperature
        return self


def _is_constrained(scores: Potentials) -> bool:
    return bool(min(scores.tables.min(initial=0), scores.gains.min(initial=0)) == -inf)


def _converge(it: Bands, options: BP | ConvexBP, kept: Kept) -> Solution:
    regions, scores, is_convex = it.regions, it.scores, isinstance(options, ConvexBP)
    is_exact = not is_convex and not regions.loops.any()
    damping = options.damping if isinstance(options, BP) and not is_exact else 0.0
    # Hard constraints in a loop feed a message back on itself, until it has no digits left or is taken for -inf.
    floor = -_DEEPEST * (1 + scores.largest()) if not (is_convex or is_exact) and _is_constrained(scores) else -inf
    residual, least, sweeps = inf, inf, 0
    while sweeps < options.max_sweeps and (is_exact or not residual < options.tolerance):
        sweeps, kept.sweeps = sweeps + 1, kept.sweeps + 1
        measures = sweeps % _MEASURED == 0 or sweeps in (2, options.max_sweeps)
        moved = it.sweep(kept.sweeps % 2 == 1, is_convex, float(damping or 0), floor, measures)
        if moved == -inf:
            return IMPOSSIBLE
        if is_exact and sweeps == 2:
            return Solution(0, sweeps=sweeps)
        if measures:
            damping = _DAMPING if damping is None and moved >= least and sweeps > _PATIENCE else damping
            residual, least = moved, min(least, moved)
    return Solution(0, bound=inf, sweeps=sweeps, residual=residual, converged=residual < options.tolerance)


def _polish(it: Bands, rounds: int) -> Ints:
    for _ in range(rounds):
        if not it.settle(CHOOSE):
            break
    return it.labels


def _decode(it: Bands, found: Solution) -> Solution:
    """Chooses values one by one, each given those before it. If hard constraints defeat that, a search takes over."""
    regions, scores = it.regions, it.scores
    it.settle(CHOOSE)
    if found.bound is not None and score_regions(regions, scores, it.labels) == -inf:
        if not repair(regions, scores, it.counts.unary, it.labels):
            return IMPOSSIBLE
        it.settle(ADOPT)
    labels = _polish(it, 0 if found.bound is None else _POLISHES)
    return replace(found, value=score_regions(regions, scores, labels), labels=labels)


def solve(
    regions: Regions,
    scores: Potentials,
    schedule: Schedule,
    options: BP | ConvexBP,
    is_hard: bool,
    is_counted: bool,
    kept: Kept | None,
    threads: int,
) -> Solution:
    is_convex, unit, counting = isinstance(options, ConvexBP), 1.0, np.ones_like(schedule.degrees)
    if isinstance(options, ConvexBP):
        # The bound holds if a node's and its regions' numbers add up to 1. Scores are scaled so that a region's is 1.
        unit = 1.0 if is_hard else options.factor
        counting = np.maximum(options.node, 1 - options.factor * schedule.degrees) / options.factor
        counting[schedule.degrees < 0] = 2
        scores = scores if unit == 1 else Potentials(scores.unary / unit, scores.gains / unit, scores.tables)
    kept = kept or Kept()
    if kept.sent is None or len(kept.sent) != schedule.message_ends[-1] + 1:
        kept.sent = packs(schedule.message_ends[-1] + 1)[0]
    it = Bands(regions, scores, schedule, kept.sent, counting, is_hard, threads)
    # Any messages give a bound. Under hard constraints those of loopy BP give a poor one, and no messages a better.
    ceiling = it.evaluate(True, is_counted=False) if is_hard and _is_constrained(scores) else inf
    if (found := _converge(it, options, kept)) is IMPOSSIBLE:
        return found
    if is_hard:
        if found.bound is not None:
            found = replace(found, bound=min(ceiling, it.evaluate(True, is_counted=True)))
        kept.sent = None  # Decoding spoils them.
        return IMPOSSIBLE if found.bound == -inf else _decode(it, found)
    value = unit * it.evaluate(is_convex, is_counted)
    if value == -inf:
        return IMPOSSIBLE
    counts = it.counts
    np.multiply(counts.tables, unit, out=counts.tables)
    return replace(found, value=value, counts=counts if is_counted else None, bound=value if is_convex else found.bound)
