"""Composes a query from compiled steps: the grammar's kernels, and the runtime's own."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.generated import Generated
from andor_runtime.kernels import outputs
from andor_runtime.kernels.jit import step

MAIN, COUNTING = 0, 1  # The frames. The second counts annotated cells, in the support arena.


class Pipeline(NamedTuple):
    """What to do for each example."""

    semiring: Literal["max", "log", "scaled"]
    careful: bool = False
    masked: bool = False
    risk: bool = False
    result: Literal["", "decoded", "marginals", "gradient", "usage"] = ""


def compose(pipeline: Pipeline, module: Generated, widths: Mapping[str, int]) -> NDArray[np.int64]:
    """A row for each step: its address, its frame, and whether it runs again to finish."""
    steps: list[tuple[int, int, bool]] = []

    def add(kernel: str | Callable[..., None], frame: int = MAIN, finishes: bool = False) -> None:
        addresses = module.kernel(kernel, widths) if isinstance(kernel, str) else [step(kernel)]
        steps.extend((address, frame, finishes) for address in addresses)

    scores = "scores_with_care" if pipeline.careful else "scores"
    counted = pipeline.masked and any(output.is_set for output in module.signature.outputs)
    if counted:
        for kernel in (outputs.mask, scores, "inside_max", outputs.check_count):
            add(kernel, COUNTING)
    if pipeline.masked or pipeline.risk:
        add(outputs.mask if pipeline.masked else outputs.clear_terms)
    if pipeline.risk:
        add(outputs.import_marginals)
        add("risk")
    variant = (
        f"{'log' if pipeline.semiring == 'scaled' else pipeline.semiring}_counted" if counted else pipeline.semiring
    )
    add(scores)
    add(f"inside_{variant}")
    if pipeline.result:
        add(f"outside_{variant}")
        if pipeline.result in ("gradient", "usage"):
            add(pipeline.result, finishes=True)
        else:
            add(outputs.decode if pipeline.result == "decoded" else outputs.export_marginals)
    return np.array(steps, np.int64)
