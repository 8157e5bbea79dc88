"""Examples that remember where in a file they came from."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from andor_runtime.errors import DataError, Error
from andor_runtime.signature import Signature

_VALIDATION = "validation: "


@dataclass(frozen=True)
class Dataset:
    """`X` and `Y` are as `Model` takes them. Example `i` starts on line `lines[i]` of the file `name`."""

    name: str
    lines: Sequence[int]
    X: Sequence[Any]
    Y: Sequence[Any]

    def place(self, example: int) -> str:
        return f"{self.name}:{self.lines[example]}"

    def insist_on_examples(self) -> None:
        if not self.lines:
            raise DataError(f"{self.name}: there are no examples")

    @contextmanager
    def locating(self, validation: "Dataset | None" = None) -> Iterator[None]:
        """Turns an error about "example N" into a `DataError` that names the file and the line. An error
        of a fit may be about its `validation` data instead."""
        try:
            yield
        except Error as error:
            if validation is not None and str(error).startswith(_VALIDATION):
                with validation.locating():
                    raise DataError(str(error).removeprefix(_VALIDATION)) from error
            found = re.search(r"(?<!['\"])\bexample (\d+)\b", str(error))
            if not found or int(found[1]) >= len(self.lines):
                raise
            message = str(error).replace(found[0], "this example", 1)
            raise DataError(f"{self.place(int(found[1]))}: {re.sub('^this example[,:] ', '', message)}") from error


def by_output(signature: Signature, outputs: Any) -> dict[str, Any]:
    """A prediction or an annotation as a dict by name, even where the grammar has one output and it is bare."""
    if len(signature.outputs) == 1:
        return {signature.outputs[0].name: outputs}
    return {output.name: (outputs or {}).get(output.name) for output in signature.outputs}
