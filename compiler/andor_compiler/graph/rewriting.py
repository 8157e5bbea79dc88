"""Reads and rewrites the expressions inside statements."""

from collections.abc import Callable, Iterator, Mapping

from andor_compiler.graph.algebra import conjoin, substitute
from andor_compiler.graph.expressions import Cell, Expr, variables, walk
from andor_compiler.graph.nodes import (
    And,
    Call,
    Cost,
    If,
    Or,
    Origin,
    Plate,
    Range,
    Require,
    Score,
    Set,
    Statement,
    Variable,
    descend,
)

type Change = Callable[[Expr], Expr]


def _range(span: Range, change: Change) -> Range:
    return span.replace(start=change(span.start), stop=change(span.stop))


def rewrite_origin(origin: Origin | None, change: Change | None) -> Origin | None:
    if origin is None or change is None:
        return origin
    cell = tuple(index and change(index) for index in origin.cell)
    return origin.replace(turns=tuple(map(change, origin.turns)), cell=cell, when=change(origin.when))


def narrowed(origin: Origin | None, indices: Mapping[int, Expr], when: Expr) -> Origin | None:
    """The origin of a part of an array: these of the axes that it has left are fixed, and the condition must hold."""
    if origin is None:
        return None
    left = [k for k, index in enumerate(origin.cell) if index is None]
    fixed = {left[k]: index for k, index in indices.items()}
    cell = tuple(fixed.get(k, index) for k, index in enumerate(origin.cell))
    return origin.replace(cell=cell, when=conjoin([origin.when, when]))


def rewrite_block(block: And, change: Change, origins: bool = True) -> And:
    def rewritten(v: Variable) -> Variable:
        axes, origin = (
            tuple(_range(axis, change) for axis in v.axes),
            rewrite_origin(v.origin, change if origins else None),
        )
        return v.replace(range=_range(v.range, change), axes=axes, origin=origin)

    variables = tuple(map(rewritten, block.variables))
    return block.replace(
        variables=variables, body=tuple(rewrite(statement, change, origins) for statement in block.body)
    )


def rewrite(statement: Statement, change: Change, origins: bool = True) -> Statement:
    """Applies `change` to each whole expression in the statement, at any depth."""
    if isinstance(statement, Call | Or) and origins:
        statement = statement.replace(origin=rewrite_origin(statement.origin, change))
    match statement:
        case Score() | Cost():
            return statement.replace(value=change(statement.value))
        case Require():
            return statement.replace(condition=change(statement.condition))
        case Set() | Call():
            return statement.replace(args=tuple(map(change, statement.args)))
        case And():
            return rewrite_block(statement, change, origins)
        case Or():
            return statement.replace(alternatives=tuple(rewrite(s, change, origins) for s in statement.alternatives))
        case If():
            return statement.replace(
                condition=change(statement.condition),
                then=rewrite_block(statement.then, change, origins),
                otherwise=rewrite_block(statement.otherwise, change, origins),
            )
        case Plate():
            body = rewrite_block(statement.body, change, origins)
            return statement.replace(range=_range(statement.range, change), body=body)


def bind(block: And, values: Mapping[str, Expr]) -> And:
    return rewrite_block(block, lambda expr: substitute(expr, values))


def expressions(statement: Statement) -> list[Expr]:
    found: list[Expr] = []

    def note(expr: Expr) -> Expr:
        found.append(expr)
        return expr

    rewrite(statement, note, origins=False)
    return found


def declared(statement: Statement) -> set[str]:
    """The names of the variables, arrays and counters that are declared inside the statement."""
    inside = list(descend(statement))
    counters = {node.counter for node in inside if isinstance(node, Plate)}
    return counters | {v.name for node in inside if isinstance(node, And) for v in node.variables}


def free_variables(statement: Statement) -> set[str]:
    return variables(*expressions(statement)) - declared(statement)


def cells(statement: Statement) -> Iterator[Cell]:
    return (node for expr in expressions(statement) for node in walk(expr) if isinstance(node, Cell))


def mentioned(statement: Statement) -> set[str]:
    """The free variables, and the outer arrays whose cells are read."""
    return free_variables(statement) | ({cell.name for cell in cells(statement)} - declared(statement))
