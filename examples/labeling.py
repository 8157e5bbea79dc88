"""Labels the pixels of MSRC-21 with a quadtree of segmentation templates, beside the classifier that it rests on."""

import csv
import json
import time
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

import andor

try:
    from labeling_pixels import backbone, classical, log_probabilities, resampled
    from PIL import Image
    from skimage.color import rgb2lab

    from andor.vision import Quadtree, contact_sheet
except ModuleNotFoundError as missing:
    raise SystemExit(f"This example needs {missing.name}: in andor's folder, run pip install '.[examples]'") from None

BEAM = {"Two": 20, "Three": 10}
STEP = 3e-4
COLOUR_UNIT = 10  # In CIELAB: colours this near count as one.
SHOWN = 6
VOID = 255


@dataclass(frozen=True)
class Picture:
    photograph: Image.Image
    labels: np.ndarray | None  # Each pixel's class; any other number is void.


def load(folder: Path, split: str) -> list[Picture]:
    pictures = []
    for name in (folder / f"{split}.txt").read_text(encoding="utf-8-sig").split():
        photograph = Image.open(folder / "images" / f"{Path(name).stem}.jpg").convert("RGB")
        labels = np.asarray(Image.open(folder / "labels" / f"{Path(name).stem}.png"))
        if labels.shape != photograph.size[::-1]:
            raise click.ClickException(f"labels/{name}: expected one class for each pixel of the photograph")
        pictures.append(Picture(photograph, labels))
    return pictures


def accuracies(found: list[np.ndarray], pictures: list[Picture], classes: int) -> tuple[float, float]:
    """Of all pixels that are not void, and the mean over the classes that they have."""
    right, total = np.zeros((2, classes))
    for own, picture in zip(found, pictures, strict=True):
        right += np.bincount(own[own == picture.labels], minlength=classes)
        total += np.bincount(picture.labels[picture.labels < classes], minlength=classes)
    return round(100 * right.sum() / total.sum(), 2), round(100 * np.mean(right[total > 0] / total[total > 0]), 2)


def train(tree: Quadtree, X: andor.Lazy, labels: list[np.ndarray], passes: int, seed: int) -> andor.Model:
    """It starts from a model that trusts the classifier in the smallest squares, and little above them."""
    model = andor.compile("quadtree", **tree.constants)
    model.inference = andor.Inference(beam=BEAM)
    model.weights["trust"] = [*[0.01] * (tree.depth - 1), 0.5]
    Y = list(map(tree.truth, labels))
    return model.fit(X, Y, "perceptron", andor.Perceptron(passes, STEP), warm_start=True, seed=seed)


def draw(path: Path, pictures: list[Picture], columns: list[list[np.ndarray]], palette: np.ndarray) -> None:
    """A row for each picture: its photograph, and each column's classes in their colours."""
    colours = np.concatenate([palette, np.zeros((256 - len(palette), 3))]).astype(np.uint8)
    rows = [[it.photograph, *(colours[column[row]] for column in columns)] for row, it in enumerate(pictures)]
    contact_sheet(rows, 135, 180).save(path)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--data", required=True, metavar="DIR", type=Path, help="Has images/, labels/, classes.csv and splits.")
@click.option(
    "--backbone", "network", metavar="NAME", help="A Hugging Face model, or its folder, to give the features."
)
@click.option("--split", default="test", help="The pictures to score: val, to choose settings.")
@click.option("--depth", default=5, type=click.IntRange(1, 6), help="Levels of the quadtree.")
@click.option("--passes", default=1, type=click.IntRange(1), help="Of the perceptron.")
@click.option("--output", default="labeling.png", metavar="FILE", type=Path, help="Where to draw some test pictures.")
@click.option("--show", multiple=True, metavar="FILE", type=Path, help="Draw these photographs instead.")
@click.option("--seed", default=0, type=click.IntRange(0))
def main(
    data: Path, network: str | None, split: str, depth: int, passes: int, output: Path, show: tuple[Path], seed: int
) -> None:
    try:
        with (data / "classes.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if int(row["index"]) != VOID]
        palette = np.array([[int(row[channel]) for channel in "rgb"] for row in rows])
        training, test, extra = (
            load(data, "train"),
            load(data, split),
            [Image.open(path).convert("RGB") for path in show],
        )
        for photograph in extra:
            photograph.thumbnail(training[0].photograph.size[:1] * 2)
        pictures = [*training, *test, *(Picture(photograph, None) for photograph in extra)]
        tree, describe, began = Quadtree(len(palette), depth), backbone(network) if network else classical, time.time()
        grid = tree.side, tree.side
        labels = [np.asarray(Image.fromarray(it.labels).resize(grid, Image.Resampling.NEAREST)) for it in training]
        scores = log_probabilities([describe(it.photograph) for it in pictures], labels, tree.classes, seed)

        def inputs(i: int) -> dict[str, np.ndarray]:
            colours = rgb2lab(resampled(np.asarray(pictures[i].photograph), grid) / 255)
            return tree.inputs(scores[i], colours / COLOUR_UNIT)

        model = train(tree, andor.Lazy(range(len(training)), inputs), labels, passes, seed)
        seconds, began, rest = time.time() - began, time.time(), range(len(training), len(pictures))
        shapes = [pictures[i].photograph.size[::-1] for i in rest]
        found = list(map(tree.paint, model.predict(andor.Lazy(rest, inputs)), shapes, strict=True))
        decoding = (time.time() - began) / len(rest)
        unary = [resampled(scores[i], shape).argmax(axis=-1) for i, shape in zip(rest, shapes, strict=True)]
        print(model.explain([inputs(0)])[0])
        shown = slice(len(test), None) if show else slice(0, len(test), max(1, len(test) // SHOWN))
        columns = [unary, found] if show else [unary, found, [it.labels for it in test]]
        draw(output, pictures[len(training) :][shown], [column[shown] for column in columns], palette)
    except (OSError, andor.Error) as error:
        raise click.ClickException(str(error)) from None
    print(f"wrote {output}: each photograph, and its classes by the classifier, by the quadtree, and from any labels")
    result = {"seconds": round(seconds, 1), "decode_seconds": round(decoding, 3)}
    for prefix, own in (("unary_", unary), ("", found)):
        keys = prefix + "accuracy", prefix + "class_accuracy"
        result |= dict(zip(keys, accuracies(own[: len(test)], test, tree.classes), strict=True))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
