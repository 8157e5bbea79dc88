"""Chooses how each part of a graph is solved, and remembers that for the next query on the same graph."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from math import inf, log10
from threading import Lock

import numpy as np

from andor_runtime.errors import Error, TooLarge, in_units
from andor_runtime.fields.buckets import Tree
from andor_runtime.fields.expansion import Arcs
from andor_runtime.fields.graph import DROPPED, FREE, Graph, Ints, Longs, ends_of
from andor_runtime.fields.ordering import best_order, widest_front
from andor_runtime.fields.regions import Regions
from andor_runtime.fields.schedule import Schedule

FEW_PLANS = 32  # That outlive the batch that they were made for.
_FEW_VALUES = 16  # With more, a forest's tied tables are better served by BP's kernels, which are exact there.
_LEAST_COST_TO_PROVE = 2.0**50  # A forced junction tree is planned up to this, to say what it needs.


class Recent[Value]:
    """Keeps the values that were last asked for, up to a total weight and a number."""

    def __init__(self, weigh: Callable[[Value], int]) -> None:
        self._weigh, self._values, self._total, self._lock = weigh, OrderedDict[Hashable, Value](), 0, Lock()

    def get(self, key: Hashable, make: Callable[[], Value], most: float, count: int) -> Value:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
        value = make()  # Two threads may both make it; that beats having one wait for the other's graph.
        with self._lock:
            if key not in self._values:
                self._values[key], self._total = value, self._total + self._weigh(value)
            while len(self._values) > (1 if self._total > most else count):
                self._total -= self._weigh(self._values.popitem(last=False)[1])
        return value


def weight_of(graph: Graph) -> int:
    """Roughly the bytes of a graph with its plans."""
    return 12_000 + 120 * len(graph.nodes) + 60 * len(graph.sizes)


@dataclass(frozen=True, eq=False)
class Part:
    """Some components of what evidence leaves: `nodes` has their numbers in the whole graph."""

    nodes: Ints
    regions: Regions

    def only(self, chosen: np.ndarray) -> Part:
        if chosen.all():
            return self
        states = np.where(chosen, np.int32(FREE), np.int32(DROPPED))
        return Part(self.nodes[chosen], Regions.of(self.regions.graph.restricted(states, constants=False)))

    @cached_property
    def has_loops(self) -> bool:
        regions = self.regions
        return len(regions.nodes) - len(regions.tables) >= len(self.nodes) or bool(regions.loops.any())

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.of(self.regions)

    @cached_property
    def arcs(self) -> Arcs:
        return Arcs.of(self.regions)

    @cached_property
    def entries(self) -> int:
        """Of all nodes' and regions' tables, were none of them tied."""
        return int(self.regions.firsts[-1] + np.diff(self.regions.table_ends)[self.regions.tables].sum())

    def need(self, cost: float) -> str:
        """What exact inference would take, given the cost of the best order if one was found."""
        if cost < inf:
            return f"a junction tree would have {cost:.3g} entries in all ({in_units(8 * cost)})"
        nodes, bits = widest_front(self.regions)
        size = in_units(8 * 2**bits) if bits < 50 else f"about 10^{round(bits * log10(2) + 1)} bytes"
        return f"the narrowest junction tree found has width {nodes - 1}, and a table of 2^{bits:.0f} entries ({size})"


@dataclass(frozen=True)
class Split:
    """The parts that are solved by elimination, by BP as a forest, and by neither; and why there is that `rest`."""

    eliminated: Part | None = None
    tree: Tree | None = None
    operations: int = 0
    forest: Part | None = None
    rest: Part | None = None
    reason: Callable[[], str] = str


class Reduced:
    """A graph without the nodes that evidence has fixed."""

    def __init__(self, graph: Graph, states: Ints) -> None:
        self.states = states
        free = np.flatnonzero(states == FREE).astype(np.int32)
        self.part = None
        if len(free):
            self.part = Part(free, Regions.of(graph if len(free) == len(states) else graph.restricted(states, False)))
        # The factors that have no node left.
        self.settled = graph.first(0)
        if len(free) < len(states) or not np.diff(graph.ends).all():
            self.settled = graph.restricted(np.where(states == FREE, np.int32(DROPPED), states), constants=True)
        self._splits: dict[tuple[str, float, int], Split] = {}

    def split(self, method: str, budget: float, memory: int) -> Split:
        if (method, budget, memory) not in self._splits:
            self._splits[method, budget, memory] = (
                self._split(self.part, method, budget, memory) if self.part else Split()
            )
        return self._splits[method, budget, memory]

    @staticmethod
    def _split(part: Part, method: str, budget: float, memory: int) -> Split:
        regions, is_forced = part.regions, method == "junction_tree"
        if method in ("bp", "graph_cut"):
            return Split(rest=part, reason=lambda: f"{method!r} was asked for")
        if method == "dp" and part.has_loops:
            raise Error(f"'dp' was asked for, but its graph has {regions.loops.sum()} loops; use 'auto'")
        components, is_tree = regions.walk.components, regions.loops == 0
        is_wide = regions.most_values > _FEW_VALUES and 2 * len(regions.owners) <= len(regions.tables) > 0
        forest = part.only(is_tree[components]) if is_wide and is_tree.any() and not is_forced else None
        if forest and forest.schedule.bytes > memory:
            forest = None
        if forest is part:
            return Split(forest=part)
        budget = memory if is_forced else budget
        ranks, costs = best_order(regions, _LEAST_COST_TO_PROVE if is_forced and len(components) < 2000 else budget)
        cheapest = np.argsort(costs * ~is_tree, kind="stable")
        fits = np.empty(len(costs), bool)
        fits[cheapest] = np.cumsum((costs * ~is_tree)[cheapest]) <= budget
        while True:
            chosen = (fits & ~(is_tree & bool(forest)))[components]
            eliminated = part.only(chosen) if chosen.any() else None
            tree = Tree.of(eliminated.regions, ranks[chosen]) if eliminated else None
            if not tree or tree.bytes <= memory:
                break
            fits[np.argmax(np.where(fits, costs, -1))] = False
        cost, operations = float(costs[~fits].sum()), int(costs[fits & ~(is_tree & bool(forest))].sum())
        if fits.all():
            return Split(eliminated, tree, operations, forest)
        rest = part.only(~fits[components])
        if method != "auto":
            raise TooLarge(f"{rest.need(cost)}, and the limit is {in_units(memory)}; `Inference(memory=…)` sets it")
        limit = f"{budget:.3g} operations" if cost > budget else f"{budget:.3g} operations and {in_units(memory)}"
        return Split(eliminated, tree, operations, forest, rest, lambda: f"{rest.need(cost)}; the budget is {limit}")


class Planner:
    """One graph, and its plans for the evidence that it has met. `turns` is kept for derivations' trees. Up to
    `most_kept` of those plans are."""

    def __init__(self, graph: Graph, turns: Longs | None = None) -> None:
        self.graph, self.firsts, self.turns = graph, ends_of(graph.sizes), turns
        self.most_kept = FEW_PLANS
        self._reduced = Recent[Reduced](lambda it: weight_of(it.part.regions.graph if it.part else it.settled))

    @cached_property
    def free(self) -> Reduced:
        return Reduced(self.graph, np.full(len(self.graph.sizes), FREE, np.int32))

    def given(self, states: Ints, memory: int) -> Reduced:
        return self._reduced.get(states.tobytes(), lambda: Reduced(self.graph, states), memory, self.most_kept)
