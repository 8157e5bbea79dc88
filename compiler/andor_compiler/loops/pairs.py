"""Unroll and jam over examples: one kernel works on two of the same sizes, in step.

Where each level of a recursion is one row, it waits for the one before, and reads a shared table all over again. With
two examples the processor has one to work on while the other waits, and the second finds that table's rows in the
cache. Each example's own operations stay in their order, and so its results stay as they are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from andor_compiler.graph.expressions import Expression, Read, Reduce, contains, variables
from andor_compiler.loops.builder import FRESH
from andor_compiler.loops.ir import Apply, Field, Loop, Partner, Quote, Statement, Value, When, Width
from andor_compiler.loops.storage import Storage
from andor_compiler.plan.tables import Chart, Sweep

_MOST_STATEMENTS = 100  # A longer kernel would take too long to compile again.


def gains_from_pairs(storage: Storage) -> bool:
    """Whether each recursion goes from row to row. A level with several rows has work enough to overlap."""

    def is_one_row(chart: Chart) -> bool:
        summed = (axis.name for clause in chart.clauses for axis in clause.variables)
        is_inner = all(storage.is_inner(chart, name) for name in summed)
        return is_inner and len(storage.outer_axes(chart)) == 1 and len(chart.axes) <= 2

    sweeps = [] if storage.plan.field else [it for it in storage.plan.stages if isinstance(it, Sweep)]
    return bool(sweeps) and all(is_one_row(chart) for sweep in sweeps for chart in sweep.measures)


def _is_common(value: Value, counters: frozenset[str]) -> bool:
    """Whether it is the same for both examples."""
    match value:
        case Apply():
            return all(_is_common(arg, counters) for arg in value.args)
        case Field():
            return value != FRESH
        case Expression():
            return variables(value) <= counters and not contains(value, lambda node: isinstance(node, Read | Reduce))
    return isinstance(value, Width)


def in_step(statements: Sequence[Statement], counters: frozenset[str] = frozenset()) -> Iterator[Statement]:
    """The examples go through a loop or a branch together unless their own values steer it."""
    for it in statements:
        match it:
            case Quote():
                yield it
            case Loop(nonzero=None) if _is_common(it.start, counters) and _is_common(it.stop, counters):
                yield replace(it, body=list(in_step(it.body, counters | {it.name})))
            case When() if _is_common(it.condition, counters):
                yield When(it.condition, list(in_step(it.body, counters)), list(in_step(it.otherwise, counters)))
            case _:
                yield it
                yield Partner(it, borrows=not (isinstance(it, When) and it.condition == FRESH))


def is_short(statements: Sequence[Statement]) -> bool:
    def length(body: Sequence[Statement]) -> int:
        return sum(1 + length(it.body) if isinstance(it, Loop | When) else 1 for it in body)

    return length(statements) <= _MOST_STATEMENTS
