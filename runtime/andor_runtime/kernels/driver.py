"""Runs a query's steps on one example after another, without the interpreter."""

from typing import Any

from andor_runtime.kernels.frame import (
    ADDRESS,
    FINISHES,
    FIRST_CELL,
    FIRST_ENTRY,
    FRAME_NUMBER,
    INPUTS,
    LAYOUT,
)
from andor_runtime.kernels.jit import entry
from andor_runtime.kernels.primitives import invoke


@entry("void(frame[::1], i8[:, ::1], i8[:, ::1], i8[::1], f8[::1], f8[::1], i1[::1], i8, i8, i8)")
def drive(
    frames: Any, steps: Any, rows: Any, examples: Any, weights: Any, results: Any, statuses: Any,
    codes: int, decoded: int, chances: int,
) -> None:  # fmt: skip
    """The first frame is the main one. Steps that finish run once more, after the last example."""
    main, last = frames[0], -1
    for i in examples:
        for k in range(len(frames)):
            frame = frames[k]
            frame.layout, frame.inputs = rows[i, LAYOUT], rows.ctypes.data + 8 * (i * rows.shape[1] + INPUTS)
            frame.codes, frame.decoded = codes + 4 * rows[i, FIRST_CELL], decoded + 4 * rows[i, FIRST_CELL]
            frame.chances = chances + 8 * rows[i, FIRST_ENTRY]
            frame.weight, frame.status, frame.fresh = weights[i], 0, last < 0
        for s in range(len(steps)):
            frame = frames[steps[s, FRAME_NUMBER]]
            invoke(steps[s, ADDRESS], frame)
            statuses[i] = frame.status
            if frame.status:
                break
        else:
            results[i], last = main.result, i
    main.finishing = True
    for s in range(len(steps) if last >= 0 else 0):
        if steps[s, FINISHES]:
            invoke(steps[s, ADDRESS], main)
    main.finishing = False
