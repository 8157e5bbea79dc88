"""Scores poses against annotations. Rates are percentages."""

import numpy as np
from numpy.typing import ArrayLike

from andor_runtime.errors import DataError


def pck(found: ArrayLike, truth: ArrayLike, tolerance: ArrayLike) -> float:
    """The share of joints within `tolerance` of the truth: one distance, or one for each figure.

    Poses are arrays by figure, joint and coordinate. A true joint that is NaN does not count; a found one is wrong.
    """
    found, truth, tolerance = (np.asarray(own, np.float64) for own in (found, truth, tolerance))
    if truth.ndim != 3 or found.shape != truth.shape or tolerance.shape not in ((), truth.shape[:1]):
        raise DataError(
            "pck needs two arrays of one shape (figures, joints, coordinates), and one tolerance or one for each "
            f"figure: got {found.shape}, {truth.shape} and {tolerance.shape}"
        )
    is_known = ~np.isnan(truth).any(-1)
    if not is_known.any():
        raise DataError("pck needs at least one true joint")
    is_near = np.linalg.norm(found - truth, axis=-1) <= tolerance[..., None]
    return float(100 * is_near[is_known].mean())
