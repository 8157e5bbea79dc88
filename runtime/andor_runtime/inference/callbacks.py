"""Steps of a query that run in the interpreter, between compiled ones."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from numpy.typing import NDArray

from andor_runtime.errors import Error
from andor_runtime.kernels.jit import callback

type Step = Callable[[int], int]  # From the number of a frame to its status.


class Callbacks:
    """Points these fields of the frames to the steps, for as long as it is kept. Calling it raises what a step did, as
    compiled code lies between a step and its caller."""

    def __init__(self, frames: NDArray[Any], steps: Mapping[str, Step]) -> None:
        self._failures: list[BaseException] = []
        self._kept = []
        for name, step in steps.items():
            made = [callback(partial(_run, step, frames, k, self._failures)) for k in range(len(frames))]
            frames[name] = [address for address, _ in made]
            self._kept.append(made)

    def __call__(self) -> None:
        if self._failures:
            raise self._failures[0]


def _run(step: Step, frames: NDArray[Any], number: int, failures: list[BaseException]) -> None:
    try:
        if not failures:
            frames["status"][number] = step(number)
    except Error as error:
        failures.append(type(error)(f"example {frames['example'][number]}: {error}"))
    except BaseException as error:
        failures.append(error)
