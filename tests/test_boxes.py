"""Boxes and the metrics of detection, against cases worked out by counting."""

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

import andor
from andor.vision.boxes import average_precision, match, overlaps, recall_at_equal_error, suppress, vote


def test_overlaps_count_pixels():
    corners = np.random.default_rng(0).integers(0, 6, (12, 2, 2))
    boxes, masks = np.hstack([corners[:, 0], corners[:, 0] + corners[:, 1]]), np.zeros((12, 12, 12), bool)
    for mask, (top, left, bottom, right) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    common, union = ((join(masks[:5, None], masks)).sum((2, 3)) for join in (np.logical_and, np.logical_or))
    smaller = np.minimum.outer(masks[:5].sum((1, 2)), masks.sum((1, 2)))
    np.testing.assert_allclose(overlaps(boxes[:5], boxes), common / np.maximum(union, 1))
    np.testing.assert_allclose(overlaps(boxes[:5], boxes, of_smaller=True), common / np.maximum(smaller, 1))
    assert overlaps([], boxes).shape == (0, 12)


def test_only_kept_boxes_suppress():
    boxes = [(0, 6, 10, 16), (0, 0, 10, 10), (0, 3, 10, 13), (2, 2, 4, 4), (50, 50, 60, 60)]
    scores = [1, 3, 2, 0, -np.inf]
    assert suppress(boxes, scores).tolist() == [1, 0, 3]
    assert suppress(boxes, scores, of_smaller=True).tolist() == [1, 0]
    assert suppress(boxes, scores, 0.6).tolist() == [1, 2, 0, 3]
    assert suppress([], []).tolist() == []


def test_near_boxes_vote_by_their_scores():
    boxes, scores = [(0, 0, 10, 10), (0, 3, 10, 13), (0, 9, 10, 19), (0, 1, 10, 11)], [0, -np.log(4), 0, -np.inf]
    np.testing.assert_allclose(vote(boxes, scores, [0, 2], 2), [(0, 1, 10, 11), (0, 9, 10, 19)])
    assert vote([], [], [], 1).shape == (0, 4)


def test_an_object_is_hit_once_by_the_best_detection():
    closeness = np.array([[0.9, 0.0], [0.6, 0.55], [0.1, 0.4], [0.7, 0.5]])
    assert match([1, 4, 3, 2], closeness).tolist() == [False, True, False, True]
    assert closeness.min() == 0
    assert match([1, 2], np.zeros((2, 0))).tolist() == [False, False]


def test_the_metrics_on_a_short_list():
    scores, hits = [5, 4, 3, 2, 1], [True, False, False, True, True]
    assert average_precision(scores, hits, 4) == pytest.approx((1 + 3 / 5 + 3 / 5) / 4)
    assert recall_at_equal_error(scores, hits, 4) == 0.5
    assert average_precision([], [], 2) == recall_at_equal_error([], [], 2) == 0
    assert (average_precision([0, 0], [True, False], 1), recall_at_equal_error([0, 0], [True, False], 1)) == (0.5, 0)


def test_the_metrics_follow_the_curve_of_scikit_learn():
    rng = np.random.default_rng(1)
    hits = rng.random(300) < 0.3
    scores = rng.normal(size=300) + hits
    precision, recall, _ = precision_recall_curve(hits, scores)
    area = -np.diff(recall) @ np.maximum.accumulate(precision[:-1])
    assert average_precision(scores, hits, hits.sum()) == pytest.approx(area)
    assert recall_at_equal_error(scores, hits, hits.sum()) == pytest.approx(
        recall[np.argmax(precision >= recall)], 0.02
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: overlaps([0, 0, 1, 1], []), "rows of"),
        (lambda: overlaps([(2, 0, 1, 1)], []), "no sooner"),
        (lambda: suppress([(0, 0, 1, 1)], [np.nan]), "no NaN"),
        (lambda: vote([(0, 0, 1, 1)], [0], [0], 0), "temperature above 0"),
        (lambda: match([1], [1]), "by detection and object"),
        (lambda: average_precision([1, 2], [True, True], 1), "one for each hit"),
        (lambda: recall_at_equal_error([1], [True, False], 1), "expected 2 scores"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(andor.DataError, match=message):
        call()
