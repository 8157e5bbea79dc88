"""Variable elimination: turns the factor graph of one body into a sequence of contractions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.expressions import Expr, Op, Var, stem, variables
from andor_compiler.plan.axes import Footprint, footprint, forms, ordered, shape, typical_size
from andor_compiler.plan.order import OrderSearch, Steps
from andor_compiler.plan.scope import MOST_LOOPS, Scope
from andor_compiler.plan.tables import Access, Chart, Clause
from andor_runtime.errors import Place

_COST_OF_ENTRY, _COST_OF_TABLE = 4, 50  # In multiply-adds: storing and rescaling, and setting up loops.


class _Outline(NamedTuple):
    """As much of a factor as its cost depends on."""

    forms: Footprint
    equation: bool = False

    def names(self) -> set[str]:
        return set().union(*(form.variables for form in self.forms))


def _is_equation(condition: Expr) -> bool:
    return isinstance(condition, Op) and condition.op == "=="


def _order(clause: Clause, scope: Scope) -> Steps:
    def contract(names: Sequence[str], factors: Sequence[_Outline]) -> tuple[int, _Outline]:
        left = footprint((form for factor in factors for form in factor.forms), scope, names)
        extents = {name: scope.setting.typical(scope.boxes[name].extent) for name in names}
        for factor in factors:
            if factor.equation and (solved := scope.in_order(factor.names() & extents.keys())):
                del extents[max(solved, key=extents.__getitem__)]
        work = 1
        for extent in extents.values():
            work *= extent
        return typical_size(left, scope) * (work + _COST_OF_ENTRY) + _COST_OF_TABLE, _Outline(left)

    outlines = [_Outline(frozenset(forms(operand.indices))) for operand in clause.operands]
    outlines += [_Outline(frozenset(forms([c])), _is_equation(c)) for c in clause.conditions]
    search = OrderSearch(_Outline.names, contract, lambda outline: len(outline.forms) >= MOST_LOOPS)
    return search.best([axis.name for axis in clause.variables], outlines)


def _split(clause: Clause, names: Iterable[str]) -> tuple[Clause, Clause]:
    """The part of a clause that these variables touch, and the rest."""
    names = set(names)

    def part(touched: bool) -> Clause:
        return Clause(
            tuple(axis for axis in clause.variables if (axis.name in names) == touched),
            tuple(o for o in clause.operands if bool(variables(*o.indices) & names) == touched),
            tuple(c for c in clause.conditions if bool(variables(c) & names) == touched),
        )

    return part(True), part(False)


def _forms(clause: Clause) -> list[Affine]:
    return list(forms(clause.expressions, [axis.name for axis in clause.variables]))


class Eliminator:
    """`carried` names variables that every new chart keeps as axes, whether or not it uses them."""

    def __init__(self, carried: Sequence[str] = ()) -> None:
        self._carried = [Affine.of(Var(name=name)) for name in carried]

    def eliminate(self, clause: Clause, scope: Scope, place: Place) -> Clause:
        """An equal clause, in which all variables but the last few are summed out in charts of their own."""
        for names in _order(clause, scope)[:-1]:
            clause = self._sum_out(clause, names, scope)
            if len(clause.operands[-1].indices) + len(names) > MOST_LOOPS:
                scope.setting.refuse_width(scope.rule, place)
        return clause

    def _sum_out(self, clause: Clause, names: Sequence[str], scope: Scope) -> Clause:
        step, rest = _split(clause, names)
        name = "_".join(["over", *(stem(name) for name in names)])
        summed = self.tabulate(name, [(step, scope)], scope, is_step=True)
        return replace(rest, operands=(*rest.operands, summed), choices=clause.choices)

    def fit(self, clause: Clause, indexed_by: Footprint, scope: Scope) -> Clause:
        """Keeps a clause's sum from being repeated along axes of its chart that it does not use."""
        own = footprint([*_forms(clause), *self._carried], scope)
        if clause.variables and len(own) < len(indexed_by):
            return self._sum_out(clause, [axis.name for axis in clause.variables], scope)
        return clause

    def tabulate(
        self, name: str, clauses: Sequence[tuple[Clause, Scope]], scope: Scope, is_step: bool = False
    ) -> Access:
        """A new chart that is the sum of the clauses, each given with its own scope."""
        indexed_by = footprint([*(form for c, _ in clauses for form in _forms(c)), *self._carried], scope)
        it = shape(ordered(indexed_by, scope), scope)
        fitted = [self.fit(c, indexed_by, inner) if len(clauses) > 1 else c for c, inner in clauses]
        clauses_by_axes = tuple(clause.rewrite(it.rewrite) for clause in fitted)
        return Access(
            Chart(name, it.axes, it.domain, rule=scope.rule, clauses=clauses_by_axes, is_step=is_step), it.indices
        )
