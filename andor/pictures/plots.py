"""Plots of a fit's history, and of an example's marginals."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, product
from math import ceil, prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from andor.extras import need
from andor.pictures.figures import new_figure
from andor.pictures.text import visible
from andor_runtime.data.bindings import Members, hint
from andor_runtime.errors import DataError
from andor_runtime.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_VALUES, _MOST_COLOURS, _MOST_TICKS, _MOST_PANELS, _LONGEST_LABEL = 30, 10, 40, 12, 24
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # Users' text is no formula.
_SHADES: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "interpolation": "nearest"}


def _figure(width: float, height: float) -> Figure:
    figure = new_figure(width, height)
    figure.set_layout_engine("constrained")
    return figure


def history(model: Model, seconds: bool = False) -> Figure:
    """The objective after each pass of the last fit, with the gap and the validation loss where it has those. The
    horizontal axis is the passes, or the `seconds`."""
    if not model.history:
        raise DataError("the model has no history, as it has not been fitted")
    at = [it.seconds if seconds else k for k, it in enumerate(model.history, 1)]
    titles = {"objective": "objective", "gap": "gap", "validation": "validation loss"}
    curves = {title: np.array([getattr(it, name) for it in model.history], float) for name, title in titles.items()}
    curves = {title: values for title, values in curves.items() if title == "objective" or np.isfinite(values).any()}
    figure = _figure(6, 0.8 + 1.7 * len(curves))
    panels = figure.subplots(len(curves), sharex=True, squeeze=False)[:, 0]
    for axes, (title, values) in zip(panels, curves.items(), strict=True):
        known = np.isfinite(values)
        axes.plot(np.array(at)[known], values[known], marker="." if len(at) <= 60 else "")
        positive = values[known & (values > 0)]
        is_steep = len(positive) > 1 and values[known].min() >= 0 and positive.max() > 50 * positive.min()
        axes.set(ylabel=title, yscale="log" if is_steep else "linear")
        axes.grid(alpha=0.3)
    panels[-1].set_xlabel("seconds" if seconds else "pass")
    panels[-1].locator_params("x", integer=not seconds)
    return figure


def _names(axes: Sequence[Members], positions: Any) -> list[str]:
    """Of the entries at these flat positions."""
    indices = (np.unravel_index(position, tuple(map(len, axes))) for position in positions)
    names = (", ".join(str(axis[int(k)]) for axis, k in zip(axes, index, strict=True)) for index in indices)
    return [visible(name, _LONGEST_LABEL) for name in names]


def _ticks(axis: Any, members: Sequence[Members], most: int = _MOST_TICKS) -> None:
    count = prod(map(len, members))
    positions = range(0, count, ceil(count / most))
    names = _names(members, positions)
    is_turned = axis.axis_name == "x" and max(map(len, names)) > max(3, most // len(names))
    axis.set_ticks(positions, names, rotation=90 * is_turned, **_PLAIN)


def _likeliest(chances: NDArray[Any], most: int) -> tuple[NDArray[np.intp], str]:
    """The columns that reach the greatest probabilities, in order; and words for the cut, if there is one."""
    count = chances.shape[1]
    kept = np.sort(np.argsort(-chances.max(0), kind="stable")[:most])
    return kept, f" (the {most} likeliest of {count:,} values)" * (count > most)


def _strip(chances: NDArray[Any], cells: Sequence[Members], values: Sequence[Members]) -> tuple[Figure, str]:
    """Cells from left to right, and values from top to bottom."""
    flat = chances.reshape(prod(map(len, cells)), -1)
    kept, cut = _likeliest(flat, _MOST_VALUES)
    figure = _figure(min(11, 4 + 0.3 * len(flat)), 1.6 + 0.24 * len(kept))
    axes = figure.subplots()
    if cells:
        figure.colorbar(axes.imshow(flat[:, kept].T, aspect="auto", vmax=1, **_SHADES), label="probability")
        _ticks(axes.xaxis, cells)
    else:
        axes.barh(range(len(kept)), flat[0, kept])
        axes.set(xlim=(0, 1), xlabel="probability", ylim=(len(kept) - 0.5, -0.5))
    axes.set_yticks(range(len(kept)), _names(values, kept), **_PLAIN)
    return figure, cut


def _plane(axes: Axes, sides: Sequence[Members], most: int) -> None:
    _ticks(axes.yaxis, sides[:1], most)
    _ticks(axes.xaxis, sides[1:], most)


def _map(chances: NDArray[Any], cells: Sequence[Members], values: Sequence[Members]) -> tuple[Figure, str]:
    """Each cell of a grid in the colour of its likeliest value, and as pale as that is unlikely."""
    flat = chances.reshape(*chances.shape[:2], -1)
    best, peak = flat.argmax(-1), flat.max(-1)
    mass = np.bincount(best.ravel(), peak.ravel(), flat.shape[-1])
    shown = np.sort([k for k in np.argsort(-mass, kind="stable")[:_MOST_COLOURS] if mass[k] > 0]).astype(int)
    palette = np.zeros((flat.shape[-1], 3))
    palette[shown] = need("matplotlib", "plots").colormaps["tab10"].colors[: len(shown)]
    figure = _figure(6.5, min(6, max(2.8, 0.8 + 5 * len(best) / len(best[0]))))
    axes, patch = figure.subplots(), need("matplotlib.patches", "plots").Patch
    axes.imshow((1 - peak[..., None] * (1 - palette[best])).clip(0, 1), interpolation="nearest")
    _plane(axes, cells, 15)
    others = np.count_nonzero(mass) - len(shown)
    names = [*_names(values, shown), *[f"{others:,} others"] * bool(others)]
    colours = islice([*palette[shown], "black"], len(names))
    legend = figure.legend([patch(color=c) for c in colours], ["."] * len(names), loc="outside right center")
    for text, name in zip(legend.get_texts(), names, strict=True):  # A legend would drop names that start with `_`.
        text.set(text=name, **_PLAIN)
    return figure, ": each cell's likeliest value, paler where it is less likely"


def _places(chances: NDArray[Any], cells: Sequence[Members], values: Sequence[Members]) -> tuple[Figure, str]:
    """A panel for each cell, where values have two fields."""
    flat = chances.reshape(-1, *chances.shape[-2:])
    count = min(len(flat), _MOST_PANELS)
    rows, columns = ceil(count / 4), min(count, 4)
    figure = _figure(1.5 + 2.4 * columns, 0.6 + 2.4 * rows)
    for k, index in zip(range(count), product(*cells), strict=False):
        axes = figure.add_subplot(rows, columns, k + 1)
        image = axes.imshow(flat[k], vmax=flat[:count].max() or 1, **_SHADES)
        axes.set_title(visible(", ".join(map(str, index)), _LONGEST_LABEL), **_PLAIN)
        _plane(axes, values, 6)
    figure.colorbar(image, ax=figure.axes, label="probability")
    return figure, f" (the first {count} of {len(flat):,} cells)" * (count < len(flat))


def marginals(
    model: Model, example: Any, given: Any = None, output: str | None = None, labels: Sequence[object] | None = None
) -> Figure:
    """The probability of each value of each cell of an output, by default the first. `given` is the example's
    annotation. `labels` names the positions along the cells' first axis, as a sentence's words would."""
    need("matplotlib", "plots")
    outputs = {it.name: it for it in model.signature.outputs}
    if (it := outputs.get(name := output or next(iter(outputs), ""))) is None:
        raise DataError(f"the grammar has no output{f' {name!r}' * bool(name)}{hint(name, outputs)}")
    queries = model.queries([example], None if given is None else [given])
    assert queries
    found = model.reported(queries, queries.marginals(model.temperature))[0]
    chances = found[name] if len(outputs) > 1 else found
    axes = queries.batch.bindings.axes(queries.batch.layout(0).boxes[it.array], it.domains)
    cells, values = axes[: it.ndim], axes[it.ndim :]
    if labels is not None:
        if not cells or len(labels) != len(cells[0]):
            raise DataError(
                f"`{name}` has {len(cells[0]) if cells else 0} positions, but there are {len(labels)} labels"
            )
        cells[0] = list(labels)
    if not chances.size:
        raise DataError(f"`{name}` has no cells in this example")
    figure, remark = (_places if len(values) == 2 else _map if len(cells) == 2 else _strip)(chances, cells, values)
    is_exact = all(report is None or report.exact for report in model.reports)
    figure.suptitle(f"{'Marginals' if is_exact else 'Approximate marginals'} of {name}{remark}", size=11, **_PLAIN)
    return figure
