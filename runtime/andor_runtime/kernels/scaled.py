"""Scaled arithmetic: a block of numbers near 1, times a power of two.

No positive number may underflow unnoticed. Each block's entries stay above a floor that is high enough for
their products to be normal numbers, and an entry below it sends the example to the log semiring.
"""

import math
from math import inf
from typing import Any

from andor_runtime.kernels.frame import Status
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import (
    active,
    any_below,
    exp2,
    exponent,
    extent,
    if_below,
    inverse_power,
    lane_max,
    lanes,
    log,
    maximum,
    minimum,
    splat,
    sqrt,
)

LOG_2, LOG2_E = math.log(2), math.log2(math.e)
_ROUNDER = 1.5 * 2**52
_LEAST_PEAK = 2.0**-12
_LARGEST_SCORE = 1e12  # Beyond it, sums of exponents may not be exact.


@helper
def exponentiate(frame: Any, scores: Any, floor: float, width: Any) -> float:
    """Replaces a block of scores by their exponentials, less the power of two that it returns."""
    rows, columns = extent(scores, 0), extent(scores, 1)
    high, low = splat(-inf, width), splat(inf, width)
    for row in range(rows):
        for k in lanes(0, columns, width):
            score = active(k, scores[row, k], -inf)
            high, low = maximum(high, score), minimum(low, if_below(-inf, score, score, inf))
    peak: float = lane_max(high)
    shift = (peak * LOG2_E + _ROUNDER) - _ROUNDER
    if any_below(low, peak + exponent(floor) * LOG_2) or _LARGEST_SCORE < maximum(peak, -peak) < inf:
        frame.status = Status.SPREAD.value
    for row in range(rows):
        for k in lanes(0, columns, width):
            scores[row, k] = exp2(scores[row, k] * LOG2_E - shift)
    return shift


@helper
def normalise(frame: Any, values: Any, floor: float, width: Any) -> float:
    """Brings a block's greatest entry back to 1 if it has drifted far, and returns the exponent that this takes out."""
    rows, columns = extent(values, 0), extent(values, 1)
    high, low = splat(0.0, width), splat(inf, width)
    for row in range(rows):
        for k in lanes(0, columns, width):
            value = active(k, values[row, k], 0.0)
            high, low = maximum(high, value), minimum(low, if_below(0.0, value, value, inf))
    # Usually nothing need be done; and then the next block does not wait for the greatest entry to be found.
    ceiling = inverse_power(sqrt(sqrt(sqrt(floor))))
    if not (any_below(low, floor) | any_below(0.0 - high, -ceiling)) and any_below(0.0 - high, -_LEAST_PEAK):
        return 0.0
    peak = lane_max(high)
    if peak == 0:
        return -inf
    if any_below(low, floor * maximum(peak, 1.0)):
        frame.status = Status.SPREAD.value
    factor = inverse_power(peak)
    for row in range(rows):
        for k in lanes(0, columns, width):
            values[row, k] *= factor
    shift: float = exponent(peak)
    return shift


@helper
def unscaled(value: float, shift: float) -> float:
    logarithm: float = log(value)
    return logarithm + shift * LOG_2


@helper
def conclude(frame: Any, result: float) -> None:
    frame.result = result + frame.offset
    if result == -inf and frame.status == Status.DONE.value:
        frame.status = Status.IMPOSSIBLE.value
