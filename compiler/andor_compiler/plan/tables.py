"""A plan: the tables that a grammar is computed in, and the order in which they are filled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import ONE
from andor_compiler.graph.expressions import Expr
from andor_compiler.graph.nodes import Origin, Variable
from andor_compiler.plan.scope import Axis, Setting


@dataclass(eq=False, repr=False)
class Table:
    """An array over a box, whose sides depend on sizes alone.

    Only entries that meet the `domain`'s conditions can be part of a derivation. A `shared` table is
    the same for every example. `rule` is the rule that it serves.
    """

    name: str
    axes: tuple[Axis, ...]
    domain: tuple[Expr, ...] = ()
    shared: bool = False
    rule: str = ""

    @property
    def conditions(self) -> list[Expr]:
        return [*(axis.holds(axis.var) for axis in self.axes), *self.domain]

    @property
    def entry(self) -> Access:
        return Access(self, tuple(axis.var for axis in self.axes))

    def reads(self) -> Iterator[Access]:
        return iter(())


@dataclass(frozen=True)
class Access:
    table: Table
    indices: tuple[Expr, ...]
    origin: Origin | None = field(default=None, compare=False)  # Of the call that it stands for.

    def rewrite(self, change: Callable[[Expr], Expr]) -> Access:
        return replace(self, indices=tuple(map(change, self.indices)))


@dataclass(frozen=True)
class Term:
    """Σ over `binders` of `coefficient · operand`, where all the `conditions` hold.

    If the value is NaN or +inf, that is the `fault`. A term that `is_loss` adds to the loss, not the score.
    """

    coefficient: Expr = ONE
    operand: Access | None = None
    conditions: tuple[Expr, ...] = ()
    binders: tuple[Axis, ...] = ()
    fault: int | None = None
    is_loss: bool = False

    @property
    def expressions(self) -> list[Expr]:
        bounds = [bound for binder in self.binders for bound in (binder.start, binder.stop)]
        return [*bounds, *self.conditions, self.coefficient, *(self.operand.indices if self.operand else ())]

    def rewrite(self, change: Callable[[Expr], Expr]) -> Term:
        return replace(
            self,
            coefficient=change(self.coefficient),
            operand=self.operand and self.operand.rewrite(change),
            conditions=tuple(map(change, self.conditions)),
            binders=tuple(Axis(b.name, change(b.start), change(b.stop)) for b in self.binders),
        )


@dataclass(frozen=True)
class Clause:
    """The semiring sum over `variables` of the product of `operands`, where all the `conditions` hold.
    `choices` has each `or` that it is an alternative of, with that one left."""

    variables: tuple[Axis, ...]
    operands: tuple[Access, ...]
    conditions: tuple[Expr, ...]
    choices: tuple[Origin, ...] = ()

    @property
    def expressions(self) -> list[Expr]:
        return [*self.conditions, *(index for operand in self.operands for index in operand.indices)]

    def rewrite(self, change: Callable[[Expr], Expr]) -> Clause:
        operands = tuple(operand.rewrite(change) for operand in self.operands)
        return replace(self, operands=operands, conditions=tuple(map(change, self.conditions)))


class Weights(Table):
    """A weight without a features axis."""


class Outputs(Table):
    """An output's term for each cell and value. Annotations and losses enter here, and marginals leave."""


@dataclass(eq=False, repr=False)
class Projection(Table):
    """Every row of a features input times every row of a weight. The input's axes come first."""

    weight: str = ""
    features: str = ""


@dataclass(eq=False, repr=False)
class Linear(Table):
    """A sum of terms: real numbers that are affine in the weights."""

    terms: tuple[Term, ...] = ()

    def reads(self) -> Iterator[Access]:
        return (term.operand for term in self.terms if term.operand)


class Leaf(Linear):
    """Scores that enter the semiring."""


@dataclass(eq=False, repr=False)
class Chart(Table):
    """The semiring sum of its clauses: a rule, an `or`, or a step of variable elimination."""

    clauses: tuple[Clause, ...] = ()
    is_rule: bool = False  # One of the author's.
    is_step: bool = False  # Of elimination.
    states: tuple[str, ...] = ()  # The axes that a beam may prune: a rule's parameters, or a chain's cells.

    def reads(self) -> Iterator[Access]:
        return (operand for clause in self.clauses for operand in clause.operands)


@dataclass(frozen=True)
class Nodes:
    """An array of a field's variables."""

    variable: Variable
    counters: tuple[str, ...]  # That stand for its indices in its origin.


@dataclass(frozen=True)
class Member:
    """A cell that a factor reads: the variable that stands for it, the number of its array, and its position
    there if the conditions that it `exists` hold."""

    values: Axis
    array: int
    position: Expr
    exists: tuple[Expr, ...]


@dataclass(frozen=True)
class Family:
    """One factor for each value of the `counters` that meets the `conditions`. It scores an entry of `table`, times
    that of `gain` if it has one. Only one of the two is a score, with weights and a temperature: the table, unless
    it `learns_gain`. A `symmetric` factor has two members, which may be swapped. It is the `fault` if the
    other is not finite."""

    table: Access
    gain: Access | None = None
    learns_gain: bool = False
    symmetric: bool = False
    fault: int | None = None
    counters: tuple[Axis, ...] = ()
    conditions: tuple[Expr, ...] = ()
    members: tuple[Member, ...] = ()

    @property
    def accesses(self) -> list[Access]:
        return [self.table, self.gain] if self.gain else [self.table]

    @property
    def turns(self) -> tuple[Axis, ...]:
        """The counters that a tree needs, to tell apart the choices beneath its instances."""
        return self.counters if isinstance(self.table.table, Chart) else ()

    @property
    def expressions(self) -> list[Expr]:
        """All that decides which instances there are, and what they join."""
        cells = [expr for member in self.members for expr in (member.position, *member.exists)]
        return [*self.conditions, *cells, *(index for access in self.accesses for index in access.indices)]


@dataclass(eq=False, repr=False)
class Field(Table):
    """A root whose graph is known only with each example."""

    nodes: tuple[Nodes, ...] = ()
    families: tuple[Family, ...] = ()

    def reads(self) -> Iterator[Access]:
        return (access for family in self.families for access in family.accesses)


@dataclass(frozen=True, eq=False)
class Sweep:
    """Recursive charts, filled level by level. An entry's level is its chart's measure."""

    measures: dict[Chart, Affine]
    stages: tuple[Chart | Sweep, ...]


type Stage = Chart | Sweep
type Method = Literal["dp", "junction_tree", "per_example"]


@dataclass
class Plan:
    """`tables` lists each table after those that it reads, but for recursion; the root is the last."""

    setting: Setting
    tables: list[Table]
    stages: tuple[Stage, ...]
    weights: dict[str, Weights]
    outputs: dict[str, Outputs]
    methods: dict[str, Method]

    @property
    def field(self) -> Field | None:
        return root if isinstance(root := self.tables[-1], Field) else None
