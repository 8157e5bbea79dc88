"""The cells of a CSV file: its delimiter and header, its numbers, and text that no spreadsheet may run."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from andor.formats.text import brief
from andor_runtime.errors import DataError

type Record = tuple[int, list[str]]  # The number of its first line, and its cells.

_DELIMITERS = "\t;|,"  # Of those that fit as well, the first is least likely to be part of a cell.
_SAMPLE = 50
_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[-+]?[0-9]{1,3}([.,'\s][0-9]{3})+([.,][0-9]*)?")
_SURE_POINT = re.compile(r"\b0\.[0-9]|[0-9]\.([0-9]{1,2}|[0-9]{4,})(;|$)")
# A spreadsheet that is set to another delimiter starts a cell after any of these characters.
_START, _FORMULA = r"(^|[,;\t\r\n])", r"""(?=['"]*[-=+@－＝＋＠])"""
_UNSAFE, _ESCAPED = re.compile(_START + _FORMULA), re.compile(f"{_START}'{_FORMULA}")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def escaped(text: str) -> str:
    """An apostrophe goes before what would start a formula. A plain number, such as -100, is none."""
    return text if is_number(text) else _UNSAFE.sub(r"\1'", text.strip())


def text_of(cell: str) -> str:
    return _ESCAPED.sub(r"\1", cell.strip()) if "'" in cell else cell.strip()


def written(rows: Iterable[Iterable[str]], delimiter: str) -> str:
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return file.getvalue()


def are_plain(lines: Sequence[str]) -> bool:
    """Whether each line is one record, whose quotes follow their delimiters directly."""
    return not any('"' in line and (line.count('"') % 2 or ' "' in line) for line in lines)


def records(lines: Sequence[str], delimiter: str, name: str, first: int, is_last: bool = True) -> Iterator[Record]:
    """Those that are not empty. Unless these lines are the last, one that is still open comes with no cells."""
    if delimiter == "\t":  # Few who write tabs use quotes, so a lone one is a token.
        lines = [_quoted(line) if line.count('"') % 2 else line for line in lines]
    # A quote that is never closed takes in the extra line at the end.
    source = chain((f"{line}\n" for line in lines), ["\n"])
    reader, done = csv.reader(source, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            if cells and reader.line_num > len(lines):
                if is_last:
                    raise csv.Error("it is still open at the end of the file")
                yield first + done, []
            elif "".join(cells).strip():
                yield first + done, cells
            done = reader.line_num
    except csv.Error as error:
        raise DataError(f"{name}:{first + done}: a quoted cell has no end: {error}") from None


def _quoted(line: str) -> str:
    return written([line.split("\t")], "\t").removesuffix("\n")


@dataclass(frozen=True)
class Head:
    """The first row that is not a title. The next record starts on line `end`, if there is one."""

    delimiter: str
    line: int
    cells: list[str]
    end: int | None

    @staticmethod
    def of(lines: Sequence[str], name: str, first: int, delimiter: str | None) -> Head | None:
        """The delimiter is the one that gives the most rows one number of cells."""
        sample = lines[: 20 * _SAMPLE]

        def split(by: str) -> tuple[int, int, list[Record]]:
            try:
                rows = [row for row in islice(records(sample, by, name, first, False), _SAMPLE) if row[1]]
            except DataError:
                rows = []
            widths = Counter(len(cells) for _, cells in reversed(rows))
            width, count = widths.most_common(1)[0] if rows else (1, 0)
            return (count if width > 1 else 0), width, rows

        by = delimiter or max(",", *_DELIMITERS, key=lambda it: (split(it)[0], split(it)[0] and -_DELIMITERS.index(it)))
        _, width, rows = split(by)
        filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
        fullest = min(width, max(filled, default=0))
        at = next((k for k, count in enumerate(filled) if 2 * count > fullest), None)
        if at is None:
            return None
        return Head(by, rows[at][0], list(map(text_of, rows[at][1])), rows[at + 1][0] if at + 1 < len(rows) else None)


class Numbers:
    """Reads cells as numbers. A file has one decimal mark: the one that is given, or else the one that it uses."""

    def __init__(self, name: str, delimiter: str, mark: str | None) -> None:
        self._name, self._delimiter, self.mark = name, delimiter, mark

    def has_points(self, lines: Sequence[str]) -> bool:
        """Whether any point in these lines' numbers is surely a decimal one."""
        return self.mark == "." if self.mark else self._delimiter != ";" or any(map(_SURE_POINT.search, lines))

    def _find_mark(self, mark: str, cells: list[str], lines: Sequence[int], width: int) -> None:
        """Semicolons go with decimal commas, and other delimiters with points. The other mark must prove itself."""
        marked = [k for k, cell in enumerate(cells) if mark in cell and is_number(cell.strip())]
        is_usual = (mark == ",") == (self._delimiter == ";")
        if marked and not is_usual and all(_THOUSANDS.fullmatch(cells[k].strip()) for k in marked):
            raise DataError(
                f"{self._name}:{lines[marked[0] // width]}: the `{mark}` in {brief(cells[marked[0]])} may mark decimals"
                f" or thousands; give --decimal {mark} or save the numbers without separators of thousands"
            )
        self.mark = mark if marked else None

    def read(self, cells: list[str], lines: Sequence[int], names: Sequence[str]) -> NDArray[np.float64]:
        """The cells run along the rows, each of which has the columns with these names."""
        joined = "\0".join(cells)
        for mark in ",.":
            if self.mark is None and mark in joined:
                self._find_mark(mark, cells, lines, len(names))
        # Python would read `1_0` as ten; and beside decimal commas, a point separates thousands.
        changes = str.maketrans("_.,", "??.") if self.mark == "," else str.maketrans("_", "?")
        plain = joined.translate(changes).replace("−", "-").replace("'-inf", "-inf").split("\0") if cells else []
        try:
            return np.fromiter(map(float, plain), np.float64, len(plain)).reshape(len(lines), len(names))
        except ValueError:
            row, column = divmod(at := next(k for k, cell in enumerate(plain) if not _is_float(cell)), len(names))
        place = f"{self._name}:{lines[row]}: column `{names[column]}`"
        raise DataError(f"{place}: expected a number, not {self._fault(cells[at].strip())}")

    def _fault(self, cell: str) -> str:
        if not cell:
            return "an empty cell; fill it, or leave the column out with --ignore"
        if is_number(cell):
            return f"{brief(cell)}; elsewhere the decimal mark is `{self.mark}`"
        if _GROUPED.fullmatch(cell):
            return f"{brief(cell)}; save the numbers without separators of thousands"
        return f"{brief(cell)}; if the column is no input, name it with --label-key or --ignore"


def _is_float(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
