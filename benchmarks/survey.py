"""Times every query, criterion, solver and interface on each grammar, to find what nobody has tuned.

A cell is the time of one call, in milliseconds. In brackets is the time for each of the planner's operations, over this
core's time for one multiply-add in a large matrix product: 1 would be the peak.
"""

import json
import logging
import tempfile
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import click
import numpy as np
from click.testing import CliRunner
from threadpoolctl import threadpool_limits
from timing import fastest
from workloads import WORKLOADS, path_of, rng

import andor
from andor.cli import main as andorc

PASSES = 3
FITS = {
    "lbfgs": ("likelihood", andor.LBFGS),
    "sgd": ("softmax_margin", andor.SGD),
    "perceptron": ("perceptron", andor.Perceptron),
    "frank_wolfe": ("hinge", andor.FrankWolfe),
    "cutting_plane": ("hinge", andor.CuttingPlane),
}


def _queries(model, X, Y):
    yield "predict", partial(model.predict, X)
    yield "marginals", partial(model.marginals, X)
    yield "3 best", partial(model.best, X, 3)
    yield "sample", partial(model.sample, X, 1)
    yield "entropy", partial(model.entropy, X)
    for criterion in ("likelihood", "hinge", "ramp") if model.signature.outputs else ():
        yield criterion, partial(model.objective, X, Y, criterion)


def _fits(model, X, Y):
    for name, (criterion, solver) in FITS.items() if model.signature.outputs else ():
        yield name, partial(model.copy().fit, X, Y, criterion, solver(max_passes=PASSES))


def _interfaces(name, model, X, Y, folder):
    from andor.sklearn import Estimator
    from andor.torch import Layer

    yield "save", partial(model.save, folder / "model")
    yield "load", partial(andor.load, folder / "model")
    names = [data.name for data in model.signature.inputs]
    lines = (json.dumps(x if isinstance(x, dict) else {names[0]: x}, default=np.ndarray.tolist) for x in X)
    (folder / "data.jsonl").write_text("\n".join(lines))
    command = ["predict", str(folder / "model"), str(folder / "data.jsonl"), "--threads", "1"]
    yield "andorc predict", partial(CliRunner().invoke, andorc, command, catch_exceptions=False)
    if model.signature.outputs:
        solver, given = andor.LBFGS(max_passes=1), WORKLOADS[name].given
        with suppress(ValueError):  # A binary classifier needs both classes.
            estimator = Estimator(path_of(name), solver=solver, inference=model.inference, **given).fit(X, Y)
            yield "sklearn predict", partial(estimator.predict, X)
        layer = Layer(model)
        yield "torch", lambda: layer(X, Y).sum().backward()


def _peak():
    """Seconds for one multiply-add."""
    a = rng.normal(size=(1000, 1000))
    return fastest(lambda: a @ a, 3).seconds / 1e9


def _timed(run):
    try:
        first = fastest(run, 1, seconds=0).seconds
        return first if first > 0.02 else fastest(run, min(50, int(0.05 / first)), seconds=0).seconds
    except andor.TooLarge:  # A large field has no junction tree, and so no samples.
        return None


def survey(name, parts, peak):
    given, example, usual, count = WORKLOADS[name]
    model = andor.compile(path_of(name), **given)
    model.inference = andor.Inference(threads=1)
    # Ten times the usual is ten times the length, or where there is none the number of examples.
    for size, n, batch in (
        ("tiny", 4, 1),
        ("usual", usual, count),
        ("10×", 10 * usual, 10 * count if usual == 1 else 1),
    ):
        X = [example(n) for _ in range(batch)]
        operations = sum(plan.operations for plan in model.explain(X))
        model.weights.update({key: rng.normal(0, 0.3, np.shape(np.asarray(it))) for key, it in model.weights.items()})
        model.weights.update({it.name: np.abs(model.weights[it.name]) for it in model.signature.weights if it.min >= 0})
        Y, cells = model.predict(X), []
        with tempfile.TemporaryDirectory() as folder:
            jobs = {"queries": _queries, "fits": _fits, "interfaces": partial(_interfaces, name, folder=Path(folder))}
            for job, run in (pair for part in parts for pair in jobs[part](model, X, Y)):
                if (seconds := _timed(run)) is not None:
                    cells.append(
                        f"{job} {1000 * seconds:.3g}" + f" ({seconds / operations / peak:.0f})" * (size != "tiny")
                    )
        print(f"{name}, {size} ({batch} × {n}): {', '.join(cells)}", flush=True)


@click.command(help=__doc__)
@click.argument("grammars", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--part", "parts", multiple=True, type=click.Choice(["queries", "fits", "interfaces"]))
def main(grammars, parts):
    logging.getLogger("andor").setLevel(logging.ERROR)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        print(f"The peak is {1e-9 / (peak := _peak()):.1f} multiply-adds a nanosecond.")
        for name in grammars or WORKLOADS:
            survey(name, parts or ("queries", "fits", "interfaces"), peak)


if __name__ == "__main__":
    main()
