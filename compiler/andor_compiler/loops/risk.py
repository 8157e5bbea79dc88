"""The output terms for least-risk decoding: what each value of each cell saves in expected loss."""

from andor_compiler.graph.algebra import add, substitute, subtract, unguarded
from andor_compiler.graph.expressions import Expr, Real
from andor_compiler.graph.nodes import Output
from andor_compiler.loops.builder import Builder
from andor_compiler.loops.contraction import Contraction
from andor_compiler.loops.ir import Assign, Local, Statement, call, rewrite, rewrite_load
from andor_compiler.loops.nests import Space
from andor_compiler.plan.scope import Axis
from andor_compiler.plan.tables import Access


class Risk(Builder):
    def build(self) -> list[Statement]:
        return [statement for output in self.setting.program.outputs for statement in self._saving(output)]

    def _saving(self, output: Output) -> list[Statement]:
        """Setting a cell to g, rather than not at all, saves Σ_v p(v) (missed + extra - loss(g, v)) - extra."""
        table, loss = self.plan.outputs[output.name], output.loss
        cell, guess = table.axes[: len(output.axes)], table.axes[len(output.axes) :]
        truth = [Axis(f"truth'axis{k}", axis.start, axis.stop) for k, axis in enumerate(guess)]
        term = self.storage.load(table.entry, "terms")
        chance = self.storage.load(Access(table, tuple(axis.var for axis in (*cell, *truth))), "marginals")
        if loss is None:
            body = self.lower(Contraction(term, [self.storage.load(table.entry, "marginals")], table.axes))
            if output.variables:  # The cell is always set, so what all values save alike does not matter.
                return body
            total = Local("total'local")

            def at_cell(space: Space) -> list[Statement]:
                summed = self.each(
                    truth,
                    (),
                    space.inside,
                    lambda s: [Assign(total, rewrite(rewrite(chance, space.rewrite), s.rewrite), "+")],
                )
                spread = Contraction(rewrite_load(term, space.rewrite), [total], guess)
                return [Assign(total, Real(value=-1)), *summed, *self.lower(spread, space.inside)]

            return body + self.each(cell, (), self.setting.facts, at_cell)
        axes = zip((*loss.indices, *loss.guess, *loss.truth), (*cell, *guess, *truth), strict=True)
        names: dict[str, Expr] = {name: axis.var for name, axis in axes}
        value, missed, extra = (substitute(unguarded(e), names) for e in (loss.value, loss.missed, loss.extra))
        saved = call("share", chance, subtract(add(missed, extra), value))
        expected = Contraction(term, [saved], [*table.axes, *truth])
        return self.lower(expected) + self.lower(Contraction(term, [subtract(0, extra)], table.axes))
