"""The distance transform of a line: `result[x]` is the greatest `signal[u] + spring[u - x + shift]`.

Vectors of `x` try the offsets from the spring's peak outwards. If it is concave they stop where no signal could make
up for it, which is soon. Where a quadratic spring is too slack for that, the upper envelope of its parabolas is built
instead, in time linear in the line's length.
"""

from math import inf
from typing import Any

from andor_runtime.kernels.frame import WIDEST
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import (
    Width,
    active,
    any_below,
    extent,
    flat,
    lane_max,
    lanes,
    maximum,
    minimum,
    splat,
)

_LANES = 16
_WIDTH = Width(_LANES)
_STRIDE = 4  # Offsets between tests for stopping.
_FURTHEST = 100  # Offsets on each side that take as long as the envelope.
_ROUNDING = 1e-14

# The first and last possible offsets, the best one, if it is concave, and a and b of -a·d² + b·d; a is 0 if it is not.
type Shape = tuple[int, int, int, bool, float, float]


@helper
def spring_shape(table: Any) -> Shape:
    spring = flat(table)
    low, high, peak, size = extent(table, 0), -1, 0, 0.0
    for d in range(extent(table, 0)):
        if spring[d] > -inf:
            low, high, size = minimum(low, d), d, maximum(size, abs(spring[d]))
            peak = d if spring[d] > spring[peak] else peak
    if high - low < 2:
        return low, high, peak, True, 0.0, 0.0
    middle = (low + high) // 2
    left, right = (spring[middle] - spring[low]) / (middle - low), (spring[high] - spring[middle]) / (high - middle)
    a = (left - right) / (high - low)
    concave, quadratic = True, a > 0
    for d in range(low + 1, high):
        concave &= spring[d - 1] + spring[d + 1] - 2 * spring[d] <= _ROUNDING * size
        quadratic &= abs(spring[low] + (d - low) * (left - a * (d - middle)) - spring[d]) <= _ROUNDING * size
    return low, high, peak, concave, a if quadratic else 0.0, left + a * (low + middle)


@helper
def _envelope(signal: Any, spring: Any, shape: Shape, shift: int, result: Any, count: int, room: Any) -> None:
    """Parabola k of the envelope is that of the signal at `room[0, k]`, and the highest from `room[1, k]` on."""
    (low, high, _, _, a, b), k = shape, -1
    for u in range(extent(room, 1)):
        if signal[u] > -inf:
            start = float(u + shift - high)
            while k >= 0:
                t = int(room[0, k])
                crossing = (u + t) / 2 + shift - (b + (signal[u] - signal[t]) / (u - t)) / (2 * a)
                start = maximum(minimum(crossing, t + shift - low + 0.5), u + shift - high)
                if start > room[1, k]:
                    break
                start, k = float(u + shift - high), k - 1
            k += 1
            room[0, k], room[1, k] = u, start
    for x in range(count - 1, -1, -1):
        while k >= 0 and room[1, k] > x:
            k -= 1
        u = int(room[0, k]) if k >= 0 else 0
        result[x] = signal[u] + spring[u - x + shift] if low <= u - x + shift <= high else -inf


@helper
def distance_transform(signals: Any, springs: Any, shape: Shape, shift: int, results: Any, room: Any) -> None:
    """The signal has a margin of -inf at each end. There is `room` for two rows as long."""
    signal, spring, result = flat(signals), flat(springs), flat(results)
    low, high, peak, concave, a, _ = shape
    length, count = extent(signals, 0), extent(results, 0)
    highs, lows = splat(-inf, _WIDTH), splat(-inf, _WIDTH)
    for u in lanes(WIDEST, length - WIDEST, _WIDTH):
        highs, lows = maximum(highs, active(u, signal[u], -inf)), maximum(lows, active(u, 0.0 - signal[u], -inf))
    most = lane_max(highs)
    if a > 0 and minimum(length, high - low) > 2 * _FURTHEST and most + lane_max(lows) > a * _FURTHEST**2:
        _envelope(signal, spring, shape, shift, result, count, room)
        return
    ceiling, first = most if concave or most == -inf else inf, 0
    for x in lanes(0, count, _WIDTH):
        start = maximum(low, WIDEST - first - _LANES + shift)
        stop = minimum(high + 1, length - WIDEST - first + shift)
        middle, best = maximum(start, minimum(peak, stop)), active(x, -inf, inf)
        for step, d, end in ((1, middle, stop), (-1, middle - 1, start - 1)):
            while (end - d) * step > 0 and any_below(best, ceiling + spring[d] if ceiling < inf else inf):
                for _ in range(minimum(_STRIDE, (end - d) * step)):
                    best, d = maximum(best, signal[x + (d - shift)] + spring[d]), d + step
        result[x], first = best, first + _LANES
