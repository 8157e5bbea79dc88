"""Reads and rewrites the expressions inside statements."""

from collections.abc import Callable, Iterator, Mapping

from andor_compiler.graph.algebra import substitute
from andor_compiler.graph.expressions import Cell, Expr, variables, walk
from andor_compiler.graph.nodes import (
    And,
    Call,
    Cost,
    If,
    Or,
    Plate,
    Range,
    Require,
    Score,
    Set,
    Statement,
    Variable,
    descend,
)

Change = Callable[[Expr], Expr]


def _range(span: Range, change: Change) -> Range:
    return span.replace(start=change(span.start), stop=change(span.stop))


def rewrite_variable(variable: Variable, change: Change) -> Variable:
    axes = tuple(_range(axis, change) for axis in variable.axes)
    return variable.replace(range=_range(variable.range, change), axes=axes)


def rewrite_block(block: And, change: Change) -> And:
    return block.replace(
        variables=tuple(rewrite_variable(variable, change) for variable in block.variables),
        body=tuple(rewrite(statement, change) for statement in block.body),
    )


def rewrite(statement: Statement, change: Change) -> Statement:
    """Applies `change` to each whole expression in the statement, at any depth."""
    match statement:
        case Score() | Cost():
            return statement.replace(value=change(statement.value))
        case Require():
            return statement.replace(condition=change(statement.condition))
        case Set() | Call():
            return statement.replace(args=tuple(map(change, statement.args)))
        case And():
            return rewrite_block(statement, change)
        case Or():
            return statement.replace(alternatives=tuple(rewrite(s, change) for s in statement.alternatives))
        case If():
            return statement.replace(
                condition=change(statement.condition),
                then=rewrite_block(statement.then, change),
                otherwise=rewrite_block(statement.otherwise, change),
            )
        case Plate():
            body = rewrite_block(statement.body, change)
            return statement.replace(range=_range(statement.range, change), body=body)


def bind(block: And, values: Mapping[str, Expr]) -> And:
    return rewrite_block(block, lambda expr: substitute(expr, values))


def expressions(statement: Statement) -> list[Expr]:
    found: list[Expr] = []

    def note(expr: Expr) -> Expr:
        found.append(expr)
        return expr

    rewrite(statement, note)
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
