"""Blended learning beside CCCP with converged inference, on synthetic grids where half of the pixels have no label."""

import warnings

import numpy as np
from scipy.ndimage import gaussian_filter
from timing import Measured, Row

import andor

SIDE, LABELS, FEATURES, HIDDEN = 32, 4, 12, 0.5
NEAR = 0.002  # Of the pixels: an error that is no more than this above CCCP's last has reached it.


def pictures(seed, count):
    """Each label has its own mean features, under noise that is the stronger."""
    rng, means = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(LABELS, FEATURES))
    Y = [gaussian_filter(rng.normal(size=(SIDE, SIDE, LABELS)), (4, 4, 0)).argmax(-1) for _ in range(count)]
    edges = {"right": np.ones((SIDE, SIDE - 1, 1)), "below": np.ones((SIDE - 1, SIDE, 1))}
    return [{"pixel": 0.4 * means[y] + rng.normal(size=(SIDE, SIDE, FEATURES)), **edges} for y in Y], Y


class Recorded:
    """A solver that keeps the weights of each pass."""

    def __init__(self, solver):
        self.solver, self.max_passes, self.weights = solver, solver.max_passes, []

    def needs_convexity(self, risk):
        return not isinstance(self.solver, andor.Blended)

    def minimise(self, objective, w, seed):
        for step in self.solver.minimise(objective, w, seed):
            objective.problem.load(step.w)
            self.weights.append(objective.problem.store.blocks())
            self.weights[-1] = {name: block.values.copy() for name, block in self.weights[-1].items()}
            yield step


def curve(solver, criterion):
    """The seconds and the test error after some of the passes. Both solvers minimise the same bound."""
    (X, Y), (X_test, Y_test), rng = pictures(1, 6), pictures(2, 10), np.random.default_rng(3)
    Y = [np.where(rng.random(y.shape) < HIDDEN, None, y) for y in Y]
    model, recorded = andor.compile("grid"), Recorded(solver)
    model.inference = andor.Inference("convex_bp", threads=1)
    with warnings.catch_warnings(action="ignore"):  # This only compiles.
        model.fit(X[:1], Y[:1], criterion, andor.Blended(max_passes=3))
    history = model.fit(X, Y, criterion, recorded).history
    model.inference, errors = andor.Inference("graph_cut"), []
    looked_at = np.unique(np.geomspace(1, len(history), 80).round().astype(int) - 1)
    for k in looked_at:
        model.weights.update(recorded.weights[k])
        errors.append(np.mean(np.not_equal(model.predict(X_test), Y_test)))
    return np.array([history[k].seconds for k in looked_at]), np.array(errors), history[-1].objective


def against_cccp(_):
    nested, blended = (curve(solver, "likelihood") for solver in (andor.LBFGS(), andor.Blended()))
    target = nested[1][-1] + NEAR
    # From this pass on, the error stays at the target or below.
    theirs, ours = (
        Measured(s[min(len(s) - 1, 1 + np.flatnonzero(e > target).max(initial=-1))]) for s, e, _ in (nested, blended)
    )
    check = f"test error {100 * nested[1][-1]:.2f}%, {100 * blended[1][-1]:.2f}%"
    yield Row("Hidden labels on grids: `blended`, to the test error of CCCP", "andor's CCCP", theirs, ours, check)
    check = f"objective {nested[2]:.1f}, {blended[2]:.1f}"
    yield Row("The same, until each stops", "andor's CCCP", Measured(nested[0][-1]), Measured(blended[0][-1]), check)
