"""Planes under the whole risk, and the dual's quadratic program over their shares."""

from math import inf

import numpy as np

from andor_runtime.learning.dual import Dual
from andor_runtime.learning.problem import Arrays, Vector

_MOST_IDLE = 30  # Solutions in which a cut has no share, before it is dropped.
_RIDGE = 1e-13  # Of the greatest curvature: cuts may outnumber the weights.


def _reshare(gram: Vector, heights: Vector, shares: Vector, enough: float) -> None:
    """An active-set method on the dual's quadratic model. Its steps are Newton's, so the features' scales do not
    slow it as they would steps between pairs of cuts."""
    active, ridge = shares > 0, _RIDGE * gram.diagonal().max() + 1e-100
    for _ in range(3 * len(shares)):
        if heights.max() - shares @ heights <= enough:
            return
        active[heights.argmax()] = True
        while len(own := np.flatnonzero(active)) > 1:
            # The first cut makes up for what the others take.
            across = gram[own[1:]] - gram[own[0]]
            curvature = across[:, own[1:]] - across[:, own[:1]] + ridge * np.eye(len(across))
            taken = np.linalg.solve(curvature, heights[own[1:]] - heights[own[0]])
            change = np.append(-taken.sum(), taken)
            room = np.divide(shares[own], -change, out=np.full(len(own), inf), where=change < 0)
            step = min(1, room.min())
            shares[own] = np.maximum(shares[own] + step * change, 0)
            heights -= step * taken @ across
            if step == 1:
                break
            shares[own[room.argmin()]], active[own[room.argmin()]] = 0, False


class Cuts:
    """The cuts so far, their shares, and the weights `w` that those imply."""

    def __init__(self, dual: Dual, size: int) -> None:
        self._dual, self._give = dual, dual.implied.give[dual.implied.kinds]
        self._room = np.empty((16, size))
        self.offsets, self.shares, self.idle, self.gram = np.zeros(0), np.zeros(0), np.zeros(0), np.zeros((0, 0))
        self.w, self.mixture = dual.weights(), -inf

    def follow_stiffness(self) -> None:
        implied, slopes = self._dual.implied, self._room[: len(self.shares)]
        if self._dual.is_proximal and not np.array_equal(give := implied.give[implied.kinds], self._give):
            self._give, self.gram = give, slopes @ (slopes * give).T

    def add(self, at: Vector, value: float, slope: Vector) -> None:
        keep = np.flatnonzero(self.idle <= _MOST_IDLE)
        for new, old in enumerate(keep):
            if new != old:
                self._room[new] = self._room[old]
        count = len(keep)
        if count == len(self._room):
            self._room = np.resize(self._room, (count + count // 2, len(slope)))
        self._room[count] = slope
        gram = np.empty((count + 1, count + 1))
        gram[:count, :count] = self.gram[np.ix_(keep, keep)]
        gram[count] = gram[:, count] = self._room[: count + 1] @ (slope * self._give)
        self.gram, self.offsets = gram, np.append(self.offsets[keep], value - slope @ at)
        self.shares, self.idle = np.append(self.shares[keep], float(not count)), np.append(self.idle[keep], 0)
        if not count:
            self._dual.implied.pull[:] -= slope

    def saved(self) -> Arrays:
        return {"cuts": self._room[: len(self.shares)], "offsets": self.offsets, "shares": self.shares}

    def restore(self, saved: Arrays) -> None:
        for slope, offset in zip(saved["cuts"], saved["offsets"], strict=True):
            self.add(np.zeros(len(slope)), offset, slope)
        self._dual.implied.pull[:] -= (saved["shares"] - self.shares) @ saved["cuts"]
        self.shares = saved["shares"].copy()

    def solve(self, enough: float) -> bool:
        """Whether it got close enough. The model is exact for L2 without bounds. Otherwise it is cautious, and is
        set up again a few times."""
        slopes = self._room[: len(self.shares)]
        for tries_left in range(20, -1, -1):
            self.w = self._dual.weights()
            heights = self.offsets + slopes @ self.w
            self.mixture = float(self.shares @ heights)
            if heights.max() - self.mixture <= enough or not tries_left:
                break
            before = self.shares.copy()
            _reshare(self.gram, heights, self.shares, enough / 2)
            self._dual.implied.pull[:] -= (self.shares - before) @ slopes
        self.idle = np.where(self.shares > 0, 0, self.idle + 1)
        return tries_left > 0
