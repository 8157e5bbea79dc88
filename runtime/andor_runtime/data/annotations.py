"""Reads a batch's annotations into one code for each cell."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.batch import Batch
from andor_runtime.data.bindings import hint
from andor_runtime.data.codec import Partial, Sets, codecs, listed, plain_codec
from andor_runtime.data.features import is_sparse
from andor_runtime.data.inputs import as_batch, length
from andor_runtime.data.ragged import Ragged
from andor_runtime.errors import DataError
from andor_runtime.signature import Signature


def by_output(annotation: Any, signature: Signature) -> list[Any]:
    outputs = signature.outputs
    if len(outputs) == 1:
        only = outputs[0]
        by_name = isinstance(annotation, Mapping) and list(annotation) == [only.name]
        if only.is_set and only.ndim:
            by_name = by_name and isinstance(annotation[only.name], Mapping | None)
        elif isinstance(annotation, Mapping) and not isinstance(annotation, Partial):
            by_name = any(isinstance(key, str) for key in annotation)
        if not by_name:
            return [annotation]
    if annotation is None:
        return [None] * len(outputs)
    names = [output.name for output in outputs]
    if not isinstance(annotation, Mapping):
        raise DataError(f"expected a dict by output name ({', '.join(names) or 'the grammar has none'})")
    for name in annotation:
        if name not in names:
            raise DataError(f"the grammar has no output {name!r}{hint(name, names)}")
    return [annotation.get(name) for name in names]


@dataclass(frozen=True)
class Annotations:
    """A code for each cell of each example, and the sets of values that some codes refer to: see `kernels.frame`."""

    codes: NDArray[np.int32]
    sets: NDArray[np.int32]


def as_annotations(annotations: object, count: int, what: str) -> Any:
    batch = as_batch(annotations, what)
    if length(batch) != count:
        raise DataError(f"there are {count} examples in X, but {length(batch)} annotations in {what}")
    return listed(batch.toarray() if is_sparse(batch) else batch)


def _all_cells(annotations: Sequence[Any], shapes: list[tuple[int, ...]]) -> Iterable[Any] | None:
    """The cells of the whole batch, if it plainly has these shapes."""
    if isinstance(annotations, Ragged):
        return annotations.entries.tolist() if annotations.shapes == shapes else None
    if not shapes[0]:
        return annotations
    if set(map(type, annotations)) <= {list, tuple, np.ndarray} and list(zip(map(len, annotations))) == shapes:
        return chain.from_iterable(map(listed, annotations))
    return None


def _read_plain(annotations: Sequence[Any], batch: Batch) -> Annotations | None:
    if (codec := plain_codec(batch)) is None:
        return None
    shapes, codes = [layout.shapes[0][0] for layout in batch.layouts], codec.codes
    with suppress(KeyError, TypeError):
        if (cells := _all_cells(annotations, list(map(shapes.__getitem__, batch.kinds)))) is not None:
            return Annotations(np.fromiter(map(codes.__getitem__, cells), np.int32), np.zeros(0, np.int32))
    return None


def read_annotations(annotations: Sequence[Any], batch: Batch, lenient: bool = False) -> Annotations:
    """If `lenient`, a value outside its domain is no error: it is one that no prediction matches."""
    if not batch.bindings.signature.outputs and all(it is None for it in annotations):
        return Annotations(np.zeros(0, np.int32), np.zeros(0, np.int32))
    if plain := _read_plain(annotations, batch):
        return plain
    codes, allowed, bindings = list[int](), Sets(lenient), batch.bindings
    by_kind = [codecs(layout, bindings) for layout in batch.layouts]
    for i, (annotation, kind) in enumerate(zip(annotations, batch.kinds, strict=True)):
        try:
            for codec, value in zip(by_kind[kind], by_output(annotation, bindings.signature), strict=True):
                codes += codec.encode(value, allowed)
        except DataError as error:
            raise DataError(f"example {i}, {error}") from None
    return Annotations(np.array(codes, np.int32), np.array(allowed.words, np.int32))
