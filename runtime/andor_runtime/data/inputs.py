"""Reads examples: checks each input, and packs it into one array for the whole batch."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.arrays import as_numbers, entry_text, normalised, unfit
from andor_runtime.data.bindings import Bindings, hint
from andor_runtime.data.features import FeatureReader, FeatureRows, is_sparse
from andor_runtime.data.lazy import Arrays, Lazy, Shelf
from andor_runtime.data.ragged import Ragged, Shape, starts_of
from andor_runtime.data.vocabulary import Vocabulary
from andor_runtime.errors import DataError
from andor_runtime.signature import Data, Signature

_BARE = (list, np.ndarray)  # Quicker to test for than a mapping.


@dataclass
class Column:
    """One input of every example. Example `i` has `shapes[i]`, and starts at `starts[i]` in `entries`: its
    numbers or, for features, the ends of its rows. If it has a `shelf`, its numbers are there instead."""

    data: Data
    shapes: list[Shape]
    starts: NDArray[np.int64]
    entries: NDArray[Any]
    features: FeatureRows | None = None
    shelf: Shelf | None = None

    def numbers(self, i: int) -> NDArray[Any]:
        """Of one example, flat."""
        if self.shelf:
            return self.shelf.example(i)[self.data.array].ravel()
        return self.entries[self.starts[i] : self.starts[i + 1]]

    def part(self, start: int, stop: int) -> Column:
        """Of these examples, with none on a shelf."""
        starts, rows = self.starts[start : stop + 1], self.features
        entries = self.entries[starts[0] : starts[-1] + (rows is not None)]
        if rows is not None:
            own = slice(entries[0], entries[-1])
            rows = FeatureRows(entries := entries - entries[0], rows.ids[own], rows.values[own])
        return Column(self.data, self.shapes[start:stop], starts - starts[0], entries, rows)


def as_batch(examples: object, what: str) -> Any:
    if isinstance(examples, (list, tuple, Lazy, Ragged)) or is_sparse(examples):
        return examples
    if hasattr(examples, "__array__") and (array := np.asarray(examples)).ndim:
        return examples if isinstance(examples, np.ma.MaskedArray) else array
    if isinstance(examples, Mapping | str | bytes) or not isinstance(examples, Iterable):
        raise DataError(f"{what} must be a sequence with one item for each example; put a single one in a list")
    return list(examples)


def length(batch: Any) -> int:
    return len(batch) if isinstance(batch, list) or not is_sparse(batch) else int(batch.shape[0])


def part_of(batch: Any, start: int, stop: int) -> Any:
    return (batch.tocsr() if is_sparse(batch) else list(batch) if isinstance(batch, Ragged) else batch)[start:stop]


def _by_input(examples: Any, wanted: Sequence[Data], declared: Sequence[Data], first: int = 0) -> list[Any]:
    """The values of each wanted input. Errors count the examples from `first`."""
    if len(wanted) == 1:
        only = wanted[0]
        if not isinstance(examples, list | tuple):
            if isinstance(examples, Ragged) or is_sparse(examples) or examples.dtype != object:
                return [examples]
            examples = list(examples)
        # With one input an example is the bare value. A dict is by name all the same, unless it is a row of features.
        by_name = bool(examples) and type(examples[0]) not in _BARE and isinstance(examples[0], Mapping)
        if by_name and only.type == "features" and only.ndim == 0:
            by_name = all(isinstance(x, Mapping) and not np.isscalar(x.get(only.name, 0)) for x in examples)
        if not by_name:
            return [examples]
    names = [data.name for data in declared]
    for i, example in enumerate(examples, first):
        if not isinstance(example, Mapping):
            if not wanted:
                continue
            raise DataError(f"example {i}: expected a dict with the inputs {', '.join(d.name for d in wanted)}")
        for name in example:
            if name not in names:
                raise DataError(f"example {i}: the grammar has no input {name!r}{hint(name, names)}")
        for data in wanted:
            if data.name not in example:
                raise DataError(f"example {i}: the input `{data.name}` is missing")
    return [[example[data.name] for example in examples] for data in wanted]


def _numbers(data: Data, values: Any, first: int = 0) -> Column:
    i = 0
    try:
        if type(values) is Ragged:
            shapes, starts, entries = values.shapes, values.starts, as_numbers(values.entries)
        elif isinstance(values, list | tuple):
            arrays = []
            for i, value in enumerate(values):  # noqa: B007
                arrays.append(as_numbers(value))
            shapes = [array.shape for array in arrays]
            starts = starts_of(shapes)
            entries = arrays[0].ravel() if len(arrays) == 1 else np.concatenate(arrays or [np.zeros(0)], axis=None)
        else:
            batch = as_numbers(values)
            shapes, entries = [batch.shape[1:]] * len(batch), batch.ravel()
            starts = np.arange(len(batch) + 1) * prod(batch.shape[1:])
        if problem := unfit(entries, data.type):
            at, expected = problem
            i = int(np.searchsorted(starts, at, side="right")) - 1
            raise DataError(entry_text(shapes[i], at - int(starts[i]), entries[at], expected))
    except DataError as error:
        raise DataError(f"example {first + i}, input `{data.name}`: {error}") from None
    return Column(data, shapes, starts, normalised(entries, data.type))


def _first_bad_row(rows: Any) -> int:
    def is_bad(count: int) -> bool:
        try:
            FeatureReader(Vocabulary(), None).add(part_of(rows, 0, count + 1), 1)
        except DataError:
            return True
        return False

    return bisect_left(range(length(rows) - 1), True, key=is_bad)


def _features(data: Data, values: Any, reader: FeatureReader) -> Column:
    shapes: list[Shape] = []
    try:
        if data.ndim == 0:  # Then the batch is itself a list of rows.
            reader.add(values, 1)
            shapes = [()] * length(values)
        else:
            for value in values:
                shapes.append(reader.add(value, data.ndim))
    except DataError as error:
        i = len(shapes) if data.ndim else _first_bad_row(values)
        raise DataError(f"example {i}, input `{data.name}`: {error}") from None
    rows = reader.finish()
    return Column(data, shapes, starts_of(shapes), rows.ends, rows)


def _can_wait(data: Data, signature: Signature) -> bool:
    """Features are bound to the weights all at once, and inputs that set a size or shape a graph are read early."""
    early = {size.of for size in signature.sizes if size.source in ("least", "most")}
    early.update(signature.field.reads if signature.field else ())
    return data.type != "features" and data.ndim > 0 and data.name not in early


def _scan(examples: Lazy, wanted: Sequence[Data], signature: Signature) -> list[Any]:
    """Loads each example once. Gives a column on a shelf for each input that can wait, and the others' values."""
    waiting = [data for data in wanted if _can_wait(data, signature)]

    def read(i: int, others: dict[int, list[Any]] | None = None) -> Arrays:
        arrays = {}
        for data, values in zip(wanted, _by_input([examples[i]], wanted, signature.inputs, i), strict=True):
            if data in waiting:
                column = _numbers(data, values, i)
                arrays[data.array] = column.entries.reshape(column.shapes[0])
            elif others is not None:
                others[data.array] += values
        return arrays

    shelf, found = Shelf(len(examples), examples.memory, read), {data.array: list[Any]() for data in wanted}
    for i in range(len(examples)):
        shelf.note(i, read(i, found))
    starts = np.zeros(len(examples) + 1, np.int64)
    return [
        Column(data, [own[data.array] for own in shelf.shapes], starts, np.zeros(0), shelf=shelf)
        if data in waiting
        else found[data.array]
        for data in wanted
    ]


def read_inputs(
    examples: Any, bindings: Bindings, grow: Iterable[str] = (), with_loss: bool = False
) -> tuple[list[Column], Bindings]:
    """The columns of a batch. The vocabularies named in `grow` take in the names that they lack."""
    declared = bindings.signature.inputs
    wanted = [data for data in declared if with_loss or not data.loss_only]
    columns = []
    is_lazy = not isinstance(examples, list) and isinstance(examples, Lazy)
    each = _scan(examples, wanted, bindings.signature) if is_lazy else _by_input(examples, wanted, declared)
    for data, values in zip(wanted, each, strict=True):
        if data.type != "features":
            columns.append(values if isinstance(values, Column) else _numbers(data, values))
            continue
        members = list(bindings.members_of(data.name)) if data.name in grow else None
        vocabulary = bindings.vocabulary(data.name) if members is None else Vocabulary(members)
        columns.append(_features(data, values, FeatureReader(vocabulary, members)))
        if members is not None:
            bindings = bindings.with_members(data.name, members)
    return columns, bindings
