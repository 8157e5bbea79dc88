"""What the commands print: results on standard output, and all else on standard error."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any

import click

from andor_runtime.errors import Error, GrammarError

FAILURES = (Error, OSError, MemoryError)  # What a user's files can cause. Anything else is a bug.


def emit(texts: Iterable[str]) -> None:
    """Writes results as UTF-8 whatever the locale, so that they can be read back."""
    sys.stdout.buffer.writelines(text.encode(errors="backslashreplace") for text in texts)
    sys.stdout.buffer.flush()


def note(message: str) -> None:
    click.echo(message, err=True)


def report(error: BaseException) -> None:
    match error:
        case GrammarError():
            note(str(error))
        case OSError(filename=str(name), strerror=str(cause)):
            note(f"error: {name}: {cause}")
        case MemoryError():
            note("error: out of memory")
        case _:
            note(f"error: {error}")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    note(f"warning: {message}")


class ReportingGroup(click.Group):
    """Ends a command that fails with a message and the status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except BrokenPipeError:  # Click ends quietly on this one.
            raise
        except FAILURES as error:
            report(error)
            ctx.exit(1)
