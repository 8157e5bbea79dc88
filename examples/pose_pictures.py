"""Draws a trained pose model's parses of pictures that anyone may copy, and some of its filters."""

from pathlib import Path

import click
import numpy as np

import andor

try:
    from matplotlib.figure import Figure
    from PIL import Image, ImageDraw
    from skimage import data

    from andor import vision
except ModuleNotFoundError:
    raise SystemExit("This needs scikit-image: in andor's folder, run pip install '.[examples]'") from None

from pose import Person, Picture
from pose_features import as_hog
from pose_skeleton import CROWN, LIMBS, NECK, TURNS, turned

PATHS = [(CROWN, NECK), *LIMBS.tolist(), (8, 9, 3, 2, 8)]
FILTERS = {"left shoulder": 0, "upper arm": 4, "forearm": 6, "wrist": 7, "thigh": 8, "shin": 10, "ankle": 11}


def synthetic(random: np.random.Generator, bend: float = 0.5) -> Person:
    """A doll about 150 pixels tall on a blotchy ground. Its joints are `bend` radians from rest, give or take."""
    pose = np.zeros((14, 2))
    pose[NECK] = np.array([45, 70]) + random.uniform(-6, 6, 2)
    pose[CROWN] = pose[NECK] - (22, 0)
    pose[LIMBS[:, 0]] = pose[NECK] + [(6, -14), (6, 14), (52, -8), (52, 8)]
    for limb, length, side in zip(LIMBS, (26, 26, 35, 35), (-1, 1, -0.4, 0.4), strict=True):
        angles = side * np.cumsum(random.normal([0.7, 0], bend))
        pose[limb[1:]] = pose[limb[0]] + np.cumsum(turned(np.array([length, 0]), angles), 0)
    ground = vision.resized(random.uniform((0.3, 0.45, 0.3), (0.55, 0.7, 0.5), (12, 9, 3)), 3 * 190, 3 * 140)
    image = Image.fromarray((255 * ground).astype(np.uint8))
    pen, skin, shirt, trousers = ImageDraw.Draw(image), "#dda880", "#b82828", "#26305c"

    def stroke(ends: np.ndarray, radius: float, colour: str) -> None:
        for x, y in 3 * np.linspace(*ends, 30)[:, ::-1]:
            pen.ellipse((x - 3 * radius, y - 3 * radius, x + 3 * radius, y + 3 * radius), colour)

    for limb in LIMBS[2:]:
        stroke(pose[limb[:2]], 7.5, trousers)
        stroke(pose[limb[1:]], 5.5, trousers)
    stroke(np.array([pose[NECK] + (15, 0), pose[NECK] + (38, 0)]), 15, shirt)
    for limb in LIMBS[:2]:
        stroke(pose[limb[1:]], 3.5, skin)
        stroke(pose[limb[:2]], 5, shirt)
    stroke(pose[CROWN] + [(8, 0), (9, 0)], 8.5, "#302018")
    stroke(pose[CROWN] + [(11, 0), (16, 0)], 7, skin)
    return Person(vision.resized(image, 190, 140), pose)


def pictures() -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    return {
        "synthetic": synthetic(random).pixels,
        "synthetic, more bent": synthetic(random, 1).pixels,
        "camera": vision.resized(data.camera(), 110, 110).repeat(3, -1),
        "astronaut": vision.resized(data.astronaut(), 100, 100),
    }


def draw_parses(model: andor.Model, path: Path) -> None:
    shown, figure = pictures(), Figure(figsize=(8, 2.6), layout="constrained")
    for axes, (title, pixels) in zip(figure.subplots(1, len(shown)), shown.items(), strict=True):
        vision.draw_parse(pixels, Picture(pixels).parse(model), PATHS, axes=axes)
        axes.set_title(title, size=9)
    figure.savefig(path)


def draw_filters(model: andor.Model, path: Path) -> None:
    filters, figure = np.asarray(model.weights["limb_filter"]), Figure(figsize=(8, 4.6), layout="constrained")
    rows = figure.subplots(len(FILTERS), len(TURNS), subplot_kw={"xticks": [], "yticks": []})
    for row, (name, look) in zip(rows, FILTERS.items(), strict=True):
        row[0].set_ylabel(name, rotation=0, ha="right", va="center", size=8)
        for axes, glyph in zip(row, vision.glyphs(as_hog(filters[look]), 11), strict=True):
            axes.imshow(glyph, cmap="gray")
    for axes, angle in zip(rows[0], TURNS, strict=True):
        axes.set_title(f"{np.degrees(angle):.0f}°", size=8)
    figure.savefig(path)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("model", type=Path)
@click.option("--output", default=".", metavar="DIR", type=Path, help="For pose_parses.jpg and pose_filters.png.")
def main(model: Path, output: Path) -> None:
    try:
        trained = andor.load(model)
        draw_parses(trained, output / "pose_parses.jpg")
        draw_filters(trained, output / "pose_filters.png")
    except (OSError, andor.Error) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
