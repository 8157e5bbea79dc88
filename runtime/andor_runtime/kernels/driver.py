"""Runs a query's steps without the interpreter: on a shard of a batch, or on one example for a solver."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.kernels.frame import (
    ADDRESS,
    CHANCES,
    DECODED,
    FINISHES,
    FIRST_CELL,
    FIRST_ENTRY,
    FRAME_NUMBER,
    GIVEN,
    INPUTS,
    LAYOUT,
    TAKES_BOTH,
    TRUTH,
    Status,
)
from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.primitives import doubles, frame_at, invoke, prefetch

_AHEAD = 16  # Cache lines of the next example's inputs. A short example would else spend most of its time waiting.


@helper
def fetch(start: int, lines: int) -> None:
    """Starts to bring memory into the cache. The address need not be valid."""
    for line in range(lines):
        prefetch(doubles(start, 0), 8 * line)


@helper
def partner(frame: Any) -> Any:
    return frame_at(frame.partner, frame)


@helper
def _foresee(rows: Any, i: int) -> None:
    for column in range(INPUTS, rows.shape[1]):
        fetch(rows[i, column], _AHEAD * (rows[i, column] != 0))


@helper
def _aim(frame: Any, rows: Any, bases: Any, i: int, weight: float, fresh: bool) -> None:
    cells = 4 * rows[i, FIRST_CELL]
    frame.layout, frame.inputs = rows[i, LAYOUT], rows.ctypes.data + 8 * (i * rows.shape[1] + INPUTS)
    frame.given, frame.truth, frame.decoded = bases[GIVEN] + cells, bases[TRUTH] + cells, bases[DECODED] + cells
    frame.example, frame.chances = i, bases[CHANCES] + 8 * rows[i, FIRST_ENTRY]
    frame.weight, frame.fresh, frame.status, frame.offset, frame.listed = weight, fresh, 0, 0.0, 0


@helper
def _run(frames: Any, steps: Any, rows: Any, bases: Any, i: int, weight: float, fresh: bool) -> int:
    _foresee(rows, i + 1)
    for k in range(len(frames)):
        _aim(frames[k], rows, bases, i, weight, fresh)
    return _take(frames, steps)


@helper
def _take(frames: Any, steps: Any) -> int:
    for s in range(len(steps)):
        frame = frames[steps[s, FRAME_NUMBER]]
        invoke(steps[s, ADDRESS], frame)
        if frame.status:
            return int(frame.status)
    return 0


@helper
def _finish(main: Any, steps: Any) -> None:
    main.finishing = True
    for s in range(len(steps)):
        if steps[s, FINISHES]:
            invoke(steps[s, ADDRESS], main)
    main.finishing = False


@entry
def drive(
    frames: Any, steps: Any, rows: Any, bases: Any, examples: Any, weights: Any, results: Any, statuses: Any
) -> None:
    """The first frame is the main one. Steps that finish run once more, after the last example."""
    fresh = True
    for i in examples:
        if frames[0].stopped:
            return
        statuses[i] = _run(frames, steps, rows, bases, i, weights[i] if len(weights) else 1.0, fresh)
        if not statuses[i]:
            results[i], fresh = frames[0].result, False
    if not fresh:
        _finish(frames[0], steps)


@helper
def _take_both(main: Any, steps: Any) -> bool:
    """Whether neither example has stopped. None does once it has added to a gradient."""
    for s in range(len(steps)):
        invoke(steps[s, ADDRESS], main)
        if not steps[s, TAKES_BOTH]:
            invoke(steps[s, ADDRESS], partner(main))
        if main.status | partner(main).status:
            return False
    return True


class Pairing(NamedTuple):
    """`kinds` numbers each example's layout, and `waiting` has -1 for each of those."""

    steps: NDArray[np.int64]
    kinds: NDArray[np.int64]
    waiting: NDArray[np.int64]


@entry
def drive_pairs(
    frames: Any, it: Pairing, rows: Any, bases: Any, examples: Any, weights: Any, results: Any, statuses: Any
) -> None:
    """Runs each example with the next that has its layout. One with no such partner is left `ALONE`, and so are both
    if either stops."""
    main, other, fresh = frames[0], partner(frames[0]), True
    for j in examples:
        i, statuses[j] = it.waiting[it.kinds[j]], Status.ALONE.value
        it.waiting[it.kinds[j]] = j if i < 0 else -1
        _foresee(rows, j + 1)
        if i >= 0 and not main.stopped:
            _aim(main, rows, bases, i, weights[i] if len(weights) else 1.0, fresh)
            _aim(other, rows, bases, j, weights[j] if len(weights) else 1.0, fresh)
            if _take_both(main, it.steps):
                results[i], results[j], statuses[i], statuses[j], fresh = main.result, other.result, 0, 0, False
    if not fresh:
        _finish(main, it.steps)
        _finish(other, it.steps)


class Oracle(NamedTuple):
    """One soft maximum of any example, with its gradient, for compiled code to ask for.

    Example `k` is row `examples[k]`, and takes the `lengths[v]` first of `steps[v]`, where `v = variants[k]`. The
    gradient is listed in `slots` and `credits`. `trouble` has the example and the status that last stopped it.
    `again` is the variant for `ask_again`, or -1, and `absent` has the rows whose inputs are not in memory.
    """

    frames: NDArray[Any]
    steps: NDArray[np.int64]
    lengths: NDArray[np.int64]
    variants: NDArray[np.int8]
    rows: NDArray[np.int64]
    bases: tuple[int, int, int, int]
    examples: NDArray[np.int64]
    temperature: float
    slots: NDArray[np.int32]
    credits: NDArray[np.float64]
    trouble: NDArray[np.int64]
    absent: NDArray[np.bool_]
    again: int = -1


@helper
def ask(oracle: Oracle, k: int) -> tuple[float, int]:
    """The value at the present weights, and the length of the list; -1 if the interpreter must step in."""
    variant, main = oracle.variants[k], oracle.frames[0]
    steps = oracle.steps[variant, : oracle.lengths[variant]]
    i, status = oracle.examples[k], Status.ABSENT.value
    if not (oracle.absent[i] or main.stopped):
        status = _run(oracle.frames, steps, oracle.rows, oracle.bases, i, 1.0, True)
    if not status:
        _finish(main, steps)
        status = Status.NO_ROOM.value * (main.listed > main.room)
    if status:
        oracle.trouble[0], oracle.trouble[1] = k, status
        return 0.0, -1
    return main.result * (oracle.temperature or 1.0), main.listed


@helper
def ask_again(oracle: Oracle) -> tuple[float, int]:
    """After `ask`, the same for the best derivation that shares none of the example's weighted leaf entries with those
    given so far. The leaves' scores, which cost most, are not found again. -1 if there is none to be had."""
    if oracle.again < 0:
        return 0.0, -1
    main, steps = oracle.frames[0], oracle.steps[oracle.again, : oracle.lengths[oracle.again]]
    main.listed = 0
    if _take(oracle.frames, steps):
        return 0.0, -1
    _finish(main, steps)
    return main.result, main.listed if main.listed <= main.room else -1
