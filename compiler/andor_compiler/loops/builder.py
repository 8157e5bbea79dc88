"""What the passes have in common: walking the schedule, and the work that examples share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import apply
from andor_compiler.graph.derivatives import depends
from andor_compiler.graph.expressions import Expr, Real, Var, variables
from andor_compiler.graph.polyhedra import Facts, as_condition, eliminate
from andor_compiler.loops.contraction import OVERWRITE, Contraction, Contractor
from andor_compiler.loops.ir import Buffer, Do, Field, Load, Loop, Quote, Statement, Value, call, rewrite_load, when
from andor_compiler.loops.nests import Space
from andor_compiler.loops.storage import Storage
from andor_compiler.loops.transforms import Transformer
from andor_compiler.plan.axes import shape
from andor_compiler.plan.scope import Axis, Scope, Setting, is_fixed
from andor_compiler.plan.tables import Chart, Clause, Leaf, Linear, Outputs, Stage, Sweep, Table

FRESH = Field("fresh")


@dataclass(frozen=True)
class Front:
    """The entries that are being worked on: those at the current level of each sweep around."""

    facts: Facts
    sweeps: tuple[tuple[Sweep, Var], ...] = ()

    def conditions(self, chart: Chart) -> list[Expr]:
        return [
            *chart.domain,
            *(apply("==", sweep.measures[chart].expr(), level) for sweep, level in self.sweeps),
        ]


@lru_cache(maxsize=64)
def _level(sweep: Sweep, setting: Setting) -> Axis:
    """A variable that runs over all the values of the sweep's measures. Kernels share it, and so their proofs."""
    measures = list(sweep.measures.values())
    names = {name for measure in measures for name in measure.variables if measure.expr() == Var(name=name)}
    name = setting.fresh(min(names) if names else "level")
    spans = []
    for chart, measure in sweep.measures.items():
        scope = Scope(setting, "", setting.facts, {axis.name: axis for axis in chart.axes})
        loose = scope.interval(measure.expr())
        assert loose is not None
        scope = Scope(setting, "", scope.facts, {name: Axis(name, loose[0], apply("+", loose[1], 1))})
        scope = scope.assume(*chart.conditions, apply("==", Var(name=name), measure.expr()))
        spans.append(shape([Affine.of(Var(name=name))], scope).axes[0])
    return Axis(
        name,
        scope.extreme("min", (s.start for s in spans)),
        scope.extreme("max", (s.stop for s in spans)),
    )


class Builder:
    """Builds one kernel."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self.plan, self.setting = storage, storage.plan, storage.setting
        self.everywhere = Front(self.setting.facts)
        self._contractor = Contractor(storage)

    def lower(self, contraction: Contraction, facts: Facts | None = None) -> list[Statement]:
        facts = facts or self.setting.facts
        by_lines = Transformer(self.storage, self._contractor.lower).transform(contraction, facts)
        return self._contractor.lower(contraction, facts) if by_lines is None else by_lines

    def each(
        self,
        axes: Sequence[Axis],
        conditions: Iterable[Expr],
        facts: Facts,
        body: Callable[[Space], list[Statement]],
    ) -> list[Statement]:
        space = Space.of(axes, conditions, [], facts, self.storage)
        return space.around(body(space)) if space else []

    def each_used(
        self, table: Table, conditions: Iterable[Expr], facts: Facts, body: Callable[[Space, Load], list[Statement]]
    ) -> list[Statement]:
        """Statements for each entry that has a count, which they are given."""
        space = Space.of(self.storage.in_order(table), conditions, [], facts, self.storage)
        if space is None:
            return []
        count = rewrite_load(self.storage.load(table.entry, "counts"), space.rewrite)
        return space.around(body(space, count), nonzero=count)

    def fill(self, buffer: Buffer, value: float) -> Statement:
        return Do(call("fill", buffer, Real(value=value)))

    def has_real_inputs(self, table: Table) -> bool:
        """Whether its own scores depend on any."""
        terms = table.terms if isinstance(table, Linear) else ()
        return any(depends(term.coefficient, self.setting.real_inputs) for term in terms if not term.is_loss)

    def if_wanted(self, table: Table, body: list[Statement]) -> list[Statement]:
        """Counts of a leaf matter only to a gradient, to marginals, or to the entropy."""
        if isinstance(table, Chart) or (has_weights(table) and has_outputs(table)):
            return body
        if has_weights(table):
            return when(Field("wants_gradient"), body)
        wanted: Value = Field("wants_marginals" if has_outputs(table) else "wants_entropy")
        if self.has_real_inputs(table):
            wanted = call("or", wanted, Field("slopes"))
        return when(wanted, body) if isinstance(table, Leaf) else []

    def once_if_shared(self, tables: Iterable[Table], body: Callable[[Table], list[Statement]]) -> list[Statement]:
        """Statements for each table; those for shared tables run only on the first example."""
        tables = list(tables)
        shared = [statement for table in tables if table.shared for statement in body(table)]
        return when(FRESH, shared) + [statement for table in tables if not table.shared for statement in body(table)]

    def twins(self) -> list[Statement]:
        """Fills the turned copies that the contractions so far have asked for."""
        statements: list[Statement] = []
        for twin in self._contractor.twins:
            array = self.storage.originals[twin.buffer.array]
            original = Load(Buffer(array, twin.buffer.arena), tuple(axis.var for axis in array.axes))
            copy = Contractor(self.storage, may_turn=False).lower(
                Contraction(twin, [original], array.axes, algebra=OVERWRITE), self.setting.facts
            )
            statements += when(FRESH, copy) if array.shared else copy
        return statements

    def walk(
        self,
        visit: Callable[[Chart, Front], list[Statement]],
        stage: Stage,
        front: Front,
        backwards: bool = False,
    ) -> list[Statement]:
        if isinstance(stage, Chart):
            body = visit(stage, front)
            return [Quote(stage.rule), *body] if body else []
        level = _level(stage, self.setting)
        inside = Front(front.facts.assume(level.holds(level.var)), (*front.sweeps, (stage, level.var)))
        inner = reversed(stage.stages) if backwards else stage.stages
        body = [statement for part in inner for statement in self.walk(visit, part, inside, backwards)]
        return [body[0], Loop(level.name, level.start, level.stop, body[1:], backwards=backwards)] if body else []

    def outer_conditions(self, chart: Chart, conditions: Iterable[Expr]) -> list[Expr]:
        return [c for c in conditions if not any(self.storage.is_inner(chart, n) for n in self.own(chart, c))]

    @staticmethod
    def own(chart: Chart, expr: Expr) -> set[str]:
        """The chart's axes and summed variables that the expression uses."""
        summed = (axis for clause in chart.clauses for axis in clause.variables)
        return variables(expr) & {axis.name for axis in (*chart.axes, *summed)}

    @staticmethod
    def applies(clause: Clause) -> list[Expr]:
        """What the clause's conditions say of its chart's axes alone."""
        summed = {axis.name for axis in clause.variables}
        linked = Facts().assume(*(c for c in clause.conditions if variables(c) & summed))
        implied = eliminate(
            linked.system, lambda atom: not is_fixed(atom) and (bool(atom.args) or bool(variables(atom) & summed))
        )
        return [*(c for c in clause.conditions if not variables(c) & summed), *map(as_condition, implied)]

    def is_exclusive(self, chart: Chart) -> bool:
        """Whether each block of the chart comes from one clause at most."""
        facts = self.setting.facts.assume(*chart.conditions)
        where = [self.outer_conditions(chart, self.applies(clause)) for clause in chart.clauses]
        return all(facts.assume(*a, *b).is_absurd() for i, a in enumerate(where) for b in where[:i])


def has_outputs(table: Table) -> bool:
    return isinstance(table, Linear) and any(isinstance(access.table, Outputs) for access in table.reads())


def has_weights(table: Table) -> bool:
    if isinstance(table, Linear):
        return any(has_weights(access.table) for access in table.reads())
    return not isinstance(table, Outputs | Chart)
