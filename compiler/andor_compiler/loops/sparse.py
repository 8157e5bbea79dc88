"""Sparse rule tables. Where most of a table of rules is -inf, contractions go through a list of its other entries."""

from dataclasses import replace
from functools import partial

from andor_compiler.graph.algebra import ZERO, apply, substitute
from andor_compiler.graph.expressions import Expr, Int, Read, Var
from andor_compiler.loops.builder import FRESH
from andor_compiler.loops.contraction import Contraction
from andor_compiler.loops.ir import Buffer, Do, Statement, call, rewrite, rewrite_load, when
from andor_compiler.loops.storage import Storage
from andor_compiler.plan.scope import Axis
from andor_compiler.plan.tables import Access, Chart, Clause, Leaf, Table, Weights


def weights_of(table: Table) -> list[str]:
    return [access.table.name for access in table.reads() if isinstance(access.table, Weights)]


def is_listable(operand: Access, clause: Clause, storage: Storage) -> bool:
    """A shared table of weights on three labels or more; or on two, if it is declared to lack some."""
    table, names = operand.table, {index.name for index in operand.indices if isinstance(index, Var)}
    if not (isinstance(table, Leaf) and table.shared and names & {axis.name for axis in clause.variables}):
        return False
    forbids = any(w.unseen == "forbid" and w.name in weights_of(table) for w in storage.setting.program.weights)
    return bool(weights_of(table)) and len(operand.indices) == len(names) >= 3 - forbids


def rule_tables(storage: Storage) -> list[Table]:
    clauses = (clause for chart in storage.plan.tables if isinstance(chart, Chart) for clause in chart.clauses)
    return list(dict.fromkeys(o.table for c in clauses for o in c.operands if is_listable(o, c, storage)))


def listings(storage: Storage) -> list[Statement]:
    """Fills the lists. The first row of each has its length, and each later one the indices of an entry."""
    body: list[Statement] = []
    for table in rule_tables(storage):
        sides = [side for axis in storage.in_order(table) for side in (axis.start, axis.stop)]
        rules, places = storage.buffer(table, "values"), Buffer(storage.list_of(table), "values")
        body.append(Do(call("enlist", rules, places, call("", *sides))))
    return when(FRESH, body)


def through_list(it: Contraction, rules: Access, storage: Storage) -> Contraction:
    """The same contraction, with one loop over the list in place of those over the table's variables."""
    array, row = storage.list_of(rules.table), Var(name=storage.setting.fresh("r"))
    key = next(key for key, own in storage.data.items() if own is array)
    indices = [index.name for index in storage.load(rules, "values").indices if isinstance(index, Var)]
    values: dict[str, Expr] = {
        name: Read(name=key, integer=True, args=(row, Int(value=k))) for k, name in enumerate(indices)
    }
    change = partial(substitute, values=values)
    axes = [*(axis for axis in it.axes if axis.name not in values), Axis(row.name, Int(value=1), array.axes[0].stop)]
    listed = apply("<=", row, Read(name=key, integer=True, args=(ZERO, ZERO)))
    inside = [axis.holds(values[axis.name]) for axis in it.axes if axis.name in values]
    known = [axis.holds(values[name]) for axis, name in zip(storage.in_order(rules.table), indices, strict=True)]
    return replace(
        it,
        target=rewrite_load(it.target, change),
        factors=[rewrite(factor, change) for factor in it.factors],
        axes=axes,
        conditions=[listed, *inside, *map(change, it.conditions)],
        guards=[],
        known=[*known, apply("<", ZERO, array.axes[0].stop)],
    )
