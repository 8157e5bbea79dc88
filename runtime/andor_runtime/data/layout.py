"""Where each array of a grammar lies, for examples of one size."""

from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from andor_runtime.kernels.frame import OFFSETS, address_of, pitch_for
from andor_runtime.signature import Array, Box, Signature, Sizes, shape_of

ALIGNMENT = 8  # Doubles in a cache line.
_WORK_OF_FIELD = 20  # Times that of filling its tables.
WORKING_ARENAS = 3  # Values, counts and support.


def aligned_zeros(count: int) -> NDArray[np.float64]:
    memory = np.zeros(count + ALIGNMENT)
    skip = -address_of(memory) // 8 % ALIGNMENT
    return memory[skip : skip + count]


def aligned(count: int) -> int:
    return -(-count // ALIGNMENT) * ALIGNMENT


def stored_shape(array: Array, box: Box) -> tuple[int, ...]:
    *leading, last = shape_of(box)
    return (*leading, pitch_for(last) if array.padded else last)


def weight_offsets(signature: Signature, sizes: Sizes) -> tuple[dict[int, int], int]:
    """Where each weight without features starts, by the number of its array, and where the last ends."""
    offsets, end = {}, 0
    for weight in signature.weights:
        if not weight.features:
            array = signature.arrays[weight.array]
            offsets[weight.array] = end
            end += aligned(prod(stored_shape(array, array.box(sizes))))
    return offsets, end


class Needs(NamedTuple):
    """In all, in each arena of tables, and in each arena of outputs."""

    bytes: int = 0
    doubles: int = 0
    entries: int = 0


class Layout:
    """`doubles` is the length of a working arena. Outputs have `cells` cells, and `entries` values of cells.
    If it `is_pruned`, charts are lists that lie elsewhere, and their entries are numbered from `doubles` to `stop`."""

    def __init__(self, signature: Signature, sizes: Sizes, is_pruned: bool = False) -> None:
        self.signature, self.sizes, self.is_pruned = signature, sizes, is_pruned
        self.plan = signature.pruned if is_pruned and signature.pruned else signature
        self.boxes = [array.box(sizes) for array in signature.arrays]
        self.offsets = weight_offsets(signature, sizes)[0]
        self.doubles = self.cells = self.entries = 0
        # Shared tables come first, so that they keep their places from one example to the next.
        for number, array in sorted(enumerate(signature.arrays), key=lambda pair: not pair[1].shared):
            if array.role == "table" and array.only in (None, "pruned" if is_pruned else "exact"):
                self.offsets[number] = self.doubles
                self.doubles += self._length(number)
        self.stop = self.doubles
        if is_pruned:
            self._place_lists()
        self.shapes: list[tuple[tuple[int, ...], tuple[int, ...]]] = []  # Of each output's cells and values.
        truths = [number for number, array in enumerate(signature.arrays) if array.role == "truth"]
        for output, truth in zip(signature.outputs, truths, strict=True):
            shape = shape_of(self.boxes[output.array])
            self.shapes.append((shape[: output.ndim], shape[output.ndim :]))
            self.offsets[output.array], self.offsets[truth] = self.entries, self.cells
            self.cells += prod(shape[: output.ndim])
            self.entries += prod(shape)
        self.operations = sum(rule.operations(sizes) for rule in signature.rules)
        self.work = float(self.operations + 4 * self.doubles) * (_WORK_OF_FIELD if signature.field else 1)
        self.bytes = 8 * (WORKING_ARENAS * self.doubles + 2 * self.entries)
        self.needs = Needs(self.bytes, self.doubles, self.entries)
        self.walked: Any = None  # Its tables as walks see them, once one needs that.
        self.codecs: list[Any] = []  # Of the outputs, once an annotation or a prediction needs them.

    def _length(self, number: int) -> int:
        return aligned(prod(stored_shape(self.signature.arrays[number], self.boxes[number])))

    def _place_lists(self) -> None:
        blocks, charts = (
            [number for number, array in enumerate(self.signature.arrays) if array.role == role]
            for role in ("block", "listed")
        )
        self.offsets |= dict.fromkeys(blocks, self.doubles)
        self.stop = self.doubles = self.doubles + max(map(self._length, blocks))
        for number in charts:
            self.offsets[number] = self.stop
            self.stop += self._length(number)

    @cached_property
    def pruned(self) -> Layout:
        return Layout(self.signature, self.sizes, is_pruned=True)

    @cached_property
    def _words(self) -> NDArray[np.int64]:
        """The layout as kernels read it: see `kernels.frame`."""
        signature, count = self.signature, len(self.boxes)
        words = [len(signature.outputs), OFFSETS + count, OFFSETS + count + len(signature.sizes)]
        words += [self.offsets.get(number, 0) for number in range(count)]
        words += [self.sizes[size.name] for size in signature.sizes]
        for output, shapes in zip(signature.outputs, self.shapes, strict=True):
            words += [*map(prod, shapes), output.is_set]
        return np.array(words, np.int64)

    @cached_property
    def address(self) -> int:
        return address_of(self._words)
