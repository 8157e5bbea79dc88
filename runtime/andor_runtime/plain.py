"""The language's functions on plain numbers, for the shapes in a signature. Like kernels, they never raise."""

import builtins
import math
import operator

import numpy as np

abs, min, max, times = builtins.abs, builtins.min, builtins.max, operator.mul
sqrt, exp, log, sin, cos, divide = np.sqrt, np.exp, np.log, np.sin, np.cos, np.divide


def floor(value: float) -> int:
    return math.floor(value) if math.isfinite(value) else 0


def round(value: float) -> int:
    return floor(np.rint(value))


def quotient(a: int, b: int) -> int:
    return a // b if b else 0


def remainder(a: int, b: int) -> int:
    return a % b if b else 0
