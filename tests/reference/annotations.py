"""Converts between the cells of a derivation and the forms of outputs and annotations."""

import numpy as np

from .domains import Booleans, Range, Records, cells_of, labels_of, shape_of

UNSET = type("Unset", (), {"__repr__": lambda _: "UNSET"})()


class Partial(dict):
    """An annotation of a `set` output that leaves unknown the cells it omits."""


def plain(value):
    """A cell's value with any list or array of fields as a tuple."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value


def nested(items, shape):
    if not shape:
        return items[0]
    size = len(items) // max(shape[0], 1)
    return [nested(items[row * size : (row + 1) * size], shape[1:]) for row in range(shape[0])]


class OutputForm:
    """One output of one example."""

    def __init__(self, instance, name):
        self.axes, self.domain = instance.output_axes(name), instance.output_domain(name)
        self.indices = cells_of(self.axes)
        self.is_dict = bool(self.axes) and name in instance.program.set_outputs

    def key(self, index):
        return index[0] if len(index) == 1 else index

    def prediction(self, cells, unset):
        if not self.axes:
            return cells.get((), unset)
        if self.is_dict:
            return {self.key(index): cells[index] for index in self.indices if index in cells}
        kinds = {type(axis) for axis in self.domain.axes}
        dtype = int if kinds == {Range} else bool if kinds == {Booleans} else object
        fields = (len(self.domain.axes),) if isinstance(self.domain, Records) else ()
        array = np.array([cells[index] for index in self.indices], dtype=dtype)
        return array.reshape(shape_of(self.axes) + fields)

    def allowed(self, annotation, unset, partial):
        """For each cell that is not unknown, the set of its values, in which None means not set."""
        if annotation is None:
            return {}
        if self.is_dict:
            omitted = None if isinstance(annotation, partial) else unset
            entries = [annotation.get(self.key(index), omitted) for index in self.indices]
        else:
            entries = [self.entry(annotation, position) for position in np.ndindex(shape_of(self.axes))]
        return {
            index: {None if value is unset else plain(value) for value in self.options(entry)}
            for index, entry in zip(self.indices, entries, strict=True)
            if entry is not None
        }

    def options(self, entry):
        return entry if isinstance(entry, set | frozenset) else [entry]

    def entry(self, annotation, position):
        for step in position:
            annotation = None if annotation is None else annotation[step]
        return annotation

    def loosened(self, cells, rng, unset, partial):
        """A random annotation that `cells` agrees with."""
        if rng.random() < 0.1:
            return None
        rate, labels = rng.choice([0.0, 0.3, 0.7]), labels_of(self.domain)

        def loosen(value):
            if rng.random() >= rate:
                return value
            if value is unset or rng.random() < 0.5:
                return None
            return {value, labels[rng.integers(len(labels))]}

        entries = [loosen(cells.get(index, unset)) for index in self.indices]
        if not self.is_dict:
            return nested(entries, shape_of(self.axes))
        pairs = zip(self.indices, entries, strict=True)
        annotation = {self.key(index): entry for index, entry in pairs if entry is not unset}
        if rng.random() < 0.3:
            return partial({key: entry for key, entry in annotation.items() if entry is not None})
        return annotation
