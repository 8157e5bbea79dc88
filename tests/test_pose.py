"""The pose example, on synthetic figures. test_enumeration.py holds its grammar to the enumerator.

Numba needs minutes for the whole graph, so that runs in the simulator, and only the independent parts are trained.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

TESTS = Path(__file__).parent
sys.path.append(str(TESTS.parent / "examples"))

import pose  # noqa: E402
import pose_features  # noqa: E402
import pose_pictures  # noqa: E402
import pose_skeleton  # noqa: E402

SIMULATED = """
import json
import numpy as np
import simulator
simulator.install()
import test_pose
print(json.dumps(test_pose.on_a_small_graph()))
"""


def dolls(count):
    random = np.random.default_rng(0)
    return [pose_pictures.synthetic(random) for _ in range(count)]


def poses():
    """In pixels. The first has its left forearm foreshortened, and its hips sideways."""
    found = np.array([doll.pose for doll in dolls(6)])
    found[0, 6] = found[0, 7] + (found[0, 6] - found[0, 7]) / 3
    found[0, :3, 1] += 13
    return found


def on_a_small_graph():
    """For the graph with and without its choices: the topologies, and the derivations that agree with an annotation."""
    pose_skeleton.REACH, pose.SIZE = 1, 1
    pose_skeleton.TURNS = pose.TURNS = np.array([-0.6, 0.6])
    pose_skeleton.LEANS = pose.LEANS = np.zeros(1)
    x, counts = {"image": np.zeros((1, 7, 5, 1)), "place": np.zeros((1, 7, 5, 1)), "zoom": [1]}, []
    for choices in (True, False):
        skeleton = pose_skeleton.Skeleton(poses() / 28, choices)
        model = pose.andor.compile("pose", Size=1, **skeleton.constants)
        model.explain([x])
        model.weights.update({name: np.zeros(np.shape(weight)) for name, weight in model.weights.items()})
        agreeing = model.log_partition([x], [skeleton.annotation(poses()[0] / 28, (7, 5))])
        counts.append([pose.topologies(skeleton), round(np.exp(agreeing[0]))])
    return counts


def test_the_topologies_are_counted_and_an_annotation_is_one_derivation():
    run = subprocess.run([sys.executable, "-c", SIMULATED], cwd=TESTS, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == [[2**10, 1], [1, 1]]


def test_annotations_keep_the_joints_and_find_the_forms():
    cells = poses() / pose.CELL
    first, second = (pose_skeleton.Skeleton(cells).annotation(own, (40, 30)) for own in cells[:2])
    np.testing.assert_array_equal(pose_skeleton.joints(second), np.floor(cells[1]) + 0.5)
    assert second["limb"].keys() - first["limb"].keys() == {(0, 3)}
    assert (first["view"], second["view"]) == ({0: 0, 1: 1}, {0: 0, 1: 0})


def test_the_joints_of_marginals_are_those_of_the_derivation():
    cells = poses() / pose.CELL
    outputs = pose_skeleton.Skeleton(cells).annotation(cells[1], (40, 30))
    marginals = {"core": np.zeros((5, 40, 30)), "limb": np.zeros((4, 5, 40, 30))}
    for name, chances in marginals.items():
        for key, place in outputs[name].items():
            chances[key][place] = 1
    np.testing.assert_allclose(pose.least_loss(pose_skeleton.by_joint(marginals), 2), pose_skeleton.joints(outputs))


def test_a_broad_peak_beats_a_higher_one():
    chances = np.zeros((1, 9, 20))
    chances[0, 4, 2], chances[0, 4:6, 14:16] = 0.4, 0.15
    np.testing.assert_allclose(pose.least_loss(chances, 2), [(5, 15)])


def test_joints_move_with_their_pixels():
    doll = dolls(1)[0]
    pixels = np.zeros_like(doll.pixels)
    pixels[tuple(doll.pose[6].astype(int))] = 1
    moved = pose.Person(pixels, np.floor(doll.pose) + 0.5).mirrored().turned(0.3)
    mass = moved.pixels[..., 0] / moved.pixels[..., 0].sum()
    np.testing.assert_allclose((np.indices(mass.shape) * mass).sum((1, 2)) + 0.5, moved.pose[11], atol=0.1)


def test_a_crop_keeps_the_window_of_each_joint():
    doll, size = dolls(1)[0], pose_features.SIZE
    features = pose_features.Features(doll.pixels, [1.1], pose.CELL)
    crop, cells = features.around(doll.pose, 2)
    assert crop["image"].size < features.x["image"].size
    for (y, x), (v, u) in zip(cells.astype(int), features.to_cells(doll.pose).astype(int), strict=True):
        whole = features.x["image"][0, v : v + size, u : u + size]
        np.testing.assert_array_equal(crop["image"][0, y : y + size, x : x + size], whole)


def test_independent_parts_learn_to_find_synthetic_joints(tmp_path):
    (tmp_path / "images").mkdir()
    lines = ["image,split"]
    for k, doll in enumerate(dolls(10)):
        Image.fromarray((255 * doll.pixels).astype(np.uint8)).save(tmp_path / f"images/{k}.png")
        lines.append(",".join([f"{k}.png", "train" if k < 8 else "test", *map(str, doll.pose[:, ::-1].ravel() - 0.5)]))
    (tmp_path / "joints.csv").write_text("\n".join(lines))
    options = ["--data", str(tmp_path), "--model", "independent", "--variants", "2", "-C", "1"]
    result = CliRunner().invoke(pose.main, options, catch_exceptions=False)
    found = json.loads(result.stdout.splitlines()[-1])
    assert min(found["independent_pck"], found["independent_best_parse_pck"]) > 60


@pytest.mark.parametrize(
    ("table", "message"), [(None, "docs/pose.md"), ("image\na.png,train,1", "joints.csv:2"), ("image", "three people")]
)
def test_bad_data_is_explained(tmp_path, table, message):
    if table:
        (tmp_path / "joints.csv").write_text(table)
    result = CliRunner().invoke(pose.main, ["--data", str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 1
    assert message in result.stderr
