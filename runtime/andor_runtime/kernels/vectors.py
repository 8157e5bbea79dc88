"""LLVM's vectors as a Numba type. Unlike its vectoriser, they are dependable on short loops, and as portable."""

import operator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin, lower_constant
from numba.extending import models, register_model, typeof_impl

from andor_runtime.kernels.lowering import (
    DOUBLE,
    INT32,
    INT64,
    broadcast,
    call_llvm,
    constant,
    define,
    primitive,
    shuffle,
)


@dataclass(frozen=True)
class Width:
    """A number of lanes, known when a kernel is compiled."""

    lanes: int


class _Wide(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"{type(self).__name__}{lanes}")


class WidthType(_Wide):
    pass


class Vector(_Wide):
    """Doubles, one to a lane, in pieces of at most eight. LLVM would take a vector of 24 apart in every loop."""

    def __init__(self, lanes: int) -> None:
        super().__init__(lanes)
        self.piece = ir.VectorType(DOUBLE, min(lanes, 8))
        self.firsts = range(0, lanes, 8)

    def split(self, builder: Any, value: Any) -> list[Any]:
        """The pieces of a vector, or of one that has a double in every lane."""
        if value.type == DOUBLE:
            return [broadcast(builder, value, self.piece.count)] * len(self.firsts)
        return list(cgutils.unpack_tuple(builder, value))


class Lanes(_Wide):
    """Neighbouring indices: the first, and how many are left in the loop. Lanes beyond those are idle."""


class LaneLoop(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        super().__init__(f"LaneLoop{lanes}", Lanes(lanes))


_PAIR = ir.LiteralStructType([INT64, INT64])
_LOOP = ir.LiteralStructType([INT64] * 3)  # The next lanes, and the fewest that any turn has busy.
typeof_impl.register(Width)(lambda width, _: WidthType(width.lanes))
register_model(WidthType)(models.OpaqueModel)
lower_constant(WidthType)(lambda context, *_: context.get_dummy_value())
register_model(Vector)(lambda dmm, it: models.PrimitiveModel(dmm, it, ir.ArrayType(it.piece, len(it.firsts))))
register_model(Lanes)(lambda dmm, it: models.PrimitiveModel(dmm, it, _PAIR))
register_model(LaneLoop)(lambda dmm, it: models.PrimitiveModel(dmm, it, _LOOP.as_pointer()))


@primitive
def lanes(start: Any, stop: Any, width: Any) -> Any:
    """Like `range`, but gives `width` indices at a time."""

    def emit(context: Any, builder: Any, start: Any, stop: Any, _: Any) -> Any:
        count, step = builder.sub(stop, start), INT64(width.lanes)
        # Where the compiled-in length is a whole number of vectors, LLVM can then drop all masks.
        is_known = call_llvm(builder, "is.constant.i64", cgutils.bool_t, count)
        is_whole = builder.and_(is_known, builder.icmp_signed("==", builder.srem(count, step), INT64(0)))
        fewest = builder.select(is_whole, step, INT64(-(2**63)))
        return cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, [start, count, fewest]))

    return LaneLoop(width.lanes)(types.int64, types.int64, width), emit


def _advance(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    step, state = INT64(signature.args[0].yield_type.lanes), builder.load(args[0])
    first, left, fewest = cgutils.unpack_tuple(builder, state, 3)
    result.set_valid(builder.icmp_signed(">", left, INT64(0)))
    result.yield_(cgutils.make_anonymous_struct(builder, [first, call_llvm(builder, "smax.i64", INT64, left, fewest)]))
    after = [builder.add(first, step), builder.sub(left, step), fewest]
    builder.store(cgutils.make_anonymous_struct(builder, after), args[0])


lower_builtin("iternext", LaneLoop)(iternext_impl(RefType.UNTRACKED)(_advance))


def busy(builder: Any, left: Any, vector: Vector) -> list[Any]:
    """For each piece, which of its lanes are among the first `left`."""
    count, left = vector.piece.count, call_llvm(builder, "smin.i64", INT64, left, INT64(vector.lanes))
    numbers = (ir.Constant(ir.VectorType(INT64, count), list(range(first, first + count))) for first in vector.firsts)
    return [builder.icmp_signed("<", own, broadcast(builder, left, count)) for own in numbers]


def _shifted(instruction: str) -> Any:
    def definition(a: Any, b: Any) -> Any:
        first = isinstance(a, Lanes)
        if first != isinstance(b, Lanes) and (first or instruction == "add"):

            def emit(context: Any, builder: Any, x: Any, y: Any) -> Any:
                indices, shift = (x, y) if first else (y, x)
                moved = getattr(builder, instruction)(builder.extract_value(indices, 0), shift)
                return builder.insert_value(indices, moved, 0)

            return (a(a, types.int64) if first else b(types.int64, b)), emit
        return None

    return definition


define(operator.add, _shifted("add"), [[Lanes, types.int64], [types.int64, Lanes]])
define(operator.sub, _shifted("sub"), [[Lanes, types.int64]])


def lanewise(build: Any, args: Any) -> Any:
    """The definition of a function on doubles or vectors, in any mix, that `build` emits for one type."""
    vector = next((arg for arg in args if isinstance(arg, Vector)), None)
    if not all(isinstance(arg, Vector | types.Number | types.Boolean) for arg in args):
        return None

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        if vector is None:
            return build(builder, *values)
        pieces = zip(*(vector.split(builder, value) for value in values), strict=True)
        return cgutils.pack_array(builder, [build(builder, *own) for own in pieces])

    return (vector or types.float64)(*(arg if isinstance(arg, Vector) else types.float64 for arg in args)), emit


def _arithmetic(instruction: str) -> Any:
    def build(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=["contract"])

    return lambda *args: lanewise(build, args) if any(isinstance(arg, Vector) for arg in args) else None


for _instruction, _operators in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub,),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv,),
}.items():
    for _operator in _operators:
        define(
            _operator,
            _arithmetic(_instruction),
            [[Vector, Vector], [Vector, types.float64], [types.float64, Vector]],
        )


@primitive
def splat(value: Any, width: Any) -> Any:
    """A vector with the value in every lane."""
    vector = Vector(width.lanes)
    return vector(types.float64, width), lambda _, builder, x, __: cgutils.pack_array(builder, vector.split(builder, x))


@primitive
def is_narrow(width: Any) -> Any:
    """Whether a row of this width takes less time than a test to skip it."""
    return types.boolean(width), lambda context, *_: context.get_constant(types.boolean, width.lanes <= 16)


@primitive
def active(indices: Any, value: Any, idle: Any) -> Any:
    """The value in the busy lanes, and `idle` in the others."""
    vector = Vector(indices.lanes)

    def emit(context: Any, builder: Any, at: Any, x: Any, y: Any) -> Any:
        masks = busy(builder, builder.extract_value(at, 1), vector)
        return cgutils.pack_array(
            builder, list(map(builder.select, masks, vector.split(builder, x), vector.split(builder, y), strict=True))
        )

    return vector(indices, value if isinstance(value, Vector) else types.float64, types.float64), emit


def larger(builder: Any, a: Any, b: Any) -> Any:
    """One instruction on common processors, unlike a maximum that cares about NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, vector: Any, combine: Any) -> Any:
    """Combines the pieces, and then the halves of what is left."""
    left = reduce(partial(combine, builder), cgutils.unpack_tuple(builder, vector))
    while half := left.type.count // 2:
        left = combine(builder, shuffle(builder, left, range(half)), shuffle(builder, left, range(half, 2 * half)))
    return builder.extract_element(left, INT32(0))


@primitive
def lane_sum(vector: Any) -> Any:
    return types.float64(vector), lambda _, builder, x: _fold(builder, x, ir.IRBuilder.fadd)


@primitive
def lane_max(vector: Any) -> Any:
    return types.float64(vector), lambda _, builder, x: _fold(builder, x, larger)


@primitive
def any_below(vector: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, x: Any, y: Any) -> Any:
        below = map(partial(builder.fcmp_ordered, "<"), vector.split(builder, x), vector.split(builder, y), strict=True)
        bits = builder.bitcast(reduce(builder.or_, below), ir.IntType(vector.piece.count))
        return builder.icmp_unsigned("!=", bits, constant(bits.type, 0))

    return types.boolean(vector, types.float64), emit
