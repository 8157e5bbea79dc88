"""Finds the box of a cluttered room, beside the same model with no clutter. It learns from synthetic rooms, of which
only the boxes are annotated, and then scores itself on others, or draws on your own photograph."""

import json
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

import click
import numpy as np
from room_cues import CUES, LINES, Grid, View, annotation, by_quarters, inputs
from room_rendering import Room, render
from scipy import ndimage

import andor

try:
    from PIL import Image, ImageOps
except ModuleNotFoundError:
    raise SystemExit("This example needs Pillow: in andor's folder, run pip install '.[examples]'") from None

# For C and the temperature. Convex BP counts a ray's entropy once for each of its cells, so clutter needs a low one.
CANDIDATES = {True: list(product((0.3, 1), (0.03,))), False: list(product((1, 10, 100), (0.03, 1, 3, 10)))}
PROPAGATION = andor.ConvexBP(tolerance=1e-3)
SOLVER = {True: andor.Blended(3e-3, sweeps=12, propagation=PROPAGATION), False: andor.Blended(1e-4)}
TRAINING, VALIDATION, TEST = range(3)
AT_ONCE = 50  # Test rooms in memory.
DRAWN = 1280  # The longer side of a drawn photograph, at most.
RED, YELLOW, BLUE = np.array([[1, 0.1, 0.1], [1, 0.95, 0], [0, 0.2, 1]])


@dataclass(frozen=True)
class Example:
    room: Room
    view: View
    x: dict[str, np.ndarray]
    rays: np.ndarray


def example(seed: tuple[int, ...], width: int, grid: Grid) -> Example:
    room = render(seed, width)
    view = View(room.vanishing, room.faces.shape, grid)
    rays, wrong = annotation(view, room.corners)
    return Example(room, view, inputs(room.colours, view) | {"wrong": wrong}, rays)


def _inputs(examples: list[Example], with_clutter: bool) -> list[dict[str, np.ndarray]]:
    return [own.x if with_clutter else by_quarters(own.x) for own in examples]


def _inference(with_clutter: bool, threads: int | None) -> andor.Inference:
    """With clutter, annotated and free rooms take the same bound, so that both count its entropy alike."""
    options = {} if threads is None else {"threads": threads}
    return andor.Inference(method=PROPAGATION if with_clutter else "auto", **options)


def untrained(grid: Grid, with_clutter: bool, threads: int | None = None) -> andor.Model:
    """It starts out knowing only which lines each face cannot have. From noise, clutter takes on other meanings."""
    constants = asdict(grid if with_clutter else Grid(grid.Rays, 1, 1))
    model = andor.compile("room_layout", Clutter=int(with_clutter), **constants)
    model.inference = _inference(with_clutter, threads)
    look = np.zeros((4, CUES))
    look[:, :LINES] = 3
    look[range(4), [2, 0, 1, 1]] = -10
    model.weights.update(look=look, mess=np.zeros(CUES - LINES), smooth=np.zeros(2))
    return model


def loaded(path: Path, threads: int | None) -> tuple[andor.Model, Grid]:
    model = andor.load(path)
    constants = json.loads(model.signature.overrides)
    if constants.pop("Clutter", None) != 1 or constants.keys() != asdict(Grid()).keys():
        raise ValueError(f"{path} was not written by this example's --save")
    model.inference = _inference(True, threads)
    return model, Grid(**constants)


def faces(view: View, rays: np.ndarray) -> np.ndarray:
    return view.faces(view.grid.rays[rays])


def clutter(view: View, y: dict[str, np.ndarray]) -> np.ndarray:
    return y["clutter"].ravel()[view.cells] > 0


def error(own: Example, rays: np.ndarray) -> float:
    """The percentage of pixels that are on another face than the renderer's."""
    return 100 * float(np.mean(faces(own.view, rays) != own.room.faces))


def train(
    training: list[Example], validation: list[Example], with_clutter: bool, threads: int | None
) -> tuple[andor.Model, dict[str, float]]:
    """Gives the candidate that does best on the validation rooms."""
    X, Y = _inputs(training, with_clutter), [{"ray": own.rays, "clutter": None} for own in training]
    began, tried = time.process_time(), []
    for C, temperature in CANDIDATES[with_clutter]:
        model = untrained(training[0].view.grid, with_clutter, threads)
        model.fit(X, Y, andor.SoftmaxMargin(temperature, loss_scale=100), SOLVER[with_clutter], C, warm_start=True)
        found = model.predict(_inputs(validation, with_clutter))
        mean = np.mean([error(own, y["ray"]) for own, y in zip(validation, found, strict=True)])
        click.echo(
            f"clutter {with_clutter}, C {C}, T {temperature}: {len(model.history)} passes, {mean:.2f}%", err=True
        )
        tried.append((model, {"C": C, "temperature": temperature, "validation_error": mean}))
    model, chosen = min(tried, key=lambda pair: pair[1]["validation_error"])
    return model, chosen | {"cpu_seconds": time.process_time() - began}


def overlap(found: float, furniture: float, both: float) -> dict[str, float]:
    """From shares of all pixels. By chance, as much clutter would be found, but anywhere."""
    chance = found * furniture
    return {
        "clutter_iou": 100 * both / max(found + furniture - both, 1e-12),
        "chance_iou": 100 * chance / max(found + furniture - chance, 1e-12),
        "clutter_precision": 100 * both / max(found, 1e-12),
        "clutter_recall": 100 * both / max(furniture, 1e-12),
        "furniture": 100 * furniture,
    }


def painted(
    colours: np.ndarray, boxes: Iterable[tuple[np.ndarray, np.ndarray]], mess: np.ndarray | None = None
) -> np.ndarray:
    """Tints the clutter, and draws each map of faces' edges in its colour."""
    picture = colours.copy() if mess is None else np.where(mess[..., None], 0.45 * colours + 0.55 * RED, colours)
    size = 2 + max(colours.shape) // 400
    for labels, colour in boxes:
        picture[ndimage.maximum_filter(labels, size) != ndimage.minimum_filter(labels, size)] = colour
    return np.round(255 * picture).astype(np.uint8)


def evaluate(
    model: andor.Model, plain: andor.Model, seeds: list[tuple[int, ...]], width: int, grid: Grid, output: Path
) -> dict[str, float]:
    """Scores both models on these rooms. Draws those at the quartiles of the error, and the worst."""
    rows, pictures = [], []
    for start in range(0, len(seeds), AT_ONCE):
        examples = [example(seed, width, grid) for seed in seeds[start : start + AT_ONCE]]
        found = model.predict(_inputs(examples, True)), plain.predict(_inputs(examples, False))
        for own, y, other in zip(examples, *found, strict=True):
            room, mess = own.room, clutter(own.view, y)
            errors = [error(own, rays) for rays in (y["ray"], other["ray"], own.rays)]
            rows.append([*errors, mess.mean(), room.furniture.mean(), np.mean(mess & room.furniture)])
            boxes = [[(room.faces, BLUE), (faces(own.view, it["ray"]), YELLOW)] for it in (other, y)]
            panels = [painted(room.colours, []), painted(room.colours, boxes[0]), painted(room.colours, boxes[1], mess)]
            pictures.append(np.vstack([np.pad(it, ((2, 2), (2, 2), (0, 0)), constant_values=255) for it in panels]))
    table = np.array(rows)
    shown = np.argsort(table[:, 0])[np.arange(1, 5) * (len(table) - 1) // 4]
    Image.fromarray(np.hstack([pictures[k] for k in shown])).save(output)
    result = dict(zip(("error", "error_without_clutter", "error_of_nearest_rays"), table[:, :3].mean(0), strict=True))
    result["standard_error_of_gain"] = np.std(table[:, 1] - table[:, 0]) / np.sqrt(max(1, len(table) - 1))
    return result | overlap(*table[:, 3:].mean(0))


def photograph(path: Path, points: np.ndarray, side: int, grid: Grid) -> tuple[np.ndarray, View]:
    """Scaled so that its longer side is no more than `side`. The vanishing points are in the file's own pixels."""
    with Image.open(path) as file:
        whole = ImageOps.exif_transpose(file).convert("RGB")
    small = whole.copy()
    small.thumbnail((side, side), Image.Resampling.LANCZOS)
    vanishing = np.column_stack([points * np.divide(small.size, whole.size), np.ones(3)])
    return np.asarray(small) / 255, View(vanishing, small.size[::-1], grid)


def draw_on(
    model: andor.Model, small: tuple[np.ndarray, View], large: tuple[np.ndarray, View], output: Path
) -> dict[str, object]:
    (y,), (colours, view) = model.predict([inputs(*small)]), large
    mess = clutter(view, y)
    Image.fromarray(painted(colours, [(faces(view, y["ray"]), YELLOW)], mess)).save(output)
    return {"rays": y["ray"].tolist(), "clutter": round(100 * mess.mean(), 2)}


def _point(name: str, lines: str):
    return click.option(name, type=(float, float), metavar="X Y", help=f"Where the photograph's {lines} meet.")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--output", default="rooms.png", metavar="FILE", type=Path, help="Where to draw.")
@click.option("--rooms", default=(80, 60, 300), type=click.IntRange(1), nargs=3, help="For training, validation, test.")
@click.option("--width", default=256, type=click.IntRange(32), help="Of the pictures that cues are taken from.")
@click.option("--rays", default=Grid.Rays, type=click.IntRange(2), help="For each side of the front wall.")
@click.option(
    "--cells", default=(Grid.Rows, Grid.Columns), type=click.IntRange(1), nargs=2, help="Of each quarter: down, across."
)
@click.option("--seed", default=0, type=click.IntRange(0), help="Seeds the rooms.")
@click.option("--threads", type=click.IntRange(1), help="By default, one for each core.")
@click.option("--save", metavar="FILE", type=Path, help="Where to keep the model with clutter.")
@click.option(
    "--load",
    metavar="FILE",
    type=Path,
    help="A saved model, in place of training it.",
)
@click.option("--photo", metavar="FILE", type=Path, help="A photograph to draw on, in place of the test rooms.")
@_point("--across", "horizontal lines along the front wall")
@_point("--down", "vertical lines")
@_point("--ahead", "lines that run towards the front wall")
def main(output, rooms, width, rays, cells, seed, threads, save, load, photo, across, down, ahead) -> None:
    if len({it is None for it in (photo, across, down, ahead)}) > 1:
        raise click.UsageError("--photo, --across, --down and --ahead go together")
    if load and not photo:
        raise click.UsageError("--load needs --photo")
    if output.suffix.lower() not in Image.registered_extensions():
        raise click.UsageError("--output must be named as a picture, such as rooms.png")
    if missing := [path.parent for path in (output, save) if path and not path.parent.is_dir()]:
        raise click.UsageError(f"there is no folder {missing[0]}")
    grid, seeds = Grid(rays, *cells), [[(seed, part, k) for k in range(count)] for part, count in enumerate(rooms)]
    try:
        if load:
            model, grid = loaded(load, threads)
        # A bad photograph should not wait for training.
        sizes = [photograph(photo, np.array([across, down, ahead]), side, grid) for side in (width, DRAWN) if photo]
        if not load:
            known = [[example(own, width, grid) for own in seeds[part]] for part in (TRAINING, VALIDATION)]
            model, chosen = train(*known, True, threads)
        if save:
            model.save(save)
        if photo:
            result = draw_on(model, *sizes, output)
            print(f"wrote {output}: the box in yellow, and the clutter in red")
        else:
            plain, other = train(*known, False, threads)
            result = evaluate(model, plain, seeds[TEST], width, grid, output)
            result |= chosen | {f"{key}_without_clutter": value for key, value in other.items()}
            result = {key: round(float(value), 2) for key, value in result.items()}
            print(
                f"wrote {output}: synthetic rooms, with the true box in blue and those found without and with clutter"
            )
    except (OSError, ValueError, andor.Error) as problem:
        raise click.ClickException(str(problem)) from None
    print(json.dumps(result))


if __name__ == "__main__":
    main()
