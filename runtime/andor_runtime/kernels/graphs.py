"""What joins a grammar's kernels to the solvers of fields."""

from typing import Any

from andor_runtime.kernels.frame import Status
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import invoke, words


@helper
def tell(frame: Any, word: int) -> None:
    """Adds to the list of an example's factors, or only to its length if there is no room."""
    if frame.listed < frame.room:
        words(frame.slots, frame.room)[frame.listed] = word
    frame.listed += 1


def solve_field(frame: Any) -> None:
    frame.status = Status.FAILED.value  # So that it is noticed if the interpreter is interrupted on the way.
    invoke(frame.solver, frame)
