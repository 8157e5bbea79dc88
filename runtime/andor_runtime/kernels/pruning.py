"""The beam: turns a block of a chart's entries into a list of those that are kept."""

from math import inf
from typing import Any

from andor_runtime.kernels.frame import ANY_LENGTH, KEEP, MARGIN, MOST_WIDENED, PER, RADII, RECORD_LENGTH, RUN
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import Width, active, address, any_below, doubles, lanes, logarithm, words
from andor_runtime.kernels.records import (
    ARRAY,
    AT_BLOCK,
    AT_RUN,
    AXES,
    COUNT,
    COUNTED,
    DROPPED,
    EXTENTS,
    FIRST,
    GUIDE_FIRST,
    GUIDE_STOP,
    OPENED,
    SCATTERED,
    STOP,
    USED,
    WIDENED,
    append,
    fields_of,
    header,
    key_of,
    place_of,
    support_of,
    value_of,
)

_LANES = 16
_WIDTH = Width(_LANES)
_BETWEEN_MARGINS = 1000.0  # Records that are gathered before a margin alone is applied again.
_HAIR = 1e-9  # So that a score right on the margin is above the floor.
_WIDER = 4.0  # What each widening multiplies the rank and the margin by.


@helper
def _rule(frame: Any) -> Any:
    return doubles(frame.beams + 8 * address(frame.beams, header(frame)[ARRAY]), ANY_LENGTH)


@helper
def _limit(frame: Any, which: int) -> float:
    widened = header(frame)[WIDENED]
    limit: float = _rule(frame)[which] * _WIDER**widened if widened < MOST_WIDENED else inf
    return limit


@helper
def _block(frame: Any, arena: int) -> Any:
    return doubles(arena + header(frame)[AT_BLOCK], ANY_LENGTH)


@helper
def _beats(frame: Any, a: int, b: int) -> bool:
    """An entry that sets more of the annotated cells comes first, whatever its score."""
    if support_of(frame, a) != support_of(frame, b):
        return support_of(frame, a) > support_of(frame, b)
    return value_of(frame, a) > value_of(frame, b) or (value_of(frame, a) == value_of(frame, b) and a < b)


@helper
def _sink(frame: Any, heap: Any, at: int, length: int) -> None:
    record = heap[at]
    while 2 * at + 1 < length:
        left = 2 * at + 1
        child = left + (left + 1 < length and _beats(frame, heap[left + 1], heap[left]))
        if not _beats(frame, heap[child], record):
            break
        heap[at], at = heap[child], child
    heap[at] = record


@helper
def _contest(frame: Any, key: int) -> int:
    """Entries compete if they agree along the `per` axes. This is the first key among this one's rivals."""
    told, rule, stride, first = header(frame), _rule(frame), 1, 0
    for k in range(told[AXES] - 1, -1, -1):
        if rule[RADII + k] == PER:
            first += key // stride % told[EXTENTS + k] * stride
        stride *= told[EXTENTS + k]
    return first


@helper
def _suppress(frame: Any, key: int) -> None:
    """Marks the entries around one as impossible in the block."""
    told, rule, scores, number = header(frame), _rule(frame), _block(frame, frame.values), 0
    while True:
        rest, stride, near = number, 1, 0
        for k in range(told[AXES] - 1, -1, -1):
            radius, index = max(0, int(rule[RADII + k])), key // stride % told[EXTENTS + k]
            low = max(0, index - radius)
            rest, step = divmod(rest, min(told[EXTENTS + k], index + radius + 1) - low)
            near, stride = near + (low + step) * stride, stride * told[EXTENTS + k]
        if rest:
            return
        scores[near], number = -inf, number + 1


@helper
def _swap(frame: Any, a: int, b: int) -> None:
    one, other = words(place_of(frame, a, 0), RECORD_LENGTH), words(place_of(frame, b, 0), RECORD_LENGTH)
    for field in range(RECORD_LENGTH):
        one[field], other[field] = other[field], one[field]


@helper
def _select(frame: Any, has_per: bool, suppresses: bool) -> tuple[float, float]:
    """Keeps the records that the beam admits, and those that have a count of 1 as they are the guide's. Gives the
    score that a later record would have to beat, unless its support is above the second number."""
    first, stop = header(frame)[USED], header(frame)[OPENED]
    heap, keep, margin = words(place_of(frame, stop, 0), stop - first), _limit(frame, KEEP), _limit(frame, MARGIN)
    scores, taken, leaders = _block(frame, frame.values), _block(frame, frame.counts), _block(frame, frame.support)
    for k in range(stop - first):
        heap[k], taken[_contest(frame, key_of(frame, first + k)) if has_per else 0] = first + k, 0.0
    for k in range((stop - first) // 2 - 1, -1, -1):
        _sink(frame, heap, k, stop - first)
    least, level = -inf, -inf
    for length in range(stop - first - 1, -1, -1):
        record, heap[0] = heap[0], heap[length]
        _sink(frame, heap, 0, length)
        key = key_of(frame, record)
        if suppresses and scores[key] == -inf:
            continue
        contest = _contest(frame, key) if has_per else 0
        leaders[contest] = leaders[contest] if taken[contest] else record
        leader = int(leaders[contest])
        behind = value_of(frame, leader) - value_of(frame, record)
        if (
            taken[contest] < keep
            and (behind if support_of(frame, leader) == support_of(frame, record) else inf) <= margin
        ):
            taken[contest] += 1
            fields_of(frame, record)[COUNT] += 2
            least = value_of(frame, record) if taken[contest] >= keep else value_of(frame, leader) - margin - _HAIR
            level = support_of(frame, record)
            if suppresses:
                _suppress(frame, key)
        elif not has_per:
            break
    kept = first
    for record in range(first, stop):
        count = fields_of(frame, record)[COUNT]
        if count:
            _swap(frame, kept, record)
            fields_of(frame, kept)[COUNT], kept = count == 1 or count == 3, kept + 1
    header(frame)[DROPPED] += stop - kept
    header(frame)[OPENED] = kept
    return least, level


@helper
def _next_guided(frame: Any, ends: Any) -> int:
    """The key of the next entry that the annotated derivations use, which is never dropped."""
    while ends[GUIDE_FIRST] < ends[GUIDE_STOP]:
        ends[GUIDE_FIRST] += 1
        if fields_of(frame, ends[GUIDE_FIRST] - 1)[COUNT] != 0:
            return key_of(frame, ends[GUIDE_FIRST] - 1)
    return ANY_LENGTH


@helper
def _scan(frame: Any, length: int, ends: Any, is_one_ranking: bool) -> None:
    """Makes records of a block's possible entries. Where one ranking decides, the best so far set a floor, and most of
    the block is skipped a vector at a time."""
    told, keep = header(frame), _limit(frame, KEEP)
    scores, totals, supports = _block(frame, frame.values), _block(frame, frame.counts), _block(frame, frame.support)
    for some in lanes(0, length if frame.summing else 0, _WIDTH):
        scores[some] += logarithm(totals[some])
    patience = inf if not is_one_ranking else keep + 1 if keep < inf else _BETWEEN_MARGINS
    floor, level, start, guided, selected = -inf, inf, 0, _next_guided(frame, ends), 0
    for some in lanes(0, length, _WIDTH):
        is_rival = any_below(0.0 - active(some, scores[some], -inf), -floor)
        if guided < start + _LANES or is_rival or (level < inf and any_below(0.0 - supports[some], -level)):
            for key in range(start, min(length, start + _LANES)):
                if scores[key] > (-inf if key == guided or (level < inf and supports[key] > level) else floor):
                    record = append(frame, key, scores[key], supports[key] if told[COUNTED] else 0.0)
                    if record < 0:
                        return
                    fields_of(frame, record)[COUNT] = key == guided
                guided = _next_guided(frame, ends) if key == guided else guided
            gathered = told[OPENED] - told[USED]
            if gathered - selected >= max(patience, selected) and start + _LANES < length:
                least, support = _select(frame, False, False)
                selected = told[OPENED] - told[USED]
                # Until something has been dropped the list is exact, and an entry below the floor would go unnoticed.
                if selected < gathered:
                    floor, level = least, support if told[COUNTED] else inf
        start += _LANES


@helper
def _sort(frame: Any, ends: Any) -> None:
    """Shell's sort, for the records that were made as terms came; which are often in order already."""
    first, stop = header(frame)[USED], header(frame)[OPENED]
    gap = stop - first
    while gap > 1:
        gap = max(1, gap * 4 // 9) | 1
        for last in range(first + gap, stop):
            record = last
            while record - gap >= first and key_of(frame, record - gap) > key_of(frame, record):
                _swap(frame, record - gap, record)
                record -= gap
    guided = _next_guided(frame, ends)
    for record in range(first, stop):
        while guided < key_of(frame, record):
            guided = _next_guided(frame, ends)
        fields_of(frame, record)[COUNT] = key_of(frame, record) == guided


def prune(frame: Any) -> None:
    told, rule = header(frame), _rule(frame)
    length, has_per, suppresses, ends = 1, False, False, words(told[AT_RUN], RUN)
    for k in range(told[AXES]):
        length *= told[EXTENTS + k]
        has_per |= rule[RADII + k] == PER
        suppresses |= rule[RADII + k] > 0 and told[WIDENED] < 2
    has_margin = _limit(frame, MARGIN) < inf
    if told[SCATTERED]:
        _sort(frame, ends)
    else:
        is_limited = has_margin or _limit(frame, KEEP) < length
        _scan(frame, length, ends, is_limited and not (has_per or suppresses))
    if told[OPENED] - told[USED] > (1 if has_margin or suppresses else _limit(frame, KEEP)):
        _select(frame, has_per, suppresses)
    for record in range(told[USED], told[OPENED]):
        fields_of(frame, record)[COUNT] = frame.unused
    ends[FIRST], ends[STOP], told[USED] = told[USED], told[OPENED], told[OPENED]
