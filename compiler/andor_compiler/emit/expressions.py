"""Prints values as Python, with the parentheses that they need."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from andor_compiler.graph.expressions import Expr, Int, Op, Real, Size, is_condition, is_integer


class Text(NamedTuple):
    code: str
    binding: int = 10  # How tightly its outermost operator binds.

    def at(self, binding: int) -> str:
        return self.code if self.binding >= binding else f"({self.code})"


_BINDINGS = {
    "or": 1,
    "and": 2,
    "<": 4,
    "<=": 4,
    "==": 4,
    "!=": 4,
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "//": 6,
    "%": 6,
}
_FUNCTIONS = {"min": "minimum", "max": "maximum", "abs": "absolute", "round": "nearest"}


def applied(function: str, args: Sequence[Text]) -> Text:
    if function == "not":
        return Text(f"not {args[0].at(3)}", 3)
    if function == "if":
        return Text(f"{args[1].at(1)} if {args[0].at(1)} else {args[2].at(0)}", 0)
    if function == "**":
        return Text(f"{args[0].at(9)} ** {args[1].at(9)}", 8)
    if function not in _BINDINGS:
        return Text(f"{function}({', '.join(arg.code for arg in args)})")
    binding = _BINDINGS[function]
    first = args[0].at(binding + (binding == 4))  # Python would chain comparisons.
    return Text(f" {function} ".join([first, *(arg.at(binding + 1) for arg in args[1:])]), binding)


def _is_plain_factor(expr: Expr) -> bool:
    return isinstance(expr, Int | Real) and 0 < abs(expr.value) < math.inf


class ExpressionPrinter:
    """Prints what depends on sizes alone. `used` collects the runtime's names that the text refers to."""

    def __init__(self) -> None:
        self.used: set[str] = set()

    def call(self, function: str, args: Sequence[Text]) -> Text:
        if function not in (*_BINDINGS, "not", "if", "**", "int", "float", ""):
            self.used.add(function)
        return applied(function, args)

    def number(self, expr: Expr) -> Text:
        """The expression where a truth value must count as 0 or 1."""
        text = self.expr(expr)
        return applied("int", [text]) if is_condition(expr) and not isinstance(expr, Int) else text

    def atom(self, expr: Expr) -> Text:
        assert isinstance(expr, Size)
        return Text(f"size[{expr.name!r}]")

    def function(self, op: str) -> str:
        return _FUNCTIONS.get(op, op)

    def expr(self, expr: Expr) -> Text:
        match expr:
            case Int(value=value) | Real(value=value):
                if not math.isfinite(value):
                    self.used.add(repr(abs(value)))
                return Text(repr(value), 7 if repr(value).startswith("-") else 10)
            case Op(op="and" | "or" | "not" as op):
                return applied(op, [self.expr(arg) for arg in expr.args])
            case Op(op="if", args=(condition, *branches)):
                return applied("if", [self.expr(condition), *map(self.number, branches)])
            case Op(op="-", args=(Int(value=0), operand)) if is_integer(operand):
                return Text(f"-{self.number(operand).at(8)}", 7)
            case Op(op="*", args=args) if not is_integer(expr) and not any(map(_is_plain_factor, args)):
                return self.call(self.function("times"), [self.number(arg) for arg in args])
            case Op(op="**", args=(base, exponent)) if not is_integer(expr) and is_integer(base):
                return applied("**", [applied("float", [self.number(base)]), self.number(exponent)])
            case Op(op=op):
                return self.call(self.function(op), [self.number(arg) for arg in expr.args])
        return self.atom(expr)


class ShapePrinter(ExpressionPrinter):
    """Prints for the interpreter, which works out shapes."""

    def function(self, op: str) -> str:
        return op if op in _BINDINGS or op == "**" else f"plain.{op}"

    def call(self, function: str, args: Sequence[Text]) -> Text:
        if function in ("//", "%", "/") and not args[1].code.isdigit():
            function = {"//": "plain.quotient", "%": "plain.remainder", "/": "plain.divide"}[function]
        if function.startswith("plain."):
            self.used.add("plain")
        return applied(function, args)
