"""Arrays for kernels: indexed by value, by single indices or by lanes, with no wrapping and no reference counts.

A vector may overhang the end of a row of the workspace. What it reads there is ignored. It writes zeros to the
padding of a `padded` table, and elsewhere writes back what was there. A caller's array is `exact`, and is never
touched past its end.
"""

import operator
import os
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from andor_runtime.kernels.frame import LANES, OFFSETS, SIZES_AT
from andor_runtime.kernels.lowering import (
    INT32,
    INT64,
    call_llvm,
    constant,
    define,
    mangled,
    primitive,
)
from andor_runtime.kernels.registers import has_wide_registers
from andor_runtime.kernels.vectors import Lanes, Vector, busy

_CHECKS_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"


class Table(types.Type):  # type: ignore[misc]
    def __init__(self, ndim: int, element: Any = types.float64, kind: str = "packed") -> None:
        self.ndim, self.element, self.kind = ndim, element, kind
        super().__init__(f"Table({ndim}, {element}, {kind})")


def _model(manager: Any, it: Table) -> Any:
    per_axis = types.UniTuple(types.int64, it.ndim)
    members = [
        ("data", types.CPointer(it.element)),
        *((name, per_axis) for name in ("starts", "extents", "strides")),
    ]
    return models.StructModel(manager, it, members)


register_model(Table)(_model)


def _pack(context: Any, builder: Any, it: Table, data: Any, *per_axis: Sequence[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, [data, *(cgutils.pack_array(builder, part) for part in per_axis)])


def unpack(builder: Any, value: Any) -> tuple[Any, ...]:
    """The address of the first entry, then the starts, the extents and the strides."""
    parts = (cgutils.unpack_tuple(builder, builder.extract_value(value, k)) for k in (1, 2, 3))
    return builder.extract_value(value, 0), *parts


def _word(builder: Any, base: Any, at: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(base, INT64.as_pointer()), [at]))


@primitive
def address(directory: Any, number: Any) -> Any:
    """An entry of an array of integers."""
    return types.int64(types.int64, types.int64), lambda _, builder, base, at: _word(builder, base, at)


@primitive
def size(layout: Any, number: Any, known: Any) -> Any:
    """One of the example's sizes. If it is `known`, not -1, all that depends on it is worked out when compiling."""

    def emit(context: Any, builder: Any, base: Any, k: Any, value: Any) -> Any:
        read = _word(builder, base, builder.add(_word(builder, base, INT64(SIZES_AT)), k))
        return builder.select(builder.icmp_signed("<", value, INT64(0)), read, value)

    return types.int64(types.int64, types.int64, types.int64), emit


def _pitch(builder: Any, extent: Any) -> Any:
    """`frame.pitch_for`, in instructions."""
    short = builder.select(builder.icmp_signed("==", extent, INT64(3)), INT64(4), extent)
    long = builder.and_(builder.add(extent, INT64(7)), INT64(-8))
    return builder.select(builder.icmp_signed(">", extent, INT64(4)), long, short)


def _opener(element: Any, kind: str) -> Any:
    def definition(base: Any, layout: Any, number: Any, *sides: Any) -> Any:
        it = Table(len(sides) // 2, element, kind)

        def emit(context: Any, builder: Any, base: Any, layout: Any, number: Any, *sides: Any) -> Any:
            starts, spans = sides[::2], map(builder.sub, sides[1::2], sides[::2], strict=True)
            extents = [builder.select(builder.icmp_signed(">", span, INT64(0)), span, INT64(0)) for span in spans]
            strides = [INT64(1)]
            for k, extent in enumerate(reversed(extents[1:])):
                strides.insert(
                    0, builder.mul(strides[0], _pitch(builder, extent) if kind == "padded" and not k else extent)
                )
            data = builder.inttoptr(base, context.get_data_type(element).as_pointer())
            offset = _word(builder, layout, builder.add(number, INT64(OFFSETS)))
            return _pack(context, builder, it, builder.gep(data, [offset]), starts, extents, strides)

        return it(*[types.int64] * (3 + len(sides))), emit

    return primitive(definition)


# Each takes an arena's address, a layout's address, the array's number, and the start and stop of each axis.
table, packed = _opener(types.float64, "padded"), _opener(types.float64, "packed")
reals, integers, codes = (_opener(element, "exact") for element in (types.float64, types.int64, types.int32))


def row(context: Any, builder: Any, it: Table, base: Any, count: Any) -> Any:
    data = builder.inttoptr(base, context.get_data_type(it.element).as_pointer())
    return _pack(context, builder, it, data, [INT64(0)], [count], [INT64(1)])


def _span(element: Any) -> Any:
    def emit(context: Any, builder: Any, base: Any, count: Any) -> Any:
        return row(context, builder, Table(1, element), base, count)

    return primitive(lambda base, count: (Table(1, element)(types.int64, types.int64), emit))


# Each takes an address and a number of entries.
doubles, words, halves, shorts = map(_span, (types.float64, types.int64, types.int32, types.uint16))


def locate(builder: Any, value: Any, indices: Sequence[Any], last: Any = None) -> Any:
    """The address of an entry, or of the first of a block. `last` is the index of the last busy lane."""
    data, starts, extents, strides = unpack(builder, value)
    offset = INT64(0)
    for k, index in enumerate(indices):
        step = builder.sub(index, starts[k])
        offset = builder.add(offset, step if k == len(strides) - 1 else builder.mul(step, strides[k]))
        for checked in [
            step,
            *([builder.sub(last, starts[k])] if last and k == len(strides) - 1 else []),
        ] * _CHECKS_BOUNDS:
            with builder.if_then(builder.icmp_unsigned(">=", checked, extents[k]), likely=False):
                cgutils.printf(builder, "andor: index %lld is out of bounds for axis %d\n", index, INT32(k))
                call_llvm(builder, "trap", ir.VoidType())
    return builder.gep(data, [offset])


def _entry(builder: Any, it: Table, key: Any, value: Any, index: Any) -> tuple[Any, Any, Any]:
    """The address that an index picks; or if it has lanes, that of each piece, its first, and how many are left."""
    kinds, indices = ([key], [index]) if it.ndim == 1 else (list(key), cgutils.unpack_tuple(builder, index))
    if it.kind == "packs":
        builder.function.attributes.add("optsize")  # Its loops are short and wide already; unrolling only slows them.
        vector, first, left = Vector(LANES), builder.mul(index, INT64(LANES)), INT64(LANES)
    elif isinstance(kinds[-1], Lanes):
        vector, (first, left) = Vector(kinds[-1].lanes), cgutils.unpack_tuple(builder, indices[-1], 2)
    else:
        return locate(builder, value, indices), None, None
    used = builder.select(builder.icmp_signed("<", left, INT64(vector.lanes)), left, INT64(vector.lanes))
    at = locate(builder, value, [*indices[:-1], first], builder.add(first, builder.sub(used, INT64(1))))
    return [builder.bitcast(builder.gep(at, [INT64(k)]), vector.piece.as_pointer()) for k in vector.firsts], first, left


def _key(it: Table, key: Any) -> tuple[Any, Any]:
    """The type that an index is converted to, and the type of what it picks."""
    kinds = [kind if isinstance(kind, Lanes) else types.int64 for kind in (key if it.ndim > 1 else [key])]
    scalar = types.float64 if it.element == types.float64 else types.int64
    picked = (
        Vector(kinds[-1].lanes) if isinstance(kinds[-1], Lanes) else Vector(LANES) if it.kind == "packs" else scalar
    )
    return types.BaseTuple.from_types(kinds) if it.ndim > 1 else kinds[0], picked


def load_pieces(builder: Any, kind: str, vector: Vector, addresses: Sequence[Any], left: Any) -> list[Any]:
    if kind != "exact":
        return [builder.load(own, align=8) for own in addresses]
    name, zeros = f"masked.load.v{vector.piece.count}f64.p0", constant(vector.piece, 0)
    masked = zip(addresses, busy(builder, left, vector), strict=True)
    return [call_llvm(builder, name, vector.piece, own, INT32(8), mask, zeros) for own, mask in masked]


def _get(it: Any, key: Any) -> Any:
    if not isinstance(it, Table):
        return None
    key, picked = _key(it, key)

    def emit(context: Any, builder: Any, value: Any, index: Any) -> Any:
        at, _, left = _entry(builder, it, key, value, index)
        if left is None:
            return context.cast(builder, builder.load(at), it.element, picked)
        return cgutils.pack_array(builder, load_pieces(builder, it.kind, picked, at, left))

    return picked(it, key), emit


def _padding(builder: Any, value: Any, stop: Any) -> Any:
    """How many entries of padding follow, if a loop stops at the end of a row."""
    _, starts, extents, _ = unpack(builder, value)
    at_end = builder.icmp_signed("==", stop, builder.add(starts[-1], extents[-1]))
    return builder.select(at_end, builder.sub(_pitch(builder, extents[-1]), extents[-1]), INT64(0))


def _set(it: Any, key: Any, new: Any) -> Any:
    if not isinstance(it, Table):
        return None
    key, picked = _key(it, key)

    def emit(context: Any, builder: Any, value: Any, index: Any, x: Any) -> None:
        at, first, left = _entry(builder, it, key, value, index)
        if left is None:
            builder.store(x, at)
            return
        if it.kind == "exact":
            name = f"masked.store.v{picked.piece.count}f64.p0"
            for own, new, mask in zip(at, picked.split(builder, x), busy(builder, left, picked), strict=True):
                call_llvm(builder, name, ir.VoidType(), new, own, INT32(8), mask)
            return
        # With its padding, a whole row needs no load and no mask, and so its store can be forwarded.
        padding = _padding(builder, value, builder.add(first, left)) if it.kind == "padded" else INT64(0)
        masks = busy(builder, left, picked), busy(builder, builder.add(left, padding), picked)
        for own, new, is_busy, is_owned in zip(at, picked.split(builder, x), *masks, strict=True):
            old = builder.load(own, align=8)
            if not has_wide_registers():  # LLVM would make a masked store of this, which is slow on AMD's cores.
                old = call_llvm(builder, f"arithmetic.fence.{mangled(old.type)}", old.type, old)
            kept = builder.select(is_owned, constant(picked.piece, 0), old)
            builder.store(builder.select(is_busy, new, kept), own, align=8)

    return types.void(it, key, new if isinstance(new, Vector) else it.element), emit


def _length(it: Any) -> Any:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        return builder.sdiv(unpack(builder, value)[2][0], INT64(LANES if it.kind == "packs" else 1))

    return (types.int64(it), emit) if isinstance(it, Table) else None


define(len, _length, [[Table]])
define(operator.getitem, _get, [[Table, types.Any]])
define(operator.setitem, _set, [[Table, types.Any, types.Any]])


@primitive
def extent(it: Any, axis: Any) -> Any:
    def emit(context: Any, builder: Any, value: Any, k: Any) -> Any:
        extents = unpack(builder, value)[2]
        return builder.select(builder.icmp_signed("==", k, INT64(0)), extents[0], extents[-1])

    return types.int64(it, types.int64), emit


@primitive
def block(it: Any, prefix: Any) -> Any:
    """The entries whose indices start so, as a matrix that is indexed from 0."""
    fixed = len(prefix)
    matrix = Table(2, kind=it.kind if fixed < it.ndim else "packed")

    def emit(context: Any, builder: Any, value: Any, index: Any) -> Any:
        _, _, extents, strides = unpack(builder, value)
        rows = INT64(1)
        for count in extents[fixed:-1]:
            rows = builder.mul(rows, count)
        shape = [rows, extents[-1] if fixed < it.ndim else INT64(1)]
        data = locate(builder, value, cgutils.unpack_tuple(builder, index, fixed))
        return _pack(context, builder, matrix, data, [INT64(0)] * 2, shape, [strides[it.ndim - 2], INT64(1)])

    return matrix(it, types.BaseTuple.from_types([types.int64] * fixed)), emit


@primitive
def slot(it: Any, indices: Any) -> Any:
    """The address of an entry."""

    def emit(context: Any, builder: Any, value: Any, index: Any) -> Any:
        return builder.ptrtoint(locate(builder, value, cgutils.unpack_tuple(builder, index, it.ndim)), INT64)

    return types.int64(it, types.UniTuple(types.int64, it.ndim)), emit


def _flattened(builder: Any, value: Any) -> tuple[Any, Any]:
    data, _, extents, strides = unpack(builder, value)
    return data, builder.mul(extents[0], strides[0])


@primitive
def flat(it: Any) -> Any:
    """All of a table's memory as one row, with the padding between its rows."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        data, count = _flattened(builder, value)
        return _pack(context, builder, Table(1), data, [INT64(0)], [count], [INT64(1)])

    return Table(1)(it), emit


@primitive
def fill(it: Any, new: Any) -> Any:
    def emit(context: Any, builder: Any, value: Any, x: Any) -> None:
        data, count = _flattened(builder, value)
        with cgutils.for_range(builder, count) as loop:
            builder.store(x, builder.gep(data, [loop.index]))

    return types.void(it, types.float64), emit


@primitive
def invoke(function: Any, frame: Any) -> Any:
    """Calls the step at an address."""

    def emit(context: Any, builder: Any, at: Any, record: Any) -> None:
        builder.call(builder.inttoptr(at, ir.FunctionType(ir.VoidType(), [record.type]).as_pointer()), [record])

    return types.void(types.int64, frame), emit


@primitive
def frame_at(at: Any, like: Any) -> Any:
    """The frame at an address."""
    return like(types.int64, like), lambda _, builder, address, model: builder.inttoptr(address, model.type)


def fetch_line(builder: Any, address: Any) -> None:
    place = builder.bitcast(address, ir.IntType(8).as_pointer())
    call_llvm(builder, "prefetch.p0", ir.VoidType(), place, INT32(0), INT32(3), INT32(1))


@primitive
def prefetch(it: Any, index: Any) -> Any:
    """Starts to bring an entry into the cache. The index may be out of range."""

    def emit(context: Any, builder: Any, value: Any, at: Any) -> None:
        fetch_line(builder, builder.gep(unpack(builder, value)[0], [at]))

    return types.void(it, types.int64), emit
