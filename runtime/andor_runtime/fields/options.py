"""The choices that a caller has about belief propagation, and what it reports."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal

type Method = Literal["dp", "junction_tree", "graph_cut", "bp"]
METHODS: tuple[Method, ...] = ("dp", "junction_tree", "graph_cut", "bp")  # An example has the last that any part needs.


@dataclass(frozen=True, kw_only=True)
class _Propagation:
    tolerance: float = 1e-6
    max_sweeps: int = 200

    def __post_init__(self) -> None:
        if not (self.tolerance >= 0 and self.max_sweeps >= 0):
            raise ValueError("`tolerance` and `max_sweeps` must be 0 or more")


@dataclass(frozen=True, kw_only=True)
class BP(_Propagation):
    """Loopy belief propagation. It stops when a sweep moves no message by `tolerance`. A message keeps the share
    `damping` of its old value: by default none, and a half once the sweeps stop making progress."""

    damping: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.damping is not None and not 0 <= self.damping < 1:
            raise ValueError(f"damping must be at least 0 and below 1, not {self.damping}")


@dataclass(frozen=True, kw_only=True)
class ConvexBP(_Propagation):
    """Convex belief propagation, with these counting numbers for each node and each factor. Its value is an upper
    bound, which no sweep raises. A node's number is raised if need be, so that with its factors' it adds up to 1."""

    node: float = 1.0
    factor: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 < self.node < inf and 0 < self.factor < inf):
            raise ValueError("counting numbers must be above 0")


@dataclass(frozen=True)
class Report:
    """How one example's field was solved, or that a beam pruned it. The true soft maximum is no higher than
    `bound`. For BP, `residual` is how far messages moved in the last of its `sweeps`; for expansion, `sweeps` counts
    rounds over the labels."""

    method: Method | Literal["beam"]
    exact: bool
    bound: float
    converged: bool = True
    sweeps: int = 0
    residual: float = 0.0


def log_approximations(reports: Sequence[Report | None], context: str = "") -> None:
    """One line, if any answer is approximate."""
    inexact = [report for report in reports if report and not report.exact]
    if inexact:
        methods = " and ".join(sorted({report.method for report in inexact}))
        line = f"{context}inference was approximate, by {methods}, for {len(inexact)} of {len(reports)} examples"
        if restless := [report.residual for report in inexact if not report.converged and not context]:
            line += f"; {len(restless)} did not converge (messages still moved by up to {max(restless):.2g})"
        logging.getLogger("andor").warning(line)
