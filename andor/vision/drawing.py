"""Pictures of parses, results and filters. Places are `(y, x)` in pixels, from the image's top left corner."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from andor.pictures.figures import new_figure
from andor.vision.features import ENERGY, ORIENTATIONS, SIGNED, UNSIGNED
from andor.vision.images import Image, Pixels, as_pixels
from andor_runtime.errors import DataError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ("#ffd60a", "#ff453a", "#40c8ff", "#ff9f0a", "#30d158", "#da8fff")
_RIM = 2  # Pixels.


def _rows(values: ArrayLike, length: int, what: str) -> NDArray[np.float64]:
    array = np.asarray(values, np.float64)
    if array.size and (array.ndim != 2 or array.shape[1] != length):
        raise DataError(f"{what} are rows of {length} numbers, not an array of shape {array.shape}")
    return array.reshape(-1, length)


def _coloured(pixels: Pixels) -> Pixels:
    return pixels[..., [0, 1, 2] if pixels.shape[2] > 2 else [0, 0, 0]].clip(0, 1)


def draw_parse(
    image: ArrayLike,
    joints: ArrayLike = (),
    limbs: Sequence[Sequence[int]] = (),
    boxes: ArrayLike = (),
    axes: Axes | None = None,
) -> Axes:
    """Draws over the image, on `axes` or on a new figure of the image's shape. Each limb is a path through joints, by
    their numbers, and has its own colour. A joint that is NaN is left out. A box is `(top, left, bottom, right)`."""
    pixels, points, frames = as_pixels(image), _rows(joints, 2, "joints"), _rows(boxes, 4, "boxes")
    if any(not 0 <= joint < len(points) for limb in limbs for joint in limb):
        raise DataError(f"a limb names a joint that is not among the {len(points)}")
    height, width, _ = pixels.shape
    if axes is None:
        scale = 4 / max(height, width)
        axes = new_figure(scale * width, scale * height, "vision").add_axes((0, 0, 1, 1))
    axes.imshow(_coloured(pixels), extent=(0, width, height, 0))
    for top, left, bottom, right in frames:
        axes.plot([left, right, right, left, left], [top, top, bottom, bottom, top], color=_COLOURS[0], linewidth=1)
    for k, limb in enumerate(limbs):
        axes.plot(points[list(limb), 1], points[list(limb), 0], color=_COLOURS[k % len(_COLOURS)], linewidth=2)
    axes.plot(points[:, 1], points[:, 0], "o", color="white", markeredgecolor="black", markersize=3.5)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return axes


def contact_sheet(rows: Sequence[Sequence[ArrayLike | Image.Image]], height: int, width: int) -> Image.Image:
    """Rows of pictures, each stretched to fill a cell of this size but for a white rim."""
    sheet = Image.new("RGB", (width * max(map(len, rows)), height * len(rows)), "white")
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            own = Image.fromarray(np.rint(255 * _coloured(as_pixels(picture))).astype(np.uint8))
            sheet.paste(own.resize((width - 2 * _RIM, height - 2 * _RIM)), (width * x + _RIM, height * y + _RIM))
    return sheet


def glyphs(weights: ArrayLike, side: int = 15) -> NDArray[np.float64]:
    """A grey image, from 0 to 1, of a HOG filter or of HOG features, with `side` pixels for each cell. A stroke lies
    along the edge that a channel answers to, and is as bright as the weight is positive. Axes before the filter's
    three are kept, and share one brightness."""
    array = np.asarray(weights, np.float64)
    if array.ndim < 3 or array.shape[-1] < ENERGY or side < 1:
        raise DataError(f"glyphs need rows, columns and HOG's channels, and a side above 0: got {array.shape}, {side}")
    signed = array[..., SIGNED:UNSIGNED].reshape(*array.shape[:-1], 2, ORIENTATIONS)
    strengths = np.maximum(0, array[..., UNSIGNED:ENERGY] + signed.max(-2))
    angles = np.arange(ORIENTATIONS)[:, None, None] * np.pi / ORIENTATIONS
    y, x = np.indices((side, side)) - (side - 1) / 2
    strokes = np.maximum(0, 1 - abs(x * np.cos(angles) + y * np.sin(angles))) * (np.hypot(y, x) <= side / 2)
    drawn = (strengths[..., None, None] * strokes).max(-3).swapaxes(-2, -3)
    drawn = drawn.reshape(*array.shape[:-3], array.shape[-3] * side, array.shape[-2] * side)
    return np.asarray(drawn / (drawn.max() or 1))
