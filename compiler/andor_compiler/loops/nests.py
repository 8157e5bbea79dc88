"""Turns a set of conditions into the loops that visit just the points that meet them.

Every index is tested here against its array, unless the loops' bounds prove it in range. Generated code
therefore stays in bounds whatever the earlier stages believed.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import apply, conjoin, conjuncts, guard, substitute, transform, unguarded
from andor_compiler.graph.expressions import Expr, Read, Real, Var, variables
from andor_compiler.graph.hazards import hazards
from andor_compiler.graph.polyhedra import Facts, as_condition, eliminate, inequalities, strongest
from andor_compiler.loops.ir import Array, Load, Loop, Statement, Value, Width, call, expressions, parts, when
from andor_compiler.loops.storage import Storage
from andor_compiler.plan.axes import bounds
from andor_compiler.plan.scope import Axis, is_fixed

_REMEMBERED = 1 << 12  # The passes of each semiring visit the same points, and proofs take most of the compiler's time.


@lru_cache(maxsize=_REMEMBERED)
def _inside(array: Array, indices: tuple[Expr, ...]) -> Expr:
    return conjoin(axis.holds(unguarded(index)) for axis, index in zip(array.axes, indices, strict=False))


@lru_cache(maxsize=_REMEMBERED)
def _readable(expr: Expr, storage: Storage) -> list[Expr]:
    """The conditions under which every array that the expression comes to read has that entry."""

    def guarded(node: Expr) -> Expr:
        if not isinstance(node, Read):
            return node
        inside = _inside(storage.data[node.name], node.args)
        for condition, _ in reversed([*hazards(*node.args), (inside, None)]):
            node = guard(condition, node)
        return node

    return [hazard.condition for hazard in hazards(transform(expr, guarded))]


@lru_cache(maxsize=_REMEMBERED)
def _holds(axis: Axis) -> Expr:
    return axis.holds(axis.var)


def _needed(system: list[Affine], facts: Facts) -> list[Affine]:
    """Drops what follows from conditions on the same variables. One that follows only by way of another
    variable must stay: that one's loop may be further in, and empty."""
    for form in reversed(system.copy()):
        others = [other for other in system if other is not form]
        if facts.adding(other for other in others if other.variables <= form.variables).entails(form):
            system = others
    return system


def _bounding(test: Expr, name: str) -> list[Affine] | None:
    """The test as bounds on a variable, if it is linear in that."""
    forms, it = inequalities(test), Var(name=name)
    return forms if forms and all(form[it] and name not in form.without(it).variables for form in forms) else None


@dataclass(frozen=True)
class Level:
    """One loop of a nest, and what is left to test inside it."""

    name: str
    start: Expr
    stop: Expr
    tests: tuple[Expr, ...]

    def around(self, body: Sequence[Statement], width: Width | None = None, nonzero: Load | None = None) -> Loop:
        return Loop(self.name, self.start, self.stop, tested(self.tests, body), width, nonzero=nonzero)

    def can_scan(self, entry: Load) -> bool:
        """Whether this loop runs along the entry's row, and so could find those that are not 0 by vectors."""
        *row, last = entry.indices
        is_along = last == Var(name=self.name) and self.name not in variables(*row)
        return is_along and not self.tests and not entry.buffer.array.integer


def tested(tests: Sequence[Expr], body: Sequence[Statement]) -> list[Statement]:
    return when(conjoin(tests), body) if tests else list(body)


@dataclass(frozen=True)
class Space:
    """The points to visit: `names` range over what the linear `system` and the other `tests` allow.

    `solved` gives each variable that an equation determines. `facts` hold already, outside the nest.
    """

    names: list[str]
    system: list[Affine]
    tests: list[Expr]
    solved: dict[str, Expr]
    facts: Facts
    _levels: dict[tuple[str, ...], tuple[list[Expr], list[Level]]] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        axes: Sequence[Axis],
        conditions: Iterable[Expr],
        values: Sequence[Value],
        facts: Facts,
        storage: Storage,
        kept: Collection[str] = (),
    ) -> Space | None:
        """The points at which the conditions hold and the values can be computed; None if there are none.
        Equations are solved for the variables that are not `kept`, where there is a choice."""
        given = [*(_holds(axis) for axis in axes), *conditions]
        wanted = [c for condition in given for part in conjuncts(condition) for c in (*_readable(part, storage), part)]
        wanted += [c for expr in expressions(*values) for c in _readable(expr, storage)]
        loads = [part for value in values for part in parts(value) if isinstance(part, Load)]
        wanted += [_inside(load.buffer.array, load.indices) for load in loads]
        distinct = dict.fromkeys(part for condition in wanted for part in conjuncts(condition))
        return Space._solving(tuple(axis.name for axis in axes), tuple(distinct), facts, frozenset(kept))

    @staticmethod
    @lru_cache(maxsize=_REMEMBERED)
    def _solving(every: tuple[str, ...], wanted: Sequence[Expr], facts: Facts, kept: frozenset[str]) -> Space | None:
        names, solved = list(every), dict[str, Expr]()
        while True:
            system, tests = list[Affine](), list[Expr]()
            for part in conjuncts(conjoin(wanted)):
                forms = inequalities(part)
                if forms is not None and all(isinstance(a, Var) or is_fixed(a) for f in forms for a in f.atoms):
                    system += forms
                else:
                    tests.append(part)
            system = strongest(system)
            pivots = [
                (name in kept, -i, name, form)
                for form in system
                if -form in system
                for i, name in enumerate(names)
                if form[Var(name=name)] == 1
            ]
            if not pivots:
                break
            *_, name, form = min(pivots, key=lambda pivot: pivot[:2])
            value = {name: (-form.without(Var(name=name))).expr()}
            names.remove(name)
            solved = {other: substitute(expr, value) for other, expr in solved.items()} | value
            wanted = [substitute(condition, value) for condition in wanted]
        known = facts.adding(system)
        if known.is_absurd() or any(map(known.refutes, tests)):
            return None
        return Space(names, _needed(system, facts), [t for t in tests if not known.implies(t)], solved, facts)

    def rewrite(self, expr: Expr) -> Expr:
        return substitute(expr, self.solved)

    @property
    def inside(self) -> Facts:
        return self.facts.adding(self.system).assume(*self.tests)

    def is_dense(self, name: str) -> bool:
        """Whether the variable, in the innermost loop, would need no test."""
        return all(_bounding(test, name) for test in self.tests if name in variables(test))

    def links(self, name: str) -> set[str]:
        """The other variables that share a condition with this one."""
        sets = [form.variables for form in self.system] + [variables(test) for test in self.tests]
        return set().union(*(names for names in sets if name in names)) - {name}

    def levels(self, order: Sequence[str]) -> tuple[list[Expr], list[Level]]:
        """What to test before the loops, and the loops, for this order of the variables."""
        if tuple(order) not in self._levels:
            self._levels[tuple(order)] = self._nest(order)
        return self._levels[tuple(order)]

    def _nest(self, order: Sequence[str]) -> tuple[list[Expr], list[Level]]:
        shadows, system = list[list[Affine]](), self.system
        for name in reversed(order):
            it = Var(name=name)
            shadows.insert(0, [form for form in system if form[it]])
            system = eliminate(system, it.__eq__)

        def depth(names: Collection[str]) -> int:
            return max((i for i, name in enumerate(order) if name in names), default=-1)

        first = [form for form in self.system if depth(form.variables) < 0]
        before = [*map(as_condition, first), *(test for test in self.tests if depth(variables(test)) < 0)]
        known, levels = self.facts.adding(first), []
        for i, (name, shadow) in enumerate(zip(order, shadows, strict=True)):
            it, tests = Var(name=name), []
            # What a test says linearly of this variable, in terms of data, can still bound its loop.
            from_data: list[Affine] = []
            for test in self.tests:
                if depth(variables(test)) == i:
                    if forms := _bounding(test, name):
                        from_data += forms
                    else:
                        tests.append(test)
            own = known.essential(shadow)
            starts, stops = bounds(own + from_data, it)
            if not (starts and stops):  # What is known already bounds it only by being absurd.
                starts, stops = bounds(shadow + from_data, it)
            levels.append(Level(name, _extreme("max", starts), _extreme("min", stops), tuple(tests)))
            known = known.adding(own)
        return before, levels

    def around(self, statements: Sequence[Statement], nonzero: Load | None = None) -> list[Statement]:
        """Plain loops, in the order of the names, over the points at which an entry is `nonzero` if one is given."""
        before, levels = self.levels(self.names)
        if nonzero and not (levels and levels[-1].can_scan(nonzero)):
            statements, nonzero = when(call("!=", nonzero, Real(value=0)), statements), None
        for level in reversed(levels):
            statements, nonzero = [level.around(statements, nonzero=nonzero)] if statements else [], None
        return tested(before, statements)


def _extreme(op: str, values: Sequence[Expr]) -> Expr:
    total = values[0]
    for value in values[1:]:
        total = apply("max" if op == "max" else "min", total, value)
    return total
