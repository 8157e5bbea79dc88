"""A filter on a window, as an entry of one correlation that all rules share."""

from math import prod

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import add, subtract
from andor_compiler.graph.expressions import Expr, Int, Read, Var, stem
from andor_compiler.graph.nodes import Range
from andor_compiler.plan.axes import shape_of
from andor_compiler.plan.scope import Axis, Scope, Setting, is_fixed
from andor_compiler.plan.tables import Access, Linear, Table, Term, Weights

_MOST_GROWTH = 2  # Over a table of just the placements that one score asks for.


def _placed(index: Expr, binders: dict[str, Axis]) -> tuple[Expr, Axis | None] | None:
    """An index as an offset, plus the summed variable that runs along this axis if there is one."""
    form = Affine.of(index)
    summed = [binders[name] for name in form.variables & binders.keys()]
    if not summed:
        return index, None
    offset = form - Affine.of(summed[0].var)
    return None if offset.variables & binders.keys() else (offset.expr(), summed[0])


def is_window(table: Table) -> bool:
    """Whether the table's entries read overlapping parts of an input."""
    if type(table) is not Linear or len(table.terms) != 1 or not isinstance(table.terms[0].coefficient, Read):
        return False
    term = table.terms[0]
    summed, used = {b.name for b in term.binders}, [Affine.of(index).variables for index in term.coefficient.args]
    return any(names & summed and names - summed for names in used)


class Correlations:
    """Each table has every filter of a weight at every place in an input. What nobody reads is cut off later."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._data = {it.name: it.axes for it in setting.program.inputs}
        self._made: dict[object, Linear] = {}

    def entry(self, term: Term, scope: Scope) -> Access | None:
        """The entry that equals the term, if that is a filter on a window."""
        image, weight, binders = term.coefficient, term.operand, {binder.name: binder for binder in term.binders}
        if not (isinstance(image, Read) and image.name in self._data and weight and isinstance(weight.table, Weights)):
            return None
        if term.conditions or not all(is_fixed(side) for b in term.binders for side in (b.start, b.stop)):
            return None
        spans = [*(Range(start=a.start, stop=a.stop) for a in weight.table.axes), *self._data[image.name]]
        axes, reading, indices, pattern, slides = list[Axis](), list[Expr](), list[Expr](), list[object](), False
        for index, span in zip((*weight.indices, *image.args), spans, strict=True):
            if (placed := _placed(index, binders)) is None:
                return None
            offset, along = placed
            is_kept = along is not None and isinstance(offset, Int)
            pattern.append((along and (term.binders.index(along), along.start, along.stop), is_kept and offset))
            if is_kept:
                indices.append(index)
                continue
            name = self._setting.fresh(stem(next(iter(scope.in_order(Affine.of(offset).variables)), "which")))
            start, stop = span.start, span.stop
            if along:
                start, stop, slides = subtract(start, along.start), add(subtract(stop, along.stop), 1), True
            axes.append(Axis(name, start, stop))
            reading.append(offset)
            indices.append(add(Var(name=name), along.var if along else 0))
        if not slides:
            return None
        key, split = (weight.table, image.name, tuple(pattern)), len(weight.indices)
        own = prod(self._setting.typical(axis.extent) for axis in shape_of(reading, scope).axes)
        if prod(self._reached(*pair, scope) for pair in zip(axes, reading, strict=True)) > _MOST_GROWTH * own:
            return None
        if key not in self._made:
            operand, window = Access(weight.table, tuple(indices[:split])), image.replace(args=tuple(indices[split:]))
            terms = (Term(window, operand, binders=term.binders),)
            self._made[key] = Linear(f"{weight.table.name}_dot", tuple(axes), rule=scope.rule, terms=terms)
        return Access(self._made[key], tuple(reading))

    def _reached(self, axis: Axis, index: Expr, scope: Scope) -> int:
        """About how much of the axis is left, once it is cut to what the index can be."""
        ends = scope.interval(index) if all(isinstance(atom, Var) for atom in Affine.of(index).atoms) else None
        return min(map(self._setting.typical, [axis.extent, *([subtract(add(ends[1], 1), ends[0])] if ends else [])]))
