"""Rewrites variable arrays that are joined along one axis, and plates, as recursive rules.

The rule sweeps the axis. Its parameters are the position and the last few cells; it chooses the cell that
drops out of that window, applies the factors whose last cell is at this position, and calls itself on the
position before. Variables from outside stay free, and so become axes of the rule's chart.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import (
    ZERO,
    add,
    apply,
    conjoin,
    guard,
    negate,
    substitute,
    subtract,
    transform,
    unguarded,
)
from andor_compiler.graph.expressions import Cell, Expr, Int, Reduce, Var, contains, stem, variables, walk
from andor_compiler.graph.hazards import hazards
from andor_compiler.graph.nodes import And, Call, Or, Plate, Range, Require, Rule, Statement, Variable
from andor_compiler.graph.polyhedra import connected, eliminate
from andor_compiler.graph.rewriting import (
    bind,
    cells,
    declared,
    expressions,
    free_variables,
    narrowed,
    rewrite,
    rewrite_origin,
)
from andor_compiler.plan.axes import bounds
from andor_compiler.plan.items import (
    block,
    conditions,
    enclose,
    everywhere,
    is_in,
    never_empty,
    only_if,
    read,
    spine,
)
from andor_compiler.plan.scope import Scope
from andor_runtime.errors import Place

_WIDEST_WINDOW = 12
_MOST_SWEEPS = 64  # Choices of an axis for each array that are tried.
_NEARBY = 2  # Outside a plate, cells further apart than this are carried along instead of waited for.


def after(evaluated: Sequence[Expr], value: Expr) -> Expr:
    """The value, under the guards of expressions that it replaces."""
    for condition, fault in reversed(hazards(*evaluated)):
        value = guard(condition, value, fault)
    return value


@dataclass
class _Placed:
    """An item, the position of its last cell, how far each cell lags, and the cells that do not move."""

    item: Statement
    anchor: Affine
    lags: dict[Cell, int]
    fixed: list[Cell]


def _place(item: Statement, axis: Mapping[str, int]) -> _Placed | None:
    used = list(dict.fromkeys(cell for cell in cells(item) if cell.name in axis))
    index = {cell: Affine.of(unguarded(cell.args[axis[cell.name]])) for cell in used}
    reductions = (node for expr in expressions(item) for node in walk(expr) if isinstance(node, Reduce))
    inner = declared(item) | {reduction.counter for reduction in reductions}
    counters = {outer.counter for outer in spine(item)[0] if isinstance(outer, Plate)}
    if any(contains(arg, lambda node: isinstance(node, Cell)) for cell in used for arg in cell.args):
        return None
    if any(index[cell].variables & (inner - counters) for cell in used):
        return None
    moving = [cell for cell in used if index[cell].variables & counters]
    first = index[(moving or used)[0]]
    gaps = {cell: index[cell] - first for cell in moving or used}
    near = {c: gap.constant for c, gap in gaps.items() if not gap.terms and (moving or abs(gap.constant) <= _NEARBY)}
    fixed = [cell for cell in used if cell not in near]
    last = max(near.values())
    if last - min(near.values()) > _WIDEST_WINDOW or any(variables(*cell.args) & inner for cell in fixed):
        return None
    return _Placed(item, first + last, {cell: last - offset for cell, offset in near.items()}, fixed)


@dataclass
class Recursion:
    """Builds the rule that sweeps one range."""

    scope: Scope
    place: Place
    span: Range
    counter: str
    state: list[Variable] = field(default_factory=list)
    earlier: list[Expr] = field(default_factory=list)
    chosen: list[Variable] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)

    @property
    def _origin(self) -> Expr:
        # Counting from a start that varies would make the chart as long as the whole input.
        return self.span.start if variables(self.span.start) else ZERO

    @property
    def position(self) -> Expr:
        return add(self._origin, Var(name=self.counter))

    def _farthest(self, stop: Expr) -> Expr:
        """The greatest that the stop can be, over the variables that nothing else in the sweep reads."""
        idle = variables(stop) - variables(self.span.start).union(*map(free_variables, self.body))
        turn = Var(name=self.counter)
        system = self.scope.facts.assume(apply("<", turn, stop)).system
        # Nor may it bring in another variable, which the chart would then need an axis for.
        known = (variables(stop) | variables(self.span.start)) - idle | {self.counter}
        stops = bounds(eliminate(connected(system, [turn]), lambda atom: not variables(atom) <= known), turn)[1]
        return self.scope.extreme("min", stops) if idle and stops else stop

    def finish(self, is_shared: bool = False) -> tuple[Rule, And]:
        """The rule, and the block that calls it on the last position. If it `is_shared`, calls that differ only in
        where they stop read one chart of prefixes."""
        place, turn, name = (
            self.place,
            Var(name=self.counter),
            self.scope.setting.fresh(f"{self.scope.rule}_prefix"),
        )
        start, stop = (subtract(unguarded(side), self._origin) for side in (self.span.start, self.span.stop))
        if not self.scope.facts.implies(apply("<=", start, stop)):
            stop = apply("max", start, stop)
        self.scope.setting.counters.add(self.counter)
        before = subtract(start, 1)
        pins = [apply("==", Var(name=v.name), v.range.start) for v in self.state]
        base = Require(condition=conjoin([apply("==", turn, before), *pins]), place=place)
        again = Call(rule=name, args=(subtract(turn, 1), *self.earlier), place=place)
        step = block([Require(condition=apply("<=", start, turn), place=place), again, *self.body], place, self.chosen)
        span = Range(start=before, stop=self._farthest(stop) if is_shared else stop)
        parameters = (Variable(name=self.counter, range=span), *self.state)
        rule = Rule(name=name, parameters=parameters, body=Or(alternatives=(base, step), place=place), place=place)
        at_end = partial(substitute, values={self.counter: subtract(stop, 1)})
        fresh, meanings = self.scope.setting.fresh, self.scope.setting.meanings
        last = [
            v.replace(name=fresh(v.name, at_end(meanings[v.name])), origin=rewrite_origin(v.origin, at_end))
            for v in self.state
        ]
        call = Call(rule=name, args=(subtract(stop, 1), *(Var(name=v.name) for v in last)), place=place)
        return rule, block([call], place, last)


def plate_as_rule(plate: Plate, scope: Scope, is_plain: bool) -> tuple[Rule, And]:
    recursion = Recursion(scope, plate.place, plate.range, scope.setting.fresh(plate.counter))
    recursion.body.append(bind(plate.body, {plate.counter: recursion.position}))
    return recursion.finish(is_shared=is_plain)


@dataclass
class Chain:
    """A way to sweep some arrays: an axis of each, and the place of every item along it."""

    arrays: Sequence[Variable]
    axis: dict[str, int]
    placed: list[_Placed]
    scope: Scope
    place: Place

    @staticmethod
    def options(arrays: Sequence[Variable], items: Sequence[Statement], scope: Scope, at: Place) -> Iterator[Chain]:
        for choice in islice(product(*(range(len(array.axes)) for array in arrays)), _MOST_SWEEPS):
            axis = {array.name: k for array, k in zip(arrays, choice, strict=True)}
            placed = [found for item in items if (found := _place(item, axis))]
            chain = Chain(arrays, axis, placed, scope, at)
            # A window of whole slices would be a grid.
            if len(placed) == len(items) and not any(len(a.axes) > 1 and chain.window(a) for a in arrays):
                yield chain

    def window(self, array: Variable) -> int:
        return max((lag for p in self.placed for cell, lag in p.lags.items() if cell.name == array.name), default=0)

    def carry(self) -> And | None:
        """Gives each cell that does not move with its item a copy, which stays in view all along the sweep."""
        arrays, place = {array.name: array for array in self.arrays}, self.place
        copies: dict[Expr, Variable] = {}
        body: list[Statement] = []
        for placed in self.placed:
            for cell in placed.fixed:
                array, plain = arrays[cell.name], unguarded(cell)
                if plain not in copies:
                    copy = Variable(name=self.scope.setting.fresh(array.name, plain), range=self._values(array))
                    exists = conjoin(map(is_in, plain.args, array.axes, strict=True))
                    for condition, value in ((exists, plain), (negate(exists), array.range.start)):
                        same = apply("==", Var(name=copy.name), value)
                        body.append(only_if(condition, Require(condition=same, place=place)))
                    copies[plain] = copy
            swaps: dict[Expr, Expr] = {c: after(c.args, Var(name=copies[unguarded(c)].name)) for c in placed.fixed}
            body.append(_swap(placed.item, swaps))
        return block(body, place, [*copies.values(), *self.arrays]) if copies else None

    def _values(self, array: Variable) -> Range:
        """The array's domain, with a value for cells beyond its ends to be pinned to."""
        span = array.range
        return span if self.scope.facts.implies(apply("<", span.start, span.stop)) else never_empty(span)

    def _reaches(self, placed: _Placed, span: Range) -> bool:
        facts = self.scope.facts.assume(*conditions(spine(placed.item)[0]))
        return facts.implies(is_in(placed.anchor.expr(), span))

    def _span(self) -> Range:
        axes = [array.axes[self.axis[array.name]] for array in self.arrays]
        start = self.scope.extreme("min", (unguarded(axis.start) for axis in axes))
        span = Range(start=start, stop=self.scope.extreme("max", (unguarded(axis.stop) for axis in axes)))
        # An item whose last cell is past the end may still read earlier ones.
        beyond = max((max(p.lags.values()) for p in self.placed if not self._reaches(p, span)), default=0)
        return span.replace(stop=add(span.stop, beyond))

    def _slices(self, array: Variable, recursion: Recursion) -> list[Variable]:
        """Declares the array's cells at this position and, as far as its window goes, before it."""
        k, fresh, span = self.axis[array.name], self.scope.setting.fresh, self._values(array)
        rest = array.axes[:k] + array.axes[k + 1 :]
        names = [array.name, *(f"{stem(array.name)}_back{lag}" for lag in range(1, self.window(array) + 1))]
        slices = [
            Variable(
                name=fresh(name, Cell(name=array.name, args=(at,))),
                range=span,
                axes=rest,
                origin=narrowed(array.origin, {k: at}, is_in(at, array.axes[k])),
            )
            for lag, name in enumerate(names)
            for at in [subtract(recursion.position, lag)]
        ]
        recursion.state += slices[:-1]
        recursion.earlier += [Var(name=earlier.name) for earlier in slices[1:]]
        recursion.chosen.append(slices[-1])
        counters = [fresh("k") for _ in rest]
        value = read(slices[0], [Var(name=counter) for counter in counters])
        exists = is_in(recursion.position, array.axes[k])
        pins = [(negate(exists), apply("==", value, span.start))]
        pins += [(exists, apply("<", value, array.range.stop))] if span != array.range else []
        for condition, pin in pins:
            if not self.scope.facts.assume(is_in(recursion.position, recursion.span)).refutes(condition):
                required = Require(condition=pin, place=self.place)
                recursion.body.append(only_if(condition, everywhere(counters, rest, required)))
        return slices

    def as_rule(self) -> tuple[Rule, And]:
        moving = (name for p in self.placed for name in sorted(p.anchor.variables & declared(p.item)))
        recursion = Recursion(self.scope, self.place, self._span(), self.scope.setting.fresh(next(moving, "t")))
        slices = {array.name: self._slices(array, recursion) for array in self.arrays}
        if len({stem(array.name).partition(".")[0] for array in self.arrays if self.window(array)}) > 1:
            self.scope.setting.coupled.add(self.scope.rule)
        beyond: list[Statement] = []
        for placed in self.placed:
            inside: dict[Expr, Expr] = {}
            outside: dict[Expr, Expr] = {}
            for cell, lag in placed.lags.items():
                k, variable = self.axis[cell.name], slices[cell.name][lag]
                inside[cell] = after([cell.args[k]], read(variable, cell.args[:k] + cell.args[k + 1 :]))
                outside[cell] = after(cell.args, variable.range.start)
            recursion.body.append(_at(_swap(placed.item, inside), placed.anchor, recursion.position))
            if not self._reaches(placed, recursion.span):  # No cell exists there, but guards must still fail.
                off = negate(is_in(placed.anchor.expr(), recursion.span))
                beyond.append(_restrict(_swap(placed.item, outside), off))
        rule, call = recursion.finish()
        return rule, call.replace(body=(*call.body, *beyond))


def _swap(item: Statement, swaps: Mapping[Expr, Expr]) -> Statement:
    return rewrite(item, lambda expr: transform(expr, lambda n: swaps.get(n, n) if isinstance(n, Cell) else n))


def _depth(item: Statement, names: Set[str]) -> int:
    """How much of the spine it takes to bind these names."""
    around = spine(item)[0]
    return max((i + 1 for i, s in enumerate(around) if isinstance(s, Plate) and s.counter in names), default=0)


def _restrict(item: Statement, condition: Expr) -> Statement:
    around, core = spine(item)
    depth = _depth(item, variables(condition))
    return enclose(around[:depth], only_if(condition, enclose(around[depth:], core)))


def _at(item: Statement, anchor: Affine, position: Expr) -> Statement:
    """The turns of an item whose anchor is at this position."""
    around, core = spine(item)
    depth = _depth(item, anchor.variables)
    plate = around[depth - 1] if depth else None
    if isinstance(plate, Plate):
        counter = Var(name=plate.counter)
        stride, rest = anchor[counter], anchor.without(counter)
        if plate.counter not in rest.variables:  # Solve for the counter, so that its loop goes away.
            distance = ((Affine.of(position) - rest) * (1 if stride > 0 else -1)).expr()
            turn = apply("//", distance, abs(stride))
            whole = [apply("==", apply("%", distance, Int(value=abs(stride))), 0)] if abs(stride) > 1 else []
            body = bind(block([enclose(around[depth:], core)], plate.place), {plate.counter: turn})
            return enclose(around[: depth - 1], only_if(conjoin([*whole, is_in(turn, plate.range)]), body))
    return _restrict(item, apply("==", position, anchor.expr()))
