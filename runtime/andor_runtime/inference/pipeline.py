"""Composes a query from compiled steps: the grammar's kernels, and the runtime's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.annotations import Annotations
from andor_runtime.data.weights import Floats
from andor_runtime.generated import Generated
from andor_runtime.kernels import leaves, outputs
from andor_runtime.kernels.frame import NO_BLAME, Status
from andor_runtime.kernels.jit import step
from andor_runtime.kernels.telling import solve_field, walk_derivations
from andor_runtime.signature import Signature

# The frames. The other two work in the support arena, where they count annotated cells or the negated loss.
MAIN, COUNTING, NEARING = range(3)
Result = Literal["", "decoded", "marginals", "gradient", "usage", "listing", "entropy", "best", "samples", "plan"]


@dataclass(frozen=True)
class Query:
    """The soft maximum of score + `loss_scale` · loss at a temperature, and what to derive from it.

    It is over the derivations that agree with `given` or, if `nearest`, that have the least loss against it.
    The loss is against `truth`. With `flat`, every finite score counts as 0. With `risk`, the scores are instead
    the expected loss that outputs save under those marginals. The `result` goes `into` an array: codes,
    marginals, or the gradient, to which each example adds its own times its entry of `weights`. BP starts from
    the messages that are `kept` for an example, and leaves its own there. What has no array is `found` for
    each example: a `count` of derivations, or the plan that its field would be solved by. An entropy takes the place of
    the soft maximum.
    """

    temperature: float
    given: Annotations | None = None
    nearest: bool = False
    truth: Annotations | None = None
    loss_scale: float = 0
    flat: bool = False
    risk: Floats | None = None
    result: Result = ""
    into: NDArray[np.float64] | NDArray[np.int32] | None = None
    weights: Floats | None = None
    blame: int = NO_BLAME
    kept: dict[int, Any] | None = None
    found: dict[int, Any] | None = None
    count: int = 1
    seed: int = 0

    def random(self, example: int, purpose: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, example, purpose])

    @property
    def pipeline(self) -> "Pipeline":
        return Pipeline(
            "scaled" if self.temperature else "max",
            careful=self.blame != NO_BLAME,
            given="" if self.given is None else "nearest" if self.nearest else "mask",
            terms="risk" if self.risk is not None else "loss" if self.loss_scale else "",
            result=self.result,
        )


class Pipeline(NamedTuple):
    """What to do for each example. `again` follows a listing at T = 0, and lists the next, disjoint derivation."""

    semiring: Literal["max", "log", "scaled"]
    careful: bool
    given: Literal["", "mask", "nearest"]
    terms: Literal["", "risk", "loss"]
    result: Result
    sparse: bool = False
    again: bool = False

    def is_counted(self, signature: Signature) -> bool:
        """A mask alone would let through a derivation that never sets an annotated cell."""
        return self.given == "nearest" or bool(self.given and any(output.is_set for output in signature.outputs))

    def after(self, status: int) -> "Pipeline":
        """The slower way that an example needs, if it stopped for a suspect score or a wide spread."""
        return self._replace(careful=True) if status == Status.SUSPECT else self._replace(semiring="log")


def compose(pipeline: Pipeline, module: Generated, settings: Mapping[str, object]) -> NDArray[np.int64]:
    """A row for each step: its address, its frame, and whether it runs again to finish."""
    steps: list[tuple[int, int, bool]] = []

    def add(*kernels: str | Callable[..., None], frame: int = MAIN, finishes: bool = False) -> None:
        for kernel in kernels:
            addresses = module.kernel(kernel, settings) if isinstance(kernel, str) else [step(kernel)]
            steps.extend((address, frame, finishes) for address in addresses)

    scores = "scores_with_care" if pipeline.careful else "scores"
    root = [solve_field] * bool(module.signature.field)
    is_counted = pipeline.is_counted(module.signature)
    sparse = "_sparse" * pipeline.sparse
    if pipeline.again:
        add("exclude_used", f"inside_max{sparse}", f"outside_max{sparse}")
        add("listing", finishes=True)
        return np.array(steps, np.int64)
    if pipeline.result == "entropy":
        add(leaves.start_afresh)
    if pipeline.given == "nearest":
        add(outputs.clear_terms, outputs.default_loss, "loss", scores, f"inside_max{sparse}", *root, frame=NEARING)
    elif is_counted:
        add(
            outputs.clear_terms, outputs.mask, scores, f"inside_max{sparse}", *root, outputs.check_count, frame=COUNTING
        )
    if pipeline.given or pipeline.terms:
        add(outputs.clear_terms)
    if pipeline.terms:
        add(*(outputs.import_marginals, "risk") if pipeline.terms == "risk" else (outputs.default_loss, "loss"))
    if pipeline.given == "mask":
        add(outputs.mask)
    result, suffix, semiring = pipeline.result, "_counted" * is_counted, pipeline.semiring
    variant = ("log" if semiring == "scaled" and (is_counted or root or result == "samples") else semiring) + suffix
    add(scores, f"inside_{variant}{sparse}")
    if result in ("", "plan", "best", "samples"):
        add(*root, *[walk_derivations] * (result in ("best", "samples")))
    elif result == "marginals" and semiring == "max":
        add(*["clear_best"] * len(root), *root, f"outside_best{suffix}", outputs.export_scores)
    else:
        add(*["clear_counts"] * len(root), *root, f"outside_{variant}{sparse}")
        if result in ("decoded", "marginals"):
            add(outputs.decode if result == "decoded" else outputs.export_marginals)
        elif result == "entropy":
            add(*[scores] * (variant == "scaled"), "entropy")
        else:
            add(result, finishes=True)
    return np.array(steps, np.int64)
