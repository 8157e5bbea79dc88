"""Orders the charts, and the entries of recursive ones."""

from collections.abc import Sequence

from andor_compiler.graph.algebra import substitute
from andor_compiler.graph.polyhedra import Facts
from andor_compiler.graph.progress import Step, components, find_measure, steps_within
from andor_compiler.plan.tables import Chart, Stage, Sweep, Table


def reachable(root: Table) -> list[Table]:
    """The tables that the root needs, each after those that it reads, as far as recursion allows."""
    order, seen, stack = list[Table](), {root}, [(root, root.reads())]
    while stack:
        following = next((access.table for access in stack[-1][1] if access.table not in seen), None)
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, following.reads()))
    return order


def schedule(charts: Sequence[Chart], facts: Facts) -> tuple[Stage, ...] | None:
    """The stages that fill the charts; None if no measure orders some recursion."""
    named = {str(i): chart for i, chart in enumerate(charts)}
    names: dict[Table, str] = {chart: name for name, chart in named.items()}
    parameters = {name: [axis.name for axis in chart.axes] for name, chart in named.items()}
    steps = []
    for name, chart in named.items():
        for clause in chart.clauses:
            known = facts.assume(*chart.conditions, *clause.conditions, *(v.holds(v.var) for v in clause.variables))
            for operand in clause.operands:
                if operand.table in names:
                    # An entry outside its chart's domain stays zero, so it may be read at any time.
                    args = dict(zip(parameters[names[operand.table]], operand.indices, strict=True))
                    inside = known.assume(*(substitute(c, args) for c in operand.table.conditions))
                    steps.append(Step(name, names[operand.table], operand.indices, inside))

    def order(members: Sequence[str], steps: Sequence[Step]) -> tuple[Stage, ...] | None:
        stages: list[Stage] = []
        for component in components(members, steps):
            inner = steps_within(component, steps)
            if len(components(component, inner)) > 1:
                parts = order(component, inner)
            elif not inner:
                parts = (named[component[0]],)
            else:
                measure = find_measure(parameters, inner)
                level = order(component, measure.level_steps) if measure else None
                if measure is None or level is None:
                    return None
                parts = (Sweep({named[name]: measure.functions[name] for name in component}, level),)
            if parts is None:
                return None
            stages += parts
        return tuple(stages)

    return order(list(named), steps)
