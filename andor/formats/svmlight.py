"""svmlight, LIBSVM and LETOR files: `label qid:3 1:0.5 7:2 # comment`."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from andor.extras import need
from andor.formats.dataset import Results
from andor.formats.labels import Labels, Rows, finite, runs
from andor.formats.reader import TextReader
from andor.formats.text import brief
from andor.formats.vectors import examples, known_width, row_input

_LABEL = re.compile(r"\s*((?![-+]?\w+:)\S+)?")
_KEY = re.compile(r"\b((?:qid|cost|sid|QID|COST|SID):\S+)")
_SEVERAL = re.compile(r"[-+.\d]+(,[-+.\d]+)+")
_HARMLESS, _LEAST_SHARE = 1 << 22, 0.01  # A dense matrix of more entries must have this share of them in the file.


class _Row(NamedTuple):
    label: str
    keys: str
    features: str
    comment: str

    @staticmethod
    def of(line: str) -> _Row | None:
        body, mark, comment = line.partition("#")
        if not body.strip():
            return None
        label = next(_LABEL.finditer(body))
        parts = _KEY.split(body[label.end() :])
        return _Row(label[1] or "", " ".join(parts[1::2]), "".join(parts[::2]).strip(), mark + comment)

    def value(self, key: str) -> str:
        return next((it[len(key) :] for it in self.keys.split() if it.lower().startswith(key)), "")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Vectors(Rows):
    rows: Sequence[_Row]

    def _written(self, results: Results) -> str:
        """To rank, the score takes the label's place, as SVM-rank's predictions are scores."""
        labels = self._spelled(results.predictions if results.scores is None else results.scores, banned=" \t#")
        return "".join(
            " ".join(filter(None, [label, row.keys, row.features * results.with_inputs, row.comment])) + "\n"
            for label, row in zip(labels, self.rows, strict=True)
        )


def _sparse(matrix: Any) -> Any:
    """Every column of a matrix gets weights, so one whose columns are mostly empty becomes rows of named features."""
    if matrix.shape[1] <= matrix.nnz:
        return matrix
    indices, values = matrix.indices.tolist(), matrix.data.tolist()
    return [dict(zip(indices[a:b], values[a:b], strict=True)) for a, b in pairwise(matrix.indptr.tolist())]


class SvmlightReader(TextReader):
    """scikit-learn reads the features. It would turn labels into floats and drop comments, so those are read here."""

    title, options = "svmlight", frozenset({"encoding", "unknown", "ranked", "zero_based"})

    def prepare(self) -> None:
        self._input, self._is_sequence = row_input(self)
        self._labels = Labels(self, self._is_sequence)
        self._load = need("sklearn.datasets", "sklearn").load_svmlight_file
        self._guesses_base = self.settings.zero_based is None and not self.is_new
        members = self.model.domains.get(self._labels.output.name, []) if self._labels.output else []
        self._spellings = {finite(str(member)): str(member) for member in reversed(members)}
        self._members = set(map(str, members))

    def whole(self, lines: list[str]) -> int:
        if not self._is_sequence:
            return len(lines)
        keyed = [(at, row.value("qid:")) for at, line in enumerate(lines) if (row := _Row.of(line))]
        return keyed[runs([key for _, key in keyed])[-2]][0] if keyed else 0

    def _matrix(self, rows: Sequence[_Row], numbers: Sequence[int]) -> Any:
        text = "".join(f"0 {row.features}\n" for row in rows)
        try:
            matrix = self._load(io.BytesIO(text.encode(errors="replace")), zero_based=True)[0]
            if np.isfinite(matrix.data).all() and "qid" not in text:
                return matrix
        except ValueError, OverflowError:
            pass
        if half := len(rows) // 2:  # The library does not say which line is at fault.
            self._matrix(rows[:half], numbers[:half])
            return self._matrix(rows[half:], numbers[half:])
        raise self.error(
            numbers[0],
            "expected a label, and then `index:value` with rising indices and finite values"
            f" such as 0.5; not {brief(rows[0].features)}",
        )

    def _dense(self, matrix: Any, numbers: Sequence[int]) -> Any:
        """A column that training never saw scores nothing, and so is dropped."""
        settings, has_zero = self.settings, np.flatnonzero(matrix.indices == 0)

        def line_of(entry: Any) -> int:
            return numbers[int(np.searchsorted(matrix.indptr, entry, "right")) - 1]

        if len(has_zero) and self._guesses_base:
            raise self.error(line_of(has_zero[0]), "indices count from 1; if here they count from 0, give --zero-based")
        if settings.zero_based is None:
            settings.zero_based = bool(len(has_zero)) and self.is_new
        skipped = int(not settings.zero_based)
        width = settings.columns or known_width(self.model, self._input)
        if not width:
            width = max(matrix.shape[1] - skipped, 1)
            if len(numbers) * width > max(_HARMLESS, matrix.nnz / _LEAST_SHARE):
                raise self.error(
                    line_of(matrix.indices.argmax()),
                    f"the index {matrix.shape[1] - 1} makes the rows too sparse to hold as `real` vectors; declare"
                    f" `input {self._input.name}: features`",
                )
        settings.columns = width
        matrix.resize(len(numbers), skipped + width)
        return matrix[:, skipped:].toarray()

    def _spelling(self, label: str, line: int) -> str:
        """`1`, `+1` and `1.0` are one label, spelled as the model has it, or else as it first appears."""
        if _SEVERAL.fullmatch(label):
            raise self.error(line, f"expected one label, not {brief(label)}; several need JSON Lines")
        number = None if label in self._members or label in self.settings.unknown else finite(label)
        return label if number is None or abs(number) > 2**53 else self._spellings.setdefault(number, label)

    def parse(self, lines: list[str], first: int) -> Vectors:
        found = {number: row for number, line in enumerate(lines, first) if (row := _Row.of(line))}
        rows, numbers = list(found.values()), list(found)
        queries, costs = ([row.value(key) if row.keys else "" for row in rows] for key in ("qid:", "cost:"))
        if "" in queries and (self._is_sequence or (self.settings.ranked and any(queries))):
            what = "sequence" if self._is_sequence else "query"
            raise self.error(numbers[queries.index("")], f"expected `qid:` after the label, to name the row's {what}")
        if self.annotated and (bare := next((number for number, row in found.items() if not row.label), None)):
            raise self.error(bare, "expected a label at the start of the line")
        starts = runs(queries) if self._is_sequence else range(len(rows) + 1)
        X = self._matrix(rows, numbers) if rows else []
        if rows:
            X = _sparse(X) if self._input.type == "features" else self._dense(X, numbers)
        spellings = dict[str, str]()
        for number, row in found.items():
            if not (row.features or row.keys) and finite(row.label) is None:
                raise self.error(number, f"expected features after {brief(row.label)}; a title needs `#` before it")
            if row.label not in spellings:
                spellings[row.label] = self._spelling(row.label, number)
        costs = [cost or "1" for cost in costs] if any(costs) else []
        return Vectors(
            X=examples(X, starts, self._is_sequence),
            groups=queries if self.settings.ranked and any(queries) and not self._is_sequence else None,
            sample_weight=self._labels.numbers(costs, numbers, starts, "cost", least=0) if costs else None,
            rows=rows,
            **self._labels.fields([spellings[row.label] for row in rows], numbers, starts),
        )
