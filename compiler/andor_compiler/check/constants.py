"""Compile-time constants, and the caller's overrides of them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from andor_compiler.check.arrays import vector
from andor_compiler.check.limits import MOST_ENTRIES
from andor_compiler.check.scalars import label
from andor_compiler.check.site import Site
from andor_compiler.check.values import Array, Indices, Label, Record, Scalar, Value, counting, extent, leaves
from andor_compiler.check.wording import describe
from andor_compiler.graph.algebra import LARGEST, add, number
from andor_compiler.graph.expressions import Expr, Int, Read, Real
from andor_compiler.graph.nodes import Constant, Range
from andor_compiler.syntax import tree

type Json = bool | int | float | str | list[Json]


def override(site: Site, name: tree.Word, default: Value, given: object) -> tuple[Value, Json]:
    """The caller's value, and the same as JSON. JSON has no tuples, so the default says what is a record."""
    site.unit.budget.spend(10, name.place)
    if isinstance(given, np.ndarray | np.generic) and given.size <= MOST_ENTRIES:
        given = given.tolist()
    match default, given:
        case Scalar(), bool() | int() | float() if not isinstance(given, int) or abs(given) <= LARGEST:
            return Scalar(number(given), "bool" if isinstance(given, bool) else None), given
        case Scalar(domain=str(domain)), str():
            return label(site, given, name.place, quotes=True).within(domain), given
        case Label(), str():
            return label(site, given, name.place, quotes=True), given
        case Record(), list() | tuple() if len(given) == len(default.fields):
            parts = [override(site, name, *pair) for pair in zip(default.fields, given, strict=True)]
            return Record(tuple(value for value, _ in parts), default.names), [plain for _, plain in parts]
        case Array(axes=(_, *inner)), list() | tuple() | range() if 0 < len(given) <= MOST_ENTRIES:
            first = default.at(tuple(axis.start for axis in default.axes))
            item = Array(tuple(inner), lambda _: first) if inner else first
            parts = [override(site, name, item, part) for part in given]
            return vector(site, [value for value, _ in parts], name.place), [plain for _, plain in parts]
    wanted = {Scalar: "a number", Array: f"a list of 1 to {MOST_ENTRIES:,} entries"}.get(type(default))
    message = f"the value given for `{name.text}` does not fit: expected {wanted or describe(default)}"
    raise site.abandon(name.place, message, f"found a Python `{type(given).__name__}`")


def _check_numbers(site: Site, name: tree.Word, value: Value) -> None:
    for leaf in leaves(value):
        if isinstance(leaf, Scalar) and isinstance(leaf.expr, Real) and math.isnan(leaf.expr.value):
            raise site.abandon(name.place, f"`{name.text}` is not a number (NaN)")


def _nested(site: Site, name: tree.Word, entries: Sequence[Value], shape: Sequence[int]) -> Array:
    if len(shape) > 1:
        step = len(entries) // shape[0]
        entries = [_nested(site, name, entries[i : i + step], shape[1:]) for i in range(0, len(entries), step)]
    return vector(site, entries, name.place)


def settle(site: Site, name: tree.Word, value: Value) -> tuple[Value, Constant | None]:
    """Computes every entry of a constant once. A list of plain numbers also becomes a table of the IR."""
    if not isinstance(value, Array):
        _check_numbers(site, name, value)
        return value, None
    shape = [length.value for length in map(extent, value.axes) if isinstance(length, Int)]
    if not 0 < math.prod(shape) <= MOST_ENTRIES:
        raise site.abandon(name.place, f"a constant list has from 1 to {MOST_ENTRIES:,} entries")
    steps = ([add(axis.start, i) for i in range(n)] for axis, n in zip(value.axes, shape, strict=True))
    entries = [value.at(indices) for indices in product(*steps)]
    site.unit.budget.spend(len(entries), name.place)
    for entry in entries:
        _check_numbers(site, name, entry)
    listed = _nested(site, name, entries, shape)
    numbers: list[Expr] = [e.expr for e in entries if isinstance(e, Scalar) and e.domain in (None, "bool")]
    if len(numbers) < len(entries):
        return listed, None
    integers = [entry.value for entry in numbers if isinstance(entry, Int)]
    is_integer = len(integers) == len(numbers)
    if is_integer:
        site.unit.entries[name.text] = Range(start=Int(value=min(integers)), stop=Int(value=max(integers) + 1))

    def at(indices: Indices) -> Value:
        if all(isinstance(index, Int) for index in indices):
            return listed.at(indices)
        return Scalar(Read(name=name.text, integer=is_integer, args=indices))

    axes = tuple(map(counting, shape))
    table = Constant(name=name.text, type="int" if is_integer else "real", axes=axes, values=tuple(numbers))
    return replace(listed, at=at), table
