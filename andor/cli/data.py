"""The DATA argument: its options, and how a file becomes a model's examples."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any, TypeVar

import click
from pydantic import BaseModel, ValidationError

from andor.cli.options import encoding
from andor.formats import Columns, Dataset, JsonLines, Template, read_columns, read_jsonl
from andor.formats.text import UTF8, extension, name_of
from andor_runtime.errors import DataError
from andor_runtime.model import Model

_FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".conll", ".txt", ".tsv", ".iob", ".bio"], "conll"),
}
_METADATA = "conll"
_Kept = TypeVar("_Kept", bound=BaseModel)


class _Trained(BaseModel):
    """What a model remembers of the CoNLL file that it was trained on. `columns` does not count the label."""

    template: list[str]
    columns: int


@dataclass(frozen=True)
class Sentences(Dataset):
    columns: Columns

    def written(self, predictions: Iterable[Any], with_inputs: bool = True) -> Iterator[str]:
        return self.columns.written(
            [labels.get(t, "_") for t in range(len(x))] if isinstance(labels, Mapping) else labels
            for x, labels in zip(self.X, predictions, strict=True)
        )


def _check_is_tagger(model: Model, name: str) -> None:
    inputs = [(data.type, data.ndim) for data in model.signature.inputs if not data.loss_only]
    outputs = [(output.ndim, output.record) for output in model.signature.outputs]
    if inputs != [("features", 1)] or outputs != [(1, False)]:
        raise DataError(
            f"{name}: CoNLL columns need a grammar with one input, `features[n]`, and one output, a label for each"
            " token; give other grammars JSON Lines"
        )


def remembered(model: Model, key: str, kind: type[_Kept]) -> _Kept | None:
    """What `train` left in the model's metadata."""
    try:
        return kind.model_validate(model.metadata[key]) if key in model.metadata else None
    except ValidationError:
        raise DataError(f"the model's metadata[{key!r}] is not as `andorc train` writes it") from None


@dataclass(frozen=True)
class Reader:
    format: str | None
    encoding: str
    template: str | None
    unknown: Sequence[str]

    def _format(self, path: str, model: Model) -> str:
        if chosen := self.format or _FORMATS.get(extension(path)):
            return chosen
        if self.template or _METADATA in model.metadata:
            return "conll"
        if path == "-":
            return "jsonl"
        raise click.UsageError(f"the extension of {path} does not tell its format; give --format jsonl or conll")

    def read(self, path: str, model: Model, *, fitted: bool, annotated: bool) -> JsonLines | Sentences:
        """The model remembers the template, if it is not `fitted` yet or one is given."""
        if self._format(path, model) == "conll":
            return self._sentences(path, model, fitted, annotated)
        return self.records(path, model, annotated=annotated)

    def records(self, path: str, model: Model, *, annotated: bool) -> JsonLines:
        """For what only JSON Lines can hold."""
        if self._format(path, model) == "conll":
            raise click.UsageError(f"ranks and sample weights need JSON Lines, but {name_of(path)} is CoNLL columns")
        if self.template or self.unknown:
            raise click.UsageError(f"--template and --unknown are for CoNLL columns, but {name_of(path)} is JSON Lines")
        return read_jsonl(path, model.signature, self.encoding, annotated)

    def _sentences(self, path: str, model: Model, fitted: bool, annotated: bool) -> Sentences:
        _check_is_tagger(model, name_of(path))
        trained = remembered(model, _METADATA, _Trained)
        template = Template.read(self.template) if self.template else None
        if fitted and not trained and not template:
            raise click.UsageError("the model was not trained on CoNLL columns, so it needs --template")
        file = read_columns(path, self.encoding)
        if not file.lines:
            return Sentences(file.name, [], [], [], file)
        width, place = len(file.columns), f"{file.name}:{file.lines[0]}"
        labelled = width == trained.columns + 1 if trained else annotated or not fitted
        if trained and not labelled and (annotated or width != trained.columns):
            bare = "" if annotated else f", or {trained.columns} without the label"
            raise DataError(f"{place}: expected {trained.columns + 1} columns, as in training{bare}; found {width}")
        if labelled and width < 2:
            raise DataError(f"{place}: expected a token and a label, with a blank or a tab between them")
        template = template or (Template(trained.template) if trained else Template.default(width - 1))
        if not fitted or self.template:
            model.metadata[_METADATA] = _Trained(template=template.lines, columns=width - labelled).model_dump()
        output = model.signature.outputs[0]
        Y: list[Any] = [None] * len(file.lines)
        if labelled:
            Y = file.labels(self.unknown, model.domains.get(output.name, ()))
            Y = [dict(enumerate(labels)) for labels in Y] if output.is_set else Y
        return Sentences(file.name, file.lines, file.features(template, labelled), Y, file)


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options about DATA, and passes them to the command as one `reader`."""

    @click.option("--format", type=click.Choice(["jsonl", "conll"]), help="DATA's format.  [default: by extension]")
    @click.option("--encoding", default=UTF8, metavar="NAME", callback=encoding, help="DATA's text encoding.")
    @click.option("--template", metavar="FILE", help="Feature templates for CoNLL columns. The model keeps them.")
    @click.option("--unknown", multiple=True, metavar="LABEL", help="A CoNLL label, such as ?, that means unknown.")
    @wraps(command)
    def with_reader(**options: Any) -> None:
        command(reader=Reader(*[options.pop(field.name) for field in fields(Reader)]), **options)

    return with_reader
