"""Optical flow. A flow is an array of rows, columns and `(u, v)`: the pixel at `(x, y)` moves to `(x + u, y + v)`.
It is NaN where it is unknown."""

from math import floor
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from andor.extras import need
from andor.vision.images import Pixels, as_pixels
from andor_runtime.errors import DataError
from andor_runtime.kernels.jit import entry

type Flow = NDArray[np.float32]

_MAGIC, _HEADER = b"PIEH", 12
_UNKNOWN = 1e9  # In a file, any larger magnitude.
_HALFWAY = np.array([3, -25, 150, 150, -25, 3]) / 256  # The quintic through six samples, at their middle.


def _as_flow(flow: ArrayLike) -> Flow:
    array = np.asarray(flow, np.float32)
    if array.ndim != 3 or array.shape[2] != 2:
        raise DataError(f"a flow has rows, columns and (u, v), not the shape {array.shape}")
    return array


def read_flo(path: str | PathLike[str]) -> Flow:
    """Reads the format of the Middlebury benchmark."""
    data = Path(path).read_bytes()
    if len(data) < _HEADER or not data.startswith(_MAGIC):
        raise DataError(f"{path} is not a .flo file, which starts with {_MAGIC.decode()} and a size")
    width, height = np.frombuffer(data, "<i4", 2, len(_MAGIC)).tolist()
    if min(width, height) < 1 or len(data) != _HEADER + 8 * width * height:
        raise DataError(f"{path} has {len(data)} bytes, which is not a flow {width} wide and {height} high")
    flow = np.frombuffer(data, "<f4", offset=_HEADER).reshape(height, width, 2).astype(np.float32)
    flow[~(np.abs(flow) <= _UNKNOWN).all(-1)] = np.nan
    return flow


def write_flo(path: str | PathLike[str], flow: ArrayLike) -> None:
    array = _as_flow(flow)
    size, values = np.array(array.shape[1::-1], "<i4"), np.where(np.isfinite(array), array, 10 * _UNKNOWN)
    Path(path).write_bytes(_MAGIC + size.tobytes() + values.astype("<f4").tobytes())


def endpoint_error(flow: ArrayLike, truth: ArrayLike) -> float:
    """The mean distance between two flows, over the pixels whose truth is known."""
    flow, truth = _as_flow(flow), _as_flow(truth)
    if flow.shape != truth.shape:
        raise DataError(f"the flow has the shape {flow.shape}, and the truth {truth.shape}")
    known = np.isfinite(truth).all(-1)
    if not known.any():
        raise DataError("the truth is unknown at every pixel")
    return float(np.linalg.norm(flow[known] - truth[known], axis=-1).mean(dtype=np.float64))


def colour_wheel(flow: ArrayLike, fastest: float | None = None) -> Pixels:
    """Hue is the direction: red to the right, and then clockwise through yellow. Rest is white, and the colour is full
    from the speed `fastest`, by default the greatest. Unknown pixels are black."""
    array = _as_flow(flow)
    known = np.isfinite(array).all(-1)
    u, v = (np.where(known, array[..., k], 0) for k in (0, 1))
    speed = np.hypot(u, v)
    if fastest is not None and not fastest > 0:
        raise ValueError(f"fastest must be above 0, not {fastest}")
    saturation = np.minimum(speed / (fastest or speed.max(initial=0) or 1), 1)
    hsv = np.stack([np.arctan2(v, u) / (2 * np.pi) % 1, saturation, known], -1)
    return np.asarray(need("matplotlib.colors", "vision").hsv_to_rgb(hsv), np.float32)


def _doubled(pixels: Pixels) -> Pixels:
    """With a sample at every half pixel. Bilinear sampling alone would blur, and so favour, the places between."""
    for axis in (0, 1):
        between = ndimage.correlate1d(pixels, _HALFWAY, axis, mode="nearest", origin=-1)
        shape = [2 * side if k == axis else side for k, side in enumerate(pixels.shape)]
        pixels = np.stack([pixels, between], axis + 1).reshape(shape)
    return pixels


@entry
def _match(first: Any, second: Any, places: Any, across: Any, down: Any, radius: int, out: Any) -> None:
    height, width, channels = first.shape
    for node in range(len(places)):
        top, bottom = max(places[node, 0] - radius, 0), min(places[node, 0] + radius + 1, height)
        left, right = max(places[node, 1] - radius, 0), min(places[node, 1] + radius + 1, width)
        share = 1 / ((bottom - top) * (right - left))
        for i in range(across.shape[1]):
            for j in range(down.shape[1]):
                dx, dy, costs = floor(2 * across[node, i]), floor(2 * down[node, j]), out[node, i, j]
                fx, fy = np.float32(2 * across[node, i] - dx), np.float32(2 * down[node, j] - dy)
                # The pixels that stay in the frame; dx and dy are in half pixels.
                rows = max(top, -(dy // 2)), min(bottom, (2 * height - dy - (fy > 0)) // 2)
                columns = max(left, -(dx // 2)), min(right, (2 * width - dx - (fx > 0)) // 2)
                inside = max(rows[1] - rows[0], 0) * max(columns[1] - columns[0], 0)
                for c in range(channels):
                    total = np.float32(0)
                    for y in range(rows[0], rows[1]):
                        for x in range(columns[0], columns[1]):
                            # Unsigned, as Numba would test every signed index for wrapping.
                            r, s = np.uint64(2 * y + dy), np.uint64(2 * x + dx)
                            r2, s2 = r + np.uint64(1), s + np.uint64(1)
                            upper = second[r, s, c] + fx * (second[r, s2, c] - second[r, s, c])
                            lower = second[r2, s, c] + fx * (second[r2, s2, c] - second[r2, s, c])
                            gap = abs(upper + fy * (lower - upper) - first[np.uint64(y), np.uint64(x), c])
                            total += min(gap, np.float32(1))
                    costs[c] = total * share
                costs[channels] = 1 - inside * share


def matching_costs(
    first: ArrayLike, second: ArrayLike, places: ArrayLike, across: ArrayLike, down: ArrayLike, radius: int
) -> NDArray[np.float64]:
    """How ill the window of `first` around each place `(y, x)` matches `second`, at each of that place's velocities
    `(across[place, i], down[place, j])`. The axes are the place, `i`, `j`, and a cost for each channel: the mean
    absolute difference, where no pixel counts for more than 1. A last cost is the share of pixels that leave the
    frame, which add nothing to the others."""
    first, second = as_pixels(first), as_pixels(second)
    places = np.ascontiguousarray(places, np.int64)
    across, down = np.ascontiguousarray(across, np.float64), np.ascontiguousarray(down, np.float64)
    if first.shape != second.shape:
        raise DataError(f"the frames have different shapes: {first.shape} and {second.shape}")
    if places.shape[1:] != (2,) or not ((places >= 0) & (places < first.shape[:2])).all():
        raise DataError("the places must be pairs (y, x) inside the frame")
    if any(own.ndim != 2 or len(own) != len(places) or not (np.abs(own) < _UNKNOWN).all() for own in (across, down)):
        raise DataError("across and down must each have a row of finite velocities for each place")
    if radius < 0:
        raise ValueError(f"the radius must be 0 or more, not {radius}")
    out = np.empty((len(places), across.shape[1], down.shape[1], first.shape[2] + 1))
    _match(first, _doubled(second), places, across, down, int(radius), out)
    return out
