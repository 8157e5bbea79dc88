"""What joins a grammar's kernels to the steps that run in the interpreter."""

from typing import Any

from andor_runtime.kernels.frame import Status
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import doubles, invoke, words


@helper
def tell(frame: Any, word: int) -> None:
    """Adds to a list, or only to its length if there is no room."""
    if frame.listed < frame.room:
        words(frame.slots, frame.room)[frame.listed] = word
    frame.listed += 1


@helper
def open_entry(frame: Any, value: float) -> None:
    """Notes the value that the terms on offer make up."""
    frame.total = value


@helper
def offer(frame: Any, score: float) -> bool:
    """Notes a term's score if there is room, and says whether it is the one that is picked."""
    if frame.offers < frame.most_offers:
        doubles(frame.credits, frame.most_offers)[frame.offers] = score
    frame.offers += 1
    return bool(frame.offers == frame.picked + 1)


def walk_derivations(frame: Any) -> None:
    frame.status = Status.FAILED.value
    invoke(frame.walker, frame)


def solve_field(frame: Any) -> None:
    frame.status = Status.FAILED.value  # So that it is noticed if the interpreter is interrupted on the way.
    invoke(frame.solver, frame)
