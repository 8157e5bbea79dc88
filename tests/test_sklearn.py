"""`andor.sklearn.Estimator` under scikit-learn's own checks, and in its tools."""

import os
import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import andor
from andor.compiling import read_grammar
from andor.sklearn import Estimator
from andor_runtime import generated
from problems import bags, flat, points, sequences


def test_the_multi_class_grammar_passes_the_estimator_checks(monkeypatch):
    monkeypatch.setattr(generated.Generated, "settings", lambda *_: {})  # One machine code for any number of classes.
    results = check_estimator(Estimator("multiclass_svm"), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 55


def test_a_classifier_in_a_pipeline_is_logistic_regression():
    X, Y = points()
    y = np.where(Y, "yes", "no")
    ours, theirs = (
        make_pipeline(StandardScaler(), it).fit(X, y)
        for it in (Estimator("svm", solver=andor.LBFGS(1e-12)), LogisticRegression(tol=1e-10))
    )
    assert is_classifier(ours) and ours.predict(X).tolist() == theirs.predict(X).tolist()
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


def test_the_score_of_sequences_is_the_share_of_right_labels():
    X, Y = sequences()
    estimator = pickle.loads(pickle.dumps(Estimator("dense_chain").fit(X, Y)))
    Y[0][0] = "never seen"
    assert not is_classifier(estimator) and not hasattr(estimator, "predict_proba")
    assert estimator.score(X, Y) == pytest.approx(np.mean(np.concatenate(estimator.predict(X)) == np.concatenate(Y)))


def test_model_selection_on_sequences():
    X, Y = sequences()
    scaled = FunctionTransformer(lambda X: [2 * x for x in X])
    pipeline = make_pipeline(scaled, Estimator("dense_chain", Tag=["a", "b", "c"]))
    assert cross_val_score(pipeline, X, Y, cv=2).min() > 0.6
    assert list(map(len, cross_val_predict(pipeline, X, Y, cv=2))) == list(map(len, Y))
    grid = {"C": [1e-9, 1], "solver__max_passes": [500]}
    alone, both = (GridSearchCV(Estimator("dense_chain", solver=andor.LBFGS()), grid, cv=2, n_jobs=n) for n in (1, 2))
    scores = [search.fit(X, Y).cv_results_["mean_test_score"].tolist() for search in (alone, both)]
    assert scores[0] == scores[1] and both.best_estimator_.solver.max_passes == 500


def test_a_grammars_constants_are_parameters():
    estimator = clone(Estimator("svm", Bias=1)).set_params(Bias=0, C=2)
    assert clone(estimator).get_params().items() >= {"Bias": 0, "C": 2}.items()
    with pytest.raises(andor.GrammarError, match="`Bais` was given"):
        estimator.set_params(Bais=0).fit(*points())


def test_ranking_is_scored_by_its_pairs():
    X, _ = points()
    estimator = Estimator("ranker", criterion="ranking", C=100).fit(X, X[:, 0], groups=np.arange(60) % 2)
    assert estimator.score(X, X[:, 0]) > 0.95 > 0.05 > estimator.score(X, -X[:, 0])


def test_a_search_routes_queries_to_the_fit_and_the_score():
    (X, _), groups = points(), np.arange(60) % 4
    X[:, 1], y = groups, X[:, 0] + 100 * groups  # Only pairs across queries would give the second column a weight.
    with config_context(enable_metadata_routing=True):
        ranker = Estimator("ranker", criterion="ranking").set_fit_request(groups=True).set_score_request(groups=True)
        search = GridSearchCV(ranker, {"C": [100]}, cv=GroupKFold(2)).fit(X, y, groups=groups)
    grouped, pooled = (flat(clone(ranker).set_params(C=100).fit(X, y, groups=it).model_) for it in (groups, None))
    assert search.best_score_ > 0.9 and abs(grouped[1]) < 0.1 * pooled[1]
    np.testing.assert_array_equal(flat(search.best_estimator_.model_), grouped)


def test_validation_takes_the_classes_that_fit_does():
    X, Y = points()
    y = np.where(Y, "yes", "no")
    estimator = Estimator(andor.compile("svm")).fit(X, y, validation=(X, y))
    assert min(it.validation for it in estimator.model_.history) == pytest.approx(1 - estimator.score(X, y))


def test_a_grammars_file_is_read_again_when_it_changes_and_not_after_a_fit(tmp_path):
    (X, Y), path = points(), tmp_path / "mine.andor"
    path.write_text("input x: real[n]\noutput at: 0..n\nweight w\nand R { score w * x[at] }")
    os.utime(path, (0, 1))
    assert not is_classifier(Estimator(path)), "its values depend on the example"
    path.write_text(read_grammar("svm")[0])
    estimator = Estimator(path).fit(X, Y)
    path.unlink()
    assert is_classifier(estimator) and pickle.loads(pickle.dumps(estimator)).score(X, Y) > 0.7


def test_the_decision_function_sums_over_hidden_choices_as_predict_does():
    X, Y = bags()
    estimator = Estimator("witness").fit(X, Y)
    np.testing.assert_allclose(expit(estimator.decision_function(X)), estimator.predict_proba(X)[:, 1])
