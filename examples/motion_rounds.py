"""The hierarchy of motion.py: its nodes, their candidate velocities in each round, their costs, and their truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, count, product

import numpy as np
from motion_synthetic import Pair
from scipy import ndimage

from andor.vision.flow import matching_costs

type Velocities = dict[int, np.ndarray]  # Each layer's rows, columns and (u, v), by the distance between its nodes.

LAYERS = 4  # Above the bottom one. Each has its nodes twice as far apart as the one below.
REACH = 24  # The greatest velocity along an axis in the first round.
LEAVING = 2  # The cost of leaving the frame, beside 1 for each channel. If it is cheap, small frames empty out.
RADII = (2, 5)  # In nodes: of the neighbourhoods that lend a node their extreme velocities.


@dataclass(frozen=True)
class Round:
    """In pixels: the distance between the bottom nodes, the step of the velocities, and the blur of the frames."""

    stride: int
    step: float
    blur: float


ROUNDS = (
    Round(8, 3, 1.5),
    Round(8, 1.5, 1),
    Round(4, 1, 0.7),
    Round(4, 0.5, 0.5),
    Round(2, 0.25, 0.5),
    Round(2, 0.125, 0.5),
)


def channels(frame: np.ndarray, blur: float) -> np.ndarray:
    """What should stay the same as a point moves: brightness, colour, and slopes relative to the local contrast. Each
    is scaled so that a difference of 1 is a plain mismatch."""
    red, green, blue = np.moveaxis(ndimage.gaussian_filter(frame, blur, axes=(0, 1)), -1, 0)
    grey = (red + green + blue) / 3
    slopes = np.array(np.gradient(grey)) * max(1, blur)
    contrast = np.sqrt(ndimage.gaussian_filter(np.sum(slopes**2, 0), 2 * max(1, blur)) + 0.004**2)
    return np.stack([10 * grey, 20 * (red - green), 20 * (green - blue), *(slopes / contrast)], -1)


def family(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The child and the parent of each link above a layer. A parent's window is 3 by 3 children, and overlaps those
    beside it by one, so a child has one, two or four parents."""
    (y, py), (x, px) = (np.nonzero(abs(np.arange(n)[:, None] - np.arange(0, n, 2)) <= 1) for n in (rows, columns))
    return (y[:, None] * columns + x).ravel(), (py[:, None] * ((columns + 1) // 2) + px).ravel()


def candidates(velocity: np.ndarray) -> np.ndarray:
    """Along one axis, in steps: each node's last velocity, a step to each side, and the extremes among its neighbours,
    which let it cross to the other side of an edge. Where the neighbours agree, those are further steps."""
    found = [velocity - 1, velocity, velocity + 1]
    for radius in RADII:
        found.insert(0, np.minimum(ndimage.minimum_filter(velocity, 2 * radius + 1), found[0] - 1))
        found.append(np.maximum(ndimage.maximum_filter(velocity, 2 * radius + 1), found[-1] + 1))
    return np.stack(found, -1).reshape(velocity.size, -1)


def interpolated(velocities: Velocities, stride: int, shape: Sequence[int]) -> np.ndarray:
    """The velocities at places this far apart: a layer's own, or else bilinear between the bottom nodes."""
    if stride in velocities:
        return velocities[stride]
    bottom, places = velocities[min(velocities)], np.indices(shape) * stride / min(velocities)
    return np.stack([ndimage.map_coordinates(bottom[..., k], places, order=1, mode="nearest") for k in (0, 1)], -1)


class Hierarchy:
    """One round on one pair, whose inputs to the grammar are `x`. `before` is the last round's answer, or empty."""

    def __init__(self, pair: Pair, scale: Round, before: Velocities) -> None:
        self.pair, self.scale = pair, scale
        self.strides = [scale.stride << layer for layer in range(LAYERS + 1)]
        self.shapes = [pair.first[::stride, ::stride].shape[:2] for stride in self.strides]
        self.ends = np.cumsum([0, *(rows * columns for rows, columns in self.shapes)])
        self.bottom = int(self.ends[1])
        across, down = (scale.step * self._steps(before, axis) for axis in (0, 1))
        places = np.indices(self.shapes[0]).reshape(2, -1).T * scale.stride
        frames = (channels(frame, scale.blur) for frame in (pair.first, pair.second))
        mismatch = matching_costs(*frames, places, across[: self.bottom], down[: self.bottom], scale.stride // 2)
        mismatch[..., -1] *= LEAVING
        self.x = {"across": across, "down": down, "mismatch": mismatch, **self._links()}

    def _steps(self, before: Velocities, axis: int) -> np.ndarray:
        if not before:
            most = REACH // self.scale.step
            return np.tile(np.arange(-most, most + 1.0), (self.ends[-1], 1))
        layers = (interpolated(before, stride, shape) for stride, shape in zip(self.strides, self.shapes, strict=True))
        return np.concatenate([candidates(np.rint(own[..., axis] / self.scale.step)) for own in layers])

    def _links(self) -> dict[str, np.ndarray]:
        """A child's parents share a kinship of 1, and more if they are of its colour."""
        stride, found = self.scale.stride, []
        colours = ndimage.gaussian_filter(self.pair.first, stride / 3, axes=(0, 1))[::stride, ::stride]
        for layer, shape in enumerate(self.shapes[:-1]):
            children, parents = family(*shape)
            above = ndimage.gaussian_filter(colours, 0.6, axes=(0, 1))[::2, ::2]
            unlike = np.linalg.norm(colours.reshape(-1, 3)[children] - above.reshape(-1, 3)[parents], axis=-1)
            kinship = np.stack([np.ones_like(unlike), np.exp(-unlike / 0.05)], -1)
            link = np.stack([self.ends[layer] + children, self.ends[layer + 1] + parents], -1)
            found.append((link, np.full(len(link), layer), kinship / np.bincount(children)[children, None]))
            colours = above
        return dict(zip(("link", "layer", "kinship"), map(np.concatenate, zip(*found, strict=True)), strict=True))

    def annotation(self) -> list[set[tuple[int, int]] | None]:
        """A bottom node may take any candidate less than a step from its truth: rounding to the nearest would make
        smooth motion look rough. One with no such candidate is hidden, as are all the upper nodes."""
        truth = self.pair.truth[:: self.scale.stride, :: self.scale.stride].reshape(-1, 2, 1)
        gaps = np.abs(np.stack([self.x["across"], self.x["down"]], 1)[: self.bottom] - truth)
        near = (gaps < self.scale.step).tolist()
        allowed = [set(product(*(compress(count(), axis) for axis in own))) or None for own in near]
        return allowed + [None] * (self.ends[-1] - self.bottom)

    def velocities(self, choice: np.ndarray) -> Velocities:
        nodes = np.arange(len(choice))
        chosen = np.stack([self.x["across"][nodes, choice[:, 0]], self.x["down"][nodes, choice[:, 1]]], -1)
        layers = zip(self.strides, self.shapes, np.split(chosen, self.ends[1:-1]), strict=True)
        return {stride: own.reshape(*shape, 2) for stride, shape, own in layers}
