"""What a generated module tells the runtime about its grammar."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, prod
from typing import Any, Literal

INTERFACE = 5  # Raised when generated modules of an earlier version would no longer run.

type Member = str | int
type Sizes = Mapping[str, int]
type Box = Sequence[tuple[int, int]]  # The start and stop of each axis.
type Bind = tuple[int, str, int, int]  # (axis, size, a, b): the axis has a · size + b entries.


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(max(0, stop - start) for start, stop in box)


@dataclass(frozen=True)
class Size:
    """An integer that is fixed for an example or, if it is `shared`, for the model."""

    name: str
    source: Literal["shape", "domain", "member", "least", "most"]
    shared: bool
    of: str = ""
    member: Member = ""


@dataclass(frozen=True)
class Domain:
    """Listed if it has `members`; a range or records if it has `fields`; else open."""

    name: str
    members: Sequence[str] | None
    fields: Callable[[Sizes], Box] | None = None
    domains: Sequence[str | None] = ()

    @property
    def is_open(self) -> bool:
        return self.members is None and self.fields is None


@dataclass(frozen=True)
class Array:
    """Memory that kernels index, with its axes in the order of storage. With no axes it has one, of one entry.
    Some tables are `only` for the exact plan, or the pruned one. Blocks all share their memory, and a listed chart
    has none."""

    name: str
    role: Literal["table", "weight", "output", "input", "constant", "truth", "block", "listed"]
    box: Callable[[Sizes], Box]
    shared: bool
    padded: bool
    only: Literal["exact", "pruned"] | None = None


@dataclass(frozen=True)
class Data:
    """An input or a constant array. `array` is its position in `Signature.arrays`."""

    name: str
    type: Literal["real", "int", "bool", "features"]
    array: int
    ndim: int
    binds: Sequence[Bind]
    loss_only: bool = False
    values: Sequence[float] | None = None


@dataclass(frozen=True)
class Output:
    """Its array has the `ndim` axes of the cells, then one for each field of the value. `domains` names, for
    each, the domain whose members it stands for. `is_set` tells if rules set it, or the root reads it."""

    name: str
    array: int
    ndim: int
    domains: Sequence[str | None]
    record: bool
    is_set: bool
    place: tuple[str, int, int, int]
    may_repeat: bool = False  # Whether the compiler has seen a derivation set one of its cells twice.


@dataclass(frozen=True)
class Weight:
    """`order` lists its axes as they are stored. It may have an axis that `meets` the last of a real input, in `@`."""

    name: str
    array: int
    order: Sequence[int]
    domains: Sequence[str | None]
    binds: Sequence[Bind]
    meets: tuple[int, str] | None = None
    features: str | None = None
    init: float = 0.0
    min: float = -inf
    max: float = inf
    decay: float = 1.0
    fixed: bool = False
    unseen: Literal["zero", "forbid"] | None = None


@dataclass(frozen=True)
class Rule:
    """How a rule is solved. `nests` gives the extents of the loops of each of its contractions: first those of
    its `charts`, which a beam would save, and then those of its leaves."""

    name: str
    method: Literal["dp", "junction_tree", "per_example"]
    width: int
    order: str
    nests: Callable[[Sizes], Sequence[Sequence[int]]]
    charts: int = 0

    def operations(self, sizes: Sizes, charts_only: bool = False) -> int:
        nests = self.nests(sizes)[: self.charts if charts_only else None]
        return sum(prod(max(0, extent) for extent in nest) for nest in nests)


type Step = tuple[int, str, bool]
type Lookup = Callable[
    [Sizes, Mapping[Any, int]], Sequence[int | None]
]  # Given sizes and variables; None where data decides.


@dataclass(frozen=True)
class Origin:
    """Where a variable, a call or an `or` stands in its rule. Each step of its `path` is a serial number, a name, and
    whether it is a plate; the last is itself. `indices` gives the turns of those plates, and then the cell of an array.
    It is part of a derivation if all that `when` gives is true."""

    path: tuple[Step, ...]
    domain: str | None = None
    field: int = 0
    alternatives: Sequence[Step | None] = ()
    indices: Lookup | None = None
    when: Lookup | None = None


@dataclass(frozen=True)
class Clause:
    """What the `terms` kernel tells of a term: its variables and operands; and the alternatives that it stands for."""

    variables: Sequence[tuple[str, Origin | None]]
    operands: Sequence[Origin | None]
    choices: Sequence[Origin]


@dataclass(frozen=True)
class Walked:
    """A chart or, with no clauses, a leaf that sets outputs. `axes` names its variables as they are stored. If it is a
    `rule` of the author's, each parameter has its axis, its own name and its domain."""

    array: int
    axes: Sequence[str]
    clauses: Sequence[Clause] = ()
    rule: str = ""
    parameters: Sequence[tuple[str, str, str | None]] = ()


@dataclass(frozen=True)
class Listed:
    """A chart under a beam. It has a list for each value of the axes that are `apart`, of entries along the `rivals`.
    Only the states of rules and chains are `prunable`."""

    array: int
    rule: str
    apart: Sequence[str]
    rivals: Sequence[str]
    prunable: bool


@dataclass(frozen=True)
class Pruned:
    """The plan under a beam."""

    charts: Sequence[Listed]
    walked: Sequence[Walked]
    root: int


@dataclass(frozen=True)
class Nodes:
    """An array of a field's variables. Its `box` has the range of their values, and then its axes."""

    name: str
    box: Callable[[Sizes], Box]
    counters: Sequence[str]
    origin: Origin | None


@dataclass(frozen=True)
class Family:
    """The factors that one statement makes. Each scores an entry of the array `table`, times one of `gain` if there
    is that. Counts go to the table, unless it `learns_gain`. `members` has, for each cell, the position of its array
    among the nodes, and how far each index of the table moves when the cell's value goes up by one."""

    table: int
    members: Sequence[tuple[int, Sequence[int]]]
    turns: Sequence[str]  # The counters that are listed with each instance.
    gain: int | None = None
    learns_gain: bool = False
    symmetric: bool = False
    fault: int | None = None  # If the other of the two is not finite.


@dataclass(frozen=True)
class Field:
    """A root whose graph depends on the example's sizes, and on the inputs that it `reads`."""

    nodes: Sequence[Nodes]
    families: Sequence[Family]
    reads: Sequence[str]


@dataclass(frozen=True)
class Signature:
    """`sources`, `imports` and `overrides` are enough to compile the grammar again. `widths` gives, for each
    vector width in the module, the extent of its axis, if all examples share it. `known` gives, for each
    constant by which a size can be compiled in, that size."""

    interface: int
    sources: dict[str, str]
    imports: dict[str, dict[str, str]]
    overrides: str
    sizes: Sequence[Size]
    domains: Sequence[Domain]
    constants: Sequence[Data]
    inputs: Sequence[Data]
    outputs: Sequence[Output]
    weights: Sequence[Weight]
    arrays: Sequence[Array]
    widths: Mapping[str, Callable[[Sizes], int] | None]
    sums: Mapping[str, int]  # Of each width, that are in registers at once, if that is more than 1.
    known: Mapping[str, str]
    faults: Sequence[str]
    rules: Sequence[Rule]
    walked: Sequence[Walked]
    root: int
    rule_tables: Sequence[Sequence[str]]  # The weights of each table that sparse kernels go through by a list.
    has_cost: bool
    has_loss: bool
    kernels: Mapping[str, Sequence[Callable[..., None]]]
    field: Field | None = None
    pruned: Pruned | None = None

    @property
    def has_risk(self) -> bool:
        """Whether the expected loss follows from the outputs' marginals."""
        return not self.has_cost and not any(data.loss_only for data in self.inputs)
