"""Checks that the data determines every size, and finds the sizes that all examples share."""

from collections.abc import Iterable, Iterator

from andor_compiler.check.declarations import Declarations
from andor_compiler.check.values import Cells, extent, ranges
from andor_compiler.graph import nodes
from andor_compiler.graph.affine import Affine
from andor_compiler.graph.expressions import Expr, Size, walk
from andor_compiler.graph.nodes import Range, SizeSource
from andor_runtime.errors import Place


def _ends(axes: Iterable[Range]) -> list[Expr]:
    return [end for axis in axes for end in (axis.start, axis.stop)]


def _sizes(exprs: Iterable[Expr]) -> list[str]:
    return list(dict.fromkeys(node.name for expr in exprs for node in walk(expr) if isinstance(node, Size)))


def _solved(arrays: Iterable[nodes.Input | nodes.Constant]) -> set[str]:
    """The sizes that the length of one axis gives away."""
    forms = [Affine.of(extent(axis)).atoms for array in arrays for axis in array.axes]
    return {atoms[0].name for atoms in forms if len(atoms) == 1 and isinstance(atoms[0], Size)}


def _variable_ends(variables: Iterable[nodes.Variable]) -> list[Expr]:
    return _ends(part for variable in variables for part in (variable.range, *variable.axes))


def expressions(statement: nodes.Statement) -> list[Expr]:
    """The expressions of a statement, without those of the statements inside it."""
    match statement:
        case nodes.Score() | nodes.Cost():
            return [statement.value]
        case nodes.Require() | nodes.If():
            return [statement.condition]
        case nodes.Set() | nodes.Call():
            return list(statement.args)
        case nodes.Plate():
            return _ends([statement.range])
        case nodes.And():
            return _variable_ends(statement.variables)
    return []


def _needed_to_predict(declared: Declarations, rules: Iterable[nodes.Rule]) -> Iterator[tuple[Place, list[Expr]]]:
    for name, symbol in declared.unit.symbols.items():
        array = declared.weights.get(name) or declared.constants.get(name) or declared.inputs.get(name)
        if array and name not in declared.unit.loss_only:
            yield symbol.name.place, _ends(array.axes)
        elif isinstance(cells := symbol.meaning, Cells):
            yield symbol.name.place, _ends(ranges(*cells.axes, cells.space))
    for rule in rules:
        yield rule.place, _variable_ends(rule.parameters)
        for statement in nodes.descend(rule.body):
            if not isinstance(statement, nodes.Cost):
                yield statement.place, expressions(statement)


def check_sizes(declared: Declarations, rules: Iterable[nodes.Rule]) -> tuple[SizeSource, ...]:
    unit = declared.unit
    shared: set[str] = set()
    for name, array in (declared.weights | declared.constants).items():
        for size in _sizes(_ends(array.axes)):
            shared.add(size)
            if unit.sizes[size].source == "most":
                message = f"the shape of `{name}` uses the input `{size}`, which may differ between examples"
                unit.report.add(unit.symbols[name].name.place, message, f"make `{size}` a `const`")

    data: list[nodes.Input | nodes.Constant] = [*declared.inputs.values(), *declared.constants.values()]
    shapes = [name for name, size in unit.sizes.items() if size.source == "shape"]
    solved = _solved(data)
    if not any(symbol.failed for symbol in unit.symbols.values()) and not unit.unreadable:
        for name in shapes:
            if name not in solved:
                suggestion = f"give some input an axis whose length is `{name}`, or `a * {name} + b`"
                message = f"the size `{name}` cannot be found from the shapes of the data"
                unit.report.add(unit.symbols[name].name.place, message, suggestion)
        hidden = solved.intersection(shapes) - _solved(a for a in data if a.name not in unit.loss_only)
        for place, exprs in _needed_to_predict(declared, rules) if hidden else ():
            for name in sorted(hidden.intersection(_sizes(exprs))):
                hidden.remove(name)
                message = f"only a `loss_only` input gives the size `{name}`, so prediction could not know it"
                unit.report.add(place, message, f"use `{name}` only in a `loss` or a `cost`")
    return tuple(size.replace(shared=size.shared or name in shared) for name, size in unit.sizes.items())
