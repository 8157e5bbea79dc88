"""The commands that use a model: predict and eval."""

import json
from typing import Any

import click

from andor import compiling, metrics
from andor.cli import options
from andor.cli.data import Reader, reads_data
from andor.cli.ranking import Ranker
from andor.cli.reporting import emit
from andor_runtime.inference.options import Inference
from andor_runtime.model import Model

_decision = click.option(
    "--decision",
    default="auto",
    type=click.Choice(["auto", "best", "risk"]),
    help="Predict the best derivation, or the one with the least expected loss.",
)


def _ranker(model: Model, decision: str) -> Ranker | None:
    """As in `Model.predict`, a decision asks even a model that ranks for its outputs."""
    return Ranker.of(model) if decision == "auto" else None


@click.command(short_help="Print a model's predictions.")
@click.argument("saved", metavar="MODEL")
@click.argument("path", metavar="DATA")
@click.option("--given", is_flag=True, help="Keep to the annotations in DATA, and fill in what they leave open.")
@click.option("--with-inputs", is_flag=True, help="Repeat the inputs in each line of JSON.")
@_decision
@options.infers
@reads_data
def predict(
    saved: str, path: str, given: bool, with_inputs: bool, decision: Any, inference: Inference, reader: Reader
) -> None:
    """Print MODEL's prediction for each example in DATA, in DATA's format."""
    model = compiling.load(saved)
    model.inference = inference
    if ranker := _ranker(model, decision):
        if given:
            raise click.UsageError("--given is for outputs, but this model predicts ranks; add --decision best")
        lines = reader.records(path, model, annotated=False)
        with lines.locating():
            emit(ranker.predictions(model, lines, with_inputs))
        return
    data = reader.read(path, model, fitted=True, annotated=given)
    with data.locating():
        predictions = model.predict(data.X, data.Y if given else None, decision)
    emit(data.written(predictions, with_inputs))


@click.command("eval", short_help="Score a model's predictions.")
@click.argument("saved", metavar="MODEL")
@click.argument("path", metavar="DATA")
@_decision
@options.infers
@reads_data
def evaluate(saved: str, path: str, decision: Any, inference: Inference, reader: Reader) -> None:
    """Score MODEL against the annotations in DATA. Prints one JSON object, with rates as percentages."""
    model = compiling.load(saved)
    model.inference = inference
    if ranker := _ranker(model, decision):
        lines = reader.records(path, model, annotated=False)
        lines.insist_on_examples()
        with lines.locating():
            figures = ranker.figures(model, lines)
    else:
        data = reader.read(path, model, fitted=True, annotated=True)
        data.insist_on_examples()
        with data.locating():
            figures = metrics.evaluate(model, data.Y, model.predict(data.X, decision=decision))
    emit([json.dumps(figures, ensure_ascii=False), "\n"])
