"""The passes under a beam. Charts are lists of the entries that were kept, and only leaves are whole tables.

One list at a time is worked out in a block, which the runtime prunes. The frame says whether terms are summed or the
best is taken. The backward pass and `terms` go through the records, and so spend nothing on what was dropped.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from andor_compiler.graph.algebra import ZERO
from andor_compiler.graph.expressions import Int, Real, Var, variables
from andor_compiler.loops.builder import Builder, Front
from andor_compiler.loops.contraction import MAX_PLUS, SUM_PRODUCT, Algebra, Contraction
from andor_compiler.loops.inside import add_up
from andor_compiler.loops.ir import (
    FRAME,
    Arena,
    Buffer,
    Do,
    Field,
    Load,
    Statement,
    Value,
    call,
    rewrite,
    rewrite_load,
    uses,
    when,
)
from andor_compiler.loops.joins import Join, Lists
from andor_compiler.loops.nests import Space
from andor_compiler.loops.storage import Storage
from andor_compiler.loops.terms import Terms, asked_for, is_walked
from andor_compiler.plan.beams import listed_charts
from andor_compiler.plan.tables import Chart, Clause, Linear, Projection, Table

_ENTRY = Var(name="entry'record")
type Terminal = Callable[[int, Clause, Join, Space, Value], list[Statement]]


class Joins:
    """The lists of a plan, and the loops over them, which all of its pruned passes share."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        listed = listed_charts(storage.plan).items()
        self.lists: dict[Table, Lists] = {chart: Lists.of(chart, own, storage) for chart, own in listed}
        self._made: dict[object, list[Join | None]] = {}

    def of(self, it: Lists, at: Space, for_entry: bool) -> list[tuple[int, Clause, Join]]:
        """The clauses that have terms, for all the entries of a list, or for one."""
        key = it.chart, for_entry, tuple(at.solved.items()), at.inside
        if key not in self._made:
            # A filter is joined like an operand, after those that the term is made of.
            filtered = [
                replace(
                    c,
                    variables=(*it.rivals, *c.variables),
                    operands=(*c.operands, *it.filters),
                    conditions=(*it.chart.domain, *c.conditions),
                )
                for c in it.clauses
            ]
            self._made[key] = [
                Join.of(c, at, self.lists, self.storage) for c in (it.clauses if for_entry else filtered)
            ]
        return [(k, it.clauses[k], join) for k, join in enumerate(self._made[key]) if join]


class Pruned(Builder):
    def __init__(self, joins: Joins, counted: bool) -> None:
        super().__init__(joins.storage)
        self.joins, self.lists, self.counted = joins, joins.lists, counted

    def _sum(self, clause: Clause, join: Join, arena: Arena) -> Value:
        parts = (
            call("value_of" if arena == "values" else "support_of", FRAME, join.records[k])
            if k in join.records
            else self.storage.load(operand.rewrite(join.rewrite), arena)
            for k, operand in enumerate(clause.operands)
        )
        return add_up(list(parts))

    def _term(self, clause: Clause, join: Join, support: Value) -> Value:
        """The same sum in every pass, so that the best term equals its entry to the last bit."""
        term = self._sum(clause, join, "values")
        return call("+", term, call("matches", self._sum(clause, join, "support"), support)) if self.counted else term

    def _each_list(self, body: Callable[[Lists, Space], list[Statement]], backwards: bool) -> list[Statement]:
        def visit(chart: Chart, front: Front) -> list[Statement]:
            if (it := self.lists.get(chart)) is None:
                return []
            where = [c for c in front.conditions(chart) if not any(a.name in variables(c) for a in it.rivals)]
            return self.each(it.apart, where, front.facts, partial(body, it))

        stages = reversed(self.plan.stages) if backwards else self.plan.stages
        return [s for stage in stages for s in self.walk(visit, stage, self.everywhere, backwards)]

    def inside(self) -> list[Statement]:
        body, root = self._each_list(self._fill, backwards=False), self.lists[self.plan.tables[-1]]
        start = [Do(call("reopen", FRAME, Buffer(it.runs, "values"))) for it in self.lists.values()]
        return [*start, *self.twins(), *body, Do(call("conclude_lists", FRAME, root.run([])))]

    def _fill(self, it: Lists, at: Space) -> list[Statement]:
        scattered = self._scattered(it, at)
        run, extents = it.run([at.rewrite(axis.var) for axis in it.apart]), [a.extent for a in it.block.axes]
        options = (Int(value=int(value)) for value in (it.whole.number, self.counted, scattered is not None))
        collect = call("collect", FRAME, run, Buffer(it.block, "values"), *options, call("tuple", *extents))
        return [*(self._whole(it, at) if scattered is None else scattered), Do(collect)]

    def _scattered(self, it: Lists, at: Space) -> list[Statement] | None:
        """If other lists decide which entries of a large block get terms, only those are touched."""
        if len(it.rivals) < 2:
            return None
        body: list[Statement] = []
        for _, clause, join in self.joins.of(it, at, for_entry=False):
            entry = Load(Buffer(it.block, "values"), tuple(join.rewrite(axis.var) for axis in it.rivals))
            term, support = self._sum(clause, join, "values"), self._sum(clause, join, "support")
            if space := Space.of(join.axes, join.conditions, [entry, term], join.facts, self.storage):
                if not uses(entry := rewrite_load(entry, space.rewrite)).isdisjoint(space.names):
                    return None
                values = (rewrite(value, space.rewrite) for value in (term, support if self.counted else Real(value=0)))
                body += join.around(
                    space.around([Do(call("gain", FRAME, entry.buffer, it.key(entry.indices), *values))])
                )
        return body

    def _whole(self, it: Lists, at: Space) -> list[Statement]:
        def entry(arena: Arena, join: Join) -> Load:
            return Load(Buffer(it.block, arena), tuple(join.rewrite(axis.var) for axis in it.rivals) or (ZERO,))

        def over_terms(arena: Arena, algebra: Algebra, term: Callable[[Clause, Join], Value]) -> list[Statement]:
            body: list[Statement] = [Do(call("fill", Buffer(it.block, arena), algebra.zero))]
            for _, clause, join in self.joins.of(it, at, for_entry=False):
                own = Contraction(entry(arena, join), [term(clause, join)], join.axes, join.conditions, algebra)
                body += join.around(self.lower(own, join.facts))
            return body

        def score(clause: Clause, join: Join) -> Value:
            return self._term(clause, join, entry("support", join))

        def share(clause: Clause, join: Join) -> Value:
            return call("exponential", call("-", score(clause, join), entry("values", join)))

        body = over_terms("support", MAX_PLUS, partial(self._sum, arena="support")) if self.counted else []
        body += over_terms("values", MAX_PLUS, score)
        return body + when(Field("summing"), over_terms("counts", SUM_PRODUCT, share))

    def _each_term(self, it: Lists, at: Space, body: Terminal) -> list[Statement]:
        """For the record `_ENTRY`, whose indices are known."""
        at = replace(at, facts=at.facts.assume(*map(at.rewrite, it.chart.conditions)))
        statements: list[Statement] = []
        for number, clause, join in self.joins.of(it, at, for_entry=True):
            term = self._term(clause, join, call("support_of", FRAME, _ENTRY))
            if space := Space.of(join.axes, join.conditions, [term], join.facts, self.storage):
                statements += join.around(space.around(body(number, clause, join, space, rewrite(term, space.rewrite))))
        return statements

    def outside(self) -> list[Statement]:
        def hand_on(_: int, clause: Clause, join: Join, space: Space, term: Value) -> list[Statement]:
            body: list[Statement] = []
            for k, operand in enumerate(clause.operands):
                if k in join.records:
                    body.append(Do(call("hand", FRAME, call("count_slot", FRAME, join.records[k]))))
                else:
                    load = rewrite_load(self.storage.load(operand.rewrite(join.rewrite), "counts"), space.rewrite)
                    body += self.if_wanted(
                        operand.table, [Do(call("hand", FRAME, call("slot", load.buffer, *load.indices)))]
                    )
            return when(call("takes_share", FRAME, term), body)

        def spread(it: Lists, at: Space) -> list[Statement]:
            body = when(call("is_used", FRAME, _ENTRY), self._each_term(it, at, hand_on))
            indices, names = [at.rewrite(axis.var) for axis in it.apart], [axis.name for axis in it.rivals]
            return it.over(indices, _ENTRY.name, names, body) if body else []

        def clear(table: Table) -> list[Statement]:
            return self.if_wanted(table, [Do(call("fill", self.storage.buffer(table, "counts"), Field("unused")))])

        start = self.once_if_shared((t for t in self.plan.tables if isinstance(t, Linear | Projection)), clear)
        root = Do(call("use_root", FRAME, self.lists[self.plan.tables[-1]].run([])))
        return [*start, root, *self._each_list(spread, backwards=True)]

    def terms(self) -> list[Statement]:
        def tell(number: int, clause: Clause, join: Join, space: Space, term: Value) -> list[Statement]:
            words: list[Value] = [Int(value=number), *(join.rewrite(axis.var) for axis in clause.variables)]
            for operand in (o.rewrite(join.rewrite) for o in clause.operands if is_walked(o.table)):
                it = self.lists.get(operand.table)
                load = self.storage.load(operand, "values")
                load = Load(Buffer(it.whole, "values"), tuple(it.indices(operand)) or (ZERO,)) if it else load
                words.append(call("slot", load.buffer, *load.indices))
            told = [Do(call("tell", FRAME, rewrite(word, space.rewrite))) for word in words]
            return when(call("offer", FRAME, term), told)

        kernel, here = Terms(self.storage, "max", self.counted).leaves(), Space([], [], [], {}, self.setting.facts)
        for it in self.lists.values():
            body = [Do(call("open_entry", FRAME, call("value_of", FRAME, _ENTRY))), *self._each_term(it, here, tell)]
            axes = [*it.apart, *it.rivals]
            kernel += asked_for(it.whole, it.chart.rule, axes, it.over([a.var for a in axes], _ENTRY.name, [], body))
        return kernel
