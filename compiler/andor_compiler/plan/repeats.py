"""Looks for a derivation that sets a cell twice, among random ones on tiny made-up examples.

A find is no error yet, as real examples may differ, and scores are ignored. It has the runtime test every example
exactly, which is too slow to do for all grammars.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from random import Random
from typing import Any

from andor_compiler.graph.algebra import compute
from andor_compiler.graph.expressions import Cell, Expr, Guard, Int, Op, Read, Real, Reduce, Size, Var
from andor_compiler.graph.nodes import And, Call, If, Or, Plate, Program, Range, Require, Set, Statement

_TRIALS, _STEPS, _STEPS_PER_TRIAL, _DEEPEST = 200, 40_000, 10_000, 120
_TRIES = 4  # Of a block's choices, before those around it are made again.
_FEW = 5  # Sizes and data stay below this, so that indices meet often.
_MOST_TURNS = 64

type Values = Mapping[str, Any]  # An integer for each variable, and for each array a function of its indices.
type Target = tuple[str, tuple[int, ...]]


class _RuledOut(Exception):
    pass


class _TooLong(Exception):
    pass


class _Trial:
    """One example, whose sizes and entries are made up as they are read."""

    def __init__(self, program: Program, random: Random) -> None:
        self.random, self.steps = random, 0
        self.rules = {rule.name: rule for rule in program.rules}
        self.ranks = {output.name: len(output.axes) for output in program.outputs}
        self.constants = {constant.name: constant for constant in program.constants}
        self.types = {it.name: it.type for it in program.constants} | {it.name: it.type for it in program.inputs}
        self.size, self.entry = cache(lambda _: random.randrange(1, _FEW)), cache(self._entry)

    def _entry(self, name: str, *indices: int) -> Any:
        if (constant := self.constants.get(name)) and constant.values:
            at = 0
            for index, axis in zip(indices, constant.axes, strict=True):
                at = at * len(self._range(axis, {})) + index
            return self.value(constant.values[at % len(constant.values)], {})
        if self.types[name] == "real":
            return self.random.uniform(-1, 2)
        return self.random.randrange(2 if self.types[name] == "bool" else _FEW - 2)

    def value(self, expr: Expr, values: Values) -> Any:
        self.steps += 1
        if self.steps > _STEPS_PER_TRIAL:
            raise _TooLong
        args = (self.value(arg, values) for arg in expr.args)
        match expr:
            case Int() | Real():
                return expr.value
            case Var():
                return values[expr.name]
            case Op(op="and" | "or"):
                return (all if expr.op == "and" else any)(args)
            case Op(op="if"):
                return self.value(expr.args[1 if next(args) else 2], values)
            case Op():
                return compute(expr, list(args))
            case Guard():
                if not next(args):
                    raise _RuledOut
                return next(args)
            case Size():
                return self.size(expr.name)
            case Read():
                return self.entry(expr.name, *args)
            case Cell():
                return values[expr.name](*args)
        assert isinstance(expr, Reduce)
        turns = self._range(Range(start=expr.args[0], stop=expr.args[1]), values)
        terms = [self.value(expr.args[2], {**values, expr.counter: turn}) for turn in turns]
        reductions: dict[str, Callable[[list[Any]], Any]] = {"sum": sum, "min": min, "max": max, "all": all}
        return reductions[expr.op](terms) if terms else int(expr.op == "all")

    def _range(self, span: Range, values: Values) -> range:
        ends = self.value(span.start, values), self.value(span.stop, values)
        if any(isinstance(end, float) for end in ends):  # It has overflowed.
            raise _RuledOut
        return range(*ends)

    def _chooser(self, among: range) -> Callable[..., int]:
        def choose(*_: int) -> int:
            if not among:
                raise _RuledOut
            return self.random.choice(among[: self.random.choice([_FEW, _MOST_TURNS])])

        return cache(choose)

    def _choose(self, block: And, values: Values, depth: int) -> list[Target]:
        own = dict(values)
        for variable in block.variables:
            chooser = self._chooser(self._range(variable.range, own))
            own[variable.name] = chooser if variable.axes else chooser()
        return [target for inner in block.body for target in self.derive(inner, own, depth)]

    def derive(self, statement: Statement, values: Values, depth: int = 0) -> list[Target]:
        """The cells that a random derivation sets."""
        self.steps, depth = self.steps + 1, depth + 1
        if depth > _DEEPEST or self.steps > _STEPS_PER_TRIAL:
            raise _TooLong
        match statement:
            case Set():
                args = [self.value(arg, values) for arg in statement.args]
                return [(statement.output, tuple(args[: self.ranks[statement.output]]))]
            case Call():
                rule = self.rules[statement.rule]
                passed = {p.name: self.value(a, values) for p, a in zip(rule.parameters, statement.args, strict=True)}
                return self.derive(rule.body, passed, depth)
            case And():
                for _ in range(_TRIES if statement.variables else 1):
                    with suppress(_RuledOut):
                        return self._choose(statement, values, depth)
            case Or(alternatives=alternatives):
                for alternative in self.random.sample(alternatives, len(alternatives)):
                    with suppress(_RuledOut):
                        return self.derive(alternative, values, depth)
            case If():
                taken = statement.then if self.value(statement.condition, values) else statement.otherwise
                return self.derive(taken, values, depth)
            case Plate(counter=counter, body=body):
                turns = self._range(statement.range, values)[:_MOST_TURNS]
                return [target for turn in turns for target in self.derive(body, {**values, counter: turn}, depth)]
            case _ if not isinstance(statement, Require) or self.value(statement.condition, values):
                return []
        raise _RuledOut


def repeated_outputs(program: Program) -> set[str]:
    """The outputs of which some derivation was seen to set a cell twice."""
    found, random, steps = set[str](), Random(0), 0
    for _ in range(_TRIALS if any(not output.variables for output in program.outputs) else 0):
        trial = _Trial(program, random)
        with suppress(_RuledOut, _TooLong, RecursionError):
            counts = Counter(trial.derive(program.rules[0].body, {}))
            found |= {output for (output, _), count in counts.items() if count > 1}
        if (steps := steps + trial.steps) > _STEPS:
            break
    return found
