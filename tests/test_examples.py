"""The examples, on small synthetic files in the layouts of the public data. test_install.py runs the demo."""

import gzip
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

EXAMPLES = Path(__file__).parents[1] / "examples"
SENTENCES = "the DT B-NP\nold JJ I-NP\ndog NN I-NP\nbarks VBZ B-VP\n. . O\n\n" * 3


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def figures(name, *arguments):
    result = CliRunner().invoke(example(name)["main"], list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout.splitlines()[-1])


def test_chunking(tmp_path):
    (tmp_path / "train.txt.gz").write_bytes(gzip.compress(SENTENCES.encode()))
    (tmp_path / "test.txt").write_text(SENTENCES + "1 LS I-LST\n")
    X_train, _, _, Y_test = example("chunking")["load"](tmp_path)
    assert list(map(len, X_train[0])) == [11, 15, 19, 15, 11]
    assert Y_test[-1] == ["I-LST"]
    found = figures("chunking", "--data", tmp_path)
    assert (found["accuracy"], found["recall"]) == (93.75, 85.7143)
    assert found.keys() >= {"f1", "objective", "passes", "seconds"}
    for options in (["--blank", 0.5], ["--criterion", "softmax_margin"]):
        assert figures("chunking", "--data", tmp_path, *options)["objective"] != found["objective"]


def test_blanks_are_the_given_share_and_follow_the_seed():
    blanked, Y = example("chunking")["blanked"], [["O"] * 2000]
    assert blanked(Y, 0.25, 1)[0].count(None) == pytest.approx(500, rel=0.1)
    assert blanked(Y, 0.25, 1) == blanked(Y, 0.25, 1) != blanked(Y, 0.25, 2)


def test_ocr_reads_both_layouts_alike(tmp_path):
    labels, folds = np.tile([0, 25, 1], 6), np.array([0, 1, 1, 1, 2, 9])
    pixels = np.eye(128, dtype=np.uint8)[labels]
    (tmp_path / "table").mkdir()
    with gzip.open(tmp_path / "table/letter.data.gz", "wt") as file:
        for k, label in enumerate(labels):
            fields = [k + 1, chr(97 + label), -1 if k % 3 == 2 else k + 2, k // 3 + 1, k % 3 + 1, folds[k // 3]]
            print(*fields, *pixels[k], "", sep="\t", file=file)
    np.savez(
        tmp_path / "letters.npz", pixels=pixels.reshape(-1, 16, 8), labels=labels, offsets=range(0, 19, 3), folds=folds
    )
    load = example("ocr")["load"]
    np.testing.assert_equal(load(tmp_path), load(tmp_path / "table"))
    found = figures("ocr", "--data", tmp_path)
    assert (found["examples"], found["accuracy"]) == (3, 100)


def test_multiple_instance(tmp_path):
    labels, features = np.arange(24) % 2, np.random.default_rng(0).normal(0, 0.1, (24, 3, 2))
    features[:, 0] += 3 * labels[:, None]
    for name in ("fox", "musk1"):
        np.savez(tmp_path / name, features=features.reshape(-1, 2), bag_ids=np.arange(72) // 3, bag_labels=labels)
    options = ["--set", "fox", "--set", "musk1", "--folds", 2, "--repeats", 1, "-C", 1e-6, "-C", 10]
    found = figures("multiple_instance", "--data", tmp_path, *options)
    assert found == {name + key: 100 for name in ("fox", "musk1") for key in ("", "_witness", "_instance_labels")}


def test_bag_features_do_not_depend_on_the_test_bags():
    experiment, bags = example("multiple_instance")["Experiment"], np.random.default_rng(0).normal(size=(4, 3, 2))
    found = [experiment([*bags[:3], last], None, True, [1], 0).features([0, 1, 2]) for last in (bags[3], 9 * bags[3])]
    np.testing.assert_allclose(found[0][:3], found[1][:3])


def test_ranking(tmp_path):
    (tmp_path / "mq2008").mkdir()
    (tmp_path / "wine").mkdir()
    for part in range(1, 6):
        lines = [f"{rank} qid:{part} 1:{rank / 2} 2:1 #docid = a:b" for rank in (0, 2, 1)] + [f"0 qid:9{part} 1:1 2:0"]
        (tmp_path / f"mq2008/S{part}.txt").write_text("\n".join(lines))
    for colour in ("red", "white"):
        lines = [f"{k % 3 + k / 1000};1;{4 + k % 3}" for k in range(60)]
        (tmp_path / f"wine/winequality-{colour}.csv").write_text("\n".join(['"a";"b";"quality"', *lines]))
    found = figures("ranking", "--data", tmp_path)
    assert found["map"] == 50  # Half of the queries have no relevant document.
    assert found["red_mad"] == 0 < found["red_median_mad"]


def test_equal_wines_stay_in_one_part():
    parts = example("ranking")["split"](np.tile(np.arange(20.0), 2)[:, None], 0)
    assert list(parts[:20]) == list(parts[20:])
    assert list(np.bincount(parts)) == [8] * 5


def test_bounds(tmp_path):
    found = figures("bounds", "--output", tmp_path / "bounds.png")
    assert (tmp_path / "bounds.png").read_bytes().startswith(b"\x89PNG")
    assert found["best_loss"] <= found["ramp"] <= found["hinge"]
    assert found["mean_loss"] <= found["expected_loss"] <= found["hinge"] + found["log_count"]
    assert 0 < found["support"] < found["examples"]


@pytest.mark.parametrize(
    ("name", "module"), [("bounds", "matplotlib.figure"), ("multiple_instance", "sklearn.preprocessing")]
)
def test_a_missing_package_is_explained(monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SystemExit, match=r"pip install '\.\[examples\]'"):
        example(name)


@pytest.mark.parametrize("name", ["chunking", "multiple_instance", "ocr", "ranking"])
def test_missing_data_is_explained(tmp_path, name):
    result = CliRunner().invoke(example(name)["main"], ["--data", str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 1
    assert "docs/examples.md" in result.stderr


def test_horses(tmp_path):
    from PIL import Image

    rng = np.random.default_rng(0)
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for k in range(12):
        mask = np.zeros((16, 20), np.uint8)
        mask[rng.integers(2, 6) : 12, rng.integers(2, 9) : 16] = 1
        colours = 90 + mask[..., None] * [60, 0, -30] + rng.integers(-55, 55, (16, 20, 3))
        Image.fromarray(colours.astype(np.uint8)).save(tmp_path / f"images/horse{k:03}.png")
        Image.fromarray(mask).save(tmp_path / f"masks/horse{k:03}.png")
    found = figures("horses", "--data", tmp_path, "--side", 20, "--output", tmp_path / "drawn.png")
    assert found["accuracy"] > found["unary_accuracy"] > 80
    assert Image.open(tmp_path / "drawn.png").size == (800, 900)
