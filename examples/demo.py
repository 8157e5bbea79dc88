"""Compiles demo.andor, trains it to segment synthetic signals, and scores it on held-out ones."""

import json
import time
from pathlib import Path

import numpy as np

import andor
from andor.metrics import evaluate

LENGTHS = {"rest": (1, 2), "walk": (4, 5, 6), "run": (2, 3)}  # How many frames each kind of segment may last.
NOISE = 0.4


def synthetic(count: int, random: np.random.Generator) -> tuple[list, list]:
    """Signals of six segments. Each kind raises a channel of its own, under Gaussian noise, and never repeats."""
    X, Y, kinds = [], [], list(LENGTHS)
    for _ in range(count):
        frames, segments = [], {}
        for kind in np.cumsum(random.integers(1, len(kinds), 6)) % len(kinds):
            length = int(random.choice(LENGTHS[kinds[kind]]))
            segments[len(frames), length] = kinds[kind]
            frames += [kind] * length
        X.append(random.normal(np.eye(len(kinds))[frames], NOISE))
        Y.append(segments)
    return X, Y


def _shown(segments: dict) -> str:
    return " ".join(f"{kind}[{start}..{start + length}]" for (start, length), kind in segments.items())


def main() -> None:
    random = np.random.default_rng(0)
    (X_train, Y_train), (X_test, Y_test) = synthetic(200, random), synthetic(200, random)

    model = andor.compile(Path(__file__).with_name("demo.andor"))
    print(model.describe())
    print(f"\nTraining on {len(X_train)} synthetic signals. The first run also compiles machine code.", flush=True)
    began = time.perf_counter()
    model.fit(X_train, Y_train)
    training = {
        "seconds": round(time.perf_counter() - began, 2),
        "passes": len(model.history),
        "objective": model.history[-1].objective,
    }

    predictions = model.predict(X_test)
    print(f"\nA held-out signal: {_shown(Y_test[0])}\nIts prediction:    {_shown(predictions[0])}")
    print(f"\nWhole segments of {len(X_test)} held-out synthetic signals, in percent:")
    print(json.dumps(evaluate(model, Y_test, predictions) | training))


if __name__ == "__main__":
    main()
