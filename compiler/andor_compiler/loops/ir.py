"""The loop IR: six kinds of statement over arrays, scalars and vectors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from andor_compiler.graph.expressions import Expr, variables
from andor_compiler.plan.scope import Axis

# Where an array's entries live. One array may have a copy in several arenas: its values, their counts.
type Arena = Literal[
    "values", "counts", "support", "weights", "gradient", "terms", "marginals", "inputs", "slopes", "constants", "truth"
]  # fmt: skip
type Role = Literal["table", "weight", "output", "input", "constant", "truth", "block", "listed"]


@dataclass(eq=False)
class Array:
    """A block of memory. `axes` are in the order of storage; the last is contiguous."""

    number: int
    name: str
    role: Role
    axes: tuple[Axis, ...]
    shared: bool = False
    padded: bool = False
    integer: bool = False


@dataclass(frozen=True)
class Buffer:
    array: Array
    arena: Arena


@dataclass(frozen=True)
class Load:
    buffer: Buffer
    indices: tuple[Expr, ...]


@dataclass(frozen=True)
class Local:
    name: str


@dataclass(frozen=True)
class Field:
    """A field of the frame that the runtime passes to a kernel; with no name, the frame."""

    name: str = ""


@dataclass(frozen=True)
class Width:
    """The number of lanes that suits an axis of this extent; None if examples differ in it. So many `sums` of it
    must fit in the registers."""

    extent: Expr | None
    sums: int = 1


@dataclass(frozen=True)
class Apply:
    """An operator, or a function of the runtime's kernels."""

    function: str
    args: tuple[Value, ...]


type Value = Expr | Load | Local | Field | Width | Buffer | Apply


@dataclass(frozen=True)
class Assign:
    """`target = value`, or with an `op`, `target = op(target, value)`."""

    target: Load | Local
    value: Value
    op: str = ""


@dataclass(frozen=True)
class Loop:
    """With a `width`, the variable stands for that many neighbouring values at a time. If it is the last index of
    `nonzero`, it takes only the values at which that entry is not 0."""

    name: str
    start: Expr
    stop: Expr
    body: Sequence[Statement]
    width: Width | None = None
    backwards: bool = False
    step: int = 1
    nonzero: Load | None = None


@dataclass(frozen=True)
class When:
    condition: Value
    body: Sequence[Statement]
    otherwise: Sequence[Statement] = ()


@dataclass(frozen=True)
class Do:
    action: Apply


@dataclass(frozen=True)
class Quote:
    """Says which rule the statements after it come from."""

    rule: str


@dataclass(frozen=True)
class Partner:
    """A statement for the second of two examples, on its own tables and locals. If it `borrows`, it reads the values of
    shared tables from the first's copy."""

    statement: Statement
    borrows: bool


type Statement = Assign | Loop | When | Do | Quote | Partner
FRAME = Field()


def call(function: str, *args: Value) -> Apply:
    return Apply(function, args)


def when(condition: Value, body: Sequence[Statement]) -> list[Statement]:
    return [When(condition, body)] if any(not isinstance(s, Quote) for s in body) else []


def parts(value: Value) -> Iterator[Expr | Load]:
    """The loads and the expressions that a value is made of."""
    match value:
        case Apply():
            for arg in value.args:
                yield from parts(arg)
        case Local() | Field() | Width() | Buffer():
            return
        case _:
            yield value


def expressions(*values: Value) -> list[Expr]:
    return [e for v in values for part in parts(v) for e in (part.indices if isinstance(part, Load) else [part])]


def uses(value: Value) -> set[str]:
    return variables(*expressions(value))


def map_parts(value: Value, on_load: Callable[[Load], Load], on_expr: Callable[[Expr], Expr]) -> Value:
    match value:
        case Apply():
            return Apply(value.function, tuple(map_parts(arg, on_load, on_expr) for arg in value.args))
        case Local() | Field() | Width() | Buffer():
            return value
        case Load():
            return on_load(value)
    return on_expr(value)


def rewrite_load(load: Load, change: Callable[[Expr], Expr]) -> Load:
    return Load(load.buffer, tuple(map(change, load.indices)))


def rewrite(value: Value, change: Callable[[Expr], Expr]) -> Value:
    return map_parts(value, lambda load: rewrite_load(load, change), change)
