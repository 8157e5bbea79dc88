"""Junction trees: of each rule, as the compiler planned it; or of one example's field."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from andor.compiling import program_of
from andor.pictures.diagram import MOST_BOXES, Arrow, Box, Diagram
from andor.pictures.fields import field_tree, graph_tree
from andor.pictures.grammars import check_rule
from andor_compiler.check.wording import show
from andor_compiler.graph.algebra import substitute
from andor_compiler.graph.expressions import Expr, is_condition, variables
from andor_compiler.plan import make_plan
from andor_compiler.plan.tables import Access, Chart, Clause, Outputs, Plan, Projection, Table, Weights
from andor_runtime.errors import DataError
from andor_runtime.model import Model

if TYPE_CHECKING:
    from andor_runtime.factorgraph import FactorGraph

_KEY = "A clique multiplies its factors and what its arrows lead to, and sums out Σ."


def _sources(table: Table) -> Iterator[str]:
    """The weights and outputs that a table of scores reads."""
    if isinstance(table, Weights | Outputs | Projection):
        yield table.weight if isinstance(table, Projection) else table.name
    for access in table.reads():
        yield from _sources(access.table)


class _Cliques:
    """A clause of a chart is a clique. Other rules are factors in it, as each has a tree of its own."""

    def __init__(self, plan: Plan) -> None:
        self.setting, self.made = plan.setting, dict[Chart, Box]()

    def _names(self, exprs: Iterable[Expr]) -> str:
        meant = []
        for expr in exprs:
            while own := {name: it for name in variables(expr) if (it := self.setting.meanings.get(name))}:
                expr = substitute(expr, own)
            meant += [show(expr)] if not (expr.args and is_condition(expr)) else []
        return ", ".join(meant)

    def _factor(self, operand: Access) -> tuple[str, str]:
        table, indices = operand.table, self._names(operand.indices)
        if isinstance(table, Chart):
            return "call", f"{table.name}({indices})"
        sources = ", ".join(dict.fromkeys(_sources(table)))
        return "factor", f"({indices}) {f'from {sources}' if sources else 'with no weights'}"

    def _fill(self, box: Box, chart: Chart, clause: Clause) -> Box:
        box.name = self._names(axis.var for axis in (*chart.axes, *clause.variables)) or "no variables"
        box.rows = [("Σ", self._names(axis.var for axis in clause.variables))] * bool(clause.variables)
        for operand in clause.operands:
            if isinstance(operand.table, Chart) and not operand.table.is_rule:
                box.arrows.append(Arrow(self.box(operand.table), self._names(operand.indices)))
            elif isinstance(operand.table, Chart) or self._names(operand.indices) or any(_sources(operand.table)):
                box.rows.append(self._factor(operand))
        return box

    def box(self, chart: Chart) -> Box:
        if chart not in self.made:
            box = self.made[chart] = Box("clique")
            # The start of a sweep, and the missing half of an `if`, have nothing to show.
            clauses = [c for c in chart.clauses if c.operands or c.variables or c.choices]
            if len(clauses) == 1:
                return self._fill(box, chart, clauses[0])
            box.kind, box.tag, box.name = "or", "OR", self._names(axis.var for axis in chart.axes)
            for clause in clauses:
                label = ", ".join(step[1] for origin in clause.choices for step in origin.alternatives if step)
                box.arrows.append(Arrow(self._fill(Box("clique"), chart, clause), label, dashed=True))
        return self.made[chart]


def _rule_trees(model: Model, rule: str | None, limit: int) -> Diagram:
    plan, costs = make_plan(program_of(model.signature)), {it.name: it for it in model.signature.rules}
    charts = {table.name: table for table in plan.tables if isinstance(table, Chart) and table.is_rule}
    root = next(iter(costs))
    if plan.field and rule in (None, root):
        raise DataError(f"data shapes the graph of `{root}`, so its junction tree needs an example")
    if rule:
        check_rule(rule, charts)
    summing = {it.rule for it in plan.tables if isinstance(it, Chart) and any(c.variables for c in it.clauses)}
    names = [rule] if rule else [name for name in costs if name in charts and (name in summing or name == root)]
    cliques = _Cliques(plan)
    roots = [
        Box("and", "", name, f"{it.method}, width {it.width}, {it.order}", arrows=[Arrow(cliques.box(charts[name]))])
        for name in sorted(names, key=lambda name: costs[name].method != "junction_tree")
        for it in [costs[name]]
    ]
    left_out = [name for name in charts if name not in names and not rule]
    notes = [_KEY, *[f"Left out, as they sum over no variable: {', '.join(left_out)}."] * bool(left_out)]
    layout = {"pack": "24", "packmode": "array_it3"} if len(roots) > 3 else {}
    return Diagram(f"The junction tree of {rule or 'each rule'}", roots, notes, limit, None, **layout)


def junction_tree(
    model: Model | FactorGraph,
    example: Any = None,
    given: Any = None,
    rule: str | None = None,
    limit: int = MOST_BOXES,
) -> Diagram:
    """The cliques in which inference sums out variables: of each rule, or of one `rule`. The root of a field has a tree
    for each `example`, without the nodes that its annotation, if that is `given`, fixes."""
    if not isinstance(model, Model):
        return graph_tree(model, limit)
    if model.signature.field and example is not None and rule in (None, model.signature.rules[0].name):
        return field_tree(model, example, given, limit)
    return _rule_trees(model, rule, limit)
