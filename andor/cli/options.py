"""Options that several commands share."""

import json
from collections.abc import Callable, Sequence
from functools import wraps
from math import inf
from typing import Any

import click

from andor.formats.jsonl import with_infinities
from andor.formats.text import UTF8, read_lines
from andor_runtime.errors import DataError
from andor_runtime.fields.options import METHODS
from andor_runtime.inference.options import Inference

_INFINITIES = {"inf": inf, "-inf": -inf}


def _item(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return _INFINITIES.get(text, text)


def _value(text: str) -> Any:
    if text.startswith("@"):
        try:
            return json.loads("\n".join(read_lines(text[1:])))
        except json.JSONDecodeError as error:
            raise DataError(f"{text[1:]}:{error.lineno}: not JSON: {error.msg}") from None
    if text.startswith(("[", '"')):
        try:
            return json.loads(text)
        except ValueError as error:
            raise click.BadParameter(f"{text} is not JSON ({error}); a list of names may be written O,B,I") from None
    return [_item(item.strip()) for item in text.split(",") if item.strip()] if "," in text else _item(text)


def _definitions(_context: click.Context, _option: click.Parameter, definitions: Sequence[str]) -> dict[str, Any]:
    given = {}
    for definition in definitions:
        name, _, text = map(str.strip, definition.partition("="))
        if not name.isidentifier() or not text:
            raise click.BadParameter(f"expected NAME=VALUE, not {definition!r}")
        given[name] = with_infinities(_value(text))
    return given


defines = click.option(
    "-D",
    "--define",
    "given",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_definitions,
    help="A constant, a constant array or an open domain: JSON, a list such as O,B,I, or @FILE of JSON.",
)


def _encoding(_context: click.Context, _option: click.Parameter, name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, ValueError:
        raise click.BadParameter(f"there is no text encoding {name!r}") from None
    return name


def encoding(help: str) -> dict[str, Any]:
    """The settings of an option `--encoding`."""
    return {"default": UTF8, "metavar": "NAME", "callback": _encoding, "help": help}


def infers(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options about inference, and passes them to the command as one `inference`."""

    @click.option(
        "--method",
        type=click.Choice(["auto", *METHODS, "convex_bp"]),
        help="How to solve a graph that data shapes.  [default: auto]",
    )
    @click.option("--budget", type=click.FloatRange(0), metavar="N", help="Operations that a junction tree may take.")
    @click.option("--beam", type=click.IntRange(1), metavar="N", help="States of a rule to keep at each position.")
    @click.option("--memory", type=click.FloatRange(0.001, 1e6), metavar="GIB", help="For tables.  [default: 8]")
    @click.option("--threads", type=click.IntRange(1), metavar="N", help="Threads to use.  [default: all cores]")
    @wraps(command)
    def with_inference(memory: float | None, **options: Any) -> None:
        own: dict[str, Any] = {name: options.pop(name) for name in ("method", "budget", "beam", "threads")} | {
            "memory": memory and int(memory * 2**30)
        }
        command(inference=Inference(**{name: value for name, value in own.items() if value is not None}), **options)

    return with_inference
