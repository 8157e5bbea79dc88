"""Finite sets of values. Each has `values`, `axes`, and `admit`, which gives None for a value outside."""

import itertools

from .values import Member, Record, array_of, exported, integer, parts


class Axis:
    """A domain that is not a record."""

    @property
    def axes(self):
        return [self]

    def admit(self, value):
        position = self.position(value)
        return None if position is None else self.values[position]


class Range(Axis):
    def __init__(self, low, high):
        self.values = range(low, high)

    def position(self, value):
        value = integer(value)
        return value - self.values.start if value in self.values else None


class Booleans(Axis):
    values = (False, True)

    def position(self, value):
        return Range(0, 2).position(value)


class Members(Axis):
    def __init__(self, labels):
        self.labels = list(labels)
        self.values = [Member(label, position) for position, label in enumerate(self.labels)]

    def position(self, value):
        if isinstance(value, Member) and value.position is None:
            return self.labels.index(value.label)
        return Range(0, len(self.labels)).position(value)


class Records:
    def __init__(self, fields):
        self.names, self.fields = tuple(fields), list(fields.values())
        self.axes = flat_axes(self.fields)
        self.values = [Record(row, self.names) for row in itertools.product(*(field.values for field in self.fields))]

    def admit(self, value):
        row = tuple(field.admit(part) for field, part in zip(self.fields, parts(value), strict=True))
        return None if None in row else Record(row, self.names)


def flat_axes(domains):
    return [axis for domain in domains for axis in domain.axes]


def shape_of(axes):
    return tuple(len(axis.values) for axis in axes)


def labels_of(domain):
    return [exported(value) for value in domain.values]


def cells_of(axes):
    """The index of each cell as Python writes it, in row-major order."""
    return list(itertools.product(*map(labels_of, axes)))


def filled(axes, items):
    """The array over `axes` that holds `items`; with no axes, the one item."""
    return array_of(items, shape_of(axes), axes) if axes else items[0]
