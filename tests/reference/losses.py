"""The cost of a guess against a truth, from a grammar's `loss` declarations."""

import itertools

from .domains import cells_of, filled, labels_of
from .errors import RuledOut, Unknown
from .evaluator import Local
from .parser import Loss
from .values import number

ONE = "literal", 1
DEFAULT = Loss([], ("binary", "!=", ("name", "guess"), ("name", "truth")), {})


class OutputLoss:
    """The loss of one output of one example. Values are in Python's form, and None is a cell not set."""

    def __init__(self, instance, name):
        self.instance = instance
        self.loss = instance.program.losses.get(name, DEFAULT)
        domain, axes = instance.output_domain(name), instance.output_axes(name)
        self.values = dict(zip(labels_of(domain), domain.values, strict=True))
        # The declaration may name a record axis as a whole, or each of its fields.
        whole = [instance.domain(node, {}) for node in instance.program.outputs[name].axes]
        named = whole if len(self.loss.indices) == len(whole) else axes
        rows = itertools.product(*(axis.values for axis in named))
        self.indices = dict(zip(cells_of(axes), rows, strict=True))
        self.known = {}

    def cell(self, index, guess, truth):
        key = index, guess, truth
        if key not in self.known:
            self.known[key] = 0.0 if guess is None and truth is None else self.evaluate(*key)
        return self.known[key]

    def evaluate(self, index, guess, truth):
        names, node = dict(zip(self.loss.indices, self.indices[index], strict=False)), self.loss.expression
        if guess is None:
            node = self.loss.options.get("missed", ONE)
        else:
            names["guess"] = self.values[guess]
        if truth is None:
            node = self.loss.options.get("extra", ONE)
        else:
            names["truth"] = self.values[truth]
        scope = {name: Local(value, False) for name, value in names.items()}
        return float(number(self.instance.value(node, scope)))

    def between(self, guess, truth):
        return sum(self.cell(index, guess.get(index), truth.get(index)) for index in {**guess, **truth})

    def against(self, guess, allowed):
        return sum(
            min(self.cell(index, guess.get(index), truth) for truth in truths) for index, truths in allowed.items()
        )


class Costs:
    """The `cost` statements of one example, against the values that an annotation allows."""

    def __init__(self, instance, allowed):
        self.instance = instance
        for name, cells in allowed.items():
            domain, axes = instance.output_domain(name), instance.output_axes(name)
            values = dict(zip(labels_of(domain), domain.values, strict=True))
            single = {index: values.get(*labels) for index, labels in cells.items() if len(labels) == 1}
            instance.truths[name] = filled(axes, [single.get(index) for index in cells_of(axes)])

    def of(self, derivation):
        return sum(map(self.evaluate, derivation.costs))

    def evaluate(self, cost):
        self.instance.read_outputs = cost.read_outputs
        try:
            return float(number(self.instance.value(cost.node, cost.scope)))
        except Unknown, RuledOut:
            return 0.0
