"""Grammars whose graphs are shaped by data: their kernels, their plans, and how they are trained."""

import gc
import pickle

import numpy as np
import pytest

import andor
from andor_runtime.data.batch import Batch
from andor_runtime.fields import structure
from lessons import assert_close, assert_ordered
from networks import grid_edges
from reference.cases import CASES

# Each edge has one of two tied tables, times a gain. The first is learned, and of the second only the gain is.
SHAPED = """
const shape: real[K, K]
input  node: real[n, K]
input  edge: int[m, 2]
input  gain: real[m]
input  is_learned: bool
output y[n]: 0..K
weight table[K, K]
weight scale (init = 1)
and Field {
  for v in 0..n { score node[v, y[v]] }
  for e in 0..m {
    let a = y[edge[e, 0]]; let b = y[edge[e, 1]]
    if is_learned { score gain[e] * table[a, b] } else { score scale * gain[e] * shape[a, b] }
  }
}
"""
DISTANCES = np.abs(np.arange(70) - np.c_[:70])
SHAPES = {
    "potts": (DISTANCES > 0, "POTTS", "POTTS"),
    "linear": (DISTANCES, "LINEAR", "LINEAR"),
    "truncated linear": (np.minimum(DISTANCES, 7.5), "LINEAR", "BANDED"),
    "quadratic": (DISTANCES**2 / 100, "QUADRATIC", "BANDED"),
    "truncated quadratic": (np.minimum(DISTANCES**2 / 100, 15), "QUADRATIC", "BANDED"),
    "band": (np.minimum(DISTANCES**0.5, 2), "BANDED", "BANDED"),
    "any": (np.random.default_rng(0).random((70, 70)), "SCALED", "GENERAL"),
}


def with_method(model, method="auto", **options):
    model.inference = andor.Inference(method, **options)
    return model


@pytest.mark.parametrize("name", SHAPES)
def test_a_structured_table_gets_its_own_kernel_and_the_same_answers(name, monkeypatch):
    (shape, hard, soft), rng, chosen = SHAPES[name], np.random.default_rng(1), set()
    find = structure.Kernels.of
    monkeypatch.setattr(structure.Kernels, "of", lambda *args: chosen.update((found := find(*args)).kinds) or found)
    model = andor.compile_text(SHAPED, shape=shape)
    model.weights["table"] = shape
    node = np.where(rng.random((30, 70)) < 0.2, -np.inf, 3 * rng.normal(size=(30, 70)))
    edge = rng.permuted([(v, rng.integers(v)) for v in range(1, 30)], axis=1)
    Y = [np.argmax(node + rng.normal(size=node.shape), axis=1)]
    falling, mixed, steep = -rng.random(29), rng.normal(size=29), -1000 * rng.random(29)
    for gain in (falling, mixed, steep, np.full(29, -0.3), np.full(29, 20)):
        for is_learned in (False, True):
            X, answers = [{"node": node, "edge": edge, "gain": gain, "is_learned": is_learned}], []
            for method in ("junction_tree", "bp"):
                value, gradient = with_method(model, method).objective(X, Y)
                answers.append([value, model.best(X)[0][0].score, *model.marginals(X), *gradient.values()])
            for expected, found in zip(*answers, strict=True):
                assert_close(found, expected, name)
        if gain is falling:
            assert chosen == {getattr(structure, hard), getattr(structure, soft)}


def image(rng, height, width, labels=2, noise=1.0):
    """A synthetic picture of blocks for the grammar `grid`, and its labels."""
    truth = np.kron(rng.integers(labels, size=(height // 4 + 1, width // 4 + 1)), np.ones((4, 4), int))[:height, :width]
    pixel = np.eye(labels)[truth] + noise * rng.normal(size=(height, width, labels))
    return {"pixel": pixel, "right": np.ones((height, width - 1, 1)), "below": np.ones((height - 1, width, 1))}, truth


def images(seed, count, side, **options):
    rng = np.random.default_rng(seed)
    return map(list, zip(*(image(rng, side, side, **options) for _ in range(count)), strict=True))


def accuracy(model, X, Y):
    return np.mean(np.equal(model.predict(X), Y))


def potts(labels):
    model = andor.compile("grid", Label=range(labels))
    model.weights.update(unary=np.eye(labels), smooth=[0.7])
    return model


@pytest.mark.parametrize(
    ("shape", "labels", "method", "exact", "width"),
    [
        ((1, 50), 2, "dp", True, 1),
        ((12, 12), 2, "junction_tree", True, 12),
        ((70, 70), 2, "graph_cut", True, 70),
        ((70, 70), 3, "graph_cut", False, 70),
    ],
)
def test_each_example_gets_its_own_method(shape, labels, method, exact, width):
    model, X = potts(labels), [image(np.random.default_rng(0), *shape, labels)[0]]
    plan, best = model.explain(X)[0], model.best(X)[0][0]
    assert (plan.method, plan.exact, plan.width, best.exact) == (method, exact, width, exact)
    assert (best.bound == best.score) == exact
    assert_close(model.log_partition(X, [best.outputs], 0), best.score, "the score of its outputs")
    model.marginals(X)
    assert model.reports[0].method == model.explain(X, temperature=1)[0].method == method.replace("graph_cut", "bp")
    model.weights["smooth"] = [-0.7]
    assert model.explain(X)[0].method == method.replace("graph_cut", "bp")


def test_a_querys_tables_do_not_wait_for_the_garbage_collector():
    model, X = potts(3), [image(np.random.default_rng(0), 3, 3, 3)[0]]
    model.predict(X)
    gc.collect()
    gc.disable()
    try:
        before = sum(type(it) is Batch for it in gc.get_objects())
        model.predict(X)
        assert sum(type(it) is Batch for it in gc.get_objects()) == before
    finally:
        gc.enable()


def test_a_forced_junction_tree_that_cannot_fit_names_the_example_and_its_need():
    rng, model = np.random.default_rng(0), with_method(potts(3), "junction_tree")
    with pytest.raises(andor.TooLarge, match=r"example 1: .* width 40, and a table of 2\^65 entries"):
        model.predict([image(rng, 3, 3, 3)[0], image(rng, 40, 40, 3)[0]])


def test_answers_depend_on_neither_the_batch_nor_the_threads_and_graphs_are_planned_once(monkeypatch):
    X = [*next(images(0, 6, 40, labels=3)), *next(images(0, 2, 5, labels=3))]
    together = with_method(potts(3), threads=2).marginals(X)
    model, built = with_method(potts(3), threads=1), []
    build = model.state.engine.graphs._build
    monkeypatch.setattr(model.state.engine.graphs, "_build", lambda *args: built.append(1) or build(*args))
    for x, expected in zip(X, together, strict=True):
        np.testing.assert_array_equal(model.marginals([x])[0], expected)
    assert len(built) == 2


def test_bad_edges_and_gains_are_errors_that_name_their_place():
    x = {"node": np.ones((3, 2)), "edge": [[0, 1], [1, 2]], "contrast": [1, 1]}
    model = andor.compile_text(CASES["field"].source)
    for edge in ([[0, 1], [1, 3]], [[-1, 1], [1, 2]]):
        with pytest.raises(andor.DataError, match=r"example 1: .*<text>:13"):
            model.predict([x, x | {"edge": edge}])
    tied = {"node": np.ones((3, 2)), "edge": x["edge"], "gain": [1, -np.inf], "is_learned": True}
    with pytest.raises(andor.DataError, match=r"example 0: what multiplies a tied factor must be a finite number"):
        andor.compile_text(SHAPED, shape=np.eye(2)).predict([tied])


@pytest.mark.parametrize("memory", [None, 0, 2**20])
def test_an_input_of_minus_infinity_times_a_negative_gain_is_an_error(memory):
    source = "input edge: int[m, 2]\ninput x: real[n, D]\ninput gain: real[m]\noutput y[n]: 0..3\nweight w[3, 3, D]\n"
    source += "and F { for e in 0..m { score gain[e] * (w[y[edge[e, 0]], y[edge[e, 1]]] @ x[0]) } }"
    model = andor.compile_text(source)
    model.weights["w"] = np.ones((3, 3, 1))
    good = {"edge": [[0, 1], [1, 2]], "x": np.ones((3, 1)), "gain": [1, -1]}
    X = [good, good | {"x": np.full((3, 1), -np.inf)}]
    with pytest.raises(andor.DataError, match="example 1: what multiplies a tied factor"):
        model.log_partition(X if memory is None else andor.Lazy(X, dict, memory))


def test_small_constant_grids_are_fields_too():
    source = "input x: real[8, 8, K]\noutput y[8, 8]: 0..K\nweight w (init = 1)\nand G {\n"
    source += "for i in 0..8, j in 0..8 { score x[i, j, y[i, j]] }\n"
    source += "for i in 1..8, j in 0..8 { score w * (y[i, j] == y[i - 1, j]) + w * (y[j, i] == y[j, i - 1]) } }"
    assert andor.compile_text(source).explain(np.zeros((1, 8, 8, 21)))[0].method == "graph_cut"


def test_a_short_list_of_edges_is_a_field_too():
    source = "input edge: int[7, 2]\noutput y[8]: 0..20\nweight p[20, 20]\n"
    model = andor.compile_text(source + "and Tree { for e in 0..7 { score p[y[edge[e, 0]], y[edge[e, 1]]] } }")
    plan = model.explain([[[k // 2, k + 1] for k in range(7)]])[0]
    assert (plan.method, plan.width) == ("dp", 1)


def test_validation_does_not_stop_blended_before_it_has_cooled():
    X, Y = images(4, 3, 24, labels=3)
    plain = andor.compile("grid").fit(X, Y, "hinge").history[-1].objective
    assert andor.compile("grid").fit(X, Y, "hinge", validation=(X, Y)).history[-1].objective < 1.1 * plain


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "Inner() }\nand Inner { var h[n]: bool; for e in 0..m { score h[edge[e, 0]] == h[edge[e, 1]] }",
            "only the root",
        ),
        ("var h[n]: bool; require sum(h) < 3", "grows with the example"),
    ],
)
def test_what_cannot_be_a_field_gets_a_clear_error(body, message):
    with pytest.raises(andor.GrammarError, match=message):
        andor.compile_text(f"input x: real[n]\ninput edge: int[m, 2]\nand R {{ {body} }}")


@pytest.mark.parametrize("solver", ["lbfgs", "frank_wolfe", "cutting_plane", "blended"])
@pytest.mark.parametrize("criterion", ["likelihood", "hinge"])
def test_solvers_reach_one_optimum_where_inference_is_exact(criterion, solver):
    X, Y = images(1, 5, 5)
    best = andor.compile("grid").fit(X, Y, criterion, "lbfgs", C=0.1).history[-1].objective
    assert andor.compile("grid").fit(X, Y, criterion, solver, C=0.1).objective(X, Y, criterion, C=0.1)[0] < best * 1.005


@pytest.mark.parametrize("hidden", [0, 0.9])
@pytest.mark.parametrize("criterion", ["likelihood", "hinge", "softmax_margin"])
def test_the_blended_objective_never_rises(criterion, hidden):
    (X, Y), rng = images(2, 3, 12, labels=3), np.random.default_rng(0)
    Y = [np.where(rng.random(y.shape) < hidden, None, y) for y in Y]
    model = with_method(andor.compile("grid", Label=range(3)), "bp").fit(X, Y, criterion, andor.Blended(refresh=1))
    assert model.converged
    assert_ordered(*(step.objective for step in reversed(model.history)))
    assert accuracy(model, *images(3, 3, 12, labels=3)) > 0.7


def test_blended_reaches_the_optimum_of_converged_convex_bp():
    X, Y = images(2, 3, 12, labels=3)
    model = with_method(andor.compile("grid"), andor.ConvexBP(max_sweeps=2000))
    blended, nested = (model.fit(X, Y, solver=solver).history[-1].objective for solver in ("blended", "lbfgs"))
    assert blended == pytest.approx(nested, rel=1e-4)


@pytest.mark.parametrize(
    ("criterion", "labels", "is_blended"),
    [("hinge", 2, False), ("hinge", 3, True), ("likelihood", 2, True), ("ramp", 3, True), ("perceptron", 3, False)],
)
def test_auto_trains_on_a_bound_just_where_inference_is_approximate(criterion, labels, is_blended):
    (X, Y), (X_test, Y_test) = (images(seed, 3, 24, labels=labels) for seed in (4, 5))
    model = pickle.loads(pickle.dumps(andor.compile("grid").fit(X, Y, criterion)))
    assert (
        accuracy(model, X_test, Y_test)
        > np.mean([x["pixel"].argmax(-1) == y for x, y in zip(X_test, Y_test, strict=True)]) + 0.1
    )
    model.log_partition(X_test)
    assert (model.reports[0].bound < np.inf) == is_blended


def test_auto_gives_up_cuts_when_the_weights_leave_them():
    source = CASES["field"].source.replace("(min = 0)", "")
    rng, checkers = np.random.default_rng(0), np.add(*np.indices((24, 24))).ravel() % 2
    X = [
        {
            "node": checkers[:, None] - 0.5 + rng.normal(size=(576, 1)),
            "edge": grid_edges(24, 24),
            "contrast": [1] * 1104,
        }
    ]
    model = andor.compile_text(source, K=2).fit(X, [checkers], "hinge")
    assert model._fitted.counting == (1, 1)
    assert accuracy(model, X, [checkers]) > 0.95
