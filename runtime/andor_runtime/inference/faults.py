"""Errors that only inference can find: a fault in a derivation, and a cell that is set twice."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from andor_runtime.data.batch import Batch
from andor_runtime.data.weights import Floats
from andor_runtime.errors import DataError, Diagnostic, GrammarError, Place
from andor_runtime.inference.pipeline import Query
from andor_runtime.kernels.frame import ANY_FAULT
from andor_runtime.signature import Signature
from andor_runtime.threads import Shard


def fault(batch: Batch, i: int, number: int) -> DataError:
    message, sizes = batch.bindings.signature.faults[number], batch.layout(i).sizes
    named = [
        f"{name} = {sizes[name]}" for name in sizes if re.search(rf"`[^`]*\.\.[^`]*\b{re.escape(name)}\b", message)
    ]
    return DataError(f"example {i}: {message}" + f" ({', '.join(named)})" * bool(named))


def set_twice(signature: Signature, i: int) -> GrammarError:
    diagnostics = [
        Diagnostic(
            place=Place.model_validate(dict(zip(Place.model_fields, output.place, strict=True))),
            message=f"a derivation of example {i} sets a cell of an output twice; `{output.name}` is set by rules",
            suggestion="let each derivation reach at most one `set` for a cell",
        )
        for output in signature.outputs
        if output.is_set
    ]
    return GrammarError(diagnostics, signature.sources)


def raise_first_fault(batch: Batch, suspects: Shard, run: Callable[[Query, Shard], Floats]) -> None:
    """Of those that lie in a derivation that is otherwise possible."""
    search = Query(0, blame=ANY_FAULT)
    faulty = np.flatnonzero(run(search, suspects) > 0)[:1]
    for i in faulty:
        for number in range(len(batch.bindings.signature.faults)):
            if run(replace(search, blame=number), faulty)[i] > 0:
                raise fault(batch, i, number)
        raise DataError(f"example {i}: the sum of the scores overflows")
