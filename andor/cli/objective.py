"""The options that say what `train` minimises, and how."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from andor_runtime.choices import choose_criterion, choose_solver
from andor_runtime.errors import Error
from andor_runtime.learning.regularizers import L1, L2, ElasticNet, Norm, Regularizer


@contextmanager
def blaming_options() -> Iterator[None]:
    """The library refuses a bad setting with a `ValueError`. A `DataError` is one too, but no fault of the options."""
    try:
        yield
    except Error:
        raise
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def regularizer(text: str) -> Regularizer:
    match text.lower().split(":"):
        case ["l2"]:
            return L2()
        case ["l1"]:
            return L1()
        case ["elastic-net"]:
            return ElasticNet()
        case ["elastic-net", ratio]:
            return ElasticNet(float(ratio))
        case ["norm", p]:
            return Norm(float(p))
    raise ValueError(f"expected l2, l1, elastic-net[:RATIO] or norm:P, not {text!r}")


def criterion(name: str, **settings: float | None) -> Any:
    """The criterion of that name, with the settings that are not None."""
    usual, changes = choose_criterion(name), {key: value for key, value in settings.items() if value is not None}
    for key in changes:
        if not hasattr(usual, key):
            raise ValueError(f"--{key.replace('_', '-')} does not apply to --criterion {name}")
    return dataclasses.replace(usual, **changes)


def solver(name: str, criterion: Any, max_passes: int | None) -> Any:
    usual: Any = choose_solver(name, criterion)
    return dataclasses.replace(usual, max_passes=max_passes or usual.max_passes)
