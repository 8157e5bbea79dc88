"""Model files, pickles and the compile cache."""

import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import andor

X = [[["a", "名"], ["b"], {"c": 2.0}], [["b"], ["a"]]]
Y = [["x", 7, "x"], [7, "z"]]


@pytest.fixture(scope="module")
def model():
    fitted = andor.compile("chain").fit(X, Y)
    fitted.metadata["note"] = ["kept"]
    return fitted


def assert_same(copy, model):
    assert copy.log_partition(X).tolist() == model.log_partition(X).tolist()
    assert dict(copy.weights["emit"].items()) == dict(model.weights["emit"].items())
    assert (dict(copy.domains), copy.history, copy.metadata) == (dict(model.domains), model.history, model.metadata)


def test_a_model_survives_saving_and_pickling(model, tmp_path):
    model.save(tmp_path / "é.model")
    assert_same(andor.load(tmp_path / "é.model"), model)
    assert_same(pickle.loads(pickle.dumps(model)), model)


def test_imports_and_constants_are_saved_with_the_model(tmp_path):
    (tmp_path / "parts.andor").write_text("const K = 2\nconst bonus: real[K]\nweight w[K]")
    (tmp_path / "main.andor").write_text('import "parts.andor"\noutput y: 0..K\nand R { score w[y] + bonus[y] }')
    model = andor.compile(tmp_path / "main.andor", K=3, bonus=[0, -np.inf, 1])
    model.weights["w"] = [0.5, 9, 0]
    model.save(tmp_path / "m")
    for grammar in tmp_path.glob("*.andor"):
        grammar.unlink()
    assert andor.load(tmp_path / "m").log_partition([{}])[0] == pytest.approx(np.logaddexp(0.5, 1))


def test_a_failed_save_leaves_the_old_file(model, tmp_path):
    model.save(tmp_path / "m")
    broken = pickle.loads(pickle.dumps(model))
    broken.metadata["note"] = object()
    with pytest.raises(TypeError):
        broken.save(tmp_path / "m")
    assert_same(andor.load(tmp_path / "m"), model)
    assert os.listdir(tmp_path) == ["m"]


def test_a_damaged_or_later_file_is_refused(model, tmp_path):
    path = tmp_path / "m"
    model.save(path)
    whole = path.read_bytes()
    at = whole.index(model.weights["follow"][0, 0].tobytes())
    for damaged in (b"", whole[: len(whole) // 2], whole[:at] + b"12345678" + whole[at + 8 :]):
        path.write_bytes(damaged)
        with pytest.raises(andor.DataError, match="damaged"):
            andor.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": 99}))
    with pytest.raises(andor.DataError, match="format 99"):
        andor.load(path)


def test_processes_share_a_cache_and_need_none(tmp_path):
    script = "import andor; print(andor.compile_text('and R { var a: 0..5; score a }').log_partition([{}], None, 0)[0])"

    def run(*caches):
        started = [
            subprocess.Popen(
                [sys.executable, "-c", script], env=os.environ | {"ANDOR_CACHE": str(c)}, stdout=subprocess.PIPE
            )
            for c in caches
        ]
        return [process.communicate()[0].strip() for process in started]

    (tmp_path / "file").touch()
    assert run(*[tmp_path / "cache"] * 3, tmp_path / "file" / "cache") == [b"4.0"] * 4
    (folder,) = (tmp_path / "cache").iterdir()
    assert folder.stat().st_mode & 0o077 == 0
    for module in folder.glob("*.py"):
        module.write_text("raise SystemExit")
    assert run(tmp_path / "cache") == [b"4.0"]


def test_a_file_of_format_1_opens_whole():
    model = andor.load(Path(__file__).with_name("format_1.model"))
    assert model.log_partition([[["a"], ["名"], ["c"]]])[0] == pytest.approx(2.4313995296710353, rel=1e-12)
    assert (model.domains["Tag"], model.metadata, len(model.history)) == ([7, "x"], {"note": "kept"}, 19)
    assert (len(model.weights["emit"]), len(model.weights["follow"])) == (5, 3)
