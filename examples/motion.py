"""Finds optical flow with a hierarchy of overlapping windows, by loopy BP over velocities that grow finer from round to
round. Each pair is scored with weights learned on other pairs. Then it watches synthetic displays of random dots."""

import json
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

import andor

try:
    from matplotlib.figure import Figure
    from motion_rounds import LAYERS, ROUNDS, Hierarchy, Velocities, interpolated
    from motion_synthetic import Pair, random_dots, scene

    from andor.vision import read_image
    from andor.vision.flow import colour_wheel, endpoint_error, read_flo
except ModuleNotFoundError as missing:
    raise SystemExit(f"This example needs {missing.name}: in andor's folder, run pip install '.[examples]'") from None

type Weights = dict[str, np.ndarray]

# The grammar's own `init`. Assigned, it is free of the noise that `fit` adds where there are hidden choices.
START = {"match": np.ones(6), "slow": 0.0, "bend": np.full((LAYERS, 2), 0.25), "tear": np.full((LAYERS, 2), 0.5)}
PROPAGATION = andor.BP(max_sweeps=8)
SOLVER = andor.Perceptron(max_passes=3, step=0.5)
CROP = 128  # The side of a training example, in pixels.

DISPLAY, DOTS = 96, 100
COHERENCES = (0, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8)
DISPLACEMENTS = {"short": 2, "long": 14}
DIRECTIONS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
DOT_ROUNDS = 3  # They reach whole pixels, which is enough for a direction.


def load(folder: Path) -> list[Pair]:
    pairs = []
    for path in sorted(folder.glob("*/flow10.flo")):
        pair = Pair(path.parent.name, *(read_image(path.with_name(f"frame{k}.png")) for k in (10, 11)), read_flo(path))
        if not pair.first.shape[:2] == pair.second.shape[:2] == pair.truth.shape[:2]:
            raise andor.DataError(f"the frames and the flow in {path.parent} differ in size")
        pairs.append(pair)
    if len(pairs) < 2:
        raise FileNotFoundError(f"{folder} needs two or more of NAME/flow10.flo; docs/motion.md says where to get them")
    return pairs


def train(model: andor.Model, pairs: Sequence[Pair], crops: int, seed: int) -> list[Weights]:
    """Weights for each round. They start from the last round's, and are learned on the candidates that those give."""
    rng, learned = np.random.default_rng(seed), []
    pairs = [pair.cropped(rng, CROP) for pair in pairs for _ in range(crops)]
    found: list[Velocities] = [{} for _ in pairs]
    model.weights.update(START)
    for scale in ROUNDS:
        hierarchies = [Hierarchy(pair, scale, before) for pair, before in zip(pairs, found, strict=True)]
        X, Y = [own.x for own in hierarchies], [own.annotation() for own in hierarchies]
        shares = [1 / own.bottom for own in hierarchies]
        model.fit(X, Y, "perceptron", SOLVER, sample_weight=shares, warm_start=True, seed=seed)
        learned.append({name: np.array(values) for name, values in model.weights.items()})
        found = [own.velocities(choice) for own, choice in zip(hierarchies, model.predict(X), strict=True)]
    return learned


def flows(model: andor.Model, learned: Sequence[Weights], pair: Pair) -> list[np.ndarray]:
    """The flow after each round that there are weights for."""
    velocities, found = {}, []
    for scale, weights in zip(ROUNDS, learned, strict=False):
        model.weights.update(weights)
        hierarchy = Hierarchy(pair, scale, velocities)
        velocities = hierarchy.velocities(model.predict([hierarchy.x])[0])
        found.append(interpolated(velocities, 1, pair.first.shape[:2]))
    return found


def dis_flow(pair: Pair) -> np.ndarray | None:
    """By OpenCV's dense inverse search at its medium preset, if OpenCV is installed."""
    try:
        import cv2
    except ImportError:
        return None
    frames = (np.rint(255 * frame).astype(np.uint8) for frame in (pair.first, pair.second))
    first, second = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)
    return cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(first, second, None)


def score(model: andor.Model, learned: Sequence[Weights], pair: Pair, compares: bool) -> tuple[dict, dict]:
    """A pair's figures, and its flows by their titles."""
    began, cpu = time.perf_counter(), time.process_time()
    found = flows(model, learned, pair)
    own = {"seconds": time.perf_counter() - began, "cpu_seconds": time.process_time() - cpu}
    errors = [endpoint_error(flow, pair.truth) for flow in found]
    own |= {"epe": errors[-1], "round_epe": errors}
    shown = {"truth": pair.truth, "first round": found[0], "last round": found[-1]}
    if (rival := dis_flow(pair)) is not None:
        own["dis_epe"], shown["DIS"] = endpoint_error(rival, pair.truth), rival
    if compares:
        own["untrained_epe"] = endpoint_error(flows(model, [START] * len(ROUNDS), pair)[-1], pair.truth)
    return own, shown


def dot_accuracies(model: andor.Model, learned: Sequence[Weights], trials: int, seed: int) -> dict[str, list[float]]:
    """At each coherence: how often the mean flow is nearest to the direction, of four, in which the dots moved."""
    rng = np.random.default_rng(seed)

    def is_found(coherence: float, distance: int) -> bool:
        direction = rng.integers(len(DIRECTIONS))
        display = random_dots(rng, DISPLAY, DOTS, coherence, distance * DIRECTIONS[direction])
        return np.argmax(DIRECTIONS @ flows(model, learned[:DOT_ROUNDS], display)[-1].mean((0, 1))) == direction

    return {
        name: [round(np.mean([is_found(coherence, distance) for _ in range(trials)]), 3) for coherence in COHERENCES]
        for name, distance in DISPLACEMENTS.items()
    }


def draw_flows(path: Path, pairs: Sequence[Pair], shown: dict[str, dict[str, np.ndarray]]) -> None:
    """A row for each pair, whose colours are full at its greatest true speed; and the key to the colours."""
    columns = 1 + len(shown[pairs[0].name])
    figure = Figure(figsize=(1.9 * columns + 0.9, 1.6 * len(pairs)), layout="constrained")
    grid = figure.subplots(len(pairs), columns + 1, squeeze=False, width_ratios=[2] * columns + [1])
    for row, pair in zip(grid, pairs, strict=True):
        fastest = max(np.nanmax(np.linalg.norm(pair.truth, axis=-1)), 1)
        pictures = {title: colour_wheel(flow, fastest) for title, flow in shown[pair.name].items()}
        key = np.stack(np.meshgrid(*[np.linspace(-1, 1, 65)] * 2), -1)
        wheel = np.where(np.linalg.norm(key, axis=-1, keepdims=True) <= 1, colour_wheel(key, 1), 1)
        pictures = {pair.name: pair.first, **pictures, f"{fastest:.0f} px": wheel}
        for axes, (title, picture) in zip(row, pictures.items(), strict=True):
            axes.imshow(picture)
            axes.set_title(title, fontsize=9)
            axes.set_axis_off()
    figure.savefig(path, dpi=90)


def draw_dots(path: Path, accuracies: dict[str, list[float]], trials: int) -> None:
    figure = Figure(figsize=(5.6, 3.6), layout="constrained")
    axes = figure.subplots()
    for (name, distance), style in zip(DISPLACEMENTS.items(), ("o-", "s--"), strict=True):
        axes.plot(COHERENCES, accuracies[name], style, label=f"{name}: {distance} pixels")
    axes.axhline(1 / len(DIRECTIONS), color="grey", linestyle=":", label="chance")
    axes.set(title=f"Synthetic random dots, {trials} displays a point", ylim=(0, 1.03))
    axes.set(xlabel="coherence: the share of dots that move together", ylabel="share of directions found")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=90)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--data", metavar="DIR", type=Path, help="Has NAME/frame10.png, frame11.png and flow10.flo for each pair."
)
@click.option("--synthetic", metavar="N", type=click.IntRange(2), help="Makes this many pairs, in place of --data.")
@click.option("--output", default=".", metavar="DIR", type=Path, help="Where to draw motion.png and motion_dots.png.")
@click.option("--folds", default=4, type=click.IntRange(2), help="Each is scored with weights from the others.")
@click.option("--crops", default=2, type=click.IntRange(1), help="Training examples from each pair.")
@click.option("--trials", default=40, type=click.IntRange(0), help="Random-dot displays for each point of the plot.")
@click.option("--untrained", "compares", is_flag=True, help="Also scores the weights that training starts from.")
@click.option("--threads", type=click.IntRange(1), help="By default, one for each core.")
@click.option("--seed", default=0, type=click.IntRange(0), help="Seeds the crops, and all that is synthetic.")
def main(
    data: Path | None,
    synthetic: int | None,
    output: Path,
    folds: int,
    crops: int,
    trials: int,
    compares: bool,
    threads: int | None,
    seed: int,
) -> None:
    if (data is None) == (synthetic is None):
        raise click.UsageError("give either --data or --synthetic")
    logger = logging.getLogger("andor")
    logger.addFilter(quiet := lambda record: "approximate" not in record.getMessage())  # Every round would say so.
    try:
        pairs = load(data) if data else [scene(seed + k) for k in range(synthetic)]
        output.mkdir(parents=True, exist_ok=True)
        model = andor.compile("motion", Layers=LAYERS)
        model.inference = andor.Inference(PROPAGATION, threads=threads or model.inference.threads)
        folds, figures, shown, training = min(folds, len(pairs)), {}, {}, 0.0
        for fold in range(folds):
            began = time.process_time()
            learned = train(model, [pair for k, pair in enumerate(pairs) if k % folds != fold], crops, seed)
            training += time.process_time() - began
            for pair in pairs[fold::folds]:
                figures[pair.name], shown[pair.name] = score(model, learned, pair, compares)
                rounded = {key: np.round(own, 3).tolist() for key, own in figures[pair.name].items()}
                print(pair.name, json.dumps(rounded), flush=True)
        each = {key: [own[key] for own in figures.values()] for key in figures[pairs[0].name]}
        result = {key: (np.max if "seconds" in key else np.mean)(own, 0).round(3).tolist() for key, own in each.items()}
        result["training_cpu_seconds"] = round(training, 1)
        if "dis_epe" not in result:
            result["dis_epe"] = None
            print("OpenCV is missing, so there is no comparison with DIS: pip install opencv-python-headless")
        draw_flows(output / "motion.png", pairs, shown)
        if trials:
            result["dots"] = dot_accuracies(model, learned, trials, seed)
            draw_dots(output / "motion_dots.png", result["dots"], trials)
    except (OSError, andor.Error) as error:
        raise click.ClickException(str(error)) from None
    finally:
        logger.removeFilter(quiet)
    print(f"drew in {output}. The mean errors, in pixels, and the times of the slowest pair:")
    print(json.dumps(result))


if __name__ == "__main__":
    main()
