"""Lowers outputs and their losses."""

from collections.abc import Sequence
from contextlib import suppress

from andor_compiler.check import names
from andor_compiler.check.evaluate import evaluate
from andor_compiler.check.options import by_name
from andor_compiler.check.scalars import scalar
from andor_compiler.check.site import Context, Site, Unit
from andor_compiler.check.values import Cells, Product, Space, assemble, field_names, ranges
from andor_compiler.check.wording import count, where
from andor_compiler.graph.algebra import ONE
from andor_compiler.graph.expressions import Expr, Var
from andor_compiler.graph.nodes import Loss, Output
from andor_compiler.syntax import tree
from andor_compiler.syntax.report import Abandon, each


def declared_outputs(unit: Unit) -> list[Cells]:
    return [symbol.meaning for symbol in unit.symbols.values() if isinstance(symbol.meaning, Cells)]


def _bind(site: Site, name: str, space: Space) -> tuple[Site, tuple[str, ...]]:
    variables = site.frame.declare(site.frame.unique(name), space)
    value = assemble(space, (Var(name=variable.name) for variable in variables))
    return site.binding(name, value).ranging(variables), tuple(variable.name for variable in variables)


def _loss(site: Site, loss: tree.Loss) -> Loss:
    cells = names.output(site, loss.output)
    # A record axis may have one index, or one for each field.
    axes = cells.axes if len(loss.indices) == len(cells.axes) else ranges(*cells.axes)
    if len(loss.indices) != len(axes):
        message = f"`{cells.name}` takes {count(len(axes), 'index', 'indices')}, but has {len(loss.indices)} here"
        raise site.abandon(loss.output.place, message, "name one index for each axis: `loss y[t] = …`")
    indices: tuple[str, ...] = ()
    for name, axis in zip(site.unit.distinct(loss.indices), axes, strict=True):
        site, fields = _bind(site, name, axis)
        indices += fields
    inner, guess = _bind(site, "guess", cells.space)
    inner, truth = _bind(inner, "truth", cells.space)
    options = by_name(site, loss.options, ("missed", "extra"))

    def lower(part: tuple[Site, tree.Term | None]) -> Expr:
        site, term = part
        return scalar(site, evaluate(site, term), term.place).expr if term else ONE

    parts = (inner, loss.value), (site, options.get("missed")), (site, options.get("extra"))
    value, missed, extra = each(lower, parts)
    return Loss(indices=indices, guess=guess, truth=truth, value=value, missed=missed, extra=extra, place=loss.place)


def lower_outputs(unit: Unit, losses: Sequence[tree.Loss]) -> tuple[Output, ...]:
    lowered: dict[str, Loss] = {}
    for loss in losses:
        unit.budget.begin(loss.place)
        with suppress(Abandon):
            result = _loss(Site(unit, Context.LOSS), loss)
            first = lowered.setdefault(loss.output.text, result)
            if first is not result:
                message = f"`{loss.output.text}` already has a loss, {where(first.place, loss.place)}"
                unit.report.add(loss.output.place, message, "add the two in one expression")
    return tuple(
        Output(
            name=cells.name,
            axes=ranges(*cells.axes),
            fields=ranges(cells.space),
            record=isinstance(cells.space, Product),
            variables=() if cells.name in unit.written else field_names(cells.name, cells.space),
            loss=lowered.get(cells.name),
            place=unit.symbols[cells.name].name.place,
        )
        for cells in declared_outputs(unit)
    )
