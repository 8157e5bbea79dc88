"""Loops over the terms of a clause whose charts are lists. Each list binds the variables that index it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import ONE, ZERO, add, apply, conjuncts, multiply, substitute, subtract
from andor_compiler.graph.expressions import Expr, Int, Var, stem, variables
from andor_compiler.graph.polyhedra import Facts
from andor_compiler.loops.ir import FRAME, Array, Assign, Buffer, Local, Loop, Statement, Value, call
from andor_compiler.loops.nests import Space
from andor_compiler.loops.storage import Storage
from andor_compiler.plan.beams import Listed
from andor_compiler.plan.scope import Axis
from andor_compiler.plan.tables import Access, Chart, Clause, Table
from andor_runtime.kernels.frame import RUN


@dataclass(frozen=True)
class Lists:
    """Where a chart's lists are. `runs` has, for each value of the `apart` axes, the first and last of its records. An
    entry's key is its position in a `block` over the `rival` axes, in which each list is worked out. The `whole` table
    has no memory, and only gives each entry a number."""

    chart: Chart
    clauses: tuple[Clause, ...]
    filters: tuple[Access, ...]
    apart: list[Axis]
    rivals: list[Axis]
    runs: Array
    block: Array
    whole: Array

    @staticmethod
    def of(chart: Chart, listed: Listed, storage: Storage) -> Lists:
        axes, name = storage.in_order(chart), stem(chart.name)
        apart, rivals = ([a for a in axes if (a.name in listed.apart) == wanted] for wanted in (True, False))
        runs = storage.new(f"{name}_runs", "table", [*apart, Axis("", ZERO, Int(value=RUN))])
        block, whole = storage.new(f"{name}_block", "block", rivals), storage.new(name, "listed", [*apart, *rivals])
        return Lists(chart, listed.clauses, listed.filters, apart, rivals, runs, block, whole)

    def indices(self, access: Access) -> list[Expr]:
        by_name = {axis.name: index for axis, index in zip(self.chart.axes, access.indices, strict=True)}
        return [by_name[axis.name] for axis in (*self.apart, *self.rivals)]

    def run(self, indices: Sequence[Expr]) -> Value:
        return call("slot", Buffer(self.runs, "values"), *indices[: len(self.apart)], ZERO)

    def stride(self, known: int) -> Expr:
        """How many keys there are for each value of the first rival axes."""
        return reduce(multiply, [ONE, *(axis.extent for axis in self.rivals[known:])])

    def key(self, indices: Sequence[Expr]) -> Expr:
        """The least key of the entries whose rival indices start so."""
        steps = (multiply(subtract(i, self.rivals[k].start), self.stride(k + 1)) for k, i in enumerate(indices))
        return reduce(add, [ZERO, *steps])

    def over(
        self, indices: Sequence[Expr], record: str, names: Sequence[str], body: Sequence[Statement]
    ) -> list[Statement]:
        """A loop over the records whose indices start so. `names` get the rest of their indices."""
        own, key, known = indices[len(self.apart) :], Var(name=f"key'{record}"), len(indices) - len(self.apart)
        low, first, stop = self.key(own), Var(name=f"first'{record}"), Var(name=f"stop'{record}")
        ends = [
            Assign(Local(first.name), call("seek", FRAME, self.run(indices), low)),
            Assign(Local(stop.name), call("seek", FRAME, self.run(indices), add(low, self.stride(known)))),
        ]
        decoded = [Assign(Local(key.name), call("key_of", FRAME, Var(name=record)))] if names else []
        for k, name in enumerate(names, known):
            position = apply("//", key, self.stride(k + 1))
            position = apply("%", position, self.rivals[k].extent) if k else position
            decoded.append(Assign(Local(name), add(position, self.rivals[k].start)))
        return [*ends, Loop(record, first, stop, [*decoded, *body])]


@dataclass
class Join:
    """Inside its loops, the `axes` are left to run over where the `conditions` hold, and `records` has the number
    of each listed operand's record, by its position in the clause."""

    axes: list[Axis]
    conditions: list[Expr]
    facts: Facts
    records: dict[int, Var] = field(default_factory=dict)
    _values: dict[str, Expr] = field(default_factory=dict)
    _loops: list[Callable[[Sequence[Statement]], list[Statement]]] = field(default_factory=list)

    @staticmethod
    def of(clause: Clause, at: Space, lists: Mapping[Table, Lists], storage: Storage) -> Join | None:
        """`at` has the loops around. None if there is no term."""
        conditions = [part for condition in clause.conditions for part in conjuncts(at.rewrite(condition))]
        join = Join(list(clause.variables), conditions, at.inside, _values=dict(at.solved))
        waiting = {k: operand for k, operand in enumerate(clause.operands) if operand.table in lists}
        while waiting:
            # A look-up comes first, as it may fail; then a list that a beam has cut short, and of those a filter.
            k = min(
                reversed(waiting),
                key=lambda k: (bool(join._open(*waiting[k].indices)), not lists[waiting[k].table].chart.states),
            )
            operand = waiting.pop(k)
            if not join._add(k, lists[operand.table], lists[operand.table].indices(operand), storage):
                return None
        return join

    def rewrite(self, expr: Expr) -> Expr:
        return substitute(expr, self._values)

    def around(self, body: list[Statement]) -> list[Statement]:
        return reduce(lambda inner, loop: loop(inner), reversed(self._loops), body) if body else []

    def _open(self, *exprs: Expr) -> set[str]:
        return variables(*map(self.rewrite, exprs)) & {axis.name for axis in self.axes}

    def _bind(self, values: Mapping[str, Expr]) -> None:
        self._values = {name: substitute(expr, values) for name, expr in self._values.items()} | dict(values)
        self.conditions = [substitute(condition, values) for condition in self.conditions]

    def _add(self, position: int, it: Lists, indices: list[Expr], storage: Storage) -> bool:
        # What picks the list, or cannot be solved for, needs loops of its own.
        atoms = (atom for index in indices for atom in Affine.of(self.rewrite(index)).atoms if atom.args)
        looped = self._open(*indices[: len(it.apart)], *atoms)
        axes, self.axes = ([a for a in self.axes if (a.name in looped) == wanted] for wanted in (True, False))
        known = next((k for k, index in enumerate(indices) if self._open(index)), len(indices))
        ready, self.conditions = (
            [c for c in self.conditions if bool(self._open(c)) == waits] for waits in (False, True)
        )
        ready += [axis.holds(self.rewrite(index)) for axis, index in zip(it.whole.axes, indices[:known], strict=False)]
        space = Space.of(axes, ready, [], self.facts, storage)
        if space is None:
            return False
        self._bind(space.solved)
        record, rest = storage.setting.fresh("r"), it.whole.axes[known : len(indices)]
        names = [storage.setting.fresh(axis.name) for axis in rest]
        self._loops += [space.around, partial(it.over, list(map(self.rewrite, indices[:known])), record, names)]
        self.records[position] = Var(name=record)
        self.facts = space.inside.assume(*(axis.holds(Var(name=n)) for axis, n in zip(rest, names, strict=True)))
        for name, index in zip(names, indices[known:], strict=True):
            gap = Affine.of(self.rewrite(index)) - Affine.of(Var(name=name))
            self.conditions.append(apply("==", gap.expr(), 0))
            # A summed variable is solved for before an axis, which the lanes can then run along.
            if axis := next((axis for axis in reversed(self.axes) if abs(gap[axis.var]) == 1), None):
                self.axes.remove(axis)
                self.conditions += conjuncts(axis.holds(axis.var))
                self._bind({axis.name: (gap.without(axis.var) * -gap[axis.var]).expr()})
        return True
