"""The files of the UAI inference competitions: models and evidence."""

from bisect import bisect_right
from decimal import Decimal
from itertools import accumulate
from math import inf, prod

import numpy as np
from numpy.typing import NDArray

from andor.formats.text import UTF8, Source, name_of, read_lines
from andor_runtime.errors import DataError
from andor_runtime.factorgraph import FactorGraph

_LARGEST_SIZE = 1 << 24  # Of a variable. Its values take memory even if no table in the file has them.
_LEAST_NORMAL = np.finfo(float).tiny


class _Tokens:
    """A file's words, which any white space separates. `#` starts a comment."""

    def __init__(self, source: Source, encoding: str) -> None:
        lines = [line.partition("#")[0].split() for line in read_lines(source, encoding)]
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
            raise self.error(self.at - 1, f"expected {what}, {span}, not {word!r}")
        return int(word)

    def finish(self) -> None:
        if self.at < len(self.words):
            raise self.error(self.at, f"expected the end of the file, not {self.words[self.at]!r}")

    def logs(self, first: int) -> NDArray[np.float64]:
        """Of all the numbers from a position on."""
        words = self.words[first:]
        try:
            numbers = np.array(words, np.float64)
        except ValueError:
            numbers = np.array([_number(word) for word in words])
        with np.errstate(all="ignore"):
            logs = np.log(numbers)
        for k in np.flatnonzero(~((numbers >= _LEAST_NORMAL) & (numbers < inf))).tolist():
            if words[k].strip("0.+-") or numbers[k]:  # It is beyond the range of a double, unless it is no potential.
                exact = Decimal(words[k]) if numbers[k] >= 0 else Decimal("NaN")
                if not (exact.is_finite() and exact >= 0):
                    raise self.error(first + k, f"expected a potential, a finite number of 0 or more, not {words[k]!r}")
                logs[k] = float(exact.ln())
        return logs


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan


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


def read_uai(path: Source, evidence: Source | None = None, encoding: str = UTF8) -> FactorGraph:
    """A `MARKOV` or `BAYES` model, with the evidence in another file if there is one. Either may be gzipped."""
    tokens = _Tokens(path, encoding)
    if (kind := tokens.words[tokens.skip(1, "its header")]).upper() not in ("MARKOV", "BAYES"):
        raise tokens.error(0, f"expected MARKOV or BAYES, not {kind!r}")
    count = tokens.integer("the number of variables")
    sizes = [tokens.integer(f"the number of values of variable {v}", 1, _LARGEST_SIZE) for v in range(count)]
    scopes = []
    for f in range(tokens.integer("the number of factors")):
        what = f"a variable of factor {f}"
        scopes.append(
            [tokens.integer(what, 0, count - 1) for _ in range(tokens.integer(f"the size of factor {f}", 0, 64))]
        )
    first, starts = tokens.at, []
    for f, scope in enumerate(scopes):
        length = prod(sizes[v] for v in scope)
        tokens.integer(f"the number of entries of table {f}", length, length)
        starts.append((tokens.skip(length, f"table {f}") - first, length))
    tokens.finish()
    logs = tokens.logs(first)
    tables = (
        logs[at : at + n].reshape([sizes[v] for v in scope]) for scope, (at, n) in zip(scopes, starts, strict=True)
    )
    observed = None if evidence is None else _evidence(_Tokens(evidence, encoding), sizes)
    return FactorGraph(sizes, zip(scopes, tables, strict=True), observed)
