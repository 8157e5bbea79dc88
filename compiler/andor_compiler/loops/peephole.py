"""Improves neighbouring statements, which the passes made one at a time."""

from collections.abc import Sequence
from dataclasses import replace

from andor_compiler.graph.expressions import Real, Var
from andor_compiler.loops.ir import Apply, Assign, Buffer, Do, Field, Load, Loop, Statement, Value, When, parts


def _is_steady(condition: Value) -> bool:
    """Whether no statement of a kernel can change it."""
    return not isinstance(condition, Apply) or all(isinstance(arg, Field) for arg in condition.args)


def _overwriting(statement: Statement, buffer: Buffer, around: Sequence[Loop] = ()) -> Statement | None:
    """If it adds just once to each entry of the buffer, and to its padding, the same with `=` for `+=`."""
    match statement:
        case Loop(body=[only], step=1, nonzero=None):
            inner = _overwriting(only, buffer, [*around, statement])
            return inner and replace(statement, body=[inner])
        case Assign(Load() as target, value, "+") if target.buffer == buffer and around:
            own = [(Var(name=loop.name), loop.start, loop.stop) for loop in around]
            whole = [(index, it.start, it.stop) for index, it in zip(target.indices, buffer.array.axes, strict=True)]
            reads_itself = any(isinstance(part, Load) and part.buffer == buffer for part in parts(value))
            return Assign(target, value) if own == whole and around[-1].width and not reads_itself else None
    return None


def tidied(statements: Sequence[Statement]) -> list[Statement]:
    """Joins neighbours that test the same thing, and clears no table that is about to be written whole."""
    done: list[Statement] = []
    for statement in statements:
        match done[-1] if done else None, statement:
            case When(a, first, ()), When(b, second, ()) if a == b and _is_steady(a):
                done[-1] = When(a, [*first, *second])
            case Do(Apply("fill", (Buffer() as it, Real(value=0)))), _ if written := _overwriting(statement, it):
                done[-1] = written
            case _:
                done.append(statement)
    return [replace(s, body=tidied(s.body)) if isinstance(s, When | Loop) else s for s in done]
