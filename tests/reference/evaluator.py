"""Evaluates expressions. A scope maps each local name to a `Local` or an `Alias`."""

from collections import namedtuple

from .arithmetic import binary, builtin
from .domains import Axis, Members, Range, Records, flat_axes
from .errors import Fault, RuledOut, Unknown
from .values import Array, Record, integer, number, scalars, vector_of

# `chosen` marks what rules a derivation out, and is no fault, when it leads out of range.
Local = namedtuple("Local", "value chosen")
# A `let`, or an argument of a `def`: substituted where it is used.
Alias = namedtuple("Alias", "node scope")


def spoiled(fault):
    """Stands for a name that a fault left without a value."""
    return Alias(("fault", str(fault)), {})


def known(value):
    if value is None:
        raise Unknown
    return value


def attempt_all(action, items):
    """Maps `action` over `items`, holding a fault back in case a later item rules the derivation out."""
    results, fault = [], None
    for item in items:
        try:
            results.append(action(item))
        except Fault as error:
            fault = fault or error
    if fault:
        raise fault
    return results


class Evaluator:
    """Subclasses supply `program`, `truths`, `declared(name)` and `member(label)`."""

    def value(self, node, scope):
        match node:
            case "name", name:
                entry = scope.get(name)
                if entry is None:
                    return self.declared(name)
                return entry.value if isinstance(entry, Local) else self.value(*entry)
            case "literal", value:
                return value
            case "binary", symbol, left, right:
                return binary(symbol, *self.values([left, right], scope))
            case "field", ("name", "truth"), name if name in self.truths:
                return known(self.truths[name])
            case "index", base, indices:
                return known(self.element(self.value(base, scope), indices, scope))
            case "field", base, name:
                return self.field(self.value(base, scope), name)
            case "choose", condition, first, second:
                return self.value(first if self.holds(condition, scope) else second, scope)
            case "and", left, right:
                first = self.value(left, scope)
                return self.value(right, scope) if number(first) else first
            case "or", left, right:
                first = self.value(left, scope)
                return first if number(first) else self.value(right, scope)
            case "not", operand:
                return not self.holds(operand, scope)
            case "apply", name, _ if name in self.program.definitions:
                return self.value(*self.substituted(node, scope))
            case "apply", name, arguments:
                return builtin(name, self.values(arguments, scope))
            case "record", items:
                return Record(tuple(self.values(items, scope)))
            case "vector", items:
                return vector_of(self.values(items, scope))
            case "string", label:
                return self.member(label)
            case "range", low, high:
                return Range(*map(integer, self.values([low, high], scope)))
            case "records", fields:
                return Records({name: self.domain(field, scope) for name, field in fields})
            case "fault", message:
                raise Fault(message)
        raise ValueError(f"unknown expression {node}")

    def values(self, nodes, scope):
        return attempt_all(lambda node: self.value(node, scope), nodes)

    def holds(self, node, scope):
        return bool(number(self.value(node, scope)))

    def domain(self, node, scope):
        """What `node` means as a domain or an axis."""
        value = self.value(node, scope)
        if isinstance(value, Axis | Records):
            return value
        if isinstance(value, Array):  # The name of a `features` input stands for its vocabulary.
            return value.axes[-1]
        return Range(0, integer(value))

    def axes(self, nodes, scope):
        return flat_axes(self.domain(node, scope) for node in nodes)

    def field(self, owner, name):
        if isinstance(owner, Members):
            return owner.values[owner.labels.index(name)]
        return owner.values[owner.names.index(name)]

    def element(self, array, nodes, scope):
        if isinstance(array, Record):
            array = vector_of(list(array.values))
        axes = array.axes or [Range(0, length) for length in array.cells.shape]
        key = self.locate(axes, nodes, scope)
        cells = array.cells[key]
        windows = [Range(0, part.stop - part.start) for part in key if isinstance(part, slice)]
        remaining = windows + axes[len(key) :]
        return Array(cells, remaining) if remaining else cells

    def locate(self, axes, nodes, scope):
        """The 0-based position or slice that the indices select on each axis that they reach."""
        unused = list(axes)

        def positions(node):
            try:
                indices = scalars(self.value(node, scope))
            except Fault:
                unused.pop(0)
                raise
            found = [self.position(unused.pop(0), index) for index in indices]
            if None not in found:
                return found
            if self.is_chosen(node, scope) and not self.is_data(node, scope):
                raise RuledOut
            raise Fault(f"the index {node} is out of range")

        return tuple(position for found in attempt_all(positions, nodes) for position in found)

    def position(self, axis, index):
        if not isinstance(index, Range):
            return axis.position(index)
        inside = [axis.position(value) for value in index.values]
        if None in inside:
            return None
        return slice(inside[0], inside[-1] + 1) if inside else slice(0, 0)

    def substituted(self, node, scope):
        """The expression, and its scope, after replacing any `let` or `def` at its top."""
        match node:
            case "name", name if isinstance(scope.get(name), Alias):
                return self.substituted(*scope[name])
            case "apply", name, arguments if name in self.program.definitions:
                parameters, body = self.program.definitions[name]
                inner = {p: Alias(a, scope) for p, a in zip(parameters, arguments, strict=True)}
                return self.substituted(body, inner)
        return node, scope

    def is_chosen(self, node, scope):
        """Whether the text of `node` mentions a `var`, a parameter, an output or a parameter's loop."""
        node, scope = self.substituted(node, scope)
        match node:
            case "name", name:
                return scope[name].chosen if name in scope else name in self.program.outputs
            case "records", fields:
                children = [field for _, field in fields]
            case _:
                children = [child for child in node if isinstance(child, tuple)]
                children += [child for group in node if isinstance(group, list) for child in group]
        return any(self.is_chosen(child, scope) for child in children)

    def is_data(self, node, scope):
        """Whether `node` is just a read of an input."""
        node, scope = self.substituted(node, scope)
        if node[0] == "index":
            return self.is_data(node[1], scope)
        return node[0] == "name" and node[1] not in scope and node[1] in self.program.inputs
