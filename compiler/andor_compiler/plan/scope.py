"""What the planner knows at one point of a rule: the variables, their boxes, and the facts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from typing import Literal, NoReturn

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import (
    ONE,
    ZERO,
    add,
    apply,
    guard,
    multiply,
    subtract,
    transform,
    unguarded,
    within,
)
from andor_compiler.graph.expressions import Expr, Int, Op, Read, Reduce, Size, Truth, Var, contains, is_condition, stem
from andor_compiler.graph.nodes import Origin, Program, Range, SizeSource
from andor_compiler.graph.polyhedra import Facts
from andor_runtime.errors import Diagnostic, GrammarError, Place

MOST_LOOPS = 18  # In one nest. CPython refuses more than 20.
# What to assume about sizes that are known only at run time, when choosing between plans.
_TYPICAL_SHARED, _TYPICAL = 20, 100


def truth_of(output: str, indices: Iterable[Expr] = ()) -> Read:
    """The code of an annotated cell: the position of its value, or below 0 if it has not just one."""
    return Read(name=f"truth of {output}", integer=True, args=tuple(indices))


def is_fixed(expr: Expr) -> bool:
    """Whether the value depends on sizes alone."""
    return not contains(expr, lambda node: isinstance(node, Var | Read | Reduce))


class Unplannable(GrammarError):
    """No order of elimination that is fixed in advance suits the variables of this `rule`."""

    rule = ""


@dataclass(frozen=True)
class Axis:
    """A variable and its range."""

    name: str
    start: Expr
    stop: Expr
    origin: Origin | None = field(default=None, compare=False)

    @property
    def var(self) -> Var:
        return Var(name=self.name)

    @property
    def extent(self) -> Expr:
        return subtract(self.stop, self.start)

    def holds(self, index: Expr) -> Expr:
        return within(index, self.start, self.stop)


class Setting:
    """What all the rules of a program have in common. A plan that is `differentiable` gives up any shortcut that would
    lose the gradient of a real input."""

    def __init__(self, program: Program, differentiable: bool = False) -> None:
        self.program, self.differentiable = program, differentiable
        self.real_inputs = [data.name for data in program.inputs if data.type == "real"]
        self.sizes = {size.name: size for size in program.sizes}
        self.faults = {fault: number for number, fault in enumerate(program.faults)}
        self.constants = {constant.name: constant for constant in program.constants}
        self.counters: set[str] = set()  # Of the sweeps that stand for plates.
        self.coupled: set[str] = set()  # The rules in which a sweep joins several chains, and so makes loops.
        self.meanings: dict[str, Expr] = {}  # What the planner's own variables stand for, to show their author.
        self._serial = count()
        known: list[Expr] = []
        for size in program.sizes:
            it = Size(name=size.name)
            if size.source in ("shape", "domain", "member"):
                known.append(apply("<=", int(size.source == "domain"), it))
            if size.source == "member" and size.of in self.sizes:
                known.append(apply("<", it, Size(name=size.of)))
        self.facts = Facts().assume(*known)

    def fresh(self, name: str, meaning: Expr | None = None) -> str:
        """A new name that reads like this one."""
        new = f"{stem(name)}'new{next(self._serial)}"
        if meaning := meaning or self.meanings.get(name):
            self.meanings[new] = meaning
        return new

    def fault(self, place: Place, message: str) -> int:
        return self.faults.setdefault(Diagnostic(place=place, message=message), len(self.faults))

    def refuse(self, place: Place, message: str, suggestion: str = "") -> NoReturn:
        raise GrammarError([Diagnostic(place=place, message=message, suggestion=suggestion)], self.program.sources)

    def refuse_order(self, rule: str, place: Place, message: str, suggestion: str) -> NoReturn:
        error = Unplannable([Diagnostic(place=place, message=message, suggestion=suggestion)], self.program.sources)
        error.rule = rule
        raise error

    def refuse_width(self, rule: str, place: Place) -> NoReturn:
        self.refuse_order(
            rule,
            place,
            f"exact inference in rule `{rule}` would join more than {MOST_LOOPS} variables at once",
            "join fewer variables in each loop of factors, or pass fewer parameters",
        )

    def is_shared(self, *exprs: Expr) -> bool:
        """Whether the expressions read nothing from the example."""

        def from_example(node: Expr) -> bool:
            if isinstance(node, Size):
                return not self.sizes[node.name].shared
            return isinstance(node, Read) and node.name not in self.constants

        return not any(contains(expr, from_example) for expr in exprs)

    def extreme(self, array: str, which: Literal["least", "most"]) -> Expr:
        name = f"{which} of {array}"
        self.sizes.setdefault(name, SizeSource(name=name, source=which, shared=array in self.constants, of=array))
        return Size(name=name)

    def read_truth(self, node: Expr) -> Expr:
        """Turns a `Truth` into a reading of the annotation's codes, under the guard that the cell has one value."""
        if not isinstance(node, Truth):
            return node
        fields = next(output.fields for output in self.program.outputs if output.name == node.name)
        code = truth_of(node.name, node.args)
        position: Expr = code
        for span in reversed(fields[node.field + 1 :]):
            position = apply("//", position, subtract(span.stop, span.start))
        span = fields[node.field]
        position = apply("%", position, subtract(span.stop, span.start)) if node.field else position
        return guard(apply("<=", 0, code), unguarded(add(span.start, position)))

    def typical(self, extent: Expr) -> int:
        def guess(node: Expr) -> Expr:
            if not isinstance(node, Size):
                return node
            size = self.sizes[node.name]
            return Int(value=0 if size.source == "least" else _TYPICAL_SHARED if size.shared else _TYPICAL)

        value = transform(extent, guess)
        return max(1, value.value) if isinstance(value, Int) else _TYPICAL


@dataclass(frozen=True)
class Scope:
    """`boxes` bounds each variable by sizes alone. `positions` are the counters, and the variables that
    bound each other's ranges."""

    setting: Setting
    rule: str
    facts: Facts
    boxes: Mapping[str, Axis] = field(default_factory=dict)
    positions: frozenset[str] = frozenset()

    def assume(self, *conditions: Expr) -> Scope:
        return replace(self, facts=self.facts.assume(*conditions))

    def declare(self, name: str, span: Range, place: Place, counter: bool = False) -> Scope:
        start, stop = unguarded(span.start), unguarded(span.stop)
        low, high = self.interval(start), self.interval(stop)
        if low is None or high is None:
            self.setting.refuse(
                place,
                f"the range of `{stem(name)}` has no bound that is known in advance",
                "use a fixed range, and `require` the rest",
            )
        box, exact = Axis(name, low[0], high[1]), Axis(name, start, stop)
        others = Affine.of(start).variables | Affine.of(stop).variables
        positions = self.positions | others | ({name} if counter or others else set())
        scope = replace(self, boxes={**self.boxes, name: box}, positions=positions)
        return scope.assume(box.holds(box.var), exact.holds(box.var))

    def is_label(self, name: str) -> bool:
        """Whether the variable ranges over a set that is the same for all examples, with no part in order."""
        box = self.boxes[name]
        return name not in self.positions and self.setting.is_shared(box.start, box.stop)

    def in_order(self, names: Iterable[str]) -> list[str]:
        wanted = set(names)
        return [name for name in self.boxes if name in wanted]

    def extreme(self, op: Literal["min", "max"], values: Iterable[Expr]) -> Expr:
        """The least or the greatest of the values, without those that provably never are."""

        def pick(a: Expr, b: Expr) -> Expr:
            for low, high in ((a, b), (b, a)):
                if self.setting.facts.implies(apply("<=", low, high)):
                    return low if op == "min" else high
            return apply(op, a, b)

        return reduce(pick, values)

    def interval(self, expr: Expr) -> tuple[Expr, Expr] | None:
        """The least and the greatest that an integer can be, in terms of sizes."""
        if is_fixed(expr):
            return expr, expr
        if is_condition(expr):
            return ZERO, ONE
        match expr:
            case Var(name=name):
                return self.boxes[name].start, subtract(self.boxes[name].stop, 1)
            case Read(name=name, integer=True):
                return self.setting.extreme(name, "least"), self.setting.extreme(name, "most")
            case Op():
                found = [self.interval(arg) for arg in expr.args]
                if None not in found:
                    return self._interval_of(expr, [bounds for bounds in found if bounds])
        return None

    def _interval_of(self, expr: Op, bounds: list[tuple[Expr, Expr]]) -> tuple[Expr, Expr] | None:
        def hull(*values: Expr) -> tuple[Expr, Expr]:
            return self.extreme("min", values), self.extreme("max", values)

        def magnitude(low: Expr, high: Expr) -> Expr:
            return self.extreme("max", (subtract(0, low), high))

        match expr.op, bounds:
            case "+", [(a, b), (c, d)]:
                return add(a, c), add(b, d)
            case "-", [(a, b), (c, d)]:
                return subtract(a, d), subtract(b, c)
            case "*", [left, right]:
                return hull(*(multiply(x, y) for x in left for y in right))
            case "//", [left, (Int(value=c), Int(value=d))] if c == d != 0:
                return hull(*(apply("//", x, c) for x in left))
            case "//", [left, _]:
                return subtract(0, magnitude(*left)), magnitude(*left)
            case "%", [_, right]:
                return hull(ZERO, *right)
            case "**", [left, (Int(value=power), _)] if power >= 0:
                return hull(ZERO, *(apply("**", x, power) for x in left))
            case "abs", [left]:
                return ZERO, magnitude(*left)
            case "min" | "max" as op, [(a, b), (c, d)]:
                return self.extreme(op, (a, c)), self.extreme(op, (b, d))
            case "if", [_, then, otherwise]:
                return hull(*then, *otherwise)
        return None
