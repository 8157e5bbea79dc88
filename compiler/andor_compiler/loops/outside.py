"""The backward pass, derived from the forward one. It finds how often each entry is used.

Above temperature 0, an entry's count is spread over its terms in proportion to their values: that is the
derivative of the log partition function. At temperature 0 it all goes to the best term, which traces the
best derivation.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from math import inf

from andor_compiler.graph.algebra import IMPOSSIBLE, ZERO, substitute
from andor_compiler.graph.expressions import Expr, Int, Var, stem, variables
from andor_compiler.loops.builder import Front, has_outputs, has_weights
from andor_compiler.loops.contraction import MAX_PLUS, OVERWRITE, Contraction
from andor_compiler.loops.inside import Pass, add_up, multiply_all
from andor_compiler.loops.ir import Assign, Field, Load, Local, Statement, Value, call, rewrite, uses, when
from andor_compiler.loops.nests import Space
from andor_compiler.loops.terms import is_walked
from andor_compiler.plan.tables import Access, Chart, Clause, Linear, Projection, Table

_BEST, _CHOICE, _TOP, _SCORE = (Local(f"{name}'local") for name in ("best", "choice", "top", "score"))


def _challenge(best: Local, score: Value, kept: Mapping[Local, Expr]) -> list[Statement]:
    """If the score is better, the locals take their new values. No branch, as that comes at random."""
    picks = [Assign(local, call("pick", call("<", best, _SCORE), new, local)) for local, new in kept.items()]
    return [Assign(_SCORE, score), *picks, Assign(best, _SCORE, "maximum")]


def _search(terms: Space, factors: Sequence[Value], number: int, chosen: Mapping[str, str]) -> list[Statement]:
    """Finds a clause's best term from the factors that vary, and then sets it against the clauses before."""
    clause = {_CHOICE: Int(value=number)}
    if not chosen:
        return terms.around(_challenge(_BEST, add_up(factors), clause))
    varying = [factor for factor in factors if uses(factor) & chosen.keys()]
    common = [factor for factor in factors if factor not in varying]
    kept = {Local(local): Var(name=name) for name, local in chosen.items()}
    return [
        Assign(_TOP, IMPOSSIBLE),
        *(Assign(local, ZERO) for local in kept),
        *terms.around(_challenge(_TOP, add_up(varying), kept)),
        *when(call("!=", _TOP, IMPOSSIBLE), _challenge(_BEST, add_up([*common, _TOP]), clause)),
    ]


class Outside(Pass):
    def clear(self) -> list[Statement]:
        counted = [table for table in self.plan.tables if isinstance(table, Chart | Linear | Projection)]
        return self.once_if_shared(
            counted, lambda t: self.if_wanted(t, [self.fill(self.storage.buffer(t, "counts"), 0)])
        )

    def build(self) -> list[Statement]:
        """In a field, the counts have been cleared before, and the runtime has added those of the factors."""
        root = self.storage.load(self.plan.tables[-1].entry, "counts")
        start = [] if self.plan.field else [*self.clear(), Assign(root, Field("weight"))]
        body: list[Statement] = []
        for stage in reversed(self.plan.stages):
            self._later: list[Statement] = []
            visit = self._choose if self.semiring == "max" else self._spread
            body += self.walk(visit, stage, self.everywhere, backwards=True)
            body += self._later
        return [*start, *self.twins(), *body]

    def _spread(self, chart: Chart, front: Front) -> list[Statement]:
        load, where = self.storage.load, front.conditions(chart)
        counts, scaled, exclusive = (
            load(chart.entry, "counts"),
            self.semiring == "scaled",
            self.is_exclusive(chart),
        )
        body: list[Statement] = []
        if scaled and not exclusive:
            per_unit = call("ratio", counts, load(chart.entry, "values"))
            body += self.lower(Contraction(counts, [per_unit], chart.axes, where, OVERWRITE), front.facts)
        for clause in chart.clauses:
            summed = {axis.name for axis in clause.variables}
            # A factor that is common to all the terms of an entry is used as often as the entry is.
            common = [o for o in clause.operands if exclusive and not variables(*o.indices) & summed]
            others = [operand for operand in clause.operands if operand not in common]
            applies = [*where, *self.applies(clause)]
            for operand in common:
                passed = Contraction(load(operand, "counts"), [counts], chart.axes, applies)
                body += self.if_wanted(operand.table, self.lower(passed, front.facts))
            factors: list[Value] = [counts, self.relative(chart, clause)]
            if scaled and others:
                if exclusive:  # What does not vary from term to term is multiplied in once.
                    once: list[Value] = [load(operand, "values") for operand in common]
                    once += [] if self.sums_blocks(chart, clause) else [factors.pop()]
                    once = [call("ratio", multiply_all(once), load(chart.entry, "values")), counts]
                    body += self.lower(Contraction(counts, once, chart.axes, applies, OVERWRITE), front.facts)
                factors += [load(operand, "values") for operand in others]
            for operand in others:
                body += self._credit(chart, clause, operand, factors, front)
        return body

    def _credit(
        self, chart: Chart, clause: Clause, operand: Access, factors: Sequence[Value], front: Front
    ) -> list[Statement]:
        """An operand from outside the sweep can wait until it ends, and then be summed over all levels."""
        waits = bool(front.sweeps) and operand.table not in front.sweeps[0][0].measures
        front = self.everywhere if waits else front
        contraction = self.over_terms(
            chart, clause, front.conditions(chart), self.storage.load(operand, "counts"), factors
        )
        statements = self.if_wanted(operand.table, self.lower(contraction, front.facts))
        if not waits:
            return statements
        self._later += statements
        return []

    def _is_counted(self, table: Table) -> bool:
        return isinstance(table, Chart) or has_weights(table) or has_outputs(table) or self.has_real_inputs(table)

    def _choose(self, chart: Chart, front: Front) -> list[Statement]:
        def at_entry(entry: Space, counts: Load) -> list[Statement]:
            search: list[Statement] = [Assign(_BEST, IMPOSSIBLE), Assign(_CHOICE, Int(value=-1))]
            credit: list[Statement] = []
            for number, clause in enumerate(chart.clauses):
                factors = [rewrite(factor, entry.rewrite) for factor in self.factors(chart, clause)]
                conditions = map(entry.rewrite, clause.conditions)
                terms = Space.of(clause.variables, conditions, factors, entry.inside, self.storage)
                if terms is None:
                    continue
                chosen = {name: self.setting.fresh(f"best_{stem(name)}") for name in terms.names}
                search += _search(terms, [rewrite(factor, terms.rewrite) for factor in factors], number, chosen)
                values: dict[str, Expr] = {name: Var(name=local) for name, local in chosen.items()}
                used = [
                    operand.rewrite(entry.rewrite).rewrite(terms.rewrite).rewrite(partial(substitute, values=values))
                    for operand in clause.operands
                    if self._is_counted(operand.table)
                ]
                adds = [Assign(self.storage.load(operand, "counts"), counts, "+") for operand in used]
                credit += when(call("==", _CHOICE, Int(value=number)), adds)
            return search + credit if credit else []

        return self.each_used(chart, front.conditions(chart), front.facts, at_entry)


class BestOutside(Pass):
    """Max-marginals: each entry's count becomes the best score of a derivation that uses it."""

    def clear(self) -> list[Statement]:
        return [self.fill(self.storage.buffer(table, "counts"), -inf) for table in self.plan.tables if is_walked(table)]

    def build(self) -> list[Statement]:
        root = self.plan.tables[-1].entry
        start = [*self.clear(), Assign(self.storage.load(root, "counts"), self.storage.load(root, "values"))]
        stages = reversed(self.plan.stages)
        body = [s for stage in stages for s in self.walk(self._spread, stage, self.everywhere, backwards=True)]
        return [*([] if self.plan.field else start), *self.twins(), *body]

    def _spread(self, chart: Chart, front: Front) -> list[Statement]:
        load, where = self.storage.load, front.conditions(chart)
        counts = load(chart.entry, "counts")
        # The best of the rest of a derivation. An entry that none uses gives NaN here, which the maximum drops.
        rest = call("maximum", call("-", counts, load(chart.entry, "values")), IMPOSSIBLE)
        contractions = [Contraction(counts, [rest], chart.axes, where, OVERWRITE)]
        for clause in chart.clauses:
            factors = [counts, *self.factors(chart, clause)]
            for operand in (operand for operand in clause.operands if is_walked(operand.table)):
                contractions.append(self.over_terms(chart, clause, where, load(operand, "counts"), factors, MAX_PLUS))
        return [statement for contraction in contractions for statement in self.lower(contraction, front.facts)]
