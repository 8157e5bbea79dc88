"""Everything that is lowered straight to LLVM. All other kernels are plain Python over these."""

from andor_runtime.kernels.counting import each
from andor_runtime.kernels.functions import (
    absolute,
    cos,
    exp,
    exp2,
    exponent,
    exponential,
    floor,
    if_below,
    inverse_power,
    log,
    logarithm,
    matches,
    maximum,
    minimum,
    nearest,
    pick,
    power_of_two,
    ratio,
    share,
    sin,
    sqrt,
    times,
    weighted,
)
from andor_runtime.kernels.scans import nonzero
from andor_runtime.kernels.tables import (
    address,
    block,
    codes,
    doubles,
    extent,
    fill,
    flat,
    frame_at,
    halves,
    integers,
    invoke,
    packed,
    prefetch,
    reals,
    shorts,
    size,
    slot,
    table,
    words,
)
from andor_runtime.kernels.totals import maxima, sums, whole
from andor_runtime.kernels.vectors import Width, active, any_below, is_narrow, lane_max, lane_sum, lanes, splat

__all__ = [
    "Width", "absolute", "active", "address", "any_below", "block", "codes", "cos", "doubles", "each", "exp", "exp2",
    "exponent", "exponential", "extent", "fill", "flat", "floor", "frame_at", "halves", "if_below", "integers",
    "inverse_power", "invoke", "is_narrow", "lane_max", "lane_sum", "lanes", "log", "logarithm", "matches", "maxima",
    "maximum", "minimum", "nearest", "nonzero", "packed", "pick", "power_of_two", "prefetch", "ratio", "reals", "share",
    "shorts", "sin", "size", "slot", "splat", "sqrt", "sums", "table", "times", "weighted", "whole", "words",
]  # fmt: skip
