"""Scores a model on a data file, with the figures that the file's field expects."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from andor.formats.conllu import Words
from andor.formats.dataset import Dataset, Decision
from andor.formats.parses import Parses
from andor.metrics.brackets import BracketTally
from andor.metrics.outputs import Tally
from andor.metrics.ranking import evaluate_ranking, mean_absolute_error
from andor_runtime.errors import DataError
from andor_runtime.model import Model


def _ranking(model: Model, batches: Iterable[Dataset]) -> dict[str, Any]:
    ranks, scores, guesses, queries = list[Any](), list[float](), list[Any](), list[Any]()
    for data in batches:
        if None in data.Y:
            raise DataError(f"{data.place(list(data.Y).index(None))}: there is no rank to score against")
        ranks += data.Y
        scores += data.scores(model)
        guesses += data.predict(model)
        queries += data.groups or [None] * len(data)
    return evaluate_ranking(ranks, scores, queries) | {"mean_absolute_error": mean_absolute_error(ranks, guesses)}


def _brackets(model: Model, batches: Iterable[Any], decision: Decision) -> dict[str, Any]:
    tally = BracketTally()
    for data in batches:
        for truth, guess in zip(data.trees, data.parses(data.predict(model, decision=decision)), strict=True):
            tally.add(truth, guess)
    return {"examples": tally.trees} | tally.figures() | {"labels": tally.matches.by_kind()}


def _cells(model: Model, batches: Iterable[Dataset], decision: Decision) -> dict[str, Any]:
    tally = Tally(model)
    for data in batches:
        predictions = data.predict(model, decision=decision)
        with data.locating():
            tally.add(data.Y, predictions)
    return tally.figures(by_label=True)


def score(model: Model, data: Dataset | Iterable[Dataset], decision: Decision = "auto") -> dict[str, Any]:
    """What `andorc eval` prints, for what `read` or `read_batches` gives. Rates are percentages."""
    batches, first = iter([data] if isinstance(data, Dataset) else data), None
    for first in batches:
        if not isinstance(first, Dataset):
            raise TypeError(
                "`score` takes what `andor.read` gives; for annotations of your own,"
                " use andor.metrics.evaluate(model, Y, model.predict(X))"
            )
        if len(first):
            break
    if first is None:
        raise DataError("there are no examples")
    first.insist_on_examples()
    batches = chain([first], batches)
    if first.settings.ranked:
        return _ranking(model, batches)
    if isinstance(first, Parses):
        return _brackets(model, batches, decision)
    figures = _cells(model, batches, decision)
    if isinstance(first, Words) and first.has_heads:
        words, right = figures["cells"], figures["accuracy"]
        return {"examples": figures["examples"], "words": words, "uas": right, "exact": figures["example_accuracy"]}
    return figures


def _shown(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *values in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:], strict=True)]) + "\n"


def table(figures: Mapping[str, Any]) -> str:
    """The same figures, for people to read."""
    parts = ["".join(_aligned([[key, _shown(it)] for key, it in figures.items() if not isinstance(it, Mapping)]))]
    for key in ("labels", "chunks"):
        if kinds := figures.get(key):
            rows = [[kind, *map(_shown, own.values())] for kind, own in kinds.items()]
            parts.append("".join(_aligned([[key, "precision", "recall", "f1", "support"], *rows])))
    parts += [f"Output {name}\n{table(own)}" for name, own in figures.get("outputs", {}).items()]
    return "\n".join(parts)
