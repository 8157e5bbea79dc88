"""Everything that is lowered straight to LLVM. All other kernels are plain Python over these."""
# ruff: noqa: F401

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
