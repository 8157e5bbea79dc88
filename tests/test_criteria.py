"""Criteria and their bounds against enumeration, and the inequalities between them."""

import numpy as np
import pytest

import andor
from andor_runtime.choices import CRITERIA
from laws import Trial
from lessons import Lesson, assert_close, assert_ordered
from problems import flat, sequences
from reference.cases import CASES

# Between them: hidden choices, `set` outputs, a declared loss, `cost`, and a `loss_only` input.
GRAMMARS = ["chain", "witness", "word_alignment", "boundary_cost"]
NAMED = {
    "likelihood": (1, 0, "agree"),
    "softmax_margin": (1, 1, "agree"),
    "hinge": (0, 1, "agree"),
    "perceptron": (0, 0, "agree"),
    "expected_loss": (1, 1, "all"),
    "ramp": (0, 1, "all"),
}


@pytest.mark.parametrize("grammar", GRAMMARS)
def test_criteria_match_enumeration(grammar):
    assert NAMED.keys() == CRITERIA.keys() - {"ranking"}
    for seed in range(3):
        lesson = Lesson(Trial(CASES[grammar], seed))
        for name, parts in NAMED.items():
            lesson.check_objective(andor.Criterion(*parts), name)
        for parts in (0.3, 2.5, "agree"), (2, 0.1, "all"), (0, 3, "agree"), (4, 0, "agree"):
            lesson.check_objective(andor.Criterion(*parts))


@pytest.mark.parametrize("grammar", GRAMMARS)
def test_bounds_match_enumeration_and_are_in_order(grammar):
    for seed in range(12):
        it = Lesson(Trial(CASES[grammar], seed, scale=[0.1, 1, 5][seed % 3])).check_bounds()
        assert_ordered(it.mean_loss, it.expected_loss, it.max_loss, tolerance=1e-6)
        assert_ordered(it.best_loss, it.ramp, it.hinge)
        assert_ordered(np.abs(it.expected_loss - it.ramp), it.log_count)
        assert_ordered(it.expected_loss, it.hinge + it.log_count)
        assert_close(it.expected_loss, it.softmax_margin - it.likelihood, "the identity")


@pytest.mark.parametrize("seed", range(4))
def test_limits_of_the_family(seed):
    lesson = Lesson(Trial(CASES["chain"], seed))
    model, X, Y = lesson.model, lesson.X, lesson.Y
    it, best = model.bounds(X, Y), model.log_partition(X, temperature=0)
    assert_ordered(best, model.log_partition(X), best + it.log_count)
    faint = model.objective(X, Y, andor.Criterion(1, 1e-6, "all"))[0] - flat(model) @ flat(model) / 2
    assert faint / 1e-6 == pytest.approx(it.mean_loss.sum(), rel=1e-4)
    model.weights = {name: 1e5 * values for name, values in lesson.trial.weights.items()}
    it = model.bounds(X, Y)
    ties = model.log_partition(X) - model.log_partition(X, temperature=0)
    assert_close(it.expected_loss[ties < 1e-6], it.ramp[ties < 1e-6], "at large weights", 1e-6)


def test_a_tie_on_the_margin_is_a_support_example():
    model = andor.compile("svm", Bias=0)
    model.weights["w"] = np.eye(5)[0]
    found = model.bounds(np.outer([0.5, 1, 1.5], np.eye(5)[0]), [True] * 3)
    assert found.hinge.tolist() == [0.5, 0, 0]
    assert found.support.tolist() == [True, True, False]


def test_an_annotation_that_nothing_agrees_with():
    model = andor.compile("dense_chain", Tag=["a", "b", "c"])
    X, _ = sequences(count=3)
    X, Y = [x[:2] for x in X], [["a", "a"], ["a", "b"], ["c", "b"]]
    rng = np.random.default_rng(0)
    follow = rng.normal(size=(3, 3))
    follow[0, 1] = -np.inf
    model.weights = {"emit": rng.normal(size=(3, 3)), "follow": follow}
    with pytest.raises(andor.NoDerivation, match=r"example 1: .*tag\[1\]"):
        model.objective(X, Y)
    assert model.objective(X, Y, unreachable="skip")[0] == pytest.approx(model.objective(X[::2], Y[::2])[0])
    nearest = [model.log_partition(X[1:2], [list(tags)])[0] for tags in ("aa", "ac", "bb", "cb")]
    expected = model.log_partition(X[1:2])[0] - np.logaddexp.reduce(nearest)
    assert model.bounds(X, Y, "nearest").likelihood[1] == pytest.approx(expected)
    with pytest.warns(UserWarning, match="skipped 1"):
        assert model.fit(X, Y, unreachable="skip", warm_start=True).skipped == [1]
