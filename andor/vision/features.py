"""Histograms of oriented gradients, in the 31 channels of Felzenszwalb, Girshick, McAllester and Ramanan.

scikit-image's `hog` has neither signed directions nor votes shared between cells, and is slower: see docs/vision.md.
"""

from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from andor.vision.images import as_pixels
from andor_runtime.errors import DataError
from andor_runtime.kernels.jit import entry

type Features = NDArray[np.float64]

ORIENTATIONS = 9  # In half a turn.
SIGNED, UNSIGNED, ENERGY, CHANNELS = 0, 18, 27, 32  # Where each group of channels starts; their number.
_CLIP = 0.2
_FLAT = 1e-9  # Keeps a block with no gradient from dividing by 0.
_ANGLES = np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS
_COS, _SIN = np.cos(_ANGLES), np.sin(_ANGLES)


@entry
def _vote(pixels: Any, cell: int, votes: Any) -> None:
    """Shares each pixel's gradient among the four nearest cells. `votes` has a rim of one cell."""
    height, width, channels = pixels.shape
    for y in range(min(height, (votes.shape[0] - 2) * cell)):
        above, below, down = max(y - 1, 0), min(y + 1, height - 1), (y + 0.5) / cell + 0.5
        row = int(down)
        down -= row
        for x in range(min(width, (votes.shape[1] - 2) * cell)):
            left, right, across = max(x - 1, 0), min(x + 1, width - 1), (x + 0.5) / cell + 0.5
            column = int(across)
            across -= column
            dy, dx, strongest = 0.0, 0.0, 0.0
            for c in range(channels):
                v, u = pixels[below, x, c] - pixels[above, x, c], pixels[y, right, c] - pixels[y, left, c]
                if u * u + v * v > strongest:
                    dy, dx, strongest = v, u, u * u + v * v
            nearest, longest = 0, 0.0
            for o in range(ORIENTATIONS):
                along = abs(_COS[o] * dx + _SIN[o] * dy)
                if along > longest:
                    nearest, longest = o, along
            direction = nearest + ORIENTATIONS * (_COS[nearest] * dx + _SIN[nearest] * dy < 0)
            size = sqrt(strongest)
            votes[row, column, direction] += size * (1 - down) * (1 - across)
            votes[row, column + 1, direction] += size * (1 - down) * across
            votes[row + 1, column, direction] += size * down * (1 - across)
            votes[row + 1, column + 1, direction] += size * down * across


@entry
def _normalise(votes: Any, gains: Any, found: Any) -> None:
    """Scales each cell by the gain of each of the four blocks that it is in, clips, and sums each way."""
    for y in range(found.shape[0]):
        for x in range(found.shape[1]):
            own, into = votes[y + 1, x + 1], found[y, x]
            for block in range(4):
                gain, total = gains[y + block // 2, x + block % 2], 0.0
                for o in range(2 * ORIENTATIONS):
                    clipped = min(own[o] * gain, _CLIP)
                    into[SIGNED + o] += clipped / 2
                    total += clipped
                for o in range(ORIENTATIONS):
                    into[UNSIGNED + o] += min((own[o] + own[o + ORIENTATIONS]) * gain, _CLIP) / 2
                into[ENERGY + block] = total / sqrt(2 * ORIENTATIONS)


def cells(pixels: int, cell: int) -> int:
    """A last cell counts if at least half of it is in the image."""
    return max(1, (pixels + cell // 2) // cell)


def hog(image: ArrayLike, cell: int = 8, shape: tuple[int, int] | None = None) -> Features:
    """Rows by columns by 32 channels. Cell `(i, j)` starts at pixel `(i * cell, j * cell)`.

    Channels 0 to 17 are the gradient's direction, in steps of 20 degrees from +x towards +y; 18 to 26 ignore its sign;
    27 to 30 measure texture. Channel 31 is 0 here, and 1 in the padding of a pyramid. In a colour image, each pixel
    takes its strongest channel. `shape` asks for another number of rows and columns than would cover the image.
    """
    pixels = as_pixels(image)
    if cell < 1:
        raise DataError(f"a cell is at least 1 pixel wide, not {cell}")
    rows, columns = shape or (cells(pixels.shape[0], cell), cells(pixels.shape[1], cell))
    votes = np.zeros((rows + 2, columns + 2, 2 * ORIENTATIONS))
    _vote(pixels if pixels.flags.writeable else pixels.copy(), int(cell), votes)
    unsigned = votes[1:-1, 1:-1, :ORIENTATIONS] + votes[1:-1, 1:-1, ORIENTATIONS:]
    energy = np.pad(np.einsum("yxo,yxo->yx", unsigned, unsigned), 1, "edge")
    blocks = energy[:-1, :-1] + energy[:-1, 1:] + energy[1:, :-1] + energy[1:, 1:]
    found = np.zeros((rows, columns, CHANNELS))
    _normalise(votes, 1 / np.sqrt(blocks + _FLAT), found)
    return found
