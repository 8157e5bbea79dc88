"""Incremental CCCP: one loop that mines planes, solves on them, moves the hidden choices and takes in more examples.

A pass runs inference at fixed weights, so it gives the objective as well as planes. Between passes the dual is solved
on the planes alone. The reference terms are anchored at the best weights so far; a pass that finds better ones ends a
round. An example's planes then move with its anchor and keep their shares, so nothing is mined twice.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, inf
from typing import Any

import numpy as np

from andor_runtime.kernels.jit import entry
from andor_runtime.learning.blocks import Blocks
from andor_runtime.learning.criteria import Difference
from andor_runtime.learning.dual import Dual
from andor_runtime.learning.frank_wolfe import FrankWolfe
from andor_runtime.learning.mining import SLACK, is_known, mine
from andor_runtime.learning.objective import Objective, Risk
from andor_runtime.learning.planes import Planes, add_plane, measure, move_planes
from andor_runtime.learning.problem import Integers, Progress, Vector
from andor_runtime.learning.terms import Anchors, Compiled, Terms, anchor_height, anchor_shift, tangent

_FIRST_GAP = 0.5  # Of the objective: where the first round ends, whose anchors are only a guess.
_SHARE_LEFT = 0.1  # Of the gap: what the known planes may leave.
_WORK_AFTER_PASS, _WORK_AFTER_STAGE = 10, 0.5  # At most, in passes.
_LEAST_PASS = 2e6  # Entries. A pass counts as no less, so that small problems are solved fully.
_SCOUTING_GAP = 0.2  # Of the objective: above it, a pass at fixed weights follows one at moving weights.
_STAGES = 8  # Of such a pass.
_LEAST_STEP = 0.2  # Of the way from the best weights to those that the planes imply.


@entry
def _survey(
    it: Compiled, order: Any, done: int, planes: Planes, best: Anchors, floors: Any, more: int, values: Any
) -> int:
    """Notes each term's true value, which is against the `best` reference. One at its floor gives no plane, though it
    may be above its anchor: that plane would only hold its hidden choices where they are."""
    w = it.plane.w
    for position in range(done, len(order)):
        term = order[position]
        if not add_plane(planes, term, it.plane, 0, floors[term]):
            return position
        value, count = tangent(it, term)
        if count < 0:
            return position
        reference = anchor_height(best, term, w)
        lift = reference - anchor_height(it.anchors, term, w)
        values[term], floor = value - lift, floors[term] + lift + 1e3 * SLACK * (1 + abs(reference))
        if value > floor:
            measure(planes, term, w)
            if not is_known(planes, term, value) and not add_plane(planes, term, it.plane, count, value):
                return position
            mine(it, planes, term, more, value, floor)
    return len(order)


@entry
def _follow(
    it: Compiled, order: Any, done: int, planes: Planes, new: Anchors, floors: Any, factors: Any, pull: Any
) -> int:
    """Moves the terms' planes from their present anchors to the new ones."""
    for position in range(done, len(order)):
        term = order[position]
        offset, count = anchor_shift(it, term, new)
        if not move_planes(planes, term, it.plane, count, offset, floors[term], factors[term], pull):
            return position
    return len(order)


class _Play:
    """The examples that are in play: the first `count` of an order in which those with hidden choices come first."""

    def __init__(self, options: Incremental, objective: Objective, terms: Terms, random: np.random.Generator) -> None:
        self._options, self._objective, self._terms, self._random = options, objective, terms, random
        self.blocks = Blocks(objective, terms, options.planes, options.memory, _LEAST_PASS)
        self._is_hidden = ~terms.anchors.known
        order, hidden = random.permutation(len(terms.factors)), int(self._is_hidden.sum())
        self._order = order[np.argsort(~self._is_hidden[order], kind="stable")]
        self.has_hidden = hidden > 0
        self._always = hidden if hidden < len(order) else 0
        self._count = self._always + ceil(options.start * (len(order) - self._always))
        self._values, self._found = np.zeros(len(order)), terms.anchors

    @property
    def examples(self) -> Integers:
        return self._order[: self._count]

    @property
    def is_whole(self) -> bool:
        return self._count == len(self._order)

    def _hidden(self, examples: Integers) -> Any:
        return self._is_hidden & np.isin(np.arange(len(self._order)), examples)

    def guess(self, w: Vector) -> None:
        """Anchors the hidden choices at their expected features at T = 1."""
        terms, hidden = self._terms, self._hidden(self.examples)
        offsets = terms.tangents(w, hidden).offsets  # Those of soft tangents would have the entropy in them.
        terms.anchors = terms.tangents(w, hidden, terms.problem.oracle(1, 0, True))._replace(offsets=offsets)

    def survey(self, w: Vector, examples: Integers) -> float:
        """Mines these examples. Gives the objective of all in play, if any others were last surveyed here too."""
        terms, hidden = self._terms, self._hidden(examples)
        self._found = terms.anchors  # The last ones are free before the new ones take any memory.
        self._found = terms.tangents(w, hidden) if hidden.any() else terms.anchors
        if not terms.anchors.known[examples].all():
            terms.anchors = self._found
        terms.problem.load(w)
        rest = self._found, terms.floors, self._options.planes - 1, self._values
        terms.sweep(_survey, np.sort(examples), lambda _: (self.blocks.bundles.with_room(), *rest))
        return self._objective.penalty(w) + float(self.blocks.factors @ self._values)

    def solve(self, dual: Dual, gap: float, passes: float = _WORK_AFTER_PASS) -> tuple[Vector, float]:
        self.blocks.load(dual)
        return self.blocks.solve(self._random.permutation(self.examples), dual, _SHARE_LEFT * gap, passes)[:2]

    def scout(self, w: Vector, dual: Dual, gap: float) -> Vector:
        """Mines the examples with no hidden choices a few at a time, each time at the weights `w` that the planes so
        far imply. At fixed weights that are far from the optimum, all examples would expose the same fault."""
        plain = self._random.permutation(self.examples[~self._is_hidden[self.examples]])
        stages = np.array_split(plain, min(_STAGES, len(plain))) if len(plain) else []
        for stage in stages:
            self.survey(w, stage)
            w = self.solve(dual, gap, _WORK_AFTER_PASS if stage is stages[-1] else _WORK_AFTER_STAGE)[0]
        return w

    def end_round(self, w: Vector, value: float, dual: Dual) -> None:
        """Moves the anchors to the weights of the last survey, and takes in more examples."""
        terms, before = self._terms, self._count
        rest = self._found, terms.floors, self.blocks.factors, dual.implied.pull
        terms.sweep(
            _follow, np.flatnonzero(self._hidden(self.examples)), lambda _: (self.blocks.bundles.with_room(), *rest)
        )
        terms.anchors = self._found
        if not self.is_whole:
            self._count = min(len(self._order), self._always + ceil(self._options.growth * (before - self._always)))
            value = self.survey(w, self._order[before : self._count])
        dual.restart(w, value)


@dataclass(frozen=True)
class Incremental(FrankWolfe):
    """For inference that costs much more than a step in the dual, as in detection. Of the examples with no hidden
    choices, the share `start` is in play at first, and each round multiplies that by `growth`. It stops when all are,
    and no further round could gain more than `gap` times the objective."""

    planes: int = 8
    start: float = 0.125
    growth: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 < self.start <= 1 and 1 < self.growth < inf):
            raise ValueError(f"start must be in (0, 1] and growth above 1, not {self.start} and {self.growth}")

    def needs_convexity(self, risk: Risk) -> bool:
        return not isinstance(risk, Difference)

    def minimise(self, objective: Objective, w: Vector, seed: int) -> Iterator[Progress]:
        return self.minimise_in_rounds(objective, w, seed, True)

    def minimise_in_rounds(self, objective: Objective, w: Vector, seed: int, trained: bool) -> Iterator[Progress]:
        risk, problem, random = objective.risk, objective.problem, np.random.default_rng(seed)
        if not isinstance(risk, Difference):
            yield from super().minimise(objective, w, seed)
            return
        play = _Play(self, objective, risk.terms(), random)
        is_first = play.has_hidden
        if is_first and not (trained or risk.is_smooth):
            play.guess(w)
        at, value, step = w, play.survey(w, play.examples), 0.5
        dual, gap = Dual(objective, w, self.gap, problem.slots, len(problem.stored), value), abs(value)
        while True:
            (w, mixture), best = play.solve(dual, gap), dual.best
            size = abs(best.objective)
            gap = max(best.objective - objective.penalty(w) - dual.proximal(w) - mixture, self.gap * size)
            progress = dual.report(w, mixture, (at, value) if dual.is_proximal else (best.w, best.objective))
            is_early = is_first or not play.is_whole
            yield replace(progress, gap=None, converged=False, is_early=True) if is_early else progress
            if progress.converged and not is_early:
                return
            must_end = progress.converged or (is_first and gap <= _FIRST_GAP * size)
            if gap > _SCOUTING_GAP * size and not must_end:
                w = play.scout(w, dual, gap)
            # Planes from nearer the best weights say more about the optimum than those from a wild swing.
            at = w if progress.converged or dual.is_proximal else best.w + step * (w - best.w)
            value = play.survey(at, play.examples)
            is_better = value < dual.best.objective
            step = min(1.0, 1.2 * step) if is_better else max(_LEAST_STEP, 0.6 * step)
            if must_end or (is_better and not is_first):
                play.end_round(at, value, dual)
                is_first, value = False, dual.best.objective
            dual.offer(at, value)
