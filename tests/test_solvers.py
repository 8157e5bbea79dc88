"""Every solver with every criterion, and on convex problems one optimum: liblinear's, where it has the problem."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import andor
from andor_runtime.learning import lbfgs
from andor_runtime.learning.curvature import Curvature
from problems import NEAR, SOLVERS, flat, points, reached, sequences

OPTIONS = """
input  x: real[D]
output positive: bool
weight boxed[2] (min = -0.2, max = 0.3)
weight heavy (decay = 20, min = 0.05)
weight light (decay = 0.1)
weight held (fixed = true, init = 0.4)
weight bias (decay = 0)
and Example { score positive * (boxed @ x[0..2] + heavy * x[2] + held * x[3] + light * x[4] + bias) }
"""


def assert_one_optimum(values):
    assert max(values) <= min(values) * (1 + NEAR), values


@pytest.mark.parametrize("criterion", ["likelihood", "softmax_margin", "hinge", "expected_loss", "ramp"])
def test_solvers_agree_on_chains(criterion):
    model, (X, Y) = andor.compile("dense_chain"), sequences()
    task = {"criterion": criterion, "C": 0.3, "sample_weight": np.arange(len(Y)) % 3}
    values = [reached(model, X, Y, solver, **task) for solver in SOLVERS]
    if criterion == "ramp":  # It has many local minima, and the noise of `sgd` may lead to a lower one.
        start = model.fit(X, Y, **task | {"criterion": "hinge"}).objective(X, Y, **task)[0]
        assert max(values) < 0.97 * start
        assert values.pop(SOLVERS.index("sgd")) <= min(values) * (1 + NEAR)
    assert_one_optimum(values)


@pytest.mark.parametrize("criterion", ["likelihood", "softmax_margin", "hinge", "perceptron", "expected_loss", "ramp"])
def test_the_perceptron_learns_under_any_criterion(criterion):
    X, Y = sequences(noise=0.2)
    model = andor.compile("dense_chain").fit(X, Y, criterion, "perceptron")
    assert list(map(list, model.predict(X))) == Y


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_perceptrons_criterion_names_the_solver_that_fits(solver):
    with pytest.raises(ValueError, match=r"w = 0.*solver='perceptron'"):
        andor.compile("svm").fit(*points(), "perceptron", solver)


@pytest.mark.parametrize("criterion", ["likelihood", "hinge"])
@pytest.mark.parametrize(
    "regularizer", [andor.L2(), andor.L1(), andor.ElasticNet(0.7), andor.Norm(1.5), andor.Norm(3)], ids=str
)
def test_solvers_agree_under_regularisers_bounds_decay_and_fixed_weights(criterion, regularizer):
    model, values = andor.compile_text(OPTIONS), []
    for solver in SOLVERS:
        values.append(reached(model, *points(), solver, criterion=criterion, regularizer=regularizer))
        assert -0.2 <= model.weights["boxed"].min() <= model.weights["boxed"].max() <= 0.3
        assert model.weights["heavy"] >= 0.05 and model.weights["held"] == 0.4
    assert_one_optimum(values)


@pytest.mark.parametrize("solver", SOLVERS)
def test_l1_leaves_useless_weights_at_zero(solver):
    X, _ = points()
    model = andor.compile("svm").fit(X, X[:, 0] > 0, solver=solver, C=0.2, regularizer=andor.L1())
    assert np.flatnonzero(model.weights["w"]).tolist() == [0]


@pytest.mark.parametrize("C", [0.01, 1])
@pytest.mark.parametrize("kind", ["svm", "logistic", "crammer_singer"])
def test_the_optimum_is_scikit_learns(kind, C):
    X, Y = points()
    shared = {"fit_intercept": False, "tol": 1e-8, "max_iter": 10**6, "random_state": 0}
    model, criterion, theirs = andor.compile("svm", Bias=0), "hinge", LinearSVC(C=C, loss="hinge", **shared)
    if kind == "logistic":
        criterion, theirs = "likelihood", LogisticRegression(alpha=1 / C, solver="newton-cholesky", **shared)
    elif kind == "crammer_singer":
        Y = (np.array(Y, int) + (X[:, 0] > 0)).tolist()
        model, theirs = andor.compile("multiclass_svm", Bias=0), LinearSVC(C=C, multi_class=kind, **shared)
    values = [reached(model, X, Y, solver, criterion=criterion, C=C) for solver in SOLVERS]
    weights, ours = theirs.fit(X, Y).coef_.squeeze(), model.weights["w"].copy()
    model.weights["w"] = weights
    least = model.objective(X, Y, criterion, C)[0]
    assert least <= min(values) * (1 + 1e-6)
    assert_one_optimum([least, *values])
    # The objective is strongly convex, so the last solver's gap bounds the distance.
    assert np.sum((ours - weights) ** 2) / 2 <= model.history[-1].gap + 1e-9


@pytest.mark.filterwarnings("ignore:training reached")
@pytest.mark.parametrize("criterion", ["likelihood", "hinge"])
@pytest.mark.parametrize(("C", "scale"), [(1e-5, 1), (1e3, 1), (1e3, 1e-3), (1, [1e3, 1, 1e-3, 30, 1])])
def test_no_solver_claims_to_converge_far_from_the_optimum(criterion, C, scale):
    model, (X, Y) = andor.compile("svm"), points()
    ends = [(reached(model, X * scale, Y, it, False, criterion=criterion, C=C), model.converged) for it in SOLVERS]
    claimed = [value for value, converged in ends if converged]
    assert len(claimed) >= 2
    assert_one_optimum([min(ends)[0], *claimed])


def test_lbfgs_is_not_slowed_by_features_that_are_shifted_or_differ_in_scale():
    X, Y = points(count=200)
    X = (X + 5) * [1e3, 1, 1e-2, 30, 1]
    model, peer = (
        andor.compile("svm", Bias=0),
        LogisticRegression(solver="newton-cholesky", fit_intercept=False, tol=1e-10),
    )
    value = reached(model, X, Y, "lbfgs")
    assert len(model.history) < 50
    model.weights["w"] = peer.fit(X, Y).coef_[0]
    assert value == pytest.approx(model.objective(X, Y)[0], 1e-6)


@pytest.mark.parametrize("regularizer", [andor.L2(), andor.L1()], ids=str)
def test_lbfgs_takes_fewer_passes_by_rescaling_features_that_differ_in_frequency(monkeypatch, regularizer):
    rng = np.random.default_rng(0)
    words = rng.zipf(1.3, (300, 10)) % 500
    X = [[["bias", f"word {it}", f"ending {it % 7}"] for it in sentence] for sentence in words]
    Y = np.where(rng.random(words.shape) < 0.1, rng.integers(3, size=words.shape), words % 3).tolist()
    rescaled = andor.compile("chain").fit(X, Y, regularizer=regularizer, C=10).history
    monkeypatch.setattr(lbfgs, "Rescaled", lambda objective, memory: Curvature(len(objective.problem.slots), memory))
    plain = andor.compile("chain").fit(X, Y, regularizer=regularizer, C=10).history
    assert len(rescaled) < 0.8 * len(plain) and rescaled[-1].objective == pytest.approx(plain[-1].objective, 1e-3)


def test_a_limit_on_passes_warns():
    with pytest.warns(UserWarning, match="limit of 2 passes"):
        model = andor.compile("svm").fit(*points(), solver=andor.LBFGS(max_passes=2))
    assert not model.converged and len(model.history) == 2


def test_solvers_agree_where_scores_need_log_space_and_weights_are_forbidden():
    model, (X, Y), values = andor.compile("dense_chain", Tag=["a", "b", "c"]), sequences(count=15), []
    X = [*X, 3000 * np.eye(3)[[0, 1, 2]], 3000 * np.eye(3)[[2, 2, 0]]]
    Y = [*Y, ["a", "b", "c"], ["c", "c", "a"]]
    follow = np.where(np.roll(np.eye(3), -1, axis=1), -np.inf, 0)  # The labels never step backwards.
    # The outliers would decide the trials of `sgd`, so it is given its step.
    for solver in "lbfgs", andor.SGD(step=0.3), "frank_wolfe", "cutting_plane":
        model.weights = {"emit": np.eye(3), "follow": follow}
        values.append(model.fit(X, Y, solver=solver, warm_start=True).objective(X, Y)[0])
        assert np.array_equal(np.isinf(model.weights["follow"]), np.isinf(follow))
    assert_one_optimum(values)


class Squared:
    """A criterion of a user's own: least squares on the score of the positive class."""

    convex = True

    def __init__(self, targets):
        self.targets = targets

    def __call__(self, problem, w):
        errors = problem.soft_maxima(w, 0, agreeing=True) - self.targets
        return errors @ errors / 2, problem.soft_maximum(w, 0, agreeing=True, factors=errors)[1]


def test_a_users_own_criterion():
    model, (X, Y) = andor.compile("svm", Bias=0), points()
    criterion, positive = Squared(np.array(Y, float)), [True] * len(Y)
    ridge = np.linalg.solve(X.T @ X + np.eye(5), X.T @ criterion.targets)
    for solver in "auto", "lbfgs", andor.FrankWolfe(gap=1e-6), andor.CuttingPlane(gap=1e-6):
        np.testing.assert_allclose(model.fit(X, positive, criterion, solver).weights["w"], ridge, atol=5e-3)
    for solver in "sgd", "perceptron":
        with pytest.raises(ValueError, match=r"one example at a time.*'lbfgs'"):
            model.fit(X, positive, criterion, solver)
    criterion.convex = False
    with pytest.raises(ValueError, match=r"needs a convex criterion.*'lbfgs'"):
        model.fit(X, positive, criterion, "cutting_plane")


class Descent:
    """A solver of a user's own."""

    max_passes = 5000

    def minimise(self, objective, w, seed):
        while True:
            value, gradient = objective(w)
            converged = gradient @ gradient < 1e-10
            yield andor.Progress(w, value, converged=converged)
            if converged:
                return
            w = w - 0.03 * gradient


def test_a_users_own_solver():
    model = andor.compile("svm")
    expected = flat(model.fit(*points()))
    np.testing.assert_allclose(flat(model.fit(*points(), solver=Descent())), expected, atol=1e-3)
    assert model.converged


@pytest.mark.parametrize("grammar", ["svm", "multiclass_svm"])
def test_the_default_solver_converges_on_features_of_very_different_scales(grammar):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    Y = X @ [1, -1, 1, 1] + rng.normal(size=200) > 0
    X = (X + 3) * [1000, 30, 1, 0.1]
    default = andor.compile(grammar).fit(X, Y, "hinge")
    tight = andor.compile(grammar).fit(X, Y, "hinge", andor.CuttingPlane(gap=1e-6))
    assert default.converged
    assert default.history[-1].objective == pytest.approx(tight.history[-1].objective, rel=2e-3)
