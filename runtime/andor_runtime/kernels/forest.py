"""Walks derivations through filled charts, with the grammar's `terms` kernel.

A *node* is an entry with one of its terms chosen. Its words are its clause, its variables and its children or, for a
leaf, a cell and a code for each output that it sets. A child is a node's number, or until it is first reached, -1 less
its entry's slot. An entry's best node is made once, so later derivations are walked without the kernel.
"""

from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.kernels.jit import entry, helper
from andor_runtime.kernels.primitives import exponential, invoke, maximum
from andor_runtime.kernels.primitives import slot as place
from andor_runtime.kernels.structs import Struct

type Longs = NDArray[np.int64]
type Floats = NDArray[np.float64]

NO_ROOM, SET_TWICE = -1, -2
NODES, WORDS, FOUND, STATE = range(4)  # The tally: how many of the first three there are, and the random generator.


class Tables(Struct):
    """The walked tables of one example, in the order of their slots; then one entry more."""

    starts: Longs
    stops: Longs
    numbers: Longs
    clause_ends: Longs  # A leaf has no clauses.
    variable_counts: Longs  # Of each clause.
    axis_ends: Longs
    axis_starts: Longs
    axis_strides: Longs
    output_starts: Longs  # Of each output's entries,
    output_cells: Longs  # its first cell,
    output_values: Longs  # and its number of values.


class Forest(Struct):
    tables: Tables
    steps: Longs
    indices: Longs
    offered: Floats
    best_nodes: NDArray[np.int32]  # By slot: 1 more than the number of its best node, if that has been made.
    slots: Longs  # Of each node. A root has -1.
    firsts: Longs  # Where its children start among the words; -1 for a leaf.
    ends: Longs
    ordinals: Longs  # Of its term.
    regrets: Floats  # Its term, less its entry's value.
    gaps: Floats  # How much lower the entry's next best term is.
    words: Longs
    stack: Longs
    found: Longs  # Pairs of a position in a walk and the node there, where another term could be taken.
    tally: Longs


@helper
def table_of(tables: Tables, slot: int) -> int:
    low, high = 0, len(tables.starts) - 1
    while high - low > 1:
        low, high = ((low + high) // 2, high) if tables.starts[(low + high) // 2] <= slot else (low, (low + high) // 2)
    return low


@helper
def _ask(it: Forest, frame: Any, picked: int) -> None:
    frame.picked, frame.offers, frame.listed = picked, 0, 0
    for k in range(len(it.steps)):
        invoke(it.steps[k], frame)


@helper
def _uniform(it: Forest) -> float:
    """Steele, Lea and Flood's SplitMix64."""
    it.tally[STATE] += -0x61C8864680B583EB
    bits = np.uint64(it.tally[STATE])
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


@helper
def _pick(it: Forest, node: int, count: int, value: float, after: int, is_random: bool) -> int:
    """Draws one of the terms on offer; or takes the best that ranks below the term `after`, if that is not -1."""
    offered, choice, best, second = it.offered, 0, -inf, -inf
    if is_random:
        left = _uniform(it)
        for k in range(count):
            share = exponential(offered[k] - value)
            choice, left = k if share > 0 and left >= 0 else choice, left - share
            if left < 0:
                break
        it.regrets[node], it.gaps[node] = offered[choice] - value, inf
        return choice
    top, limit = -inf, offered[after] if after >= 0 else inf
    for k in range(count):
        top = maximum(top, offered[k])
        if offered[k] < limit or (offered[k] == limit and k > after):
            choice, best, second = (
                (k, offered[k], best) if offered[k] > best else (choice, best, maximum(second, offered[k]))
            )
    it.regrets[node], it.gaps[node] = best - top, best - second
    return choice


@helper
def _make(it: Forest, frame: Any, slot: int, after: int, is_random: bool) -> int:
    """A new node for an entry, or `NO_ROOM`."""
    tables, node, start, words = it.tables, it.tally[NODES], it.tally[WORDS], it.words
    if node == len(it.slots) or start == len(words):
        return NO_ROOM
    table = table_of(tables, slot)
    rest, clauses = slot - tables.starts[table], tables.clause_ends[table]
    for k in range(tables.axis_ends[table], tables.axis_ends[table + 1]):
        index = rest // tables.axis_strides[k]
        it.indices[k - tables.axis_ends[table]], rest = (
            tables.axis_starts[k] + index,
            rest - index * tables.axis_strides[k],
        )
    is_leaf, choice = clauses == tables.clause_ends[table + 1], 0
    frame.asked, frame.slots, frame.room = tables.numbers[table], place(words, (start,)), (len(words) - start) // 2
    it.regrets[node], it.gaps[node] = 0.0, inf
    _ask(it, frame, 0)
    if not is_leaf:
        if frame.offers > len(it.offered):
            return NO_ROOM
        choice = _pick(it, node, frame.offers, frame.total, after, is_random)
        if choice:
            _ask(it, frame, choice)
    count = frame.listed
    if count > frame.room:
        return NO_ROOM
    first = -1 if is_leaf else start + 1 + tables.variable_counts[clauses + words[start]]
    for k in range(count - 1 if is_leaf else -1, -1, -1):
        at, output = (words[start + k] - frame.terms) >> 3, 0
        while tables.output_starts[output + 1] <= at:
            output += 1
        cell, code = divmod(at - tables.output_starts[output], tables.output_values[output])
        words[start + 2 * k], words[start + 2 * k + 1] = tables.output_cells[output] + cell, code
    for k in range(first, first if is_leaf else start + count):
        words[k] = -1 - ((words[k] - frame.values) >> 3)
    it.slots[node], it.firsts[node], it.ordinals[node] = slot, first, choice
    it.ends[node + 1] = it.tally[WORDS] = start + count * (1 + is_leaf)
    it.tally[NODES] += 1
    return int(node)


@entry
def next_best(it: Forest, frames: Any, node: int) -> int:
    """A node for the same entry, with its next best term."""
    return _make(it, frames[0], it.slots[node], it.ordinals[node], False)


@entry
def walk(
    it: Forest, frames: Any, root: int, turns: Any, most_gap: float, is_random: bool, codes: Any, regret: Any
) -> int:
    """Goes through a derivation in preorder, and writes its outputs and its nodes' total regret. `turns` has pairs of
    a position and the node to take there. After the last, it finds gaps below `most_gap`."""
    words, stack, depth, position, turn, total = it.words, it.stack, 0, 0, 0, 0.0
    it.tally[FOUND], node = 0, root
    while True:
        if turn < len(turns) and turns[turn] == position:
            node, turn = turns[turn + 1], turn + 2
        elif turn == len(turns) and it.gaps[node] < most_gap:
            at = 2 * it.tally[FOUND]
            if at == len(it.found):
                return NO_ROOM
            it.found[at], it.found[at + 1], it.tally[FOUND] = position, node, it.tally[FOUND] + 1
        total, position = total + it.regrets[node], position + 1
        if it.firsts[node] < 0:
            for k in range(it.ends[node], it.ends[node + 1], 2):
                if codes[words[k]] >= 0:
                    return SET_TWICE
                codes[words[k]] = words[k + 1]
        elif depth + it.ends[node + 1] - it.firsts[node] > len(stack):
            return NO_ROOM
        else:
            for k in range(it.ends[node + 1] - 1, it.firsts[node] - 1, -1):
                stack[depth], depth = k, depth + 1
        if not depth:
            regret[0] = total
            return 0
        depth -= 1
        node = words[stack[depth]]
        if node < 0:
            slot = -1 - node
            is_noted = not is_random and slot < len(it.best_nodes)  # The entries of lists have no memory here.
            node = it.best_nodes[slot] - 1 if is_noted else -1
            if node < 0:
                node = _make(it, frames[0], slot, -1, is_random)
                if node < 0:
                    return NO_ROOM
                if is_noted:
                    it.best_nodes[slot] = node + 1
            words[stack[depth]] = node
