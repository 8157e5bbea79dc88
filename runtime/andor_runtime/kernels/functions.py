"""Functions that work alike on a double and on each lane of a vector."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from numba.core import types
from numpy.polynomial import Chebyshev, Polynomial

from andor_runtime.kernels.lowering import DOUBLE, INT64, call_llvm, constant, like, mangled, primitive
from andor_runtime.kernels.vectors import lanewise, larger

_ROUNDER = 1.5 * 2**52  # Adding it leaves the nearest integer in a double's low bits.
_LARGEST_SHIFT = 380.0
_ROUNDING = 1e-11


def _economised(series: Sequence[float], length: int, low: float, high: float) -> list[float]:
    """A series of that length, with the same constant, that is nearly the closest to this one on the interval."""
    whole = Polynomial(series[1:])
    dropped = whole.convert(domain=[low, high], kind=Chebyshev)
    dropped.coef[: length - 1] = 0
    return [series[0], *(whole - dropped.convert(kind=Polynomial)).coef[: length - 1].tolist()]


# Both are off by less than 1e-15 of their values. The second is of log((1 + s) / (1 - s)) / s, in s².
_EXP2_SERIES = _economised([math.log(2) ** k / math.factorial(k) for k in range(15)], 11, -0.5, 0.5)
_LOG_SERIES = _economised([2 / (2 * k + 1) for k in range(12)], 8, 0, 0.172**2)


def _on_lanes(build: Callable[..., Any], on_integers: Callable[..., Any] | None = None) -> Any:
    @wraps(build)
    def definition(*args: Any) -> Any:
        if on_integers and all(isinstance(arg, types.Integer | types.Boolean) for arg in args):
            return types.int64(*[types.int64] * len(args)), lambda _, builder, *xs: on_integers(builder, *xs)
        return lanewise(build, args)

    return primitive(definition)


def _llvm(builder: Any, name: str, *args: Any) -> Any:
    return call_llvm(builder, f"{name}.{mangled(args[0].type)}", args[0].type, *args)


def _equals(builder: Any, x: Any, value: float) -> Any:
    return builder.fcmp_ordered("==", x, constant(x.type, value))


def _unless(builder: Any, condition: Any, instead: float, x: Any) -> Any:
    return builder.select(condition, constant(x.type, instead), x)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _exponent_bits(builder: Any, rounded: Any) -> Any:
    """Moves the integer in the low bits of a double to where an exponent stands."""
    integers = like(rounded.type, INT64)
    return builder.shl(builder.bitcast(rounded, integers), constant(integers, 52))


def _polynomial(builder: Any, coefficients: Sequence[float], x: Any) -> Any:
    """Estrin's scheme: the same products as Horner's, in a much shorter chain."""
    terms = [constant(x.type, c) for c in coefficients]
    while len(terms) > 1:
        pairs = [_llvm(builder, "fmuladd", b, x, a) for a, b in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[len(pairs) * 2 :], builder.fmul(x, x)
    return terms[0]


def _exp2(builder: Any, x: Any) -> Any:
    """2^x for x up to 1023; 0 for NaN, and where the result would not be a normal number."""
    rounder = constant(x.type, _ROUNDER)
    rounded = builder.fadd(x, rounder)
    rest = builder.fsub(x, builder.fsub(rounded, rounder))
    near, shift = _polynomial(builder, _EXP2_SERIES, rest), _exponent_bits(builder, rounded)
    result = builder.bitcast(builder.add(builder.bitcast(near, shift.type), shift), x.type)
    return _unless(builder, builder.fcmp_unordered("<", x, constant(x.type, -1021.0)), 0, result)


exp2 = _on_lanes(_exp2)


@_on_lanes
def exponential(builder: Any, x: Any) -> Any:
    """e^x for a score's distance below the best; 0 for NaN, which is what -inf less -inf gives."""
    return _exp2(builder, builder.fmul(x, constant(x.type, math.log2(math.e))))


@_on_lanes
def power_of_two(builder: Any, x: Any) -> Any:
    """2^x for a whole x, kept within 2^±380. A negligible term thus stays above 0, where it can be noticed."""
    x = larger(builder, x, constant(x.type, -_LARGEST_SHIFT))
    x = _smaller(builder, x, constant(x.type, _LARGEST_SHIFT))
    return builder.bitcast(_exponent_bits(builder, builder.fadd(x, constant(x.type, _ROUNDER + 1023))), x.type)


def _exponent(builder: Any, x: Any) -> Any:
    """The whole part of the base-2 logarithm of a positive number."""
    integers = like(x.type, INT64)
    field = builder.lshr(builder.bitcast(x, integers), constant(integers, 52))
    return builder.sitofp(builder.sub(field, constant(integers, 1023)), x.type)


def _inverse_power(builder: Any, x: Any) -> Any:
    """2^-exponent(x)."""
    integers = like(x.type, INT64)
    field = builder.and_(builder.bitcast(x, integers), constant(integers, 0x7FF << 52))
    return builder.bitcast(builder.sub(constant(integers, 0x7FE << 52), field), x.type)


@_on_lanes
def logarithm(builder: Any, x: Any) -> Any:
    """The natural logarithm of a normal number, in instructions that vectorise. It is finite for 0."""
    near = builder.fmul(x, constant(x.type, math.sqrt(2)))
    mantissa, one = builder.fmul(x, _inverse_power(builder, near)), constant(x.type, 1)
    odd = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
    series = builder.fmul(odd, _polynomial(builder, _LOG_SERIES, builder.fmul(odd, odd)))
    return _llvm(builder, "fmuladd", _exponent(builder, near), constant(x.type, math.log(2)), series)


exponent, inverse_power = _on_lanes(_exponent), _on_lanes(_inverse_power)


@_on_lanes
def times(builder: Any, a: Any, b: Any) -> Any:
    """The language's product, in which 0 · inf is 0."""
    return _unless(builder, builder.or_(_equals(builder, a, 0), _equals(builder, b, 0)), 0, builder.fmul(a, b))


@_on_lanes
def weighted(builder: Any, coefficient: Any, weight: Any) -> Any:
    """The same, where a forbidden weight rules the derivation out whatever its coefficient's sign."""
    product = _unless(builder, _equals(builder, weight, 0), 0, builder.fmul(coefficient, weight))
    product = _unless(builder, _equals(builder, weight, -math.inf), -math.inf, product)
    return _unless(builder, _equals(builder, coefficient, 0), 0, product)


@_on_lanes
def share(builder: Any, count: Any, value: Any) -> Any:
    """count · value, and 0 where the count is, even if the value is not finite."""
    return builder.fmul(count, _unless(builder, _equals(builder, count, 0), 0, value))


@_on_lanes
def ratio(builder: Any, a: Any, b: Any) -> Any:
    """a / b, and 0 where b is. The division does not wait for a."""
    return builder.fmul(a, _unless(builder, _equals(builder, b, 0), 0, builder.fdiv(constant(b.type, 1), b)))


@_on_lanes
def matches(builder: Any, a: Any, b: Any) -> Any:
    """0 where a is b but for rounding, and -inf elsewhere."""
    gap, size = _llvm(builder, "fabs", builder.fsub(a, b)), _llvm(builder, "fabs", b)
    slack = _llvm(builder, "fmuladd", size, constant(b.type, _ROUNDING), constant(b.type, _ROUNDING))
    return _unless(builder, builder.fcmp_ordered("<=", gap, slack), 0, constant(a.type, -math.inf))


@_on_lanes
def if_below(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@primitive
def pick(condition: Any, then: Any, otherwise: Any) -> Any:
    """One of two integers, by an instruction that LLVM will not turn into a branch."""

    def emit(context: Any, builder: Any, *args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


def _picking(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.icmp_signed(comparison, a, b), a, b)


def _library(name: str, on_integers: Callable[..., Any] | None = None) -> Any:
    return _on_lanes(lambda builder, x: _llvm(builder, name, x), on_integers)


def _to_integer(rounding: str) -> Any:
    def emit(context: Any, builder: Any, x: Any) -> Any:
        # Saturating, as a plain conversion of inf or NaN would let LLVM drop the test of an index.
        return call_llvm(builder, "fptosi.sat.i64.f64", INT64, call_llvm(builder, f"{rounding}.f64", DOUBLE, x))

    return primitive(lambda _: (types.int64(types.float64), emit))


maximum, minimum = _on_lanes(larger, _picking(">")), _on_lanes(_smaller, _picking("<"))
absolute = _library("fabs", lambda builder, x: _picking(">")(builder, x, builder.neg(x)))
sqrt, exp, log, sin, cos = map(_library, ("sqrt", "exp", "log", "sin", "cos"))
floor, nearest = _to_integer("floor"), _to_integer("rint")
