"""Keeps, for each term of a risk, some of the planes under it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.kernels.jit import entry, helper
from andor_runtime.learning.pairs import Integers
from andor_runtime.learning.problem import Vector
from andor_runtime.learning.terms import Plane, dot

_PLANE = np.dtype(
    {"names": ["start", "stop", "offset", "share", "height"], "formats": 2 * ["i8"] + 3 * ["f8"]}, align=True
)
_USED, _NEEDED = range(2)


class Planes(NamedTuple):
    """Term `t` has the first `counts[t]` planes of `of[t]`, whose slopes are runs of `slots` and `values`. The
    shares of a term's planes add up to 1, and a plane's height is its value when it was last measured."""

    counts: Integers
    of: NDArray[Any]
    slots: NDArray[np.int32]
    values: Vector
    room: Integers


@helper
def height(planes: Planes, term: int, j: int, w: Any) -> float:
    own = planes.of[term, j]
    value: float = own.offset + dot(planes.slots, planes.values, own.start, own.stop, w)
    return value


@helper
def remove_plane(planes: Planes, term: int, j: int) -> None:
    planes.counts[term] -= 1
    own, last = planes.of[term, j], planes.of[term, planes.counts[term]]
    own.start, own.stop, own.offset, own.share, own.height = last.start, last.stop, last.offset, last.share, last.height


@helper
def _least(planes: Planes, term: int, but: int) -> int:
    least = int(but == 0)
    for j in range(planes.counts[term]):
        if j != but and planes.of[term, j].share < planes.of[term, least].share:
            least = j
    return least


@helper
def _merge(planes: Planes, term: int, a: int, b: int, sums: Any) -> None:
    """Replaces two planes by their mixture, which is under the term too."""
    own, at = planes.of[term], planes.room[_USED]
    share, offset, start = own[a].share + own[b].share, 0.0, at
    own[a].height = (own[a].height * own[a].share + own[b].height * own[b].share) / share
    for j in (a, b):
        offset += own[j].offset * own[j].share / share
        for k in range(own[j].start, own[j].stop):
            sums[planes.slots[k]] += planes.values[k] * own[j].share / share
    for j in (a, b):
        for k in range(own[j].start, own[j].stop):
            slot = planes.slots[k]
            planes.slots[at], planes.values[at] = slot, sums[slot]
            at, sums[slot] = at + (sums[slot] != 0), 0.0
    own[a].start, own[a].stop, own[a].offset, own[a].share, planes.room[_USED] = start, at, offset, share, at


@helper
def add_plane(planes: Planes, term: int, plane: Plane, count: int, value: float) -> bool:
    """Keeps the plane that has this value at the present weights, with no share; or asks for room."""
    own, is_full = planes.of[term], planes.counts[term] == planes.of.shape[1]
    a = _least(planes, term, -1) if is_full else 0
    b = _least(planes, term, a) if is_full else 0
    needed = count + is_full * (own[a].stop - own[a].start + own[b].stop - own[b].start)
    if planes.room[_USED] + needed > len(planes.slots):
        planes.room[_NEEDED] = needed
        return False
    if is_full:
        if own[a].share > 0:
            _merge(planes, term, b, a, plane.sums)
        remove_plane(planes, term, a)
    new, at = own[planes.counts[term]], planes.room[_USED]
    for k in range(count):
        planes.slots[at + k], planes.values[at + k] = plane.slots[k], plane.values[k]
    new.start, new.stop, new.share, new.height = at, at + count, 0.0, value
    new.offset = value - dot(plane.slots, plane.values, 0, count, plane.w)
    planes.counts[term] += 1
    planes.room[_USED] += count
    return True


@entry
def _compact(planes: Planes, slots: Any, values: Any) -> int:
    """Copies the planes that are still kept, if there is anywhere to; gives their number of entries."""
    at = 0
    for term in range(len(planes.counts)):
        for j in range(planes.counts[term]):
            own = planes.of[term, j]
            length = own.stop - own.start
            if len(slots):
                for k in range(length):
                    slots[at + k], values[at + k] = planes.slots[own.start + k], planes.values[own.start + k]
                own.start, own.stop = at, at + length
            at += length
    return at


class Bundles:
    """Each term starts with one level plane, at its floor."""

    def __init__(self, floors: Vector, most: int) -> None:
        each = np.zeros((len(floors), most), _PLANE)
        each["offset"][:, 0], each["share"][:, 0] = floors, 1
        room = 1 << 16
        self.planes = Planes(
            np.ones(len(floors), np.int64), each, np.empty(room, np.int32), np.empty(room), np.zeros(2, np.int64)
        )

    def with_room(self) -> Planes:
        planes = self.planes
        if planes.room[_NEEDED]:
            room = max(
                len(planes.slots), 2 * (_compact(planes, planes.slots[:0], planes.values[:0]) + planes.room[_NEEDED])
            )
            slots, values = np.empty(room, np.int32), np.empty(room)
            planes.room[:] = _compact(planes, slots, values), 0
            self.planes = planes._replace(slots=slots, values=values)
        return self.planes
