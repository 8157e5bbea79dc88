"""The choices that a caller has about inference, and what queries report."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from andor_runtime.display import Displayed
from andor_runtime.errors import in_units
from andor_runtime.fields.options import BP, METHODS, ConvexBP, Method
from andor_runtime.inference.beams import Choice, as_beam
from andor_runtime.inference.trees import Tree
from andor_runtime.signature import Signature, Sizes

_USUAL_PASSES = 200


def _cores() -> int:
    """joblib and Dask tell their processes by this variable how many they may use."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Inference:
    """How a model runs its queries.

    `method` is for graphs that are shaped by data. With `"auto"`, a junction tree may take `budget` operations for each
    example, or a 200th of that in training; where it would take more and no graph cut applies, `fallback` is used.
    `memory` is the most bytes of tables that all threads together may use.

    All else is exact unless there is a `beam`: a count, a `Beam`, or a dict of those by rule. With `"auto"` and none,
    an example is pruned if its tables would not fit in `memory`, or its charts take over `prune_above` operations.
    """

    method: Literal["auto", "dp", "junction_tree", "graph_cut", "bp", "convex_bp"] | BP | ConvexBP = "auto"
    beam: Choice = None
    memory: int = 8 << 30
    threads: int = field(default_factory=_cores)
    budget: float = 2e9
    fallback: BP | ConvexBP | None = None
    prune_above: float = 2e11

    def __post_init__(self) -> None:
        names = ("auto", *METHODS, "convex_bp")
        if self.method not in names and not isinstance(self.method, BP | ConvexBP):
            raise ValueError(f"the method must be one of {', '.join(map(repr, names))}; not {self.method!r}")
        if not isinstance(self.fallback, BP | ConvexBP | None):
            raise TypeError(f"the fallback is andor.BP(…) or andor.ConvexBP(…), not {self.fallback!r}")
        for beam in self.beam.values() if isinstance(self.beam, Mapping) else [self.beam]:
            as_beam(beam)
        if self.threads < 1 or self.memory <= 0 or not (self.budget >= 0 and self.prune_above >= 0):
            raise ValueError("`threads` and `memory` must be above 0, and `budget` and `prune_above` 0 or more")

    @property
    def name(self) -> str:
        return self.method.removeprefix("convex_") if isinstance(self.method, str) else "bp"

    @property
    def propagation(self) -> BP | ConvexBP:
        if isinstance(self.method, BP | ConvexBP):
            return self.method
        kind = {"bp": BP, "convex_bp": ConvexBP}.get(self.method)
        return (self.fallback or BP()) if kind is None or isinstance(self.fallback, kind) else kind()

    def for_training(self) -> Inference:
        return replace(self, budget=self.budget / _USUAL_PASSES)


@dataclass(frozen=True)
class Derivation(Displayed):
    """`bound` is what no derivation's score exceeds. From an `exact` search for the best, it is the best score."""

    score: float
    outputs: Any
    exact: bool
    bound: float
    _grow: Callable[[], Tree] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def tree(self) -> Tree | None:
        """The rules that it calls, with their arguments and hidden values. It is built on first use."""
        return self._grow() if self._grow else None

    def __getstate__(self) -> dict[str, Any]:
        return {"tree": self.tree} | self.__dict__ | {"_grow": None}


def describe_rules(signature: Signature, sizes: Sizes | None = None) -> str:
    """A table of each rule's method and cost, with the operations for one example if its sizes are given."""
    rows = [("rule", "method", "width", "order", "operations" if sizes is not None else "")]
    for rule in signature.rules:
        count = "" if sizes is None else f"{rule.operations(sizes):,}"
        rows.append((rule.name, rule.method, str(rule.width), rule.order, count))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    looped = [rule.name for rule in signature.rules if rule.method == "junction_tree"]
    if looped:
        lines.append(f"Factors join variables in a loop in {', '.join(looped)}, which takes a junction tree.")
    if signature.field:
        root = signature.rules[0].name
        lines.append(
            f"Data shapes the graph of {root}, so each example gets its own method; the order is of its tables."
        )
    elif not looped:
        lines.append("No rule's factors join its variables in a loop, so dynamic programming is enough.")
    return "\n".join(lines)


@dataclass(frozen=True)
class Plan(Displayed):
    """How one example is solved. `operations` bounds the multiply-adds of a forward pass, sparse features
    aside. `bytes` is the size of its tables."""

    method: Method
    exact: bool
    width: int
    operations: int
    bytes: int
    details: str = field(repr=False)

    def __str__(self) -> str:
        cost = f"{self.operations:,} operations, {in_units(self.bytes)}"
        return f"{self.method}, {'exact' if self.exact else 'approximate'}: width {self.width}, {cost}\n{self.details}"
