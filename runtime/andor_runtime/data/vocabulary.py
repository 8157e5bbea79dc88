"""A hash table from features' names to their ids.

A large dict waits for memory several times for each name, and that is most of the time that tagging takes. This table
takes names by the thousand, as one string, and so can fetch for many of them at once.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.errors import DataError
from andor_runtime.kernels.driver import fetch
from andor_runtime.kernels.jit import entry, helper

_AT_ONCE = 128
_ONES, _MIXER = np.uint64(0x0101010101010101), np.uint64(0x2545F4914F6CDD1D)
_MARGIN = 16  # Bytes after the last name. Its last word reaches into them; and Numba types a single word differently.


def spell(names: Sequence[Any]) -> bytes:
    """The names, each ended by a 0 byte. An integer, or a string that could be mistaken, is a 1 byte and its `repr`."""

    def escaped(name: Any) -> str:
        plain = name.item() if isinstance(name, np.generic) else name
        if not isinstance(plain, str | int):
            raise DataError(f"the feature name {name!r} is neither a string nor an integer")
        if isinstance(plain, int):
            return f"\1{int(plain)}"
        return f"\1{str(plain)!r}" if "\0" in plain or "\1" in plain else plain

    def ended(texts: Iterable[str]) -> bytes:
        return ("\0".join(texts) + "\0" * bool(names)).encode("utf-8", "surrogatepass")

    with suppress(TypeError):
        text = ended(names)
        if 1 not in text and len(text) - np.count_nonzero(np.frombuffer(text, np.uint8)) == len(names):
            return text
    return ended(map(escaped, names))


def _words(text: Any) -> NDArray[np.uint64]:
    """The eight bytes from each position. A loop over single bytes would be mispredicted at each name's end."""
    return np.ndarray(len(text) - 7, "<u8", text, strides=1)


@helper
def _within_name(word: np.uint64) -> np.uint64:
    """A mask of the bytes up to the first 0, and that one."""
    zeros = (word - _ONES) & ~word & (_ONES << np.uint64(7))
    return zeros ^ (zeros - np.uint64(1))


@helper
def _hash(text: Any, at: int) -> tuple[int, int]:
    """Of the name that starts here; and where the next starts."""
    hashed = np.uint64(0)
    while True:
        word = text[np.uintp(at)]
        mask = _within_name(word)
        hashed = (hashed ^ (hashed >> np.uint64(29)) ^ (word & mask)) * _MIXER
        at += int(np.int64(((mask & _ONES) * _ONES) >> np.uint64(56)))
        if not (word & mask) >> np.uint64(56):
            return int(np.int64(((hashed ^ (hashed >> np.uint64(32))) * _MIXER) >> np.uint64(33))), at


@helper
def _is_at(text: Any, start: int, stop: int, known: Any, at: int) -> bool:
    differences = np.uint64(0)
    while start < stop and not differences:
        word = text[np.uintp(start)]
        differences, start, at = (word ^ known[np.uintp(at)]) & _within_name(word), start + 8, at + 8
    return not differences


@entry
def _find(text: Any, ids: Any, table: Any, known: Any, starts: Any, count: int, may_add: bool, scratch: Any) -> int:
    """A row of the table is a name's hash and its id, or -1. Gives the number of names that are then known."""
    at, mask = 0, len(table) - 1
    for first in range(0, len(ids), _AT_ONCE):
        some = min(_AT_ONCE, len(ids) - first)
        # Each of these loops fetches what the next will read.
        for k in range(some):
            scratch[0, k] = at
            scratch[1, k], at = _hash(text, at)
            fetch(table.ctypes.data + 8 * (scratch[1, k] & mask), 1)
        scratch[0, some] = at
        for k in range(some):
            ids[first + k] = max(table[scratch[1, k] & mask, 1], 0)
            fetch(starts.ctypes.data + 8 * np.int64(ids[first + k]), 1)
        for k in range(some):
            fetch(known.ctypes.data + starts[ids[first + k]], 1)
        for k in range(some):
            start, stop, hashed = scratch[0, k], scratch[0, k + 1], scratch[1, k]
            row = hashed & mask
            while table[row, 1] >= 0:
                if table[row, 0] == hashed and _is_at(text, start, stop, known, starts[table[row, 1]]):
                    break
                row = (row + 1) & mask
            if table[row, 1] < 0 and may_add:
                table[row, 0], table[row, 1] = hashed, count
                for j in range(0, stop - start, 8):
                    known[starts[count] + j] = text[start + j]
                starts[count + 1], count = starts[count] + stop - start, count + 1
            ids[first + k] = table[row, 1]
    return count


class Vocabulary:
    """Ids count from 0, in the order in which names were added."""

    def __init__(self, names: Sequence[Any] = ()) -> None:
        self.count = 0
        self._table, self._starts = np.full((2, 2), -1, np.int32), np.zeros(2, np.int64)
        self._text = np.zeros(_MARGIN, np.uint8)
        self.find(spell(names), len(names), may_add=True)

    def _make_room(self, names: int, characters: int) -> None:
        used = int(self._starts[self.count])
        if used + characters + _MARGIN > len(self._text):
            self._text = np.pad(self._text[:used], (0, (used + characters) * 3 // 2 + _MARGIN - used))
        if 2 * (self.count + names) > len(self._table):
            rows, count, text = 1 << (2 * (self.count + names)).bit_length(), self.count, self._text[:used].tobytes()
            self._table, self._starts, self.count = (
                np.full((rows, 2), -1, np.int32),
                np.zeros(rows // 2 + 1, np.int64),
                0,
            )
            self.find(text, count, may_add=True)

    def find(self, spelled: bytes, count: int, may_add: bool = False) -> NDArray[np.int32]:
        """The ids of `count` names from `spell`; -1 for those that are not there."""
        if may_add:
            self._make_room(count, len(spelled))
        ids, scratch = np.empty(count, np.int32), np.empty((2, _AT_ONCE + 1), np.int64)
        text, known = _words(spelled + bytes(_MARGIN)), _words(self._text)
        self.count = _find(text, ids, self._table, known, self._starts, self.count, may_add, scratch)
        return ids
