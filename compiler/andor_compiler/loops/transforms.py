"""Distance transforms. A maximum of `signal[u] + spring[u - x]` is taken a whole line of `x` at a time.

The runtime reads the spring's shape from its entries on each call, so any weights give the exact answer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import IMPOSSIBLE, ZERO, add, multiply, substitute, subtract
from andor_compiler.graph.expressions import Expr, Int, Var, variables
from andor_compiler.graph.polyhedra import Facts, as_condition
from andor_compiler.loops.contraction import MAX_PLUS, Contraction
from andor_compiler.loops.ir import (
    Assign,
    Buffer,
    Do,
    Load,
    Local,
    Statement,
    Value,
    call,
    expressions,
    rewrite,
    rewrite_load,
    uses,
)
from andor_compiler.loops.nests import Space
from andor_compiler.loops.storage import Storage
from andor_compiler.plan.axes import forms
from andor_compiler.plan.scope import Axis, Scope
from andor_runtime.kernels.frame import WIDEST

_SHORT = 24  # Terms to an entry, up to which plain loops are as quick.


@dataclass(frozen=True)
class _Line:
    """The factors and conditions that see the summed variable `v` and the other one, `p`, only as `v + slope · p`."""

    slope: int
    factors: list[Value]
    conditions: list[Expr]

    @property
    def names(self) -> set[str]:
        return variables(*expressions(*self.factors), *self.conditions)


def _slope(value: Value, v: str, p: str) -> int | None:
    own = [form for form in forms(expressions(value)) if form.variables & {v, p}]
    slopes = {form[Var(name=p)] * c if abs(c := form[Var(name=v)]) == 1 else None for form in own}
    return slopes.pop() if len(slopes) == 1 else None


def _lines(it: Contraction, v: str, p: str, storage: Storage) -> tuple[_Line, _Line] | None:
    """The signal and the spring."""
    lines: dict[int | None, _Line] = {}
    for factor in (factor for factor in it.factors if v in uses(factor)):
        slope = _slope(factor, v, p)
        lines.setdefault(slope, _Line(slope or 0, [], [])).factors.append(factor)
    if len(lines) != 2 or None in lines:
        return None
    for condition in (condition for condition in it.conditions if v in variables(condition)):
        if (slope := _slope(condition, v, p)) not in lines:
            return None
        lines[slope].conditions.append(condition)

    def is_spring(line: _Line) -> bool:
        return all(isinstance(factor, Load) and storage.can_turn(factor) for factor in line.factors)

    signal, spring = sorted(lines.values(), key=lambda line: (is_spring(line), -len(line.names - {v, p})))
    return (signal, spring) if is_spring(spring) else None


@dataclass(frozen=True)
class Transformer:
    storage: Storage
    lower: Callable[[Contraction, Facts], list[Statement]]

    def transform(self, it: Contraction, facts: Facts) -> list[Statement] | None:
        """None unless the contraction has this form."""
        if it.algebra != MAX_PLUS or it.known or not any(self._sliding(it)):
            return None
        space = Space.of(it.axes, it.conditions, [it.target, *it.factors], facts, self.storage, kept=uses(it.target))
        if space is None:
            return None
        axes = {axis.name: axis for axis in it.axes if axis.name in space.names}
        it = Contraction(
            rewrite_load(it.target, space.rewrite),
            [rewrite(factor, space.rewrite) for factor in it.factors],
            list(axes.values()),
            [*map(as_condition, space.system), *space.tests],
            MAX_PLUS,
        )
        for v, p in self._sliding(it):
            if lines := _lines(it, v, p, self.storage):
                return self._by_lines(it, axes[v], axes[p], *lines, facts)
        return None

    @staticmethod
    def _sliding(it: Contraction) -> Iterator[tuple[str, str]]:
        """Each long summed variable, with another that it is added to in an index."""
        extents = {axis.name: axis.extent for axis in it.axes}
        for form in dict.fromkeys(forms(expressions(*it.factors))):
            for v, p in permutations(sorted(form.variables & extents.keys()), 2):
                if v not in uses(it.target) and not any(_is_short(extents[name]) for name in (v, p)):
                    yield v, p

    def _by_lines(
        self, it: Contraction, v: Axis, p: Axis, signal: _Line, spring: _Line, facts: Facts
    ) -> list[Statement]:
        setting = self.storage.setting
        scope = Scope(setting, "", facts, {v.name: v, p.name: p})
        # The sign makes the spring's index the signal's less a multiple of p.
        sign, stride = (1 if signal.slope > spring.slope else -1), abs(signal.slope - spring.slope)

        def scratch(name: str, form: Affine, margin: int) -> tuple[Buffer, Axis]:
            ends = scope.interval(form.expr())
            assert ends is not None
            axis = Axis(setting.fresh(v.name), subtract(ends[0], margin), add(ends[1], 1 + margin))
            return self.storage.scratch(name, axis), axis

        def copy(name: str, line: _Line, margin: int) -> tuple[Buffer, Axis, Callable[[Facts], list[Statement]]]:
            buffer, axis = scratch(name, (Affine.of(v.var) + Affine.of(p.var) * line.slope) * sign, margin)
            along = partial(substitute, values={v.name: multiply(sign, axis.var), p.name: ZERO})

            def statements(known: Facts) -> list[Statement]:
                factors = [rewrite(factor, along) for factor in line.factors]
                where = [along(condition) for condition in line.conditions]
                where.append(Axis("", add(axis.start, margin), subtract(axis.stop, margin)).holds(axis.var))
                copied = Contraction(Load(buffer, (axis.var,)), factors, [axis], where, MAX_PLUS)
                return [Do(call("fill", buffer, IMPOSSIBLE)), *self.lower(copied, known)]

            return buffer, axis, statements

        signals, u, copy_signal = copy("signal", signal, WIDEST)
        springs, d, copy_spring = copy("spring", spring, 0)
        result, x = scratch("transformed", Affine.of(p.var) * stride, 0)
        rest = replace(
            it,
            factors=[Load(result, (multiply(stride, p.var),)), *(f for f in it.factors if v.name not in uses(f))],
            axes=[p],
            conditions=[condition for condition in it.conditions if v.name not in variables(condition)],
        )
        others = [axis for axis in it.axes if axis not in (v, p)]
        first, shape = [axis for axis in others if axis.name in spring.names], Local("shape'local")

        def over(axes: Sequence[Axis], later: set[str], known: Facts) -> Space | None:
            where = [condition for condition in rest.conditions if not variables(condition) & later]
            return Space.of(axes, where, [], known, self.storage)

        outer = over(first, {p.name, *(axis.name for axis in others if axis not in first)}, facts)
        inner = outer and over([axis for axis in others if axis not in first], {p.name}, outer.inside)
        if outer is None or inner is None or outer.solved or inner.solved:
            return self.lower(it, facts)
        room = self.storage.scratch("envelope", Axis("", ZERO, Int(value=2)), Axis("", ZERO, u.extent))
        shift = subtract(subtract(u.start, x.start), d.start)
        line = [
            *copy_signal(inner.inside),
            Do(call("distance_transform", signals, springs, shape, shift, result, room)),
        ]
        line += self.lower(rest, inner.inside)
        opening = [*copy_spring(outer.inside), Assign(shape, call("spring_shape", springs))]
        return outer.around([*opening, *inner.around(line)])


def _is_short(extent: Expr) -> bool:
    return isinstance(extent, Int) and extent.value <= _SHORT
