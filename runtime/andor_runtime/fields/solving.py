"""Answers one query on one graph: takes out the evidence, and gives each part that is left to its method."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from math import inf
from threading import Lock

from andor_runtime.errors import Error, TooLarge, in_units
from andor_runtime.fields import expansion, junction, propagation
from andor_runtime.fields.graph import Floats, Ints
from andor_runtime.fields.options import BP, METHODS, ConvexBP, Method, Report
from andor_runtime.fields.planning import Part, Planner, Reduced
from andor_runtime.fields.potentials import Potentials, Solution, evidence, pass_counts, score_labels, unary_scores
from andor_runtime.fields.propagation import Kept

_ROUNDING = 1e-12
_large = Lock()  # Held while a thread uses more than its share of the memory.


@dataclass(frozen=True)
class Settings:
    """`budget` is the most operations for junction trees. A graph may use its `share` of the `memory` at any time, and
    so many `threads`."""

    method: str
    propagation: BP | ConvexBP
    budget: float
    memory: int
    share: int
    threads: int

    def method_for(self, is_hard: bool) -> str:
        """A cut gives no sums."""
        return "auto" if self.method == "graph_cut" and not is_hard else self.method

    def room_for(self, needed: int) -> AbstractContextManager[object]:
        return _large if needed > self.share else nullcontext()


@dataclass
class Answer:
    """The soft maximum of a graph over the scores at the address `values`."""

    planner: Planner
    values: int
    value: float = -inf
    report: Report = field(default_factory=lambda: Report("dp", True, -inf))
    reduced: Reduced | None = None
    labels: Ints | None = None
    parts: list[tuple[Part, Solution]] = field(default_factory=list)

    def count(self, values: int, counts: int, weight: float) -> None:
        """Adds `weight` times each entry's expected number of uses to the arena at `counts`."""
        if self.labels is not None:
            score_labels(self.planner.graph, self.labels, values, counts, weight)
        elif self.reduced:
            score_labels(self.reduced.settled, self.reduced.states, values, counts, weight)
            for part, solution in self.parts:
                assert solution.counts is not None
                pass_counts(part.regions, solution.counts, values, counts, weight)


def reduce(planner: Planner, values: int, settings: Settings) -> tuple[Reduced | None, Floats | None]:
    """The graph that the scores leave, or None if some node has no value; and its unary scores, if they are at hand."""
    unary = unary_scores(planner.graph, planner.firsts, values)
    states, fixed = evidence(planner.firsts, unary)
    if fixed < 0:
        return None, None
    return (planner.given(states, settings.memory // 4), None) if fixed else (planner.free, unary)


def is_cut_exactly(part: Part, scores: Potentials) -> bool:
    return part.regions.most_values == 2 and part.has_loops and expansion.applies(part.regions, scores)


def _propagate(
    part: Part,
    scores: Potentials,
    options: BP | ConvexBP,
    settings: Settings,
    is_hard: bool,
    is_counted: bool,
    kept: Kept | None,
) -> Solution:
    if (needed := part.schedule.bytes) > min(settings.memory, 8 << 31):
        raise TooLarge(f"BP needs {in_units(needed)} for its messages, and the limit is {in_units(settings.memory)}")
    with settings.room_for(needed):
        return propagation.solve(
            part.regions, scores, part.schedule, options, is_hard, is_counted, kept, settings.threads
        )


def _solutions(
    reduced: Reduced,
    values: int,
    unary: Floats | None,
    settings: Settings,
    is_hard: bool,
    is_counted: bool,
    kept: Kept | None,
) -> Iterator[tuple[Part, Method, Solution]]:
    whole, method = reduced.part, settings.method_for(is_hard)
    if whole is None:
        return
    loaded: dict[Part, Potentials] = {}

    def scores(part: Part) -> Potentials:
        if part not in loaded:
            loaded[part] = Potentials.of(part.regions, values, unary if part is whole else None)
        return loaded[part]

    # A cut that is exact is quicker than any junction tree, and than planning one.
    if is_hard and method == "auto" and whole.regions.most_values == 2 and is_cut_exactly(whole, scores(whole)):
        yield whole, "graph_cut", expansion.solve(whole.regions, scores(whole), whole.arcs)
        return
    split = reduced.split(method, settings.budget, settings.memory)
    if (part := split.eliminated) and (tree := split.tree):
        with settings.room_for(tree.bytes):
            found = junction.solve(part.regions, scores(part), tree, is_hard, is_counted)
        yield part, "junction_tree" if part.has_loops else "dp", found
    if part := split.forest:
        yield part, "dp", _propagate(part, scores(part), BP(), settings, is_hard, is_counted, None)
    if part := split.rest:
        if is_hard and method != "bp" and expansion.applies(part.regions, scores(part)):
            found = expansion.solve(part.regions, scores(part), part.arcs)
            if found.value > -inf or found.bound is None:
                yield part, "graph_cut", found
                return
        elif is_hard and method == "graph_cut":
            raise Error(
                "'graph_cut' was asked for, but that needs factors on two nodes, with scores that are submodular (for"
                " two values) or a negated metric; keep their weights in range with `min` or `max`, or use 'auto'"
            )
        yield part, "bp", _propagate(part, scores(part), settings.propagation, settings, is_hard, is_counted, kept)


def solve(
    planner: Planner, values: int, settings: Settings, is_hard: bool, is_counted: bool, kept: Kept | None = None
) -> Answer:
    """`is_hard` means temperature 0, and otherwise it is 1. The answer can give counts if it is either that or
    `is_counted`."""
    answer, (reduced, unary) = Answer(planner, values), reduce(planner, values, settings)
    if reduced is None or (value := score_labels(reduced.settled, reduced.states, values, 0, 0.0)) == -inf:
        return answer
    bound, methods, labels = value, [METHODS[0]], reduced.states.copy() if is_hard else None
    for part, method, found in _solutions(reduced, values, unary, settings, is_hard, is_counted, kept):
        if found.value == -inf:
            return answer
        value, bound = value + found.value, bound + (found.value if found.bound is None else found.bound)
        answer.parts.append((part, found))
        methods.append(method)
        if labels is not None and found.labels is not None:
            labels[part.nodes] = found.labels
    last = answer.parts[-1][1] if answer.parts else Solution(0)
    is_exact = last.bound is None or (is_hard and bound - value <= _ROUNDING * (1 + abs(value)))
    method = max(methods, key=METHODS.index)
    answer.report = Report(method, is_exact, value if is_exact else bound, last.converged, last.sweeps, last.residual)
    answer.value, answer.reduced, answer.labels = value, reduced, labels
    return answer
