"""CoNLL columns: a line for each token, a blank line after each sentence, and the label last."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from andor.formats.template import Template
from andor.formats.text import UTF8, Source, name_of, read_lines
from andor_runtime.errors import DataError


@dataclass(frozen=True)
class Columns:
    """Each of `columns` runs through the whole file. Sentence `i` starts on line `lines[i]`, and has the tokens
    from `starts[i]` to `starts[i + 1]`."""

    name: str
    columns: Sequence[Sequence[str]]
    lines: Sequence[int]
    starts: Sequence[int]

    def features(self, template: Template, labelled: bool = True) -> list[list[list[str]]]:
        """If the file is `labelled`, the template may not read its last column."""
        lengths = [stop - start for start, stop in pairwise(self.starts)]
        return template.features(self.columns[:-1] if labelled else self.columns, lengths) if lengths else []

    def labels(self, unknown: Collection[str] = (), members: Iterable[Any] = ()) -> list[list[Any]]:
        """The last column, by sentence. A label in `unknown` is None; one that spells one of the `members`,
        which may be numbers, is that member."""
        meaning = {str(member): member for member in members} | dict.fromkeys(unknown)
        return [[meaning.get(label, label) for label in self.columns[-1][a:b]] for a, b in pairwise(self.starts)]

    def written(self, labels: Iterable[Iterable[object]]) -> Iterator[str]:
        """The text of each sentence, with these labels as one more column."""
        for (start, stop), own in zip(pairwise(self.starts), labels, strict=True):
            rows = zip(*(column[start:stop] for column in self.columns), map(str, own), strict=True)
            yield "\n".join(map(" ".join, rows)) + "\n\n"


def read_columns(source: Source, encoding: str = UTF8) -> Columns:
    name = name_of(source)
    rows: list[list[str]] = []
    numbers: list[int] = []
    for number, line in enumerate(read_lines(source, encoding), 1):
        # Only blanks and tabs separate columns: a token may hold any other kind of space.
        row = [field for field in line.replace("\t", " ").split(" ") if field]
        if row and row[0] != "-DOCSTART-" and not line.isspace():
            rows.append(row)
            numbers.append(number)
    widths = Counter(map(len, rows))
    if len(widths) > 1:
        usual = widths.most_common(1)[0][0]
        odd = next(k for k, row in enumerate(rows) if len(row) != usual)
        raise DataError(
            f"{name}:{numbers[odd]}: expected {usual} columns, as on most lines, but there are {len(rows[odd])}"
            f" in {' '.join(rows[odd])[:60]!r}"
        )
    starts = [k for k, (previous, number) in enumerate(pairwise([-1, *numbers])) if number != previous + 1]
    return Columns(name, list(zip(*rows, strict=True)), [numbers[k] for k in starts], [*starts, len(rows)])
