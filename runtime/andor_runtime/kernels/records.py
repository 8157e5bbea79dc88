"""Charts as lists. All share one *pool* of records; a list is a run of those, in the order of their keys."""

from math import inf
from typing import Any

from andor_runtime.kernels.frame import ANY_LENGTH, POOL_HEADER, RECORD_LENGTH, RUN, Status
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import (
    doubles,
    exponential,
    extent,
    flat,
    invoke,
    logarithm,
    matches,
    maximum,
    slot,
    words,
)

KEY, VALUE, COUNT, SUPPORT = range(RECORD_LENGTH)
# A run has its first and last record, and those of the same list in the guide's pass.
FIRST, STOP, GUIDE_FIRST, GUIDE_STOP = range(RUN)
# The pool's header: its records in all, in lists, and with those of the list in the making; how many entries were
# dropped, and how often the beam was widened. Then what `collect` passes on, ending with the block's extents.
ROOM, USED, OPENED, DROPPED, WIDENED, AT_RUN, AT_BLOCK, ARRAY, COUNTED, SCATTERED, AXES, EXTENTS = range(12)


@helper
def header(frame: Any) -> Any:
    return words(frame.pool, POOL_HEADER)


@helper
def place_of(frame: Any, record: int, field: int) -> int:
    place: int = frame.pool + 8 * (POOL_HEADER + RECORD_LENGTH * record + field)
    return place


@helper
def key_of(frame: Any, record: int) -> int:
    key: int = words(place_of(frame, record, KEY), 1)[0]
    return key


@helper
def fields_of(frame: Any, record: int) -> Any:
    return doubles(place_of(frame, record, 0), RECORD_LENGTH)


@helper
def value_of(frame: Any, record: int) -> float:
    value: float = fields_of(frame, record)[VALUE]
    return value


@helper
def support_of(frame: Any, record: int) -> float:
    support: float = fields_of(frame, record)[SUPPORT]
    return support


@helper
def count_slot(frame: Any, record: int) -> int:
    return place_of(frame, record, COUNT)


@helper
def seek(frame: Any, run: int, key: int) -> int:
    """The first record of a list whose key is not below this one."""
    ends = words(run, RUN)
    low, high = ends[FIRST], ends[STOP]
    if key <= 0 or low == high:
        return int(low)
    # Keys differ, so these bounds hold; in a full list they meet.
    low, high = max(low, min(high, high - 1 - key_of(frame, high - 1) + key)), min(high, low + key)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if key_of(frame, middle) < key else (low, middle)
    return int(low)


@helper
def reopen(frame: Any, runs: Any) -> None:
    """Empties a chart's lists. If there was a guide, they were the guide's."""
    table = flat(runs)
    for at in range(0, extent(table, 0), RUN):
        ends = words(slot(table, (at,)), RUN)
        ends[GUIDE_FIRST], ends[GUIDE_STOP] = ends[FIRST] * frame.guided, ends[STOP] * frame.guided
        ends[FIRST], ends[STOP] = 0, 0


@helper
def append(frame: Any, key: int, value: float, support: float) -> int:
    """A new record in the list in the making. The pool keeps room behind that for a heap of its records."""
    told = header(frame)
    record = told[OPENED]
    if 2 * record - told[USED] + 2 > told[ROOM]:
        frame.status = Status.NO_RECORDS.value
        return -1
    own, words(place_of(frame, record, KEY), 1)[0], told[OPENED] = fields_of(frame, record), key, record + 1
    own[VALUE], own[COUNT], own[SUPPORT] = value, 0.0, support
    return int(record)


@helper
def gain(frame: Any, block: Any, key: int, term: float, support: float) -> None:
    """Adds a term to an entry of a block that gets few. The block then holds records' numbers, and is never cleared:
    a number counts only if its record has that key."""
    told, number = header(frame), words(slot(flat(block), (key,)), 1)
    if term == -inf:
        return
    if not (told[USED] <= number[0] < told[OPENED] and key_of(frame, number[0]) == key):
        number[0] = append(frame, key, term, support)
        return
    own = fields_of(frame, number[0])
    if matches(support, own[SUPPORT]) == 0:
        high = maximum(own[VALUE], term)
        own[VALUE] = high + (logarithm(1 + exponential(-abs(own[VALUE] - term))) if frame.summing else 0.0)
    elif support > own[SUPPORT]:
        own[VALUE], own[SUPPORT] = term, support


@helper
def collect(frame: Any, run: int, block: Any, array: int, counted: int, scattered: int, extents: Any) -> None:
    """Makes a list of the block's entries that the beam keeps. The step that does so is compiled just once."""
    scores, told = flat(block), header(frame)
    if extent(scores, 0):
        told[AT_RUN], told[AT_BLOCK], told[ARRAY] = run, slot(scores, (0,)) - frame.values, array
        told[COUNTED], told[SCATTERED], told[AXES] = counted, scattered, len(extents)
        for k in range(len(extents)):
            told[EXTENTS + k] = extents[k]
        invoke(frame.collector, frame)


@helper
def _fail(frame: Any) -> None:
    frame.status = Status.NARROW.value if header(frame)[DROPPED] else Status.IMPOSSIBLE.value


@helper
def conclude_lists(frame: Any, run: int) -> None:
    ends = words(run, RUN)
    if frame.status:
        return
    if ends[FIRST] == ends[STOP]:
        _fail(frame)
        return
    frame.result, frame.inexact = value_of(frame, ends[FIRST]) + frame.offset, header(frame)[DROPPED] > 0
    words(frame.pruned, ANY_LENGTH)[frame.example] |= frame.inexact


def check_support(frame: Any) -> None:
    """The root, which is the last record, must set each annotated cell just once."""
    support = support_of(frame, header(frame)[USED] - 1)
    if support < frame.annotated:
        _fail(frame)
    elif support > frame.annotated:
        frame.status = Status.SET_TWICE.value


@helper
def use_root(frame: Any, run: int) -> None:
    root = fields_of(frame, words(run, RUN)[FIRST])
    root[COUNT] = frame.weight if frame.unused == 0 else root[VALUE]


@helper
def is_used(frame: Any, record: int) -> bool:
    """If so, the entry's count is now to be shared among its terms."""
    own = fields_of(frame, record)
    frame.total, frame.uses = own[VALUE], own[COUNT]
    return bool(frame.uses != frame.unused)


@helper
def takes_share(frame: Any, term: float) -> bool:
    """For max-marginals, where what is `unused` is -inf, a share is the best score of a derivation with the term."""
    if frame.unused != 0:
        frame.share = frame.uses - frame.total + term
    elif frame.summing:
        frame.share = frame.uses * exponential(term - frame.total)
    else:
        frame.share = frame.uses if term == frame.total else 0.0
        frame.uses -= frame.share
    return bool(frame.share != frame.unused)


@helper
def hand(frame: Any, place: int) -> None:
    count = doubles(place, 1)
    count[0] = maximum(count[0], frame.share) if frame.unused == -inf else count[0] + frame.share


def empty_pool(frame: Any) -> None:
    told = header(frame)
    told[USED], told[OPENED], told[DROPPED], told[WIDENED] = 0, 0, 0, 0
    frame.guided = False


def follow_guide(frame: Any) -> None:
    frame.guided = True


def widen(frame: Any) -> None:
    header(frame)[WIDENED] += 1
