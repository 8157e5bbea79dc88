"""Output terms that hold a grammar's losses: against an annotation, or in expectation.

A term says what setting a cell to a value costs, beyond what leaving it unset would.
"""

from dataclasses import replace
from math import inf

from andor_compiler.graph.algebra import ZERO, add, apply, multiply, negate, substitute, subtract, unguarded
from andor_compiler.graph.expressions import Expr, Int, Real
from andor_compiler.graph.hazards import hazards
from andor_compiler.graph.nodes import Loss, Output
from andor_compiler.loops.builder import Builder
from andor_compiler.loops.contraction import MAX_PLUS, OVERWRITE, Algebra, Contraction
from andor_compiler.loops.ir import FRAME, Assign, Field, Local, Statement, Value, call, rewrite, rewrite_load, when
from andor_compiler.loops.nests import Space
from andor_compiler.loops.storage import Storage
from andor_compiler.plan.scope import Axis, truth_of
from andor_compiler.plan.tables import Access
from andor_runtime.kernels.frame import UNKNOWN_CODE, UNSET_CODE

_LEAST = replace(MAX_PLUS, plus="minimum")


class OutputLoss(Builder):
    def __init__(self, storage: Storage, output: Output) -> None:
        super().__init__(storage)
        self.output, self.table = output, self.plan.outputs[output.name]
        self.cell, self.guess = self.table.axes[: len(output.axes)], self.table.axes[len(output.axes) :]
        self.truth = [Axis(f"truth'axis{k}", axis.start, axis.stop) for k, axis in enumerate(self.guess)]
        self.term = storage.load(self.table.entry, "terms")

    def _declared(self, loss: Loss) -> list[Expr]:
        """The loss of a wrong value, of a missed one and of an extra one, in terms of this output's axes."""
        axes = zip((*loss.indices, *loss.guess, *loss.truth), (*self.cell, *self.guess, *self.truth), strict=True)
        names: dict[str, Expr] = {name: axis.var for name, axis in axes}
        return [substitute(expr, names) for expr in (loss.value, loss.missed, loss.extra)]

    def expected(self) -> list[Statement]:
        """For least risk: what a value g saves, which is Σ_v p(v) (missed + extra - loss(g, v)) - extra."""
        table, term = self.table, self.term
        chance = self.storage.load(Access(table, tuple(axis.var for axis in (*self.cell, *self.truth))), "marginals")
        if self.output.loss:
            value, missed, extra = map(unguarded, self._declared(self.output.loss))
            saved = Contraction(
                term, [call("share", chance, subtract(add(missed, extra), value))], [*table.axes, *self.truth]
            )
            return self.lower(saved) + self.lower(Contraction(term, [subtract(0, extra)], table.axes))
        body = self.lower(Contraction(term, [self.storage.load(table.entry, "marginals")], table.axes))
        if self.output.variables:  # The cell is always set, so what all values save alike does not matter.
            return body
        total = Local("total'local")

        def at_cell(cell: Space) -> list[Statement]:
            own = rewrite(chance, cell.rewrite)
            summed = self.each(self.truth, (), cell.inside, lambda s: [Assign(total, rewrite(own, s.rewrite), "+")])
            spread = Contraction(rewrite_load(term, cell.rewrite), [total], self.guess)
            return [Assign(total, Real(value=-1)), *summed, *self.lower(spread, cell.inside)]

        return body + self.each(self.cell, (), self.setting.facts, at_cell)

    def annotated(self) -> list[Statement]:
        """Replaces the default loss, which the runtime has put in, by the least of the declared one against
        any value that the annotation allows."""
        if self.output.loss is None:
            return []
        value, missed, extra = self._declared(self.output.loss)
        fault = self.setting.fault(self.output.loss.place, "the loss is not a finite number")
        code, base = truth_of(self.output.name, (axis.var for axis in self.cell)), Local("unset'local")
        position: Expr = ZERO
        for axis in self.truth:
            position = add(multiply(position, axis.extent), subtract(axis.var, axis.start))

        def write(space: Space, factor: Value, algebra: Algebra, *conditions: Expr) -> list[Statement]:
            target, own = rewrite_load(self.term, space.rewrite), map(space.rewrite, conditions)
            return self.lower(
                Contraction(target, [rewrite(factor, space.rewrite)], self.guess, [*own], algebra), space.inside
            )

        def offer(space: Space, loss: Expr, allowed: Expr) -> list[Statement]:
            body = write(space, call("finite_loss", FRAME, unguarded(loss), Int(value=fault)), _LEAST)
            for condition, own in hazards(loss):
                failure = call("finite_loss", FRAME, Real(value=inf), Int(value=fault if own is None else own))
                body += write(space, failure, _LEAST, negate(condition))
            return when(rewrite(call("allows", FRAME, code, allowed), space.rewrite), body)

        def at_cell(cell: Space) -> list[Statement]:
            body = write(cell, Real(value=inf), OVERWRITE)
            body += self.each(
                self.truth, (), cell.inside, lambda s: offer(replace(s, solved=cell.solved | s.solved), value, position)
            )
            body += [] if self.output.variables else offer(cell, extra, Int(value=UNSET_CODE))
            # No value is allowed if the annotation has a label that the model lacks.
            cost: Value = call("if_below", self.term, Real(value=inf), self.term, unguarded(missed))
            if not self.output.variables:
                unset = call(
                    "loss_if_unset", FRAME, code, call("finite_loss", FRAME, unguarded(missed), Int(value=fault))
                )
                body.append(Assign(base, rewrite(unset, cell.rewrite)))
                cost = call("-", cost, base)
            body += write(cell, call("*", cost, Field("loss_scale")), OVERWRITE)
            return body

        known = apply("!=", code, UNKNOWN_CODE)
        space = Space.of(self.cell, [known], [unguarded(missed)], self.setting.facts, self.storage)
        return space.around(at_cell(space)) if space else []
