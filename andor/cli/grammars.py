"""The commands about a grammar itself: compile, check and explain."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from andor import compiling
from andor.cli import options
from andor.cli.data import Reader, reads_data
from andor.cli.reporting import FAILURES, emit, note, report
from andor.formats import Dataset
from andor_compiler.check import read_program
from andor_runtime.data.annotations import collect_members
from andor_runtime.data.bindings import Bindings
from andor_runtime.errors import DataError
from andor_runtime.inference.options import Inference
from andor_runtime.model import Model


@click.command("compile", short_help="Write a grammar's Numba module and graph IR.")
@click.argument("grammar")
@click.option("-o", "--output", "folder", required=True, metavar="DIR", type=Path, help="The folder to write to.")
@options.defines
def compile_(grammar: str, folder: Path, given: dict[str, Any]) -> None:
    """Write DIR/G.py and DIR/G.ir.json for the grammar G, and print each rule's method and cost."""
    program = read_program(*compiling.read_grammar(grammar), given)
    model = compiling.compile(grammar, **given)
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, text in [
        (".py", compiling.with_values(model, given)),
        (".ir.json", program.model_dump_json(indent=1) + "\n"),
    ]:
        path = folder / (Path(grammar).stem + suffix)
        path.write_bytes(text.encode())
        note(f"wrote {path}")
    emit([model.describe(), "\n"])


@click.command()
@click.argument("grammars", nargs=-1, required=True, metavar="GRAMMAR...")
@options.defines
def check(grammars: Sequence[str], given: dict[str, Any]) -> None:
    """Report every error in each grammar."""
    failed = False
    for grammar in grammars:
        try:
            compiling.generate(read_program(*compiling.read_grammar(grammar), given))
            if given:  # Only a model checks members and constant arrays.
                compiling.compile(grammar, **given)
        except FAILURES as error:
            if failed:
                note("")
            report(error)
            failed = True
        else:
            note(f"{grammar}: ok")
    if failed:
        click.get_current_context().exit(1)


def _open_domains_from(data: Dataset, model: Model) -> None:
    """Gives members to what has none, as a fit would. The size of a vocabulary is no part of a plan."""
    blank = Bindings(model.signature)
    lacking = [name for name in blank.open_domains if name not in model.domains]
    found = collect_members(data.Y, blank, lacking).members
    for name in lacking:
        if name not in found:
            raise DataError(f"{data.name}: no annotation has a member of `{name}`; list them with -D {name}=a,b,c")
        model.domains[name] = found[name]
    model.domains.update({name: [] for name in blank.vocabularies if not model.domains[name]})


@click.command(short_help="Show how a grammar is solved, and at what cost.")
@click.argument("grammar")
@click.argument("path", metavar="[DATA]", required=False)
@options.defines
@options.infers
@reads_data
def explain(grammar: str, path: str | None, given: dict[str, Any], inference: Inference, reader: Reader) -> None:
    """Show each rule's method, width and cost; with DATA, the operations and memory too. No inference is run."""
    model = compiling.compile(grammar, **given)
    model.inference = inference
    if path is None:
        emit([model.describe(), "\n"])
        return
    data = reader.read(path, model, fitted=False, annotated=False)
    data.insist_on_examples()
    with data.locating():
        _open_domains_from(data, model)
        plans = model.explain(data.X)
    costliest = max(range(len(plans)), key=lambda i: plans[i].operations)
    emit(
        [
            f"examples: {len(plans):,}; operations in a forward pass over all: {sum(p.operations for p in plans):,}\n",
            f"The costliest is at {data.place(costliest)}.\n{plans[costliest]}\n",
        ]
    )
