"""Features at several scales, and the ways between their cells and the image's pixels.

Places are `(y, x)`. Cells and pixels are both measured from the top left corner, so the middle of the first is at 0.5.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import floor, log2

import numpy as np
from numpy.typing import ArrayLike, NDArray

from andor.vision.features import Features, cells, hog
from andor.vision.images import Pixels, as_pixels, resized
from andor_runtime.errors import DataError

type Integers = NDArray[np.int64]
type Places = NDArray[np.float64]
type Describer = Callable[[Pixels, int, tuple[int, int]], Features]


def scales(largest: float, smallest: float, per_octave: int = 5) -> list[float]:
    """Factors that fall from `largest` in equal ratios, to no less than `smallest`."""
    if not (0 < smallest <= largest and per_octave > 0):
        raise DataError(f"no scales lead from {largest} down to {smallest} at {per_octave} an octave")
    steps = floor(per_octave * log2(largest / smallest) + 1e-9)
    return [largest * 2 ** (-step / per_octave) for step in range(steps + 1)]


def _outside(shape: Sequence[int], channels: int) -> Features:
    plane = np.zeros((*shape, channels))
    plane[..., -1] = 1
    return plane


def _level(pixels: Pixels, cell: int, shape: tuple[int, int], pad: Integers, describe: Describer) -> Features:
    inner = describe(pixels, cell, shape)
    level = _outside((shape + 2 * pad).tolist(), inner.shape[-1])
    level[pad[0] : pad[0] + shape[0], pad[1] : pad[1] + shape[1]] = inner
    return level


def _packed(levels: Sequence[Features], corners: Integers, shape: Integers) -> Features:
    plane = _outside(shape.tolist(), levels[0].shape[-1])
    for level, (top, left) in zip(levels, corners, strict=True):
        plane[top : top + level.shape[0], left : left + level.shape[1]] = level
    return plane


def _shelved(sizes: Integers, width: int) -> Integers:
    """Corners for rectangles: tallest first, each on the first shelf that has room."""
    corners, shelves, bottom = np.zeros_like(sizes), list[list[int]](), 0
    for k in np.argsort(-sizes[:, 0], kind="stable"):
        shelf = next((own for own in shelves if own[1] + sizes[k, 1] <= width), None)
        if shelf is None:
            shelves.append(shelf := [bottom, 0])
            bottom += sizes[k, 0]
        corners[k] = shelf
        shelf[1] += sizes[k, 1]
    return corners


class Pyramid:
    """The features of an image resized by each of `scales`, with `pad` cells (one number, or rows and columns) round
    each level. The padding is 0 but for its last channel, which is 1.

    With `fine`, each level has a twin at twice the resolution, whose cell `2 * p` starts where the level's `p` does.
    `describe(pixels, cell, shape)` may replace `hog`.
    """

    def __init__(
        self,
        image: ArrayLike,
        scales: Iterable[float],
        cell: int = 8,
        pad: int | tuple[int, int] = 0,
        fine: bool = False,
        describe: Describer = hog,
    ) -> None:
        pixels, self.scales = as_pixels(image), list(scales)
        self.pad: Integers = np.broadcast_to(pad, 2).astype(np.int64)
        if not self.scales or min(self.scales) <= 0 or cell < 1 or self.pad.min() < 0:
            raise DataError(
                f"a pyramid needs scales and a cell above 0, and no negative pad: got {self.scales}, {cell} and {pad}"
            )
        sides = np.maximum(1, np.rint(np.outer(self.scales, pixels.shape[:2]))).astype(int)
        self.steps: Places = cell * np.divide(pixels.shape[:2], sides)  # The image's pixels in a cell of each level.
        self.levels: list[Features] = []
        self.fine: list[Features] = []
        for height, width in sides.tolist():
            rows, columns = cells(height, cell), cells(width, cell)
            self.levels.append(_level(resized(pixels, height, width), cell, (rows, columns), self.pad, describe))
            if fine:
                doubled = resized(pixels, 2 * height, 2 * width)
                self.fine.append(_level(doubled, cell, (2 * rows, 2 * columns), 2 * self.pad, describe))
        self.sizes: Integers = np.array([level.shape[:2] for level in self.levels])

    def to_pixels(self, level: ArrayLike, places: ArrayLike) -> Places:
        return np.asarray((np.asarray(places) - self.pad) * self.steps[np.asarray(level)])

    def to_cells(self, level: ArrayLike, pixels: ArrayLike) -> Places:
        return np.asarray(np.asarray(pixels) / self.steps[np.asarray(level)] + self.pad)

    def padded(self) -> tuple[Features, Integers]:
        """One array by level, row, column and channel; and each level's own rows and columns."""
        corner, shape = np.zeros((1, 2), np.int64), self.sizes.max(0)
        return np.stack([_packed([level], corner, shape) for level in self.levels]), self.sizes

    def mosaic(self, gap: int = 0) -> Mosaic:
        """All levels in one plane, at least `gap` cells apart: much less room than `padded` takes."""
        if gap < 0:
            raise DataError(f"the gap between levels cannot be {gap}")
        spaced = self.sizes + gap
        widths = np.linspace(spaced[:, 1].max(), spaced[:, 1].sum(), 4 * len(spaced)).astype(int)
        corners = min((_shelved(spaced, own) for own in widths), key=lambda own: (own + self.sizes).max(0).prod())
        shape = (corners + self.sizes).max(0)
        level = np.full(shape, -1)
        for k, ((top, left), (bottom, right)) in enumerate(zip(corners, corners + self.sizes, strict=True)):
            level[top:bottom, left:right] = k
        fine = _packed(self.fine, 2 * corners, 2 * shape) if self.fine else None
        return Mosaic(_packed(self.levels, corners, shape), fine, level, corners + self.pad, self.steps)


@dataclass(frozen=True, eq=False)
class Mosaic:
    """A pyramid in one plane, so that a place stands for a position and a scale. It keeps no hold on the pyramid."""

    plane: Features
    fine: Features | None  # Exactly twice as high and as wide.
    level: Integers  # Of each cell of the plane; -1 between levels.
    origins: Integers  # For each level, the place of the image's top left corner.
    steps: Places  # For each level, the image's pixels in a cell, down and across.

    def valid(self, height: int = 1, width: int = 1) -> NDArray[np.bool_]:
        """For each place, whether a window with its top left there lies in one level, padding included."""
        far = np.full_like(self.level, -1)
        inside = self.level[height - 1 :, width - 1 :]
        far[: inside.shape[0], : inside.shape[1]] = inside
        return np.asarray((self.level == far) & (far >= 0))

    def to_pixels(self, level: ArrayLike, places: ArrayLike) -> Places:
        """`level` is usually `mosaic.level[y, x]` at a root's place. Halve a place in `fine` first."""
        level = self._checked(level)
        return np.asarray((np.asarray(places) - self.origins[level]) * self.steps[level])

    def to_cells(self, level: ArrayLike, pixels: ArrayLike) -> Places:
        level = self._checked(level)
        return np.asarray(np.asarray(pixels) / self.steps[level] + self.origins[level])

    def _checked(self, level: ArrayLike) -> Integers:
        if np.any(np.asarray(level) < 0):
            raise DataError("a place between the levels of a mosaic has no pixels")
        return np.asarray(level)
