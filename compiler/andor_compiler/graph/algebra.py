"""Builds and rewrites expressions, folding constants on the way."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.expressions import (
    Expr,
    Guard,
    Int,
    Op,
    Operator,
    Real,
    Reduce,
    Var,
    contains,
    is_condition,
    is_integer,
)

ZERO = FALSE = Int(value=0)
ONE = TRUE = Int(value=1)
IMPOSSIBLE = Real(value=-math.inf)
LARGEST = 2**62  # Integers that fold to more than this become reals, as 64 bits could not hold them.

_FOLDS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": lambda a, b: a * b if a and b else 0 * bool(a or b),
    "/": np.true_divide, "//": np.floor_divide, "%": np.mod, "**": np.float_power,
    "<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, "not": operator.not_,
    "min": min, "max": max, "abs": abs, "sqrt": np.sqrt, "exp": np.exp, "log": np.log,
    "sin": np.sin, "cos": np.cos, "floor": np.floor, "round": np.rint,
}  # fmt: skip


def number(value: float) -> Expr:
    return Int(value=int(value)) if isinstance(value, int) else Real(value=value)


def compute(node: Op, values: Sequence[float]) -> float:
    """The operator's value for these operands."""
    with np.errstate(all="ignore"):
        result = _FOLDS[node.op](*values)
    if not (is_integer(node) and abs(result) <= LARGEST):
        return float(result)
    return int(values[0] ** values[1] if node.op == "**" else result)


def is_guarded(expr: Expr) -> bool:
    return contains(expr, lambda node: isinstance(node, Guard))


def _connect(op: Operator, args: Iterable[Expr]) -> Expr:
    neutral, decisive = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
    kept: dict[Expr, None] = {}
    for arg in args:
        for part in arg.args if isinstance(arg, Op) and arg.op == op else (arg,):
            if part == decisive:
                # An earlier operand is still evaluated, so its guards must stay.
                return Op(op=op, args=(*kept, part)) if any(map(is_guarded, kept)) else decisive
            if part != neutral:
                kept[part] = None
    return Op(op=op, args=tuple(kept)) if len(kept) > 1 else next(iter(kept), neutral)


def _negate(condition: Expr) -> Expr:
    match condition:
        case Op(op="not", args=(inner,)):
            return inner
        case Op(op="==" | "!=" as op):
            return condition.replace(op="!=" if op == "==" else "==")
        case Op(op="<" | "<=" as op, args=(a, b)) if is_integer(a) and is_integer(b):
            return Op(op="<=" if op == "<" else "<", args=(b, a))
        case Op(op="and" | "or" as op):
            return _connect("or" if op == "and" else "and", [apply("not", arg) for arg in condition.args])
    return Op(op="not", args=(condition,))


def apply(op: Operator, *operands: Expr | int) -> Expr:
    """`Op(op, operands)`, simplified. No guard that would be evaluated is lost."""
    args = tuple(Int(value=arg) if isinstance(arg, int) else arg for arg in operands)
    if op in ("and", "or"):
        return _connect(op, args)
    if op == "if" and isinstance(args[0], Int):
        return args[1] if args[0].value else args[2]
    node = Op(op=op, args=args)
    values = [arg.value for arg in args if isinstance(arg, Int | Real)]
    if len(values) == len(args):
        return number(compute(node, values))
    if op == "not":
        return _negate(args[0])
    if op in ("floor", "round") and is_integer(args[0]):
        return args[0]
    if (op in ("*", "**") and args[1] == ONE) or (op in ("+", "-") and args[1] == ZERO):
        return args[0]
    if (op == "*" and args[0] == ONE) or (op == "+" and args[0] == ZERO):
        return args[1]
    return _on_integers(node) if all(map(is_integer, args)) else node


@lru_cache(maxsize=1 << 14)
def _on_integers(node: Op) -> Expr:
    op, args = node.op, node.args
    if is_guarded(node):
        return node
    if op == "//" and args[1] == ONE:
        return args[0]
    if op in ("+", "-", "*"):
        return Affine.of(node).expr()
    if op in ("<", "<=", "==", "!=", "min", "max"):
        difference = Affine.of(args[0]) - Affine.of(args[1])
        if not difference.terms:
            if op in ("min", "max"):
                return args[(difference.constant > 0) == (op == "min")]
            return Int(value=int(_FOLDS[op](difference.constant, 0)))
    return node


def add(a: Expr | int, b: Expr | int) -> Expr:
    return apply("+", a, b)


def subtract(a: Expr | int, b: Expr | int) -> Expr:
    return apply("-", a, b)


def multiply(a: Expr | int, b: Expr | int) -> Expr:
    return apply("*", a, b)


def negate(condition: Expr) -> Expr:
    return apply("not", condition)


def conjoin(conditions: Iterable[Expr]) -> Expr:
    return _connect("and", conditions)


def conjuncts(condition: Expr) -> tuple[Expr, ...]:
    if isinstance(condition, Op) and condition.op == "and":
        return condition.args
    return () if condition == TRUE else (condition,)


def truth(value: Expr) -> Expr:
    """A number as a condition."""
    return value if is_condition(value) else apply("!=", value, ZERO)


def within(value: Expr, start: Expr, stop: Expr) -> Expr:
    return apply("and", apply("<=", start, value), apply("<", value, stop))


def guard(condition: Expr, value: Expr, fault: int | None = None) -> Expr:
    return value if condition == TRUE else Guard(args=(condition, value), fault=fault)


def rebuild(expr: Expr, args: Iterable[Expr]) -> Expr:
    """The same node over other subexpressions."""
    args = tuple(args)
    if all(new is old for new, old in zip(args, expr.args, strict=True)):
        return expr
    if isinstance(expr, Op):
        return apply(expr.op, *args)
    if isinstance(expr, Guard):
        return guard(args[0], args[1], expr.fault)
    return expr.replace(args=args)


def transform(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Applies `change` to every node, innermost first."""
    return change(rebuild(expr, [transform(arg, change) for arg in expr.args]))


def substitute(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    """Replaces free `Var`s by name."""
    if isinstance(expr, Var):
        return values.get(expr.name, expr)
    if isinstance(expr, Reduce) and expr.counter in values:
        inner = {name: value for name, value in values.items() if name != expr.counter}
        start, stop, body = expr.args
        return rebuild(expr, [substitute(start, values), substitute(stop, values), substitute(body, inner)])
    return rebuild(expr, [substitute(arg, values) for arg in expr.args])


def unguarded(expr: Expr) -> Expr:
    """The value that the expression has when all of its guards hold."""
    if isinstance(expr, Guard):
        return unguarded(expr.args[1])
    return rebuild(expr, [unguarded(arg) for arg in expr.args])
