"""A `range` for generated code. Numba's own takes eighty instructions to set up, and LLVM long to remove them."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin
from numba.extending import models, register_model

from andor_runtime.kernels.lowering import INT64, primitive


class Count(types.SimpleIteratorType):  # type: ignore[misc]
    """Its value is the address of the next number, the end, and the step."""


_COUNT, _STATE = Count("Count", types.int64), ir.LiteralStructType([INT64.as_pointer(), INT64, INT64])
register_model(Count)(lambda manager, it: models.PrimitiveModel(manager, it, _STATE))


@primitive
def each(*ends: Any) -> Any:
    """Takes a start, a stop, and perhaps a step that is not 0."""

    def emit(context: Any, builder: Any, start: Any, stop: Any, step: Any = INT64(1)) -> Any:  # noqa: B008
        return cgutils.make_anonymous_struct(builder, [cgutils.alloca_once_value(builder, start), stop, step])

    return _COUNT(*[types.int64] * len(ends)), emit


def _advance(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    place, stop, step = cgutils.unpack_tuple(builder, args[0], 3)
    number = builder.load(place)
    below, above, rises = (
        builder.icmp_signed("<", *pair) for pair in ((number, stop), (stop, number), (INT64(0), step))
    )
    result.set_valid(builder.select(rises, below, above))
    result.yield_(number)
    builder.store(builder.add(number, step, flags=["nsw"]), place)


lower_builtin("iternext", Count)(iternext_impl(RefType.UNTRACKED)(_advance))
