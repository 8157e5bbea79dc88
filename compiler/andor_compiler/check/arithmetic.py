"""Extends the operations on scalars to records, arrays and rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from andor_compiler.check.ranges import unproved
from andor_compiler.check.scalars import alike, operate, scalar, select
from andor_compiler.check.site import Site
from andor_compiler.check.values import Array, Indices, Record, Row, Scalar, Value, extent, leaves
from andor_compiler.check.wording import describe, quoted, show_shape
from andor_compiler.graph.algebra import ZERO, add, apply, conjoin, negate, subtract
from andor_compiler.graph.expressions import Expr, Int, Operator
from andor_compiler.graph.nodes import Range
from andor_runtime.errors import Place


def common_axes(site: Site, arrays: Sequence[Array], place: Place) -> tuple[Range, ...]:
    """The axes of the first array, if the others are sure to have the same extents."""
    axes = list(arrays[0].axes)
    for other in arrays[1:]:
        shapes = f"the shapes {show_shape(arrays[0].axes)} and {show_shape(other.axes)}"
        if len(other.axes) != len(axes):
            raise site.abandon(place, f"{shapes} have different numbers of axes")
        for position, (a, b) in enumerate(zip(axes, other.axes, strict=True)):
            if a.domain and b.domain and a.domain != b.domain:
                raise site.abandon(place, f"{shapes} run over different domains")
            if unproved(site, [apply("==", extent(a), extent(b))], place):
                raise site.misfit(place, f"{shapes} may differ", "declare both with the same sizes")
            if isinstance(extent(b), Int):
                axes[position] = a.replace(stop=add(a.start, extent(b)))
    return tuple(axes)


def element(array: Array, axes: Sequence[Range], indices: Indices) -> Value:
    """The element that lies as far from the array's start as the indices do from the start of `axes`."""
    moves = zip(indices, axes, array.axes, strict=True)
    return array.at(tuple(add(index, subtract(own.start, axis.start)) for index, axis, own in moves))


def as_record(site: Site, value: Value, size: int, names: tuple[str, ...] | None, place: Place) -> Record:
    """The value as a record with these fields. A vector of the right length will do."""
    match value:
        case Record() if len(value.fields) == size:
            if names and value.names and names != value.names:
                message = f"expected the fields {quoted(names)}, found {quoted(value.names)}"
                raise site.abandon(place, message, "a literal such as `(p[0], p[1])` takes any field names")
            return value
        case Array(axes=(axis,)) if extent(axis) == Int(value=size):
            return Record(tuple(value.at((add(axis.start, offset),)) for offset in range(size)))
    wanted = describe(Record((Scalar(ZERO),) * size))
    raise site.abandon(place, f"expected {wanted}, found {describe(value)}")


def lift(site: Site, place: Place, operation: Callable[..., Value], *values: Value) -> Value:
    """Applies an operation field by field, or element by element. A scalar meets each of them."""
    again = partial(lift, site, place, operation)
    if records := [value for value in values if isinstance(value, Record)]:
        size, names = len(records[0].fields), next((record.names for record in records if record.names), None)
        columns = [
            as_record(site, value, size, names, place).fields if isinstance(value, Record | Array) else (value,) * size
            for value in values
        ]
        return Record(tuple(map(again, *columns, strict=True)), names)
    if arrays := [value for value in values if isinstance(value, Array)]:
        axes = common_axes(site, arrays, place)

        def at(indices: Indices) -> Value:
            with site.unit.budget.nested(place):
                return again(*(element(v, axes, indices) if isinstance(v, Array) else v for v in values))

        return Array(axes, at, any(array.unroll for array in arrays))
    return operation(*values)


def _combine_rows(site: Site, place: Place, join: Callable[[Value, Value], Value], a: Value, b: Value) -> Row:
    """Joins two rows, or a row and a scalar, by joining their products with whatever `@` brings."""
    rows = [value for value in (a, b) if isinstance(value, Row)]
    if len({(row.features, row.weighted) for row in rows}) > 1:
        raise site.abandon(place, f"cannot combine {describe(a)} with {describe(b)}", "multiply them with `@`")

    def expand(product: Callable[[str, Indices], Scalar]) -> Scalar:
        with site.unit.budget.nested(place):
            products = [value.expand(product) if isinstance(value, Row) else value for value in (a, b)]
        return scalar(site, join(*products), place)

    return replace(rows[0], expand=expand)


def _arithmetic(site: Site, op: Operator, place: Place, a: Value, b: Value) -> Value:
    match op, isinstance(a, Row), isinstance(b, Row):
        case _, False, False:
            return operate(site, op, place, a, b)
        case ("+" | "-", True, True) | ("*" | "/", True, False) | ("*", False, True):
            return _combine_rows(site, place, partial(operate, site, op, place), a, b)
    message = f"cannot apply `{op}` to {describe(a)} and {describe(b)}"
    raise site.abandon(place, message, "rows add, subtract and scale, and multiply each other with `@`")


def arithmetic(site: Site, op: Operator, a: Value, b: Value, place: Place) -> Value:
    if op in ("+", "-") and {type(a), type(b)} == {Record, Scalar}:
        message = f"cannot apply `{op}` to {describe(a)} and {describe(b)}"
        raise site.abandon(place, message, "give a value for each field: `p + (1, 1)`")
    return lift(site, place, partial(_arithmetic, site, op, place), a, b)


def negative(site: Site, value: Value, place: Place) -> Value:
    def minus(a: Value, b: Value) -> Value:
        subtract = partial(operate, site, "-", place)
        return _combine_rows(site, place, subtract, a, b) if isinstance(b, Row) else subtract(a, b)

    return lift(site, place, minus, Scalar(ZERO), value)


def compare(site: Site, op: Operator, a: Value, b: Value, place: Place) -> Value:
    """Compares scalars, arrays element by element, or records as a whole."""

    def scalars(op: Operator, a: Value, b: Value) -> Value:
        return operate(site, op, place, *alike(site, a, b, place))

    if not (isinstance(a, Record) or isinstance(b, Record)):
        return lift(site, place, partial(scalars, op), a, b)
    if op not in ("==", "!="):
        raise site.abandon(place, "records have no order", "compare their fields")
    if not (isinstance(a, Record | Array) and isinstance(b, Record | Array)):
        raise site.abandon(place, f"cannot compare {describe(a)} with {describe(b)}")
    fields = leaves(lift(site, place, partial(scalars, "=="), a, b))
    equal = site.unit.budget.admit(conjoin(scalar(site, field, place).expr for field in fields), place)
    return Scalar(equal if op == "==" else negate(equal))


def choose(site: Site, test: Expr, a: Value, b: Value, place: Place) -> Value:
    """`a if test else b`, for values of any one type."""

    def between(a: Value, b: Value) -> Value:
        if isinstance(a, Row) and isinstance(b, Row):
            return _combine_rows(site, place, between, a, b)
        return select(site, test, a, b, place)

    if isinstance(a, Record | Array) != isinstance(b, Record | Array):
        raise site.abandon(place, f"one choice is {describe(a)}, but the other is {describe(b)}")
    return lift(site, place, between, a, b)
