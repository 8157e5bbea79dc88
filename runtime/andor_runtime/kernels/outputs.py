"""Steps that move annotations into the output terms, and marginals and predictions out of the workspace."""

from math import inf
from typing import Any

from andor_runtime.kernels.frame import (
    CELLS,
    DIRECTORY,
    IS_SET,
    OUTPUT_COUNT,
    UNKNOWN_CODE,
    UNSET_CODE,
    VALUES,
    Status,
)
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import address, doubles, fill, halves

_ANY = 2**62
_TOLERANCE = 1e-6  # Of the expected number of times that a cell is set.


@helper
def _output(frame: Any, number: int) -> tuple[int, int, int, int]:
    """Where an output's entries start, its numbers of cells and of values, and whether rules set it."""
    at, layout = address(frame.layout, DIRECTORY + number), frame.layout
    return (
        address(layout, at),
        address(layout, at + CELLS),
        address(layout, at + VALUES),
        address(layout, at + IS_SET),
    )


@helper
def _entries(frame: Any) -> int:
    count = address(frame.layout, OUTPUT_COUNT)
    if count == 0:
        return 0
    start, cells, values, _ = _output(frame, count - 1)
    return start + cells * values


def clear_terms(frame: Any) -> None:
    fill(doubles(frame.terms, _entries(frame)), 0.0)


def mask(frame: Any) -> None:
    """Rules out each value that the annotation does not allow, and rewards the cells that must be set.

    A set of values is its length and then the values' codes, among which may be the code for not set.
    """
    terms, allowed = doubles(frame.terms, _entries(frame)), halves(frame.allowed, _ANY)
    first, frame.annotated = 0, 0.0
    for number in range(address(frame.layout, OUTPUT_COUNT)):
        start, cells, values, is_set = _output(frame, number)
        codes = halves(frame.codes + 4 * first, cells)
        for cell in range(cells):
            code, at = codes[cell], start + cell * values
            for value in range(values):
                terms[at + value] = 0.0 if code == UNKNOWN_CODE else -inf
            required = is_set != 0 and code != UNKNOWN_CODE and code != UNSET_CODE
            if code >= 0:
                terms[at + code] = frame.reward * required
            elif code < UNSET_CODE:
                listed = UNSET_CODE - code
                for k in range(listed, listed + allowed[listed - 1]):  # They are sorted, so that code is first.
                    if allowed[k] == UNSET_CODE:
                        required = False
                    else:
                        terms[at + allowed[k]] = frame.reward * required
            frame.annotated += required
        first += cells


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
            uses, position = 0.0, 0.0
            for value in range(values):
                uses += counts[start + cell * values + value]
                position += counts[start + cell * values + value] * value
            codes[cell] = int(position) if uses else UNSET_CODE
            if uses > 1:
                frame.status = Status.SET_TWICE.value
        first += cells


def export_marginals(frame: Any) -> None:
    count = _entries(frame)
    marginals, chances = doubles(frame.marginals, count), doubles(frame.chances, count)
    for k in range(count):
        chances[k] = marginals[k] if marginals[k] < 1 else 1.0  # Rounding may overshoot.
    for number in range(address(frame.layout, OUTPUT_COUNT)):
        start, cells, values, is_set = _output(frame, number)
        for cell in range(cells if is_set else 0):
            uses = 0.0
            for value in range(values):
                uses += marginals[start + cell * values + value]
            if uses > 1 + _TOLERANCE + abs(frame.result) * 1e-13:
                frame.status = Status.SET_TWICE.value


def import_marginals(frame: Any) -> None:
    count = _entries(frame)
    marginals, chances = doubles(frame.marginals, count), doubles(frame.chances, count)
    for k in range(count):
        marginals[k] = chances[k]
