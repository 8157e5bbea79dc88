"""Notes where each choice and call stands in its rule, so that a derivation's tree outlives the planner's rewriting."""

import re
from collections.abc import Iterator
from itertools import count

from andor_compiler.graph.expressions import Var
from andor_compiler.graph.nodes import And, Call, If, Or, Origin, Plate, Rule, Statement, Step


def written(name: str) -> str:
    """A variable or a field of one, as its author wrote it."""
    return re.sub(r"'\w+", "", name)


def _noted(statement: Statement, around: Origin, serials: Iterator[int]) -> Statement:
    def inside(name: str) -> Origin:
        return around.replace(path=(*around.path, (next(serials), name, False)))

    match statement:
        case Call():
            return statement.replace(origin=inside(statement.rule))
        case And():
            around = inside(statement.name) if statement.name else around
            records = {v.name.partition(".")[0]: next(serials) for v in statement.variables}  # Fields share one.
            variables = []
            for k, v in enumerate(statement.variables):
                path = (*around.path, (records[v.name.partition(".")[0]], written(v.name), False))
                origin = around.replace(path=path, cell=(None,) * len(v.axes), domain=v.range.domain)
                variables.append(v.replace(origin=origin.replace(field=k) if "." in v.name else origin))
            body = tuple(_noted(inner, around, serials) for inner in statement.body)
            return statement.replace(variables=tuple(variables), body=body)
        case Or():
            around = inside(statement.name) if statement.name else around
            alternatives, labels = list[Statement](), list[Step | None]()
            called = [one.rule for one in statement.alternatives if isinstance(one, Call)]
            for k, one in enumerate(statement.alternatives, 1):
                if isinstance(one, Call) and called.count(one.rule) == 1:  # The call shows which it is.
                    alternatives.append(_noted(one, around, serials))
                    labels.append(None)
                    continue
                name = one.name if isinstance(one, And | Or) else None
                own = inside(name or f"alternative {k}")
                noted = _noted(one.replace(name=None) if name else one, own, serials)
                alternatives.append(noted.replace(name=name) if name else noted)
                labels.append(own.path[-1])
            return statement.replace(
                alternatives=tuple(alternatives), origin=around.replace(alternatives=tuple(labels))
            )
        case If():
            then, otherwise = (_noted(branch, around, serials) for branch in (statement.then, statement.otherwise))
            return statement.replace(then=then, otherwise=otherwise)
        case Plate(counter=counter):
            step, turn = (next(serials), written(counter), True), Var(name=counter)
            around = around.replace(path=(*around.path, step), turns=(*around.turns, turn))
            return statement.replace(body=_noted(statement.body, around, serials))
    return statement


def with_origins(rule: Rule) -> Rule:
    return rule.replace(body=_noted(rule.body, Origin(), count()))
