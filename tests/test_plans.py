"""What the planner chooses, and what it refuses."""

import numpy as np
import pytest

import andor
from reference.cases import CASES

CHAIN = "domain Tag\ninput x: real[n, D]\noutput y[n]: Tag\nweight u[Tag, D]\nweight p[Tag, Tag]\nweight q[Tag]\n"
EMIT = "for t in 0..n { score u[y[t]] @ x[t] }\n"


def orders(source, **given):
    return {rule.name: rule.order for rule in andor.compile_text(source, **given).signature.rules}


@pytest.mark.parametrize(
    ("name", "rule", "order"),
    [
        ("chain", "Sentence", "O(n·Tag²)"),
        ("parser", "Phrase", "O(n³·Label² + n²·Label³)"),
        ("segmenter", "Segment", "O(n·Kind² + 6·n·Kind)"),
        ("hidden_crf", "Gesture", "O(4·n·D + 16·n·Class)"),
        ("eisner", "Facing", "O(n³)"),
        ("affine_gaps", "Rest", "O(3·n·m)"),
    ],
)
def test_the_known_orders_are_found(name, rule, order):
    assert orders(CASES[name].source)[rule] == order


@pytest.mark.parametrize(
    ("body", "order"),
    [
        ("for t in 0..n { if t > 0 { score p[y[t - 1], y[t]] } }", "n·Tag²"),
        ("for t in 0..n - 1 { score p[y[t], y[t + 1]] }\nscore q[y[0]] - q[y[n - 1]]", "n·Tag²"),
        ("for t in 2..n { score p[y[t - 2], y[t]] + p[y[t - 1], y[t]] }", "n·Tag³"),
        ("for t in 1..n { score p[y[t - 1], y[t]] }\nscore p[y[n - 1], y[0]]", "n·Tag³"),
        ("for t in 1..n, d in 1..3 { if t >= d { score p[y[t - d], y[t]] } }", "n·Tag³"),
    ],
)
def test_a_chain_costs_what_its_window_does(body, order):
    assert set(orders(f"{CHAIN}and S {{ {EMIT}{body} }}")["S"][2:-1].split(" + ")) == {order, "n·Tag·D"}


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *((name, "dp") for name in ("chain", "hidden_crf", "parser", "segmenter", "witness", "second_order")),
        *((name, "junction_tree") for name in ("figure", "siblings", "factorial")),
    ],
)
def test_only_a_loop_takes_a_junction_tree(name, method):
    case = CASES[name]
    plan = andor.compile_text(case.source, **case.given).explain(case.examples(np.random.default_rng(0)))[0]
    assert (plan.method, plan.exact) == (method, True)
    assert method in str(plan)


def test_operations_and_memory_grow_with_the_order():
    model = andor.compile_text(CASES["parser"].source, Label=range(5))
    short, long = model.explain([[[]] * 100, [[]] * 200])
    assert long.operations / short.operations == pytest.approx(8, rel=0.05)
    assert long.bytes / short.bytes == pytest.approx(4, rel=0.05)


def test_an_example_over_the_memory_limit_is_refused_before_anything_is_allocated():
    model = andor.compile_text(CASES["parser"].source, Label=range(500))
    with pytest.raises(andor.TooLarge, match=r"example 1 needs .* TiB"):
        model.predict([[[]] * 2, [[]] * 5000])


def test_text_from_a_grammar_stays_text():
    nasty = '\\"); raise SystemExit #'
    source = f'domain D\noutput y: D\nweight w\nand R {{ score w * (y == "{nasty}") }} # \x0c\u2028raise SystemExit\n'
    model = andor.compile_text(source, D=["a", '"); raise SystemExit #'])
    assert model.signature.sources == {"<text>": source}
    assert not any(line.lstrip().startswith("raise") for line in model.code.splitlines())


def test_generated_code_keeps_names_and_quotes_rules():
    code = andor.compile_text(CASES["parser"].source).code
    assert "#       score branch[a, b, c]" in code
    assert "Phrase[j, i + level, c]" in code


def test_a_constraint_on_transitions_is_tabulated_once_for_all_positions():
    case = CASES["legal_moves"]
    tables = {array.name: array for array in andor.compile_text(case.source, **case.given).signature.arrays}
    assert tables["follow_score"].shared
