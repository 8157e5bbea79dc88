"""Operators and built-in functions, on numbers, members, records, arrays and affine forms."""

import functools
import math
import operator

import numpy as np

from .errors import Fault
from .values import Affine, Array, Member, Record, array_of, number, parts

EXACT = {
    "+": operator.add,
    "-": operator.sub,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
INTEGER = {"//": operator.floordiv, "%": operator.mod}
FLOATING = {"/": np.divide, "//": np.floor_divide, "%": np.mod, "**": np.power}
REAL_FUNCTIONS = {"sqrt": np.sqrt, "exp": np.exp, "log": np.log, "sin": np.sin, "cos": np.cos}
ROUNDINGS = {"floor": math.floor, "round": round}


def times(a, b):
    return 0.0 if (a == 0 and math.isinf(b)) or (b == 0 and math.isinf(a)) else a * b


def ieee(function, *arguments):
    """Gives an infinity or NaN where Python would raise."""
    with np.errstate(all="ignore"):
        return float(function(*map(float, arguments)))


def binary(symbol, a, b):
    if symbol == "@":
        if shape(a) != shape(b):
            raise TypeError(f"@ of shapes {shape(a)} and {shape(b)}")
        return total(binary("*", a, b))
    if symbol in ("==", "!=") and not isinstance(a, Array) and not isinstance(b, Array):
        return equal(a, b) == (symbol == "==")
    if isinstance(a, Array | Record) or isinstance(b, Array | Record):
        return elementwise(functools.partial(binary, symbol), a, b)
    if isinstance(a, Affine) or isinstance(b, Affine):
        return affine(symbol, a, b)
    return numeric(symbol, number(a), number(b))


def numeric(symbol, a, b):
    if symbol in EXACT:
        return EXACT[symbol](a, b)
    if symbol == "*":
        return times(a, b)
    if isinstance(a, int) and isinstance(b, int):
        if symbol in INTEGER:
            if b == 0:
                raise Fault(f"{a} {symbol} 0")
            return INTEGER[symbol](a, b)
        if symbol == "**" and b >= 0:
            return a**b
    return ieee(FLOATING[symbol], a, b)


def equal(a, b):
    if isinstance(a, Record):
        return all(equal(x, y) for x, y in zip(a.values, b.values, strict=True))
    if isinstance(a, Member) and isinstance(b, Member) and None in (a.position, b.position):
        return a.label == b.label
    return number(a) == number(b)


def as_affine(value):
    return value if isinstance(value, Affine) else Affine(number(value), [])


def affine(symbol, a, b):
    if symbol == "+":
        a, b = as_affine(a), as_affine(b)
        return Affine(a.constant + b.constant, a.terms + b.terms)
    if symbol == "-":
        return affine("+", a, binary("*", b, -1))
    if symbol == "*" and isinstance(b, Affine):
        a, b = b, a
    if symbol not in ("*", "/") or isinstance(b, Affine):
        raise TypeError(f"{symbol} is not affine in the weights")
    factor = number(b) if symbol == "*" else numeric("/", 1, number(b))
    return Affine(times(a.constant, factor), [(entry, times(c, factor)) for entry, c in a.terms])


def shape(value):
    if isinstance(value, Array):
        return value.cells.shape
    return (len(value.values),) if isinstance(value, Record) else ()


def elementwise(function, *arguments):
    """Repeats scalars. The result is an array if any argument is one, and else a record if any is one."""
    shapes = {shape(argument) for argument in arguments} - {()}
    if not shapes:
        return function(*arguments)
    if len(shapes) > 1:
        raise TypeError(f"the shapes {sorted(shapes)} differ")
    common = shapes.pop()
    columns = [parts(a) if shape(a) else [a] * math.prod(common) for a in arguments]
    results = [function(*row) for row in zip(*columns, strict=True)]
    if any(isinstance(argument, Array) for argument in arguments):
        return array_of(results, common)
    names = next((a.names for a in arguments if isinstance(a, Record) and a.names), None)
    return Record(tuple(results), names)


def total(value):
    return functools.reduce(functools.partial(binary, "+"), parts(value), 0)


def builtin(name, arguments):
    if name == "sum":
        return total(*arguments)
    if name == "norm":
        return ieee(np.sqrt, total(binary("**", *arguments, 2)))
    if name in ("min", "max") and len(arguments) == 1:
        arguments = parts(*arguments)
    return elementwise(lambda *row: scalar_builtin(name, [number(x) for x in row]), *arguments)


def scalar_builtin(name, numbers):
    if name in ("min", "max"):
        return math.nan if any(map(math.isnan, numbers)) else {"min": min, "max": max}[name](numbers)
    (x,) = numbers
    if name in ROUNDINGS:
        if not math.isfinite(x):
            raise Fault(f"{name}({x})")
        return ROUNDINGS[name](x)
    return abs(x) if name == "abs" else ieee(REAL_FUNCTIONS[name], x)
