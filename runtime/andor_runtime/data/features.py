"""Reads rows of named features into compressed sparse rows."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import repeat
from numbers import Real
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.arrays import as_numbers
from andor_runtime.data.bindings import as_member
from andor_runtime.data.vocabulary import Vocabulary, spell
from andor_runtime.errors import DataError

_MOST_WAITING = 10_000
_ROW = "a list of names, a dict, or a row of a sparse matrix"


def is_sparse(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # Slow to import, and no sparse matrix exists until it has been.
    return sparse is not None and bool(sparse.issparse(value))


def _pairs(row: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[Any, float]]:
    """A dict's names and values: a string value joins the name, and lists and dicts nest."""
    for key, value in row.items():
        name = f"{prefix}{key}" if prefix else key
        if isinstance(value, str):
            yield f"{name}:{value}", 1.0
        elif isinstance(value, Real | np.bool_):
            yield name, float(value)
        elif isinstance(value, Mapping):
            yield from _pairs(value, f"{name}:")
        elif isinstance(value, list | tuple | set | frozenset):
            yield from (
                (f"{name}:{item}", 1.0) for item in (sorted(value) if isinstance(value, set | frozenset) else value)
            )
        else:
            raise DataError(f"the feature {name!r} has the value {value!r}; expected a number or a string")


@dataclass
class FeatureRows:
    """Row `r` has the entries `ends[r]` to `ends[r + 1]`. With no `values`, each is 1. Unknown names have the id -1."""

    ends: NDArray[np.int64]
    ids: NDArray[np.int32]
    values: NDArray[np.float64]


class FeatureReader:
    """Collects the rows of one input. If it is given `members` to grow, new names join them and the vocabulary."""

    def __init__(self, vocabulary: Vocabulary, members: list[Any] | None) -> None:
        self._vocabulary, self.members = vocabulary, members
        self._columns: NDArray[np.int32] = np.zeros(0, np.int32)
        self._lengths: list[int] = []
        self._ids = bytearray()  # One block of memory, which goes back to the system when it is freed.
        self._values: list[tuple[int, NDArray[np.float64]]] = []  # Those that are not all 1, and where they start.
        self._names: list[Any] = []  # Those that wait to be looked up together.
        self._spelled: list[bytes] = []

    def _look_up(self, names: Sequence[Any], spelled: bytes) -> NDArray[np.int32]:
        ids = self._vocabulary.find(spelled, len(names), may_add=self.members is not None)
        if self.members is not None:
            greatest = np.maximum.accumulate(np.append(len(self.members) - 1, ids))
            self.members += [as_member(names[k]) for k in np.flatnonzero(np.diff(greatest)).tolist()]
        return ids

    def _flush(self) -> None:
        if self._names:
            self._ids += self._look_up(self._names, b"".join(self._spelled)).data
        self._names, self._spelled = [], []

    def add(self, value: Any, ndim: int) -> tuple[int, ...]:
        """Reads one example's rows, and gives their shape; it is cut short after an axis of length 0."""
        if ndim == 0:
            self._add_rows([value])
            return ()
        if ndim == 1 and is_sparse(value):
            return (self._add_matrix(value),)
        if isinstance(value, str | Mapping) or not isinstance(value, Sequence | np.ndarray):
            raise DataError(f"expected a list of rows, each {_ROW}; not {_brief(value)}")
        if ndim == 1:
            self._add_rows(value)
            return (len(value),)
        shapes = {self.add(part, ndim - 1) for part in value}
        if len(shapes) > 1:
            raise DataError(f"the rows are ragged: their numbers differ, {' and '.join(map(str, sorted(shapes)[:2]))}")
        return (len(value), *(shapes.pop() if shapes else ()))

    def _add_rows(self, rows: Any) -> None:
        if set(map(type, rows)) <= {list, tuple}:
            self._add_names(list(map(len, rows)), reduce(iadd, rows, []), None)  # Quicker than `chain`.
            return
        pairs: list[tuple[Any, float]] = []
        lengths = []
        for row in rows:
            before = len(pairs)
            if isinstance(row, Mapping):
                pairs += _pairs(row)
            elif is_sparse(row) and row.shape[:-1] in ((), (1,)):
                self._number_columns(row.shape[-1])
                entries = row.tocoo()
                pairs += zip(entries.col.tolist(), entries.data.tolist(), strict=True)
            elif isinstance(row, list | tuple | set | frozenset) or (
                isinstance(row, np.ndarray) and row.dtype.kind in "UO"
            ):
                pairs += zip(sorted(row, key=str) if isinstance(row, set | frozenset) else row, repeat(1.0))
            else:
                raise DataError(f"a row must be {_ROW}; not {_brief(row)}")
            lengths.append(len(pairs) - before)
        names, values = zip(*pairs, strict=True) if pairs else ((), ())
        self._add_names(lengths, names, np.array(values, np.float64))

    def _add_names(self, lengths: list[int], names: Sequence[Any], values: NDArray[np.float64] | None) -> None:
        self._note(lengths, values)
        self._spelled.append(spell(names))
        self._names += names
        if len(self._names) > _MOST_WAITING:
            self._flush()

    def _number_columns(self, columns: int) -> None:
        """A sparse matrix's features are named by their columns, and all of them join the vocabulary, in order."""
        if self.members is not None and columns > len(self._columns):
            self._flush()
            self._columns = self._look_up(range(columns), spell(range(columns)))

    def _add_matrix(self, matrix: Any) -> int:
        rows = matrix.tocsr()
        if len(rows.indices) and not 0 <= rows.indices.min() <= rows.indices.max() < rows.shape[1]:
            raise DataError(f"the sparse matrix has an entry outside its {rows.shape[1]} columns")
        lengths, values = np.diff(rows.indptr).tolist(), as_numbers(rows.data).astype(np.float64)
        if self.members is None:
            self._add_names(lengths, rows.indices.tolist(), values)
        else:
            self._number_columns(rows.shape[1])
            self._flush()
            self._note(lengths, values)
            self._ids += self._columns[rows.indices].data
        return int(rows.shape[0])

    def _note(self, lengths: list[int], values: NDArray[np.float64] | None) -> None:
        if values is not None and not np.isfinite(values).all():
            at = int(np.argmin(np.isfinite(values)))
            row = int(np.searchsorted(np.cumsum(lengths), at, side="right"))
            raise DataError(f"a feature in row {row} has the value {values[at]}; expected a finite number")
        self._lengths += lengths
        if values is not None and (values != 1).any():
            self._values.append((len(self._ids) // 4 + len(self._names), values))

    def finish(self) -> FeatureRows:
        self._flush()
        ends = np.zeros(len(self._lengths) + 1, np.int64)
        np.cumsum(self._lengths, out=ends[1:])
        ids = np.frombuffer(self._ids, np.int32)
        values = np.ones(len(ids) if self._values else 0)
        for start, part in self._values:
            values[start : start + len(part)] = part
        return FeatureRows(ends, ids, values)


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 40 else f"{type(value).__name__} {text[:30]}…"
