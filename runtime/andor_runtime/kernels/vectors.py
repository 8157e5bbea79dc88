"""LLVM's vectors as a Numba type. Unlike its vectoriser, they are dependable on short loops, and as portable."""

import operator
from dataclasses import dataclass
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
    """Doubles, one to a lane."""


class Lanes(_Wide):
    """Neighbouring indices: the first, and how many are left in the loop. Lanes beyond those are idle."""


class LaneLoop(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        super().__init__(f"LaneLoop{lanes}", Lanes(lanes))


_PAIR = ir.LiteralStructType([INT64, INT64])
typeof_impl.register(Width)(lambda width, _: WidthType(width.lanes))
register_model(WidthType)(models.OpaqueModel)
lower_constant(WidthType)(lambda context, *_: context.get_dummy_value())
register_model(Vector)(lambda dmm, it: models.PrimitiveModel(dmm, it, ir.VectorType(DOUBLE, it.lanes)))
register_model(Lanes)(lambda dmm, it: models.PrimitiveModel(dmm, it, _PAIR))
register_model(LaneLoop)(lambda dmm, it: models.PrimitiveModel(dmm, it, _PAIR.as_pointer()))


@primitive
def lanes(start: Any, stop: Any, width: Any) -> Any:
    """Like `range`, but gives `width` indices at a time."""

    def emit(context: Any, builder: Any, start: Any, stop: Any, _: Any) -> Any:
        state = cgutils.make_anonymous_struct(builder, [start, builder.sub(stop, start)])
        return cgutils.alloca_once_value(builder, state)

    return LaneLoop(width.lanes)(types.int64, types.int64, width), emit


def _advance(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    step, state = INT64(signature.args[0].yield_type.lanes), builder.load(args[0])
    first, left = cgutils.unpack_tuple(builder, state, 2)
    result.set_valid(builder.icmp_signed(">", left, INT64(0)))
    result.yield_(state)
    builder.store(cgutils.make_anonymous_struct(builder, [builder.add(first, step), builder.sub(left, step)]), args[0])


lower_builtin("iternext", LaneLoop)(iternext_impl(RefType.UNTRACKED)(_advance))


def busy(builder: Any, indices: Any, count: int) -> Any:
    """Which of the lanes are not idle."""
    left = broadcast(builder, builder.extract_value(indices, 1), count)
    return builder.icmp_signed("<", ir.Constant(ir.VectorType(INT64, count), list(range(count))), left)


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

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        return build(builder, *(broadcast(builder, value, vector.lanes) if vector else value for value in values))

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
    return Vector(width.lanes)(types.float64, width), lambda _, builder, x, __: broadcast(builder, x, width.lanes)


@primitive
def active(indices: Any, value: Any, idle: Any) -> Any:
    """The value in the busy lanes, and `idle` in the others."""

    def emit(context: Any, builder: Any, at: Any, x: Any, y: Any) -> Any:
        count = indices.lanes
        return builder.select(busy(builder, at, count), broadcast(builder, x, count), broadcast(builder, y, count))

    kept = value if isinstance(value, Vector) else types.float64
    return Vector(indices.lanes)(indices, kept, types.float64), emit


def larger(builder: Any, a: Any, b: Any) -> Any:
    """One instruction on common processors, unlike a maximum that cares about NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, vector: Any, combine: Any) -> Any:
    """Combines the lanes: in groups of eight, and then by halves."""
    while (count := vector.type.count) > 1:
        part = 8 if count > 8 else count // 2
        pieces = [shuffle(builder, vector, range(at, at + part)) for at in range(0, count, part)]
        vector = pieces[0]
        for piece in pieces[1:]:
            vector = combine(builder, vector, piece)
    return builder.extract_element(vector, INT32(0))


@primitive
def lane_sum(vector: Any) -> Any:
    return types.float64(vector), lambda _, builder, x: _fold(builder, x, ir.IRBuilder.fadd)


@primitive
def lane_max(vector: Any) -> Any:
    return types.float64(vector), lambda _, builder, x: _fold(builder, x, larger)


@primitive
def any_below(vector: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, x: Any, y: Any) -> Any:
        below = builder.fcmp_ordered("<", x, broadcast(builder, y, vector.lanes))
        bits = builder.bitcast(below, ir.IntType(vector.lanes))
        return builder.icmp_unsigned("!=", bits, constant(bits.type, 0))

    return types.boolean(vector, types.float64), emit
