"""Scores predictions against annotations. Rates are percentages."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from andor.formats.dataset import by_output
from andor_runtime.data.annotations import UNSET, Partial
from andor_runtime.errors import DataError
from andor_runtime.model import Model
from andor_runtime.signature import Output

_CHUNK_LABEL = re.compile(r"([BIESLU])(?:-(.+))?")
_NDCG_DEPTH = 10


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
    if isinstance(truth, set | frozenset):
        return any(_allows(value, guess) for value in truth)
    if isinstance(truth, list | tuple):
        return isinstance(guess, list | tuple) and len(truth) == len(guess) and all(map(_allows, truth, guess))
    return truth is None or bool(truth == guess)


def _pairs(truth: Any, guess: Any, axes: int) -> Iterator[tuple[Any, Any]]:
    """The annotated and the predicted value of each cell; of a `set` output, each that either side lists."""
    truth, guess = (value.tolist() if isinstance(value, np.ndarray) else value for value in (truth, guess))
    if not axes or truth is None:
        yield truth, guess
    elif isinstance(guess, Mapping):
        for index in {**truth, **guess}:
            yield from _pairs(
                truth.get(index, None if isinstance(truth, Partial) else UNSET), guess.get(index, UNSET), 0
            )
    elif len(truth) != len(guess):
        raise DataError(f"expected {len(guess)} values along an axis, to match the inputs, but there are {len(truth)}")
    else:
        for pair in zip(truth, guess, strict=True):
            yield from _pairs(*pair, axes - 1)


def _count(output: Output, truth: Any, guess: Any, chunked: bool) -> Counter[str]:
    pairs = list(_pairs(truth, guess, output.ndim))
    known = [(wanted, got, _allows(wanted, got)) for wanted, got in pairs if wanted is not None]
    counts = Counter(cells=len(known), right=sum(right for _, _, right in known))
    if chunked and truth is not None:
        if isinstance(guess, Mapping):
            pairs = [] if isinstance(truth, Partial) else [(truth.get(t, "O"), guess[t]) for t in sorted(guess)]
        # Where a label is open, so are the chunks round it.
        if all(isinstance(wanted, str) for wanted, _ in pairs):
            wanted, got = chunks([pair[0] for pair in pairs]), chunks([pair[1] for pair in pairs])
            counts.update(annotated=len(wanted), predicted=len(got), matched=len(wanted & got))
    elif output.is_set and output.ndim:
        counts.update(
            annotated=sum(wanted is not UNSET and not (right and got is UNSET) for wanted, got, right in known),
            predicted=sum(got is not UNSET for _, got, _ in known),
            matched=sum(right and got is not UNSET for _, got, right in known),
        )
    return counts


def _with_verdict(counts: Counter[str], is_annotated: bool) -> Counter[str]:
    counts.update(examples=is_annotated, whole=is_annotated and counts["right"] == counts["cells"])
    return counts


def percent(part: float, whole: int) -> float:
    return round(100 * part / whole, 4) if whole else 0.0


def _figures(counts: Counter[str]) -> dict[str, Any]:
    figures = {
        "examples": int(counts["examples"]),
        "cells": counts["cells"],
        "accuracy": percent(counts["right"], counts["cells"]),
        "example_accuracy": percent(counts["whole"], counts["examples"]),
    }
    if "matched" in counts:
        figures["precision"] = percent(counts["matched"], counts["predicted"])
        figures["recall"] = percent(counts["matched"], counts["annotated"])
        figures["f1"] = percent(2 * counts["matched"], counts["predicted"] + counts["annotated"])
    return figures


def evaluate(model: Model, Y: Sequence[Any], predictions: Sequence[Any]) -> dict[str, Any]:
    """Accuracy by cell and by example; and precision, recall and F1 for chunk labels and for `set` outputs.

    Unknown cells are not counted. Several outputs are pooled, and each also has its own figures in `"outputs"`.
    """
    signature = model.signature
    chunked = {output.name: _marks_chunks(model, output) for output in signature.outputs}
    total, each = Counter[str](), {name: Counter[str]() for name in chunked}
    for i, (annotation, prediction) in enumerate(zip(Y, predictions, strict=True)):
        truths, guesses = by_output(signature, annotation), by_output(signature, prediction)
        example, any_annotated = Counter[str](), False
        for output in signature.outputs:
            truth = truths[output.name]
            try:
                counts = _count(output, truth, guesses[output.name], chunked[output.name])
            except DataError as error:
                raise DataError(f"example {i}, output `{output.name}`: {error}") from None
            # An empty dict says that no cell is set, which a prediction can get right.
            is_annotated = counts["cells"] > 0 or type(truth) is dict
            any_annotated |= is_annotated
            example.update(counts)
            each[output.name].update(_with_verdict(counts, is_annotated))
        total.update(_with_verdict(example, any_annotated))
    if not total["examples"]:
        raise DataError("no example has an annotation to score against")
    by_name = {"outputs": {name: _figures(counts) for name, counts in each.items()}} if len(each) > 1 else {}
    return _figures(total) | by_name


def _average_precision(ranks: NDArray[np.float64]) -> float:
    places = np.flatnonzero(ranks > 0) + 1
    return float(np.mean(np.arange(1, len(places) + 1) / places)) if len(places) else 0.0


def _ndcg(ranks: NDArray[np.float64]) -> float:
    top = max(ranks.max(), 0)
    gains = np.exp2(ranks.clip(0) - top) - np.exp2(-top)  # 2^rank - 1, scaled so that large ranks do not overflow.
    discounts = 1 / np.log2(2 + np.arange(min(len(gains), _NDCG_DEPTH)))
    found, ideal = (order[:_NDCG_DEPTH] @ discounts for order in (gains, np.sort(gains)[::-1]))
    return float(found / ideal) if ideal else 0.0


def evaluate_ranking(
    ranks: ArrayLike, scores: ArrayLike, queries: Iterable[Hashable] | None = None
) -> dict[str, float]:
    """MAP and NDCG@10, as means over the queries. An example is relevant if its rank is above 0, and a query with
    none that is scores 0. Of equal scores the lower rank comes first, so the order of the examples does not matter."""
    truth, found = np.asarray(ranks, np.float64), np.asarray(scores, np.float64)
    labels = [None] * len(truth) if queries is None else list(queries)
    if not len(truth) == len(found) == len(labels) > 0:
        raise DataError("expected a rank, a score and a query for each of one or more examples")
    members = defaultdict(list)
    for i in np.lexsort((truth, -found)):
        members[labels[i]].append(i)
    orders = [truth[rows] for rows in members.values()]
    return {
        "examples": len(truth),
        "queries": len(orders),
        "map": percent(sum(map(_average_precision, orders)), len(orders)),
        f"ndcg@{_NDCG_DEPTH}": percent(sum(map(_ndcg, orders)), len(orders)),
    }


def mean_absolute_error(ranks: ArrayLike, predictions: ArrayLike) -> float:
    return round(float(np.abs(np.subtract(ranks, predictions)).mean()), 4)
