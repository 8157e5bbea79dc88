"""Passes that are for speed alone, at sizes that the enumerator cannot reach."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import logsumexp, softmax

import andor
from andor_runtime.inference import pairs as pairing

SPRING = """
input a: real[n]
input b: real[m]
input spring: real[n + m]
output p: 0..n
and Pair { var q: 0..m; score a[p] + spring[q - p + n]; End(q) }
and End(q: 0..m) { score b[q] }
"""
FILTERS = """
domain Pos = (y: 0..H, x: 0..W)
input image: real[H + 2, W + 1, F]
output p: Pos
weight filter[9, 3, 2, F]
or Looks { Upright(); Other() }
and Upright() { var at: Pos; var k: 0..3; set p = at; score filter[k] @ image[at.y..at.y + 3, at.x..at.x + 2] }
and Other() { var to: Pos; set p = to; score filter[6] @ image[to.y..to.y + 3, to.x..to.x + 2] }
"""


def tables(model, name, **sizes):
    return [a.box(sizes) for a in model.signature.arrays if a.name == name and a.role == "table"]


SHAPES = {
    "stiff": lambda d: -0.3 * d**2 + d,
    "slack": lambda d: -1e-5 * (d - 40.5) ** 2,
    "slack, with ends": lambda d: np.where(abs(d + 20) < 130, -1e-5 * d**2, -np.inf),
    "absolute": lambda d: -0.05 * abs(d - 3),
    "convex": lambda d: 1e-4 * d**2,
    "wavy": lambda d: np.sin(d / 9) - 0.01 * abs(d),
    "with holes": lambda d: np.where(d % 5 == 0, -np.inf, -0.01 * d**2),
    "one offset": lambda d: np.where(d == 2, 0.0, -np.inf),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_distance_transform_equals_the_maximum_over_all_pairs(shape):
    rng, model = np.random.default_rng(0), andor.compile_text(SPRING)
    assert "distance_transform(" in model.code
    for n, m, impossible in ((1, 5, 0), (17, 33, 0.3), (400, 350, 0), (300, 500, 0.6), (500, 300, 0.99)):
        a, b, spring = rng.normal(size=n), rng.normal(size=m), SHAPES[shape](np.arange(-n, m))
        b[3:][rng.random(m - 3) < impossible] = -np.inf
        pairs = a[:, None] + b + spring[np.arange(m) - np.arange(n)[:, None] + n]
        X = [{"a": a, "b": b, "spring": spring}]
        np.testing.assert_allclose(model.marginals(X, temperature=0)[0], pairs.max(1), atol=1e-12)
        assert model.predict(X) == [pairs.max(1).argmax()]
        assert model.log_partition(X)[0] == pytest.approx(logsumexp(pairs), abs=1e-10)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (5, 7, 11), (6, 9, 32)])
def test_rules_share_one_correlation_of_just_the_filters_in_use(sizes):
    (height, width, channels), rng, model = sizes, np.random.default_rng(0), andor.compile_text(FILTERS)
    (box,) = tables(model, "filter_dot", H=20, W=30, F=4)
    assert sorted(box) == [(0, 7), (0, 20), (0, 30)]
    image, filters = rng.normal(size=(height + 2, width + 1, channels)), rng.normal(size=(9, 3, 2, channels))
    model.weights["filter"] = filters
    windows = sliding_window_view(image, (3, 2), (0, 1))
    scores = np.einsum("yxfij,kijf->kyx", windows, filters)[[0, 1, 2, 6]]
    np.testing.assert_allclose(model.marginals([image], temperature=0)[0], scores.max(0), atol=1e-12)
    chances, expected = np.exp(scores - logsumexp(scores)), np.zeros_like(filters)
    chances[:, 0, 0] -= np.exp(scores[:, 0, 0] - logsumexp(scores[:, 0, 0]))
    expected[[0, 1, 2, 6]] = np.einsum("kyx,yxfij->kijf", chances, windows)
    np.testing.assert_allclose(model.objective([image], [(0, 0)])[1]["filter"], filters + expected, atol=1e-10)


def test_a_table_has_only_the_slices_that_callers_reach():
    model = andor.compile_text("""
        input x: real[n, 1000]
        output at: 0..n
        and Root { require at >= 10; Middle(at + 5, 7); Middle(at + 6, 9) }
        and Middle(t: 0..n, k: 0..1000) { Bottom(t, k + 1) }
        and Bottom(t: 0..n, k: 0..1000) { score x[t, k] }
    """)
    assert sorted(tables(model, "Middle", n=50)[0]) == [(7, 10), (15, 50)]
    assert sorted(tables(model, "Bottom", n=50)[0]) == [(8, 11), (15, 50)]
    x = np.random.default_rng(0).normal(size=(50, 1000))
    assert model.predict([x]) == [10 + np.argmax(x[15:49, 8] + x[16:, 10])]


def test_the_padding_of_a_pyramid_is_not_searched():
    model = andor.compile_text("""
        input x: real[S, n + 2]
        input used: int[S]
        weight f[3]
        and Root { var level: 0..S; var at: 0..n; require at < used[level]; Patch(level, at) }
        and Patch(s: 0..S, t: 0..n) { score f @ x[s, t..t + 3] }
    """)
    scores = model.code.split("def scores(")[1].split("\ndef ")[0]
    assert all("used[" in line for line in scores.splitlines() if line.lstrip().startswith(("for t ", "for at ")))
    assert "for t " in scores


@pytest.mark.filterwarnings("error")
def test_examples_in_pairs_get_what_they_get_alone(monkeypatch):
    rng, model = np.random.default_rng(0), andor.compile("dense_chain", Tag=range(3))
    model.weights.update(emit=rng.normal(size=(3, 3)), follow=rng.normal(size=(3, 3)))
    X = [rng.normal(size=(length, 3)) for length in rng.integers(0, 6, 101)]
    X[7], X[8] = 1e3 * rng.normal(size=(2, 4, 3))  # These need log space, and so do not stay with their partners.
    Y, factors = [rng.integers(3, size=len(x)) for x in X], rng.random(len(X))

    def answers():
        value, gradient = model.objective(X, Y, sample_weight=factors)
        return [*model.predict(X), *model.marginals(X), model.log_partition(X)], [value, *gradient.values()]

    alone, sums = answers()
    monkeypatch.setattr(pairing, "_LEAST_WORK", 0)
    paired, paired_sums = answers()
    assert any(pipeline.paired for pipeline in model.state.engine._steps)
    assert all(map(np.array_equal, paired, alone, strict=True))
    for own, expected in zip(paired_sums, sums, strict=True):
        np.testing.assert_allclose(own, expected, rtol=1e-11)


@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_products_with_few_entries_that_are_not_zero_are_the_same(share):
    """Rows are longer than one scan of 64 entries, and the examples differ in how many they have."""
    rng, model = np.random.default_rng(0), andor.compile("dense_chain", Tag=range(3))
    emit = model.weights["emit"] = rng.normal(size=(3, 150))
    X = [rng.normal(size=(n, 150)) * (rng.random((n, 150)) < (share if n % 2 else 0.2)) for n in (1, 2, 3, 4, 5)]
    Y, rows = [rng.integers(3, size=len(x)) for x in X], np.concatenate(X)
    chances = softmax(rows @ emit.T, axis=1)
    np.testing.assert_allclose(np.concatenate(model.marginals(X)), chances, atol=1e-12)
    expected = emit + (chances - np.eye(3)[np.concatenate(Y)]).T @ rows
    np.testing.assert_allclose(model.objective(X, Y)[1]["emit"], expected, atol=1e-11)
    value = model.fit(X, Y, "hinge", "frank_wolfe").history[-1].objective
    assert value == pytest.approx(
        model.fit(X, Y, "hinge", andor.CuttingPlane(cached=False)).history[-1].objective, 3e-3
    )
    model.weights["follow"], model.weights["emit"][0, 140] = np.zeros((3, 3)), -np.inf
    assert np.array_equal(np.concatenate(model.marginals(X))[:, 0] == 0, rows[:, 140] != 0)
