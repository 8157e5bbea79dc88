"""Finds the entries of a row that are not 0, by vectors. A test of each would be mispredicted wherever they lie."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin
from numba.extending import models, register_model

from andor_runtime.kernels.frame import LANES
from andor_runtime.kernels.lowering import INT64, call_llvm, constant, primitive
from andor_runtime.kernels.tables import fetch_line, load_pieces, locate
from andor_runtime.kernels.vectors import Vector, busy

_VECTOR, _BITS, _AHEAD = Vector(LANES), 64, 512
# The address of the entries that are yet to be read, their first index and their number; and a bit for each of the 64
# before them that is still to be given.
_STATE = ir.LiteralStructType([_VECTOR.piece.element.as_pointer(), INT64, INT64, INT64])


class Scan(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, kind: str) -> None:
        self.kind = kind
        super().__init__(f"Scan({kind})", types.int64)


register_model(Scan)(lambda manager, it: models.PrimitiveModel(manager, it, _STATE.as_pointer()))


@primitive
def nonzero(it: Any, prefix: Any, start: Any, stop: Any) -> Any:
    """Like `range`, but only the indices at which a row is not 0. The row must not change meanwhile."""

    def emit(context: Any, builder: Any, table: Any, index: Any, start: Any, stop: Any) -> Any:
        state, left = cgutils.alloca_once(builder, _STATE), builder.sub(stop, start)
        builder.store(_STATE(None), state)
        with builder.if_then(builder.icmp_signed(">", left, INT64(0)), likely=True):  # An empty row need not exist.
            row = cgutils.unpack_tuple(builder, index, len(prefix))
            data = locate(builder, table, [*row, start], builder.sub(stop, INT64(1)))
            builder.store(cgutils.make_anonymous_struct(builder, [data, start, left, INT64(0)]), state)
        return state

    return Scan(it.kind)(it, types.BaseTuple.from_types([types.int64] * len(prefix)), types.int64, types.int64), emit


def _read(builder: Any, kind: str, data: Any, count: Any) -> Any:
    """A bit for each of the next entries, which is set if that is not 0."""
    bits = cgutils.alloca_once_value(builder, INT64(0))
    with cgutils.for_range_slice(builder, INT64(0), count, INT64(LANES)) as (at, _):
        rest, address = builder.sub(count, at), builder.bitcast(builder.gep(data, [at]), _VECTOR.piece.as_pointer())
        if kind == "exact":  # An input comes from memory, and the processor does not foresee across the mispredictions.
            fetch_line(builder, builder.gep(data, [builder.add(at, INT64(_AHEAD))]))
        (entries,), (is_busy,) = load_pieces(builder, kind, _VECTOR, [address], rest), busy(builder, rest, _VECTOR)
        flags = builder.and_(builder.fcmp_unordered("!=", entries, constant(entries.type, 0)), is_busy)
        found = builder.zext(builder.bitcast(flags, ir.IntType(LANES)), INT64)
        builder.store(builder.or_(builder.load(bits), builder.shl(found, at)), bits)
    return builder.load(bits)


def _advance(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    data, first, left, bits = (cgutils.gep_inbounds(builder, args[0], 0, k) for k in range(4))
    testing, reading, done = (builder.append_basic_block(name) for name in ("testing", "reading", "done"))
    builder.branch(testing)
    with builder.goto_block(testing):
        is_spent = builder.icmp_signed("==", builder.load(bits), INT64(0))
        builder.cbranch(builder.and_(is_spent, builder.icmp_signed(">", builder.load(left), INT64(0))), reading, done)
    with builder.goto_block(reading):
        kind, rest = signature.args[0].kind, builder.load(left)
        count = call_llvm(builder, "smin.i64", INT64, rest, INT64(_BITS))
        # An input's rows are long, and 64 entries at once need no masks.
        is_full = builder.icmp_signed("==", count, INT64(_BITS)) if kind == "exact" else cgutils.false_bit
        with builder.if_else(is_full) as branches:
            for branch, own in zip(branches, (INT64(_BITS), count), strict=True):
                with branch:
                    builder.store(_read(builder, kind, builder.load(data), own), bits)
        builder.store(builder.gep(builder.load(data), [INT64(_BITS)]), data)
        for word, change in ((first, _BITS), (left, -_BITS)):
            builder.store(builder.add(builder.load(word), INT64(change)), word)
        builder.branch(testing)
    builder.position_at_end(done)
    found = builder.load(bits)
    lowest = call_llvm(builder, "cttz.i64", INT64, found, cgutils.false_bit)
    result.set_valid(builder.icmp_signed("!=", found, INT64(0)))
    result.yield_(builder.add(builder.sub(builder.load(first), INT64(_BITS)), lowest))
    builder.store(builder.and_(found, builder.sub(found, INT64(1))), bits)


lower_builtin("iternext", Scan)(iternext_impl(RefType.UNTRACKED)(_advance))
