"""Arrays for kernels: indexed by value, by single indices or by lanes, with no wrapping and no reference counts.

A vector may overhang the end of a row of the workspace: what it reads there is ignored, and it writes back
what was there. A caller's array is `exact`, and is never read past its end.
"""

import operator
import os
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from andor_runtime.kernels.frame import DIRECTORY, SIZES_AT
from andor_runtime.kernels.lowering import (
    DOUBLE,
    INT32,
    INT64,
    broadcast,
    call_llvm,
    constant,
    define,
    primitive,
)
from andor_runtime.kernels.vectors import Lanes, Vector, busy

_CHECKS_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"


class Table(types.Type):  # type: ignore[misc]
    def __init__(self, ndim: int, element: Any = types.float64, exact: bool = False) -> None:
        self.ndim, self.element, self.exact = ndim, element, exact
        super().__init__(f"Table({ndim}, {element}, {exact})")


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


def _unpack(builder: Any, value: Any) -> tuple[Any, ...]:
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
def size(layout: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, base: Any, k: Any) -> Any:
        return _word(builder, base, builder.add(_word(builder, base, INT64(SIZES_AT)), k))

    return types.int64(types.int64, types.int64), emit


def _opener(element: Any, exact: bool) -> Any:
    def definition(base: Any, layout: Any, number: Any, ndim: Any) -> Any:
        if not isinstance(ndim, types.IntegerLiteral):
            return None
        it = Table(ndim.literal_value, element, exact)

        def emit(context: Any, builder: Any, base: Any, layout: Any, number: Any, _: Any) -> Any:
            at = _word(builder, layout, builder.add(number, INT64(DIRECTORY)))
            offset, pitch, *sides = (_word(builder, layout, builder.add(at, INT64(k))) for k in range(2 + 2 * it.ndim))
            starts, extents, strides = sides[::2], sides[1::2], [INT64(1)]
            for extent in [pitch, *reversed(extents[1:-1])][: it.ndim - 1]:
                strides.insert(0, builder.mul(strides[0], extent))
            data = builder.gep(builder.inttoptr(base, context.get_data_type(element).as_pointer()), [offset])
            return _pack(context, builder, it, data, starts, extents, strides)

        return it(types.int64, types.int64, types.int64, ndim), emit

    return primitive(definition, literal=True)


# Each takes an arena's address, a layout's address, the array's number, and its number of axes.
table, reals, integers = (
    _opener(types.float64, False),
    _opener(types.float64, True),
    _opener(types.int64, True),
)
codes = _opener(types.int32, True)


def _span(element: Any) -> Any:
    def emit(context: Any, builder: Any, base: Any, count: Any) -> Any:
        data = builder.inttoptr(base, context.get_data_type(element).as_pointer())
        return _pack(context, builder, Table(1, element), data, [INT64(0)], [count], [INT64(1)])

    return primitive(lambda base, count: (Table(1, element)(types.int64, types.int64), emit))


# Each takes an address and a number of entries.
doubles, words, halves = _span(types.float64), _span(types.int64), _span(types.int32)


def _locate(builder: Any, value: Any, indices: Sequence[Any], last: Any = None) -> Any:
    """The address of an entry, or of the first of a block. `last` is the index of the last busy lane."""
    data, starts, extents, strides = _unpack(builder, value)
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


def _entry(context: Any, builder: Any, it: Table, key: Any, value: Any, index: Any) -> tuple[Any, Any]:
    """The address that an index picks, and which lanes are busy if it has lanes."""
    kinds, indices = ([key], [index]) if it.ndim == 1 else (list(key), cgutils.unpack_tuple(builder, index))
    if not isinstance(kinds[-1], Lanes):
        return _locate(builder, value, indices), None
    count = kinds[-1].lanes
    first, left = cgutils.unpack_tuple(builder, indices[-1], 2)
    used = builder.select(builder.icmp_signed("<", left, INT64(count)), left, INT64(count))
    at = _locate(builder, value, [*indices[:-1], first], builder.add(first, builder.sub(used, INT64(1))))
    return builder.bitcast(at, ir.VectorType(DOUBLE, count).as_pointer()), busy(builder, indices[-1], count)


def _key(it: Table, key: Any) -> tuple[Any, Any]:
    """The type that an index is converted to, and the type of what it picks."""
    kinds = [kind if isinstance(kind, Lanes) else types.int64 for kind in (key if it.ndim > 1 else [key])]
    scalar = types.float64 if it.element == types.float64 else types.int64
    picked = Vector(kinds[-1].lanes) if isinstance(kinds[-1], Lanes) else scalar
    return types.BaseTuple.from_types(kinds) if it.ndim > 1 else kinds[0], picked


def _get(it: Any, key: Any) -> Any:
    if not isinstance(it, Table):
        return None
    key, picked = _key(it, key)

    def emit(context: Any, builder: Any, value: Any, index: Any) -> Any:
        at, mask = _entry(context, builder, it, key, value, index)
        if mask is None:
            return context.cast(builder, builder.load(at), it.element, picked)
        vector = ir.VectorType(DOUBLE, picked.lanes)
        if not it.exact:
            return builder.load(at, align=8)
        return call_llvm(builder, f"masked.load.v{picked.lanes}f64.p0", vector, at, INT32(8), mask, constant(vector, 0))

    return picked(it, key), emit


def _set(it: Any, key: Any, new: Any) -> Any:
    if not isinstance(it, Table):
        return None
    key, picked = _key(it, key)

    def emit(context: Any, builder: Any, value: Any, index: Any, x: Any) -> None:
        at, mask = _entry(context, builder, it, key, value, index)
        if mask is not None:
            x = builder.select(mask, broadcast(builder, x, picked.lanes), builder.load(at, align=8))
        builder.store(x, at, align=it.element.bitwidth // 8)

    return types.void(it, key, new if isinstance(new, Vector) else it.element), emit


define(operator.getitem, _get, [[Table, types.Any]])
define(operator.setitem, _set, [[Table, types.Any, types.Any]])


@primitive
def extent(it: Any, axis: Any) -> Any:
    def emit(context: Any, builder: Any, value: Any, k: Any) -> Any:
        extents = _unpack(builder, value)[2]
        return builder.select(builder.icmp_signed("==", k, INT64(0)), extents[0], extents[-1])

    return types.int64(it, types.int64), emit


@primitive
def block(it: Any, prefix: Any) -> Any:
    """The entries whose indices start so, as a matrix that is indexed from 0."""
    fixed = len(prefix)

    def emit(context: Any, builder: Any, value: Any, index: Any) -> Any:
        _, _, extents, strides = _unpack(builder, value)
        rows = INT64(1)
        for count in extents[fixed:-1]:
            rows = builder.mul(rows, count)
        shape = [rows, extents[-1] if fixed < it.ndim else INT64(1)]
        data = _locate(builder, value, cgutils.unpack_tuple(builder, index, fixed))
        return _pack(context, builder, Table(2), data, [INT64(0)] * 2, shape, [strides[it.ndim - 2], INT64(1)])

    return Table(2)(it, types.BaseTuple.from_types([types.int64] * fixed)), emit


@primitive
def slot(it: Any, indices: Any) -> Any:
    """The address of an entry."""

    def emit(context: Any, builder: Any, value: Any, index: Any) -> Any:
        return builder.ptrtoint(_locate(builder, value, cgutils.unpack_tuple(builder, index, it.ndim)), INT64)

    return types.int64(it, types.UniTuple(types.int64, it.ndim)), emit


def _flattened(builder: Any, value: Any) -> tuple[Any, Any]:
    data, _, extents, strides = _unpack(builder, value)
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
