"""Keeps, for each term of a risk, some of the planes under it, in a bounded number of bytes."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.errors import in_units
from andor_runtime.kernels.driver import fetch
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.learning.problem import Arrays, Integers, Vector
from andor_runtime.learning.terms import CANCELLED, Plane, dot

_PLANE = np.dtype(
    {"names": ["start", "stop", "offset", "share", "height"], "formats": 2 * ["i8"] + 3 * ["f8"]}, align=True
)
_USED, _NEEDED = range(2)
MEMORY = 2**31  # Bytes, by default.
_ENTRY_BYTES = 12
_FORESEEN = 256  # Entries of a slope.
_FIRST_ROOM = 256  # Entries for each term. What is never touched costs nothing.
# Shares of the room. New planes stop at the first, as merging needs the rest. Thinning starts at the second.
_FULL, _CROWDED, _THINNED = 7 / 8, 3 / 4, 5 / 8


class Planes(NamedTuple):
    """Term `t` has the first `counts[t]` planes of `of[t]`, whose slopes are runs of `slots` and `values`. The
    shares of a term's planes add up to 1, and a plane's height is its value when it was last measured.
    `distances[pair_of(a, b), t]` is the squared distance between two slopes, or 0 if that is not known."""

    counts: Integers
    of: NDArray[Any]
    slots: NDArray[np.int32]
    values: Vector
    room: Integers
    distances: Vector
    moved: Vector  # A zero for each of a term's planes.


@helper
def pair_of(a: int, b: int) -> int:
    return max(a, b) * (max(a, b) - 1) // 2 + min(a, b)


@helper
def _forget(planes: Planes, term: int, a: int) -> None:
    for b in range(planes.counts[term]):
        if b != a:
            planes.distances[pair_of(a, b), term] = 0.0


@helper
def height(planes: Planes, term: int, j: int, w: Any) -> float:
    own = planes.of[term, j]
    value: float = own.offset + dot(planes.slots, planes.values, own.start, own.stop, w)
    return value


@helper
def measure(planes: Planes, term: int, w: Any) -> int:
    """Notes the height of each of the term's planes, and gives how many entries that read."""
    read = 0
    for j in range(planes.counts[term]):
        own = planes.of[term, j]
        own.height, read = height(planes, term, j, w), read + own.stop - own.start
    return read


@helper
def foresee(planes: Planes, soon: int, later: int) -> None:
    """Terms come in a random order, and each would wait for memory twice: for its planes, and for their slopes. The
    processor foresees the rest of a long slope by itself."""
    fetch(planes.of[later].ctypes.data, 3)
    fetch(planes.counts.ctypes.data + 8 * later, 1)
    for j in range(planes.counts[soon]):
        fetch(planes.distances[j].ctypes.data + 8 * soon, 1)
        own = planes.of[soon, j]
        for at in range(own.start, min(own.stop + 8, own.start + _FORESEEN), 32):
            fetch(planes.slots.ctypes.data + 4 * at, 2)
            fetch(planes.values.ctypes.data + 8 * at, 4)


@helper
def remove_plane(planes: Planes, term: int, j: int) -> None:
    planes.counts[term] -= 1
    own, last = planes.of[term, j], planes.of[term, planes.counts[term]]
    own.start, own.stop, own.offset, own.share, own.height = last.start, last.stop, last.offset, last.share, last.height
    for b in range(planes.counts[term] if j < planes.counts[term] else 0):
        if b != j:
            planes.distances[pair_of(j, b), term] = planes.distances[pair_of(planes.counts[term], b), term]


@helper
def _length(own: Any) -> int:
    return int(own.stop - own.start)


@helper
def least(planes: Planes, term: int, but: int) -> int:
    """The lowest of the planes with the least share; -1 if there is none. A level one takes no room, and stays."""
    own, found = planes.of[term], -1
    for j in range(planes.counts[term]):
        is_less = found < 0 or (own[j].share, own[j].height) < (own[found].share, own[found].height)
        if is_less and j != but and _length(own[j]):
            found = j
    return found


@helper
def _copy(planes: Planes, at: int, slots: Any, values: Any, start: int, count: int) -> None:
    for k in range(count):
        to, origin = np.uintp(at + k), np.uintp(start + k)  # A signed index would be tested for wrapping round.
        planes.slots[to], planes.values[to] = slots[origin], values[origin]


@helper
def _append_sums(planes: Planes, slots: Any, start: int, stop: int, sums: Any) -> None:
    """Moves the sums that are not 0, of a run of slots, to the end of the entries."""
    at = planes.room[_USED]
    for k in range(start, stop):
        slot = slots[k]
        planes.slots[at], planes.values[at] = slot, sums[slot]
        at, sums[slot] = at + (sums[slot] != 0), 0.0
    planes.room[_USED] = at


@helper
def _merge(planes: Planes, term: int, a: int, b: int, sums: Any) -> None:
    """Replaces two planes by their mixture, which is under the term too."""
    own, start = planes.of[term], planes.room[_USED]
    share, offset = own[a].share + own[b].share, 0.0
    own[a].height = (own[a].height * own[a].share + own[b].height * own[b].share) / share
    for j in (a, b):
        offset += own[j].offset * own[j].share / share
        for k in range(own[j].start, own[j].stop):
            sums[planes.slots[k]] += planes.values[k] * own[j].share / share
    for j in (a, b):
        _append_sums(planes, planes.slots, own[j].start, own[j].stop, sums)
    own[a].start, own[a].stop, own[a].offset, own[a].share = start, planes.room[_USED], offset, share
    _forget(planes, term, a)


@helper
def _shed(planes: Planes, term: int, sums: Any, merging: bool) -> int:
    """Drops the term's least plane if it has no share, or else may merge it with the next least. Gives how many
    entries that saves: -1 if it did neither, and then it may have asked for room."""
    own, a = planes.of[term], least(planes, term, -1)
    if a < 0:
        return -1
    saved = _length(own[a])
    if own[a].share > 0:
        b = least(planes, term, a)
        if b < 0 or not merging:
            return -1
        saved += _length(own[b])
        if planes.room[_USED] + saved > len(planes.slots):
            planes.room[_NEEDED] = saved
            return -1
        _merge(planes, term, b, a, sums)
        saved -= _length(own[b])
    remove_plane(planes, term, a)
    return saved


@helper
def add_plane(planes: Planes, term: int, plane: Plane, count: int, value: float) -> bool:
    """Keeps the plane that has this value at the present weights, with no share; or asks for room."""
    own = planes.of[term]
    for j in range(planes.counts[term] * (count == 0)):
        if not _length(own[j]):  # Of two level planes the higher will do.
            own[j].offset = own[j].height = max(value, own[j].offset)
            return True
    if planes.counts[term] == len(own) and _shed(planes, term, plane.sums, True) < 0:
        planes.room[_NEEDED] += count
        return False
    if planes.room[_USED] + count > _FULL * len(planes.slots):
        planes.room[_NEEDED] = max(count, 1)
        return False
    new, at = own[planes.counts[term]], planes.room[_USED]
    _copy(planes, at, plane.slots, plane.values, 0, count)
    new.start, new.stop, new.share, new.height = at, at + count, 0.0, value
    new.offset = value - dot(plane.slots, plane.values, 0, count, plane.w)
    _forget(planes, term, planes.counts[term])
    planes.counts[term] += 1
    planes.room[_USED] += count
    return True


@helper
def move_planes(
    planes: Planes, term: int, plane: Plane, count: int, offset: float, floor: float, factor: float, pull: Any
) -> bool:
    """Adds a plane to all of the term's but its floor, and updates the pull of their mixture; or asks for room."""
    own, sums, needed = planes.of[term], plane.sums, 0
    for j in range(planes.counts[term] * (count > 0)):
        needed += _length(own[j]) + count
    if planes.room[_USED] + needed > len(planes.slots):
        planes.room[_NEEDED] = needed
        return False
    for j in range(planes.counts[term]):
        if not _length(own[j]) and own[j].offset <= floor:
            continue
        own[j].offset += offset
        if count:
            for k in range(count):
                sums[plane.slots[k]] = plane.values[k]
                pull[plane.slots[k]] -= factor * own[j].share * plane.values[k]
            for k in range(own[j].start, own[j].stop):
                total = sums[planes.slots[k]] + planes.values[k]
                sums[planes.slots[k]] = total if abs(total) > CANCELLED * abs(planes.values[k]) else 0.0
            start = planes.room[_USED]
            _append_sums(planes, planes.slots, own[j].start, own[j].stop, sums)
            _append_sums(planes, plane.slots, 0, count, sums)
            own[j].start, own[j].stop = start, planes.room[_USED]
            _forget(planes, term, j)
    return True


@entry
def _thin(planes: Planes, sums: Any, excess: int) -> int:
    """Saves `excess` entries if it can, in the terms with the most planes first. Gives how many planes went."""
    gone = 0
    for merging in range(2):
        for most in range(planes.of.shape[1], 1, -1):
            for term in range(len(planes.counts)):
                saved = _shed(planes, term, sums, merging == 1) if excess > 0 and planes.counts[term] >= most else -1
                excess, gone = excess - max(saved, 0), gone + (saved >= 0)
    return gone


@entry
def _compact(planes: Planes, terms: Any, numbers: Any) -> None:
    """Moves these planes, which are in the order of their starts, down over the gaps between them."""
    at = 0
    for k in range(len(terms)):
        own = planes.of[terms[k], numbers[k]]
        start, length = own.start, _length(own)
        _copy(planes, at, planes.slots, planes.values, start, length if start != at else 0)
        own.start, own.stop, at = at, at + length, at + length
    planes.room[_USED] = at


class Bundles:
    """Each term starts with one level plane, at its floor. The slopes take at most `memory` bytes, unless one plane
    for each term needs more. `sums` has a zero for each slot."""

    def __init__(self, floors: Vector, most: int, memory: float, sums: Vector) -> None:
        each = np.zeros((len(floors), most), _PLANE)
        each["offset"][:, 0], each["height"][:, 0], each["share"][:, 0] = floors, floors, 1
        self._memory, self._sums, self._is_over = memory, sums, False
        self._most_room = int(min(memory, 2**62) // _ENTRY_BYTES)
        room = min(_FIRST_ROOM * (len(floors) + _FIRST_ROOM), self._most_room)
        entries = np.empty(room, np.int32), np.empty(room), np.zeros(2, np.int64)
        distances = np.zeros((most * (most - 1) // 2, len(floors)))  # Rows that no term reaches take no memory.
        self.planes = Planes(np.ones(len(floors), np.int64), each, *entries, distances, np.zeros(most))

    def forget_distances(self) -> None:
        most = self.planes.counts.max(initial=1)
        self.planes.distances[: most * (most - 1) // 2] = 0

    def saved(self) -> dict[str, NDArray[Any]]:
        """The planes, in the order of their terms."""
        planes, used = self.planes, self._compacted()
        own = planes.of[np.arange(planes.of.shape[1]) < planes.counts[:, None]]
        return {"counts": planes.counts, "planes": own, "slots": planes.slots[:used], "values": planes.values[:used]}

    def restore(self, saved: Arrays) -> bool:
        """Whether the planes fit here. Compiled code trusts their indices."""
        planes, (counts, own, slots, values) = (
            self.planes,
            (saved[key] for key in ("counts", "planes", "slots", "values")),
        )
        fits = counts.shape == planes.counts.shape and own.shape == (counts.sum(),) and own.dtype == _PLANE
        fits = (
            fits
            and slots.shape == values.shape == (slots.size,)
            and 1 <= counts.min() <= counts.max() <= planes.of.shape[1]
        )
        fits = fits and bool(((own["start"] >= 0) & (own["start"] <= own["stop"]) & (own["stop"] <= len(slots))).all())
        if fits := fits and bool(((slots >= 0) & (slots < len(self._sums))).all()):
            self._grow(len(slots))
            planes.counts[:], planes.room[_USED] = counts, len(slots)
            planes.of[np.arange(planes.of.shape[1]) < counts[:, None]] = own
            planes.slots[: len(slots)], planes.values[: len(slots)] = slots, values
        return fits

    def _compacted(self) -> int:
        planes = self.planes
        terms, numbers = np.nonzero(np.arange(planes.of.shape[1]) < planes.counts[:, None])
        order = np.argsort(planes.of["start"][terms, numbers])
        _compact(planes, terms[order], numbers[order])
        return int(planes.room[_USED])

    def _grow(self, room: int) -> None:
        for array in (self.planes.slots, self.planes.values):
            if room > len(array):
                array.resize(room, refcheck=False)  # In place, so that there are never two copies.

    def with_room(self) -> Planes:
        planes = self.planes
        if needed := int(planes.room[_NEEDED]):
            wanted = self._compacted() + needed
            self._grow(min(2 * wanted, self._most_room))
            if wanted > _CROWDED * len(planes.slots):
                while _thin(planes, self._sums, wanted - int(_THINNED * len(planes.slots))):
                    wanted = self._compacted() + needed
            if wanted > _CROWDED * len(planes.slots):
                self._grow(int(wanted / _THINNED) + 1)
                if not self._is_over:
                    limit = in_units(int(self._memory))
                    warnings.warn(f"one plane for each example needs more than memory={limit}", stacklevel=2)
                self._is_over = True
            planes.room[_NEEDED] = 0
        return planes
