"""Reads handwritten words with a linear-chain CRF: trains on fold 1 of the OCR letters, and tests on the other nine."""

import json
import time
from pathlib import Path
from zipfile import BadZipFile

import click
import numpy as np

import andor
from andor.metrics import evaluate

TRAINING_FOLD = 1
PIXELS = 16 * 8


def _read_archive(path: Path) -> tuple[np.ndarray, ...]:
    with np.load(path) as archive:
        return tuple(archive[key] for key in ("pixels", "labels", "offsets", "folds"))


def _read_table(path: Path) -> tuple[np.ndarray, ...]:
    """Taskar's file has a line for each letter: id, letter, next id, word, position, fold, and the pixels."""
    table = np.loadtxt(
        path, np.int32, converters={1: "abcdefghijklmnopqrstuvwxyz".index}, ndmin=2, encoding="utf-8-sig"
    )
    if table.shape[1] != 6 + PIXELS:
        raise ValueError(f"expected {6 + PIXELS} columns, not {table.shape[1]}")
    last_letters = np.flatnonzero(table[:, 2] == -1)
    return table[:, 6:], table[:, 1], np.append(0, last_letters + 1), table[last_letters, 5]


def _read(folder: Path) -> tuple[np.ndarray, ...]:
    readers = {"letters.npz": _read_archive, "letter.data.gz": _read_table, "letter.data": _read_table}
    for name, read in readers.items():
        if (folder / name).is_file():
            try:
                return read(folder / name)
            except (ValueError, KeyError, EOFError, BadZipFile) as error:
                raise andor.DataError(f"{folder / name}: {error}") from None
    raise FileNotFoundError(f"{folder} has none of {', '.join(readers)}; docs/examples.md says where to find them")


def load(folder: str | Path) -> tuple[list, list, list, list]:
    """X_train, Y_train, X_test, Y_test: for each word, an (n, 128) array of pixels and its n letters, from 0 for a."""
    pixels, labels, offsets, folds = _read(Path(folder))
    X = np.split(pixels.reshape(-1, PIXELS).astype(float), offsets[1:-1])
    Y = np.split(labels.astype(int), offsets[1:-1])
    train, test = np.flatnonzero(folds == TRAINING_FOLD), np.flatnonzero(folds != TRAINING_FOLD)
    return [X[i] for i in train], [Y[i] for i in train], [X[i] for i in test], [Y[i] for i in test]


@click.command(help=__doc__)
@click.option("--data", required=True, metavar="DIR", help="The folder with letters.npz or letter.data[.gz].")
def main(data: str) -> None:
    try:
        X_train, Y_train, X_test, Y_test = load(data)
        began = time.perf_counter()
        model = andor.compile("dense_chain").fit(X_train, Y_train, C=0.5)
    except (OSError, andor.Error) as error:
        raise click.ClickException(str(error)) from None
    training = {
        "seconds": round(time.perf_counter() - began, 2),
        "passes": len(model.history),
        "objective": model.history[-1].objective,
    }
    print(json.dumps(evaluate(model, Y_test, model.predict(X_test)) | training))


if __name__ == "__main__":
    main()
