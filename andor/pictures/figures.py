"""Figures of matplotlib's that need no pyplot, and so no window and no global state."""

from __future__ import annotations

import io
from functools import partial
from typing import TYPE_CHECKING

from andor.extras import need

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()


def new_figure(width: float, height: float, extra: str = "plots") -> Figure:
    """Its size is in inches."""
    figure: Figure = need("matplotlib.figure", extra).Figure(figsize=(width, height))
    vars(figure)["_repr_png_"] = partial(_png, figure)  # A notebook shows figures only once pyplot has started.
    return figure
