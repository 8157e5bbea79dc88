"""Lays each table out in memory.

In scaled arithmetic a table is a set of blocks, each with an exponent of its own. The *outer* axes, such as
positions, pick the block. The *inner* axes, such as labels, lie within it. The last axis is the one that
vector instructions run along.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import ONE, ZERO, add, apply, multiply
from andor_compiler.graph.expressions import Expr, Int, Read, Var, stem, variables
from andor_compiler.graph.nodes import Range
from andor_compiler.loops.ir import Arena, Array, Buffer, Load, Role, Width
from andor_compiler.plan.scope import Axis, truth_of
from andor_compiler.plan.tables import (
    Access,
    Chart,
    Leaf,
    Linear,
    Outputs,
    Plan,
    Projection,
    Stage,
    Sweep,
    Table,
    Weights,
)
from andor_compiler.plan.windows import is_window

_DATA: dict[str, Arena] = {"input": "inputs", "constant": "constants", "truth": "truth", "table": "values"}
_POINT = Axis("point", ZERO, ONE)  # The one axis of an array that has none.


def is_unit_stride(index: Expr, name: str) -> bool:
    """Whether the index goes up by one when the variable does."""
    form, it = Affine.of(index), Var(name=name)
    return form[it] == 1 and name not in form.without(it).variables


def _measured(stages: Iterable[Stage]) -> set[tuple[Table, str]]:
    found: set[tuple[Table, str]] = set()
    for stage in stages:
        if isinstance(stage, Sweep):
            found |= {(chart, name) for chart, measure in stage.measures.items() for name in measure.variables}
            found |= _measured(stage.stages)
    return found


def _outer_variables(plan: Plan) -> set[tuple[Table, str]]:
    """The axes and summed variables that a block's exponent may depend on."""
    outer = _measured(plan.stages)
    same: dict[tuple[Table, str], list[tuple[Table, str]]] = {}
    for table in plan.tables:
        clauses = table.clauses if isinstance(table, Chart) else ()
        outer |= {(table, name) for name in variables(*table.domain)}
        for condition in (c for clause in clauses for c in clause.conditions):
            if len(names := variables(condition)) > 1:
                outer |= {(table, name) for name in names}
        for operand in (operand for clause in clauses for operand in clause.operands):
            for axis, index in zip(operand.table.axes, operand.indices, strict=True):
                theirs = operand.table, axis.name
                if isinstance(index, Var):
                    same.setdefault(theirs, []).append((table, index.name))
                    same.setdefault((table, index.name), []).append(theirs)
                elif index.args:
                    outer |= {theirs, *((table, name) for name in variables(index))}
    waiting = list(outer)
    while waiting:
        reached = set(same.get(waiting.pop(), ())) - outer
        outer |= reached
        waiting += reached
    return outer


class Storage:
    """Numbers the arrays of a plan, outputs first, and turns accesses into loads."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.setting = plan, plan.setting
        self.arrays: list[Array] = []
        self.outer = _outer_variables(plan)
        self.orders: dict[Table, list[int]] = {}
        self._main: dict[Table, Array] = {}
        self._scales: dict[Table, Array] = {}
        self._leaves: dict[Array, Table] = {}
        self._twins: dict[tuple[Array, int], Array] = {}
        self._scratch: dict[object, Array] = {}
        self.originals: dict[Array, Array] = {}
        program = plan.setting.program

        for output in plan.outputs.values():
            self._place(output, list(range(len(output.axes))), "output")
        self.data = {i.name: self._data(i.name, "input", i.axes, i.type) for i in program.inputs}
        self.data |= {c.name: self._data(c.name, "constant", c.axes, c.type) for c in program.constants}
        for o in program.outputs:
            self.data[truth_of(o.name).name] = self._data(f"{o.name}_truth", "truth", o.axes, "int")
        with_features = {weight.name for weight in program.weights if weight.features}
        for table in (*plan.tables, *plan.weights.values()):
            if isinstance(table, Projection) or (isinstance(table, Weights) and table.name in with_features):
                self.orders[table] = list(range(len(table.axes)))
        wanted: dict[Table, int] = {}
        for table in dict.fromkeys((*reversed(plan.tables), *plan.weights.values())):
            if not isinstance(table, Outputs):
                order = self.orders.get(table) or self._choose_order(table, wanted.get(table))
                self._place(table, order, "weight" if isinstance(table, Weights) else "table")
                for access in table.reads() if order else ():
                    lane = self._channel(table) or table.axes[order[-1]].name
                    along = [k for k, index in enumerate(access.indices) if is_unit_stride(index, lane)]
                    if along:
                        wanted.setdefault(access.table, along[-1])

    def _channel(self, table: Table) -> str | None:
        """The variable that a window sums along its input's last axis, if that is long enough for a vector."""
        if not (isinstance(table, Linear) and is_window(table)):
            return None
        term = table.terms[0]
        along = (b for b in term.binders if b.var == term.coefficient.args[-1] and self.setting.typical(b.extent) > 4)
        return next((binder.name for binder in along), None)

    def new(self, name: str, role: Role, axes: Sequence[Axis], **options: bool) -> Array:
        self.arrays.append(Array(len(self.arrays), stem(name), role, tuple(axes) or (_POINT,), **options))
        return self.arrays[-1]

    def _data(self, name: str, role: Role, ranges: Sequence[Range], type_: str) -> Array:
        axes = [Axis("", span.start, span.stop) for span in ranges]
        return self.new(name, role, axes, shared=role == "constant", integer=type_ != "real")

    def _place(self, table: Table, order: list[int], role: Role) -> None:
        axes = [table.axes[k] for k in order]
        self.orders[table] = order
        self._main[table] = array = self.new(table.name, role, axes, shared=table.shared, padded=role != "output")
        if isinstance(table, Leaf):
            self._leaves[array] = table

    def _choose_order(self, table: Table, wanted: int | None) -> list[int]:
        """Outer axes first. Last, a long axis along which the table's own operands are contiguous, and
        of those the one that its first reader runs along."""
        positions = range(len(table.axes))
        inner = [k for k in positions if self.is_inner(table, table.axes[k].name)]

        def is_contiguous(access: Access, lane: int) -> bool:
            name, order = table.axes[lane].name, self.orders.get(access.table)
            used = [k for k, index in enumerate(access.indices) if name in variables(index)]
            last = lane if access.table is table else order[-1] if order else used[0] if used else None
            return not used or (used == [last] and is_unit_stride(access.indices[used[0]], name))

        def merit(k: int) -> tuple[bool, int, bool, int]:
            extent = min(8, self.setting.typical(table.axes[k].extent))
            fits = all(is_contiguous(a, k) for a in table.reads() if not isinstance(a.table, Outputs))
            return fits, 8 if k == wanted else extent, k == wanted, k

        last = max(inner or positions, key=merit, default=None)
        return sorted(positions, key=lambda k: (k == last, k in inner))

    def is_inner(self, table: Table, name: str) -> bool:
        return (table, name) not in self.outer

    def in_order(self, table: Table) -> list[Axis]:
        return [table.axes[k] for k in self.orders[table]]

    def outer_axes(self, table: Table) -> list[Axis]:
        return [axis for axis in self.in_order(table) if not self.is_inner(table, axis.name)]

    def buffer(self, table: Table, arena: Arena) -> Buffer:
        return Buffer(self._main[table], arena)

    def load(self, access: Access, arena: Arena) -> Load:
        buffer = self.buffer(access.table, arena)
        indices = [access.indices[k] for k in self.orders[access.table]]
        return Load(buffer, tuple(indices) or (ZERO,))

    def entry(self, read: Read) -> Load:
        array = self.data[read.name]
        return Load(Buffer(array, _DATA[array.role]), read.args or (ZERO,))

    def scale(self, access: Access) -> Load:
        """The exponent of the block that holds an entry."""
        table, axes = access.table, self.outer_axes(access.table)
        if table not in self._scales:
            self._scales[table] = self.new(f"{stem(table.name)}_scale", "table", axes, shared=table.shared)
        indices = self.load(access, "values").indices[: len(axes)]
        return Load(Buffer(self._scales[table], "values"), indices or (ZERO,))

    def list_of(self, table: Table) -> Array:
        """Room for the indices of all the table's entries, after a row for their number."""
        name = f"{stem(table.name).removesuffix('_score')}s'list{self._main[table].number}"
        if name not in self.data:
            rows = add(apply("abs", reduce(multiply, (axis.extent for axis in table.axes))), 1)
            axes = [Axis("", ZERO, rows), Axis("", ZERO, Int(value=len(table.axes)))]
            self.data[name] = self.new(name, "table", axes, shared=True, integer=True)
        return self.data[name]

    def scratch(self, name: str, *axes: Axis) -> Buffer:
        """Room that holds nothing from one use to the next, so that all who need as much can have the same."""
        key = name, tuple((axis.start, axis.stop) for axis in axes)
        if key not in self._scratch:
            self._scratch[key] = self.new(name, "table", axes, padded=True)
        return Buffer(self._scratch[key], "values")

    def can_turn(self, load: Load) -> bool:
        return load.buffer.array in self._leaves and load.buffer.arena != "counts"

    def turned(self, load: Load, position: int) -> Load:
        """The same entry in a copy of a leaf that has this axis last. Whoever reads it must fill it."""
        array = load.buffer.array
        order = sorted(range(len(array.axes)), key=lambda k: k == position)
        if (array, position) not in self._twins:
            axes = [array.axes[k] for k in order]
            twin = self.new(f"{array.name}_turned", "table", axes, shared=array.shared, padded=True)
            self._twins[array, position], self.originals[twin] = twin, array
        return Load(Buffer(self._twins[array, position], load.buffer.arena), tuple(load.indices[k] for k in order))

    def width(self, array: Array) -> Width:
        extent = array.axes[-1].extent
        return Width(extent if self.setting.is_shared(extent) else None)
