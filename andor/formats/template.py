"""Feature templates in the style of CRF++: `U01:%x[-1,0]/%x[0,0]`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from andor.formats.text import Source, name_of, read_lines
from andor_runtime.errors import DataError

_MACRO = re.compile(r"%x\[\s*([-+]?\d{1,9})\s*,\s*(\d{1,9})\s*\]")
_COMMENT = re.compile(r"(^|\s)#.*")

_Coded = tuple[NDArray[np.object_], NDArray[np.int64]]  # A column's distinct values, and which each token has.


def _coded(column: Sequence[str]) -> _Coded:
    numbers = {value: number for number, value in enumerate(dict.fromkeys(column))}
    return np.array(list(numbers), object), np.fromiter(map(numbers.__getitem__, column), np.int64, len(column))


@dataclass(frozen=True)
class _Pattern:
    """One line of a template. Each macro is an offset and a column, and has one of the `texts` on either side."""

    line: str
    place: str
    texts: Sequence[str]
    macros: Sequence[tuple[int, int]]

    def names(self, columns: Sequence[_Coded], tokens: NDArray[np.intp]) -> NDArray[np.object_]:
        """The feature of each of these tokens. Each distinct name is built once, and its tokens share it."""
        names, kinds = np.array(self.texts[:1], object), np.zeros(len(tokens), np.intp)
        for (offset, column), text in zip(self.macros, self.texts[1:], strict=True):
            values, codes = columns[column]
            pairs, kinds = np.unique(kinds * len(values) + codes[tokens + offset], return_inverse=True)
            names = names[pairs // len(values)] + values[pairs % len(values)] + np.array(text, object)
        return names[kinds]


def _pattern(line: str, place: str) -> _Pattern:
    if line.startswith("B"):
        raise DataError(f"{place}: only a bare `B` is accepted, as the grammar scores pairs of labels; not {line!r}")
    if not line.startswith("U"):
        raise DataError(f"{place}: expected a template such as `U01:%x[-1,0]`, not {line!r}")
    parts = _MACRO.split(line)
    if any("%" in text for text in parts[::3]):
        raise DataError(f"{place}: a macro is written `%x[offset,column]`, with columns from 0; not as in {line!r}")
    return _Pattern(line, place, parts[::3], list(zip(map(int, parts[1::3]), map(int, parts[2::3]), strict=True)))


class Template:
    """Makes each token's features from the columns of the tokens around it."""

    def __init__(self, lines: Iterable[str], name: str = "<template>") -> None:
        stripped = enumerate((_COMMENT.sub("", line).strip() for line in lines), 1)
        self._patterns = [_pattern(line, f"{name}:{number}") for number, line in stripped if line not in ("", "B")]
        if not self._patterns:
            raise DataError(f"{name}: there is no template such as `U01:%x[-1,0]`")

    @classmethod
    def read(cls, source: Source) -> Self:
        return cls(read_lines(source), name_of(source))

    @classmethod
    def default(cls, columns: int) -> Self:
        """A bias; and for each column, its values two tokens either way, and the two pairs that include this token."""
        windows = [(-2,), (-1,), (0,), (1,), (2,), (-1, 0), (0, 1)]
        macros = ["/".join(f"%x[{at},{column}]" for at in window) for column in range(columns) for window in windows]
        return cls(f"U{number:02}:{macro}" for number, macro in enumerate(["", *macros]))

    @property
    def lines(self) -> list[str]:
        """Enough to make the template again."""
        return [pattern.line for pattern in self._patterns]

    def features(self, columns: Sequence[Sequence[str]], lengths: Sequence[int]) -> list[list[list[str]]]:
        """The names of the features of each token of each sentence. Each column runs through all the sentences."""
        for pattern in self._patterns:
            if any(column >= len(columns) for _, column in pattern.macros):
                raise DataError(
                    f"{pattern.place}: `{pattern.line}` reads a column that the data lacks: the label aside,"
                    f" it has {len(columns)}, numbered from 0"
                )
        coded, ends = list(map(_coded, columns)), np.cumsum([0, *lengths])
        before = np.arange(ends[-1]) - np.repeat(ends[:-1], lengths)
        after = np.repeat(lengths, lengths) - 1 - before
        names = np.empty((ends[-1], len(self._patterns) + 2), object)
        present = np.ones(names.shape, bool)
        for k, pattern in enumerate(self._patterns):
            for offset, _ in pattern.macros:
                present[:, k] &= (-before <= offset) & (offset <= after)
            tokens = np.flatnonzero(present[:, k])
            names[tokens, k] = pattern.names(coded, tokens)
        names[:, -2], present[:, -2] = "BOS", before == 0
        names[:, -1], present[:, -1] = "EOS", after == 0
        flat = names[present].tolist()
        rows = [flat[start:stop] for start, stop in pairwise([0, *present.sum(1).cumsum().tolist()])]
        return [rows[start:stop] for start, stop in pairwise(ends.tolist())]
