"""Runs statements, following every choice, to list all the derivations of one example."""

import itertools
import math
from collections import namedtuple

from .arithmetic import as_affine, times
from .domains import cells_of, filled, shape_of
from .errors import Fault, RuledOut, TooMany
from .evaluator import Alias, Local, attempt_all, spoiled
from .values import exported

Derivation = namedtuple("Derivation", "score features outputs costs")
# A `cost` statement as a derivation met it. Its value has to wait for an annotation.
Cost = namedtuple("Cost", "node scope read_outputs")


class Piece(namedtuple("Piece", "score terms cells calls faults costs", defaults=(0.0, (), (), (), (), ()))):
    """Part of a derivation. Its faults count only if it ends up in a whole one."""

    def join(self, other):
        return Piece(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Enumerator:
    def __init__(self, instance, weights, limit):
        self.instance, self.program, self.weights = instance, instance.program, weights
        self.steps_left = limit
        self.derived = {}

    def spend(self, steps):
        self.steps_left -= steps
        if self.steps_left < 0:
            raise TooMany

    def derivations(self):
        instance, program = self.instance, self.program
        root = next(iter(program.rules.values()))
        read = [name for name in program.outputs if name not in program.set_outputs]
        options = [self.assignments(instance.output_axes(y), instance.output_domain(y)) for y in read]
        indices = [cells_of(instance.output_axes(y)) for y in read]
        pieces = []
        for choice in itertools.product(*options):
            instance.read_outputs, cells = {}, []
            for name, cell_indices, values in zip(read, indices, choice, strict=True):
                instance.read_outputs[name] = filled(instance.output_axes(name), values)
                cells += [(name, index, exported(v)) for index, v in zip(cell_indices, values, strict=True)]
            pieces += self.sequence([Piece(cells=tuple(cells))], self.run(root.body, {}))
        instance.read_outputs = {}
        return [self.finish(piece) for piece in self.with_calls_derived(pieces)]

    def finish(self, piece):
        if piece.faults:
            raise Fault(piece.faults[0])
        features, outputs = {}, {name: {} for name in self.program.outputs}
        for entry, coefficient in piece.terms:
            features[entry] = features.get(entry, 0.0) + coefficient
        for name, index, value in piece.cells:
            if index in outputs[name]:
                raise Fault(f"{name}{list(index)} is set twice")
            outputs[name][index] = value
        return Derivation(piece.score, {entry: c for entry, c in features.items() if c != 0}, outputs, piece.costs)

    def with_calls_derived(self, pieces):
        """Calls wait for the end of their rule, so that a later `require` can still stop a recursion."""
        results = []
        for piece in pieces:
            partial = [piece._replace(calls=())]
            for call in piece.calls:
                partial = partial and self.sequence(partial, self.derive(*call))
            results += partial
        return results

    def derive(self, name, arguments):
        key = name, arguments
        if key not in self.derived:
            self.derived[key] = None
            parameters, body = self.program.rules[name]
            scope = {p: Local(value, True) for (p, _), value in zip(parameters, arguments, strict=True)}
            self.derived[key] = self.with_calls_derived(self.run(body, scope))
        if self.derived[key] is None:
            raise RecursionError(f"{name}{arguments} calls itself")
        return self.derived[key]

    def sequence(self, firsts, seconds):
        self.spend(len(firsts) * len(seconds))
        return [first.join(second) for first in firsts for second in seconds]

    def assignments(self, axes, domain):
        count = math.prod(shape_of(axes))
        self.spend(len(domain.values) ** count)
        return list(itertools.product(domain.values, repeat=count))

    def block(self, statements, scope):
        pieces = [Piece()]
        for at, statement in enumerate(statements):
            if not pieces:
                break
            if statement[0] == "let":
                scope = {**scope, statement[1]: Alias(statement[2], scope)}
            elif statement[0] == "var":
                return self.sequence(pieces, self.choose(*statement[1:], statements[at + 1 :], scope))
            else:
                pieces = self.sequence(pieces, self.run(statement, scope))
        return pieces

    def choose(self, variables, domain_node, rest, scope):
        """Runs the rest of a block once for each value of the variables."""
        try:
            domain = self.instance.domain(domain_node, scope)
            shapes = [self.instance.axes(nodes, scope) for _, nodes in variables]
        except RuledOut:
            return []
        except Fault as fault:
            scope = scope | {name: spoiled(fault) for name, _ in variables}
            return self.sequence([Piece(faults=(str(fault),))], self.block(rest, scope))
        pieces = []
        for choice in itertools.product(*(self.assignments(axes, domain) for axes in shapes)):
            inner = dict(scope)
            for (name, _), axes, values in zip(variables, shapes, choice, strict=True):
                inner[name] = Local(filled(axes, values), True)
            self.spend(1)
            pieces += self.block(rest, inner)
        return pieces

    def run(self, statement, scope):
        """Every way to apply one statement."""
        self.spend(1)
        try:
            return self.apply(statement, scope)
        except RuledOut:
            return []
        except Fault as fault:
            return [Piece(faults=(str(fault),))]

    def apply(self, statement, scope):
        instance = self.instance
        match statement:
            case "score", node:
                return [self.scored(as_affine(instance.value(node, scope)))]
            case "require", node:
                return [Piece()] if instance.holds(node, scope) else []
            case "cost", node:
                return [Piece(costs=(Cost(node, scope, instance.read_outputs),))]
            case "set", name, indices, node:
                return [Piece(cells=(self.cell(name, indices, node, scope),))]
            case "call", name, arguments:
                return [Piece(calls=((name, self.arguments(name, arguments, scope)),))]
            case "and", statements:
                return self.block(statements, scope)
            case "or", alternatives:
                return [piece for alternative in alternatives for piece in self.run(alternative, scope)]
            case "if", condition, first, second:
                return self.run(first if instance.holds(condition, scope) else second, scope)
            case "for", counter, node, body:
                pieces, chosen = [Piece()], instance.is_chosen(node, scope)
                for value in instance.domain(node, scope).values:
                    turn = {**scope, counter: Local(value, chosen)}
                    pieces = pieces and self.sequence(pieces, self.run(body, turn))
                return pieces
        raise ValueError(f"misplaced statement {statement}")

    def scored(self, form):
        terms = tuple((entry, coefficient) for entry, coefficient in form.terms if coefficient != 0)
        self.spend(len(form.terms))
        score = float(form.constant)
        for (name, index), coefficient in terms:
            weight = float(self.weights[name][index])
            if weight == -math.inf:
                raise RuledOut
            score += times(weight, coefficient)
        if score == -math.inf:
            raise RuledOut
        if not math.isfinite(score):
            raise Fault(f"a score of {score}")
        return Piece(score, terms)

    def admitted(self, domain, node, scope, domain_is_chosen=False):
        value = domain.admit(self.instance.value(node, scope))
        if value is not None:
            return value
        if domain_is_chosen or self.instance.is_chosen(node, scope):
            raise RuledOut
        raise Fault(f"the value {node} is out of range")

    def cell(self, name, indices, node, scope):
        axes, domain = self.instance.output_axes(name), self.instance.output_domain(name)
        steps = [
            lambda: self.instance.locate(axes, indices, scope),
            lambda: self.admitted(domain, node, scope),
        ]
        positions, value = attempt_all(lambda step: step(), steps)
        index = tuple(exported(axis.values[at]) for axis, at in zip(axes, positions, strict=True))
        return name, index, exported(value)

    def arguments(self, rule, nodes, scope):
        instance, earlier = self.instance, {}

        def bind(pair):
            (name, domain_node), node = pair
            try:
                domain = instance.domain(domain_node, earlier)
                value = self.admitted(domain, node, scope, instance.is_chosen(domain_node, earlier))
            except Fault as fault:
                earlier[name] = spoiled(fault)
                raise
            earlier[name] = Local(value, instance.is_chosen(node, scope))
            return value

        return tuple(attempt_all(bind, zip(self.program.rules[rule].parameters, nodes, strict=True)))
