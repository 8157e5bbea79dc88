"""Boxes as rows of `(top, left, bottom, right)`: their overlaps, suppression, and the metrics of detection."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from andor_runtime.errors import DataError

type Reals = NDArray[np.float64]


def _boxes(boxes: ArrayLike) -> Reals:
    array = np.asarray(boxes, np.float64)
    array = array.reshape(0, 4) if array.shape == (0,) else array
    if array.ndim != 2 or array.shape[1] != 4:
        raise DataError(f"boxes are rows of (top, left, bottom, right), not an array of shape {array.shape}")
    if not (np.isfinite(array).all() and (array[:, 2:] >= array[:, :2]).all()):
        raise DataError("a box must be finite, and end no sooner than it starts")
    return array


def _scores(scores: ArrayLike, count: int) -> Reals:
    array = np.asarray(scores, np.float64)
    if array.shape != (count,) or np.isnan(array).any():
        raise DataError(f"expected {count} scores, one for each detection, and no NaN")
    return array


def _overlaps(a: Reals, b: Reals, of_smaller: bool) -> Reals:
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    common, first, second = sides.clip(0).prod(-1), *((own[:, 2:] - own[:, :2]).prod(-1) for own in (a, b))
    whole = np.minimum.outer(first, second) if of_smaller else np.add.outer(first, second) - common
    return np.asarray(np.divide(common, whole, out=np.zeros_like(common), where=whole > 0))


def overlaps(a: ArrayLike, b: ArrayLike, of_smaller: bool = False) -> Reals:
    """For each box of `a` and each of `b`, their intersection over their union, or over the smaller's area."""
    return _overlaps(_boxes(a), _boxes(b), of_smaller)


def suppress(boxes: ArrayLike, scores: ArrayLike, overlap: float = 0.5, of_smaller: bool = False) -> NDArray[np.intp]:
    """The indices, best first, of the boxes that overlap no better kept box by more than `overlap`. A score of -inf,
    which max-marginals give to impossible places, is never kept."""
    array = _boxes(boxes)
    values = _scores(scores, len(array))
    left, kept = np.argsort(-values, kind="stable")[: np.sum(values > -np.inf)], []
    while len(left):
        kept.append(left[0])
        left = left[1:][_overlaps(array[left[:1]], array[left[1:]], of_smaller)[0] <= overlap]
    return np.array(kept, np.intp)


def vote(boxes: ArrayLike, scores: ArrayLike, kept: ArrayLike, temperature: float, overlap: float = 0.3) -> Reals:
    """Refines the boxes whose indices are `kept`. Each becomes the mean of all that overlap it by more than `overlap`,
    weighted by exp(score / temperature); none counts for more than the kept one."""
    array, own = _boxes(boxes), np.asarray(kept, np.intp)
    values = _scores(scores, len(array))
    if not (temperature > 0 and np.isfinite(values[own]).all()):
        raise DataError(f"a vote needs a temperature above 0, not {temperature}, and finite scores for the kept boxes")
    weights = np.exp(np.minimum(values - values[own, None], 0) / temperature)
    weights *= _overlaps(array[own], array, False) > overlap
    weights[np.arange(len(own)), own] = 1
    return np.asarray(weights @ array / weights.sum(1, keepdims=True))


def match(scores: ArrayLike, closeness: ArrayLike, least: float = 0.5) -> NDArray[np.bool_]:
    """Which of an image's detections are hits. Best first, each takes the closest object that is still free, if its
    `closeness` (by detection and object: overlaps, for example) is at least `least`."""
    free = np.array(closeness, np.float64)
    if free.ndim != 2:
        raise DataError(f"closeness is by detection and object, not of shape {free.shape}")
    hits = np.zeros(len(free), bool)
    for k in np.argsort(-_scores(scores, len(free)), kind="stable") if free.size else ():
        if free[k].max() >= least:
            hits[k], free[:, free[k].argmax()] = True, -np.inf
    return hits


def _ranked(scores: ArrayLike, hits: ArrayLike, objects: int) -> NDArray[np.bool_]:
    """Best first. Among ties the misses come first, so that the order of the data cannot flatter."""
    array = np.asarray(hits, bool).ravel()
    if objects < max(1, array.sum()):
        raise DataError(f"there must be an object, and one for each hit: got {objects} objects and {array.sum()} hits")
    return array[np.lexsort((array, -_scores(scores, len(array))))]


def average_precision(scores: ArrayLike, hits: ArrayLike, objects: int) -> float:
    """The area under precision against recall, each precision raised to the best at any higher recall. `scores` and
    `hits` are those of all images' detections, and `objects` counts all that there were to find."""
    ranked = _ranked(scores, hits, objects)
    precision = np.cumsum(ranked) / np.arange(1, len(ranked) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][ranked].sum() / objects)


def recall_at_equal_error(scores: ArrayLike, hits: ArrayLike, objects: int) -> float:
    """The recall where it equals the precision, which is with as many detections as there are objects."""
    return float(_ranked(scores, hits, objects)[:objects].sum() / objects)
