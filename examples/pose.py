"""Finds people's joints with an AND/OR graph, beside the same graph without its OR choices, and independent parts."""

import json
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from scipy import ndimage

import andor

try:
    from andor import vision
except ModuleNotFoundError as error:
    raise SystemExit(str(error)) from None

from people import read_people
from pose_features import SIZE, Features
from pose_skeleton import CROWN, LEANS, MIRRORED, NECK, TURNS, Skeleton, by_joint, joints, lone_annotation, turned

MODELS = {"graph": "", "without_or": "without_or_", "independent": "independent_"}  # And their keys' prefixes.
GROUPS = {"head": (12, 13), "shoulder": (8, 9), "elbow": (7, 10), "wrist": (6, 11)}
GROUPS |= {"hip": (2, 3), "knee": (1, 4), "ankle": (0, 5)}
CELL = 5  # In pixels, as are the next two, for people about 150 tall.
TOLERANCE = 10  # Of the loss: half a usual head.
MARGIN = 45  # Of a training example, round its person.
SCALES = (1.12, 1, 0.89)
MOST_TURN, MOST_ZOOM = 20, 0.12  # Of a variant, in degrees and in octaves.
TEMPERATURE = 0.3


@dataclass(frozen=True)
class Person:
    pixels: np.ndarray
    pose: np.ndarray  # By joint: y and x, from the top left corner of the image.

    def mirrored(self) -> Person:
        return Person(self.pixels[:, ::-1], self.pose[MIRRORED] * [1, -1] + [0, self.pixels.shape[1]])

    def turned(self, angle: float) -> Person:
        centre, back = self.pose.mean(0), turned(np.eye(2), -angle).T
        offset = centre - 0.5 - back @ (centre - 0.5)
        planes = np.moveaxis(self.pixels, -1, 0)
        pixels = np.dstack([ndimage.affine_transform(own, back, offset, order=1, mode="nearest") for own in planes])
        return Person(pixels, turned(self.pose - centre, angle) + centre)


def load(folder: Path) -> tuple[list[Person], list[Person]]:
    """The training people and the test people."""
    training, test = ([Person(pixels, marks + 0.5) for pixels, marks in own] for own in read_people(folder))
    return training, test


def variants(people: list[Person], count: int, seed: int) -> tuple[list[dict], np.ndarray]:
    """Inputs and poses of `count` copies of each person, turned and scaled at random. Every other one is mirrored."""
    random, X, poses = np.random.default_rng(seed), [], []
    for person in people:
        for k in range(count):
            own = (person.mirrored() if k % 2 else person).turned(np.radians(random.uniform(-MOST_TURN, MOST_TURN)))
            features = Features(own.pixels, [2 ** random.uniform(-MOST_ZOOM, MOST_ZOOM)], CELL)
            x, pose = features.around(own.pose, MARGIN // CELL)
            X.append(x | {"tolerance": TOLERANCE / CELL})
            poses.append(pose)
    return X, np.array(poses)


def topologies(skeleton: Skeleton) -> int:
    """The grammar counts them: with no weights, no anchors and one cell, its derivations differ only in their OR
    choices and their orientations."""
    model = andor.compile("pose", Size=SIZE, **skeleton.constants | {k: 0 * a for k, a in skeleton.anchors.items()})
    x = Features(np.zeros((1, 1, 3)), [1], CELL).x
    x |= {"image": x["image"][:, :SIZE, :SIZE], "place": x["place"][:, :1, :1]}
    model.explain([x])  # This binds the sizes that shape the weights.
    model.weights.update({name: np.zeros(np.shape(weight)) for name, weight in model.weights.items()})
    return round(np.exp(model.log_partition([x])[0]) / len(LEANS) ** 2 / len(TURNS) ** 8)


def untrained(name: str, X: list[dict], poses: np.ndarray) -> tuple[andor.Model, list[dict]]:
    """A model, and the annotations for it."""
    if name == "independent":
        model = andor.compile(Path(__file__).with_name("pose_parts.andor"), Size=SIZE, Turns=len(TURNS))
        annotate = lone_annotation
    else:
        skeleton = Skeleton(poses, choices=name == "graph")
        model, annotate = andor.compile("pose", Size=SIZE, **skeleton.constants), skeleton.annotation
        print(f"{name}: the number of topologies is {topologies(skeleton)}", flush=True)
    return model, [annotate(pose, x["place"].shape[1:3]) for x, pose in zip(X, poses, strict=True)]


def least_loss(maps: np.ndarray, radius: float) -> np.ndarray:
    """For each map of chances, the centre of the mass in the disc that holds the most of it."""
    offsets = np.moveaxis(np.indices(2 * [2 * int(radius) + 5]), 0, -1) - int(radius) - 2
    disc = 1 / (1 + np.exp(4.5 * (np.linalg.norm(offsets, axis=-1) / radius - 1)))  # Soft, as heads differ in size.
    cells, found = np.moveaxis(np.indices(maps.shape[1:]), 0, -1), []
    for chances in maps:
        best = np.unravel_index(ndimage.correlate(chances, disc, mode="constant").argmax(), chances.shape)
        mass = chances * (np.linalg.norm(cells - best, axis=-1) <= radius)
        found.append(np.tensordot(mass, cells, 2) / mass.sum() if mass.any() else best)
    return np.array(found) + 0.5


class Picture:
    """The features of an image and of its mirror image."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._width = pixels.shape[1]
        self._own, self._mirrored = Features(pixels, SCALES, CELL), Features(pixels[:, ::-1], SCALES, CELL)

    def best_parse(self, model: andor.Model) -> np.ndarray:
        """The joints of the best derivation, in pixels."""
        return self._own.to_pixels(joints(model.predict([self._own.x], decision="best")[0]))

    def parse(self, model: andor.Model) -> np.ndarray:
        """Each joint where its expected loss is least. A short fit leaves noise in the weights, which differs between
        left and right, so the marginals of the two images are added."""
        own, other = map(by_joint, model.marginals([self._own.x, self._mirrored.x], temperature=TEMPERATURE))
        middles = self._own.to_pixels(np.moveaxis(np.indices(own.shape[1:]), 0, -1) + 0.5)
        opposite = np.moveaxis(self._mirrored.to_cells(middles * [1, -1] + [0, self._width]) - 0.5, -1, 0)
        maps = own + [ndimage.map_coordinates(chances, opposite, order=1) for chances in other[MIRRORED]]
        return self._own.to_pixels(least_loss(maps, TOLERANCE / CELL))


def evaluate(model: andor.Model, people: list[Person], parse: Callable[..., np.ndarray]) -> tuple[np.ndarray, float]:
    """The poses, and the mean processor time of a parse, given its features."""
    found, seconds = [], 0.0
    parse(Picture(people[0].pixels), model)  # The first call compiles.
    for person in people:
        picture, began = Picture(person.pixels), time.process_time()
        found.append(parse(picture, model))
        seconds += time.process_time() - began
    return np.array(found), seconds / len(people)


def pck(found: np.ndarray, people: list[Person], among: tuple[int, ...] = tuple(range(14))) -> float:
    truth = np.array([person.pose for person in people])
    heads = np.linalg.norm(truth[:, NECK] - truth[:, CROWN], axis=-1)
    return round(vision.pck(found[:, among], truth[:, among], heads / 2), 2)


def figures(model: andor.Model, people: list[Person]) -> dict[str, float]:
    found, seconds = evaluate(model, people, Picture.parse)
    best, best_seconds = evaluate(model, people, Picture.best_parse)
    print("  " + ", ".join(f"{name} {pck(found, people, own):.1f}" for name, own in GROUPS.items()))
    accuracy = {"pck": pck(found, people), "best_parse_pck": pck(best, people)}
    return accuracy | {"parse_seconds": round(seconds, 3), "best_parse_seconds": round(best_seconds, 3)}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--data", required=True, metavar="DIR", type=Path, help="The folder with images/ and joints.csv.")
@click.option("--model", "names", multiple=True, default=[*MODELS], type=click.Choice(MODELS), help="What to train.")
@click.option("--variants", "count", default=12, type=click.IntRange(1), help="Of each training image.")
@click.option("--passes", default=5, type=click.IntRange(1), help="Of Frank-Wolfe, at most.")
@click.option("-C", "C", default=0.1, type=click.FloatRange(0, min_open=True), help="The weight of the loss.")
@click.option("--validate", is_flag=True, help="Score on every third training image, and train on the others.")
@click.option("--save", metavar="FILE", type=Path, help="Where to keep the graph's model, for pose_pictures.py.")
@click.option("--threads", default=1, type=click.IntRange(1), help="For inference.")
@click.option("--seed", default=0, type=click.IntRange(0), help="Seeds the variants and the order of the examples.")
def main(
    data: Path, names: list[str], count: int, passes: int, C: float, validate: bool, save: Path, threads: int, seed: int
) -> None:
    warnings.filterwarnings("ignore", "training reached its limit")  # It stops early on purpose, and prints its gap.
    try:
        training, test = load(data)
        if validate:
            training, test = [own for k, own in enumerate(training) if k % 3], training[::3]
            test += [own.mirrored() for own in test]
        (X, poses), result = variants(training, count, seed), {}
        for name in names:
            began = np.array([time.perf_counter(), time.process_time()])
            model, Y = untrained(name, X, poses)
            model.inference = andor.Inference(threads=threads)
            model.fit(X, Y, "hinge", andor.FrankWolfe(0.01, passes), C, unreachable="skip", seed=seed)
            seconds, cpu_seconds = np.round([time.perf_counter(), time.process_time()] - began).tolist()
            last = model.history[-1]
            print(f"{name}: objective {last.objective:.1f}, duality gap {last.gap:.1f}", flush=True)
            if save and name == "graph":
                model.save(save)
            own = figures(model, test) | {"seconds": seconds, "cpu_seconds": cpu_seconds}
            print(f"  {own}", flush=True)
            result |= {MODELS[name] + key: value for key, value in own.items()}
    except (OSError, andor.Error) as error:
        raise click.ClickException(str(error)) from None
    print(json.dumps(result))


if __name__ == "__main__":
    main()
