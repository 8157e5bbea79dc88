"""The forward pass: each chart as the semiring sum of its clauses.

- `max` keeps the best score.
- `log` keeps the log of the sum: the greatest term, and then the sum of exponentials relative to it.
- `scaled` keeps the sum itself, as blocks of numbers near 1 with a power of two each. It needs no
  exponential in its loops, and gives up if a block's entries spread too far to be multiplied safely.

A `counted` pass keeps only the terms that attain their entry's best count, which a `max` pass has left in the
support arena. The count is of the annotated cells that are set, or is the negated loss. A `sparse` pass goes
through a list of the rules that exist.
"""

from collections.abc import Sequence
from functools import reduce
from math import inf
from typing import Literal

from andor_compiler.graph.algebra import IMPOSSIBLE, ONE
from andor_compiler.graph.expressions import Expr, Int, Op, Real, is_condition
from andor_compiler.loops.builder import Builder, Front
from andor_compiler.loops.contraction import MAX_PLUS, SUM_PRODUCT, Algebra, Contraction
from andor_compiler.loops.ir import FRAME, Assign, Do, Load, Statement, Value, Width, call, rewrite_load
from andor_compiler.loops.nests import Space
from andor_compiler.loops.sparse import is_listable, listings, through_list
from andor_compiler.loops.storage import Storage
from andor_compiler.plan.tables import Access, Chart, Clause, Leaf, Table

type Semiring = Literal["max", "log", "scaled"]
_ROOM = 600  # A product of entries may fall to 2^-600; the rest of a double's range is for alignment.


def add_up(values: Sequence[Value]) -> Value:
    return reduce(lambda a, b: call("+", a, b), values) if values else Real(value=0)


def multiply_all(values: Sequence[Value]) -> Value:
    return reduce(lambda a, b: call("*", a, b), values) if values else Real(value=1)


class Pass(Builder):
    """What the forward pass and the passes derived from it know of a clause."""

    def __init__(self, storage: Storage, semiring: Semiring, counted: bool, sparse: bool = False) -> None:
        super().__init__(storage)
        self.semiring, self.counted, self.sparse = semiring, counted, sparse

    def over_terms(
        self,
        chart: Chart,
        clause: Clause,
        where: Sequence[Expr],
        target: Load,
        factors: Sequence[Value],
        algebra: Algebra = SUM_PRODUCT,
    ) -> Contraction:
        """A contraction over the clause's terms that spends little on those that are impossible."""
        storage, operands = self.storage, clause.operands
        guards: list[tuple[Load, Expr]] = []
        # An entry of a chart is worth a test if that can save reading a row of a table too large to be in the cache.
        if self.counted or any(map(self._is_large, operands)):
            nothing = Real(value=0) if self.semiring == "scaled" else IMPOSSIBLE
            guards = [(storage.load(o, "values"), nothing) for o in operands if isinstance(o.table, Chart)]
            guards += [(storage.load(chart.entry, "counts"), Real(value=0))] * (
                self.semiring != "max" and storage.load(chart.entry, "counts") in factors
            )
        it = Contraction(
            target, factors, [*chart.axes, *clause.variables], [*where, *clause.conditions], algebra, guards
        )
        rules = next((operand for operand in operands if self.sparse and is_listable(operand, clause, storage)), None)
        return it if rules is None else through_list(it, rules, storage)

    def _is_large(self, operand: Access) -> bool:
        axes = sum(not is_condition(index) for index in operand.indices)
        return axes > 2 and len(operand.indices) - len(self.storage.outer_axes(operand.table)) > 1

    def factors(self, chart: Chart, clause: Clause) -> list[Value]:
        """What a term of the clause is the semiring product of, but for exponents."""
        load = self.storage.load
        factors: list[Value] = [load(operand, "values") for operand in clause.operands]
        if self.counted:
            cells = add_up([load(operand, "support") for operand in clause.operands])
            factors.append(call("matches", cells, load(chart.entry, "support")))
        return factors

    def relative(self, chart: Chart, clause: Clause) -> Value:
        """In `log`, a term's share of its entry; in `scaled`, the factor that aligns it with its entry."""
        if self.semiring == "log":
            term = add_up(self.factors(chart, clause))
            return call("exponential", call("-", term, self.storage.load(chart.entry, "values")))
        exponent = add_up([self.storage.scale(operand) for operand in clause.operands])
        return call("power_of_two", call("-", exponent, self.storage.scale(chart.entry)))

    def sums_blocks(self, chart: Chart, clause: Clause) -> bool:
        return any(not self.storage.is_inner(chart, axis.name) for axis in clause.variables)


class Inside(Pass):
    def build(self) -> list[Statement]:
        storage, root = self.storage, self.plan.tables[-1]
        scaled = self.semiring == "scaled"
        leaves = [table for table in self.plan.tables if isinstance(table, Leaf) and scaled]
        start = listings(storage) * self.sparse + self.once_if_shared(
            leaves, lambda leaf: self._each_block("exponentiate", leaf, leaf.domain)
        )
        for chart in self.plan.tables:
            if isinstance(chart, Chart):
                start.append(self.fill(storage.buffer(chart, "values"), 0 if scaled else -inf))
                if scaled:
                    start.append(self.fill(storage.scale(chart.entry).buffer, -inf))
                elif self.semiring == "log":
                    start.append(self.fill(storage.buffer(chart, "counts"), 0))
        body = [s for stage in self.plan.stages for s in self.walk(self._fill, stage, self.everywhere)]
        if self.plan.field:
            return [*start, *self.twins(), *body]
        value: Value = storage.load(root.entry, "values")
        if scaled:
            value = call("unscaled", value, storage.scale(root.entry))
        return [*start, *self.twins(), *body, Do(call("conclude", FRAME, value))]

    def _fill(self, chart: Chart, front: Front) -> list[Statement]:
        storage, where = self.storage, front.conditions(chart)
        value, exclusive = storage.load(chart.entry, "values"), self.is_exclusive(chart)
        peaks: list[Contraction] = []
        sums: list[Contraction] = []
        for clause in chart.clauses:
            axes, conditions = [*chart.axes, *clause.variables], [*where, *clause.conditions]
            factors = self.factors(chart, clause)
            if self.semiring == "scaled":
                outer = [axis for axis in axes if not storage.is_inner(chart, axis.name)]
                exponents = [storage.scale(operand) for operand in clause.operands]
                blocks = self.outer_conditions(chart, conditions)
                peaks.append(Contraction(storage.scale(chart.entry), exponents, outer, blocks, MAX_PLUS))
                aligned = exclusive and not self.sums_blocks(chart, clause)
                sums.append(
                    self.over_terms(
                        chart, clause, where, value, factors + [self.relative(chart, clause)] * (not aligned)
                    )
                )
            else:
                # In `log`, the greatest term must round just as it will when it is subtracted from the terms.
                whole = [add_up(factors)] if self.semiring == "log" else factors
                peaks.append(self.over_terms(chart, clause, where, value, whole, MAX_PLUS))
                if self.semiring == "log" and (clause.variables or not exclusive):
                    total = storage.load(chart.entry, "counts")
                    sums.append(self.over_terms(chart, clause, where, total, [self.relative(chart, clause)]))
        if self.semiring == "log" and sums:
            # The greatest term adds 1 to the total, unless there is no term or there was no need to sum.
            total_log = call("log", call("maximum", storage.load(chart.entry, "counts"), Real(value=1)))
            sums.append(Contraction(value, [total_log], chart.axes, where))
        body = [statement for contraction in peaks + sums for statement in self.lower(contraction, front.facts)]
        if self.semiring == "scaled" and body:
            body += self._each_block("normalise", chart, where, front)
        return body

    def _floor(self, table: Table) -> Expr:
        """How small an entry may be beside its block's greatest, given how many it is multiplied with."""
        clauses = [clause for chart in self.plan.tables if isinstance(chart, Chart) for clause in chart.clauses]
        readers = [clause.operands for clause in clauses if any(o.table is table for o in clause.operands)]
        spread = [sum(len(self.storage.outer_axes(o.table)) < len(o.indices) for o in ops) for ops in readers]
        return Op(op="**", args=(Real(value=2), Int(value=-(_ROOM // max([3, *spread])))))

    def _each_block(
        self, function: str, table: Table, conditions: Sequence[Expr], front: Front | None = None
    ) -> list[Statement]:
        """Calls a function that rescales a block, and gives the exponent that it took out."""
        outer, buffer = self.storage.outer_axes(table), self.storage.buffer(table, "values")
        width = self.storage.width(buffer.array) if len(outer) < len(table.axes) else Width(ONE)

        def body(space: Space) -> list[Statement]:
            block = call("block", buffer, *(space.rewrite(axis.var) for axis in outer))
            exponent = rewrite_load(self.storage.scale(table.entry), space.rewrite)
            return [Assign(exponent, call(function, FRAME, block, self._floor(table), width), "+" if front else "")]

        return self.each(outer, conditions if front else (), (front or self.everywhere).facts, body)
