"""What happens to a leaf's scores before they enter the semiring."""

from math import inf
from typing import Any

from andor_runtime.kernels.frame import NO_BLAME, Status
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import (
    Width,
    absolute,
    active,
    any_below,
    block,
    extent,
    flat,
    if_below,
    lane_sum,
    lanes,
    share,
    splat,
)

_LANES, _SAMPLES = 16, 4
WIDTH = Width(_LANES)
_THIN = 0.4  # Of the entries.


@helper
def temper(frame: Any, leaf: Any) -> None:
    """Multiplies the finite scores by the frame's scale, and objects to NaN and +inf."""
    scores, scale, sound = flat(leaf), frame.scale, splat(1.0, WIDTH)
    for k in lanes(0, extent(scores, 0), WIDTH):
        score = active(k, scores[k], 0.0)
        sound = if_below(score, inf, sound, 0.0)
        if scale != 1:
            scores[k] = if_below(-inf, score, score * scale, score)
    if any_below(sound, 1.0):
        frame.status = Status.SUSPECT.value


@helper
def is_thin(data: Any) -> bool:
    """Whether so few of an input's entries seem to differ from 0 that a product had better look for those."""
    count, found = extent(flat(data), 0), splat(0.0, WIDTH)
    for sample in range(_SAMPLES):
        for k in lanes(sample * count // _SAMPLES, min(count, sample * count // _SAMPLES + _LANES), WIDTH):
            found += active(k, if_below(0.0, absolute(flat(data)[k]), 1.0, 0.0), 0.0)
    return bool(count >= _SAMPLES * _LANES and lane_sum(found) < _THIN * _SAMPLES * _LANES)


@helper
def checked(frame: Any, score: float, fault: int) -> float:
    """Turns a fault into +inf, unless another is being blamed."""
    if score < inf:
        return score
    return inf if frame.blame < 0 or frame.blame == fault else 0.0


@helper
def settle(frame: Any, leaf: Any) -> None:
    """A fault is an error only in a derivation that is otherwise possible. To look for one, faults score 1 and
    all else that is finite 0. Once none is found, faults may as well rule their entries out."""
    scores, blaming = flat(leaf), frame.blame != NO_BLAME
    for k in range(extent(scores, 0)):
        if blaming and scores[k] > -inf:
            scores[k] = 1.0 if scores[k] == inf else 0.0
        elif not scores[k] < inf:
            scores[k] = -inf


@helper
def deduct(frame: Any, leaf: Any, counts: Any) -> None:
    """Takes a leaf's expected score from the log partition function. What all leaves leave is the entropy."""
    scores, uses, total = flat(leaf), flat(counts), splat(0.0, WIDTH)
    for k in lanes(0, extent(scores, 0), WIDTH):
        total += active(k, share(uses[k], scores[k]), 0.0)
    frame.result -= lane_sum(total)


@helper
def exclude(leaf: Any, counts: Any) -> None:
    """Rules out the entries that have a count."""
    scores, uses = flat(leaf), flat(counts)
    for k in lanes(0, extent(scores, 0), WIDTH):
        scores[k] = if_below(0.0, uses[k], -inf, scores[k])


@helper
def enlist(leaf: Any, places: Any, sides: Any) -> None:
    """Lists the indices of a leaf's possible entries, given the start and stop of each of its axes."""
    rows, last, count = block(leaf, ()), len(sides) // 2 - 1, 0
    for row in range(extent(rows, 0)):
        for column in range(extent(rows, 1)):
            if rows[row, column] > -inf:
                count, rest = count + 1, row
                places[count, last] = sides[2 * last] + column
                for k in range(last - 1, -1, -1):
                    rest, index = divmod(rest, sides[2 * k + 1] - sides[2 * k])
                    places[count, k] = sides[2 * k] + index
    places[0, 0] = count


def start_afresh(frame: Any) -> None:
    """Keeps this example from sharing tables, and their counts, with others."""
    frame.fresh = True
