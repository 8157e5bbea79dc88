"""Detects cars, or people, with a latent hierarchy of HOG filters, beside the same model's root filter alone."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np

import andor

try:
    from andor import vision
    from andor.vision import boxes
except ModuleNotFoundError as error:
    raise SystemExit(str(error)) from None

PER_OCTAVE = 5
FAINT = 0.01
OVERLAP = 0.5  # Of the smaller box: above it, the weaker detection is dropped.
VOTING = 0.4  # The temperature at which the places near a detection vote on its box.
MISS = 0.3  # The overlap with an object below which a box is background.
USUAL = np.repeat([0.1, 0.18, 0.23, 0], [18, 9, 4, 1])  # HOG in photographs. Less this, the dual is far easier.
SOLVER = andor.Incremental(gap=0.1, planes=4)
ROOT_SOLVER = andor.Incremental(gap=0.005, start=1)  # Its passes are cheap, and few negatives may let a view die.


@dataclass(frozen=True)
class Scene:
    """An image, the boxes of its objects, and the least and greatest size of object to look for in it."""

    image: np.ndarray
    objects: np.ndarray
    sizes: tuple[float, float]

    def by_size(self) -> "list[Scene]":
        """A scene for each level of the pyramid. As examples, they yield more planes for the same work."""
        sizes = 1 / np.array(vision.scales(1 / self.sizes[0], 1 / self.sizes[1], PER_OCTAVE))
        return [replace(self, sizes=(size, size)) for size in sizes]

    def mirrored(self) -> "Scene":
        objects = self.objects[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + np.array([0, 1, 0, 1]) * self.image.shape[1]
        return replace(self, image=self.image[:, ::-1], objects=objects)


@dataclass(frozen=True)
class Design:
    """The root filter has `shape` cells of `cell` pixels, in an image that is resized to give an object this `size`."""

    shape: tuple[int, int]
    cell: int
    size: float
    C: float
    root_C: float
    views: int = 2
    slack: float = 1  # The springs' decay.
    copies: int = 1  # Of each object and its mirror image, each cropped anew.

    def step(self, size: float) -> float:
        """The side of a cell in the image's own pixels, for an object of this size."""
        return self.cell * size / self.size


@dataclass(frozen=True)
class Benchmark:
    design: Design
    positives: list[Scene]
    negatives: list[Scene]
    tests: dict[str, list[Scene]]  # By the suffix of their figures' names.
    closeness: Callable[[np.ndarray, np.ndarray], np.ndarray]  # Of detections to objects: 0.5 or more is a hit.


def size_of(box: np.ndarray) -> float:
    """Its height, by which heads and feet line up."""
    return float(box[2] - box[0])


def middles(own: np.ndarray) -> np.ndarray:
    return (own[..., :2] + own[..., 2:]) / 2


def cut(image: np.ndarray, start: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Beyond its edges the image is reflected. A blank rim would tell the crops from the negatives."""
    rim = max(0, *-start, *(start + sides - image.shape[:2]))
    (top, left), (bottom, right) = start + rim, start + rim + sides
    return np.pad(image, [(rim, rim)] * 2 + [(0, 0)] * (image.ndim - 2), "symmetric")[top:bottom, left:right]


class Search:
    """A scene's features `x`; and for each allowed place, the middle of the root filter and the size of a cell, in the
    image's pixels."""

    def __init__(self, design: Design, scene: Scene, region: np.ndarray | None = None) -> None:
        """By default the region is the image, and as much round it as one cell of the coarsest level."""
        least, most = scene.sizes
        if region is None:
            region = np.array([0, 0, *scene.image.shape[:2]]) + np.array([-1, -1, 1, 1]) * design.step(most)
        start, sides = np.rint([region[:2], region[2:] - region[:2]]).astype(int)
        scales = vision.scales(design.size / least, design.size / most, PER_OCTAVE)
        mosaic = vision.Pyramid(cut(scene.image, start, sides), scales, design.cell, fine=True).mosaic()
        self.x = {"coarse": mosaic.plane - USUAL, "fine": mosaic.fine - USUAL, "allowed": mosaic.valid(*design.shape)}
        self.places = np.argwhere(self.x["allowed"])
        level = mosaic.level[self.x["allowed"]]
        self.middles = start + mosaic.to_pixels(level, self.places + np.divide(design.shape, 2))
        self.steps = mosaic.steps[level]

    def locate(self, outputs: dict) -> tuple[int, int]:
        """A derivation's view, and the number of its place."""
        [(view, place)] = outputs["place"].items()
        return view, (self.places == place).all(1).argmax()

    def boxes(self, outlines: np.ndarray) -> np.ndarray:
        return np.tile(self.middles, 2) + np.tile(self.steps, 2) * outlines


def crop(design: Design, scene: Scene, random: np.random.Generator) -> Search:
    """A positive example, a cell larger than the root. Its object is off the cells and the scales as it would be in a
    search: at random, by up to half a step."""
    size = size_of(scene.objects[0]) * 2 ** (random.uniform(-0.5, 0.5) / PER_OCTAVE)
    start = middles(scene.objects[0]) - design.step(size) * (np.divide(design.shape, 2) + random.random(2))
    region = np.concatenate([start, start + design.step(size) * np.add(design.shape, 1)])
    return Search(design, replace(scene, sizes=(size, size)), region)


def background(design: Design, scene: Scene) -> Search:
    """A negative example: the places of a scene where a box of the root's shape would miss all of its objects."""
    search, half = Search(design, scene), np.divide(design.shape, 2) * design.size / design.shape[0]
    nearest = boxes.overlaps(search.boxes(np.append(-half, half) / design.cell), scene.objects).max(1, initial=0)
    search.x = search.x | {"allowed": search.x["allowed"].copy()}
    search.x["allowed"][*search.places.T] = nearest < MISS
    return search


def two_views(design: Design, scenes: list[Scene]) -> np.ndarray:
    """Faint root filters: the mean object, plus and minus the chief way in which objects differ from their mirror
    images. From noise alone, one view would take all the objects."""

    def window(scene: Scene) -> np.ndarray:
        sides = np.multiply(design.shape, design.step(size_of(scene.objects[0])))
        image = cut(scene.image, *np.rint([middles(scene.objects[0]) - sides / 2, sides]).astype(int))
        return vision.hog(vision.resized(image, *np.multiply(design.shape, design.cell)), design.cell)

    own, mirrored = (np.array(list(map(window, each))) for each in (scenes, [scene.mirrored() for scene in scenes]))
    lean = np.linalg.svd((own - mirrored).reshape(len(own), -1), full_matrices=False)[2][0].reshape(own.shape[1:])
    mean = (own + mirrored).mean(0) / 2 - USUAL
    return FAINT * (mean + np.array([lean, -lean]))[: design.views]


class Detector:
    """`outlines` has each view's median box, in cells from the middle of the root filter, and `counts` its objects."""

    def __init__(self, design: Design, layers: int) -> None:
        (rows, columns), self.design = design.shape, design
        constants = {"Rows": rows, "Columns": columns, "Views": design.views, "Slack": design.slack, "Layers": layers}
        self.model = andor.compile("detector", **constants)
        self.outlines, self.counts = np.zeros((design.views, 4)), [0] * design.views

    def fit(self, positives: list[Scene], negatives: list[Scene], seed: int, root: "Detector | None" = None) -> None:
        """A hierarchy starts from a trained `root`, with blank parts that therefore rest at their anchors."""
        design, random = self.design, np.random.default_rng(seed)
        scenes = [own for scene in positives for own in (scene, scene.mirrored())] * design.copies
        crops = [crop(design, scene, random) for scene in scenes]
        levels = [own for scene in negatives for own in scene.by_size()]
        X = andor.Lazy(crops + levels, lambda it: (it if isinstance(it, Search) else background(design, it)).x, 2**31)
        Y = [{"present": True}] * len(crops) + [{"present": False}] * len(levels)
        weights = [1 / design.copies] * len(crops) + [1] * len(levels)
        self.model.weights = root.model.weights if root else {"root": two_views(design, positives)}
        solver, C = (SOLVER, design.C) if root else (ROOT_SOLVER, design.root_C)
        self.model.fit(X, Y, "hinge", solver, C, sample_weight=weights, warm_start=True, seed=seed)
        self._fit_outlines(crops, scenes)

    def _fit_outlines(self, crops: list[Search], scenes: list[Scene]) -> None:
        found = self.model.predict([own.x for own in crops], given=[{"present": True}] * len(crops))
        views, places = np.transpose([search.locate(own) for search, own in zip(crops, found, strict=True)])
        each = zip(crops, scenes, places, strict=True)
        outlines = np.array([(s.objects[0] - np.tile(c.middles[k], 2)) / np.tile(c.steps[k], 2) for c, s, k in each])
        self.counts = np.bincount(views, minlength=self.design.views).tolist()
        self.outlines = np.array([np.median(outlines[(views == v) | (not n)], 0) for v, n in enumerate(self.counts)])

    def detect(self, search: Search) -> tuple[np.ndarray, np.ndarray]:
        """Boxes and their scores, best first. A score above 0 says that an object is there."""
        scores = self.model.marginals([search.x], temperature=0)[0]["place"][:, *search.places.T]
        found = search.boxes(self.outlines[scores.argmax(0)])
        kept = boxes.suppress(found, scores.max(0), OVERLAP, of_smaller=True)
        return boxes.vote(found, scores.max(0), kept, VOTING), scores.max(0)[kept]


def evaluate(detector: Detector, scenes: list[Scene], closeness: Callable[..., np.ndarray]) -> dict[str, float]:
    scores, hits, seconds = [], [], []
    for scene in scenes:
        search = Search(detector.design, scene)
        began = time.process_time()
        found, own = detector.detect(search)
        seconds.append(time.process_time() - began)
        scores.append(own)
        hits.append(boxes.match(own, closeness(found, scene.objects)))
    ranking = np.concatenate(scores), np.concatenate(hits), sum(len(scene.objects) for scene in scenes)
    return {
        "recall": round(100 * boxes.recall_at_equal_error(*ranking), 2),
        "average_precision": round(100 * boxes.average_precision(*ranking), 2),
        "search_seconds": round(float(np.median(seconds)), 4),
    }


NOTHING = np.zeros((0, 4))
CAR = np.array([0, 0, 40, 100])
CARS = Design(shape=(3, 9), cell=8, size=29, C=0.02, root_C=0.03)
ONE_SIZE, ANY_SIZE = (size_of(CAR), size_of(CAR)), (0.87 * size_of(CAR), 2.3 * size_of(CAR))


def car_closeness(found: np.ndarray, cars: np.ndarray) -> np.ndarray:
    """The data set's rule: an ellipsoid round the true middle and width, in shares of that width."""
    a, b = (np.column_stack([middles(own), own[:, 3] - own[:, 1]]) for own in (found, cars))
    return 1.5 - np.sum(((a[:, None] - b) / (b[:, 2:] * [0.1, 0.25, 0.25])) ** 2, -1)


def car_scenes(folder: Path, listing: Path, sizes: tuple[float, float]) -> list[Scene]:
    scenes = []
    for number, places in re.findall(r"(\d+):(.*)", listing.read_text()):
        cars = [[*map(int, own.split(",")), 100][:3] for own in re.findall(r"\((.*?)\)", places)]
        objects = np.array([(top, left, top + 0.4 * width, left + width) for top, left, width in cars]).reshape(-1, 4)
        scenes.append(Scene(vision.read_image(folder / f"test-{number}.png")[..., 0], objects, sizes))
    return scenes


def pasted(car: np.ndarray, others: np.ndarray, sizes: tuple[float, float], random: np.random.Generator) -> Scene:
    """A synthetic scene: a car on a collage of other patches, enlarged to a random size."""
    image, corner = np.hstack([np.vstack(random.choice(others, 3)) for _ in range(2)]), random.integers([81, 101])
    image[corner[0] : corner[0] + 40, corner[1] : corner[1] + 100] = car
    factor = random.uniform(*sizes) / size_of(CAR)
    image = vision.resized(image, *(round(factor * side) for side in image.shape))
    return Scene(image, factor * (CAR + np.tile(corner, 2))[None], sizes)


def load_cars(folder: Path, validate: bool, random: np.random.Generator) -> Benchmark:
    with np.load(folder / "train.npz") as file:
        cars, others = (file["images"][file["labels"] == label] for label in (1, 0))
    if validate:  # Neighbours in the file may show the same car, so the split is not at random.
        (held, cars), (background, others) = (np.split(own, [len(own) // 3]) for own in (cars, others))
        kinds = {"": ONE_SIZE, "_multiscale": ANY_SIZE}
        tests = {key: [pasted(car, background, sizes, random) for car in held] for key, sizes in kinds.items()}
    else:
        tests = {
            "": car_scenes(folder / "test", folder / "trueLocations.txt", ONE_SIZE),
            "_multiscale": car_scenes(folder / "test_scale", folder / "trueLocations_Scale.txt", ANY_SIZE),
        }
    negatives = [Scene(own, NOTHING, (0.65 * size_of(CAR), size_of(CAR))) for own in others]
    negatives += [scene.mirrored() for scene in negatives]
    return Benchmark(CARS, [Scene(car, CAR[None], ONE_SIZE) for car in cars], negatives, tests, car_closeness)


PEOPLE = Design(shape=(9, 6), cell=8, size=66, C=0.02, root_C=0.06, views=1, slack=30, copies=2)
PERSON_SIZES = (115, 230)
MARGIN = 0.1  # Round the joints, as a share of their longer extent.


def load_people(folder: Path, empty: Path, validate: bool) -> Benchmark:
    people: dict[str, list[Scene]] = {"train": [], "test": []}
    for line in (folder / "joints.csv").read_text().splitlines()[1:]:
        name, split, *numbers = line.split(",")
        joints = np.array(numbers, float).reshape(-1, 2)[:, ::-1]
        margin = MARGIN * np.ptp(joints, axis=0).max()
        box = np.concatenate([joints.min(0) - margin, joints.max(0) + margin])
        people[split].append(Scene(vision.read_image(folder / "images" / name), box[None], PERSON_SIZES))
    others = [Scene(vision.read_image(path), NOTHING, PERSON_SIZES) for path in sorted(empty.glob("*.jpg"))]
    if len(others) < 4:
        raise FileNotFoundError(
            f"{empty} has fewer than four .jpg files; docs/detection.md says where to find the data"
        )
    positives, negatives, test = people["train"], others[::2], people["test"] + others[1::2]
    if validate:
        test = positives[::3] + negatives[::3]
        positives, negatives = ([s for k, s in enumerate(own) if k % 3] for own in (positives, negatives))
    negatives += [scene.mirrored() for scene in negatives] + positives
    return Benchmark(PEOPLE, positives, negatives, {"": test}, boxes.overlaps)


def draw_scene(detector: Detector, scene: Scene, axes) -> None:
    """The best detection's box, and the middles of its parts, each joined to those of its pieces."""
    search, shape = Search(detector.design, scene), np.array(detector.design.shape)
    [[best]] = detector.model.best([search.x], given=[{"present": True}])
    view, k = search.locate(best.outputs)
    joints, limbs = [], []
    for _, node in best.tree.walk():
        if node.name == "Part":
            part = len(joints)
        elif node.name == "Patch":
            limbs.append([part, len(joints)])
        else:
            continue
        middle = np.divide(node.arguments["p"], 2) + shape / (6 if node.name == "Part" else 12)
        joints.append(search.middles[k] + search.steps[k] * (middle - search.places[k] - shape / 2))
    vision.draw_parse(scene.image, joints, limbs, search.boxes(detector.outlines[view])[k : k + 1], axes)
    axes.set_title(f"score {best.score:.2f}")


def draw(path: Path, detector: Detector, scenes: list[Scene]) -> None:
    """Above, each view's root, parts and pieces. Below, the scenes."""
    from matplotlib.figure import Figure

    (rows, columns), views = detector.design.shape, detector.design.views
    heights = [views * (min(2.5, 2.6 * rows / columns) + 0.3), 2.6][: 1 + bool(scenes)]
    figure = Figure(figsize=(8, sum(heights)), layout="constrained")
    above, *below = figure.subfigures(len(heights), height_ratios=heights, squeeze=False).flat
    for k, axes in enumerate(above.subplots(views, 3).flat):
        name = ("root", "part", "piece")[k % 3]
        drawn = vision.glyphs(detector.model.weights[name][k // 3])
        axes.imshow(drawn if name == "root" else np.block(list(map(list, drawn))), "gray", vmax=0.7)
        axes.set_title(f"view {k // 3}: {name}")
        axes.set_axis_off()
    for scene, axes in zip(
        scenes, below[0].subplots(1, len(scenes), squeeze=False).flat if scenes else (), strict=True
    ):
        draw_scene(detector, scene, axes)
    figure.savefig(path, dpi=90)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--data", required=True, metavar="DIR", type=Path, help="The UIUC cars; or with --negatives, PARSE.")
@click.option("--negatives", metavar="DIR", type=Path, help="Photographs with no people.")
@click.option("--validate", is_flag=True, help="Holds out a third of the training data, and measures on that instead.")
@click.option("-C", "C", type=click.FloatRange(0, min_open=True), help="For the hierarchy.")
@click.option("--root-C", "root_C", type=click.FloatRange(0, min_open=True), help="For the root filter alone.")
@click.option("--output", metavar="FILE", type=Path, help="Where to draw the filters, and the pictures.")
@click.option("--picture", metavar="FILE", type=Path, multiple=True, help="An image to draw the best detection on.")
@click.option("--seed", default=0, type=click.IntRange(0))
def main(data: Path, negatives: Path | None, validate: bool, output: Path | None, picture, seed: int, **given) -> None:
    try:
        random = np.random.default_rng(seed)
        task = load_people(data, negatives, validate) if negatives else load_cars(data, validate, random)
        design = replace(task.design, **{name: value for name, value in given.items() if value})
        sizes = [*task.tests.values()][-1][0].sizes
        scenes, result, root = [Scene(vision.read_image(path), NOTHING, sizes) for path in picture], {}, None
        for prefix, layers in (("root_", 1), ("", 3)):
            began, detector = time.process_time(), Detector(design, layers)
            detector.fit(task.positives, task.negatives, seed, root)
            own = {"cpu_seconds": round(time.process_time() - began, 1), "passes": len(detector.model.history)}
            for suffix, test in task.tests.items():
                own |= {key + suffix: value for key, value in evaluate(detector, test, task.closeness).items()}
            result, root = {prefix + key: value for key, value in own.items()} | result, detector
            print(f"{layers} layers: objects in each view {detector.counts}, {own}", flush=True)
        if output or scenes:
            draw(output or Path("detection.png"), detector, scenes)
    except (OSError, andor.Error) as error:
        raise click.ClickException(str(error)) from None
    print(json.dumps(result))


if __name__ == "__main__":
    main()
