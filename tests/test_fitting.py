"""What `fit` does around a solver: validation, warm starts, history and repeatability."""

import numpy as np
import pytest

import andor
from problems import SOLVERS, flat, points, sequences


def errors(model, X, Y):
    return np.mean([np.sum(np.not_equal(list(guess), y)) for guess, y in zip(model.predict(X), Y, strict=True)])


@pytest.mark.filterwarnings("ignore:training reached")
@pytest.mark.parametrize("solver", [*SOLVERS, "perceptron"])
def test_validation_stops_early_and_keeps_the_best_weights(solver):
    (X, Y), (held, truth) = sequences(count=12), sequences(1)
    truth[0][0] = "never seen"
    model = andor.compile("dense_chain").fit(X, Y, "hinge", solver, C=100, validation=(held, truth), patience=2)
    losses = [step.validation for step in model.history]
    assert errors(model, held, truth) == pytest.approx(min(losses))
    assert model.converged and list(model.domains["Tag"]) == ["a", "b", "c"]
    assert len(losses) < len(model.fit(X, Y, "hinge", solver, C=100).history)


def test_patience_must_be_positive():
    with pytest.raises(ValueError, match="patience"):
        andor.compile("svm").fit(*points(), validation=points(1), patience=0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_warm_start_goes_on_from_the_weights(solver):
    model, (X, Y) = andor.compile("svm"), points()
    before = model.fit(X, Y).history[-1].objective
    assert model.fit(X, Y, solver=solver, warm_start=True).history[0].objective <= before + 1e-9


def test_a_warm_start_takes_new_labels_and_features():
    X, Y = [[["the"], ["cat"]], [["a"], ["dog"]]], [["D", "N"], ["D", "N"]]
    more, tags = [[["the"], ["bird"], ["sings"]]], [["D", "N", "A"]]
    model = andor.compile("chain").fit(X, Y, C=10)
    old = dict(model.weights["emit"])
    with pytest.warns(UserWarning, match="limit"):
        model.fit(more, tags, solver=andor.LBFGS(max_passes=1), warm_start=True)
    assert dict(model.weights["emit"]) == old | {("N", "bird"): 0, ("A", "sings"): 0}
    model.fit(X + more, Y + tags, C=10, warm_start=True)
    assert list(map(list, model.predict(X + more))) == Y + tags
    cold = andor.compile("chain").fit(X + more, Y + tags, C=10)
    assert model.history[-1].objective == pytest.approx(cold.history[-1].objective, rel=1e-4)


@pytest.mark.parametrize("solver", ["frank_wolfe", "cutting_plane"])
def test_the_historys_gaps_bound_the_optimum(solver):
    history = andor.compile("dense_chain").fit(*sequences(), "hinge", solver).history
    objectives, gaps, seconds = np.array([(step.objective, step.gap, step.seconds) for step in history]).T
    assert (np.diff(objectives) <= 0).all() and (np.diff(seconds) >= 0).all()
    assert (objectives - gaps).max() <= objectives[-1] + 1e-9 and gaps[-1] <= 1e-3 * objectives[-1]


@pytest.mark.filterwarnings("ignore:training reached")
@pytest.mark.parametrize("solver", [andor.LBFGS, andor.SGD, andor.FrankWolfe, andor.CuttingPlane, andor.Perceptron])
def test_a_seed_gives_the_same_weights_on_any_number_of_threads(solver, monkeypatch):
    monkeypatch.setattr("andor_runtime.inference.engine._LEAST_WORK", 1)  # So that few examples make many shards.
    model, (X, Y) = andor.compile("dense_chain"), sequences(count=200)

    def fitted(threads, seed):
        model.inference = andor.Inference(threads=threads)
        return flat(model.fit(X, [[None, *y[1:]] for y in Y], solver=solver(max_passes=3), seed=seed))

    assert np.array_equal(fitted(1, 7), fitted(3, 7))
    assert not np.array_equal(fitted(1, 7), fitted(1, 8))


def test_bad_data_leaves_the_model_as_it_was():
    model, (X, Y) = andor.compile("svm"), points()
    before = flat(model.fit(X, Y))
    with pytest.raises(andor.DataError, match="validation"):
        model.fit(X, Y[::-1], warm_start=True, validation=(X[:, :3], Y))
    assert np.array_equal(flat(model), before)
