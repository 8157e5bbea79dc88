"""Which column of a CSV file holds what."""

from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

from andor.formats.cells import Head, is_number
from andor.formats.reader import Reader
from andor.formats.vectors import known_width
from andor_runtime.data.bindings import hint
from andor_runtime.signature import Data


def _folded(name: str) -> str:
    return normalize("NFC", name).strip().casefold()


class _Header:
    """Finds columns by name: as it is spelled or, failing that, in any letter case."""

    def __init__(self, reader: Reader, head: Head, data: Data) -> None:
        self._reader, self._line, self.is_row = reader, head.line, reader.settings.header is False
        cells = [cell for cell in head.cells if cell]
        # A label may be any text, but no header of numbers is plain enough to guess at.
        is_numeric = data.type != "features" and 2 * sum(map(is_number, cells)) >= len(cells)
        if reader.settings.header is None and is_numeric:
            raise reader.error(head.line, "the first row looks like data; give --no-header, or else --header")
        self.names = [str(k + 1) for k in range(len(head.cells))] if self.is_row else head.cells
        self._places: dict[str | tuple[str], list[int]] = {}
        for k, name in enumerate(self.names):
            self._places.setdefault(name, []).append(k)
            self._places.setdefault((_folded(name),), []).append(k)

    def find(self, name: str | None, needed: bool = True) -> int | None:
        if not name:
            return None
        found = self._places.get(name) or self._places.get((_folded(name),), [])
        if len(found) > 1:
            raise self._reader.error(self._line, f"{len(found)} columns are named `{name}`")
        if not found and needed:
            raise self._reader.error(self._line, f"the column `{name}` is missing{hint(name, self.names)}")
        return found[0] if found else None


@dataclass(frozen=True)
class Layout:
    """Columns by their numbers. The `inputs` are the `vector`, unless the grammar takes them as features. The first
    row of the file is on `line`, and the first row of data on `start`."""

    delimiter: str
    names: Sequence[str]
    line: int
    start: int | None
    inputs: Sequence[int]
    vector: Sequence[int]
    label: int | None
    query: int | None
    sequence: int | None
    weight: int | None

    @property
    def others(self) -> list[int]:
        return sorted(set(range(len(self.names))) - set(self.vector))

    @staticmethod
    def of(reader: Reader, head: Head, data: Data) -> Layout:
        """Inputs are found by the names that they had in training; with no such names, by their order."""
        settings, header, is_features = reader.settings, _Header(reader, head, data), data.type == "features"
        query = header.find(settings.query_key, reader.annotated) if settings.ranked else None
        sequence = header.find(settings.sequence_key)
        weight = header.find(settings.weight_key)
        taken = {query, sequence, weight, *(header.find(name, reader.is_new) for name in settings.ignore)}
        free = [k for k, name in enumerate(header.names) if name and k not in taken]
        key = "rank_key" if settings.ranked else "label_key"
        usual = "rank" if settings.ranked else reader.model.signature.outputs[0].name
        is_by_name = settings.names is not None and not header.is_row
        width = settings.columns or (None if is_features else known_width(reader.model, data))
        given = getattr(settings, key)
        if header.is_row and not reader.is_new and (len(free) == width or given not in header.names):
            given = None  # There is no label, or its name in training is of no use here.
        label = header.find(given, reader.annotated) if given else header.find(usual, needed=False)
        if label is None and not given and not is_by_name and free:
            label = free[-1] if (len(free) != width if width else reader.annotated or reader.training) else None
        if is_by_name:
            inputs = [k for name in settings.names or () if (k := header.find(name)) is not None]
        else:
            inputs = [k for k in free if k != label]
        if not inputs or len(inputs) != (width or len(inputs)) or (label is None and reader.annotated):
            raise reader.error(
                head.line,
                f"expected {width or 'some'} columns of inputs{' and a label' * reader.annotated}, but there are"
                f" {len(free)} in all (--delimiter names what is between them)",
            )
        if reader.training and not is_by_name:
            settings.columns = len(inputs)
            if not header.is_row:
                settings.names = [header.names[k] for k in inputs]
                for name in settings.names:  # No two may share a name.
                    header.find(name)
                setattr(settings, key, None if label is None else header.names[label])
        start, vector = head.line if header.is_row else head.end, [] if is_features else inputs
        return Layout(head.delimiter, header.names, head.line, start, inputs, vector, label, query, sequence, weight)
