"""Images as arrays: rows, columns and channels, with values from 0 to 1."""

from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from andor.extras import need
from andor_runtime.errors import DataError

if TYPE_CHECKING:
    from PIL import Image as Image
else:
    Image = need("PIL.Image", "vision")

type Pixels = NDArray[np.float32]


def as_pixels(image: ArrayLike | Image.Image) -> Pixels:
    """From a grey or colour array, or a Pillow image. Unsigned integers are divided by the largest of their type."""
    if isinstance(image, Image.Image) and image.mode not in ("1", "L", "F", "I;16"):
        image = image.convert("RGB")
    array = np.asarray(image)
    if array.ndim not in (2, 3) or array.size == 0 or array.dtype.kind not in "buif":
        raise DataError(f"an image is numbers by row, column and perhaps channel, not {array.dtype} of {array.shape}")
    pixels = np.ascontiguousarray(np.atleast_3d(array), np.float32)
    if array.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise DataError("the image has a pixel that is NaN or infinite")
    return pixels / np.float32(np.iinfo(array.dtype).max) if array.dtype.kind == "u" else pixels


def read_image(path: str | PathLike[str]) -> Pixels:
    """Red, green and blue, even if the file is grey."""
    with Image.open(path) as image:
        return as_pixels(image.convert("RGB"))


def resized(image: ArrayLike, height: int, width: int) -> Pixels:
    """Bilinear, and smoothed first where it shrinks."""
    pixels = as_pixels(image)
    if pixels.shape[:2] == (height, width):
        return pixels
    channels = (Image.fromarray(np.ascontiguousarray(own)) for own in np.moveaxis(pixels, -1, 0))
    return np.stack([np.asarray(own.resize((width, height), Image.Resampling.BILINEAR)) for own in channels], -1)
