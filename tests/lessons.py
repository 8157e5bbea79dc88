"""What criteria and their bounds must agree with the enumerator on, for any grammar."""

from collections import namedtuple
from itertools import pairwise

import numpy as np

import andor
import reference
from andor_runtime.kernels.driver import ask
from andor_runtime.kernels.jit import entry
from andor_runtime.task import Task

TOLERANCE = 1e-9
SENTINELS = andor.UNSET, andor.Partial
C = 0.7

Example = namedtuple("Example", "x derivations losses agreeing")


def assert_close(found, expected, what, tolerance=TOLERANCE):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=what)


def assert_ordered(*values, what="", tolerance=TOLERANCE):
    for low, high in pairwise(values):
        assert np.all(low <= high + tolerance * (1 + np.abs(high))), f"{what}: {low} is above {high}"


def with_loss(example, scale):
    pairs = zip(example.derivations, example.losses, strict=True)
    return [found._replace(score=found.score + scale * loss) for found, loss in pairs]


@entry
def listed(oracle, k):
    return ask(oracle, k)


class Lesson:
    """A trial's examples with random annotations and sample weights. If `stray`, the annotations are drawn as if no
    weight were forbidden, so that the nearest derivations must stand for some of them."""

    def __init__(self, trial, stray=False):
        self.trial, self.model, self.examples, self.Y = trial, trial.model, [], []
        grammar, rng = trial.grammar, trial.rng
        finite = {name: np.nan_to_num(values, neginf=0) for name, values in trial.weights.items()}
        for x, found in trial.possible():
            pool = self._derivations(x, finite) or found if stray else found
            annotation = grammar.random_annotation(x, pool[rng.integers(len(pool))], rng, *SENTINELS)
            losses = grammar.annotation_losses(x, found, annotation, *SENTINELS)
            nearest = [d for d, loss in zip(found, losses, strict=True) if loss <= losses.min() + 1e-11]
            self.examples.append(
                Example(x, found, losses, grammar.agreeing(x, found, annotation, *SENTINELS) or nearest)
            )
            self.Y.append(trial.bare(annotation))
        self.X, self.sample_weight = [it.x for it in self.examples], rng.uniform(0.5, 2, len(self.Y))
        self.unreachable = "nearest" if stray else "error"

    def _derivations(self, x, weights):
        try:
            return self.trial.grammar.derivations(x, weights, limit=200_000)
        except reference.Fault, reference.TooMany:
            return []

    def _feature_range(self, x, derivations, temperature):
        """The least and the greatest gradient of each weight, which differ only where a hard maximum is tied."""
        grammar, top = self.trial.grammar, reference.log_partition(derivations, 0)
        tied = {frozenset(d.features.items()): [d] for d in derivations if d.score >= top - 1e-9 * (1 + abs(top))}
        choices = [derivations] if temperature else tied.values()
        each = [self._flat(grammar.expected_features(x, found, temperature)) for found in choices]
        return np.array([np.min(each, axis=0), np.max(each, axis=0)])

    def _flat(self, by_name):
        weights = self.model.signature.weights
        return np.concatenate([np.zeros(0), *(np.ravel(np.asarray(by_name[weight.name])) for weight in weights)])

    def _option(self, name):
        shapes = self.trial.weights
        return self._flat(
            {w.name: np.full(shapes[w.name].shape, getattr(w, name)) for w in self.model.signature.weights}
        )

    def check_objective(self, criterion, name=None):
        w, temperature = self._flat(self.trial.weights), criterion.temperature
        learned = np.isfinite(w) & (self._option("fixed") == 0)
        w = np.where(learned, w, 0)
        slopes = self._option("decay") * w
        expected = slopes @ w / 2
        for example, factor in zip(self.examples, C * self.sample_weight, strict=True):
            free = with_loss(example, criterion.loss_scale)
            other = example.agreeing if criterion.reference == "agree" else example.derivations
            expected += factor * (
                reference.log_partition(free, temperature) - reference.log_partition(other, temperature)
            )
            ranges = [self._feature_range(example.x, found, temperature) for found in (free, other)]
            slopes = slopes + factor * learned * (ranges[0] - ranges[1][::-1])
        value, gradient = self.model.objective(
            self.X, self.Y, name or criterion, C, sample_weight=self.sample_weight, unreachable=self.unreachable
        )
        assert_close(value, expected, f"the objective of {criterion}")
        assert_ordered(slopes[0], self._flat(gradient), slopes[1], what=f"the gradient of {criterion}")

    def check_listing(self, criterion):
        """What the solvers get for one example at a time is what the batch gives for that example."""
        task = Task(criterion, C, andor.L2(), None, None, self.unreachable, self.model.inference)
        problem = task.at_present_weights(self.model.state, self.X, self.Y)[0]
        w = problem.stored[problem.slots]
        free, agreeing = (criterion.temperature, criterion.loss_scale, False), (criterion.temperature, 0, True)
        for keeper, query, *less in (
            (problem.oracle(*free), free),
            (problem.oracle(*agreeing), agreeing),
            *([(whole, free, agreeing)] if (whole := problem.less_reference(*free[:2])) else []),
        ):
            for k, factors in list(enumerate(np.eye(len(self.X))))[-2:]:
                while (answer := listed(keeper.oracle, k))[1] < 0:
                    keeper.recover()
                value, count = answer
                gradient = np.bincount(keeper.oracle.slots[:count], keeper.oracle.credits[:count], len(problem.stored))
                expected = problem.soft_maximum(w, *query, factors)
                for other in less:
                    expected = list(map(np.subtract, expected, problem.soft_maximum(w, *other, factors), strict=True))
                assert_close(value, expected[0], f"the listed value of {query}")
                assert_close(gradient[problem.slots], expected[1], f"the listed gradient of {query}")

    def check_bounds(self):
        found, soft = self.model.bounds(self.X, self.Y, self.unreachable), reference.log_partition
        for i, example in enumerate(self.examples):
            _, everything, losses, agreeing = example
            expected = {
                "expected_loss": soft(with_loss(example, 1)) - soft(everything),
                "ramp": soft(with_loss(example, 1), 0) - soft(everything, 0),
                "hinge": soft(with_loss(example, 1), 0) - soft(agreeing, 0),
                "softmax_margin": soft(with_loss(example, 1)) - soft(agreeing),
                "likelihood": soft(everything) - soft(agreeing),
                "mean_loss": reference.probabilities(everything) @ losses,
                "max_loss": losses.max(),
                "log_count": np.log(len(everything)),
            }
            for name, value in expected.items():
                assert_close(getattr(found, name)[i], value, name, 1e-6 if name == "mean_loss" else TOLERANCE)
            best = losses[reference.probabilities(everything, 0) > 0]
            assert np.abs(best - found.best_loss[i]).min() < TOLERANCE, "best_loss"
            assert found.support[i] == (expected["hinge"] > TOLERANCE)
        return found
