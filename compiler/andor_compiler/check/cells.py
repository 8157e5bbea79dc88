"""Checks how lowered rules use cells: none is set twice, and no nested `or` loops over an outer array."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass

from andor_compiler.check.sizes import expressions
from andor_compiler.check.values import extent
from andor_compiler.check.wording import show, where
from andor_compiler.graph.algebra import substitute, unguarded
from andor_compiler.graph.expressions import Cell, Expr, Int, Reduce, Var, variables, walk
from andor_compiler.graph.nodes import And, Call, If, Or, Plate, Rule, Set, Statement, children, descend
from andor_compiler.syntax.report import Report
from andor_runtime.errors import Place

# What a rule sets is followed through calls only this far. The check is for the obvious cases.
_DEEPEST_CALL = 4
_MOST_CELLS = 64
_LARGEST_INDEX = 64


@dataclass(frozen=True)
class Target:
    output: str
    indices: tuple[Expr, ...]

    def given(self, values: Mapping[str, Expr]) -> Target:
        return Target(self.output, tuple(substitute(index, values) for index in self.indices))

    def __str__(self) -> str:
        return f"`{self.output}[{', '.join(map(show, self.indices))}]`" if self.indices else f"`{self.output}`"


class SetOnce:
    def __init__(self, report: Report, rules: Iterable[Rule], ranks: Mapping[str, int]) -> None:
        self.report = report
        self.rules = {rule.name: rule for rule in rules}
        self.ranks = ranks
        self.summaries: dict[tuple[str, int], list[Target]] = {}

    def _summary(self, rule: Rule, depth: int) -> list[Target]:
        """The cells that every derivation of a rule sets, and that its parameters determine."""
        if (rule.name, depth) not in self.summaries:
            parameters = {parameter.name for parameter in rule.parameters}
            self.summaries[rule.name, depth] = [
                target
                for target, _ in self._always(rule.body, depth)
                if _names(*target.indices) <= parameters
                and sum(1 for index in target.indices for _ in walk(index)) <= _LARGEST_INDEX
            ][:_MOST_CELLS]
        return self.summaries[rule.name, depth]

    def _always(self, statement: Statement, depth: int = 0) -> list[tuple[Target, Place]]:
        """The cells that the statement sets in every derivation."""
        match statement:
            case Set(output=output, args=args):
                return [(Target(output, tuple(map(unguarded, args[: self.ranks[output]]))), statement.place)]
            case Call() if depth < _DEEPEST_CALL:
                rule = self.rules[statement.rule]
                passed = {p.name: unguarded(a) for p, a in zip(rule.parameters, statement.args, strict=True)}
                targets = dict.fromkeys(self._summary(rule, depth + 1))
                return [(target.given(passed), statement.place) for target in targets]
            case And():
                return [found for child in statement.body for found in self._always(child, depth)]
            case Or() | If() if children(statement):
                first, *others = (dict(self._always(child, depth)) for child in children(statement))
                return [found for found in first.items() if all(found[0] in other for other in others)]
        return []

    def check(self, statement: Statement, outside: MutableMapping[Target, Place]) -> None:
        """`outside` has the cells that are set whenever the statement applies, by other statements."""
        match statement:
            case Set() | Call():
                for target, place in self._always(statement):
                    if target in outside:
                        first, second = sorted((outside[target], place), key=lambda p: (p.line, p.column))
                        suggestion = f"it is also set {where(first, second)}"
                        self.report.add(second, f"{target} is set twice", suggestion)
            case And():
                always = [dict(self._always(child)) for child in statement.body]
                # Each cell is owned by the first statement that sets it, which does not clash with itself.
                others = {target: place for found in always[::-1] for target, place in found.items()}
                for child, found in zip(statement.body, always, strict=True):
                    own = {target: place for target, place in found.items() if others[target] is place}
                    for target in own:
                        del others[target]
                    self.check(child, ChainMap(others, outside))
                    others |= own
            case _:
                if isinstance(statement, Plate):
                    self._check_turns(statement)
                for child in children(statement):
                    self.check(child, outside)

    def _check_turns(self, plate: Plate) -> None:
        if isinstance(turns := extent(plate.range), Int) and turns.value <= 1:
            return
        varying = {
            plate.counter,
            *(v.name for s in descend(plate) if isinstance(s, And) for v in s.variables),
        }
        bodies, found = [plate.body], []
        for body in bodies:
            found += self._always(body)
            # An inner loop with the same bounds on every turn repeats its cells too.
            bodies += [
                s.body for s in body.body if isinstance(s, Plate) and varying.isdisjoint(_names(*expressions(s)))
            ]
        for target, place in found:
            if varying.isdisjoint(_names(*target.indices)):
                message = f"{target} is set on every turn of the loop over `{show(Var(name=plate.counter))}`"
                self.report.add(place, message, "index it by the counter, or set it outside the loop")


def _names(*exprs: Expr) -> set[str]:
    return {node.name for expr in exprs for node in walk(expr) if isinstance(node, Var | Cell)}


def _loops_over_outer_arrays(block: Or) -> Iterator[tuple[Cell, Place]]:
    inside = list(descend(block))
    own = {variable.name for s in inside if isinstance(s, And) for variable in s.variables}
    parts = [(node, s.place) for s in inside for expr in expressions(s) for node in walk(expr)]
    counters = {node.counter for node in (*inside, *(n for n, _ in parts)) if isinstance(node, Plate | Reduce)}
    for node, place in parts:
        if isinstance(node, Cell) and node.name not in own and not counters.isdisjoint(variables(node)):
            yield node, place


def check_alternatives(report: Report, rule: Rule) -> None:
    for block in descend(rule.body):
        # The `or` that is the whole rule has the rule's place.
        if isinstance(block, Or) and block.place != rule.place:
            for cell, place in _loops_over_outer_arrays(block):
                message = f"a nested `or` may not loop over the outer array `{show(Var(name=cell.name))}`"
                report.add(place, message, "put the `or` inside the loop, or choose with a `var`")
