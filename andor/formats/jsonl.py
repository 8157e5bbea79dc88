"""JSON Lines: one object for each example, with its inputs and outputs by name."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from andor.formats.dataset import Dataset, by_output
from andor.formats.text import UTF8, Source, name_of, read_lines
from andor_runtime.data.annotations import UNSET, Partial, bare
from andor_runtime.data.bindings import hint
from andor_runtime.errors import DataError
from andor_runtime.signature import Output, Signature

_LARGEST = sys.float_info.max  # JSON's integers have no limit.


def _brief(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}…"


def with_infinities(value: Any) -> Any:
    """JSON has no infinite number, so the string "-inf" stands for one."""
    return list(map(with_infinities, value)) if isinstance(value, list) else -inf if value == "-inf" else value


def _member(value: Any) -> Any:
    if isinstance(value, list | dict):
        raise DataError(f"expected a single value, not {_brief(value)}")
    return value


def _cell(value: Any, output: Output) -> Any:
    match value:
        case {"unset": True} if len(value) == 1 and output.is_set:
            return UNSET
        case {"any": [_, *_] as values} if len(value) == 1:
            cells = [_cell(one, output) for one in values]
            return {one for cell in cells for one in (cell if isinstance(cell, set) else [cell])}
        case dict():
            unset = ', {"unset": true}' * output.is_set
            raise DataError(f'expected a value, null{unset} or {{"any": [value, …]}}; not {_brief(value)}')
        case list() if output.record:
            return tuple(map(_member, value))
    return _member(value)


def _array(value: Any, output: Output, axes: int) -> Any:
    if not axes or value is None:
        return _cell(value, output)
    if not isinstance(value, list):
        raise DataError(f"expected a list, not {_brief(value)}")
    return [_array(part, output, axes - 1) for part in value]


def _annotation(value: Any, output: Output) -> Any:
    if value is None or not (output.is_set and output.ndim):
        return _array(value, output, output.ndim)
    is_partial = isinstance(value, dict) and list(value) == ["partial"]
    entries, form = value["partial"] if is_partial else value, f"[{'index, ' * output.ndim}value]"
    if not isinstance(entries, list):
        raise DataError(f'expected a list of {form}, or {{"partial": that list}}; not {_brief(value)}')
    cells: dict[Any, Any] = Partial() if is_partial else {}
    for entry in entries:
        if not isinstance(entry, list) or len(entry) != output.ndim + 1:
            raise DataError(f"expected {form}, not {_brief(entry)}")
        index = tuple(map(_member, entry[:-1])) if output.ndim > 1 else _member(entry[0])
        if index in cells:
            raise DataError(f"the cell {_brief(entry[:-1])} is listed twice")
        cells[index] = _cell(entry[-1], output)
    return cells


def _annotations(record: dict[str, Any], signature: Signature, annotated: bool) -> Any:
    missing = [output.name for output in signature.outputs if output.name not in record]
    others = record.keys() - {data.name for data in signature.inputs} - {output.name for output in signature.outputs}
    # A misspelt output must not pass for one that is unknown.
    if annotated and missing and (others or len(missing) == len(signature.outputs)):
        raise DataError(
            f"the output `{missing[0]}` is missing (write null if it is unknown){hint(missing[0], sorted(others))}"
        )
    annotations = {}
    for output in signature.outputs:
        try:
            annotations[output.name] = _annotation(record.get(output.name), output)
        except DataError as error:
            raise DataError(f"output `{output.name}`: {error}") from None
    return bare(annotations)


def _inputs(record: dict[str, Any], signature: Signature, has_infinities: bool) -> dict[str, Any]:
    inputs = {}
    for data in signature.inputs:
        if data.name in record:
            value = record[data.name]
            inputs[data.name] = with_infinities(value) if has_infinities and data.type == "real" else value
        elif not data.loss_only:
            raise DataError(f"the input `{data.name}` is missing{hint(data.name, record)}")
    return inputs


def _record(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise DataError(f"not JSON at column {error.colno}: {error.msg}; each line is one whole object") from None
    if not isinstance(record, dict):
        raise DataError(f"expected one JSON object on each line, not {_brief(record)}")
    return record


def _plain(value: Any, output: Output) -> Any:
    if value is UNSET:
        return {"unset": True}
    if isinstance(value, dict):
        return [[*index, cell] if output.ndim > 1 else [index, cell] for index, cell in value.items()]
    return value.tolist() if hasattr(value, "tolist") else value


@dataclass(frozen=True)
class JsonLines(Dataset):
    signature: Signature
    records: Sequence[dict[str, Any]]

    def _values(self, key: str, expected: str, is_valid: Callable[[Any], bool]) -> list[Any]:
        for i, record in enumerate(self.records):
            if key not in record:
                raise DataError(f"{self.place(i)}: the key `{key}` is missing{hint(key, record)}")
            if not is_valid(record[key]):
                raise DataError(f"{self.place(i)}: `{key}`: expected {expected}, not {_brief(record[key])}")
        return [record[key] for record in self.records]

    def numbers(self, key: str, least: float = -inf) -> list[float]:
        """The number that each line has under `key`, such as a rank or a sample weight."""
        expected = "a finite number" + f" of {least} or more" * (least > -inf)
        return self._values(key, expected, lambda it: type(it) in (int, float) and it >= least and abs(it) <= _LARGEST)

    def labels(self, key: str) -> list[str | int]:
        """The name that each line has under `key`, such as a query's."""
        return self._values(key, "a string or an integer", lambda it: type(it) in (str, int))

    def updated(self, results: Iterable[dict[str, Any]], with_inputs: bool = False) -> Iterator[str]:
        """A line for each result. It keeps the keys that the grammar does not name, such as an id."""
        dropped = set() if with_inputs else {data.name for data in self.signature.inputs}
        for record, result in zip(self.records, results, strict=True):
            kept = {key: value for key, value in record.items() if key not in dropped}
            yield json.dumps(kept | result, ensure_ascii=False) + "\n"

    def written(self, predictions: Iterable[Any], with_inputs: bool = False) -> Iterator[str]:
        named, outputs = (by_output(self.signature, prediction) for prediction in predictions), self.signature.outputs
        return self.updated(({it.name: _plain(values[it.name], it) for it in outputs} for values in named), with_inputs)


def read_jsonl(source: Source, signature: Signature, encoding: str = UTF8, annotated: bool = True) -> JsonLines:
    """Unless the file must be `annotated`, its lines may leave out the outputs."""
    name, numbers, X, Y, records = name_of(source), [], [], [], []
    for number, line in enumerate(read_lines(source, encoding), 1):
        if not line.strip():
            continue
        try:
            records.append(record := _record(line))
            X.append(_inputs(record, signature, '"-inf"' in line))
            Y.append(_annotations(record, signature, annotated))
        except (ValueError, RecursionError) as error:  # Python's limits on digits and on nesting raise these too.
            raise DataError(f"{name}:{number}: {error}") from None
        numbers.append(number)
    return JsonLines(name, numbers, X, Y, signature, records)
