"""The graph IR: a checked grammar as AND and OR nodes, variables, factors, plates and outputs.

Records are split into fields: `var p: Pos` declares the variables `p.y` and `p.x`, and an axis or an
argument that is a record is one for each field. No two variables, arrays or counters of one rule share a
name, and none has the name of an output that the root reads.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from andor_compiler.graph.expressions import Expr, Int, Node
from andor_runtime.errors import Diagnostic, Place


class Range(Node):
    """The integers from `start` to `stop - 1`. `domain` names the listed or open domain, or `bool`,
    whose members they stand for."""

    start: Expr
    stop: Expr
    domain: str | None = None


type Step = tuple[int, str, bool]  # A place in a rule's text by its serial number, a name, and if it is a plate.


class Origin(Node):
    """Where a variable, a call or an `or` stands in its rule, for derivations' trees. Only the planner notes it.

    `path` has the plates and named blocks around it, and then itself. `turns` has those plates' counters, and `cell` an
    array's indices as far as they are fixed. It is part of a derivation `when` this holds.
    """

    path: tuple[Step, ...] = ()
    turns: tuple[Expr, ...] = ()
    cell: tuple[Expr | None, ...] = ()
    when: Expr = Int(value=1)
    domain: str | None = None
    field: int = 0  # Orders the fields of a record, which have one serial number.
    alternatives: tuple[Step | None, ...] = ()


class Variable(Node):
    """An integer to choose, or with `axes` an array of them. Its range may use earlier variables."""

    name: str
    range: Range
    axes: tuple[Range, ...] = ()
    origin: Origin | None = Field(default=None, exclude=True)


class Score(Node):
    """A factor: adds `value`, which is affine in the weights, to the score."""

    kind: Literal["score"] = "score"
    value: Expr
    place: Place


class Cost(Node):
    """Adds `value` to the loss."""

    kind: Literal["cost"] = "cost"
    value: Expr
    place: Place


class Require(Node):
    kind: Literal["require"] = "require"
    condition: Expr
    place: Place


class Set(Node):
    """Gives a cell its value. `args` are the cell's indices, then the value's fields."""

    kind: Literal["set"] = "set"
    output: str
    args: tuple[Expr, ...]
    place: Place


class Call(Node):
    kind: Literal["call"] = "call"
    rule: str
    args: tuple[Expr, ...]
    place: Place
    origin: Origin | None = Field(default=None, exclude=True)


class And(Node):
    """Chooses the variables, and applies all of the body."""

    kind: Literal["and"] = "and"
    name: str | None = None
    variables: tuple[Variable, ...] = ()
    body: tuple[Statement, ...] = ()
    place: Place


class Or(Node):
    """Applies exactly one of the alternatives."""

    kind: Literal["or"] = "or"
    name: str | None = None
    alternatives: tuple[Statement, ...]
    place: Place
    origin: Origin | None = Field(default=None, exclude=True)


class If(Node):
    kind: Literal["if"] = "if"
    condition: Expr
    then: And
    otherwise: And
    place: Place


class Plate(Node):
    """Applies the body once for each value of `Var(counter)`."""

    kind: Literal["plate"] = "plate"
    counter: str
    range: Range
    body: And
    place: Place


type Statement = Annotated[Score | Cost | Require | Set | Call | And | Or | If | Plate, Field(discriminator="kind")]


class Rule(Node):
    name: str
    parameters: tuple[Variable, ...] = ()
    body: Statement
    place: Place


class SizeSource(Node):
    """Where `Size(name)` comes from.

    - `shape`: the shape of an input or a constant array. It is 0 or more.
    - `domain`: the number of members of the open domain `name`. It is 1 or more.
    - `member`: the position of `member` in the open domain `of`.
    - `least`, `most`: the least or greatest entry of the integer array `of`. An `int` input without
      axes is written as its `most`, so it can stand in ranges and shapes.

    A `shared` size is the same for every example.
    """

    name: str
    source: Literal["shape", "domain", "member", "least", "most"]
    shared: bool
    of: str | None = None
    member: str | int | None = None


class Domain(Node):
    """Listed if it has `members`; a range or records if it has `fields`; else open."""

    name: str
    members: tuple[str, ...] | None = None
    fields: tuple[Range, ...] = ()


class Constant(Node):
    """A constant array: `values` in row-major order, or None if the caller supplies them."""

    name: str
    type: Literal["real", "int", "bool"]
    axes: tuple[Range, ...]
    values: tuple[Expr, ...] | None = None


class Input(Node):
    name: str
    type: Literal["real", "int", "bool", "features"]
    axes: tuple[Range, ...]
    loss_only: bool = False


class Loss(Node):
    """The cost of one cell. The strings name the `Var`s that stand for its indices, and for the fields
    of the guess and the truth. `missed` and `extra` may use the indices."""

    indices: tuple[str, ...]
    guess: tuple[str, ...]
    truth: tuple[str, ...]
    value: Expr
    missed: Expr
    extra: Expr
    place: Place


class Output(Node):
    """`fields` holds the range of the value, or of each field if it is a `record`.

    If no rule sets it, the root's body is an `And` that declares it among its variables, with one
    variable for each field, named in `variables`. Otherwise `variables` is empty.
    """

    name: str
    axes: tuple[Range, ...]
    fields: tuple[Range, ...]
    record: bool = False
    variables: tuple[str, ...] = ()
    loss: Loss | None = None
    place: Place


class Weight(Node):
    """`features` names the input whose vocabulary is one more axis, after `axes`."""

    name: str
    axes: tuple[Range, ...]
    features: str | None = None
    init: float = 0.0
    min: float = float("-inf")
    max: float = float("inf")
    decay: float = 1.0
    fixed: bool = False
    unseen: Literal["zero", "forbid"] | None = None


class Program(Node):
    """A whole grammar. The first rule is the root, and the first of `sources` the main file.

    `imports` maps a file to {the name in each `import`: the key in `sources` that it meant}, and
    `overrides` holds the caller's compile-time constants as JSON. With `sources` they are all that
    it takes to build this program again.
    """

    sources: dict[str, str]
    imports: dict[str, dict[str, str]] = Field(default_factory=dict)
    overrides: str = "{}"
    sizes: tuple[SizeSource, ...] = ()
    domains: tuple[Domain, ...] = ()
    constants: tuple[Constant, ...] = ()
    inputs: tuple[Input, ...] = ()
    outputs: tuple[Output, ...] = ()
    weights: tuple[Weight, ...] = ()
    rules: tuple[Rule, ...]
    faults: tuple[Diagnostic, ...] = ()


def children(statement: Statement) -> tuple[Statement, ...]:
    match statement:
        case And():
            return statement.body
        case Or():
            return statement.alternatives
        case If():
            return statement.then, statement.otherwise
        case Plate():
            return (statement.body,)
    return ()


def descend(statement: Statement) -> Iterator[Statement]:
    """The statement and all that is inside it, outermost first."""
    yield statement
    for child in children(statement):
        yield from descend(child)
