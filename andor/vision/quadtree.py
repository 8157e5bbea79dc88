"""The constants, inputs and annotations of the library grammar `quadtree`, and the pixels' classes from its outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Template = Callable[[Array, Array], Array]  # The region at each point (y, x) of the unit square.
_CELL = 6  # Samples along the side of a smallest square.
_LEAST_KNOWN = 0.5  # Of a square's pixels, for it to have a truth.
_SIMPLER = 0.02  # The share of pixels that one more region must put right, to be in the truth.


def _turns(template: Template, count: int = 4) -> list[Template]:
    def turned(y: Array, x: Array) -> Array:
        return template(x, 1 - y)

    return [template, *_turns(turned, count - 1)] if count else []


def _band(low: float, high: float) -> Template:
    return lambda y, x: 1 * (x + y > low) + (x + y > high)


def _tee(bar: float) -> Template:
    return lambda y, x: (y > bar) * (1 + (x > 0.5))


# Region 1 touches both of the others.
TEMPLATES: list[Template] = [
    lambda y, x: np.zeros(y.shape, int),
    *_turns(lambda y, x: 1 * (y > 1 / 3) + (y > 2 / 3), 2),  # Thirds.
    *_turns(lambda y, x: 1 * (x + y > 1.001), 2),  # Diagonal halves.
    lambda y, x: 1 * (np.maximum(abs(y - 0.5), abs(x - 0.5)) < 0.3),  # A box.
    *_turns(lambda y, x: 1 * (y < 1 - 2 * abs(x - 0.5))),  # V shapes.
    *_turns(_band(0.6, 1.4), 2),  # Diagonal bands, wide and narrow.
    *_turns(_band(0.75, 1.25), 2),
    *_turns(lambda y, x: (y > 0.499 - abs(x - 0.5)) * (1 + (x > 0.5))),  # Y junctions.
    *(turned for bar in (1 / 3, 1 / 2, 2 / 3) for turned in _turns(_tee(bar))),  # T junctions.
]


def _regions(side: int) -> Array:
    """For each template, the region of each sample of a square."""
    y, x = (np.indices((side, side)) + 0.5) / side
    return np.array([template(y, x) for template in TEMPLATES])


def _masks(regions: Array) -> Array:
    """By template, region and sample."""
    masks: Array = regions.reshape(len(regions), 1, -1) == np.arange(3)[:, None]
    return masks.astype(np.float32)


def _squares(grid: Array, level: int) -> Array:
    """The squares of a level in the order of their nodes, each with its samples in one axis."""
    squares = grid[None]
    for _ in range(level):
        count, half = len(squares), squares.shape[1] // 2
        squares = squares.reshape(count, 2, half, 2, half, -1).swapaxes(2, 3).reshape(4 * count, half, half, -1)
    return squares.reshape(len(squares), -1, grid.shape[-1])


@dataclass(frozen=True)
class Quadtree:
    """A tree of `depth` levels over a picture that has been resampled to `side` × `side`."""

    classes: int
    depth: int = 5

    @property
    def side(self) -> int:
        return _CELL << (self.depth - 1)

    @cached_property
    def _levels(self) -> list[Array]:
        return [_masks(_regions(self.side >> level)) for level in range(self.depth)]

    @cached_property
    def constants(self) -> dict[str, Any]:
        """What `andor.compile("quadtree", …)` needs."""
        side = 8 * _CELL
        child, parent = _masks(_regions(side)), _squares(np.moveaxis(_regions(2 * side), 0, -1), 1)
        overlap = [np.einsum("tip,ujp->tiuj", _masks(quarter.T), child, optimize=True) / side**2 for quarter in parent]
        return {
            "Depth": self.depth,
            "Classes": self.classes,
            "regions": child.any(axis=2).sum(axis=1),
            "overlap": np.array(overlap),
            "level": np.repeat(np.arange(self.depth), 4 ** np.arange(self.depth)),
        }

    def _shares(self, grid: Array) -> Array:
        """Each channel's sum over each region, over the size of the square: by node, template, region and channel."""
        if grid.ndim != 3 or grid.shape[:2] != (self.side, self.side):
            raise ValueError(f"expected an array of shape ({self.side}, {self.side}, channels), not {grid.shape}")
        grid = grid.astype(np.float32)
        sums = [(m.reshape(-1, m.shape[2]) / m.shape[2]) @ _squares(grid, k) for k, m in enumerate(self._levels)]
        return np.concatenate(sums).reshape(-1, len(TEMPLATES), 3, grid.shape[-1])

    def inputs(self, log_probabilities: Array, colours: Array) -> dict[str, Array]:
        """From each sample's log-probability of each class, and its colour in units where 1 is hard to tell apart."""
        moments = self._shares(np.dstack([colours, (colours**2).sum(axis=-1), np.ones(colours.shape[:2])]))
        sums, squares, areas = moments[..., :-2], moments[..., -2], moments[..., -1]
        variance = (squares - (sums**2).sum(axis=-1) / np.maximum(areas, 1e-9)).sum(axis=-1)
        return {"evidence": self._shares(log_probabilities), "cohesion": 1 - (variance + 1) / (variance[:, :1] + 1)}

    def truth(self, labels: Array) -> dict[str, Any]:
        """The state of each node that puts most of its samples right. A label that is no class is void. A node that
        is mostly void is left unknown."""
        shares = self._shares(labels[..., None] == np.arange(self.classes))
        best, regions = shares.argmax(axis=-1), self.constants["regions"]
        best = np.where(shares.any(axis=-1), best, best[:, :1, :1])  # A void region takes its square's class.
        best = np.where(np.arange(3) < regions[:, None], best, best[..., :1])
        classes = 1 + (best[..., 0] != best[..., 1]) + ((best[..., 2] != best[..., 0]) & (best[..., 2] != best[..., 1]))
        merit = shares.max(axis=-1).sum(axis=-1) - _SIMPLER * (classes + regions / 10)
        chosen = np.where((classes > 1) | (regions == 1), merit, -np.inf).argmax(axis=1).tolist()
        is_known = shares[:, 0, 0].sum(axis=-1) >= _LEAST_KNOWN
        templates: dict[int, int | None] = {n: t if is_known[n] else None for n, t in enumerate(chosen)}
        cells = ((n, r) for n, t in enumerate(chosen) for r in range(regions[t] if is_known[n] else 3))
        return {
            "template": templates,
            "class": {(n, r): int(best[n, chosen[n], r]) if is_known[n] else None for n, r in cells},
        }

    def paint(self, outputs: Mapping[str, Any], shape: tuple[int, int], level: int | None = None) -> Array:
        """Each pixel's class, by the nodes of one level: by default the last."""
        y, x = (np.indices(shape) + 0.5) / np.reshape(shape, (2, 1, 1))
        node = np.zeros(shape, int)
        for _ in range(self.depth - 1 if level is None else level):
            (down, y), (across, x) = np.divmod(2 * y, 1), np.divmod(2 * x, 1)
            node = 4 * node + 1 + (2 * down + across).astype(int)
        classes = np.zeros((len(outputs["template"]), 3), int)
        classes[tuple(np.array(list(outputs["class"])).T)] = list(outputs["class"].values())
        templates, region = np.array([outputs["template"][n] for n in range(len(classes))])[node], np.zeros(shape, int)
        for number in np.unique(templates):
            own = templates == number
            region[own] = TEMPLATES[number](y[own], x[own])
        painted: Array = classes[node, region]
        return painted
