"""The plan under a beam: which entries of a chart compete, and which steps of elimination no longer pay."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from andor_compiler.graph.algebra import substitute
from andor_compiler.graph.expressions import Expr, Var, variables
from andor_compiler.plan.tables import Access, Chart, Clause, Plan, Stage, Sweep, Table


@dataclass(frozen=True)
class Listed:
    """A chart that keeps a list of its entries for each value of the axes that are `apart`: those along which one
    derivation uses many entries, such as positions. Within a list, entries are rivals. An entry is of use only if each
    of the `filters` has one too."""

    apart: frozenset[str]
    clauses: tuple[Clause, ...]
    filters: tuple[Access, ...]


def _sweeps(stages: Iterable[Stage]) -> Iterator[Sweep]:
    for stage in stages:
        if isinstance(stage, Sweep):
            yield stage
            yield from _sweeps(stage.stages)


def _charts(clause: Clause) -> list[Access]:
    return [operand for operand in clause.operands if isinstance(operand.table, Chart)]


def _unchosen(clauses: dict[Chart, tuple[Clause, ...]]) -> dict[Table, set[str]]:
    """The axes whose indices no variable ever sways, such as a node's number in a fixed tree."""
    fixed: dict[Table, set[str]] = {chart: {axis.name for axis in chart.axes} for chart in clauses}
    uses = [(chart, operand) for chart, own in clauses.items() for clause in own for operand in _charts(clause)]
    while swayed := [
        (operand.table, axis.name)
        for chart, operand in uses
        for axis, index in zip(operand.table.axes, operand.indices, strict=True)
        if axis.name in fixed[operand.table] and not variables(index) <= fixed[chart]
    ]:
        for table, name in swayed:
            fixed[table].discard(name)
    return fixed


def _apart(plan: Plan, clauses: dict[Chart, tuple[Clause, ...]]) -> dict[Table, set[str]]:
    apart = _unchosen(clauses)
    recursion: dict[Table, Sweep] = {}
    for sweep in _sweeps(plan.stages):
        for chart, measure in sweep.measures.items():
            apart.setdefault(chart, set()).update(measure.variables)
            recursion.setdefault(chart, sweep)
    for chart in clauses:
        if chart.states:  # What a chain sees of the rule around it is not the chain's to choose.
            apart[chart] |= {axis.name for axis in chart.axes} - {*chart.states}
    before = -1
    while before < (before := sum(map(len, apart.values()))):
        for chart, own in reversed(clauses.items()):
            for clause in own:
                pairs = [
                    (o.table, a.name, i) for o in _charts(clause) for a, i in zip(o.table.axes, o.indices, strict=True)
                ]
                summed = {axis.name for axis in clause.variables}
                fixed = apart[chart] | (summed & variables(*(i for table, name, i in pairs if name in apart[table])))
                for table, name, index in pairs:
                    # The constant that a recursion is entered with says nothing of its other entries.
                    enters = table in recursion and recursion[table] is not recursion.get(chart)
                    if variables(index) <= fixed and (variables(index) or not enters):
                        apart[table].add(name)
    return apart


def _members(stage: Stage) -> list[Chart]:
    return list(stage.measures) if isinstance(stage, Sweep) else [stage]


def _filters(plan: Plan, clauses: dict[Chart, tuple[Clause, ...]]) -> dict[Table, tuple[Access, ...]]:
    """Passes the states that a called rule has kept down to the steps that they are multiplied with."""
    stage_of: dict[Table, int] = {chart: k for k, stage in enumerate(plan.stages) for chart in _members(stage)}
    uses = [(chart, operand) for chart, own in clauses.items() for clause in own for operand in _charts(clause)]
    readers = Counter(operand.table for chart, operand in uses if operand.table is not chart)
    filters: dict[Table, tuple[Access, ...]] = dict.fromkeys(clauses, ())

    def pass_down(chart: Chart) -> None:
        for clause in clauses[chart]:
            known = [*filters[chart], *(o for o in _charts(clause) if isinstance(o.table, Chart) and o.table.states)]
            for step in _charts(clause):
                table = step.table
                if isinstance(table, Chart) and not table.is_rule and table is not chart and readers[table] == 1:
                    again = [o.indices for reader, o in uses if reader is table and o.table is table]
                    names: dict[str, Expr] = {
                        index.name: axis.var
                        for k, (axis, index) in enumerate(zip(table.axes, step.indices, strict=True))
                        if isinstance(index, Var) and all(indices[k] == axis.var for indices in again)
                    }
                    filters[table] = tuple(
                        it.rewrite(partial(substitute, values=names))
                        for it in known
                        if stage_of[it.table] < stage_of[table] and variables(*it.indices) <= names.keys()
                    )
                    pass_down(table)

    for chart in clauses:
        if chart.is_rule:
            pass_down(chart)
    return filters


def _opened(clause: Clause, step: Access, inner: Clause) -> Clause:
    """The clause, with the sum that one of its operands stands for written out."""
    change = partial(substitute, values={a.name: i for a, i in zip(step.table.axes, step.indices, strict=True)})
    at, inner = clause.operands.index(step), inner.rewrite(change)
    return replace(
        clause,
        variables=(*clause.variables, *inner.variables),
        operands=(*clause.operands[:at], *inner.operands, *clause.operands[at + 1 :]),
        conditions=(*clause.conditions, *map(change, step.table.conditions), *inner.conditions),
    )


def listed_charts(plan: Plan) -> dict[Chart, Listed]:
    """A step that sums over a short list is done where it is used, if its reader sums over another at most. Its own
    table would be as large as in the exact plan."""
    charts = [table for table in plan.tables if isinstance(table, Chart)]
    readers = Counter(access.table for chart in charts for access in chart.reads())

    def flattened(clause: Clause) -> Clause:
        summed = {axis.name for axis in clause.variables}
        for step in _charts(clause):
            table = step.table
            if isinstance(table, Chart) and table.is_step and readers[table] == 1 and variables(*step.indices) & summed:
                inner = flattened(table.clauses[0])
                lists = [o for o in _charts(inner) if isinstance(o.table, Chart) and o.table.states]
                own = {axis.name for axis in table.clauses[0].variables}
                opened = _opened(clause, step, inner)
                if lists and own <= variables(*(i for o in lists for i in o.indices)) and len(_charts(opened)) <= 2:
                    return flattened(opened)
        return clause

    found: dict[Chart, tuple[Clause, ...]] = {}
    waiting = [charts[-1]]
    while waiting:
        if (chart := waiting.pop()) not in found:
            found[chart] = tuple(map(flattened, chart.clauses))
            waiting += [o.table for clause in found[chart] for o in clause.operands if isinstance(o.table, Chart)]
    found = {chart: found[chart] for chart in charts if chart in found}
    apart, filters = _apart(plan, found), _filters(plan, found)
    return {chart: Listed(frozenset(apart[chart]), own, filters[chart]) for chart, own in found.items()}
