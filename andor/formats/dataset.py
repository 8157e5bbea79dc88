"""Examples that remember where in a file they came from, and that write predictions in that file's format."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from andor.formats.settings import Settings
from andor.formats.text import Source, writing
from andor_runtime.errors import EXAMPLE, DataError, Error
from andor_runtime.model import Model
from andor_runtime.signature import Signature
from andor_runtime.training import Unreachable

SCORE = "score"
type Decision = Literal["auto", "best", "risk"]
_VALIDATION = "validation: "


@dataclass(frozen=True)
class Results:
    """What is to be written for each example. To rank, the predictions are ranks, and there are `scores`."""

    predictions: Sequence[Any]
    scores: Sequence[float] | None
    with_inputs: bool


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Dataset(ABC):
    """`X`, `Y`, `groups` and `sample_weight` are as `Model.fit` takes them. Example `i` starts on line `lines[i]`
    of the file `name`."""

    name: str
    lines: Sequence[int]
    X: Any
    Y: Sequence[Any]
    groups: Sequence[Any] | None = None
    sample_weight: Sequence[float] | None = None
    settings: Settings

    def __len__(self) -> int:
        return len(self.lines)

    def __repr__(self) -> str:
        return f"<{len(self):,} examples from {self.name}>"

    def place(self, example: int) -> str:
        return f"{self.name}:{self.lines[example]}"

    def remarks(self) -> list[str]:
        """What someone who trains on it should know of how it was read."""
        return []

    @property
    def unreachable(self) -> Unreachable:
        """What suits its annotations that no derivation agrees with."""
        return "error"

    def insist_on_examples(self) -> None:
        if not len(self):
            raise DataError(f"{self.name}: there are no examples")

    @contextmanager
    def locating(self, validation: Dataset | None = None, first: int = 0) -> Iterator[None]:
        """Turns an error about "example N" into a `DataError` that names the file and the line. An error
        of a fit may be about its `validation` data instead. `first` is the example that it calls 0."""
        try:
            yield
        except Error as error:
            if validation is not None and str(error).startswith(_VALIDATION):
                with validation.locating():
                    raise DataError(str(error).removeprefix(_VALIDATION)) from error
            found = EXAMPLE.search(str(error))
            if not found or first + int(found[1]) >= len(self):
                raise
            message = str(error).replace(found[0], "this example", 1)
            place = self.place(first + int(found[1]))
            raise DataError(f"{place}: {re.sub('^this example[,:] ', '', message)}") from error

    def predict(self, model: Model, given: bool = False, decision: Decision = "auto") -> list[Any]:
        """As `model.predict`, with errors that name a line. If `given`, it keeps to the file's annotations."""
        with self.locating():
            return model.predict(self.X, self.Y if given else None, decision)

    def scores(self, model: Model) -> list[float]:
        """What a model that ranks orders the examples by."""
        temperature = model.ranks.temperature if model.ranks else None
        with self.locating():
            return list(model.log_partition(self.X, None, temperature).tolist())

    @abstractmethod
    def _written(self, results: Results) -> str | bytes: ...

    def encoded(self, predictions: Sequence[Any], scores: Any = None, with_inputs: bool = False) -> bytes:
        """The predictions in the file's format. Text is UTF-8."""
        if len(predictions) != len(self) or (scores is not None and len(scores) != len(self)):
            raise DataError(f"{self.name} has {len(self)} examples, and needs a result for each")
        written = self._written(Results(predictions, None if scores is None else list(map(float, scores)), with_inputs))
        return written if isinstance(written, bytes) else written.encode(errors="backslashreplace")

    def write(self, path: Source, predictions: Sequence[Any], scores: Any = None, with_inputs: bool = False) -> None:
        with writing(path) as file:
            file.write(self.encoded(predictions, scores, with_inputs))


def by_output(signature: Signature, outputs: Any) -> dict[str, Any]:
    """A prediction or an annotation as a dict by name, even where the grammar has one output and it is bare."""
    if len(signature.outputs) == 1:
        return {signature.outputs[0].name: outputs}
    return {output.name: (outputs or {}).get(output.name) for output in signature.outputs}
