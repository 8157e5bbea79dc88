"""The inputs of the grammar `detector`: a whole scene to search, a crop round an object, or the background."""

from dataclasses import dataclass, replace

import numpy as np

from andor import vision
from andor.vision import boxes

PER_OCTAVE = 5
MISS = 0.3  # The overlap with an object below which a box is background.
USUAL = np.repeat([0.1, 0.18, 0.23, 0], [18, 9, 4, 1])  # HOG in photographs. Less this, the dual is far easier.


@dataclass(frozen=True)
class Scene:
    """An image, the boxes of its objects, and the least and greatest size of object to look for in it."""

    image: np.ndarray
    objects: np.ndarray
    sizes: tuple[float, float]

    def by_size(self) -> list[Scene]:
        """A scene for each level of the pyramid. As examples, they yield more planes for the same work."""
        sizes = 1 / np.array(vision.scales(1 / self.sizes[0], 1 / self.sizes[1], PER_OCTAVE))
        return [replace(self, sizes=(size, size)) for size in sizes]

    def mirrored(self) -> Scene:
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
