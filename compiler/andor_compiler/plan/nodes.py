"""Rewrites the root's body so that every choice that its factors share is a cell, at an index that data decides."""

from collections.abc import Iterable, Sequence

from andor_compiler.graph.algebra import TRUE, apply, conjoin, is_guarded, transform, unguarded
from andor_compiler.graph.expressions import Cell, Expr, Op, Read, Reduce, Var, contains, stem, variables, walk
from andor_compiler.graph.hazards import hazards
from andor_compiler.graph.nodes import And, Cost, If, Or, Plate, Range, Require, Score, Statement, Variable, descend
from andor_compiler.graph.rewriting import cells, declared, expressions, narrowed, rewrite, rewrite_origin
from andor_compiler.plan.chains import after
from andor_compiler.plan.items import (
    as_choice,
    block,
    conditions,
    enclose,
    everywhere,
    is_in,
    items,
    never_empty,
    only_if,
    spine,
)
from andor_compiler.plan.scope import Scope


def is_chosen(expr: Expr) -> bool:
    return contains(expr, lambda node: isinstance(node, Cell))


def safely(condition: Expr) -> Expr:
    """The condition, and false where one of its guards fails."""
    return conjoin([*(hazard.condition for hazard in hazards(condition)), unguarded(condition)])


def _sums_cells(expr: Expr) -> bool:
    reductions = (node for node in walk(expr) if isinstance(node, Reduce))
    return any(isinstance(n, Cell) and r.counter in variables(n) for r in reductions for n in walk(r))


def _taken_out(value: Expr) -> tuple[Reduce, Expr] | None:
    """A sum over cells that the value is a multiple of, and that multiple of one of its terms."""
    if isinstance(value, Reduce):
        return (value, value.args[2]) if value.op == "sum" else None
    if isinstance(value, Op) and value.op in ("*", "/", "-"):
        a, b = value.args
        if value.op != "-" and not _sums_cells(b) and (found := _taken_out(a)):
            return found[0], apply(value.op, found[1], b)
        if value.op != "/" and not _sums_cells(a) and (found := _taken_out(b)):
            return (found[0], apply(value.op, a, found[1])) if value.op == "*" or not a.args else None
    return None


class NodeRewriter:
    """`arrays` collects the variables of the field, by name. Their axes and ranges depend on sizes alone."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.fresh = scope, scope.setting.fresh
        self.arrays: dict[str, Variable] = {}
        self.counters: dict[str, tuple[str, ...]] = {}

    def factors(self, root: And) -> list[Statement]:
        """Items whose spines hold no choice, and whose cores read a fixed number of cells."""
        done, waiting = list[Statement](), self._items(self._promote([], root))
        while waiting:
            around, core = spine(waiting.pop(0))
            if (simpler := self._simpler(around, core)) is not None:
                waiting[:0] = self._items(simpler)
                continue
            for k, plate in enumerate(around):
                if isinstance(plate, Plate) and is_guarded(empty := apply("<=", plate.range.stop, plate.range.start)):
                    check = Require(condition=apply("or", empty, TRUE), place=plate.place)  # Its guards must count.
                    done.append(self._sorted(around[:k], check))
            done.append(self._sorted(around, core))
        return done

    @staticmethod
    def _items(statements: Iterable[Statement]) -> list[Statement]:
        return [item for statement in statements for item in items(statement)]

    @staticmethod
    def _sorted(around: Sequence[Plate | If], core: Statement) -> Statement:
        """Moves the conditions on cells inside all plates."""
        return enclose(sorted(around, key=lambda outer: isinstance(outer, If) and is_chosen(outer.condition)), core)

    def _simpler(self, around: Sequence[Plate | If], core: Statement) -> list[Statement] | None:
        if isinstance(core, And | Or):
            inner = declared(core)
            has_arrays = any(v.axes for s in descend(core) if isinstance(s, And) for v in s.variables)
            moves = any(variables(cell) & inner for cell in cells(core)) or any(map(_sums_cells, expressions(core)))
            if has_arrays or moves:
                return self._promote(around, as_choice(core, self.fresh) if isinstance(core, Or) else core)
        item = enclose(around, core)
        if any(map(_sums_cells, expressions(item))):
            found = _taken_out(core.value) if isinstance(core, Score | Cost) and _sums_cells(core.value) else None
            if found is None:
                self.scope.setting.refuse(
                    core.place,
                    "this factor joins a number of cells that grows with the example",
                    "score each cell apart, or count along a chain of `var`s",
                )
            span = Range(start=found[0].args[0], stop=found[0].args[1])
            return [enclose(around, everywhere([found[0].counter], [span], core.replace(value=found[1])))]
        for cell in reversed(list(cells(item))):
            for k, index in enumerate(cell.args):
                if is_chosen(index):
                    return [self._point(item, cell, k)]
        return None

    def _point(self, item: Statement, cell: Cell, k: int) -> Statement:
        """A cell whose index is itself chosen becomes one factor for each cell that it may be."""
        axis, index, counter = self.arrays[cell.name].axes[k], cell.args[k], Var(name=self.fresh("at"))
        pointed = after([index], cell.replace(args=(*cell.args[:k], counter, *cell.args[k + 1 :])))
        # The conditions that the checker relied on to read an array are not around this one.
        program = self.scope.setting.program
        data = {it.name: it.axes for it in program.inputs} | {it.name: it.axes for it in program.constants}
        reads = (node for node in reversed(list(walk(unguarded(index)))) if isinstance(node, Read))
        readable = [test for read in reads for test in map(is_in, read.args, data[read.name], strict=False)]
        where = apply("if", conjoin([*readable, safely(is_in(index, axis))]), unguarded(index), axis.start)
        around, core = spine(rewrite(item, lambda expr: transform(expr, lambda n: pointed if n == cell else n)))
        around, core = spine(self._sorted(around, core))
        fixed = [outer for outer in around if not (isinstance(outer, If) and is_chosen(outer.condition))]
        inside = only_if(apply("==", where, counter), enclose(around[len(fixed) :], core))
        return enclose(fixed, everywhere([counter.name], [never_empty(axis)], inside))

    def _promote(self, around: Sequence[Plate | If], core: And) -> list[Statement]:
        """Makes arrays of a block's variables, with an axis for each plate around it. Where the block does not
        apply, they are pinned to one value."""
        scope, place, own = self.scope, core.place, {variable.name for variable in core.variables}

        def box(name: str, span: Range) -> Range:
            nonlocal scope
            plain = span.replace(start=transform(span.start, as_variable), stop=transform(span.stop, as_variable))
            scope = scope.declare(name, plain, place)
            return Range(start=scope.boxes[name].start, stop=scope.boxes[name].stop)

        def as_variable(node: Expr) -> Expr:
            return Var(name=node.name) if isinstance(node, Cell) else node

        def as_cell(node: Expr) -> Expr:
            if isinstance(node, Var | Cell) and node.name in own:
                return Cell(name=node.name, args=(*(Var(name=counter) for counter in turns), *node.args))
            return node

        for array in self.arrays.values():
            box(array.name, array.range)
        turns = {plate.counter: box(plate.counter, plate.range) for plate in around if isinstance(plate, Plate)}
        pins: list[Statement] = []
        for variable in core.variables:
            counters = [self.fresh(f"{stem(variable.name)}_at") for _ in variable.axes]
            axes = [*turns.values(), *map(box, counters, variable.axes, strict=True)]
            at = tuple(Var(name=counter) for counter in counters)
            spans = [*turns.items(), *zip(counters, axes[len(turns) :], strict=True)]
            known = self.scope.facts.assume(*(is_in(Var(name=counter), span) for counter, span in spans))
            tests = [*conditions(around), *map(is_in, at, variable.axes, strict=True)]
            applies = conjoin(test for test in tests if is_guarded(test) or not known.implies(test))
            values = box(variable.name, variable.range)
            values = values if applies == TRUE else never_empty(values)
            origin = rewrite_origin(narrowed(variable.origin, {}, applies), lambda expr: transform(expr, as_cell))
            self.arrays[variable.name] = Variable(name=variable.name, range=values, axes=tuple(axes), origin=origin)
            self.counters[variable.name] = (*turns, *counters)
            if applies != TRUE or values != variable.range.replace(domain=None):
                value = Cell(name=variable.name, args=at)
                pin = apply("if", applies, is_in(value, variable.range), apply("==", value, values.start))
                pins.append(everywhere([*turns, *counters], axes, Require(condition=pin, place=place)))
        body = [*pins, enclose(around, block(core.body, place))]
        return [rewrite(statement, lambda expr: transform(expr, as_cell)) for statement in body]
