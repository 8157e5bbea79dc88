"""Scalar expressions. Records, vectors, windows, `let` and `def` are gone by this stage.

A value is an integer or a real. A truth value is the integer 0 or 1, and a member of a domain is its
position. Every node keeps its subexpressions in `args`, so one traversal serves them all.
"""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field


class Node(BaseModel):
    """The base of the IR: immutable, hashable, and the same after a trip through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings", defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Expression(Node):
    __slots__ = ("_hash",)
    args: tuple[Expr, ...] = ()

    # The prover compares expressions all the time, and pydantic's own comparison takes five times as long.
    def __eq__(self, other: object) -> bool:
        return self is other or (type(self) is type(other) and self.__dict__ == other.__dict__)

    def __hash__(self) -> int:
        try:
            return _HASH.__get__(self)  # type: ignore[no-any-return]
        except AttributeError:
            _HASH.__set__(self, found := hash(tuple(self.__dict__.values())))
            return found


_HASH = Expression.__dict__["_hash"]  # It is kept outside the fields, so that copies start without it.


class Int(Expression):
    kind: Literal["int"] = "int"
    value: int


class Real(Expression):
    kind: Literal["real"] = "real"
    value: float


class Size(Expression):
    """An integer that is fixed for an example. `Program.sizes` says where it comes from."""

    kind: Literal["size"] = "size"
    name: str


class Var(Expression):
    """An integer parameter, `var`, counter or output without axes; for a record, one field of it."""

    kind: Literal["var"] = "var"
    name: str


type Operator = Literal[
    "+", "-", "*", "/", "//", "%", "**",
    "<", "<=", "==", "!=", "and", "or", "not", "if",
    "min", "max", "abs", "sqrt", "exp", "log", "sin", "cos", "floor", "round",
]  # fmt: skip


class Op(Expression):
    """An operator, applied. Build these with `algebra.apply`, which folds constants.

    `and` and `or` take any number of truth values, and `if` takes (condition, then, else); all three
    evaluate only what they need. In `*`, 0 times an infinity is 0. `**` gives an integer only for an
    integer base and a literal exponent that is an integer of 0 or more.
    """

    kind: Literal["op"] = "op"
    op: Operator


class Read(Expression):
    """An entry of an input or a constant array. `args` has an index, by value, for every axis."""

    kind: Literal["read"] = "read"
    name: str
    integer: bool


class Entry(Expression):
    """An entry of a weight without a features axis. `args` are its indices."""

    kind: Literal["entry"] = "entry"
    name: str


class Dot(Expression):
    """A weight row times a features row. `args`: the weight's `split` indices, then the input's."""

    kind: Literal["dot"] = "dot"
    name: str
    features: str
    split: int


class Cell(Expression):
    """A cell of a variable array, or of an output array that the root reads. `args` are its indices."""

    kind: Literal["cell"] = "cell"
    name: str


class Truth(Expression):
    """Field number `field` of an annotated cell; only in a `cost`. `args` are its indices."""

    kind: Literal["truth"] = "truth"
    name: str
    field: int = 0


class Reduce(Expression):
    """`args` is (start, stop, body): the body, reduced as `Var(counter)` runs from start to stop - 1."""

    kind: Literal["reduce"] = "reduce"
    op: Literal["sum", "min", "max", "all"]
    counter: str


class Guard(Expression):
    """`args` is (condition, value): the value, which has a meaning only if the condition holds.

    If it is evaluated and the condition fails, the derivation is ruled out; or, if there is a `fault`,
    the example is in error, and `Program.faults[fault]` says where and why.
    """

    kind: Literal["guard"] = "guard"
    fault: int | None = None


type Expr = Annotated[
    Int | Real | Size | Var | Op | Read | Entry | Dot | Cell | Truth | Reduce | Guard,
    Field(discriminator="kind"),
]


def stem(name: str) -> str:
    """A variable's name as its author wrote it, without the suffix that makes it unique."""
    return name.partition("'")[0]


def walk(expr: Expr) -> Iterator[Expr]:
    """The expression and all that is inside it, outermost first."""
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.args))


def contains(expr: Expr, test: Callable[[Expr], bool]) -> bool:
    return any(test(node) for node in walk(expr))


def variables(*exprs: Expr) -> set[str]:
    """The names of the free `Var`s."""
    found: set[str] = set()
    for expr in exprs:
        if isinstance(expr, Var):
            found.add(expr.name)
        elif isinstance(expr, Reduce):
            found |= variables(*expr.args[:2]) | (variables(expr.args[2]) - {expr.counter})
        elif expr.args:
            found |= variables(*expr.args)
    return found


def is_weighted(expr: Expr) -> bool:
    return contains(expr, lambda node: isinstance(node, Entry | Dot))


def is_condition(expr: Expr) -> bool:
    """Whether the value is sure to be 0 or 1."""
    match expr:
        case Int(value=value):
            return value in (0, 1)
        case Op(op="<" | "<=" | "==" | "!=" | "and" | "or" | "not") | Reduce(op="all"):
            return True
        case Guard():
            return is_condition(expr.args[1])
    return False


def is_integer(expr: Expr) -> bool:
    match expr:
        case Real() | Entry() | Dot() | Op(op="/" | "sqrt" | "exp" | "log" | "sin" | "cos"):
            return False
        case Read(integer=integer):
            return integer
        case Op(op="**", args=(base, exponent)):
            return is_integer(base) and isinstance(exponent, Int) and exponent.value >= 0
        case Op(op="+" | "-" | "*" | "//" | "%" | "min" | "max" | "abs"):
            return all(map(is_integer, expr.args))
        case Op(op="if"):
            return all(map(is_integer, expr.args[1:]))
        case Guard() | Reduce():
            return is_integer(expr.args[-1])
    return True
