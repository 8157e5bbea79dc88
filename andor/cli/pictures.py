"""The commands that show a grammar or a model: draw and weights."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from andor.cli import options
from andor.cli.data import Reader, reads_data
from andor.cli.reporting import emit, note
from andor.cli.sources import grammar_or_model, open_domains_from, saved_model
from andor.formats import Dataset
from andor.formats.text import extension
from andor_runtime.errors import DataError, NoDerivation
from andor_runtime.inference.options import Inference

if TYPE_CHECKING:
    from andor.pictures import Diagram

_FORMATS = (".svg", ".png", ".pdf", ".dot", ".gv")


def _write(diagram: Diagram, path: Path | None) -> None:
    from andor.pictures import NoGraphviz

    if path is None:
        emit([diagram.dot])
        return
    try:
        diagram.save(path)
    except NoGraphviz as error:
        note(f"warning: {error}. This is DOT instead of {path}.")
        diagram.save(path := path.with_suffix(".dot"))
    note(f"wrote {path}")
    if diagram.is_cut:
        note(f"{diagram.notes[-1]} --limit shows more.")


def _output(_context: click.Context, _option: click.Parameter, path: str) -> Path | None:
    if path != "-" and Path(path).suffix.lower() not in _FORMATS:
        raise click.BadParameter(f"its extension must be one of {', '.join(_FORMATS)}")
    return None if path == "-" else Path(path)


def _one(data: Dataset, number: int) -> tuple[Any, Any]:
    data.insist_on_examples()
    if number > len(data):
        raise DataError(f"{data.name} has no example {number}: its last is {len(data):,}")
    own = slice(number - 1, number)
    return data.X[own], data.Y[own]


@click.command(short_help="Draw a grammar, a junction tree or a parse.")
@click.argument("source", metavar="GRAMMAR|MODEL")
@click.argument("path", metavar="[DATA]", required=False)
@click.option(
    "-o", "--output", default="-", metavar="FILE", callback=_output, help="A .svg, .png, .pdf or .dot; - prints DOT."
)
@click.option("--junction-tree", is_flag=True, help="Draw each rule's cliques; for a field, those of an example.")
@click.option("--rule", metavar="NAME", help="Draw from this rule, instead of the root.")
@click.option("--brief", is_flag=True, help="Leave statements and arguments out of the AND/OR graph.")
@click.option("--example", default=1, type=click.IntRange(1), metavar="N", help="Which example of DATA, from 1.")
@click.option("--given", "keeps", is_flag=True, help="Keep to the example's annotation.")
@click.option("--limit", default=50, type=click.IntRange(1), metavar="N", help="The most boxes to draw.")
@options.defines
@options.infers
@reads_data
def draw(
    source: str,
    path: str | None,
    output: Path | None,
    junction_tree: bool,
    rule: str | None,
    brief: bool,
    example: int,
    keeps: bool,
    limit: int,
    given: dict[str, Any],
    inference: Inference,
    reader: Reader,
) -> None:
    """Draw the AND/OR graph; with DATA, an example's best parse; or with --junction-tree, the cliques of inference.

    A .uai file has only a junction tree. If Graphviz is not installed, DOT is written beside FILE.
    """
    from andor import pictures  # The other commands need not wait for the planner to be imported.

    if brief and (path or junction_tree):
        raise click.UsageError("--brief is for the AND/OR graph")
    if path is None and (keeps or example != 1):
        raise click.UsageError("--example and --given need DATA")
    if extension(source) == ".uai":
        from andor.formats.uai import read_uai

        graph = read_uai(source, path, reader.options["encoding"])
        graph.inference = inference
        _write(pictures.junction_tree(graph, limit=limit), output)
        return
    model, is_saved = grammar_or_model(source, given)
    model.inference = inference
    if path is None and junction_tree:
        _write(pictures.junction_tree(model, rule=rule, limit=limit), output)
    elif path is None:
        _write(pictures.grammar(model, rule, brief, limit), output)
    elif rule and not junction_tree:
        raise click.UsageError("--rule is for the AND/OR graph or a junction tree, not for a parse")
    else:
        data = reader.read(path, model, fitted=is_saved, annotated=keeps)
        X, Y = _one(data, example)
        with data.locating():
            open_domains_from(data, model)
        with data.locating(first=example - 1):
            if junction_tree:
                diagram = pictures.junction_tree(model, X[0], Y[0] if keeps else None, rule, limit)
            elif found := model.best(X, given=Y if keeps else None)[0]:
                diagram = pictures.parse(found[0], limit)
            else:
                raise NoDerivation(f"example 0 has no derivation{' that agrees with its annotation' * keeps}")
        _write(diagram, output)


@click.command(short_help="List a model's largest weights.")
@click.argument("saved", metavar="MODEL")
@click.option("-n", "--count", default=20, type=click.IntRange(0), metavar="N", help="How many entries to list.")
@click.option("--weight", "names", multiple=True, metavar="NAME", help="Only this weight. It may be repeated.")
@click.option("--about", metavar="INDEX", help="Only entries with this label or feature as an index.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines instead of a table.")
def weights(saved: str, count: int, names: tuple[str, ...], about: str | None, as_json: bool) -> None:
    """Print the entries of MODEL's weights that are furthest from 0, with their labels and features."""
    from andor.pictures import largest_weights

    table = largest_weights(saved_model(saved), count, names, about)
    if count and not table:
        note("no entry" + (f" has the index {about!r} and" if about else "") + " is finite and other than 0")
    emit((json.dumps(it._asdict(), ensure_ascii=False) + "\n" for it in table) if as_json else [f"{table}\n"])
