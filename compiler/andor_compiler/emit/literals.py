"""Prints data as Python."""

from collections.abc import Iterable, Mapping

from andor_compiler.emit.expressions import Text
from andor_compiler.emit.functions import INDENT


def made(maker: str, *args: object, **options: object) -> Text:
    """A call whose arguments are printed with `repr`, so that no text of the grammar's becomes code."""
    shown = [show(arg) for arg in args] + [f"{key}={show(value)}" for key, value in options.items()]
    return Text(f"spec.{maker}({', '.join(shown)})")


def show(value: object) -> str:
    return value.code if isinstance(value, Text) else repr(value)


def lines(opening: str, entries: Iterable[str], closing: str) -> list[str]:
    inside = [f"{INDENT}{line}" for entry in entries for line in f"{entry},".split("\n")]
    return [opening, *inside, closing] if inside else [opening + closing]


def listed(entries: Iterable[object]) -> str:
    return "\n".join(lines("[", map(show, entries), "]"))


def mapped(entries: Mapping[str, object]) -> str:
    return "\n".join(lines("{", (f"{key!r}: {show(value)}" for key, value in entries.items()), "}"))
