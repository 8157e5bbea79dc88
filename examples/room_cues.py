"""The inputs and annotations of the grammar `room_layout`, from a picture and its three vanishing points."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

NEAREST, FARTHEST = 0.2, 1  # Of the rays, in shares of the way from the far vanishing point to the picture's edge.
ALIGNED = np.radians(8)  # How far an edge may point past a vanishing point.
LINES, CUES = 3, 7  # The first cues are lines.


@dataclass(frozen=True)
class Grid:
    """The grammar's constants."""

    Rays: int = 12
    Rows: int = 4
    Columns: int = 6

    @property
    def shape(self) -> tuple[int, int]:
        return 2 * self.Rows, 2 * self.Columns

    @property
    def rays(self) -> np.ndarray:
        """In equal ratios, so that the lines from the far vanishing point to the corners have few distinct slopes."""
        return np.geomspace(NEAREST, FARTHEST, self.Rays)


class View:
    """The picture as if the front wall were seen squarely. `down` and `across` are each pixel's place from the far
    vanishing point, and reach -1 and 1. A box is its top, bottom, left and right, as such distances."""

    def __init__(self, vanishing: np.ndarray, shape: tuple[int, int], grid: Grid) -> None:
        """`vanishing` has homogeneous rows for the lines that run across, down and ahead."""
        self.vanishing, self.grid = vanishing, grid
        if not np.isfinite(vanishing).all() or np.linalg.matrix_rank(vanishing) < 3:
            raise ValueError("the three vanishing points must be finite, and not on one line")
        frame = np.array([[x, y, 1] for y in (0, shape[0]) for x in (0, shape[1])])
        towards = np.abs(vanishing[:2, :2] - frame.mean(0)[:2] * vanishing[:2, 2:])
        if list(towards.argmax(1)) != [0, 1]:
            raise ValueError("lines that run across must vanish to one side, and those that run down above or below")
        self._squaring = np.linalg.inv(vanishing)
        if np.ptp(np.sign(frame @ self._squaring[:, 2])):
            raise ValueError("the line through the horizontal and vertical vanishing points must miss the picture")
        self._squaring[:, :2] *= np.sign(self._squared(frame[-1]) - self._squared(frame[0]))
        self._reach = np.stack([-self._squared(frame).min(0), self._squared(frame).max(0)])
        if self._reach.min() <= 0:
            raise ValueError("the far vanishing point must be in the picture")
        y, x = np.indices(shape) + 0.5
        self.pixels = np.stack([x, y, np.ones(shape)], -1)
        places = self._squared(self.pixels)
        self.across, self.down = np.moveaxis(places / np.where(places < 0, *self._reach), -1, 0)
        rows, columns = (
            np.minimum(np.floor(place * half).astype(int) + half, 2 * half - 1)
            for place, half in ((self.down, grid.Rows), (self.across, grid.Columns))
        )
        self.cells = rows * grid.shape[1] + columns

    def _squared(self, points: np.ndarray) -> np.ndarray:
        places = points @ self._squaring
        return places[..., :2] / places[..., 2:]

    def box(self, corners: np.ndarray) -> np.ndarray:
        """From the front wall's upper left and lower right corners."""
        return (np.abs(self._squared(corners)) / self._reach).T[::-1].ravel()

    def faces(self, box: np.ndarray) -> np.ndarray:
        """For each pixel, 0 to 4: the front, left and right walls, the ceiling and the floor."""
        is_low, is_right = self.down >= 0, self.across >= 0
        down, across = np.abs(self.down) / box[0 + is_low], np.abs(self.across) / box[2 + is_right]
        return np.where(np.maximum(down, across) <= 1, 0, np.where(across > down, 1 + is_right, 3 + is_low))

    def sums(self, cues: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """For each group of pixels and each pair of rays, the sums of its cues on the front wall, the side wall, and
        the ceiling or floor. The pixels are binned once between the rays, and the rest is cumulative sums."""
        rays, n = self.grid.rays, self.grid.Rays
        down, across = np.abs(self.down), np.abs(self.across)
        slopes = np.concatenate([rays[0] / rays[:0:-1], rays / rays[0]])
        rows, columns = np.searchsorted(rays, down), np.searchsorted(rays, across)
        wedges = np.searchsorted(slopes, down / np.maximum(across, 1e-300), side="right")

        def cumulative(bins: np.ndarray, size: int) -> np.ndarray:
            at = ((groups * size + bins) * (n + 1) + columns).ravel()
            binned = [np.bincount(at, cue.ravel(), count * size * (n + 1)) for cue in np.moveaxis(cues, -1, 0)]
            return np.stack(binned, -1).reshape(count, size, n + 1, -1).cumsum(1).cumsum(2)

        inside, flatter = cumulative(rows, n + 1), cumulative(wedges, 2 * n)
        a, b = np.indices((n, n))
        front, wall = inside[:, :n, :n], flatter[:, a - b + n - 1, n] - flatter[:, a - b + n - 1, b]
        return np.stack([front, wall, inside[:, n:, n:] - front - wall], -2)


def lines(colours: np.ndarray, view: View) -> np.ndarray:
    """For each pixel and vanishing point, between 0 and 1: how surely an edge there points to it."""
    level = np.log(colours.mean(-1) + 0.1)  # So that a stripe is as strong on a dark surface as on a light one.
    dy, dx = (ndimage.gaussian_filter(level, 0.9, order) for order in ((1, 0), (0, 1)))
    doubled = ndimage.gaussian_filter((dx + 1j * dy) ** 2, 1)  # With twice the angle, opposite gradients add up.
    strength = np.abs(doubled) / (np.abs(doubled) + 0.008**2)
    towards = view.vanishing[:, :2] - view.pixels[..., None, :2] * view.vanishing[:, 2:]
    misses = np.angle(-doubled[..., None] * (towards[..., 0] - 1j * towards[..., 1]) ** 2) / 2
    votes = np.exp(-((misses / ALIGNED) ** 2))
    # An edge that points to two of them says nothing about either.
    return strength[..., None] * np.maximum(0, 2 * votes - votes.sum(-1, keepdims=True))


def cues(colours: np.ndarray, view: View) -> np.ndarray:
    """For each pixel: its three kinds of line; its saturation and darkness beside the picture's; how unlike its hue is
    to the usual ones at the top, at eye level and at the bottom; and 1."""
    smooth = ndimage.gaussian_filter(colours, (1, 1, 0))
    value, hue = smooth.max(-1), smooth / (smooth.sum(-1, keepdims=True) + 0.03)
    looks = [4 * (own - np.median(own)) for own in (1 - smooth.min(-1) / (value + 0.02), -value)]
    bands = [hue[(low <= view.down) & (view.down <= high)] for low, high in ((-1, -0.8), (-0.5, 0), (0.75, 1))]
    unlike = np.min([np.linalg.norm(hue - np.median(band, 0), axis=-1) for band in bands if len(band)], 0)
    return np.dstack([4 * lines(colours, view), *looks, 4 * unlike / (unlike + 0.05) - 1, np.ones_like(value)])


def inputs(colours: np.ndarray, view: View) -> dict[str, np.ndarray]:
    """From red, green and blue between 0 and 1. Sums are in hundredths of the picture."""
    shape, count = view.grid.shape, 4 * view.grid.Rows * view.grid.Columns
    seen = view.sums(cues(colours, view) * (100 / view.cells.size), view.cells, count)
    seen = seen.reshape(*shape, *seen.shape[1:])
    cells = view.cells.ravel()
    totals = np.stack([np.bincount(cells, own, count) for own in colours.reshape(-1, 3).T], -1)
    means = (totals / np.maximum(1, np.bincount(cells, minlength=count))[:, None]).reshape(*shape, 3)
    x = {"seen": seen, "cell": seen[:, :, 0, 0, :, LINES:].sum(-2)}
    for name, axis in (("below", 0), ("beside", 1)):
        contrast = np.sum(np.diff(means, axis=axis) ** 2, -1)
        x[name] = np.stack([np.ones_like(contrast), np.exp(-contrast / 0.02)], -1)
    return x


def by_quarters(x: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The same inputs with one cell for each quarter, which is all that the model needs if it has no clutter."""
    rows, columns = (size // 2 for size in x["cell"].shape[:2])
    sums = {name: x[name].reshape(2, rows, 2, columns, *x[name].shape[2:]).sum((1, 3)) for name in ("seen", "cell")}
    return x | sums | {"beside": x["beside"][:2, :1], "below": x["below"][:1, :2]}


def annotation(view: View, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rays nearest to an annotated box, and the input `wrong`."""
    box, is_low, is_right = view.box(corners), view.down >= 0, view.across >= 0
    kinds = np.eye(3)[(view.faces(box) + 1) // 2]
    sums = view.sums(kinds / is_low.size, 2 * is_low + is_right, 4)
    wrong = sums.sum((-2, -1)) - np.trace(sums, axis1=-2, axis2=-1)
    return np.abs(np.log(box[:, None] / view.grid.rays)).argmin(1), wrong.reshape(2, 2, *wrong.shape[1:])
