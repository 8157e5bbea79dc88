"""The kernel that lists the terms of one entry. The runtime walks derivations with it: the best few, or at random."""

from collections.abc import Sequence

from andor_compiler.graph.expressions import Int
from andor_compiler.loops.builder import has_outputs
from andor_compiler.loops.inside import Pass, add_up
from andor_compiler.loops.ir import FRAME, Array, Assign, Do, Field, Local, Quote, Statement, Value, call, rewrite, when
from andor_compiler.loops.nests import Space
from andor_compiler.plan.scope import Axis
from andor_compiler.plan.tables import Access, Chart, Clause, Linear, Outputs, Table


def is_walked(table: Table) -> bool:
    """Whether a derivation that uses an entry of the table has more to tell there."""
    return isinstance(table, Chart) or has_outputs(table)


def asked_for(array: Array, rule: str, axes: Sequence[Axis], body: Sequence[Statement]) -> list[Statement]:
    """The statements, if the runtime asks for an entry of this array. The axes have its indices."""
    entry = [Assign(Local(axis.name), call("address", Field("indices"), Int(value=k))) for k, axis in enumerate(axes)]
    return when(call("==", Field("asked"), Int(value=array.number)), [Quote(rule), *entry, *body] if body else [])


class Terms(Pass):
    def build(self) -> list[Statement]:
        """For a chart, it offers each term's score, and for the one that is picked tells its clause, its variables and
        its operands."""
        kernel = self.leaves()
        for chart in (table for table in self.plan.tables if isinstance(table, Chart)):
            body: list[Statement] = [Do(call("open_entry", FRAME, self.storage.load(chart.entry, "values")))]
            body += [s for number, clause in enumerate(chart.clauses) for s in self._clause(chart, number, clause)]
            kernel += self._asked_for(chart, body)
        return kernel

    def leaves(self) -> list[Statement]:
        """For a leaf, it tells the entries of outputs."""
        leaves = (table for table in self.plan.tables if isinstance(table, Linear) and has_outputs(table))
        return [statement for leaf in leaves for statement in self._asked_for(leaf, self._outputs(leaf))]

    def _asked_for(self, table: Table, body: Sequence[Statement]) -> list[Statement]:
        return asked_for(self.storage.buffer(table, "values").array, table.rule, self.storage.in_order(table), body)

    def _slot(self, access: Access, space: Space) -> Value:
        load = self.storage.load(
            access.rewrite(space.rewrite), "terms" if isinstance(access.table, Outputs) else "values"
        )
        return call("slot", load.buffer, *load.indices)

    def _clause(self, chart: Chart, number: int, clause: Clause) -> list[Statement]:
        term, facts = add_up(self.factors(chart, clause)), self.setting.facts.assume(*chart.conditions)
        space = Space.of(clause.variables, clause.conditions, [term], facts, self.storage)
        if space is None:
            return []
        words: list[Value] = [Int(value=number), *(space.rewrite(axis.var) for axis in clause.variables)]
        words += [self._slot(operand, space) for operand in clause.operands if is_walked(operand.table)]
        told = [Do(call("tell", FRAME, word)) for word in words]
        return space.around(when(call("offer", FRAME, rewrite(term, space.rewrite)), told))

    def _outputs(self, leaf: Linear) -> list[Statement]:
        body, facts = list[Statement](), self.setting.facts.assume(*leaf.conditions)
        for term in leaf.terms:
            if term.operand and isinstance(term.operand.table, Outputs):
                load = self.storage.load(term.operand, "terms")
                if space := Space.of(term.binders, term.conditions, [load], facts, self.storage):
                    body += space.around([Do(call("tell", FRAME, self._slot(term.operand, space)))])
        return body
