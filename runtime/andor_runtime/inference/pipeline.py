"""Composes a query from compiled steps: the grammar's kernels, and the runtime's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.annotations import Annotations
from andor_runtime.data.weights import Floats
from andor_runtime.generated import Generated
from andor_runtime.kernels import features, leaves, outputs, records, reference
from andor_runtime.kernels.frame import NO_BLAME, Status
from andor_runtime.kernels.jit import step
from andor_runtime.kernels.telling import solve_field, walk_derivations
from andor_runtime.signature import Signature

# The frames. Two work in the support arena, where they count annotated cells or the negated loss. Under a beam, the
# guide finds the entries that the annotated derivations use.
MAIN, COUNTING, NEARING, GUIDE = range(4)
# A `listing` is the gradient, entry by entry as it is found; `summed` is the same list, with each weight once.
type Result = Literal[
    "", "decoded", "marginals", "gradient", "usage", "listing", "summed", "uses", "entropy", "best", "samples", "plan"
]


@dataclass(slots=True)  # Not frozen, which would take five times as long to make.
class Query:
    """The soft maximum of score + `loss_scale` · loss at a temperature, and what to derive from it.

    It is over the derivations that agree with `given` or, if `nearest`, that have the least loss against it.
    The loss is against `truth`. With `flat`, every finite score counts as 0. With `risk`, the scores are instead
    the expected loss that outputs save under those marginals. The `result` goes `into` an array: codes,
    marginals, or the gradient, to which each example adds its own times its entry of `weights`. BP starts from
    the messages that are `kept` for an example, and leaves its own there. What has no array is `found` for
    each example: a `count` of derivations, or the plan that its field would be solved by. An entropy takes the place of
    the soft maximum. If it `is_guided`, a beam keeps the best derivations that agree with `truth`. If it
    `is_whole`, a beam drops nothing. With the gradient, each example adds that of a real input to the array in `slopes`
    by that name, which is laid out like the input's entries.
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
    is_guided: bool = False
    is_whole: bool = False
    slopes: Mapping[str, Floats] | None = None

    @property
    def agreed(self) -> Annotations | None:
        return self.truth if self.is_guided else self.given

    def for_unreachable(self) -> Query:
        """The same for an example whose annotation no derivation agrees with."""
        return replace(self, nearest=self.given is not None, is_guided=False)

    def random(self, example: int, purpose: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, example, purpose])

    @property
    def pipeline(self) -> Pipeline:
        return Pipeline(
            "scaled" if self.temperature else "max",
            careful=self.blame != NO_BLAME,
            given="" if self.given is None else "nearest" if self.nearest else "mask",
            terms="risk" if self.risk is not None else "loss" if self.loss_scale else "",
            result=self.result,
            slopes=bool(self.slopes),
        )


class Pipeline(NamedTuple):
    """What to do for each example. `again` follows a listing at T = 0, and lists the next, disjoint derivation.
    A listing may be `less_reference`. `paired` steps take two examples at once where they can."""

    semiring: Literal["max", "log", "scaled"]
    careful: bool
    given: Literal["", "mask", "nearest"]
    terms: Literal["", "risk", "loss"]
    result: Result
    slopes: bool = False
    sparse: bool = False
    again: bool = False
    less_reference: bool = False
    pruned: bool = False
    guided: bool = False
    widened: int = 0
    paired: bool = False

    @property
    def sums(self) -> bool:
        """Whether the examples add to one array."""
        return self.result in ("gradient", "usage")

    def is_counted(self, signature: Signature) -> bool:
        """A mask alone would let through a derivation that never sets an annotated cell."""
        return self.given == "nearest" or bool(self.given and any(output.is_set for output in signature.outputs))

    def after(self, status: int) -> Pipeline:
        """The slower way that an example needs, if it stopped for a suspect score, a wide spread or a narrow beam."""
        if status in (Status.NARROW, Status.NO_RECORDS):
            return self._replace(widened=self.widened + (status == Status.NARROW))
        return self._replace(careful=True) if status == Status.SUSPECT else self._replace(semiring="log")


class _Steps:
    """A row for each step: its address, its frame, if it runs again to finish, and if it takes both of a pair."""

    def __init__(self, pipeline: Pipeline, module: Generated, settings: Mapping[str, object]) -> None:
        self._pipeline, self._module, self._settings = pipeline, module, settings
        self.rows: list[tuple[int, int, bool, bool]] = []
        self._root = [solve_field] * bool(module.signature.field)
        self._sparse = "_sparse" * pipeline.sparse
        self._is_counted = pipeline.is_counted(module.signature)

    def add(self, *kernels: str | Callable[..., None], frame: int = MAIN, finishes: bool = False) -> None:
        for kernel in kernels:
            both = self._pipeline.paired and f"{kernel}_paired" in self._module.signature.kernels
            kernel = f"{kernel}_paired" if both else kernel
            addresses = self._module.kernel(kernel, self._settings) if isinstance(kernel, str) else [step(kernel)]
            self.rows.extend((address, frame, finishes, both) for address in addresses)

    def _scores(self, given: object, terms: str) -> list[str]:
        scores = "scores_with_care" if self._pipeline.careful else "scores"
        return [scores, *["costs"] * (terms == "loss"), *["output_terms"] * bool(given or terms)]

    def again(self) -> None:
        self.add("exclude_used", f"inside_max{self._sparse}", f"outside_max{self._sparse}")
        self.add(*[reference.uncount_reference] * self._pipeline.less_reference)
        self.add("listing", finishes=True)

    def support(self) -> None:
        """Under a beam it is found beside the scores, and only its leaves are filled here."""
        pipeline = self._pipeline
        passes: list[Any] = [] if pipeline.pruned else [f"inside_max{self._sparse}", *self._root]
        if pipeline.given == "nearest":
            self.add(
                outputs.clear_terms, outputs.default_loss, "loss", *self._scores(True, "loss"), *passes, frame=NEARING
            )
        elif self._is_counted:
            check = [outputs.check_count] * bool(passes)
            self.add(outputs.clear_terms, outputs.mask, *self._scores(True, ""), *passes, *check, frame=COUNTING)

    def leaves(self, frame: int = MAIN) -> None:
        pipeline = self._pipeline
        if pipeline.given or pipeline.terms:
            self.add(outputs.clear_terms, frame=frame)
        if pipeline.terms:
            self.add(
                *(outputs.import_marginals, "risk") if pipeline.terms == "risk" else (outputs.default_loss, "loss")
            )
        self.add(
            *[outputs.mask] * (pipeline.given == "mask"), *self._scores(pipeline.given, pipeline.terms), frame=frame
        )

    def lists(self, frame: int = MAIN) -> str:
        """The forward pass under a beam; gives the name of the backward one."""
        check = [records.check_support] * (self._is_counted and self._pipeline.given == "mask")
        self.add(f"inside_pruned{'_counted' * self._is_counted}", *check, frame=frame)
        return f"outside_pruned{'_counted' * self._is_counted}"

    def guide(self) -> None:
        own = _Steps(self._pipeline._replace(given="mask", terms=""), self._module, self._settings)
        own.support()
        own.leaves(GUIDE)
        own.add(own.lists(GUIDE), frame=GUIDE)
        self.rows += own.rows
        self.add(records.follow_guide)

    def query(self) -> None:
        pipeline, add, root = self._pipeline, self.add, self._root
        result, suffix, semiring = pipeline.result, "_counted" * self._is_counted, pipeline.semiring
        add(*[leaves.start_afresh] * (result == "entropy"))
        if pipeline.pruned:
            add(records.empty_pool, *[records.widen] * pipeline.widened)
        if pipeline.guided:
            self.guide()
        self.support()
        self.leaves()
        add(*[reference.score_reference] * pipeline.less_reference)
        needs_logs = self._is_counted or root or result == "samples" or pipeline.pruned
        variant = ("log" if semiring == "scaled" and needs_logs else semiring) + suffix
        is_best = result == "marginals" and semiring == "max"
        if pipeline.pruned:
            outside = self.lists()
        else:
            add(f"inside_{variant}{self._sparse}")
            outside = f"outside_best{suffix}" if is_best else f"outside_{variant}{self._sparse}"
        if result in ("", "plan", "best", "samples"):
            add(*root, *[walk_derivations] * (result in ("best", "samples")))
            return
        add(*["clear_best" if is_best else "clear_counts"] * len(root), *root, outside)
        if result in ("decoded", "marginals"):
            exports = {"decoded": outputs.decode, "marginals": outputs.export_marginals}
            add(outputs.export_scores if is_best else exports[result])
        elif result == "entropy":
            add(*self._scores(pipeline.given, pipeline.terms) * (variant == "scaled"), "entropy")
        else:
            add(*[reference.uncount_reference] * pipeline.less_reference)
            add(*("gradient", features.list_gradient) if result == "summed" else [result], finishes=result != "uses")
            add(*["slopes"] * pipeline.slopes)


def compose(pipeline: Pipeline, module: Generated, settings: Mapping[str, object]) -> NDArray[np.int64]:
    steps = _Steps(pipeline, module, settings)
    (steps.again if pipeline.again else steps.query)()
    return np.array(steps.rows, np.int64)
