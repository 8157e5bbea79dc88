"""Steps that move annotations into the output terms, and marginals and predictions out of the workspace."""

from math import inf
from typing import Any

from andor_runtime.kernels.frame import ANY_LENGTH, OFFSETS, OUTPUT_COUNT, SHAPES_AT, UNKNOWN_CODE, UNSET_CODE, Status
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import Width, address, doubles, fill, halves, lanes, minimum, nonzero

_WIDTH = Width(8)
_TOLERANCE = 1e-6  # Of the expected number of times that a cell is set.


@helper
def _output(frame: Any, number: int) -> tuple[int, int, int, int]:
    """Where an output's entries start, its numbers of cells and of values, and whether rules set it."""
    layout, at = frame.layout, address(frame.layout, SHAPES_AT) + 3 * number
    return address(layout, OFFSETS + number), address(layout, at), address(layout, at + 1), address(layout, at + 2)


@helper
def _entries(frame: Any) -> int:
    count = address(frame.layout, OUTPUT_COUNT)
    if count == 0:
        return 0
    start, cells, values, _ = _output(frame, count - 1)
    return start + cells * values


@helper
def _in_set(sets: int, code: int, value: int) -> bool:
    """A set of values is its length and then the values' codes, among which may be the code for not set."""
    if code >= UNSET_CODE:
        return code == value
    members, first, found = halves(sets, ANY_LENGTH), UNSET_CODE - code, False
    for k in range(first, first + members[first - 1]):
        found |= members[k] == value
    return found


@helper
def allows(frame: Any, code: int, value: int) -> bool:
    return _in_set(frame.truth_sets, code, value)


@helper
def finite_loss(frame: Any, loss: float, fault: int) -> float:
    if -inf < loss < inf:
        return loss
    frame.status = Status.BAD_LOSS.value + fault
    return 0.0


@helper
def loss_if_unset(frame: Any, code: int, missed: float) -> float:
    """What a cell costs if it is not set. The frame's offset gets this instead of the default."""
    if allows(frame, code, UNSET_CODE):
        return 0.0
    frame.offset += (missed - 1) * frame.loss_scale
    return missed


@helper
def _add_terms(frame: Any, annotation: int, sets: int, penalty: float, reward: float) -> float:
    """Adds the penalty to each value that is not allowed, and the reward to all values of each cell that must
    be set. Gives the number of those cells."""
    terms, first, required = doubles(frame.terms, _entries(frame)), 0, 0.0
    for number in range(address(frame.layout, OUTPUT_COUNT)):
        start, cells, values, is_set = _output(frame, number)
        codes = halves(annotation + 4 * first, cells)
        for cell in range(cells):
            code, at = codes[cell], start + cell * values
            if code == UNKNOWN_CODE:
                continue
            must = is_set != 0 and not _in_set(sets, code, UNSET_CODE)
            required += must
            if code < UNSET_CODE:
                for value in range(values):
                    terms[at + value] += reward * must + (0.0 if _in_set(sets, code, value) else penalty)
                continue
            kept = terms[at + code] if code >= 0 else 0.0
            for k in lanes(at, at + values, _WIDTH):
                terms[k] += reward * must + penalty
            if code >= 0:
                terms[at + code] = kept + reward * must
        first += cells
    return required


def clear_terms(frame: Any) -> None:
    fill(doubles(frame.terms, _entries(frame)), 0.0)


def mask(frame: Any) -> None:
    """Rules out each value that the annotation does not allow."""
    frame.annotated = _add_terms(frame, frame.given, frame.given_sets, -inf, frame.reward)


def default_loss(frame: Any) -> None:
    """Charges 1 for each cell that differs from the truth. A cell that must be set is charged in advance."""
    frame.offset = frame.loss_scale * _add_terms(
        frame, frame.truth, frame.truth_sets, frame.loss_scale, -frame.loss_scale
    )


def check_count(frame: Any) -> None:
    """After the pass that counts annotated cells: the best derivation must set each just once."""
    if frame.result != frame.annotated:
        frame.status = Status.IMPOSSIBLE.value if frame.result < frame.annotated else Status.SET_TWICE.value


def decode(frame: Any) -> None:
    """Reads one derivation's outputs from its counts."""
    counts, first = doubles(frame.marginals, _entries(frame)), 0
    for number in range(address(frame.layout, OUTPUT_COUNT)):
        start, cells, values, _ = _output(frame, number)
        codes = halves(frame.decoded + 4 * first, cells)
        for cell in range(cells):
            uses, at, codes[cell] = 0.0, start + cell * values, UNSET_CODE
            for k in nonzero(counts, (), at, at + values):
                uses, codes[cell] = uses + counts[k], k - at
            if uses > 1:
                frame.status = Status.SET_TWICE.value
        first += cells


def export_marginals(frame: Any) -> None:
    count = _entries(frame)
    marginals, chances = doubles(frame.marginals, count), doubles(frame.chances, count)
    whole = count - count % 8  # A vector must not overhang into another example's.
    for some in lanes(0, whole, _WIDTH):
        chances[some] = minimum(marginals[some], 1.0)  # Rounding may overshoot.
    for k in range(whole, count):
        chances[k] = minimum(marginals[k], 1.0)
    for number in range(address(frame.layout, OUTPUT_COUNT)):
        start, cells, values, is_set = _output(frame, number)
        for cell in range(cells if is_set and not frame.inexact else 0):
            uses = 0.0
            for value in range(values):
                uses += marginals[start + cell * values + value]
            if uses > 1 + _TOLERANCE + abs(frame.result) * 1e-13:
                frame.status = Status.SET_TWICE.value


def export_scores(frame: Any) -> None:
    count = _entries(frame)
    marginals, scores = doubles(frame.marginals, count), doubles(frame.chances, count)
    for k in range(count):
        scores[k] = marginals[k]


def import_marginals(frame: Any) -> None:
    count = _entries(frame)
    marginals, chances = doubles(frame.marginals, count), doubles(frame.chances, count)
    for k in range(count):
        marginals[k] = chances[k]
