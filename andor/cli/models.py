"""The commands that make and use a model: train, predict and eval."""

import dataclasses
import errno
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import click

from andor import compiling, metrics
from andor.cli import options
from andor.cli.data import Reader, reads_data
from andor.cli.reporting import emit, note
from andor_runtime.errors import Error
from andor_runtime.fitting import choose_criterion, choose_solver


def _check_output(output: Path, sources: list[str | None]) -> None:
    """A mistake in the path must not cost a whole fit."""
    if any(source and Path(source).resolve() == output.resolve() for source in sources):
        raise click.UsageError(f"the model would overwrite {output}, which this command reads")
    try:
        if output.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        tempfile.TemporaryFile(dir=output.resolve().parent).close()
    except OSError as error:
        raise OSError(error.errno, f"cannot write the model: {error.strerror}", str(output)) from None


@click.command(short_help="Fit a grammar to data, and save the model.")
@click.argument("grammar")
@click.argument("path", metavar="DATA")
@click.option("-o", "--output", required=True, metavar="MODEL", type=Path, help="The file to write.")
@click.option("--criterion", default="likelihood", metavar="NAME", help="What to minimise.")
@click.option("--solver", default="auto", metavar="NAME", help="How to minimise it.")
@click.option("-C", "C", default=1.0, help="The weight of the data against the regulariser.")
@click.option("--max-passes", type=click.IntRange(1), metavar="N", help="Stop after this many passes over the data.")
@click.option("--seed", default=0, type=click.IntRange(0), metavar="N", help="Seeds all that is random.")
@click.option(
    "--unreachable", default="error", metavar="NAME", help="skip leaves out annotations that no derivation agrees with."
)
@click.option("--progress/--no-progress", default=None, help="Show a progress bar.  [default: on a terminal]")
@options.threads
@options.defines
@reads_data
def train(
    grammar: str,
    path: str,
    output: Path,
    solver: str,
    max_passes: int | None,
    threads: int | None,
    given: dict[str, Any],
    reader: Reader,
    **fitting: Any,
) -> None:
    """Fit GRAMMAR to the annotated examples in DATA, and save it as MODEL."""
    _check_output(output, [grammar, path, reader.template])
    model = options.use_threads(compiling.compile(grammar, **given), threads)
    data = reader.read(path, model, fitted=False, annotated=True)
    data.insist_on_examples()
    try:
        method: Any = choose_solver(solver, choose_criterion(fitting["criterion"]))
        fitting["solver"] = dataclasses.replace(method, max_passes=max_passes or method.max_passes)
        with data.locating():
            model.fit(data.X, data.Y, **fitting)
    except Error:  # A DataError is a ValueError too, but no fault of the options.
        raise
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    model.save(output)
    if model.skipped:
        note(f"skipped {', '.join(map(data.place, model.skipped[:10]))}{', …' * (len(model.skipped) > 10)}")
    examples, objective = len(data.X) - len(model.skipped), model.history[-1].objective
    note(f"wrote {output}: examples {examples:,}, passes {len(model.history):,}, objective {objective:.8g}")


_decision = click.option(
    "--decision",
    default="auto",
    type=click.Choice(["auto", "best", "risk"]),
    help="Predict the best derivation, or the one with the least expected loss.",
)


@click.command(short_help="Print a model's predictions.")
@click.argument("saved", metavar="MODEL")
@click.argument("path", metavar="DATA")
@click.option("--given", is_flag=True, help="Keep to the annotations in DATA, and fill in what they leave open.")
@click.option("--with-inputs", is_flag=True, help="Repeat the inputs in each line of JSON.")
@_decision
@options.threads
@reads_data
def predict(
    saved: str, path: str, given: bool, with_inputs: bool, decision: Any, threads: int | None, reader: Reader
) -> None:
    """Print MODEL's prediction for each example in DATA, in DATA's format."""
    model = options.use_threads(compiling.load(saved), threads)
    data = reader.read(path, model, fitted=True, annotated=given)
    with data.locating():
        predictions = model.predict(data.X, data.Y if given else None, decision)
    emit(data.written(predictions, with_inputs))


@click.command("eval", short_help="Score a model's predictions.")
@click.argument("saved", metavar="MODEL")
@click.argument("path", metavar="DATA")
@_decision
@options.threads
@reads_data
def evaluate(saved: str, path: str, decision: Any, threads: int | None, reader: Reader) -> None:
    """Score MODEL against the annotations in DATA. Prints one JSON object, with rates as percentages."""
    model = options.use_threads(compiling.load(saved), threads)
    data = reader.read(path, model, fitted=True, annotated=True)
    data.insist_on_examples()
    with data.locating():
        figures = metrics.evaluate(model, data.Y, model.predict(data.X, decision=decision))
    emit([json.dumps(figures, ensure_ascii=False), "\n"])
