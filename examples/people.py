"""The PARSE data set: photographs of people, with 14 joints marked on each."""

import csv
from pathlib import Path

import numpy as np

import andor
from andor import vision

type Marked = list[tuple[np.ndarray, np.ndarray]]


def read_people(folder: Path) -> tuple[Marked, Marked]:
    """For training and for test: each image, with the row and the column of each joint's pixel."""
    if not (folder / "joints.csv").is_file():
        raise FileNotFoundError(f"{folder} has no joints.csv; docs/pose.md says where to find the data")
    people = {"train": [], "test": []}
    with (folder / "joints.csv").open(newline="", encoding="utf-8") as file:
        for line, row in enumerate(list(csv.reader(file))[1:], 2):
            try:
                joints, part = np.array(row[2:], float).reshape(14, 2)[:, ::-1], people[row[1]]
            except ValueError, KeyError:
                raise andor.DataError(f"{file.name}:{line}: expected an image, train or test, and 28 numbers") from None
            part.append((vision.read_image(folder / "images" / row[0]), joints))
    if len(people["train"]) < 3 or not people["test"]:
        raise andor.DataError(f"{file.name} needs at least three people to train on, and one to test on")
    return people["train"], people["test"]
