"""The `andorc` command. All that runs is the library's `chain` and `ranker`, so little machine code is compiled."""

import gzip
import json
import os
import subprocess
import sys
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import andor
from andor.cli import main
from andor.compiling import read_grammar
from andor_runtime.data import vocabulary
from andor_runtime.modelfile import ModelFile

GRAMMARS = Path(__file__).parent / "grammars"
TRAINING = "the DT B-NP\ndog NN I-NP\nbarks VB O\n\na DT B-NP\ncafé NN I-NP\nopens VB O\n\ndogs NN B-NP\nbark VB O\n"
WORDS = '{"words": [["u"], {"v": 1}], "tag": ["a", "b"]}\n\n{"id": 7, "words": [["v"]], "tag": ["b"]}\n'


def andorc(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert not (status and result.stdout)
    return result


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.txt").write_text(TRAINING, "utf-8")
    Path("words.jsonl").write_text(WORDS)


@pytest.fixture(scope="module")
def chunker(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("chunker")):
        Path("template").write_text("U0:%x[0,0]\nU1:%x[0,1]\nB\n")
        andorc("train", "chain", "-", "--template", "template", "-o", "m", "-C", 10, stdin=TRAINING)
        Path("template").unlink()
        return Path("m").resolve()


def test_version():
    assert andorc("--version").stdout == f"andorc {version('andorc')}\n" == f"andorc {andor.__version__}\n"


def test_a_grammar_is_told_from_a_model(chunker):
    andorc("new", "mine")
    for command in [("predict", "mine.andor", "train.txt"), ("eval", "chain", "train.txt"), ("weights", "chain")]:
        assert (
            f"is a grammar, not a model; make one with `andorc train {command[1]}" in andorc(*command, status=1).stderr
        )
    assert andorc("explain", chunker, "train.txt").stdout.startswith("examples: 3;")
    assert "no entry has the index 'B-PN'" in andorc("weights", chunker, "--about", "B-PN").stderr


def test_scoring_bare_examples_points_to_the_function_for_them():
    with pytest.raises(TypeError, match=r"use andor\.metrics\.evaluate"):
        andor.score(andor.compile("chain"), [[["u"]]], [["a"]])
    assert andor.__getattr__("metrics").evaluate(andor.compile("chain", Tag=["a"]), [["a"]], [["a"]])["accuracy"] == 100


def test_a_compiled_module_runs_without_its_source():
    Path("tagger.andor").write_text(read_grammar("chain")[0])
    assert "Sentence" in andorc("compile", "tagger.andor", "-o", "out/new").stdout
    assert json.loads(Path("out/new/tagger.ir.json").read_text("utf-8"))["rules"][0]["name"] == "Sentence"
    Path("tagger.andor").unlink()
    job = """
import andor
model = andor.compile("out/new/tagger.py").fit([[["u"], ["v"]]], [["a", "b"]], C=10)
print(*model.predict([[["u"], ["v"]]])[0])
"""
    assert subprocess.check_output([sys.executable, "-c", job], text=True) == "a b\n"


def test_compile_keeps_constants_domains_and_arrays():
    andorc("compile", GRAMMARS / "hidden_crf.andor", "-o", ".", "-D", "States=7", "-D", "Class=yes,no")
    assert andor.compile("hidden_crf.py").domains["State"] == list(range(7))
    assert list(andor.compile("hidden_crf.py").domains["Class"]) == ["yes", "no"]
    assert list(andor.compile("hidden_crf.py", Class=["a", "b", "c"]).domains["Class"]) == ["a", "b", "c"]
    arrays = {"legal": [[1, 1, 0], [1, 1, 1], [1, 1, 1]], "bonus": [0, -np.inf, 1.5], "group": [0, 1, 1]}
    andorc("compile", GRAMMARS / "legal_moves.andor", "-o", ".", *(f"-D{k}={json.dumps(v)}" for k, v in arrays.items()))
    andor.compile("legal_moves.py").save("m")
    andor.compile(GRAMMARS / "legal_moves.andor", **arrays).save("expected")
    np.testing.assert_equal(ModelFile.read(Path("m")).arrays, ModelFile.read(Path("expected")).arrays)


def test_constant_arrays_are_given_as_json_lists_or_files():
    Path("legal.json").write_text("[[1, 1, 0], [1, 1, 1], [1, 1, 1]]")
    grammar = GRAMMARS / "legal_moves.andor"
    assert "ok" in andorc("check", grammar, "-Dlegal=@legal.json", "-Dbonus=0,-inf,1.5", "-Dgroup=[0,1,1]").stderr
    assert "`bonus`: expected shape (3,)" in andorc("check", grammar, "-Dbonus=0,1", status=1).stderr


def test_check_reports_every_error_of_every_file():
    Path("a.andor").write_text("output y: bool\nand A {\n  score one\n  score two\n}\n")
    Path("b.andor").write_text("and B { score 1 +* 2 }\n")
    errors = andorc("check", "a.andor", "absent.andor", "chain", "b.andor", status=1).stderr
    for expected in [
        "a.andor:3:9: error",
        "a.andor:4:9: error",
        "^^^",
        "absent.andor: no such",
        "chain: ok",
        "b.andor:1:",
    ]:
        assert expected in errors


def test_check_and_explain_compile_none_of_the_grammars_kernels():
    job = """
from andor.cli import main
main(["check", "chain"], standalone_mode=False)
main(["explain", "chain", "train.txt"], standalone_mode=False)
"""
    printed = subprocess.check_output([sys.executable, "-c", job], env=os.environ | {"ANDOR_CACHE": "cache"})
    assert b"examples: 3;" in printed
    # The grammar's text, and the machine code that looks up the names of features.
    compiled = {path.name.partition("-")[0] for path in Path("cache").rglob("*-*")}
    assert compiled - set(vars(vocabulary)) == {"module"}


def test_explain_takes_members_from_annotations_or_options():
    assert "O(n·Tag²" in andorc("explain", "chain").stdout
    Path("bare.jsonl").write_text('{"words": [["u"]]}\n{"words": [["u"], ["v"]]}\n')
    assert "-D Tag=" in andorc("explain", "chain", "bare.jsonl", status=1).stderr
    [plan] = andor.compile("chain", Tag=["a", "b"], words=[]).explain([[["u"], ["v"]]])
    assert f"words.jsonl:1.\n{plan}" in andorc("explain", "chain", "words.jsonl").stdout
    assert f"bare.jsonl:2.\n{plan}" in andorc("explain", "chain", "bare.jsonl", "-D", "Tag=a,b").stdout


def test_predict_adds_a_column_with_or_without_labels(chunker):
    assert andorc("predict", chunker, "-", stdin="a DT\nnaps VB\n").stdout == "a DT B-NP\nnaps VB O\n\n"
    assert andorc("predict", chunker, "-", stdin="a DT X\nnaps VB X").stdout == "a DT X B-NP\nnaps VB X O\n\n"
    assert andorc("predict", chunker, "-", stdin="").stdout == ""


def test_predict_keeps_to_given_labels(chunker):
    result = andorc("predict", chunker, "-", "--given", "--unknown", "?", stdin="a DT ?\ncat NN B-NP\nnaps VB ?\n")
    assert result.stdout == "a DT ? B-NP\ncat NN B-NP B-NP\nnaps VB ? O\n\n"


def test_eval_counts_a_label_never_seen_as_wrong(chunker):
    Path("TEST.CONLL.GZ").write_bytes(gzip.compress(TRAINING.replace("bark VB O", "bark VB B-VP").encode("latin-1")))
    figures = json.loads(andorc("eval", chunker, "TEST.CONLL.GZ", "--encoding", "latin-1").stdout)
    assert [figures[key] for key in ("accuracy", "precision", "recall", "f1")] == [87.5, 100, 75, 85.7143]


def test_json_lines_from_training_to_evaluation():
    trained = andorc("train", "chain", "words.jsonl", "-o", "m", "-C", 10, "--threads", 1, "--progress")
    assert (trained.stdout, "fit:" in trained.stderr) == ("", True)
    assert andorc("predict", "m", "-", stdin=WORDS).stdout == '{"tag": ["a", "b"]}\n{"id": 7, "tag": ["b"]}\n'
    predicted = andorc("predict", "m", "words.jsonl", "--with-inputs").stdout
    assert json.loads(andorc("eval", "m", "-", stdin=predicted).stdout)["example_accuracy"] == 100
    short = '\n{"words": [["u"]], "tag": []}'
    assert "<stdin>:2: output `tag`: expected 1 values" in andorc("eval", "m", "-", stdin=short, status=1).stderr
    assert "needs --template" in andorc("predict", "m", "train.txt", status=2).stderr


def test_training_stops_at_max_passes_and_keeps_the_default_template():
    assert "warning: " in andorc("train", "chain", "train.txt", "-o", "m", "--max-passes", 3).stderr
    model = andor.load("m")
    assert len(model.history) == 3
    assert {"U00:", "U03:dog", "U06:the/dog", "U10:NN"} <= set(model.domains["words"])
    assert json.loads(andorc("eval", "m", "train.txt").stdout)["cells"] == 8


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--regularizer l1", {"regularizer": andor.L1()}),
        ("--regularizer elastic-net", {"regularizer": andor.ElasticNet()}),
        ("--regularizer elastic-net:0.2", {"regularizer": andor.ElasticNet(0.2)}),
        ("--regularizer norm:1.5", {"regularizer": andor.Norm(1.5)}),
        ("--temperature 0.5 --loss-scale 2", {"criterion": andor.Criterion(0.5, 2)}),
        ("--criterion softmax_margin --impute", {"criterion": andor.SoftmaxMargin(impute=True)}),
        ("--weight-key u", {"sample_weight": [3, 0.5]}),
    ],
)
def test_training_options_fit_as_python_does(options, settings):
    X, Y = [[["u"], ["v"]], [["v"], ["u"], ["u"]]], [["a", "b"], ["b", None, "a"]]
    lines = [json.dumps({"words": x, "tag": y, "u": u}) for x, y, u in zip(X, Y, [3, 0.5], strict=True)]
    andorc("train", "chain", "-", "-o", "m", "-C", 5, *options.split(), stdin="\n".join(lines))
    plain, expected = (andor.compile("chain").fit(X, Y, C=5, **it).history[-1].objective for it in ({}, settings))
    assert andor.load("m").history[-1].objective == pytest.approx(expected) != plain


def test_an_unreachable_annotation_may_stand_for_the_nearest():
    start = andor.compile("chain", Tag=["a", "b"])
    start.weights["follow"] = [[0, -np.inf], [0, 0]]
    start.save("start")
    command = ["train", "chain", "words.jsonl", "-o", "m", "--warm-start", "start"]
    assert "words.jsonl:1" in andorc(*command, status=1).stderr
    assert "examples 1," in andorc(*command, "--unreachable", "skip").stderr
    assert "examples 2," in andorc(*command, "--unreachable", "nearest").stderr


def test_validation_stops_training_and_has_its_own_errors():
    command = ["train", "chain", "train.txt", "-o", "m", "-C", 100, "--validation", "-"]
    assert "validation 0" in andorc(*command, "--patience", 2, stdin=TRAINING).stderr
    losses = [step.validation for step in andor.load("m").history]
    assert len(losses) == losses.index(0) + 3
    assert "<stdin>:1: expected 3 columns" in andorc(*command, stdin="a O\n", status=1).stderr
    command[2], short = "words.jsonl", '\n\n{"words": [["u"]], "tag": []}'
    assert "<stdin>:3: " in andorc(*command, stdin=short, status=1).stderr


def test_a_warm_start_keeps_the_weights_and_the_template(chunker):
    andorc("train", "chain", "train.txt", "-o", "m", "-C", 10, "--warm-start", chunker, "--max-passes", 1)
    before, after = andor.load(chunker), andor.load("m")
    assert after.history[0].objective == pytest.approx(before.history[-1].objective, rel=1e-4)
    assert after.metadata == before.metadata
    result = andorc("train", "ranker", "words.jsonl", "-o", "m", "--warm-start", chunker, status=1)
    assert "not trained from the present text of ranker" in result.stderr


def test_ranking_from_training_to_evaluation():
    def lines(*rows):
        return "\n".join(json.dumps({"x": [x], "grade": grade, "q": query}) for x, grade, query in rows)

    Path("r.jsonl").write_text(lines((1, 0, "a"), (2, 1, "a"), (3, 2, "a"), (1, 0, "b"), (3, 2, "b")))
    command = ["train", "ranker", "r.jsonl", "-o", "m", "--criterion", "ranking", "-C", 100]
    andorc(*command, "--rank-key", "grade", "--query-key", "q", "--validation", "r.jsonl")
    andorc(*command, "--warm-start", "m")
    predicted = json.loads(andorc("predict", "m", "-", stdin='{"id": 7, "x": [2]}').stdout)
    assert predicted == {"id": 7, "score": pytest.approx(2, abs=0.05), "grade": 1}
    figures = json.loads(andorc("eval", "m", "-", stdin=lines((3, 0, 1), (2, 1, 1), (1, 0, 2), (3, 2, 2))).stdout)
    ndcg = pytest.approx(50 * (1 + 1 / np.log2(3)), abs=1e-3)
    expected = {"examples": 4, "queries": 2, "map": 75, "ndcg@1": 50, "ndcg@10": ndcg, "mean_absolute_error": 0.5}
    assert {key: figures[key] for key in expected} == expected
    assert "<stdin>:1: `grade`: expected a" in andorc("eval", "m", "-", stdin=lines((1, "top", 1)), status=1).stderr
    assert "predicts ranks" in andorc("predict", "m", "r.jsonl", "--given", status=2).stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train chain absent.txt -o m", "absent.txt: No such file"),
        ("train chain absent.txt -o absent/m", "absent/m: cannot write the model"),
        ("train chain train.txt -o .", "cannot write the model"),
        ("train chian train.txt -o m", "did you mean 'chain'?"),
        ("train chain train.txt -o m -D Tga=1", "did you mean `Tag`?"),
        ("train chain words.jsonl -o m -D Tag=b,c", "words.jsonl:1: cell `tag[0]`: 'a' is not in `Tag`"),
        ("train chain train.txt -o m --format jsonl", "train.txt:1: not JSON"),
        ("train dense_chain train.txt -o m --format conll", "as CoNLL columns, it needs a grammar"),
        ("train chain - -o m", "<stdin>: there are no examples"),
        ("train chain words.jsonl -o m --weight-key id", "words.jsonl:1: the key `id` is missing"),
        ("train chain words.jsonl -o m --criterion ranking", "words.jsonl:1: the key `rank` is missing"),
        ("train chain words.jsonl -o m --validation -", "<stdin>: there are no examples"),
        ("compile chain -o train.txt", "train.txt: File exists"),
        ("predict train.txt train.txt", "not a model file"),
    ],
)
def test_bad_files_end_with_status_1(command, message):
    assert message in andorc(*command.split(), status=1, stdin="").stderr
    assert not Path("m").exists()


def test_errors_name_the_line_where_the_example_starts(chunker):
    result = andorc("predict", chunker, "-", "--given", stdin="a DT O\n\n\na DT O\nb NN X\n", status=1)
    assert "<stdin>:4: cell `tag[1]`: 'X' is not in `Tag`" in result.stderr
    assert "<stdin>:1: expected 3 columns" in andorc("eval", chunker, "-", stdin="a DT\n", status=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--criterion liklihood", "did you mean 'likelihood'?"),
        ("--solver lbgfs --max-passes 2", "did you mean 'lbfgs'?"),
        ("--unreachable ignore", "'error', 'skip', 'nearest'"),
        ("--regularizer l3", "expected l2, l1"),
        ("--regularizer norm:0.5", "p of 1 or more"),
        ("--regularizer elastic-net:2", "between 0 and 1"),
        ("--temperature -1", "must be 0 or more"),
        ("--criterion ranking --impute", "--impute does not apply"),
        ("--query-key id", "for --criterion ranking"),
        ("--weight-key u --format conll", "--weight-key does not apply"),
        ("--patience 3", "needs --validation"),
        ("--validation m", "would overwrite"),
        ("--warm-start m -D Tag=a,b", "leave out -D"),
        ("-C 0", "C must be above 0"),
        ("-D Tag", "NAME=VALUE"),
        ("-D Tag=[a,b]", "not JSON"),
        ("--encoding klingon", "no text encoding"),
        ("--unknown ?", "does not apply to words.jsonl, which is read as JSON Lines"),
        ("-o words.jsonl", "would overwrite"),
    ],
)
def test_bad_usage_ends_with_status_2(options, message):
    assert message in andorc("train", "chain", "words.jsonl", "-o", "m", *options.split(), status=2).stderr


def test_crfsuite_files_from_training_to_a_table():
    Path("train.crfsuite").write_text("B-X\tu\nI-X\tv:2\n\nO\tw\n")
    andorc("train", "chain", "train.crfsuite", "-o", "m", "-C", 10)
    assert andorc("predict", "m", "-", "-o", "tags.gz", stdin="\tu\n\tv\n").stdout == ""
    assert gzip.decompress(Path("tags.gz").read_bytes()) == b"B-X\nI-X\n\n"
    assert "\nX          100.00  100.00  100.00        1\n" in andorc("eval", "m", "train.crfsuite", "--table").stdout
    assert "would overwrite" in andorc("predict", "m", "train.crfsuite", "-o", "train.crfsuite", status=2).stderr


def test_a_ranker_from_svmlight_reads_other_formats():
    Path("r.txt").write_text("0 qid:1 1:1 2:1\n1 qid:1 1:2 2:1\n1 qid:2 1:2\n0 qid:2 1:1\n")
    andorc("train", "ranker", "r.txt", "-o", "m", "--criterion", "ranking", "-C", 100)
    assert json.loads(andorc("eval", "m", "r.txt").stdout)["queries"] == 2
    score, rest = andorc("predict", "m", "-", stdin="0 qid:9 1:2 # d7").stdout.split(" ", 1)
    assert (float(score), rest) == (pytest.approx(2, abs=0.05), "qid:9 # d7\n")
    assert andorc("predict", "m", "-", "--format", "csv", stdin="a,b\n2,0").stdout == f"prediction,score\n1,{score}\n"
    np.savez("r.npz", X=[[2, 0]])
    andorc("predict", "m", "r.npz", "-o", "out.npz")
    assert np.load("out.npz")["score"] == float(score)


def test_a_failed_prediction_leaves_the_old_output(chunker, monkeypatch):
    monkeypatch.setattr("andor.formats.reader.BATCH", 8)
    Path("out").write_text("old")
    stdin = "a DT\n\n" * 9 + "b\n"
    assert (
        "<stdin>:19: expected 2 columns" in andorc("predict", chunker, "-", "-o", "out", stdin=stdin, status=1).stderr
    )
    assert (Path("out").read_text(), list(Path().glob(".out*"))) == ("old", [])


def test_odd_labels_and_short_sequences_go_through_a_model():
    lines = [{"words": [], "tag": []}, *({"words": [[str(tag)]], "tag": [tag]} for tag in (-100, "007", "名詞"))]
    text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    andorc("train", "chain", "-", "-o", "modèle 1", "-C", 10, stdin=text)
    assert andorc("predict", "modèle 1", "-", "--with-inputs", stdin=text).stdout == text
    items = ["-", "--format", "crfsuite"]
    assert andorc("predict", "modèle 1", *items, stdin="\t-100\n\n\t007").stdout == "-100\n\n007\n\n"
    assert json.loads(andorc("eval", "modèle 1", *items, stdin="-100\t-100\n\n7\t007").stdout)["accuracy"] == 50
    assert "<stdin>: there are no examples" in andorc("eval", "modèle 1", "-", stdin="", status=1).stderr


def test_an_unknown_extension_asks_for_the_format():
    assert "--format" in andorc("train", "chain", "data.xyz", "-o", "m", status=2).stderr


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([sys.executable, "-m", "andor", "explain", "chain"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert result.stderr == b""
