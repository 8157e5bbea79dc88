"""A grammar's declarations with the sizes and the data of one example."""

import numpy as np

from .domains import Booleans, Members, filled, shape_of
from .errors import Unbound
from .evaluator import Evaluator
from .values import Affine, Member, Record, vector_of

ELEMENTS = {"real": float, "int": int, "bool": bool}
LARGEST_OFFSET = 32  # How far a size may exceed an axis that binds it, as `n` does `n - 1`.


def named_features(row, prefix=""):
    """The (name, value) pairs of a row, read as python-crfsuite reads them."""
    if not isinstance(row, dict):
        return [(prefix + name, 1.0) for name in row]
    pairs = []
    for key, value in row.items():
        if isinstance(value, str):
            pairs.append((f"{prefix}{key}:{value}", 1.0))
        elif isinstance(value, dict | list | set):
            pairs += named_features(value, f"{prefix}{key}:")
        else:
            pairs.append((prefix + key, float(value)))
    return pairs


def dense_features(rows, depth, vocabulary):
    if depth:
        return [dense_features(inner, depth - 1, vocabulary) for inner in rows]
    pairs = named_features(rows)
    return [sum(value for name, value in pairs if name == known) for known in vocabulary]


def constant(value):
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, tuple):
        return Record(tuple(map(constant, value)))
    return vector_of([constant(item) for item in value]) if isinstance(value, list) else value


def axis_length(data, depth):
    """None where an empty list hides the lengths of the axes below it."""
    if hasattr(data, "shape") and depth < len(data.shape):
        return data.shape[depth]
    if depth == 0:
        return len(data)
    return axis_length(data[0], depth - 1) if len(data) else None


class Instance(Evaluator):
    def __init__(self, program, given, example):
        self.program, self.given, self.example = program, given, example
        self.members = {name: Members(labels or given[name]) for name, labels in program.members.items()}
        self.sizes, self.known = {}, {}
        self.read_outputs = {}  # Filled only while the root rule's own statements run.
        self.truths = {}  # Filled only to evaluate `cost`.
        self.bind_sizes()

    def declared(self, name):
        if name in self.read_outputs:
            return self.read_outputs[name]
        if name not in self.known:
            self.known[name] = self.look_up(name)
        return self.known[name]

    def look_up(self, name):
        program = self.program
        if name in self.sizes:
            return self.sizes[name]
        if name in program.consts:
            return constant(self.given[name]) if name in self.given else self.value(program.consts[name], {})
        if name in program.const_arrays:
            return self.data(name, program.const_arrays[name], self.given[name])
        if name in program.inputs:
            return self.data(name, program.inputs[name], self.example[name])
        if name in program.domains:
            return self.domain(program.domains[name], {})
        if name in self.members:
            return self.members[name]
        if name in program.weights:
            axes = self.weight_axes(name)
            return filled(axes, [Affine(0, [((name, at), 1)]) for at in np.ndindex(shape_of(axes))])
        if name == "bool":
            return Booleans()
        if any(name in labels for labels in program.members.values() if labels):
            return self.member(name)
        raise Unbound(f"{name} has no value here", name=name)

    def member(self, label):
        found = {m for domain in self.members.values() for m in domain.values if m.label == label}
        if not found:
            raise ValueError(f"no domain has the member {label!r}")
        return found.pop() if len(found) == 1 else Member(label, None)

    def data(self, name, declaration, data):
        axes = self.axes(declaration.axes, {})
        if declaration.element == "features":
            data = dense_features(data, len(axes), self.given[name])
            axes.append(Members(self.given[name]))
        array = np.asarray(data, dtype=ELEMENTS.get(declaration.element, float))
        if array.shape != shape_of(axes) and not (array.size == 0 and 0 in shape_of(axes)):
            raise ValueError(f"{name} has the shape {array.shape}, not {shape_of(axes)}")
        return filled(axes, array.ravel().tolist())

    def weight_axes(self, name):
        return self.axes(self.program.weights[name].axes, {})

    def output_axes(self, name):
        return self.axes(self.program.outputs[name].axes, {})

    def output_domain(self, name):
        return self.domain(self.program.outputs[name].domain, {})

    def bind_sizes(self):
        supplied = {**self.given, **self.example}
        pending = [
            (node, axis_length(supplied[name], depth))
            for name, declaration in {**self.program.const_arrays, **self.program.inputs}.items()
            if name in supplied
            for depth, node in enumerate(self.fields_apart(declaration.axes))
        ]
        # A bare name says the most: an axis `n - 1` is empty for two values of `n`.
        for node, length in sorted(pending, key=lambda axis: (axis[1] is None, axis[0][0] != "name")):
            try:
                self.domain(node, {})
            except Unbound as error:
                self.solve(error.name, node, length or 0)

    def fields_apart(self, nodes):
        for node in nodes:
            meaning = self.program.domains.get(node[1], node) if node[0] == "name" else node
            if meaning[0] == "records":
                yield from self.fields_apart(field for _, field in meaning[1])
            else:
                yield node

    def solve(self, size, node, length):
        for guess in range(length + LARGEST_OFFSET):
            self.sizes[size], self.known = guess, {}
            if len(self.domain(node, {}).values) == length:
                return
        raise ValueError(f"no value of {size} gives an axis of length {length}")
