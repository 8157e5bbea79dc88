"""Fits an SVM to synthetic points, and plots its risk between the max-margin bounds as the weights are scaled."""

import json
from pathlib import Path

import click
import numpy as np

import andor

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError:
    raise SystemExit("This example needs matplotlib: in andor's folder, run pip install '.[examples]'") from None

COUNT = 120
SCALES = np.geomspace(1 / 32, 32, 61)
TOLERANCE = 0.01  # The solver leaves support examples near the margin, not exactly on it.
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#555555"
CURVES = {
    "hinge": {"label": "hinge", "color": ORANGE},
    "expected_loss": {"label": "risk, log E[exp loss]", "color": "black", "linewidth": 2.5},
    "ramp": {"label": "ramp", "color": BLUE},
    "mean_loss": {"label": "E[loss]", "color": GREEN},
    "best_loss": {"label": "loss of the prediction", "color": GREY, "linestyle": ":"},
}


def synthetic(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two Gaussian classes in the plane, which overlap."""
    positive = np.arange(COUNT) % 2 == 1
    return np.random.default_rng(seed).normal(np.where(positive[:, None], 1, -1) * [1.1, 0.8]), positive


def scaled_means(model: andor.Model, X: np.ndarray, Y: np.ndarray) -> dict[str, np.ndarray]:
    """The mean of each bound over the examples, at each multiple of the model's weights."""
    scaled, found = andor.compile("svm"), []
    for scale in SCALES:
        scaled.weights = {name: scale * values for name, values in model.weights.items()}
        found.append(scaled.bounds(X, Y))
    return {name: np.array([getattr(bounds, name).mean() for bounds in found]) for name in (*CURVES, "log_count")}


def draw_examples(axes: Axes, model: andor.Model, X: np.ndarray, Y: np.ndarray, support: np.ndarray) -> None:
    axes.scatter(*X[Y].T, s=16, color=ORANGE, marker="^", label="positive")
    axes.scatter(*X[~Y].T, s=16, color=BLUE, label="negative")
    axes.scatter(*X[support].T, s=100, facecolor="none", edgecolor="black", label=f"support ({support.sum()})")
    reach = 1.1 * np.abs(X).max()
    grid = np.meshgrid([-reach, reach], [-reach, reach])
    scores = np.stack(grid, axis=-1) @ model.weights["w"] + model.weights["bias"]
    axes.contour(*grid, scores, [-1, 0, 1], colors=GREY, linestyles=["--", "-", "--"], linewidths=1)
    axes.set(title="Synthetic examples, and the fitted margin", xlabel="x[0]", ylabel="x[1]")
    axes.legend(loc="lower right", framealpha=1)


def draw_bounds(axes: Axes, means: dict[str, np.ndarray]) -> None:
    upper = means["hinge"] + means["log_count"]
    axes.plot(SCALES, upper, color=ORANGE, linestyle="--", label="hinge + log N")
    axes.fill_between(SCALES, means["mean_loss"], upper, color="black", alpha=0.06, label="where the risk must lie")
    for name, style in CURVES.items():
        axes.plot(SCALES, means[name], **style)
    axes.axvline(1, color=GREY, linewidth=0.6)
    axes.set_xscale("log", base=2)
    axes.set_xticks([1 / 16, 1 / 4, 1, 4, 16], ["1/16", "1/4", "1", "4", "16"])
    axes.set(xlim=SCALES[[0, -1]], ylim=(0, 1.1 * upper[0]), title="The risk tends to the ramp, not to the hinge")
    axes.set(xlabel="multiple of the fitted weights", ylabel="mean over the examples")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--output", default="bounds.png", metavar="FILE", type=Path, help="The picture: .png, .svg or .pdf.")
@click.option("--seed", default=0, type=click.IntRange(0), help="Seeds the synthetic points.")
def main(output: Path, seed: int) -> None:
    X, Y = synthetic(seed)
    model = andor.compile("svm").fit(X, Y, "hinge", andor.FrankWolfe(gap=1e-5))
    fitted = model.bounds(X, Y, tolerance=TOLERANCE)

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.15])
    draw_examples(left, model, X, Y, fitted.support)
    draw_bounds(right, scaled_means(model, X, Y))
    try:
        figure.savefig(output, dpi=100)
    except (OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None

    print(f"Wrote {output}. On the {COUNT} synthetic training examples, at the fitted weights:")
    means = {name: round(float(getattr(fitted, name).mean()), 4) for name in (*CURVES, "log_count")}
    print(json.dumps({"examples": COUNT, "support": int(fitted.support.sum())} | means))


if __name__ == "__main__":
    main()
