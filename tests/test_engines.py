"""The solvers of factor graphs, against brute force."""

import logging
from itertools import combinations, pairwise

import numpy as np
import pytest

import andor
from andor_runtime.fields import schedule
from lessons import assert_close, assert_ordered
from networks import grid_edges, joint, marginals, random_forest, random_graph, soft_maximum, with_tables

pytestmark = pytest.mark.inference

HARDSHIPS = [{}, {"scale": 300.0}, {"forbidden": 0.15}, {"scale": 0.0, "forbidden": 0.1}]


def network(sizes, factors, method="auto", evidence=None, **options):
    graph = andor.FactorGraph(sizes, factors, evidence)
    graph.inference = andor.Inference(method, **options)
    return graph


def check_exact(graph, scores):
    for temperature in (0, 0.4, 1):
        assert_close(graph.log_partition(temperature), soft_maximum(scores, temperature), f"S at {temperature}")
        assert graph.report.exact
    if scores.max() == -np.inf:
        for query in (graph.best, graph.marginals):
            with pytest.raises(andor.NoDerivation):
                query()
        return
    best = graph.best()
    assert_close([best.score, best.bound, scores[tuple(best.outputs)]], scores.max(), "the best")
    assert_close(np.concatenate(graph.marginals()), np.concatenate(marginals(scores)), "marginals")


@pytest.mark.parametrize("options", HARDSHIPS)
@pytest.mark.parametrize("method", ["auto", "junction_tree"])
def test_exact_methods_match_enumeration(method, options):
    rng = np.random.default_rng(1)
    for _ in range(60):
        sizes, factors = random_graph(rng, **options)
        evidence = {v: rng.integers(size) for v, size in enumerate(sizes) if rng.random() < 0.15}
        check_exact(network(sizes, factors, method, evidence), joint(sizes, factors, evidence))


@pytest.mark.parametrize("sizes", [[2] * 15, [3] * 10, [7, 2, 300, 3, 2, 5]])
def test_cliques_of_several_blocks_match_enumeration(sizes):
    rng = np.random.default_rng(2)
    for share in (0.5, 0.7, 1):
        scopes = [pair for pair in combinations(range(len(sizes)), 2) if rng.random() < share]
        factors = with_tables(rng, sizes, [*scopes, (0, 3, 5)], 1.0, 0.02)[1]
        check_exact(network(sizes, factors, "junction_tree"), joint(sizes, factors))


@pytest.mark.parametrize("options", HARDSHIPS)
def test_bp_is_exact_on_trees(options):
    rng = np.random.default_rng(3)
    for _ in range(40):
        sizes, factors = random_forest(rng, **options)
        graph = network(sizes, factors, "bp")
        check_exact(graph, joint(sizes, factors))
        assert network(sizes, factors).explain().method == "dp"


@pytest.mark.parametrize("options", HARDSHIPS)
@pytest.mark.parametrize(("temperature", "node", "factor"), [(1, 1, 1), (0.3, 0.1, 0.25), (0, 1, 1)])
def test_the_bound_of_convex_bp_holds_and_never_rises(temperature, node, factor, options):
    rng = np.random.default_rng(4)
    for _ in range(15):
        sizes, factors = random_graph(rng, **options)
        scores, bounds = joint(sizes, factors), []
        for sweeps in (0, 1, 2, 3, 8, 40):
            graph = network(sizes, factors, andor.ConvexBP(node=node, factor=factor, max_sweeps=sweeps))
            value = graph.log_partition(temperature)
            bounds.append(graph.report.bound)
            if not temperature and scores.max() > -np.inf:
                assert_close(value, scores[tuple(graph.best().outputs)], "the score of the derivation")
                assert value > -np.inf
        if scores.max() > -np.inf:
            assert_ordered(soft_maximum(scores, temperature), *reversed(bounds))


@pytest.mark.parametrize(
    "method", [andor.BP(tolerance=1e-12), andor.ConvexBP(tolerance=1e-12, factor=0.5, max_sweeps=999)]
)
def test_beliefs_are_the_derivative_of_the_value(method):
    rng = np.random.default_rng(5)
    sizes, factors = with_tables(rng, [3] * 9, [*grid_edges(3, 3), (0, 4, 8)], 0.5, 0.05)
    beliefs = network(sizes, factors, method).marginals()
    for v in (0, 4):
        up, down = (network(sizes, [*factors, ([v], [0, step, 0])], method).log_partition() for step in (1e-5, -1e-5))
        assert_close((up - down) / 2e-5, beliefs[v][1], "a belief", 1e-7)


def test_loopy_bp_comes_close_and_says_that_it_is_approximate(caplog):
    sizes, factors = with_tables(np.random.default_rng(6), [2] * 16, [*grid_edges(4, 4), *np.c_[:16]], 0.5, 0)
    graph, scores = network(sizes, factors, budget=10), joint(sizes, factors)
    with caplog.at_level(logging.WARNING, "andor"):
        assert_close(graph.marginals(), marginals(scores), "marginals", 0.01)
    assert [record.message for record in caplog.records] == ["inference was approximate, by bp, for 1 of 1 examples"]
    assert (graph.report.exact, graph.report.converged, graph.explain().exact) == (False, True, False)
    assert 2 < graph.report.sweeps < 50
    hurried = network(sizes, factors, andor.BP(max_sweeps=2))
    hurried.log_partition()
    assert (hurried.report.converged, hurried.report.sweeps) == (False, 2)
    assert "did not converge" in caplog.records[-1].message


@pytest.mark.parametrize("method", [andor.BP(tolerance=1e-12), andor.ConvexBP(tolerance=1e-12, max_sweeps=999)])
def test_bands_reach_the_same_messages_on_any_number_of_threads(method, monkeypatch):
    edges = np.r_[grid_edges(150, 6), np.c_[: 149 * 6 - 1, 7 : 150 * 6]]  # The diagonals skip a level.
    problem = with_tables(np.random.default_rng(8), [3] * 900, [*edges, *np.c_[:900]], 0.3, 0)
    whole = network(*problem, method)
    expected = whole.log_partition(), whole.marginals()
    monkeypatch.setattr(schedule, "_LEAST_BAND", 500)
    one, three = (network(*problem, method, threads=threads) for threads in (1, 3))
    assert (one.log_partition(), one.best().score) == (three.log_partition(), three.best().score)
    np.testing.assert_array_equal(one.marginals(), three.marginals())
    assert_close(one.log_partition(), expected[0], "the value")
    assert_close(one.marginals(), expected[1], "marginals")
    plan = one._planner.free.part.schedule
    bands, nodes = np.full(900, -1), plan.block_nodes.reshape(-1, 8)
    for number, (start, stop) in enumerate(plan.bands):
        bands[nodes[start:stop][nodes[start:stop] >= 0]] = number
    a, b = bands[edges.T]
    assert bands.max() >= 3
    assert ((a == b) | (a < 0) | (b < 0)).all()


def test_damping_settles_messages_that_would_swing():
    rng, settled = np.random.default_rng(7), {0: 0, None: 0}
    for _ in range(30):
        couplings = [(pair, 1.2 * rng.normal() * (2 * np.eye(2) - 1)) for pair in combinations(range(8), 2)]
        factors = couplings + with_tables(rng, [2] * 8, np.c_[:8], 0.3, 0)[1]
        for damping in settled:
            graph = network([2] * 8, factors, andor.BP(damping=damping, max_sweeps=500))
            graph.log_partition()
            settled[damping] += graph.report.converged
    assert settled[None] > settled[0]


def test_an_approximate_derivation_keeps_to_hard_constraints_or_there_is_none():
    rng, outcomes = np.random.default_rng(8), set()
    for _ in range(40):
        edges = [pair for pair in combinations(range(9), 2) if rng.random() < 0.45]
        factors = [(pair, np.where(np.eye(3), -np.inf, 0.1 * rng.normal(size=(3, 3)))) for pair in edges]
        scores, graph = joint([3] * 9, factors), network([3] * 9, factors, "bp")
        outcomes.add(is_possible := scores.max() > -np.inf)
        assert (graph.log_partition(0) > -np.inf) == is_possible
        if is_possible:
            best = graph.best()
            assert_close(best.score, scores[tuple(best.outputs)], "its score")
            assert_ordered(best.score, scores.max(), best.bound)
    assert outcomes == {False, True}


def submodular(rng, count, edges, hard=0.0):
    factors = with_tables(rng, [2] * count, [*edges, *np.c_[:count]], 1.0, 0)[1]
    for _, table in factors[: len(edges)]:
        table[1, 1] = table[0, 1] + table[1, 0] - table[0, 0] + rng.exponential()
        table[0, 1] = -np.inf if rng.random() < hard else table[0, 1]
    return factors


@pytest.mark.parametrize("hard", [0, 0.2])
def test_a_cut_is_exact_for_submodular_binary_scores(hard):
    rng = np.random.default_rng(9)
    for _ in range(60):
        count = rng.integers(2, 13)
        factors = submodular(rng, count, rng.integers(count, size=(rng.integers(4 * count), 2)), hard)
        evidence = {0: rng.integers(2)} if rng.random() < 0.3 else {}
        graph, scores = network([2] * count, factors, "graph_cut", evidence), joint([2] * count, factors, evidence)
        best = graph.best()
        assert best.exact
        assert_close([best.score, scores[tuple(best.outputs)]], scores.max(), "the best")


def test_a_cut_of_a_larger_graph_matches_a_junction_tree():
    rng = np.random.default_rng(10)
    for strength in (0.5, 1, 3):
        factors = [(pair, strength * rng.random() * np.eye(2)) for pair in grid_edges(10, 60)]
        factors += with_tables(rng, [2] * 600, np.c_[:600], 1.0, 0)[1]
        scores = [network([2] * 600, factors, method).best().score for method in ("graph_cut", "junction_tree")]
        assert_close(*scores, "the best score")


def test_expansion_ends_where_no_move_gains():
    rng, distances = np.random.default_rng(11), np.minimum(np.abs(np.arange(4) - np.c_[:4]), 2)
    for _ in range(20):
        factors = [(pair, -rng.random() * distances) for pair in grid_edges(3, 3)]
        factors += with_tables(rng, [4] * 9, np.c_[:9], 1.0, 0.05)[1]
        scores, best = joint([4] * 9, factors), network([4] * 9, factors, "graph_cut").best()
        moves = max(scores[np.ix_(*([own, label] for own in best.outputs))].max() for label in range(4))
        assert_close([scores[tuple(best.outputs)], moves], best.score, "the score")
        assert_ordered(best.score, scores.max(), best.bound)


def test_each_component_gets_its_own_method():
    rng = np.random.default_rng(12)
    small = with_tables(rng, [3] * 4, [*pairwise([0, 1, 2, 3, 0])], 1.0, 0)[1]
    large = [(4 + pair, 0.3 * np.eye(3)) for pair in grid_edges(30, 30)]
    graph = network([3] * 904, small + large)
    assert_close(graph.marginals()[:4], marginals(joint([3] * 4, small)), "the small component's marginals")
    plan = graph.explain()
    assert (plan.method, plan.exact, graph.explain(temperature=1).method) == ("graph_cut", False, "bp")
    assert "junction tree of width 2 fits" in str(plan)
    assert "the budget is 2e+09" in str(plan)


def test_evidence_that_cuts_the_loops_makes_inference_exact():
    factors = [(pair, 0.3 * np.eye(3)) for pair in grid_edges(30, 30)]
    graph = network([3] * 900, factors, evidence={v: 0 for v in range(900) if v // 30 % 2})
    assert (graph.explain().method, graph.explain().exact) == ("dp", True)


@pytest.mark.parametrize(
    ("side", "method", "error", "message"),
    [
        (
            12,
            "junction_tree",
            andor.TooLarge,
            r"would have [\d.e+]+ entries in all \([\d.]+ [GT]iB\), and the limit is 8 GiB",
        ),
        (60, "junction_tree", andor.TooLarge, r"width 60, and a table of 2\^142 entries \(about 10\^44 bytes\)"),
        (3, "dp", andor.Error, "has 4 loops"),
        (3, "graph_cut", andor.Error, "submodular"),
    ],
)
def test_a_forced_method_that_does_not_fit_says_why(side, method, error, message):
    graph = network([5] * side**2, [(pair, -np.eye(5)) for pair in grid_edges(side, side)], method)
    with pytest.raises(error, match=message):
        graph.best()
