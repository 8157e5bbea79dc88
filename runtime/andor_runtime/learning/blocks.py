"""Work in the dual on the planes that are known, which needs no examples. A block is one term's shares.

With the distances between a term's planes at hand, steps among them need none of their entries. So a block is solved in
its shares, and then the weights move once.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from andor_runtime.kernels.jit import entry, helper
from andor_runtime.learning.dual import Dual, Implied, implied_weight
from andor_runtime.learning.objective import Objective
from andor_runtime.learning.planes import Bundles, Planes, foresee, measure, pair_of
from andor_runtime.learning.problem import Integers, Vector
from andor_runtime.learning.terms import Plane, Terms

_MOST_PLANES = 24  # For each term. Beyond it, the two with the least shares are merged.
_LONGEST_RUN, _FEWEST_RUNS = 64, 1000
_LITTLE = 0.5  # Of a term's share of the gap that may be left.
_SOLVED = 0.1  # Of the spread of a block's heights.
_WORK_PER_TERM, _WORK_PER_ENTRY = 8000, 8  # In operations of inference.
_GLIMPSES, _ENTRIES_PER_WEIGHT = 32, 4  # At most, of the weights for their mean; and the least work between two.


def _run_length(count: int) -> int:
    """Many terms do not fit in the cache, and one after another at random would each wait for memory."""
    return min(_LONGEST_RUN, 1 + count // _FEWEST_RUNS)


def in_runs(count: int, random: np.random.Generator) -> Integers:
    length = _run_length(count)
    order = (length * random.permutation(-(-count // length))[:, None] + np.arange(length)).ravel()
    return order[order < count]


@helper
def _spread(planes: Planes, own: Any, sums: Any, dual: Implied, factor: float) -> float:
    """Writes a multiple of the slope to the sums. Gives its squared length, with each entry counted by its `give`."""
    length = 0.0
    for k in range(np.uintp(own.start), np.uintp(own.stop)):
        slot = np.uint32(planes.slots[k])
        sums[slot] = factor * planes.values[k]
        length += sums[slot] ** 2 * dual.give[0 if dual.plain else dual.kinds[slot]]
    return length


@helper
def _find_distances(planes: Planes, term: int, a: int, dual: Implied, sums: Any) -> int:
    """From one plane to the term's others, where they are not known. Gives how many entries that read."""
    own, length, read = planes.of[term], -1.0, 0
    for b in range(planes.counts[term]):
        if b != a and planes.distances[pair_of(a, b), term] == 0:
            length = total = _spread(planes, own[a], sums, dual, 1.0) if length < 0 else length
            for k in range(np.uintp(own[b].start), np.uintp(own[b].stop)):
                slot, value = np.uint32(planes.slots[k]), planes.values[k]
                total += value * (value - 2 * sums[slot]) * dual.give[0 if dual.plain else dual.kinds[slot]]
            planes.distances[pair_of(a, b), term], read = max(total, 1e-300), read + own[b].stop - own[b].start
    if length >= 0:
        _spread(planes, own[a], sums, dual, 0.0)
    return read


@helper
def _pull(planes: Planes, own: Any, change: float, dual: Implied, w: Any) -> None:
    if dual.plain:  # The pull is brought up to date when the work ends.
        change *= dual.give[0]
        for k in range(np.uintp(own.start), np.uintp(own.stop)):
            w[np.uint32(planes.slots[k])] += change * planes.values[k]
    else:
        for k in range(np.uintp(own.start), np.uintp(own.stop)):
            slot = np.uint32(planes.slots[k])
            dual.pull[slot] += change * planes.values[k]
            w[slot] = implied_weight(dual, slot)


@helper
def solve_block(planes: Planes, term: int, factor: float, dual: Implied, plane: Plane) -> tuple[float, int]:
    """Moves share from the term's lowest plane that has any to its highest, by the best step, again and again. The
    heights must be up to date, and are then so but for a constant. Gives the term's part of the gap before that, and
    how many entries were read."""
    own, count, moved, gap, enough, read = planes.of[term], planes.counts[term], planes.moved, 0.0, 0.0, 0
    for turn in range(2 * count - 3):
        top, bottom, high, low, mixed = 0, 0, -inf, inf, 0.0
        for j in range(count):
            mixed += own[j].share * own[j].height
            if own[j].height > high:
                top, high = j, own[j].height
            if own[j].height < low and own[j].share > 0:
                bottom, low = j, own[j].height
        if high - low <= max(enough, 1e-12 * abs(high)):
            break
        if not turn:
            gap, enough = factor * (high - mixed), _SOLVED * (high - low)
        for j in (top, bottom):
            read += _find_distances(planes, term, j, dual, plane.sums) + count
        step = min(own[bottom].share, (high - low) / (planes.distances[pair_of(top, bottom), term] * factor))
        own[top].share, moved[top] = own[top].share + step, moved[top] + step
        own[bottom].share, moved[bottom] = own[bottom].share - step, moved[bottom] - step
        for j in range(count):
            from_top = 0.0 if j == top else planes.distances[pair_of(top, j), term]
            from_bottom = 0.0 if j == bottom else planes.distances[pair_of(bottom, j), term]
            own[j].height += step * factor * (from_top - from_bottom) / 2
    for j in range(count):
        if moved[j]:
            _pull(planes, own[j], -factor * moved[j], dual, plane.w)
            moved[j], read = 0.0, read + own[j].stop - own[j].start
    return gap, read


class _Rounds(NamedTuple):
    """They end when the gap is `enough`, or after reading a `budget` of entries. `live` and `runs` are room for the
    terms, and `mean` gets that of the weights, with later ones counting for more."""

    enough: float
    budget: float
    length: int
    seed: int
    live: Integers
    runs: Integers
    mean: Vector


@entry
def _revisit(terms: Any, it: _Rounds, planes: Planes, factors: Any, dual: Implied, plane: Plane) -> None:
    """Goes round the terms in shuffled runs. One that has little to give rests for some rounds."""
    state, live, runs, length, count, rounds = np.uint64(it.seed), it.live, it.runs, it.length, 0, 0
    spent, glimpses, pace = 0, 0, max(it.budget / _GLIMPSES, _ENTRIES_PER_WEIGHT * len(it.mean))
    while spent < it.budget:
        whole = count == 0
        if whole:
            count = len(terms)
            for k in range(count):
                live[k] = terms[k]
        for run in range((count + length - 1) // length):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = np.int64(((state >> np.uint64(32)) * np.uint64(run + 1)) >> np.uint64(32))
            runs[run] = runs[other]
            runs[other] = run
        gap = 0.0
        for run in range((count + length - 1) // length):
            stop = min(count, (runs[run] + 1) * length)
            for k in range(runs[run] * length, stop):
                term = live[k]
                foresee(planes, live[min(k + 1, stop - 1)], live[min(k + 3, stop - 1)])
                spent += measure(planes, term, plane.w)
                gained, read = solve_block(planes, term, factors[term], dual, plane)
                gap, spent = gap + gained, spent + read + 20
                live[k] = term if gained > _LITTLE * it.enough / len(terms) else -1
            if spent > pace * (glimpses + 1):
                glimpses += 1
                for slot in range(len(it.mean)):
                    it.mean[slot] += (plane.w[slot] - it.mean[slot]) * (3 / (glimpses + 2))
        kept, rounds = 0, rounds + 1
        if gap <= it.enough and whole:
            break
        for k in range(0 if gap <= it.enough or rounds % 8 == 0 else count):
            live[kept], kept = live[k], kept + (live[k] >= 0)
        count = kept
    for slot in range(len(it.mean)):
        it.mean[slot] += (plane.w[slot] - it.mean[slot]) * (3 / (glimpses + 3))


@entry
def _mixed_offset(planes: Planes, factors: Any, terms: Any) -> float:
    total = 0.0
    for term in terms:
        for j in range(planes.counts[term]):
            total += factors[term] * planes.of[term, j].share * planes.of[term, j].offset
    return total


class Solved(NamedTuple):
    """The implied weights `w`, and the `mixture` of the terms' planes there. Each step jolts the weights, and so their
    recent `mean` has a lower objective."""

    w: Vector
    mixture: float
    mean: Vector


class Blocks:
    """A run of inference gives up to `planes`, and they take at most `memory` bytes."""

    def __init__(self, objective: Objective, terms: Terms, planes: int, memory: float, least_pass: float = 0) -> None:
        self._problem, self._plane, self.factors = objective.problem, terms.compiled.plane, objective.C * terms.factors
        self.bundles = Bundles(terms.floors, max(_MOST_PLANES, 4 * planes), memory, self._plane.sums)
        self._pass = max(least_pass, (self._problem.work + _WORK_PER_TERM * len(self.factors)) / _WORK_PER_ENTRY)
        self._give: Vector | None = None
        if planes > 1:
            terms.allow_mining()

    def load(self, dual: Dual) -> None:
        """Before any block is solved: the implied weights, and the measure of distances."""
        self._problem.load(dual.weights())
        if self._give is None or not np.array_equal(self._give, dual.implied.give):
            self._give = dual.implied.give.copy()
            self.bundles.forget_distances()

    def solve(self, order: Integers, dual: Dual, enough: float, passes: float) -> Solved:
        """Works on these terms for at most as long as so many passes."""
        planes, stored, slots = self.bundles.planes, self._problem.stored, self._problem.slots
        live, mean = np.sort(order[planes.counts[order] > 1]), stored.copy()
        if len(live):
            budget, seed = float(passes * self._pass), int(order[0]) + 1
            rounds = _Rounds(float(enough), budget, _run_length(len(live)), seed, live.copy(), live.copy(), mean)
            _revisit(live, rounds, planes, self.factors, dual.implied, self._plane)
        w = stored[slots]
        if dual.implied.plain:
            dual.implied.pull[slots] = w / dual.implied.give[0]
        return Solved(w, _mixed_offset(planes, self.factors, order) - float(dual.slope() @ w), mean[slots])
