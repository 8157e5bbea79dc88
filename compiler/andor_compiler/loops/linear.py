"""The linear part of a plan: scores from weights, and its transpose, gradients from counts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf
from typing import Literal

from andor_compiler.graph.algebra import ONE, ZERO
from andor_compiler.graph.derivatives import Slope, slopes
from andor_compiler.graph.expressions import Int, Read, Real, is_integer
from andor_compiler.loops.builder import Builder, has_outputs, has_weights
from andor_compiler.loops.contraction import SCORES, Algebra, Contraction
from andor_compiler.loops.ir import (
    FRAME,
    Arena,
    Buffer,
    Do,
    Field,
    Load,
    Quote,
    Statement,
    Value,
    call,
    rewrite,
    rewrite_load,
    when,
)
from andor_compiler.loops.nests import Space
from andor_compiler.plan.infinities import with_signs_kept
from andor_compiler.plan.scope import Axis
from andor_compiler.plan.tables import Leaf, Linear, Outputs, Projection, Table, Term, Weights
from andor_compiler.plan.windows import is_window

_LEAST = Real(value=-1e300)  # Stands for -inf where a count of 0 may multiply it.


def _is_output(term: Term) -> bool:
    return term.operand is not None and isinstance(term.operand.table, Outputs)


class LinearPasses(Builder):
    def _over(
        self, table: Linear, term: Term, target: Load, factors: Sequence[Value], algebra: Algebra = SCORES
    ) -> list[Statement]:
        axes, conditions = [*table.axes, *term.binders], [*table.domain, *term.conditions]
        tiled = bool(term.binders) and len(factors) == 2 and not _is_output(term)
        data = term.coefficient
        thin = self.storage.entry(data) if tiled and isinstance(data, Read) and not is_window(table) else None
        return self.lower(Contraction(target, factors, axes, conditions, algebra, tiled=tiled, thin=thin))

    def _operand(self, term: Term) -> list[Value]:
        if term.operand is None:
            return []
        arena: Arena = "weights" if isinstance(term.operand.table, Weights) else "values"
        return [self.storage.load(term.operand, "terms" if _is_output(term) else arena)]

    def _sparse(self, function: str, table: Projection, arena: Arena) -> list[Statement]:
        storage, buffer = self.storage, self.storage.buffer(table, arena)
        rows = Int(value=storage.data[table.features].number)
        weight = Int(value=storage.buffer(self.plan.weights[table.weight], "weights").array.number)
        return [Do(call(function, FRAME, buffer, rows, weight, storage.width(buffer.array)))]

    def scores(self, careful: bool) -> list[Statement]:
        """Fills the leaves. The fast kernel uses plain arithmetic, and gives up on NaN or +inf; the careful
        one gives infinities the meaning that the language does, and can tell where a fault lies."""

        def add(table: Linear, term: Term) -> list[Statement]:
            factors: list[Value] = [term.coefficient] * (term.coefficient != ONE or term.operand is None)
            factors += self._operand(term)
            if careful:
                factors = [call("weighted", *factors)] if len(factors) == 2 else factors
                if term.fault is not None:
                    factors = [call("checked", FRAME, factors[0], Int(value=term.fault))]
            return self._over(table, term, self.storage.load(table.entry, "values"), factors)

        def fill(table: Table) -> list[Statement]:
            if isinstance(table, Projection):
                return self._sparse("project_with_care" if careful else "project", table, "values")
            assert isinstance(table, Linear)
            buffer = self.storage.buffer(table, "values")
            body = [Quote(table.rule), self.fill(buffer, 0)]
            terms = [term for term in table.terms if not (_is_output(term) or term.is_loss)]
            if careful:
                terms = [part for term in terms for part in with_signs_kept(term, self.setting)]
            body += [s for term in terms for s in add(table, term)]
            if isinstance(table, Leaf):
                body += [Do(call(f, FRAME, buffer)) for f in ("settle", "temper")[not careful :]]
            return body

        return self.once_if_shared((t for t in self.plan.tables if isinstance(t, Linear | Projection)), fill)

    def _adding(self, factors: Callable[[Term], list[Value]]) -> list[Statement]:
        """Adds each term that has factors to its table."""

        def add(leaf: Table) -> list[Statement]:
            assert isinstance(leaf, Linear)
            target = self.storage.load(leaf.entry, "values")
            body = [s for term in leaf.terms if (own := factors(term)) for s in self._over(leaf, term, target, own)]
            return [Quote(leaf.rule), *body] if body else []

        return self.once_if_shared((table for table in self.plan.tables if isinstance(table, Linear)), add)

    def costs(self) -> list[Statement]:
        def factors(term: Term) -> list[Value]:
            return [Field("loss_scale"), call("finite_loss", FRAME, term.coefficient, Int(value=term.fault or 0))]

        return self._adding(lambda term: factors(term) if term.is_loss else [])

    def output_terms(self) -> list[Statement]:
        return self._adding(lambda term: self._operand(term) if _is_output(term) else [])

    def entropy(self) -> list[Statement]:
        leaves, buffer = (table for table in self.plan.tables if isinstance(table, Leaf)), self.storage.buffer
        return [Do(call("deduct", FRAME, buffer(leaf, "values"), buffer(leaf, "counts"))) for leaf in leaves]

    def uses(self) -> list[Statement]:
        leaves, buffer = (t for t in self.plan.tables if isinstance(t, Leaf) and has_weights(t)), self.storage.buffer
        return [Do(call("list_uses", FRAME, buffer(leaf, "values"), buffer(leaf, "counts"))) for leaf in leaves]

    def exclusion(self) -> list[Statement]:
        """After it, the best derivation shares no weighted entry of the example's own leaves with the last."""
        leaves = (t for t in self.plan.tables if isinstance(t, Leaf) and t.axes and has_weights(t) and not t.shared)
        return [Do(call("exclude", *(self.storage.buffer(t, arena) for arena in ("values", "counts")))) for t in leaves]

    def marginals(self, algebra: Algebra = SCORES) -> list[Statement]:
        """Adds up the counts of each output's cells and values."""
        body: list[Statement] = [
            Do(call("fill", self.storage.buffer(output, "marginals"), algebra.zero))
            for output in self.plan.outputs.values()
        ]
        for table in filter(has_outputs, self.plan.tables):
            assert isinstance(table, Linear)
            counts = self.storage.load(table.entry, "counts")
            for term in table.terms:
                if term.operand and _is_output(term):
                    body += self._over(table, term, self.storage.load(term.operand, "marginals"), [counts], algebra)
        return body

    def gradient(self, kind: Literal["gradient", "usage", "listing"]) -> list[Statement]:
        """Passes the leaves' counts back to the weights; from shared tables once, after the last example.

        For `usage` nothing cancels, so just the entries that some derivation uses end above zero. A `listing`
        skips what has no count, and lists what it would add to each weight, so that no other is touched.
        """
        unseen = {weight.name for weight in self.setting.program.weights if weight.unseen}

        def back(table: Table) -> list[Statement]:
            if isinstance(table, Projection):
                function = {"gradient": "scatter", "usage": "mark", "listing": "list_features"}[kind]
                return self._sparse(function, table, "counts") if kind != "usage" or table.weight in unseen else []
            assert isinstance(table, Linear)
            body: list[Statement] = [Quote(table.rule)]
            for term in table.terms:
                if term.operand and has_weights(term.operand.table):
                    counts, factor = self.storage.load(table.entry, "counts"), term.coefficient
                    size = call("absolute", factor) if kind == "usage" else factor
                    finite = is_integer(factor) or (isinstance(factor, Real) and abs(factor.value) < inf)
                    factors: list[Value]
                    factors = [counts] if factor == ONE else [counts, size] if finite else [call("share", counts, size)]
                    if isinstance(factor, Read) and not finite and kind == "gradient":  # It is a number, or -inf.
                        factors = [counts, call("maximum", factor, _LEAST)]
                    if not isinstance(term.operand.table, Weights):
                        body += self._over(table, term, self.storage.load(term.operand, "counts"), factors)
                    elif kind == "listing":
                        body += self._list(table, term, self.storage.load(term.operand, "weights"))
                    elif is_window(table):
                        body += self._spread(table, term, self.storage.load(term.operand, "gradient"), factors)
                    else:
                        body += self._over(table, term, self.storage.load(term.operand, "gradient"), factors)
            return body

        tables = [t for t in reversed(self.plan.tables) if isinstance(t, Linear | Projection) and has_weights(t)]
        finishing = Field("finishing")
        own = [s for table in tables if not table.shared for s in when(call("not", finishing), back(table))]
        return own + [s for table in tables if table.shared for s in when(finishing, back(table))]

    def slopes(self) -> list[Statement] | None:
        """Passes the counts that `gradient` has left on to the real inputs. Losses are taken as constants. None if a
        field's solvers would leave out some of those counts."""

        def back(table: Linear, term: Term, slope: Slope) -> list[Statement]:
            assert isinstance(slope.entry, Read)
            array, sums = (
                self.storage.data[slope.entry.name],
                [Axis(it.counter, it.args[0], it.args[1]) for it in slope.sums],
            )
            term = replace(term, conditions=(*term.conditions, *slope.conditions), binders=(*term.binders, *sums))
            target = Load(Buffer(array, "slopes"), slope.entry.args or (ZERO,))
            counts, rest = self.storage.load(table.entry, "counts"), self._operand(term)
            rest += [slope.value] * (slope.value != ONE)
            factor = call("share", counts, call("times", *rest) if len(rest) == 2 else rest[0]) if rest else counts
            body = (self._spread if is_window(table) else self._over)(table, term, target, [factor])
            return when(call("address", Field("slopes"), Int(value=array.number)), [Quote(table.rule), *body])

        tables = [table for table in self.plan.tables if isinstance(table, Linear) and self.has_real_inputs(table)]
        if not all(isinstance(table, Leaf) or has_weights(table) for table in tables):
            return None
        terms = [(table, term) for table in tables for term in table.terms if not term.is_loss]
        return [
            s
            for t, term in terms
            for it in slopes(term.coefficient, self.setting.real_inputs)
            for s in back(t, term, it)
        ]

    def _spread(self, table: Linear, term: Term, target: Load, factors: Sequence[Value]) -> list[Statement]:
        """A window is long, and at temperature 0 few of its placements are used."""

        def at_entry(entry: Space, _: Value) -> list[Statement]:
            own, inside = term.rewrite(entry.rewrite), [rewrite(factor, entry.rewrite) for factor in factors]
            return self.lower(
                Contraction(rewrite_load(target, entry.rewrite), inside, own.binders, own.conditions), entry.inside
            )

        return self.each_used(table, table.domain, self.setting.facts, at_entry)

    def _list(self, table: Linear, term: Term, weight: Load) -> list[Statement]:
        def at_entry(entry: Space, count: Value) -> list[Statement]:
            values = [rewrite(value, entry.rewrite) for value in (weight, term.coefficient)]
            own = term.rewrite(entry.rewrite)
            space = Space.of(own.binders, own.conditions, values, entry.inside, self.storage)
            if space is None:
                return []
            slot = call("slot", weight.buffer, *(space.rewrite(entry.rewrite(index)) for index in weight.indices))
            factor = space.rewrite(own.coefficient)
            credit = [Do(call("credit", FRAME, slot, count if factor == ONE else call("*", count, factor)))]
            return space.around(
                credit, self.storage.entry(factor) if own.binders and isinstance(factor, Read) else None
            )

        return self.each_used(table, table.domain, self.setting.facts, at_entry)
