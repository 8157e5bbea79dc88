"""Everything that is lowered straight to LLVM. All other kernels are plain Python over these."""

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
    matches,
    maximum,
    minimum,
    nearest,
    power_of_two,
    ratio,
    share,
    sin,
    sqrt,
    times,
    weighted,
)
from andor_runtime.kernels.tables import (
    address,
    block,
    doubles,
    extent,
    fill,
    flat,
    halves,
    integers,
    invoke,
    reals,
    size,
    table,
    words,
)
from andor_runtime.kernels.vectors import Width, active, any_below, greatest, lanes, splat, total

__all__ = [
    "Width", "absolute", "active", "address", "any_below", "block", "cos", "doubles", "exp", "exp2", "exponent",
    "exponential", "extent", "fill", "flat", "floor", "greatest", "halves", "if_below", "integers", "inverse_power",
    "invoke", "lanes", "log", "matches", "maximum", "minimum", "nearest", "power_of_two", "ratio", "reals", "share",
    "sin", "size", "splat", "sqrt", "table", "times", "total", "weighted", "words",
]  # fmt: skip
