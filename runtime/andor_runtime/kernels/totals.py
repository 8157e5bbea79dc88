"""Running sums and maxima of vectors that do not wait for themselves.

An addition takes about four cycles, in which three more could start. So a narrow total is kept as several parts, which
take the terms in turn. Their number depends on the width and the processor, and so a result is the same on every run.
"""

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from andor_runtime.kernels.functions import maximum
from andor_runtime.kernels.lowering import DOUBLE, define, primitive
from andor_runtime.kernels.registers import registers_for
from andor_runtime.kernels.vectors import Vector, larger

_UNDER_WAY = 4  # Operations at once.


class Total(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int, is_sum: bool) -> None:
        self.vector, self.is_sum = Vector(lanes), is_sum
        self.parts = max(1, _UNDER_WAY // registers_for(lanes))
        super().__init__(f"{'Sums' if is_sum else 'Maxima'}{lanes}")

    def combine(self, builder: Any, a: Any, b: Any) -> Any:
        operation = partial(ir.IRBuilder.fadd, flags=["contract"]) if self.is_sum else larger
        pieces = zip(self.vector.split(builder, a), self.vector.split(builder, b), strict=True)
        return cgutils.pack_array(builder, [operation(builder, *own) for own in pieces])


def _model(manager: Any, it: Total) -> Any:
    return models.PrimitiveModel(manager, it, ir.ArrayType(manager.lookup(it.vector).get_value_type(), it.parts))


register_model(Total)(_model)


def _empty(it: Total, width: Any, nothing: float) -> Any:
    def emit(context: Any, builder: Any, _: Any) -> Any:
        part = cgutils.pack_array(builder, it.vector.split(builder, DOUBLE(nothing)))
        return cgutils.pack_array(builder, [part] * it.parts)

    return it(width), emit


@primitive
def sums(width: Any) -> Any:
    """A total for `+=`."""
    return _empty(
        Total(width.lanes, True), width, 0.0
    )  # LLVM would drop -0.0, and then might fuse either of two products.


@primitive
def maxima(width: Any) -> Any:
    """A total for `maximum`."""
    return _empty(Total(width.lanes, False), width, -float("inf"))


def _taking(it: Any, term: Any) -> Any:
    def emit(context: Any, builder: Any, total: Any, x: Any) -> Any:
        first, *others = cgutils.unpack_tuple(builder, total)
        return cgutils.pack_array(builder, [*others, it.combine(builder, first, x)])

    return (it(it, term if isinstance(term, Vector) else types.float64), emit) if isinstance(it, Total) else None


for _function in (operator.add, operator.iadd, maximum):
    define(_function, _taking, [[Total, types.Any]])


@primitive
def whole(it: Any) -> Any:
    """The vector that a total has come to."""

    def emit(context: Any, builder: Any, total: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, total)
        while len(parts) > 1:
            parts = [*parts[2:], it.combine(builder, *parts[:2])]
        return parts[0]

    return it.vector(it), emit
