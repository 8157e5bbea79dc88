"""Data files, feature templates and metrics."""

import gzip
import json
import random
import re
from math import inf

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

import andor
from andor.formats import Template, read_columns, read_jsonl
from andor.metrics import chunks, evaluate, evaluate_ranking

CLEAN = "The DT B-NP\ncafé NN I-NP\n# # O\n\nRun VB B-VP\n\n"
SAVED = {
    "bom.txt": CLEAN.encode("utf-8-sig"),
    "crlf.txt": CLEAN.replace("\n", "\r\n").encode(),
    "cr.txt": CLEAN.replace("\n", "\r").encode(),
    "tabs.txt": CLEAN.replace(" ", "\t").encode(),
    "aligned.txt": CLEAN.replace(" ", "   ").encode(),
    "trailing.txt": CLEAN.replace("\n", " \t\n").encode(),
    "blanks.txt": ("\n\n" + CLEAN.replace("\n\n", "\n\n\n\n")).encode(),
    "unended.txt": CLEAN.rstrip().encode(),
    "documents.txt": ("-DOCSTART- -X- -X- O\n\n" + CLEAN.replace("\n\nRun", "\n-DOCSTART-\nRun")).encode(),
    "PACKED.TXT.GZ": gzip.compress(CLEAN.encode()),
}

# Every form of output. It is never run, so it costs no machine code.
FORMS = """
domain Kind = {a, b}
domain Point = (y: 0..3, x: 0..3)
input  x: real[n]
output tag[n]: Kind
output span[n, n]: Kind
output at[Kind]: Point
output flag: bool

and Root {
  for t in 0..n { score x[t] * (tag[t] == a) }
  or { and { set span[0, 0] = a }; and { set at[b] = (1, 2) }; and { set flag = true } }
}
"""


@pytest.fixture(scope="module")
def forms():
    return andor.compile_text(FORMS)


@pytest.fixture
def write(tmp_path):
    def written(contents, name="data"):
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return written


@pytest.mark.parametrize("name", SAVED)
def test_columns_are_read_however_they_were_saved(write, name):
    file = read_columns(write(SAVED[name], name))
    assert file.columns[:2] == [("The", "café", "#", "Run"), ("DT", "NN", "#", "VB")]
    assert file.labels() == [["B-NP", "I-NP", "O"], ["B-VP"]]


def test_only_blanks_and_tabs_separate_columns(write):
    assert read_columns(write("1\u00a0000\u2028 O\n")).columns == [("1\u00a0000\u2028",), ("O",)]


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.txt", "A title of sorts\n" + CLEAN, "a.txt:1: expected 3 columns"),
        ("a.txt", CLEAN + "alone\n", "a.txt:7: expected 3 columns, as on most lines, but there are 1"),
        ("a.txt", CLEAN.encode("latin-1"), "a.txt:2: not utf-8 text"),
        ("a.txt.gz", CLEAN, "a.txt.gz: not a gzip file"),
        ("a.txt.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
    ],
)
def test_bad_columns_are_refused_with_their_place(write, name, contents, message):
    with pytest.raises(andor.DataError, match=message):
        read_columns(write(contents, name))


def test_a_label_is_unknown_only_when_asked(write):
    file = read_columns(write("a _\nb ?\nc 1\n"))
    assert file.labels() == [["_", "?", "1"]]
    assert file.labels(unknown=["?"], members=range(3)) == [["_", None, 1]]


def test_a_template_gives_nothing_outside_the_sentence(write):
    template = Template(["# pairs", "U01:%x[-1,0]/%x[0,1]  # why", "", "U02:%x[2,0]", "Ubias", "B"])
    assert read_columns(write(CLEAN)).features(template) == [
        [["U02:#", "Ubias", "BOS"], ["U01:The/NN", "Ubias"], ["U01:café/#", "Ubias", "EOS"]],
        [["Ubias", "BOS", "EOS"]],
    ]


def test_templates_agree_with_expanding_them_token_by_token():
    rng = random.Random(0)
    sentences = [[rng.choices("abc", k=2) for _ in range(rng.randint(1, 7))] for _ in range(40)]
    patterns = [[(rng.randint(-3, 3), rng.randint(0, 1)) for _ in range(rng.randint(1, 4))] for _ in range(12)]
    template = Template(f"U{k}:" + "/".join(f"%x[{at},{c}]" for at, c in p) for k, p in enumerate(patterns))

    def expanded(sentence, t):
        inside = [(k, p) for k, p in enumerate(patterns) if all(0 <= t + at < len(sentence) for at, _ in p)]
        names = [f"U{k}:" + "/".join(sentence[t + at][c] for at, c in p) for k, p in inside]
        return names + ["BOS"] * (t == 0) + ["EOS"] * (t == len(sentence) - 1)

    columns = [[token[c] for sentence in sentences for token in sentence] for c in range(2)]
    found = template.features(columns, list(map(len, sentences)))
    assert found == [[expanded(sentence, t) for t in range(len(sentence))] for sentence in sentences]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("U01:%x[0]", ":2: a macro is written"),
        ("U01:%x[0,-1]", ":2: a macro is written"),
        ("B01:%x[0,0]", ":2: only a bare `B`"),
        ("word=%x[0,0]", ":2: expected a template"),
        ("U01:%x[0,2]", ":2: .* the label aside, it has 2"),
        ("B", "there is no template"),
    ],
)
def test_bad_templates_are_refused(write, line, message):
    with pytest.raises(andor.DataError, match=message):
        read_columns(write(CLEAN)).features(Template(["# a comment", line]))


def test_json_spells_every_annotation(write, forms):
    first = {
        "x": [1, "-inf", -inf],
        "tag": ["a", None, {"any": ["a", "b"]}],
        "span": [[0, 1, "b"], [1, 1, {"any": ["a", {"unset": True}]}]],
        "at": {"partial": [["b", [1, None]]]},
        "flag": {"unset": True},
    }
    data = read_jsonl(write(f'\ufeff{json.dumps(first)}\r\n\r\n{{"x": [], "flag": true}}'), forms.signature)
    assert data.lines == [1, 3]
    assert data.X[0] == {"x": [1, -inf, -inf]}
    assert data.Y[0] == {
        "tag": ["a", None, {"a", "b"}],
        "span": {(0, 1): "b", (1, 1): {"a", andor.UNSET}},
        "at": {"b": (1, None)},
        "flag": andor.UNSET,
    }
    assert (type(data.Y[0]["span"]), type(data.Y[0]["at"])) == (dict, andor.Partial)
    assert data.Y[1] == {"tag": None, "span": None, "at": None, "flag": True}


def test_written_predictions_are_annotations(write, forms):
    data = read_jsonl(write('{"id": "é", "x": [1, 2]}'), forms.signature, annotated=False)
    prediction = {"tag": np.array(["a", "b"], object), "span": {(0, 1): "a"}, "at": {"b": (1, 2)}, "flag": andor.UNSET}
    assert json.loads(*data.written([prediction])) == {
        "id": "é",
        "tag": ["a", "b"],
        "span": [[0, 1, "a"]],
        "at": [["b", [1, 2]]],
        "flag": {"unset": True},
    }
    again = read_jsonl(write("".join(data.written([prediction], with_inputs=True))), forms.signature)
    assert again.X == data.X
    assert again.Y[0] == prediction | {"tag": ["a", "b"]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"x": [1],', "not JSON at column 11"),
        ("[1]", "expected one JSON object"),
        ('{"xx": [1], "flag": true}', "the input `x` is missing; did you mean 'xx'?"),
        ('{"x": [1], "tags": ["a"], "flag": true}', "the output `tag` is missing (write null if it is unknown); did"),
        ('{"x": [1]}', "the output `tag` is missing"),
        ('{"x": [1], "tag": "a"}', "output `tag`: expected a list"),
        ('{"x": [1], "tag": [["a"]]}', "output `tag`: expected a single value"),
        ('{"x": [1], "tag": [{"any": []}]}', "output `tag`: expected a value"),
        ('{"x": [1], "span": [[0, "a"]]}', "output `span`: expected [index, index, value]"),
        ('{"x": [1], "span": {"0": "a"}}', "output `span`: expected a list of"),
        ('{"x": [1], "span": [[0, 0, "a"], [0, 0, "b"]]}', "output `span`: the cell [0, 0] is listed twice"),
    ],
)
def test_bad_json_is_refused_with_its_line(write, forms, line, message):
    with pytest.raises(andor.DataError, match=re.escape(f"data:2: {message}")):
        read_jsonl(write(f"\n{line}\n"), forms.signature)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("B-X I-X B-X O", {("X", 0, 2), ("X", 2, 3)}),
        ("I-X I-X O I-X I-Y", {("X", 0, 2), ("X", 3, 4), ("Y", 4, 5)}),
        ("B I O B B", {("", 0, 2), ("", 3, 4), ("", 4, 5)}),
        ("S-X B-X E-X I-X B-A-B L-A-B", {("X", 0, 1), ("X", 1, 3), ("X", 3, 4), ("A-B", 4, 6)}),
    ],
)
def test_chunks_follow_conlleval(labels, expected):
    assert chunks(labels.split()) == expected


def test_chunk_figures_count_a_new_label_as_wrong():
    model = andor.compile("chain", Tag=["O", "B-X", "I-X"])
    Y = [["B-X", "I-X", "O", "I-NEW"], ["B-X", "O"], ["B-X", None]]
    assert evaluate(model, Y, [["B-X", "I-X", "O", "O"], ["B-X", "O"], ["O", "O"]]) == {
        "examples": 3,
        "cells": 7,
        "accuracy": 71.4286,
        "example_accuracy": 33.3333,
        "precision": 100.0,
        "recall": 66.6667,
        "f1": 80.0,
    }


def test_other_labels_have_no_chunk_figures():
    figures = evaluate(andor.compile("chain", Tag=["NN", "B", "I"]), [["NN", "B"]], [["NN", "I"]])
    assert figures == {"examples": 1, "cells": 2, "accuracy": 50.0, "example_accuracy": 0.0}


def test_figures_of_set_outputs_leave_out_what_is_unknown(forms):
    truth = {
        "tag": [{"a", "b"}, None],
        "span": {(0, 0): "a", (0, 1): "a", (1, 1): "b"},
        "at": andor.Partial({"a": (1, None)}),
    }
    guess = {"tag": ["b", "b"], "span": {(0, 0): "a", (1, 0): "a"}, "at": {"a": (1, 2), "b": (0, 0)}, "flag": True}
    figures = evaluate(forms, [truth], [guess])
    each = figures["outputs"]
    assert [each["span"][key] for key in ("accuracy", "precision", "recall", "f1")] == [25.0, 50.0, 33.3333, 40.0]
    assert (each["at"]["f1"], each["tag"]["cells"], each["flag"]["examples"]) == (100.0, 1, 0)
    assert (figures["cells"], figures["accuracy"], figures["example_accuracy"]) == (6, 50.0, 0.0)


def test_ranking_figures_agree_with_scikit_learn():
    generator = np.random.default_rng(0)
    ranks, scores = generator.integers(0, 3, (4, 25)), generator.normal(size=(4, 25))
    figures = evaluate_ranking(ranks.T.ravel(), scores.T.ravel(), "abcd" * 25)
    assert figures["map"] == pytest.approx(100 * average_precision_score(ranks > 0, scores, average="samples"), 1e-5)
    assert figures["ndcg@10"] == pytest.approx(100 * ndcg_score(2**ranks - 1, scores, k=10), 1e-5)


def test_ties_and_queries_with_nothing_relevant_gain_nothing():
    assert evaluate_ranking([1, 0], [0, 0])["map"] == evaluate_ranking([0, 1], [0, 0])["map"] == 50
    figures = evaluate_ranking([5000, 0, 0, -1], [1, 0, 1, 0], "aabb")
    assert (figures["map"], figures["ndcg@10"]) == (50, 50)


@pytest.mark.parametrize("value", ['"2"', "true", "null", "NaN", "Infinity", "-1", "[1]", "9" * 400])
def test_a_bad_number_under_a_key_names_its_line(forms, tmp_path, value):
    (path := tmp_path / "weighted.jsonl").write_text(f'{{"x": [], "u": 2}}\n\n{{"x": [], "u": {value}}}')
    with pytest.raises(andor.DataError, match=":3: `u`: expected a finite number of 0 or more"):
        read_jsonl(path, forms.signature, annotated=False).numbers("u", least=0)
