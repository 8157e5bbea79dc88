"""Cross-validates MI-SVM and mi-SVM on Elephant, Fox, Tiger, MUSK1 and MUSK2, and prints their bag accuracies."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import click
import numpy as np

import andor

try:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
    from sklearn.preprocessing import StandardScaler
except ModuleNotFoundError:
    raise SystemExit("This example needs scikit-learn: in andor's folder, run pip install '.[examples]'") from None

# Each set's candidates for C. MUSK2 has by far the most instances, so a search there would take most of the run.
SETS = dict.fromkeys(["elephant", "fox", "tiger", "musk1"], (1.0, 4.0, 16.0)) | {"musk2": (1.0,)}
WITH_KERNEL = ("musk1", "musk2")
LANDMARKS = 200
INNER_FOLDS = 3
SOLVER = andor.FrankWolfe(gap=0.01)  # Looser than the default, as there are hundreds of fits.

type Bags = list[np.ndarray]


def witness(train: Bags, labels: np.ndarray, test: Bags, C: float) -> list[bool]:
    """MI-SVM: a bag's margin is that of its best instance."""
    return andor.compile("witness").fit(train, labels, "hinge", SOLVER, C).predict(test)


def instance_labels(train: Bags, labels: np.ndarray, test: Bags, C: float) -> list[bool]:
    """mi-SVM: each instance has a margin, against a label that training fills in."""
    Y = [{"positive": label} for label in labels]
    model = andor.compile("instance_labels").fit(train, Y, andor.Hinge(impute=True), SOLVER, C)
    return [outputs["positive"] for outputs in model.predict(test)]


LEARNERS = (witness, instance_labels)


def load(path: Path) -> tuple[Bags, np.ndarray]:
    """For each bag, an array with a row for each instance; and whether each bag is positive."""
    if not path.is_file():
        raise FileNotFoundError(f"{path.parent} has no {path.name}; docs/examples.md says where to find the data")
    try:
        with np.load(path) as archive:
            features, ids, labels = (archive[key] for key in ("features", "bag_ids", "bag_labels"))
        return [features[ids == bag].astype(float) for bag in range(len(labels))], labels > 0
    except (ValueError, KeyError, IndexError, EOFError, BadZipFile) as error:
        raise andor.DataError(f"{path}: {error}") from None


@dataclass(frozen=True)
class Experiment:
    bags: Bags
    labels: np.ndarray
    with_kernel: bool
    candidates: Sequence[float]
    seed: int

    def features(self, train: np.ndarray) -> Bags:
        """Every bag's features, fitted to the training bags. Their instances get a mean squared norm of 1, so that
        C means the same for every set."""
        owners = np.repeat(np.arange(len(self.bags)), list(map(len, self.bags)))
        rows, seen = np.concatenate(self.bags), np.isin(owners, train)
        rows = rows[:, np.ptp(rows[seen], axis=0) > 0]
        if self.with_kernel:  # MUSK's features are raw; those of the images come scaled.
            rows = StandardScaler().fit(rows[seen]).transform(rows)
            kernel = Nystroem(n_components=min(LANDMARKS, seen.sum()), random_state=self.seed)
            rows = kernel.fit(rows[seen]).transform(rows)
        rows = (rows - rows[seen].mean(0)) / np.sqrt(rows[seen].var(0).sum())
        return np.split(rows, np.flatnonzero(np.diff(owners)) + 1)

    def hits(self, train: np.ndarray, test: np.ndarray, learners: Sequence, candidates: Sequence[float]) -> np.ndarray:
        """How many test bags each learner gets right with each C."""
        bags = self.features(train)
        data = [bags[i] for i in train], self.labels[train], [bags[i] for i in test]
        return np.array([np.sum(learner(*data, C) == self.labels[test]) for learner in learners for C in candidates])

    def choose(self, train: np.ndarray) -> float:
        """C, by a cross-validation within the training bags. MI-SVM chooses for both, as it is the quicker to fit."""
        if len(self.candidates) == 1:
            return self.candidates[0]
        folds = StratifiedKFold(INNER_FOLDS, shuffle=True, random_state=self.seed).split(train, self.labels[train])
        hits = sum(self.hits(train[inner], train[held_out], [witness], self.candidates) for inner, held_out in folds)
        return self.candidates[np.argmax(hits)]

    def accuracies(self, folds: int, repeats: int) -> list[float]:
        splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=self.seed)
        splits = splitter.split(self.bags, self.labels)
        hits = sum(self.hits(train, test, LEARNERS, [self.choose(train)]) for train, test in splits)
        return np.round(100 * hits / (repeats * len(self.bags)), 2).tolist()


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--data", required=True, metavar="DIR", type=Path, help="The folder with elephant.npz and the others.")
@click.option("--set", "names", multiple=True, default=list(SETS), type=click.Choice(SETS), help="A set to run.")
@click.option(
    "-C",
    "candidates",
    multiple=True,
    type=click.FloatRange(0, min_open=True),
    help="The weight of the data. Given several times, a nested cross-validation chooses.  [default: by set]",
)
@click.option("--folds", default=10, type=click.IntRange(2), help="The folds of each cross-validation.")
@click.option("--repeats", default=2, type=click.IntRange(1), help="How many cross-validations to average.")
@click.option("--seed", default=0, type=click.IntRange(0), help="Seeds the folds and the kernel's landmarks.")
def main(data: Path, names: list[str], candidates: list[float], folds: int, repeats: int, seed: int) -> None:
    figures = {}
    try:
        for name, (bags, labels) in {name: load(data / f"{name}.npz") for name in names}.items():
            experiment = Experiment(bags, labels, name in WITH_KERNEL, candidates or SETS[name], seed)
            accuracies = experiment.accuracies(folds, repeats)
            print("{}: MI-SVM {}, mi-SVM {}".format(name, *accuracies), flush=True)
            figures[name] = max(accuracies)
            figures |= {f"{name}_{it.__name__}": accuracy for it, accuracy in zip(LEARNERS, accuracies, strict=True)}
    except (OSError, ValueError, andor.Error) as error:
        raise click.ClickException(str(error)) from None
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
