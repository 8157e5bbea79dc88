"""Training by likelihood: against finite differences, and against CRFsuite's optimum."""

import numpy as np
import pycrfsuite
import pytest

import andor

CHAIN = "domain Tag\ninput x: real[n, D]\noutput tag[n]: Tag\nweight emit[Tag, D] ({})\nweight follow[Tag, Tag] ({})\n"
CHAIN += (
    "and S {{ for t in 0..n {{ score emit[tag[t]] @ x[t] }}; for t in 1..n {{ score follow[tag[t - 1], tag[t]] }} }}"
)
TIGHT = andor.LBFGS(tolerance=1e-12)


def sentences(count, seed=0):
    """Synthetic words, whose features hint at a tag that tends to repeat."""
    rng, X, Y = np.random.default_rng(seed), [], []
    for _ in range(count):
        tags = np.cumsum(rng.random(rng.integers(1, 12)) < 0.3) % 4
        X.append(
            [{f"w{tag * 3 + rng.integers(6)}": 1.0, f"rare{rng.integers(99)}": 1.0, "v": rng.random()} for tag in tags]
        )
        Y.append([f"T{tag}" for tag in tags])
    return X, Y


def vectors(count, seed=0):
    rng = np.random.default_rng(seed)
    Y = [np.cumsum(rng.random(8) < 0.3) % 3 for _ in range(count)]
    return [np.eye(3)[y] + rng.normal(size=(8, 3)) for y in Y], Y


def test_the_optimum_is_crfsuites(tmp_path):
    X, Y = sentences(150)
    peer = pycrfsuite.Trainer(verbose=False)
    for x, y in zip(X, Y, strict=True):
        peer.append(x, y)
    peer.set_params({"c2": 1, "feature.possible_transitions": True, "delta": 1e-12, "epsilon": 1e-8})
    peer.train(str(tmp_path / "peer"))
    model = andor.compile("chain").fit(X, Y, C=0.5)
    assert model.converged
    assert len(model.weights["emit"]) + 16 == peer.logparser.featgen_num_features
    assert 2 * model.history[-1].objective == pytest.approx(peer.logparser.last_iteration["loss"], rel=1e-5)
    assert model.objective(X, Y, C=0.5)[0] == pytest.approx(model.history[-1].objective, rel=1e-12)


def test_the_gradient_matches_finite_differences():
    X, Y = sentences(5)
    Y[0][0], Y[1] = {"T1", "T2"}, None
    model = andor.compile("chain").fit(X, Y, C=0.1)
    options = {"criterion": andor.Likelihood(temperature=0.7), "sample_weight": [1, 2, 0, 0.5, 3]}
    gradient = model.objective(X, Y, **options)[1]
    for name, key in [*(("emit", key) for key in list(gradient["emit"])[::9]), ("follow", (0, 1))]:
        values = []
        for step in (1e-6, -2e-6):
            model.weights[name][key] += step
            values.append(model.objective(X, Y, **options)[0])
        model.weights[name][key] += 1e-6
        assert gradient[name][key] == pytest.approx((values[0] - values[1]) / 2e-6, abs=1e-6)


def test_the_weights_do_not_depend_on_the_number_of_threads():
    X, Y = vectors(6000)
    fits = []
    for threads in (1, 2, 3):
        model = andor.compile("dense_chain")
        model.inference = andor.Inference(threads=threads)
        fits.append(model.fit(X, Y).weights["emit"].tolist())
    assert fits[0] == fits[1] == fits[2]


def test_partial_annotations_teach_and_make_least_risk_the_default():
    X, Y = vectors(300)
    rng = np.random.default_rng(1)
    full = andor.compile("dense_chain").fit(X, Y)
    model = andor.compile("dense_chain").fit(X, [[tag if rng.random() < 0.4 else None for tag in y] for y in Y])
    X, Y = vectors(100, seed=2)
    assert np.array_equal(model.predict(X), np.argmax(model.marginals(X), axis=-1))
    assert np.mean(np.equal(model.predict(X), Y)) > np.mean(np.equal(full.predict(X), Y)) - 0.03


def test_bounds_hold_and_the_optimum_is_reached_within_them():
    X, Y = vectors(40)
    model = andor.compile_text(CHAIN.format("min = -0.1, max = 0.5", "decay = 0, min = -1")).fit(X, Y, solver=TIGHT)
    gradient = model.objective(X, Y)[1]
    assert (model.weights["emit"].min(), model.weights["emit"].max()) == (-0.1, 0.5)
    for name, low, high in (("emit", -0.1, 0.5), ("follow", -1, np.inf)):
        w = model.weights[name]
        np.testing.assert_allclose(np.clip(w - gradient[name], low, high), w, atol=1e-4)


def test_fixed_weights_and_assigned_domains_are_kept_and_unseen_ones_forbidden():
    X, Y = vectors(40)
    model = andor.compile_text(CHAIN.format("fixed = true", "unseen = forbid"), Tag=[2, 9, 1, 0])
    model.weights["emit"] = emit = np.arange(12.0).reshape(4, 3)
    model.fit(X, Y)
    assert model.domains["Tag"] == [2, 9, 1, 0]
    assert np.array_equal(model.weights["emit"], emit)
    assert set(model.weights["follow"]) == {(a, b) for y in Y for a, b in zip(y, y[1:], strict=False)}  # noqa: RUF007
    assert model.log_partition([X[0][:2]], given=[[1, 0]])[0] == -np.inf


def test_features_that_sum_to_zero_are_seen():
    model = andor.compile("chain").fit([[{"f": 1.0}, {"f": -1.0}, {"g": 0.0}]], [["a", "a", "b"]])
    assert list(model.weights["emit"]) == [("a", "f")]


def test_a_new_fit_starts_afresh_and_a_failed_one_changes_nothing():
    model = andor.compile("dense_chain").fit(*vectors(20))
    model.fit([[[1.0], [0.0]]], [["z", "y"]])
    before = model.weights["emit"].copy()
    assert (model.domains["Tag"], before.shape) == (["y", "z"], (2, 1))
    with pytest.raises(andor.DataError, match="example 1"):
        model.fit([[[1.0, 2]], [[1.0, 2]]], [["p"], ["q", "r"]])
    assert np.array_equal(model.weights["emit"], before)


def test_the_limit_on_passes_warns():
    model = andor.compile("dense_chain")
    with pytest.warns(UserWarning, match="limit of 3 passes"):
        model.fit(*vectors(20), solver=andor.LBFGS(max_passes=3))
    assert (len(model.history), model.converged) == (3, False)


def test_the_progress_bar_goes_to_standard_error(capsys):
    andor.compile("dense_chain").fit(*vectors(5), progress=True)
    captured = capsys.readouterr()
    assert "objective" in captured.err
    assert not captured.out
