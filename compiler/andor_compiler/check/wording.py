"""Expressions, shapes and values, as messages name them."""

from collections.abc import Iterable

from andor_compiler.check.values import Array, Label, Record, Row, Scalar, Value
from andor_compiler.graph.algebra import ZERO
from andor_compiler.graph.expressions import Cell, Expr, Guard, Int, Op, Read, Real, Size, Var, is_integer, stem
from andor_compiler.graph.nodes import Range
from andor_runtime.errors import Place

_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "//": 2, "%": 2}


def show(expr: Expr, binding: int = 0) -> str:
    match expr:
        case Int(value=value) | Real(value=value):
            return str(value)
        case Var(name=name) | Size(name=name):
            return stem(name)
        case Guard(args=(_, inner)):
            return show(inner, binding)
        case Read(name=name) | Cell(name=name):
            return f"{name}[{', '.join(map(show, expr.args))}]"
        case Op(op=op, args=(a, b)) if op in _BINDING:
            text = f"{show(a, _BINDING[op])} {op} {show(b, _BINDING[op] + 1)}"
            return f"({text})" if binding > _BINDING[op] else text
        case Op(op="min" | "max" | "abs" as op):
            return f"{op}({', '.join(map(show, expr.args))})"
    return "…"


def show_range(axis: Range) -> str:
    return f"{show(axis.start)}..{show(axis.stop)}"


def show_shape(axes: Iterable[Range]) -> str:
    shown = (axis.domain or (show(axis.stop) if axis.start == ZERO else show_range(axis)) for axis in axes)
    return f"[{', '.join(shown)}]"


def describe(value: Value) -> str:
    match value:
        case Scalar(domain=str(domain)):
            return f"a member of `{domain}`"
        case Scalar():
            return "an integer" if is_integer(value.expr) else "a real number"
        case Label():
            return "a member"
        case Record():
            return f"a record of {count(len(value.fields), 'field')}"
        case Array():
            return f"an array of shape {show_shape(value.axes)}"
        case Row():
            return f"a row of weights over `{value.features}`" if value.weighted else "a row of features"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def where(place: Place, seen_from: Place) -> str:
    return f"on line {place.line}" if place.file == seen_from.file else f"at {place.file}:{place.line}"
