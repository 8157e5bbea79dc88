"""The command that makes a model: train."""

import errno
import os
import tempfile
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from andor import compiling
from andor.cli import objective, options, ranking
from andor.cli.data import Reader, reads_data
from andor.cli.reporting import note
from andor.formats import Dataset, RankKeys
from andor_runtime.errors import DataError
from andor_runtime.inference.options import Inference
from andor_runtime.model import Model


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


def _starting_model(grammar: str, given: dict[str, Any], saved: str | None) -> Model:
    if saved is None:
        return compiling.compile(grammar, **given)
    if given:
        raise click.UsageError("with --warm-start, constants and domains are the saved model's; leave out -D")
    model = compiling.load(saved)
    text, name = compiling.read_grammar(grammar)
    sources = compiling.compile(grammar).signature.sources.values() if name.endswith(".py") else [text]
    if next(iter(sources)) != next(iter(model.signature.sources.values())):
        raise DataError(f"{saved} was not trained from the present text of {grammar}")
    return model


def _read(
    reader: Reader, path: str, model: Model, keys: RankKeys | None, weight_key: str | None, fitted: bool
) -> tuple[Dataset, dict[str, Any]]:
    """The examples, and what `fit` takes with them: Y, groups and sample weights."""
    if keys is None and weight_key is None:
        data = reader.read(path, model, fitted=fitted, annotated=True)
        data.insist_on_examples()
        return data, {"Y": data.Y, "groups": None}
    lines = reader.records(path, model, annotated=keys is None)
    lines.insist_on_examples()
    Y, groups = keys.read(lines) if keys else (lines.Y, None)
    weights = None if weight_key is None else lines.numbers(weight_key, least=0)
    return lines, {"Y": Y, "groups": groups, "sample_weight": weights}


def _report(model: Model, data: Dataset, output: Path) -> None:
    if model.skipped:
        note(f"skipped {', '.join(map(data.place, model.skipped[:10]))}{', …' * (len(model.skipped) > 10)}")
    kept = model.history[-1]
    if kept.validation is not None:  # The weights are those of the last pass that did best on it.
        kept = min(reversed(model.history), key=lambda step: step.validation or 0)
    note(
        f"wrote {output}: examples {len(data.X) - len(model.skipped):,}, passes {len(model.history):,},"
        f" objective {kept.objective:.8g}" + ("" if kept.validation is None else f", validation {kept.validation:.4g}")
    )


@click.command(short_help="Fit a grammar to data, and save the model.")
@click.argument("grammar")
@click.argument("path", metavar="DATA")
@click.option("-o", "--output", required=True, metavar="MODEL", type=Path, help="The file to write.")
@click.option("--criterion", default="likelihood", metavar="NAME", help="What to minimise.")
@click.option("--temperature", type=float, metavar="T", help="0 is a maximum.  [default: the criterion's]")
@click.option("--loss-scale", type=float, metavar="A", help="Multiplies the loss.  [default: the criterion's]")
@click.option("--impute", is_flag=True, default=None, help="Fill in unknown cells, and measure the loss against them.")
@click.option(
    "--regularizer",
    default="l2",
    metavar="NAME",
    type=objective.regularizer,
    help="l2, l1, elastic-net[:RATIO] or norm:P.",
)
@click.option("-C", "C", default=1.0, help="The weight of the data against the regulariser.")
@click.option("--weight-key", metavar="KEY", help="The JSON key of each example's sample weight.")
@click.option("--rank-key", metavar="KEY", help="To rank: the JSON key of each example's rank.  [default: rank]")
@click.option("--query-key", metavar="KEY", help="To rank: the JSON key of its query.  [default: all are one query]")
@click.option("--solver", default="auto", metavar="NAME", help="How to minimise it.")
@click.option("--max-passes", type=click.IntRange(1), metavar="N", help="Stop after this many passes over the data.")
@click.option("--validation", metavar="DATA", help="Keep the weights that predict this best, and stop early.")
@click.option(
    "--patience", default=10, type=click.IntRange(1), metavar="N", help="Stop after N passes that validate no better."
)
@click.option("--warm-start", "saved", metavar="MODEL", help="Go on from this model of the same grammar.")
@click.option("--seed", default=0, type=click.IntRange(0), metavar="N", help="Seeds all that is random.")
@click.option(
    "--unreachable",
    default="error",
    type=click.Choice(["error", "skip", "nearest"]),
    help="For an annotation that no derivation agrees with: stop, leave it out, or use the derivations of least loss.",
)
@click.option("--progress/--no-progress", default=None, help="Show a progress bar.  [default: on a terminal]")
@options.infers
@options.defines
@reads_data
def train(
    grammar: str,
    path: str,
    output: Path,
    criterion: str,
    temperature: float | None,
    loss_scale: float | None,
    impute: bool | None,
    weight_key: str | None,
    rank_key: str | None,
    query_key: str | None,
    solver: str,
    max_passes: int | None,
    validation: str | None,
    saved: str | None,
    inference: Inference,
    given: dict[str, Any],
    reader: Reader,
    **fitting: Any,
) -> None:
    """Fit GRAMMAR to the annotated examples in DATA, and save it as MODEL."""
    if validation is None and click.get_current_context().get_parameter_source("patience") != ParameterSource.DEFAULT:
        raise click.UsageError("--patience needs --validation")
    _check_output(output, [grammar, path, validation, reader.template])
    with objective.blaming_options():
        chosen = objective.criterion(criterion, temperature=temperature, loss_scale=loss_scale, impute=impute or None)
        fitting |= {"criterion": chosen, "solver": objective.solver(solver, chosen, max_passes)}
    model = _starting_model(grammar, given, saved)
    model.inference = inference
    keys = ranking.prepare(model, chosen, rank_key, query_key)
    data, targets = _read(reader, path, model, keys, weight_key, fitted=saved is not None)
    held_out = None
    if validation is not None:
        held_out, wanted = _read(reader, validation, model, keys, None, fitted=True)
        fitting["validation"] = held_out.X, wanted["Y"], wanted["groups"]
    with objective.blaming_options(), data.locating(held_out):
        model.fit(data.X, warm_start=saved is not None, **targets, **fitting)
    model.save(output)
    _report(model, data, output)
