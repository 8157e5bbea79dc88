"""The options for reading a data file, and what a model remembers of the file that it was trained on."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from andor.formats.text import UTF8
from andor_runtime.errors import DataError
from andor_runtime.model import Model

METADATA = "data"
# These describe one file, and not the model.
_PASSING = {"encoding", "unknown", "weight_key", "delimiter", "decimal", "longest", "template_name"}
_OF_ANY_FORMAT = {"ranked", "rank_key", "query_key", "sequence_key", "booleans"}


class OptionError(ValueError):
    """The options do not suit the file or the model."""


class Options(BaseModel):
    """docs/formats.md describes each."""

    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)

    format: str | None = None
    encoding: str = UTF8
    template: list[str] | None = None
    unknown: list[str] = []
    ranked: bool | None = None
    input_key: str | None = None
    label_key: str | None = None
    rank_key: str | None = None
    query_key: str | None = None
    sequence_key: str | None = None
    weight_key: str | None = None
    ignore: list[str] = []
    delimiter: str | None = Field(None, pattern=r'^[^"\r\n]$')
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    zero_based: bool | None = None
    longest: PositiveInt | None = None
    max_labels: PositiveInt = 32


class Settings(Options):
    """The options, with what readers learn from the training file."""

    template_name: str = "the model's template"
    columns: NonNegativeInt | None = None  # Of inputs.
    names: list[str] | None = None  # Of those columns.
    booleans: tuple[str, str] = ("0", "1")  # How false and true are spelled.
    words: list[str] | None = None  # That a parser knows by themselves.
    labels: list[str] | None = None  # Of a parser, the commonest first.

    @staticmethod
    def of(model: Model) -> Settings:
        try:
            return Settings.model_validate(model.metadata.get(METADATA, {}))
        except ValidationError:
            raise DataError(f"the model's metadata[{METADATA!r}] is not as andor writes it") from None

    def for_format(self, format: str) -> Settings:
        """A template or a column's name means nothing in another format."""
        return self if self.format == format else Settings(format=format, **self.model_dump(include=_OF_ANY_FORMAT))

    def store(self, model: Model) -> None:
        model.metadata[METADATA] = self.model_dump(mode="json", exclude=_PASSING, exclude_defaults=True)
