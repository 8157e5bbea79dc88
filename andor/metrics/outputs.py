"""Scores predicted outputs against annotations: by cell, by example, by label and by chunk."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from andor.formats.dataset import by_output
from andor.metrics.counts import Matches, percent, rates
from andor_runtime.data.codec import UNSET, Partial
from andor_runtime.errors import DataError
from andor_runtime.model import Model
from andor_runtime.signature import Output

_CHUNK_LABEL = re.compile(r"([BIESLU])(?:-(.+))?")


def chunks(labels: Sequence[object]) -> set[tuple[str, int, int]]:
    """The type, start and stop of each chunk. As in conlleval, an `I` that continues no chunk starts one."""
    found: list[tuple[str, int, int]] = []
    open_type = None
    for at, label in enumerate(labels):
        if label == "O":
            open_type = None
            continue
        parsed = _CHUNK_LABEL.fullmatch(str(label))
        prefix, type_ = (parsed[1], parsed[2] or "") if parsed else ("S", str(label))
        start = found.pop()[1] if prefix in "IEL" and type_ == open_type else at
        found.append((type_, start, at + 1))
        open_type = type_ if prefix in "BI" else None
    return set(found)


def _marks_chunks(model: Model, output: Output) -> bool:
    """The model's labels decide, so that a stray one in the data cannot change what is reported."""
    if output.ndim != 1 or output.record or not output.domains[-1]:
        return False
    parsed = [_CHUNK_LABEL.fullmatch(str(label)) for label in model.domains.get(output.name, ()) if label != "O"]
    return all(parsed) and any(label and label[1] in "BI" for label in parsed)


def _allows(truth: Any, guess: Any) -> bool:
    if isinstance(truth, str | int):
        return bool(truth == guess)
    if isinstance(truth, set | frozenset):
        return any(_allows(value, guess) for value in truth)
    if isinstance(truth, list | tuple):
        return (
            isinstance(guess, list | tuple)
            and len(truth) == len(guess)
            and all(map(_allows, truth, guess, strict=True))
        )
    return truth is None or bool(truth == guess)


def _listed(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _pairs(truth: Any, guess: Any, axes: int) -> Iterator[tuple[Any, Any]]:
    """The annotated and the predicted value of each cell; of a `set` output, each that either side lists."""
    truth, guess = _listed(truth), _listed(guess)
    if not axes or truth is None:
        yield truth, guess
    elif isinstance(guess, Mapping):
        for index in {**truth, **guess}:
            yield from _pairs(
                truth.get(index, None if isinstance(truth, Partial) else UNSET), guess.get(index, UNSET), 0
            )
    elif not isinstance(truth, Sequence):
        raise DataError(f"expected a sequence of values, not {truth!r}")
    elif len(truth) != len(guess):
        raise DataError(f"expected {len(guess)} values along an axis, to match the inputs, but there are {len(truth)}")
    else:
        for pair in zip(truth, guess, strict=True):
            yield from _pairs(*pair, axes - 1)


class _Cells:
    """The counts of one output."""

    def __init__(self, model: Model, output: Output) -> None:
        self.output, self.cells, self.right, self.examples, self.whole = output, 0, 0, 0, 0
        self.labels, self.chunks = Matches(), Matches() if _marks_chunks(model, output) else None
        # The things whose precision and recall are the output's.
        self.found = self.chunks or (self.labels if output.is_set and output.ndim else None)

    def _add_chunks(self, matches: Matches, truth: Any, guess: Any) -> None:
        if isinstance(guess, Mapping):
            truth, guess = [truth.get(t, "O") for t in sorted(guess)], [guess[t] for t in sorted(guess)]
        if all(isinstance(wanted, str | int) for wanted in truth):  # Where a label is open, so are the chunks round it.
            matches.add(Counter(chunks(truth)), Counter(chunks(guess)))

    def add(self, truth: Any, guess: Any) -> bool | None:
        """Whether the example is right, or None if it is not annotated."""
        cells, right, labels, has_kinds = 0, 0, self.labels, not self.output.record
        for wanted, got in _pairs(truth, guess, self.output.ndim):
            if wanted is not None:
                is_right = _allows(wanted, got)
                cells, right, wanted = cells + 1, right + is_right, got if is_right else wanted
                if wanted is not UNSET:
                    labels.annotated[wanted if has_kinds and isinstance(wanted, str | int) else None] += 1
                if got is not UNSET:
                    labels.predicted[got if has_kinds else None] += 1
                    labels.matched[got if has_kinds else None] += is_right
        if self.chunks and truth is not None and not isinstance(truth, Partial):
            self._add_chunks(self.chunks, truth, guess)
        if not cells and type(truth) is not dict:  # An empty dict says that no cell is set, which can be got right.
            return None
        self.cells, self.right = self.cells + cells, self.right + right
        self.examples, self.whole = self.examples + 1, self.whole + (right == cells)
        return right == cells

    def details(self) -> dict[str, Any]:
        labels = self.labels.by_kind() if self.output.domains[-1] else {}
        if not labels:
            return {}
        scores, supports = ([own[key] for own in labels.values()] for key in ("f1", "support"))
        weighted = round(float(np.dot(scores, supports)) / max(sum(supports), 1), 4)
        details = {"macro_f1": round(float(np.mean(scores)), 4), "weighted_f1": weighted, "labels": labels}
        return details | ({"chunks": self.chunks.by_kind()} if self.chunks else {})


def _figures(outputs: Sequence[_Cells], examples: int, whole: int, by_label: bool) -> dict[str, Any]:
    cells, found = sum(it.cells for it in outputs), [it.found.totals() for it in outputs if it.found]
    figures = {
        "examples": examples,
        "cells": cells,
        "accuracy": percent(sum(it.right for it in outputs), cells),
        "example_accuracy": percent(whole, examples),
    }
    figures |= rates(*map(sum, zip(*found, strict=True))) if found else {}
    if len(outputs) > 1:
        return figures | {
            "outputs": {it.output.name: _figures([it], it.examples, it.whole, by_label) for it in outputs}
        }
    return figures | (outputs[0].details() if by_label else {})


class Tally:
    """Adds up what `evaluate` reports, a batch at a time."""

    def __init__(self, model: Model) -> None:
        self._signature, self._examples, self._whole = model.signature, 0, 0
        self._outputs = [_Cells(model, output) for output in model.signature.outputs]

    def add(self, Y: Sequence[Any], predictions: Sequence[Any]) -> None:
        if len(Y) != len(predictions):
            raise DataError(f"there are {len(Y)} annotations, but {len(predictions)} predictions")
        for i, (annotation, prediction) in enumerate(zip(Y, predictions, strict=True)):
            truths, guesses = by_output(self._signature, annotation), by_output(self._signature, prediction)
            verdicts = set()
            for cells in self._outputs:
                name = cells.output.name
                try:
                    verdicts.add(cells.add(truths[name], guesses[name]))
                except DataError as error:
                    raise DataError(f"example {i}, output `{name}`: {error}") from None
            self._examples += bool(verdicts - {None})
            self._whole += verdicts - {None} == {True}

    def figures(self, by_label: bool = False) -> dict[str, Any]:
        if not self._examples:
            raise DataError("no example has an annotation to score against")
        return _figures(self._outputs, self._examples, self._whole, by_label)


def evaluate(model: Model, Y: Sequence[Any], predictions: Sequence[Any], by_label: bool = False) -> dict[str, Any]:
    """Accuracy by cell and by example; precision, recall and F1 for chunk labels and for `set` outputs; and if
    `by_label`, those of each label and each type of chunk.

    Unknown cells are not counted. Several outputs are pooled, and each also has its own figures in `"outputs"`.
    """
    tally = Tally(model)
    tally.add(Y, predictions)
    return tally.figures(by_label)
