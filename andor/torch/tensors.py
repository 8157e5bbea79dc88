"""Takes the tensors out of a batch, and puts their gradients back into their shapes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from andor_runtime.data.arrays import checked
from andor_runtime.data.batch import Batch
from andor_runtime.data.inputs import Column
from andor_runtime.data.ragged import Ragged, Shape
from andor_runtime.data.weights import Floats
from andor_runtime.errors import DataError
from andor_runtime.signature import Signature

type Extents = tuple[tuple[int, ...] | None, ...]  # For each axis, those of the examples; None if it stays whole.


def as_array(value: Any) -> Any:
    """The same, with arrays in place of any tensors."""
    if isinstance(value, torch.Tensor):
        return (value.double() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if type(value) is dict:
        return {name: as_array(part) for name, part in value.items()}
    is_nested = type(value) in (list, tuple) and value and isinstance(value[0], torch.Tensor | dict)
    return list(map(as_array, value)) if is_nested else value


def _holds_tensors(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(it, torch.Tensor) for it in value[:1])


def _is_rectangular(values: Any) -> bool:
    """A batch that may be padded: an array, or a list of its rows."""
    if isinstance(values, list) and all(isinstance(row, np.ndarray) for row in values):
        return len({row.shape for row in values}) == 1
    return isinstance(values, np.ndarray)


def _by_example(batches: Mapping[str, Any], what: str) -> list[dict[str, Any]]:
    if len(counts := {len(values) for values in batches.values()}) > 1:
        raise DataError(f"the entries of {what} have different numbers of examples: {sorted(counts)}")
    return [dict(zip(batches, values, strict=True)) for values in zip(*batches.values(), strict=True)]


def _mask(shape: Shape, extents: Extents) -> NDArray[np.bool_]:
    mask = np.ones(shape, bool)
    for axis, own in enumerate(extents):
        if own is not None:
            inside = np.arange(shape[1 + axis]) < np.array(own)[:, None]
            mask &= inside.reshape(shape[0], *[1] * axis, -1, *[1] * (len(extents) - 1 - axis))
    return mask


@dataclass(frozen=True)
class Source:
    """A tensor that needs a gradient: an input of one `example`, or else of all, where its `mask` holds."""

    tensor: torch.Tensor
    name: str
    example: int | None
    mask: NDArray[np.bool_] | None

    def gradient(self, column: Column, slopes: Floats) -> torch.Tensor:
        shape = self.tensor.shape
        if self.example is not None:
            slopes = slopes[column.starts[self.example] : column.starts[self.example + 1]]
        elif self.mask is not None:
            own, slopes = slopes, np.zeros(shape, np.float32 if self.tensor.dtype == torch.float32 else np.float64)
            slopes[self.mask] = own.reshape(len(own) and -1, *shape[self.mask.ndim :])
        return torch.from_numpy(slopes.reshape(shape)).to(self.tensor)


def _by_size(lengths: Any, signature: Signature) -> dict[str, list[int]]:
    sizes = [size.name for size in signature.sizes if size.source == "shape" and not size.shared]
    if not isinstance(lengths, Mapping) and len(sizes) == 1:
        lengths = {sizes[0]: lengths}
    if not (isinstance(lengths, Mapping) and lengths.keys() <= {*sizes}):
        raise DataError(f"lengths: expected a dict by the names of the sizes that are padded, among {sizes}")
    arrays = {name: checked(as_array(values), "int", "lengths") for name, values in lengths.items()}
    lists = {name: it.tolist() for name, it in arrays.items() if it.ndim == 1}
    if len({it.shape for it in arrays.values()}) > 1 or any(min(lists.get(it, [-1]), default=0) < 0 for it in arrays):
        raise DataError("lengths: expected a number of 0 or more for each example; for a mask, give mask.sum(1)")
    return lists


class Tensors:
    """Brings one batch into the forms that a `Model` takes. `like` is the first of its real tensors. `lengths` has each
    example's value of the sizes that are padded."""

    def __init__(self, signature: Signature, lengths: Any) -> None:
        self.signature, self.sources = signature, list[Source]()
        self.like: torch.Tensor | None = None
        self._inputs = {data.name: data for data in signature.inputs}
        self._lengths = {} if lengths is None else _by_size(lengths, signature)
        self._masks: dict[
            tuple[Shape, Extents], NDArray[np.bool_]
        ] = {}  # Annotations are usually padded as inputs are.

    def _unpadded(self, padded: Any, extents: Extents, name: str) -> tuple[Ragged, NDArray[np.bool_]]:
        """Cuts a batch to each example's extents. Also gives the mask."""
        array, count = np.asarray(padded), len(extents[-1] or ())
        if array.ndim <= len(extents) or len(array) != count:
            raise DataError(
                f"`{name}`: with {count} lengths, expected a padded array of {count} examples, not {array.shape}"
            )
        sides = []
        for own, side in zip_longest(extents, array.shape[1:]):
            if own and max(own) > side:
                raise DataError(f"example {np.argmax(own)}, `{name}`: its length is beyond the shape {array.shape[1:]}")
            sides.append(own or [side] * count)
        if (key := (array.shape[: 1 + len(extents)], extents)) not in self._masks:
            self._masks[key] = _mask(*key)
        return Ragged(array[self._masks[key]].ravel(), list(zip(*sides, strict=True))), self._masks[key]

    def _take(self, value: Any, name: str, example: int | None = None) -> Any:
        """An input of one example, or of them all."""
        data, mask = self._inputs.get(name), None
        if _holds_tensors(value):
            if example is None and not self._lengths:
                return [self._take(it, name, i) for i, it in enumerate(value)]
            value = torch.stack(list(value))
        array = as_array(value)
        if self._lengths and data and data.type != "features":
            padded = [bind for bind in data.binds if bind[1] in self._lengths]
            own = {k: tuple([max(a * it + b, 0) for it in self._lengths[n]]) for k, n, a, b in padded}
            if own:
                array, mask = self._unpadded(array, tuple(map(own.get, range(max(own) + 1))), name)
        if isinstance(value, torch.Tensor) and data and data.type == "real":
            self.like = value if self.like is None and value.is_floating_point() else self.like
            self.sources += [Source(value, name, example, mask)] * value.requires_grad
        return array

    def inputs(self, X: Any) -> Any:
        if isinstance(X, torch.nn.utils.rnn.PackedSequence):
            raise DataError(
                "X is packed; give the tensor and the `lengths` from pad_packed_sequence(X, batch_first=True)"
            )
        if isinstance(X, Mapping):
            return _by_example({name: self._take(value, name) for name, value in X.items()}, "X")
        only = next(iter(self._inputs), "")
        if not (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
            return self._take(X, only)
        if self._lengths:
            raise DataError("with `lengths`, X is one padded array, or a dict of them")
        return [{name: self._take(value, name, i) for name, value in x.items()} for i, x in enumerate(X)]

    def annotations(self, Y: Any, batch: Batch) -> Any:
        outputs = {output.name: k for k, output in enumerate(self.signature.outputs)}

        def take(values: Any, name: str) -> Any:
            if not (self._lengths and name in outputs and _is_rectangular(values)):
                return values
            extents = tuple(zip(*[batch.layouts[kind].shapes[outputs[name]][0] for kind in batch.kinds], strict=True))
            return self._unpadded(values, extents, name)[0] if extents else values

        if isinstance(Y := as_array(Y), Mapping):
            return _by_example({name: take(values, name) for name, values in Y.items()}, "Y")
        return take(Y, next(iter(outputs), ""))
