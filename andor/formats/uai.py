"""The files of the UAI inference competitions: models and evidence."""

from bisect import bisect_right
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate
from math import inf, prod

import numpy as np
from numpy.typing import NDArray

from andor.formats.labels import finite
from andor.formats.text import UTF8, Source, brief, name_of, read_lines
from andor_runtime.errors import DataError
from andor_runtime.factorgraph import FactorGraph

_MOST_IMPLIED = 1 << 24  # Values of variables, or entries of sparse tables: they take memory, but no room in the file.
_LEAST_NORMAL = np.finfo(float).tiny


class _Tokens:
    """A file's words, which any white space separates. `#` starts a comment, and so does `c` at the start of a line."""

    def __init__(self, source: Source, encoding: str) -> None:
        split = (line.partition("#")[0].split() for line in read_lines(source, encoding))
        lines = [words if words and words[0].lower() != "c" else [] for words in split]
        self.words, self.at = [word for line in lines for word in line], 0
        self._name, self._ends = name_of(source), list(accumulate(map(len, lines)))

    def error(self, at: int, message: str) -> DataError:
        return DataError(f"{self._name}:{bisect_right(self._ends, min(at, len(self.words) - 1)) + 1}: {message}")

    def skip(self, count: int, what: str) -> int:
        if self.at + count > len(self.words):
            raise self.error(self.at + count, f"the file ends before {what} is complete")
        self.at += count
        return self.at - count

    def integer(self, what: str, least: int = 0, most: float = inf) -> int:
        word = self.words[self.skip(1, what)]
        if not (word.isascii() and word.isdigit() and len(word) < 20 and least <= int(word) <= most):
            span = f"{least} or more" if most == inf else f"{least}" if least == most else f"from {least} to {most}"
            raise self.error(self.at - 1, f"expected {what}, {span}, not {brief(word)}")
        return int(word)

    def finish(self) -> None:
        if self.at < len(self.words):
            raise self.error(self.at, f"expected the end of the file, not {brief(self.words[self.at])}")

    def logs(self, places: NDArray[np.int64]) -> NDArray[np.float64]:
        """Of the potentials at these positions."""
        places, entries = np.unique(places, return_inverse=True)  # A sparse table's default is read once.
        words = np.array(self.words, object)[places]
        try:
            numbers = np.fromiter((float(word.replace("_", "?")) for word in words), np.float64)  # `1_0` is not ten.
        except ValueError:
            numbers = np.array([finite(word) for word in words], np.float64)
        with np.errstate(all="ignore"):
            logs = np.log(numbers)
        for k in np.flatnonzero(~((numbers >= _LEAST_NORMAL) & (numbers < inf))).tolist():
            if words[k].strip("0.+-") or numbers[k]:  # It is beyond the range of a double, unless it is no potential.
                logs[k] = self._exact_log(int(places[k]))
        return logs[entries]

    def _exact_log(self, at: int) -> float:
        with suppress(ArithmeticError):
            if (exact := Decimal(self.words[at].replace("_", "?"))).is_finite() and exact >= 0:
                return float(exact.ln())
        raise self.error(
            at, f"expected a potential, a finite number of 0 or more such as 0.5, not {brief(self.words[at])}"
        )


def _dense_table(tokens: _Tokens, shape: list[int], what: str) -> NDArray[np.int64]:
    """The position in the file of each entry."""
    length = prod(shape)
    tokens.integer(f"the number of entries of {what}", length, length)
    return np.arange(tokens.skip(length, what), tokens.at)


def _sparse_table(tokens: _Tokens, shape: list[int], what: str) -> NDArray[np.int64]:
    """The same, for a default and then the entries that differ from it, each after the values of its variables."""
    places = np.full(shape, tokens.skip(1, what))
    for _ in range(tokens.integer(f"the number of entries of {what}", 0, places.size)):
        index = tuple(tokens.integer(f"a value in {what}", 0, size - 1) for size in shape)
        places[index] = tokens.skip(1, what)
    return places.ravel()


def _evidence(tokens: _Tokens, sizes: list[int]) -> dict[int, int]:
    found: dict[int, int] = {}
    if not tokens.words:
        return found
    if len(tokens.words) % 2 == 0:  # Before 2014, the number of cases came first.
        tokens.integer("the number of cases (or else a variable lacks its value)", 1, 1)
    for _ in range(tokens.integer("the number of observed variables")):
        variable = tokens.integer("an observed variable", 0, len(sizes) - 1)
        value = tokens.integer(f"a value of variable {variable}", 0, sizes[variable] - 1)
        if found.setdefault(variable, value) != value:
            raise tokens.error(tokens.at - 1, f"variable {variable} is observed as both {found[variable]} and {value}")
    tokens.finish()
    return found


def _scope(tokens: _Tokens, factor: int, variables: int) -> list[int]:
    size = tokens.integer(f"the size of factor {factor}", 0, 64)
    return [tokens.integer(f"a variable of factor {factor}", 0, variables - 1) for _ in range(size)]


def read_uai(path: Source, evidence: Source | None = None, encoding: str = UTF8) -> FactorGraph:
    """A `MARKOV` or `BAYES` model, dense or sparse, with the evidence in another file if there is one. Either may be
    gzipped."""
    tokens = _Tokens(path, encoding)
    kind = tokens.words[tokens.skip(1, "its header")]
    if kind.upper().removeprefix("SPARSE") not in ("MARKOV", "BAYES"):
        raise tokens.error(0, f"expected MARKOV or BAYES, not {brief(kind)}; a title needs `#` or `c` before it")
    is_sparse, count = kind.upper().startswith("SPARSE"), tokens.integer("the number of variables")
    sizes = [tokens.integer(f"the number of values of variable {v}", 1) for v in range(count)]
    if sum(sizes) > _MOST_IMPLIED + len(tokens.words):
        raise tokens.error(2, f"the variables have {sum(sizes):,} values in all, and the limit is {_MOST_IMPLIED:,}")
    scopes = [_scope(tokens, f, count) for f in range(tokens.integer("the number of factors"))]
    shapes = [[sizes[v] for v in scope] for scope in scopes]
    if is_sparse and sum(map(prod, shapes)) > _MOST_IMPLIED + len(tokens.words):
        raise tokens.error(tokens.at - 1, f"written out, the tables would have over {_MOST_IMPLIED:,} entries")
    table = _sparse_table if is_sparse else _dense_table
    places = [table(tokens, shape, f"table {f}") for f, shape in enumerate(shapes)]
    tokens.finish()
    entries = tokens.logs(np.concatenate([np.zeros(0, np.int64), *places]))
    logs = np.split(entries, np.cumsum([*map(len, places)], dtype=int))[:-1]
    observed = None if evidence is None else _evidence(_Tokens(evidence, encoding), sizes)
    return FactorGraph(sizes, zip(scopes, map(np.reshape, logs, shapes, strict=True), strict=True), observed)
