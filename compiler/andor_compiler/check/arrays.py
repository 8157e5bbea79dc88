"""Builds, indexes and reduces arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from andor_compiler.check.arithmetic import choose, element, lift
from andor_compiler.check.limits import MOST_AXES
from andor_compiler.check.ranges import confine
from andor_compiler.check.scalars import fold, integer, operate, scalar
from andor_compiler.check.site import Context, Site
from andor_compiler.check.values import (
    Array,
    Indices,
    Record,
    Row,
    Scalar,
    Value,
    counting,
    extent,
    indexed,
    leaves,
)
from andor_compiler.check.wording import count, describe, show_shape
from andor_compiler.graph.algebra import ZERO, add, apply, subtract, unguarded
from andor_compiler.graph.expressions import Cell, Dot, Expr, Int, Read, Reduce, Var, contains
from andor_compiler.graph.nodes import Range
from andor_runtime.errors import Place

_MOST_UNROLLED = 256


@dataclass(frozen=True)
class Index:
    """What stands in a subscript for one axis: a value, or with `stop` a window."""

    place: Place
    value: Value
    stop: Value | None = None


def _pick(site: Site, items: Sequence[Value], index: Expr, place: Place) -> Value:
    """The item at an index, by binary search. The first comparison evaluates the index's guards."""
    if isinstance(index, Int):
        return items[min(max(index.value, 0), len(items) - 1)]  # Only dead code is out of range.
    plain = unguarded(index)

    def among(start: int, stop: int, subject: Expr) -> Value:
        if stop - start <= 1 and subject is plain:
            return items[start]
        middle = (start + stop) // 2
        low, high = among(start, middle, plain), among(middle, stop, plain)
        return choose(site, apply("<", subject, middle), low, high, place)

    return among(0, len(items), index)


def vector(site: Site, items: Sequence[Value], place: Place) -> Array:
    rows = [item for item in items if isinstance(item, Array)]
    if rows and (len(rows) < len(items) or len({tuple(map(extent, row.axes)) for row in rows}) > 1):
        raise site.abandon(place, "the items of this list differ in shape", "arrays are rectangular")
    inner = rows[0].axes if rows else ()
    if len(inner) >= MOST_AXES:
        raise site.abandon(place, f"an array has at most {MOST_AXES} axes")

    def at(indices: Indices) -> Value:
        chosen = _pick(site, items, indices[0], place)
        return element(chosen, inner, indices[1:]) if isinstance(chosen, Array) else chosen

    return Array((counting(len(items)), *inner), at, unroll=True)


def as_array(site: Site, value: Value, place: Place) -> Value:
    """A record acts as the vector of its fields."""
    return vector(site, list(leaves(value)), place) if isinstance(value, Record) else value


def _window(site: Site, index: Index, stop: Value, axis: Range, subject: str) -> tuple[Expr, Range]:
    """The guarded start of a window, and its own axis, which counts from 0."""
    start, end = (integer(site, v, index.place, "an index", axis.domain) for v in (index.value, stop))
    length = subtract(unguarded(end.expr), unguarded(start.expr))
    if contains(length, lambda node: isinstance(node, Var | Cell | Read)):
        message = "the length of a window must be constant"
        raise site.abandon(index.place, message, "to cover a span of any length, loop over it with `for`")
    if isinstance(length, Int) and length.value < 0:
        raise site.misfit(index.place, "this window ends before it starts")
    where = f"the window of {subject}"
    return confine(site, start, axis, index.place, where, is_index=True, length=length), counting(length)


def position(site: Site, index: Index, axis: Range, subject: str) -> Expr:
    found = integer(site, index.value, index.place, "an index", axis.domain)
    return confine(site, found, axis, index.place, f"the index of {subject}", is_index=True)


def subscript(site: Site, value: Value, indices: Sequence[Index], subject: str, place: Place) -> Value:
    array = vector(site, value.fields, place) if isinstance(value, Record) else value
    if not isinstance(array, Array):
        raise site.abandon(place, f"{subject} is {describe(value)}, so it cannot be indexed")
    if len(indices) > len(array.axes):
        takes = count(len(array.axes), "index", "indices")
        message = f"{subject} takes at most {takes}, but has {len(indices)} here"
        raise site.abandon(indices[len(array.axes)].place, message, f"its shape is {show_shape(array.axes)}")
    starts: list[tuple[Expr, Range | None]] = [
        (position(site, index, axis, subject), None)
        if index.stop is None
        else _window(site, index, index.stop, axis, subject)
        for index, axis in zip(indices, array.axes, strict=False)
    ]

    def at(free: Indices) -> Value:
        rest = iter(free)
        found = array.at((*[add(start, next(rest)) if window else start for start, window in starts], *rest))
        if isinstance(found, Scalar):
            site.unit.budget.admit(found.expr, place)
        return found

    windows = [window for _, window in starts if window]
    return indexed((*windows, *array.axes[len(indices) :]), at, array.unroll)


def reduce(site: Site, op: Literal["sum", "min", "max"], value: Value, place: Place) -> Scalar:
    array = as_array(site, value, place)
    if not isinstance(array, Array):
        return scalar(site, array, place)
    lengths = [length.value for length in map(extent, array.axes) if isinstance(length, Int)]
    is_small = array.unroll and math.prod(lengths) <= _MOST_UNROLLED
    must_fold = site.context in (Context.CONSTANT, Context.SHAPE)
    if op != "sum" and min(lengths, default=1) <= 0:
        raise site.misfit(place, f"an empty array has no `{op}`")
    join = partial(operate, site, "+" if op == "sum" else op, place)

    def over(indices: Indices) -> Scalar:
        if len(indices) == len(array.axes):
            return scalar(site, array.at(indices), place)
        axis = array.axes[len(indices)]
        if isinstance(length := extent(axis), Int) and (is_small or must_fold):
            site.unit.budget.spend(max(length.value, 0), place)
            parts = [over((*indices, add(axis.start, offset))) for offset in range(length.value)]
            return fold(join, parts or [Scalar(ZERO)])
        counter = site.unit.fresh_counter()
        body = over((*indices, counter))
        if body.weighted and op != "sum":
            return join(body, body)  # Which reports it.
        total = Reduce(op=op, counter=counter.name, args=(axis.start, axis.stop, body.expr))
        return Scalar(site.unit.budget.admit(total, place), weighted=body.weighted)

    return over(())


def _product(site: Site, place: Place, a: Value, b: Value) -> Scalar:
    if not (isinstance(a, Row) or isinstance(b, Row)):
        return operate(site, "*", place, a, b)
    if not (isinstance(a, Row) and isinstance(b, Row) and a.weighted != b.weighted):
        message = f"cannot apply `@` to {describe(a)} and {describe(b)}"
        raise site.abandon(place, message, "a weight meets a `features` input `x` on an axis of that name: `w[x]`")
    weights, features = (a, b) if a.weighted else (b, a)
    if weights.features != features.features:
        message = f"these weights are for the features of `{weights.features}`, not of `{features.features}`"
        raise site.abandon(place, message)

    def dot(weight: str, row: Indices, source: str, cell: Indices) -> Scalar:
        return Scalar(Dot(name=weight, features=source, split=len(row), args=(*row, *cell)), weighted=True)

    return weights.expand(lambda weight, row: features.expand(partial(dot, weight, row)))


def contract(site: Site, a: Value, b: Value, place: Place) -> Scalar:
    """`a @ b`."""
    a, b = as_array(site, a, place), as_array(site, b, place)
    if isinstance(a, Row) and isinstance(b, Row):
        return _product(site, place, a, b)
    if not (isinstance(a, Array) and isinstance(b, Array)):
        suggestion = "`@` needs two arrays of one shape, or a row of weights and a row of features"
        if isinstance(a, Scalar) or isinstance(b, Scalar):
            suggestion = "multiply by a single number with `*`"
        raise site.abandon(place, f"cannot apply `@` to {describe(a)} and {describe(b)}", suggestion)
    return reduce(site, "sum", lift(site, place, partial(_product, site, place), a, b), place)
