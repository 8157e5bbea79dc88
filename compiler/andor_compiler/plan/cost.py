"""What a plan costs: each rule's count of operations, its order, and its width."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import subtract
from andor_compiler.graph.expressions import Expr, Int, Size, walk
from andor_compiler.graph.polyhedra import Facts
from andor_compiler.plan.axes import bounds
from andor_compiler.plan.scope import Axis, Setting, is_fixed
from andor_compiler.plan.tables import Chart, Linear, Method, Plan, Table

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class RuleCost:
    """`nests` has the extents of the loops of each contraction. `width` is one less than the most
    variables that one of them sums over or keeps."""

    name: str
    method: Method
    width: int
    order: str
    nests: tuple[tuple[Expr, ...], ...]
    charts: int  # How many of the nests, which come first, fill charts.


def _extents(axes: Sequence[Axis], conditions: Sequence[Expr], setting: Setting) -> tuple[Expr, ...]:
    """How many values each variable takes at most, once those before it have theirs."""
    system = Facts().assume(*conditions, *(axis.holds(axis.var) for axis in axes)).system
    extents = []
    for i, axis in enumerate(axes):
        later = {other.name for other in axes[i + 1 :]}
        starts, stops = bounds([form for form in system if not form.variables & later], axis.var)
        spans = [subtract(stop, start) for start in starts for stop in stops]
        extents.append(min(filter(is_fixed, spans), key=setting.typical, default=Int(value=1)))
    return tuple(extent for extent in extents if extent != Int(value=1))


def _nests(table: Table, setting: Setting) -> Iterator[tuple[Expr, ...]]:
    if isinstance(table, Chart):
        for clause in table.clauses:
            yield _extents([*table.axes, *clause.variables], [*table.domain, *clause.conditions], setting)
    elif isinstance(table, Linear):
        for term in table.terms:
            yield _extents([*table.axes, *term.binders], table.domain, setting)


def _symbol(extent: Expr) -> str:
    """What an extent grows as."""
    form = Affine.of(extent)
    growing = [atom for atom, c in form.terms if c > 0] or form.atoms
    names = sorted({node.name for atom in growing for node in walk(atom) if isinstance(node, Size)})
    return names[0] if len(names) == 1 else f"({' + '.join(names)})"


def _order(nests: Sequence[Sequence[Expr]], setting: Setting) -> str:
    """The sum of the nests' sizes, less each that another outgrows. Constants above 2 are kept."""
    terms: list[tuple[int, Counter[str]]] = []
    for nest in nests:
        constant = prod(e.value for e in nest if isinstance(e, Int) and e.value > 2)
        growing = sorted((e for e in nest if not isinstance(e, Int)), key=setting.is_shared)
        term = constant, Counter(map(_symbol, growing))
        if not any(term[0] <= c and term[1] <= powers for c, powers in terms):
            terms = [(c, powers) for c, powers in terms if not (c <= term[0] and powers <= term[1])] + [term]
    shown = []
    for constant, powers in sorted(terms, key=lambda term: [-p for p in term[1].values()] or [0]):
        factors = [name + (str(p).translate(_RAISED) if p > 1 else "") for name, p in powers.items()]
        shown.append("·".join([str(constant)] * (constant > 1 or not factors) + factors))
    return f"O({' + '.join(shown) or 1})"


def rule_costs(plan: Plan) -> list[RuleCost]:
    costs = []
    for name, method in plan.methods.items():
        own = [table for table in plan.tables if table.rule == name]
        made = [(isinstance(table, Chart), nest) for table in own for nest in _nests(table, plan.setting)]
        order, charts = _order([nest for _, nest in made], plan.setting), sum(is_chart for is_chart, _ in made)
        nests = tuple(nest for _, nest in sorted(made, key=lambda pair: not pair[0]))
        width = max((_clique(chart, plan.setting) for chart in own if isinstance(chart, Chart)), default=0)
        costs.append(RuleCost(name, method, max(0, width - 1), order, nests, charts))
    return costs


def _clique(chart: Chart, setting: Setting) -> int:
    # A counter tells the factors of a plate apart; it is not a variable of their graph.
    axes = [axis for axis in chart.axes if axis.name not in setting.counters]
    return max((len(_extents([*axes, *c.variables], c.conditions, setting)) for c in chart.clauses), default=0)
