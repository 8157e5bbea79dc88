"""Finds whole derivations in one example's filled charts: the best few, in order, or some at random."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import accumulate, count
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.layout import Layout, stored_shape
from andor_runtime.kernels.forest import FOUND, NO_ROOM, NODES, STATE, WORDS, Forest, Longs, Tables, next_best, walk
from andor_runtime.kernels.frame import UNSET_CODE, address_of
from andor_runtime.signature import Walked

_FIRST_ROOM = 256
_GROWING = ("offered", "slots", "firsts", "ends", "ordinals", "regrets", "gaps", "words", "stack", "found")


class SetTwice(Exception):
    """A derivation sets a cell twice."""


class Root(NamedTuple):
    """A way to start: its score or soft maximum, the slots of the entries that it uses, and for a field its nodes'
    values and its factors' counters."""

    score: float
    slots: Longs
    labels: NDArray[np.int32] | None = None
    counters: Longs | None = None


@dataclass(frozen=True)
class Walk:
    """One derivation. It is the `root` node's, but for the `turns`: pairs of a position and the node to take there."""

    score: float
    codes: NDArray[np.int32]
    walker: Walker
    root: int
    turns: tuple[int, ...]
    labels: NDArray[np.int32] | None
    counters: Longs | None


def walked_tables(layout: Layout) -> tuple[Tables, list[Walked]]:
    if layout.walked is None:
        signature, listed = layout.signature, layout.plan.walked
        shapes = {it.array: stored_shape(signature.arrays[it.array], layout.boxes[it.array]) for it in listed}
        own = sorted((it for it in listed if prod(shapes[it.array])), key=lambda it: layout.offsets[it.array])
        columns = (
            [*(layout.offsets[it.array] for it in own), layout.stop],
            [*(layout.offsets[it.array] + prod(shapes[it.array]) for it in own), layout.stop],
            [it.array for it in own],
            [0, *accumulate(len(it.clauses) for it in own)],
            [len(clause.variables) for it in own for clause in it.clauses],
            [0, *accumulate(len(it.axes) for it in own)],
            [layout.boxes[it.array][k][0] for it in own for k in range(len(it.axes))],
            [prod(shapes[it.array][k + 1 :]) for it in own for k in range(len(it.axes))],
            [*(layout.offsets[output.array] for output in signature.outputs), layout.entries],
            [0, *accumulate(prod(cells) for cells, _ in layout.shapes)],
            [prod(values) for _, values in layout.shapes],
        )
        layout.walked = Tables(*(np.array(column, np.int64) for column in columns)), own
    found: tuple[Tables, list[Walked]] = layout.walked
    return found


class Walker:
    """`frames` has a copy of the frame whose charts are filled, and `steps` the addresses of the `terms` kernel."""

    def __init__(self, layout: Layout, frames: NDArray[Any], steps: Sequence[int], is_random: bool) -> None:
        self.layout, self._frames, self._is_random = layout, frames, is_random
        room = _FIRST_ROOM + 3 * layout.cells
        self._arrays: dict[str, Any] = {
            "tables": walked_tables(layout)[0],
            "steps": np.array(steps, np.int64),
            "indices": np.zeros(64, np.int64),
            "best_nodes": np.zeros(1 if is_random else layout.doubles, np.int32),
            "tally": np.zeros(4, np.int64),
        }
        for name in _GROWING:
            length = room * (4 if name == "words" else 2 if name == "found" else 1) + (name == "ends")
            self._arrays[name] = np.zeros(length, float if name in ("offered", "regrets", "gaps") else np.int64)
        self._build()

    def _build(self) -> None:
        self.forest = it = Forest(**{field.name: self._arrays[field.name] for field in fields(Forest)})
        self._frames["indices"], self._frames["credits"] = address_of(it.indices), address_of(it.offered)
        self._frames["most_offers"] = len(it.offered)

    def _grow(self) -> None:
        for name in _GROWING:
            old = self._arrays[name]
            self._arrays[name] = np.zeros(2 * len(old) - (name == "ends"), old.dtype)
            self._arrays[name][: len(old)] = old
        self._build()

    def _with_room(self, attempt: Callable[[], int]) -> int:
        while (result := attempt()) == NO_ROOM:
            self._grow()
        if result < 0:
            raise SetTwice
        return result

    def _root(self, slots: Longs) -> int:
        tables = self.forest.tables
        table = np.searchsorted(tables.starts, slots, "right") - 1
        slots = slots[(table >= 0) & (slots < tables.stops[table])]
        node, start = self.forest.tally[[NODES, WORDS]].tolist()
        while node == len(self.forest.slots) or start + len(slots) > len(self.forest.words):
            self._grow()
        it, end = self.forest, start + len(slots)
        it.words[start:end], it.tally[[NODES, WORDS]] = -1 - slots, (node + 1, end)
        it.slots[node], it.firsts[node], it.ends[node + 1], it.regrets[node], it.gaps[node] = -1, start, end, 0, inf
        return int(node)

    def _walk(self, root: Root, node: int, turns: tuple[int, ...], most_gap: float) -> Walk:
        codes, regret, pairs = np.empty(self.layout.cells, np.int32), np.zeros(1), np.array(turns, np.int64)

        def attempt() -> int:
            codes.fill(UNSET_CODE)
            return walk(self.forest, self._frames, node, pairs, most_gap, self._is_random, codes, regret)

        self._with_room(attempt)
        return Walk(root.score + float(regret[0]), codes, self, node, turns, root.labels, root.counters)

    def samples(self, roots: Sequence[Root], seed: int) -> Iterator[Walk]:
        """One for each root."""
        self.forest.tally[STATE] = seed
        return (self._walk(root, self._root(root.slots), (), 0.0) for root in roots)

    def best(self, roots: Sequence[Root], wanted: int) -> Iterator[Walk]:
        """Each derivation but a root's best has one parent: the same, with the term before at its last turn. So it is
        enough to queue, for each that is found, the next term at its last turn, and a new turn at each later node."""
        serials = count()
        # The negated score, a serial number, the root and its node, the turns, and a last turn that is yet to be taken.
        queue: list[Any] = [(-root.score, next(serials), root, -1, (), ()) for root in roots]
        for left in range(wanted - 1, -1, -1):
            if not queue:
                return
            cost, _, root, node, turns, last = heapq.heappop(queue)
            node = self._root(root.slots) if node < 0 else node
            if last:
                taken = self._with_room(lambda at=last[1]: next_best(self.forest, self._frames, at))  # type: ignore[misc]
                if (gap := self.forest.gaps[taken]) < inf:
                    heapq.heappush(queue, (cost + gap, next(serials), root, node, turns, (last[0], taken)))
                turns = (*turns, last[0], taken)
            if len(queue) >= left and (left < 64 or len(queue) >= 2 * left):
                queue = heapq.nsmallest(left, queue)
                worst = queue[-1][0] if queue else -inf
            else:
                worst = inf
            yield self._walk(root, node, turns, float(worst - cost))
            found = self.forest.found[: 2 * self.forest.tally[FOUND]].reshape(-1, 2)
            gaps = self.forest.gaps[found[:, 1]]
            least = np.argpartition(gaps, left)[:left] if len(gaps) > left else slice(None)
            for gap, turn in zip(gaps[least].tolist(), found[least].tolist(), strict=True):
                heapq.heappush(queue, (cost + gap, next(serials), root, node, turns, turn))

    def finish(self) -> None:
        """Frees all that trees do not need."""
        nodes, words = self.forest.tally[[NODES, WORDS]].tolist()
        self.slots, self.firsts, self.ends = (self._arrays[name][: nodes + 1] for name in ("slots", "firsts", "ends"))
        self.words = self._arrays["words"][:words]
        del self.forest, self._arrays
