"""The reference's public face. An example, a prediction and an annotation are always dicts by name."""

import math

import numpy as np

from .annotations import UNSET, OutputForm, Partial
from .distribution import probabilities
from .domains import labels_of, shape_of
from .enumerator import Enumerator
from .instance import Instance
from .losses import Costs, OutputLoss
from .parser import Parser


class Grammar:
    def __init__(self, source, /, **given):
        self.program = Parser(source).parse()
        self.given = given

    def bind(self, example):
        return Instance(self.program, self.given, example)

    def forms(self, example):
        instance = self.bind(example)
        return {name: OutputForm(instance, name) for name in self.program.outputs}

    def losses(self, example):
        instance = self.bind(example)
        return {name: OutputLoss(instance, name) for name in self.program.outputs}

    def weight_shapes(self, example):
        instance = self.bind(example)
        return {name: shape_of(instance.weight_axes(name)) for name in self.program.weights}

    def random_weights(self, example, rng, forbidden=0.0):
        """Normal draws, folded inside `min` and `max`. About `forbidden` of the unbounded ones are -inf."""
        instance, weights = self.bind(example), {}
        for name, shape in self.weight_shapes(example).items():
            options = self.program.weights[name].options
            low, high = (instance.value(options[k], {}) if k in options else None for k in ("min", "max"))
            draws = rng.normal(size=shape)
            if low is not None:
                draws = low + (abs(draws) if high is None else abs(draws) % 1 * (high - low))
            elif high is not None:
                draws = high - abs(draws)
            else:
                draws = np.where(rng.random(shape) < forbidden, -np.inf, draws)
            weights[name] = np.asarray(draws)
        return weights

    def derivations(self, example, weights, limit=math.inf):
        """Every derivation with a finite score. Raises `TooMany` after `limit` steps."""
        arrays = {name: np.asarray(weights[name], dtype=float) for name in self.program.weights}
        for name, shape in self.weight_shapes(example).items():
            if arrays[name].shape != shape:
                raise ValueError(f"{name} has the shape {arrays[name].shape}, not {shape}")
        return Enumerator(self.bind(example), arrays, limit).derivations()

    def marginals(self, example, derivations, temperature=1.0):
        """Probabilities, or at temperature 0 max-marginals: the output's axes, then its domain's."""
        masses, tables = probabilities(derivations, temperature), {}
        for name, form in self.forms(example).items():
            rows = {index: row for row, index in enumerate(form.indices)}
            columns = {label: column for column, label in enumerate(labels_of(form.domain))}
            table = np.full((len(rows), len(columns)), 0.0 if temperature else -np.inf)
            for derivation, mass in zip(derivations, masses, strict=True):
                for index, value in derivation.outputs[name].items():
                    at = rows[index], columns[value]
                    table[at] = table[at] + mass if temperature else max(table[at], derivation.score)
            tables[name] = table.reshape(shape_of(form.axes + form.domain.axes))
        return tables

    def expected_features(self, example, derivations, temperature=1.0):
        totals = {name: np.zeros(shape) for name, shape in self.weight_shapes(example).items()}
        for derivation, mass in zip(derivations, probabilities(derivations, temperature), strict=True):
            for (name, index), coefficient in derivation.features.items():
                totals[name][index] += mass * coefficient
        return totals

    def as_prediction(self, example, derivation, unset=UNSET):
        forms = self.forms(example)
        return {name: form.prediction(derivation.outputs[name], unset) for name, form in forms.items()}

    def allowed(self, example, annotation, unset, partial):
        forms = self.forms(example)
        return {name: form.allowed((annotation or {}).get(name), unset, partial) for name, form in forms.items()}

    def agreeing(self, example, derivations, annotation, unset=UNSET, partial=Partial):
        allowed = self.allowed(example, annotation, unset, partial)
        demands = [(name, *cell) for name, cells in allowed.items() for cell in cells.items()]
        return [
            derivation
            for derivation in derivations
            if all(derivation.outputs[name].get(index) in values for name, index, values in demands)
        ]

    def agrees(self, example, derivation, annotation, unset=UNSET, partial=Partial):
        return bool(self.agreeing(example, [derivation], annotation, unset, partial))

    def random_annotation(self, example, derivation, rng, unset=UNSET, partial=Partial):
        """An annotation that `derivation` agrees with. `rng` is a seed or a NumPy generator."""
        rng, forms = np.random.default_rng(rng), self.forms(example)
        return {name: forms[name].loosened(derivation.outputs[name], rng, unset, partial) for name in forms}

    def annotation_losses(self, example, derivations, annotation, unset=UNSET, partial=Partial):
        """The loss of each derivation against an annotation."""
        losses, allowed = self.losses(example), self.allowed(example, annotation, unset, partial)
        costs = Costs(self.bind(example), allowed)
        return np.array(
            [costs.of(d) + sum(losses[y].against(d.outputs[y], allowed[y]) for y in losses) for d in derivations],
            dtype=float,
        )

    def expected_loss(self, example, derivation, derivations, temperature=1.0):
        """The loss of guessing `derivation` when the truth is drawn from `derivations`."""
        losses = self.losses(example)
        return math.fsum(
            mass * loss.between(derivation.outputs[name], truth.outputs[name])
            for truth, mass in zip(derivations, probabilities(derivations, temperature), strict=True)
            for name, loss in losses.items()
        )

    def expected_losses(self, example, derivations, temperature=1.0):
        """`expected_loss` of each derivation, in linear time: the loss is a sum over cells."""
        masses, risks = probabilities(derivations, temperature), np.zeros(len(derivations))
        for name, loss in self.losses(example).items():
            for index in loss.indices:
                values, truths = [d.outputs[name].get(index) for d in derivations], {}
                for value, mass in zip(values, masses, strict=True):
                    truths[value] = truths.get(value, 0.0) + mass
                risk = {g: sum(mass * loss.cell(index, g, t) for t, mass in truths.items()) for g in truths}
                risks += [risk[value] for value in values]
        return risks
