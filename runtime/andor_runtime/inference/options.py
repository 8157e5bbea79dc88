"""The choices that a caller has about inference, and what queries report."""

import os
from dataclasses import dataclass, field
from typing import Any, Literal

from andor_runtime.signature import Signature, Sizes


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Inference:
    """How a model runs its queries.

    `memory` is the most bytes of tables that all threads together may use. Variable elimination is exact for
    both `"dp"` and `"junction_tree"`; which of them a grammar gets follows from its loops.
    """

    method: Literal["auto", "dp", "junction_tree"] = "auto"
    beam: None = None
    memory: int = 8 << 30
    threads: int = field(default_factory=_cores)

    def __post_init__(self) -> None:
        if self.method not in ("auto", "dp", "junction_tree"):
            raise ValueError(f"the method must be 'auto', 'dp' or 'junction_tree', not {self.method!r}")
        if self.beam is not None:
            raise ValueError("inference is exact: `beam` must be None")
        if self.threads < 1 or self.memory <= 0:
            raise ValueError("`threads` and `memory` must be above 0")


@dataclass(frozen=True)
class Derivation:
    """`bound` is what no derivation's score exceeds; if the search was `exact`, the best score."""

    score: float
    outputs: Any
    exact: bool
    bound: float


def in_units(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if count < 1000 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.3g} {unit}"


def describe_rules(signature: Signature, sizes: Sizes | None = None) -> str:
    """A table of each rule's method and cost, with the operations for one example if its sizes are given."""
    rows = [("rule", "method", "width", "order", "operations" if sizes is not None else "")]
    for rule in signature.rules:
        count = "" if sizes is None else f"{rule.operations(sizes):,}"
        rows.append((rule.name, rule.method, str(rule.width), rule.order, count))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    looped = [rule.name for rule in signature.rules if rule.method == "junction_tree"]
    if looped:
        lines.append(f"Factors join variables in a loop in {', '.join(looped)}, which takes a junction tree.")
    else:
        lines.append("No rule's factors join its variables in a loop, so dynamic programming is enough.")
    return "\n".join(lines)


@dataclass(frozen=True)
class Plan:
    """How one example is solved. `operations` bounds the multiply-adds of a forward pass, sparse features
    aside. `bytes` is the size of its tables."""

    method: Literal["dp", "junction_tree"]
    exact: bool
    width: int
    operations: int
    bytes: int
    details: str = field(repr=False)

    def __str__(self) -> str:
        cost = f"{self.operations:,} operations, {in_units(self.bytes)}"
        return f"{self.method}, {'exact' if self.exact else 'approximate'}: width {self.width}, {cost}\n{self.details}"
