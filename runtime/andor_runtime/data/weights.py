"""Keeps a model's weights in one flat array, laid out as kernels read them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.bindings import Bindings, Members
from andor_runtime.data.layout import aligned, aligned_zeros, stored_shape, weight_offsets
from andor_runtime.errors import TooLarge
from andor_runtime.kernels.frame import WIDEST, address_of
from andor_runtime.signature import Weight, shape_of

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
_LANES_PER_ENTRY = 4  # A whole row is quicker than single entries if it is at most this much longer.
_MOST_SINGLE = 11  # Entries of one feature. Each takes memory wherever the feature occurs.


@dataclass(frozen=True)
class Block:
    """A weight's values: an array, with the vocabulary as its last axis if it has features. Or, where some
    entries are unseen, the values of the others, whose flat positions in that array are `seen`, in order."""

    shape: tuple[int, ...]
    values: Floats
    seen: Indices | None = None

    def dense(self, background: float) -> Floats:
        if self.seen is None:
            return self.values
        array = np.full(self.shape, background)
        array.flat[self.seen] = self.values
        return array


def background(weight: Weight) -> float:
    return -inf if weight.unseen == "forbid" else 0.0


def axes_of(weight: Weight, bindings: Bindings) -> list[Members]:
    """What the positions along each axis stand for. Raises `KeyError` for a size that is not known."""
    stored = bindings.signature.arrays[weight.array].box(bindings.sizes)
    box = [stored[weight.order.index(k)] for k in range(len(weight.order))]
    return bindings.axes(box, weight.domains) + ([bindings.members_of(weight.features)] if weight.features else [])


def initial_value(weight: Weight) -> float:
    return min(max(weight.init, weight.min), weight.max)


def _check_count(weight: Weight, count: int) -> None:
    if count >= 2**31:
        raise TooLarge(f"weight `{weight.name}` takes the model to {count:,} weights, and the limit is {2**31:,}")


def initial(weight: Weight, bindings: Bindings) -> Block:
    shape = tuple(map(len, axes_of(weight, bindings)))
    _check_count(weight, prod(shape))
    return Block(shape, np.full(shape, initial_value(weight)))


class _Region:
    """Where one weight's entries lie in the flat array."""

    def __init__(self, weight: Weight, block: Block, bindings: Bindings, start: int) -> None:
        array = bindings.signature.arrays[weight.array]
        box = array.box(bindings.sizes)
        stored = stored_shape(array, box)
        self.weight, self.shape, self.seen, self.start = weight, block.shape, block.seen, start
        self.row_length, self.row_shape = prod(stored), shape_of(box)
        self.strides = [prod(stored[weight.order.index(k) + 1 :]) for k in range(len(weight.order))]
        self.strides += [self.row_length] * bool(weight.features)
        rows = block.shape[-1] if weight.features else 1
        lengths, order = np.full(rows, self.row_length), np.arange(rows)
        self.is_packed = bool(weight.features) and block.seen is not None and weight.unseen == "zero"
        if block.seen is not None and self.is_packed:
            counts = np.bincount(block.seen % max(rows, 1), minlength=rows)
            is_whole = counts >= min(max(self.row_length, 1) / _LANES_PER_ENTRY, _MOST_SINGLE + 1)
            is_whole |= (counts > 0) & (self.row_length > 2**16)  # A single entry's column has 16 bits.
            # Whole rows come first, where they are aligned; and the busiest are together, where they stay in cache.
            lengths, order = np.where(is_whole, self.row_length, counts), np.argsort(-counts, kind="stable")
        self.stop = start + int(lengths.sum())
        _check_count(weight, self.stop)
        # Each feature's first slot and number of slots; and none for the id -1.
        self.runs = np.zeros((rows + 1, 2), np.int32)
        self.runs[order, 0], self.runs[:-1, 1] = start + np.cumsum(lengths[order]) - lengths[order], lengths

    def positions(self) -> tuple[Indices, Indices]:
        """The slot of each entry, in the order of the block's values, and its column if there are features."""
        flat = np.arange(prod(self.shape)) if self.seen is None else self.seen
        offsets = np.zeros(len(flat), np.intp)
        for extent, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            flat, index = np.divmod(flat, max(extent, 1))
            offsets += index * stride
        if not self.is_packed:
            return self.start + offsets, offsets % max(self.row_length, 1)
        features, columns = np.divmod(offsets, max(self.row_length, 1))
        order = np.argsort(features, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order)) - np.searchsorted(features[order], features[order])
        first, length = self.runs[features].T
        return first + np.where(length == self.row_length, columns, rank), columns

    def view(self, flat: Floats) -> Floats:
        strides = [8 * stride for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat[self.start :], self.shape, strides)


class WeightStore:
    """`values` is the flat array. Weights that `blocks` lacks start at their `init`."""

    def __init__(self, bindings: Bindings, blocks: Mapping[str, Block]) -> None:
        signature = bindings.signature
        self.bindings = bindings
        blocks = {w.name: blocks.get(w.name) or initial(w, bindings) for w in signature.weights}
        offsets, end = weight_offsets(signature, bindings.sizes)
        self._regions: dict[str, _Region] = {}
        for weight in signature.weights:
            region = _Region(weight, blocks[weight.name], bindings, offsets.get(weight.array, end))
            self._regions[weight.name], end = region, aligned(region.stop) if weight.features else end
        self.values = aligned_zeros(end + WIDEST)
        self.columns = np.zeros(len(self.values) if bindings.vocabularies else 0, np.uint16)  # Of single entries.
        self._slots: dict[str, Indices] = {}
        for name, region in self._regions.items():
            if region.seen is None:
                region.view(self.values)[...] = blocks[name].values
                continue
            if not region.is_packed:
                region.view(self.values)[...] = background(region.weight)
            self._slots[name], columns = region.positions()
            self.values[self._slots[name]] = blocks[name].values
            if region.is_packed:
                self.columns[self._slots[name]] = columns
        self.marks: dict[str, NDArray[np.uint8]] = {}

    def slots(self, name: str) -> Indices:
        """Where a weight's entries are, in the order of its block's values."""
        if name not in self._slots:
            self._slots[name] = self._regions[name].positions()[0]
        return self._slots[name]

    def occupancy(self, name: str) -> tuple[int, int]:
        """How many entries a weight without features has, and how many of them are above -inf."""
        entries = self._regions[name].view(self.values)
        return entries.size, int(np.count_nonzero(entries > -inf))

    def runs(self, name: str) -> tuple[NDArray[np.int32], int]:
        """Each feature's first slot and number of slots, and the length of a whole row."""
        return self._regions[name].runs, self._regions[name].row_length

    def block(self, name: str, flat: Floats | None = None) -> Block:
        """A weight's share of the values, or of an array that is laid out like them. An array is a view."""
        region, flat = self._regions[name], self.values if flat is None else flat
        return Block(region.shape, region.view(flat) if region.seen is None else flat[self.slots(name)], region.seen)

    def blocks(self) -> dict[str, Block]:
        return {name: self.block(name) for name in self._regions}

    def start_marking(self) -> None:
        """Gives each weight with features and `unseen` a bit for each entry, for the `usage` kernel to set."""
        for name, region in self._regions.items():
            if region.weight.features and region.weight.unseen:
                self.marks[name] = np.zeros(aligned(region.shape[-1] * region.row_length // 8 + 1), np.uint8)

    def marked(self, name: str) -> Indices:
        """The flat positions of the entries whose bits are set."""
        region, marks = self._regions[name], self.marks[name]
        used = np.flatnonzero(marks)
        byte, bit = np.nonzero(np.unpackbits(marks[used, None], axis=1, bitorder="little"))
        features, columns = np.divmod(used[byte] * 8 + bit, max(region.row_length, 1))
        extent = region.row_shape[-1]
        pitch = region.row_length // max(1, prod(region.row_shape[:-1]))
        rows, column = np.divmod(columns, max(pitch, 1))
        positions: Indices = (rows * extent + column) * region.shape[-1] + features
        return np.sort(positions)

    @cached_property
    def directory(self) -> NDArray[Any]:
        """What `frame.constants` points to: each constant's address, by its array's number."""
        directory = np.zeros(len(self.bindings.signature.arrays), np.int64)
        for constant in self.bindings.signature.constants:
            directory[constant.array] = address_of(self.bindings.constants[constant.name])
        return directory


def carry_over(block: Block, old: list[Members], new: list[Members], weight: Weight) -> Block:
    """A block for other members along its axes. Members that are new start as they would in a new model."""
    moves = []
    for before, after in zip(old, new, strict=True):
        positions = {} if before is after else {member: i for i, member in enumerate(after)}
        move = np.arange(len(before)) if before is after else np.array([positions.get(m, -1) for m in before], np.intp)
        moves.append(move)
    shape = tuple(map(len, new))
    if block.seen is None:
        values = np.full(shape, initial_value(weight))
        kept = [np.flatnonzero(move >= 0) for move in moves]
        values[np.ix_(*(move[k] for move, k in zip(moves, kept, strict=True)))] = block.values[np.ix_(*kept)]
        return Block(shape, values)
    if not shape:
        return block
    at = np.array([move[k] for move, k in zip(moves, np.unravel_index(block.seen, block.shape), strict=True)])
    stays = (at >= 0).all(axis=0)
    return sparse_block(shape, np.ravel_multi_index(tuple(at[:, stays]), shape), block.values[stays])


def sparse_block(shape: tuple[int, ...], seen: Indices, values: Floats) -> Block:
    order = np.argsort(seen)
    return Block(shape, values[order], seen[order])
