"""Prints what the runtime needs to turn a walk through the charts into a tree in the author's terms."""

from collections.abc import Mapping, Sequence

from andor_compiler.emit.expressions import ShapePrinter, Text
from andor_compiler.emit.literals import listed, made, show
from andor_compiler.graph.algebra import TRUE, conjuncts, unguarded
from andor_compiler.graph.expressions import Cell, Expr, Int, Op, Size, Var, is_integer, walk
from andor_compiler.graph.nodes import Origin
from andor_compiler.loops.joins import Lists
from andor_compiler.loops.storage import Storage
from andor_compiler.loops.terms import is_walked
from andor_compiler.plan.origins import written
from andor_compiler.plan.tables import Chart, Clause, Table


def _is_plain(expr: Expr) -> bool:
    return all(isinstance(node, Int | Size | Var | Cell | Op) and is_integer(node) for node in walk(expr))


class TreePrinter(ShapePrinter):
    def atom(self, expr: Expr) -> Text:
        if isinstance(expr, Cell):
            return Text(f"at[{expr.name!r}, {', '.join(self.number(index).code for index in expr.args)}]")
        return Text(f"at[{expr.name!r}]") if isinstance(expr, Var) else super().atom(expr)

    def _lambda(self, exprs: Sequence[Expr | None]) -> Text:
        plain = (expr and unguarded(expr) for expr in exprs)
        return Text(
            f"lambda size, at: [{', '.join(self.number(e).code if e and _is_plain(e) else 'None' for e in plain)}]"
        )

    def origin(self, origin: Origin | None) -> Text | None:
        if origin is None:
            return None
        options: dict[str, object] = {
            "domain": origin.domain,
            "field": origin.field,
            "alternatives": origin.alternatives,
        }
        if origin.turns or origin.cell:
            options["indices"] = self._lambda([*origin.turns, *origin.cell])
        if origin.when != TRUE:
            options["when"] = self._lambda(conjuncts(origin.when))
        return made("Origin", origin.path, **{name: value for name, value in options.items() if value})

    def _clause(self, clause: Clause, storage: Storage) -> Text:
        variables = (Text(f"({v.name!r}, {show(self.origin(v.origin))})") for v in clause.variables)
        operands = (self.origin(operand.origin) for operand in clause.operands if is_walked(operand.table))
        return made("Clause", *(Text(listed(part)) for part in (variables, operands, map(self.origin, clause.choices))))

    def walked(self, storage: Storage, lists: Mapping[Table, Lists] | None = None) -> str:
        """With `lists`, those stand for the charts."""
        rules, entries = {rule.name: rule for rule in storage.setting.program.rules}, []
        for table in filter(is_walked, storage.plan.tables):
            array, axes = storage.buffer(table, "values").array, storage.in_order(table)
            options: dict[str, object] = {}
            if isinstance(table, Chart):
                clauses = table.clauses
                if lists is not None:
                    if (it := lists.get(table)) is None:
                        continue
                    array, axes, clauses = it.whole, [*it.apart, *it.rivals], it.clauses
                options["clauses"] = Text(listed(self._clause(clause, storage) for clause in clauses))
                if table.is_rule:
                    parameters = [(p.name, written(p.name), p.range.domain) for p in rules[table.name].parameters]
                    options |= {"rule": table.name, "parameters": parameters}
            entries.append(made("Walked", array.number, [axis.name for axis in axes], **options))
        return listed(entries)
