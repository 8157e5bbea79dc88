"""Learning with hidden choices: multiple instances, the outer loop, and hidden states."""

import numpy as np
import pytest

import andor
from problems import NEAR, SOLVERS, bags, reached


def scored(grammar, seed):
    """A model with random weights, bags with their labels, and each bag's instance scores and sign."""
    rng, model, (X, Y) = np.random.default_rng(seed), andor.compile(grammar), bags(seed)
    w, bias = rng.normal(size=3), rng.normal() - 1
    model.weights = {"w": w, "bias": bias}
    return model, X, Y, [(x @ w + bias, 2 * y - 1) for x, y in zip(X, Y, strict=True)]


@pytest.mark.parametrize("seed", range(3))
def test_the_witness_grammars_hinge_is_that_of_the_bag_svm(seed):
    model, X, Y, scores = scored("witness", seed)
    assert model.bounds(X, Y).hinge == pytest.approx([max(0, 1 - y * f.max()) for f, y in scores])


@pytest.mark.parametrize("seed", range(3))
def test_at_least_one_is_noisy_or(seed):
    model, X, Y, scores = scored("at_least_one", seed)
    assert model.log_partition(X) == pytest.approx([np.logaddexp(0, f).sum() for f, _ in scores])
    assert model.bounds(X, Y).hinge == pytest.approx([max(0, 1 - y * (f[f > 0].sum() or f.max())) for f, y in scores])


@pytest.mark.parametrize("seed", range(3))
def test_imputed_instance_labels_give_the_instance_svm(seed):
    model, X, Y, scores = scored("instance_labels", seed)
    expected = model.weights["w"] @ model.weights["w"] / 2
    for f, y in scores:
        labels = np.where((y > 0) & ((f > 0) | (f == f.max())), 1, -1)
        expected += np.maximum(0, 1 - labels * f).sum()
    assert model.objective(X, [{"positive": y} for y in Y], andor.Hinge(impute=True))[0] == pytest.approx(expected)


def test_a_negative_bag_pays_for_each_instance():
    model = andor.compile("instance_labels")
    model.weights = {"w": np.zeros(3), "bias": -0.5}
    assert model.objective([np.ones((3, 3))], [{"positive": False}], andor.Hinge(impute=True))[0] == 1.5


@pytest.mark.filterwarnings("ignore:training reached")
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "criterion", ["likelihood", "hinge", "expected_loss", "ramp", andor.Hinge(impute=True)], ids=str
)
def test_the_objective_never_rises_and_the_bags_are_learned(criterion, solver):
    (X, labels), imputes = bags(), not isinstance(criterion, str)
    model = andor.compile("instance_labels" if imputes else "witness")
    Y = [{"positive": y} for y in labels] if imputes else labels
    least = reached(model, X, Y, "auto", criterion=criterion)
    # On so few bags, `sgd` needs more than its limit of passes to be sure of a hard maximum's optimum.
    assert reached(model, X, Y, solver, solver != "sgd", criterion=criterion) <= least * (1 + NEAR)
    assert np.diff([step.objective for step in model.history]).max() <= 1e-9
    guesses = [found["positive"] if imputes else found for found in model.predict(X)]
    assert np.mean(np.equal(guesses, labels)) >= 0.85


def test_the_start_suits_the_scale_of_the_features():
    """Rounding alone sends a few fits to other local minima, so not every pair ends alike."""
    model, ratios = andor.compile("witness"), []
    for seed in range(12):
        X, Y = bags(seed)
        plain = model.fit(X, Y, "hinge", seed=seed).history
        scaled = model.fit([30 * x for x in X], Y, "hinge", C=30**-2, seed=seed).history
        ratios.append([30**2 * scaled[at].objective / plain[at].objective for at in (0, -1)])
    starts, ends = np.transpose(ratios)
    assert starts == pytest.approx(1, rel=0.3) and np.median(ends) == pytest.approx(1, rel=NEAR)


def gestures(seed, count):
    """Both classes pass through the same three poses, in opposite orders, so no sum over frames tells them apart."""
    rng, Y = np.random.default_rng(seed), ["forth", "back"] * (count // 2)
    poses = [(rng.integers(3) + np.arange(6) * (1 if y == "forth" else -1)) % 3 for y in Y]
    return [2 * np.eye(3)[own] + 0.6 * rng.normal(size=(6, 3)) for own in poses], Y


@pytest.mark.parametrize("solver", ["auto", "cutting_plane"])
@pytest.mark.parametrize("criterion", ["likelihood", "hinge"])
@pytest.mark.parametrize("seed", range(3))
def test_hidden_states_are_found_from_the_default_start(solver, criterion, seed):
    (X, Y), (fresh, truth) = gestures(seed, 60), gestures(100 + seed, 200)
    models = [andor.compile("hidden_crf", States=states).fit(X, Y, criterion, solver, seed=seed) for states in (1, 4)]
    without, with_states = (np.mean(np.equal(model.predict(fresh), truth)) for model in models)
    assert without < 0.65 and with_states > 0.9
