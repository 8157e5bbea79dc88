"""Flattens the statements of one alternative into a factor graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Protocol

from andor_compiler.graph.algebra import (
    FALSE,
    IMPOSSIBLE,
    TRUE,
    apply,
    conjoin,
    conjuncts,
    is_guarded,
    negate,
    transform,
    unguarded,
)
from andor_compiler.graph.expressions import Cell, Expr, Op, Real, Var, variables
from andor_compiler.graph.hazards import hazards
from andor_compiler.graph.nodes import (
    And,
    Call,
    Cost,
    If,
    Or,
    Plate,
    Range,
    Require,
    Rule,
    Score,
    Set,
    Statement,
    children,
    descend,
)
from andor_compiler.graph.polyhedra import inequalities
from andor_compiler.graph.rewriting import free_variables, rewrite_block
from andor_compiler.plan.arrays import ArrayRewriter
from andor_compiler.plan.chains import plate_as_rule
from andor_compiler.plan.items import block, is_in, items, only_if
from andor_compiler.plan.leaves import SWITCH, Leaves, bound, can_switch
from andor_compiler.plan.scope import Axis, Scope, is_fixed
from andor_compiler.plan.tables import Access, Term
from andor_runtime.errors import Place

_WIDE = 32  # Values.


class Planner(Protocol):
    """What a body needs from the planner of the whole program. `local` holds the rules that sweeps made."""

    leaves: Leaves
    local: dict[str, Rule]
    cautious: bool

    def call(self, name: str, args: tuple[Expr, ...], caller: Scope) -> Access: ...

    def choice(
        self, name: str, alternatives: Sequence[Statement], scope: Scope, required: Sequence[Expr]
    ) -> Access: ...


def is_plain(statement: Statement, counters: frozenset[str] = frozenset()) -> bool:
    """Whether the statement chooses nothing, and so is a sum of terms."""
    match statement:
        case Call() | Or() | And(variables=(_, *_)):
            return False
        case Plate(range=span):
            # A range that moves with a parameter is better swept: its prefixes then share their sums.
            fixed = variables(span.start, span.stop) <= counters
            return fixed and is_plain(statement.body, counters | {statement.counter})
    return all(is_plain(child, counters) for child in children(statement))


def saves_a_loop(condition: Expr, scope: Scope) -> bool:
    """Whether it is an equation between two choices of so many values that solving it beats a vectorised table."""
    chosen = variables(condition) & scope.boxes.keys() - scope.positions
    wide = [name for name in chosen if scope.setting.typical(scope.boxes[name].extent) > _WIDE]
    return isinstance(condition, Op) and condition.op == "==" and len(wide) > 1


def by_cases(block_: And, scope: Scope) -> list[And] | None:
    """The block where a test of positions holds, and where it fails, if that frees such an equation from the test."""
    tests = [(k, it) for k, it in enumerate(block_.body) if isinstance(it, If) and not is_guarded(it.condition)]
    tests = [(k, it) for k, it in tests if is_plain(it) and variables(it.condition) <= scope.positions]
    for variable in block_.variables if tests else ():
        scope = scope if variable.axes else scope.declare(variable.name, variable.range, block_.place)
    for k, it in tests:
        required = (s.condition for s in descend(it) if isinstance(s, Require))
        if any(saves_a_loop(part, scope) for condition in required for part in conjuncts(unguarded(condition))):
            cases = (it.condition, it.then), (negate(it.condition), it.otherwise)
            bodies = ((Require(condition=test, place=it.place), branch) for test, branch in cases)
            return [block_.replace(body=(*block_.body[:k], *own, *block_.body[k + 1 :])) for own in bodies]
    return None


@dataclass
class Body:
    """The factor graph of one alternative. Under a condition or in a plate, `when` is not None, and only
    terms may be added."""

    planner: Planner
    scope: Scope
    when: tuple[Expr, ...] | None = None
    variables: list[Axis] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    operands: list[Access] = field(default_factory=list)
    conditions: list[Expr] = field(default_factory=list)

    def add(self, statement: Statement) -> None:
        leaves, place = self.planner.leaves, statement.place
        match statement:
            case Cost(value=value):
                self._add_cost(transform(value, self.scope.setting.read_truth), place)
            case Score(value=value):
                self._meet_hazards(value)
                fault = self.scope.setting.fault(place, "the score is NaN or +inf")
                for term in leaves.terms(unguarded(value), self.scope, place):
                    self._add_term(replace(leaves.correlated(term, self.scope), fault=fault))
            case Require(condition=condition):
                self._under(self._meet_hazards(condition)).require(unguarded(condition))
            case Set(args=args):
                self._meet_hazards(*args)
                self._add_term(Term(operand=Access(leaves.outputs[statement.output], tuple(map(unguarded, args)))))
            case Call(args=args):
                sound, args = self._meet_hazards(*args), tuple(map(unguarded, args))
                if sound:
                    self.add(only_if(conjoin(sound), statement.replace(args=args)))
                else:
                    self.operands.append(
                        replace(self.planner.call(statement.rule, args, self.scope), origin=statement.origin)
                    )
            case And():
                self._add_block(statement)
            case Or():
                name = statement.name or "either"
                self.operands.append(self.planner.choice(name, [statement], self.scope, self.conditions))
            case If():
                self._add_if(statement)
            case Plate():
                self._add_plate(statement)

    def _under(self, conditions: Sequence[Expr]) -> Body:
        """A view of this body whose terms apply only where the conditions hold."""
        if not conditions:
            return self
        return replace(self, scope=self.scope.assume(*conditions), when=(*(self.when or ()), *conditions))

    def _add_term(self, term: Term) -> None:
        self.terms.append(replace(term, conditions=(*(self.when or ()), *term.conditions)))

    def _add_cost(self, value: Expr, place: Place) -> None:
        """A cost rules nothing out: it counts 0 where the truth is unknown, or where a choice is out of range."""
        defined: list[Expr] = []
        for condition, fault in hazards(value):
            if not self.scope.facts.implies(condition):
                if fault is not None:
                    self._add_term(Term(Real(value=inf), None, (*defined, negate(condition)), (), fault, is_loss=True))
                defined.append(condition)
        fault = self.scope.setting.fault(place, "the cost is not a finite number")
        for term in self.planner.leaves.terms(unguarded(value), self.scope, place):
            self._under(defined)._add_term(replace(term, fault=fault, is_loss=True))

    def require(self, condition: Expr) -> None:
        """Linear conditions bound loops; the others score -inf where they fail."""
        for part in conjuncts(condition):
            if self.scope.facts.implies(part):
                continue
            system = inequalities(part)
            atoms = [atom for form in system or () for atom in form.atoms]
            pure = all(isinstance(atom, Var) or is_fixed(atom) for atom in atoms)
            bounds = pure or not any(map(self.scope.is_label, variables(part))) or saves_a_loop(part, self.scope)
            if self.when is None and system is not None and bounds:
                self.conditions.append(part)
                self.scope = self.scope.assume(part)
            else:
                self._add_term(Term(IMPOSSIBLE, conditions=conjuncts(negate(part))))

    def _meet_hazards(self, *exprs: Expr) -> list[Expr]:
        """Adds a factor for each guard that may fail. Gives the conditions under which there is no fault."""
        sound: list[Expr] = []
        for condition, fault in hazards(*exprs):
            if fault is None:
                self._under(sound).require(condition)
            elif not self.scope.facts.implies(condition):
                self._add_term(Term(Real(value=inf), conditions=(*sound, negate(condition)), fault=fault))
                sound.append(condition)
        return sound

    def _sound_range(self, span: Range, fallback: int) -> Range:
        """The range, or where a bound has a fault, one of `fallback` values: the fault must be reached."""
        sound = conjoin(self._meet_hazards(span.start, span.stop))
        start = apply("if", sound, unguarded(span.start), 0)
        return span.replace(start=start, stop=apply("if", sound, unguarded(span.stop), fallback))

    def _add_block(self, block_: And) -> None:
        block_ = self._renamed(block_)
        arrays = []
        for variable in block_.variables:
            span = self._sound_range(variable.range, 1)
            if variable.axes:
                axes = tuple(self._sound_range(axis, 0) for axis in variable.axes)
                arrays.append(variable.replace(range=span, axes=axes))
                continue
            self.scope = self.scope.declare(variable.name, span, block_.place)
            box, it = self.scope.boxes[variable.name], Var(name=variable.name)
            self.variables.append(replace(box, origin=variable.origin))
            self.conditions += [c for c in conjuncts(is_in(it, span)) if c not in conjuncts(box.holds(it))]
        if arrays:
            rewriter = ArrayRewriter(self.scope, block_.place)
            rewritten = rewriter.step(arrays, block_.body)
            self.planner.local |= {rule.name: rule for rule in rewriter.rules}
            self.add(rewritten)
            return
        # What is required comes first, so that the tables made for the rest are no larger than it allows.
        for statement in sorted(block_.body, key=lambda statement: not isinstance(statement, Require)):
            self.add(statement)

    def _renamed(self, block_: And) -> And:
        """Unrolling copies blocks, and each copy needs names of its own."""
        fresh = self.scope.setting.fresh
        names = {v.name: fresh(v.name) for v in block_.variables if v.name in self.scope.boxes}

        def rename(node: Expr) -> Expr:
            return node.replace(name=names[node.name]) if isinstance(node, Var | Cell) and node.name in names else node

        if not names:
            return block_
        block_ = rewrite_block(block_, lambda expr: transform(expr, rename))
        return block_.replace(variables=tuple(v.replace(name=names.get(v.name, v.name)) for v in block_.variables))

    def _add_if(self, statement: If) -> None:
        facts, place = self.scope.facts, statement.place
        self._meet_hazards(statement.condition)
        safe = [hazard.condition for hazard in hazards(statement.condition)]
        test = conjoin(c for c in (*safe, *conjuncts(unguarded(statement.condition))) if not facts.implies(c))
        if test == TRUE or facts.refutes(test):
            self.add(statement.then if test == TRUE else statement.otherwise)
        elif self.when is not None or is_plain(statement):
            self._under(conjuncts(test)).add(statement.then)
            self._under(conjuncts(negate(test))).add(statement.otherwise)
        else:
            scope, switch = self.scope, Var(name=self.scope.setting.fresh("holds", test))
            used = free_variables(statement.then) | free_variables(statement.otherwise)
            tests = [test, negate(test)]
            if can_switch(test, used, scope) and not self.planner.cautious:
                scope = scope.declare(switch.name, SWITCH, place, counter=True)
                tests = [apply("==", switch, TRUE), apply("==", switch, FALSE)]
            branches = [
                block([Require(condition=condition, place=place), branch], place)
                for condition, branch in zip(tests, (statement.then, statement.otherwise), strict=True)
            ]
            access = self.planner.choice("branch", branches, scope, self.conditions)
            self.operands.append(access.rewrite(lambda index: test if index == switch else index))

    def _add_plate(self, plate: Plate) -> None:
        if is_guarded(plate.range.start) or is_guarded(plate.range.stop):
            plate = plate.replace(range=self._sound_range(plate.range, 0))
        if self.when is not None or is_plain(plate):
            scope = self.scope.declare(plate.counter, plate.range, plate.place, counter=True)
            turn = Body(self.planner, scope, when=())
            turn.add(plate.body)
            for term in turn.terms:
                self._add_term(bound(term, Axis(plate.counter, plate.range.start, plate.range.stop)))
            return
        # Parts that use different variables get different sweeps, or one chart would span them all.
        parts: dict[tuple[bool, frozenset[str]], list[Statement]] = {}
        for item in items(plate.body):
            whole = plate.replace(body=block([item], plate.place))
            parts.setdefault((is_plain(whole), frozenset(free_variables(whole))), []).append(item)
        for (plain, _), inside in parts.items():
            part = plate.replace(body=block(inside, plate.place))
            if plain:
                self.add(part)
            else:
                rule, call = plate_as_rule(part, self.scope, is_plain(part.body, frozenset([plate.counter])))
                self.planner.local[rule.name] = rule
                self.add(call)
