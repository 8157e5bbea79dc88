"""The examples, on small synthetic files in the layouts of the public data. test_install.py runs the demo."""

import gzip
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

EXAMPLES = Path(__file__).parents[1] / "examples"
SENTENCES = "the DT B-NP\nold JJ I-NP\ndog NN I-NP\nbarks VBZ B-VP\n. . O\n\n" * 3


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def figures(name, folder):
    result = CliRunner().invoke(example(name)["main"], ["--data", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout.splitlines()[-1])


def test_chunking(tmp_path):
    (tmp_path / "train.txt.gz").write_bytes(gzip.compress(SENTENCES.encode()))
    (tmp_path / "test.txt").write_text(SENTENCES + "1 LS I-LST\n")
    X_train, _, _, Y_test = example("chunking")["load"](tmp_path)
    assert list(map(len, X_train[0])) == [11, 15, 19, 15, 11]
    assert Y_test[-1] == ["I-LST"]
    found = figures("chunking", tmp_path)
    assert (found["accuracy"], found["recall"]) == (93.75, 85.7143)
    assert found.keys() >= {"f1", "objective", "passes", "seconds"}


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
    found = figures("ocr", tmp_path)
    assert (found["examples"], found["accuracy"]) == (3, 100)


@pytest.mark.parametrize("name", ["chunking", "ocr"])
def test_missing_data_is_explained(tmp_path, name):
    result = CliRunner().invoke(example(name)["main"], ["--data", str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 1
    assert "docs/examples.md" in result.stderr
