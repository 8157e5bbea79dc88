"""Checks the brute-force reference itself, against closed forms and sums done by hand."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest

import reference
from reference import UNSET, Fault, Grammar, Partial
from reference.cases import CASES, FOLDER
from reference.generator import random_case


def derive(grammar, example, **weights):
    """Weights that are not named are 0."""
    zeros = {name: np.zeros(shape) for name, shape in grammar.weight_shapes(example).items()}
    return grammar.derivations(example, zeros | weights)


def load(name, **given):
    return Grammar(CASES[name].source, **CASES[name].given | given)


def run(body, rules=""):
    """The derivations of a root rule, with x = [0.5, 1.5, 2.5], at = [0, 7] and w = [1, -inf]."""
    source = f"input x: real[n]; input at: int[2]; weight w[2]\nand Root {{ {body} }}\n{rules}"
    return derive(Grammar(source), {"x": [0.5, 1.5, 2.5], "at": [0, 7]}, w=[1, -math.inf])


def catalan(n):
    return math.comb(2 * n, n) // (n + 1)


@pytest.mark.parametrize("n", range(1, 5))
def test_counts_match_closed_forms(n):
    sentence, frames = {"words": [[]] * n}, {"x": np.zeros((n, 2))}
    assert len(derive(load("chain"), sentence)) == 3**n
    assert len(derive(load("hidden_crf", States=2), {"frames": frames["x"]})) == 2 * 2**n
    assert len(derive(load("parser"), sentence)) == catalan(n - 1) * 2 ** (2 * n - 1)
    assert len(derive(load("brackets"), {"affinity": np.zeros((2 * n, 2 * n))})) == catalan(n)
    assert len(derive(load("segmenter", Kind=["only"], Longest=n), frames)) == 2 ** (n - 1)
    assert len(derive(load("segmenter", Kind=["only"], Longest=2), frames)) == [1, 2, 3, 5][n - 1]
    assert len(derive(load("witness"), {"bag": frames["x"]})) == n + 1
    projective_trees = math.comb(3 * n, n) // (2 * n + 1)
    assert len(derive(load("eisner"), {"arc": np.zeros((n + 1, n + 1, 1))})) == projective_trees


@pytest.mark.parametrize(("n", "m"), [(0, 3), (1, 1), (2, 3), (4, 4)])
def test_alignments_are_counted_by_delannoy_numbers(n, m):
    delannoy = sum(math.comb(n, k) * math.comb(m, k) * 2**k for k in range(n + 1))
    assert len(derive(load("affine_gaps"), {"a": [0] * n, "b": [1] * m})) == delannoy


def test_a_score_by_hand():
    grammar = load("chain", Tag=["A", "B"], words=["cat", "case:upper", "length"])
    example = {"words": [["cat", "novel"], {"case": "upper", "length": 3.0}]}
    derivations = derive(grammar, example, emit=[[1, 2, 4], [8, 16, 32]], follow=[[0, 0.25], [0.5, 0]])
    (found,) = grammar.agreeing(example, derivations, {"tag": ["B", "A"]})
    assert found.score == 8 + 2 + 3 * 4 + 0.5
    assert found.outputs == {"tag": {(0,): "B", (1,): "A"}}
    assert found.features == {
        ("emit", (1, 0)): 1,
        ("emit", (0, 1)): 1,
        ("emit", (0, 2)): 3,
        ("follow", (1, 0)): 1,
    }


def test_a_chain_matches_matrix_products():
    rng, grammar = np.random.default_rng(0), load("start_stop")
    example = {"emission": rng.normal(size=(4, 3))}
    weights = grammar.random_weights(example, rng)
    forward = np.exp(weights["start"] + example["emission"][0])
    for row in example["emission"][1:]:
        forward = forward @ np.exp(weights["follow"]) * np.exp(row)
    forward *= np.exp(weights["stop"])
    derivations = grammar.derivations(example, weights)
    assert reference.log_partition(derivations) == pytest.approx(np.log(forward.sum()))
    assert grammar.marginals(example, derivations)["tag"][-1] == pytest.approx(forward / forward.sum())
    assert grammar.expected_features(example, derivations)["stop"] == pytest.approx(forward / forward.sum())
    best = grammar.marginals(example, derivations, 0)["tag"].max(axis=1)
    assert best == pytest.approx(reference.log_partition(derivations, 0))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-2 ** 2 + 2 ** -1", -3.5),
        ("-7 // 2 + -7 % 3", -2),
        ("(1 < 2 < 2) + (not 1 == 2)", 1),
        ("x[9] if n > 3 else 1 if n == 2 else 4", 4),
        ("n == 3 or x[9] > 0", 1),
        ("x[1..3] @ [1, 10]", 26.5),
        ("norm(2 * (1, 2) + (1, 0))", 5),
        ("floor(-0.5) + round(2.6) + max(x) + min(3, 2, 4)", 6.5),
        ("0 * inf + 0 * w[1] + 3 * w[0]", 3),
    ],
)
def test_expressions(expression, value):
    assert [derivation.score for derivation in run(f"score {expression}")] == [value]


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("var a: -1..5; score x[a]", 3),
        ("var a: 0..3; score x[a..a + 2] @ [1, 1]", 2),
        ("var a: 0..2; score -w[a]", 1),
        ("var a: 0..2; score x[at[a] + 0]", 1),
        ("var a: 0..5; Next(a)", 2),
        ("var a: 0..2; score x[at[a]]; require a == 0", 1),
        ("var a: 0..2; score 1 // a; score -inf * (a == 0)", 1),
        ("score x[3]; Next(2)", 0),
        ("var a: 0..1; score x[3] + x[a + 3]", 0),
        ("let unused = x[3]", 1),
        ("for t in 0..3 { var a: 0..t + 1 }", 6),
    ],
)
def test_what_rules_a_derivation_out(body, count):
    assert len(run(body, "and Next(i: 0..4) { for t in i..i + 2 { score x[t] } }")) == count


@pytest.mark.parametrize(
    "body",
    [
        "score x[-1]",
        "for t in 0..n { score x[t + 1] }",
        "var a: 0..2; score x[at[a]]",
        "var a: 0..2; let i = at[a]; score x[i]",
        "var a: 0..2; score 1 % a",
        "score inf",
        "score sqrt(-1)",
        "var a: 0..at[2]; score a",
        "Next(4)",
        "set y = 1; set y = 1",
    ],
)
def test_faults(body):
    with pytest.raises(Fault):
        run(body, "output y: 0..2; and Next(i: 0..4) { set y = 0 }")


def test_forms_of_outputs_and_annotations():
    grammar, example = load("boxes"), {"image": np.zeros((1, 2))}
    derivations = derive(grammar, example)
    assert grammar.as_prediction(example, derivations[0]) == {"corner": UNSET, "object": {}}
    lying = {"corner": (0, 0), "object": {(0, 0): ("lying", 2)}}
    (found,) = grammar.agreeing(example, derivations, lying)
    assert grammar.as_prediction(example, found) == lying
    assert grammar.marginals(example, derivations)["object"].shape == (1, 2, 2, 2)
    counts = [
        ({}, 6),
        ({"corner": UNSET}, 1),
        ({"corner": {(0, 0), (0, 1)}}, 5),
        ({"object": {}}, 1),
        ({"object": Partial()}, 6),
        ({"object": {(0, 1): None}}, 3),
    ]
    for annotation, count in counts:
        assert len(grammar.agreeing(example, derivations, annotation)) == count


def test_losses_by_hand():
    grammar, example = load("word_alignment"), {"affinity": np.zeros((1, 2))}
    derivations = derive(grammar, example)  # Equally likely: no link, a link to 0, and a link to 1.
    risks = [grammar.expected_loss(example, derivation, derivations) for derivation in derivations]
    assert risks == pytest.approx([2 * 0.75 / 3, (0.25 + 0.5) / 3, (0.25 + 0.5) / 3])
    assert list(grammar.annotation_losses(example, derivations, {"link": {0: 1}})) == [0.75, 0.5, 0]
    assert list(grammar.annotation_losses(example, derivations, {"link": {0: {0, 1}}})) == [0.75, 0, 0]


def check_consistency(case):
    rng, grammar = np.random.default_rng(0), Grammar(case.source, **case.given)
    examples = case.examples(rng)
    weights = grammar.random_weights(examples[0], rng)
    lists = [grammar.derivations(example, weights) for example in examples]
    assert 3 <= len(examples) <= 5
    assert any(lists)
    for example, derivations in zip(examples, lists, strict=True):
        risks = grammar.expected_losses(example, derivations)
        grammar.marginals(example, derivations)
        if derivations:
            at = rng.integers(len(derivations))
            derivation = derivations[at]
            prediction = grammar.as_prediction(example, derivation)
            same = [other for other in derivations if other.outputs == derivation.outputs]
            assert grammar.agreeing(example, derivations, prediction) == same
            assert grammar.agrees(example, derivation, grammar.random_annotation(example, derivation, rng))
            assert grammar.expected_loss(example, derivation, derivations) == pytest.approx(risks[at])


def test_every_grammar_is_a_case():
    assert set(CASES) == {path.stem for path in FOLDER.glob("*.andor")}


@pytest.mark.parametrize("name", CASES)
def test_written_case(name):
    check_consistency(CASES[name])


@pytest.mark.parametrize("seed", range(20))
def test_random_case(seed):
    check_consistency(random_case(seed))


def test_random_cases_do_not_depend_on_hash_order():
    script = (
        "from reference.generator import random_case\n"
        "for case in map(random_case, range(5)): print(case.source, case.given, case.examples(None))"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=FOLDER.parent, env=os.environ | {"PYTHONHASHSEED": order}
        )
        for order in "12"
    }
    assert len(printed) == 1
