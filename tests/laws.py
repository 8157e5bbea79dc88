"""What every query must agree with the enumerator on, for any grammar."""

import numpy as np
import pytest

import andor
import reference
from andor.compiling import differentiable_copy
from andor_runtime.differentiable import Differentiable
from andor_runtime.inference import pairs
from lessons import SENTINELS, Lesson, assert_close

MOST = 12


class Trial:
    """A case with weights, in the compiler and in the enumerator."""

    walks = True

    def __init__(self, case, seed=0, scale=1.0, forbidden=0.0):
        self.rng = np.random.default_rng(seed)
        self.grammar = reference.Grammar(case.source, **case.given)
        self.model = andor.compile_text(case.source, **case.given)
        self.examples = case.examples(self.rng)
        drawn = self.grammar.random_weights(self.examples[0], self.rng, forbidden)
        self.weights = {name: values * scale for name, values in drawn.items()}
        self.model.weights.update(self.weights)
        self.derivations = [self.grammar.derivations(x, self.weights) for x in self.examples]
        self.names = [output.name for output in self.model.signature.outputs]

    def by_name(self, result):
        return {self.names[0]: result} if len(self.names) == 1 else result

    def bare(self, annotation):
        return annotation.get(self.names[0]) if len(self.names) == 1 else annotation

    def possible(self):
        return [(x, found) for x, found in zip(self.examples, self.derivations, strict=True) if found]

    def annotated(self):
        """Each example that has a derivation, a partial annotation, and the derivations that agree with it."""
        for x, found in self.possible():
            annotation = self.grammar.random_annotation(x, found[self.rng.integers(len(found))], self.rng, *SENTINELS)
            yield x, self.bare(annotation), found, self.grammar.agreeing(x, found, annotation, *SENTINELS)

    def matching(self, x, found, prediction):
        return self.grammar.agreeing(x, found, self.by_name(prediction), *SENTINELS)

    def check_queries(self, examples, derivations, given=None):
        model, grammar = self.model, self.grammar
        for temperature in (1, 0.4, 0):
            expected = [reference.log_partition(found, temperature) for found in derivations]
            assert_close(model.log_partition(examples, given, temperature), expected, f"log Z at T = {temperature}")
        if self.walks:
            self.check_best(examples, derivations, given)
        keep = [i for i, found in enumerate(derivations) if found]
        examples, derivations = [examples[i] for i in keep], [derivations[i] for i in keep]
        given = given and [given[i] for i in keep]
        if self.walks:
            self.check_distribution(examples, derivations, given)
        for x, found, outputs in zip(examples, derivations, model.predict(examples, given, "best"), strict=True):
            best = reference.log_partition(self.matching(x, found, outputs), 0)
            assert_close(best, reference.log_partition(found, 0), "the score of the prediction")
        marginals, risky = model.marginals(examples, given), None
        if not model.signature.has_cost and not any(data.loss_only for data in model.signature.inputs):
            risky = model.predict(examples, given, decision="risk")
        for i, (x, found) in enumerate(zip(examples, derivations, strict=True)):
            for name, expected in grammar.marginals(x, found).items():
                assert self.by_name(marginals[i])[name].shape == expected.shape
                assert_close(self.by_name(marginals[i])[name], expected, f"the marginals of {name}")
            if risky:
                chosen = self.matching(x, found, risky[i])[0]
                assert_close(
                    grammar.expected_loss(x, chosen, found),
                    min(grammar.expected_losses(x, found)),
                    "the risk",
                )

    def check_best(self, examples, derivations, given):
        """The k best, with k above the count where that is small."""
        for x, found, best in zip(examples, derivations, self.model.best(examples, MOST, given), strict=True):
            assert_close(
                [it.score for it in best], sorted((it.score for it in found), reverse=True)[:MOST], "the k best"
            )
            assert len({str(it.tree) for it in best}) == len(best), "each has a tree of its own"
            assert all(it.exact and it.bound == pytest.approx(best[0].score) for it in best)
            for it in best[:: MOST // 3]:
                self.check_derivation(x, found, it)

    def check_derivation(self, x, found, it):
        assert min(abs(own.score - it.score) for own in self.matching(x, found, it.outputs)) < 1e-9 * (
            1 + abs(it.score)
        )

    def check_distribution(self, examples, derivations, given):
        model = self.model
        assert_close(model.entropy(examples, given), list(map(reference.entropy, derivations)), "the entropy", 1e-8)
        answers = zip(model.marginals(examples, given, 0), model.sample(examples, 2, given, seed=0), strict=True)
        for x, found, (best_scores, samples) in zip(examples, derivations, answers, strict=True):
            for name, expected in self.grammar.marginals(x, found, 0).items():
                assert_close(self.by_name(best_scores)[name], expected, f"the max-marginals of {name}")
            for it in samples:
                self.check_derivation(x, found, it)

    def check_free(self):
        self.check_queries(self.examples, self.derivations)
        for x, found in zip(self.examples, self.derivations, strict=True):
            if not found:
                with pytest.raises(andor.NoDerivation):
                    self.model.predict([x])

    def check_given(self):
        if self.possible():
            examples, annotations, _, agreeing = map(list, zip(*self.annotated(), strict=True))
            self.check_queries(examples, agreeing, annotations)

    def check_slopes(self, temperature):
        """The gradient by the real inputs, against finite differences along a random direction."""
        names = [it.name for it in self.model.signature.inputs if it.type == "real" and not it.loss_only]
        for x, _ in self.possible()[-1:] * bool(names):
            model, step = differentiable_copy(self.model), {n: self.rng.normal(size=np.shape(x[n])) for n in names}
            found = Differentiable.soft_maximum(model.queries([x]), temperature).gradients(np.array([-2.0]), names)
            moved = [x | {name: x[name] + size * step[name] for name in names} for size in (-1e-6, 1e-6)]
            below, above = (model.log_partition(moved, None, temperature) - found.values) / 1e-6
            if abs(above + below) < 1e-3:  # Otherwise it is at a kink, or a jump.
                slope = sum(found.inputs[name] @ step[name].ravel() for name in names)
                assert_close(slope, below - above, f"the slope at T = {temperature}", 1e-5)

    def check_learning(self, criteria, stray=False):
        if self.possible():
            lesson = Lesson(self, stray)
            for criterion in criteria:
                lesson.check_objective(criterion)
            lesson.check_listing(criteria[-1])


def check_case(case, seed=0, walks=True, beam=None, slopes=True):
    """With ordinary weights, with weights 300 times as large, and with some of them forbidden. Without `walks`, it
    leaves out the queries on whole derivations, and max-marginals; without `slopes`, gradients by the inputs."""
    for options, criteria, stray in (
        ({}, [andor.Likelihood(), andor.Hinge()], False),
        ({"scale": 300.0}, [andor.SoftmaxMargin()], False),
        ({"forbidden": 0.15}, [andor.Criterion(0.6, 1.7)], True),
    ):
        trial = Trial(case, seed, **options)
        trial.walks, trial.model.inference = walks and "scale" not in options, andor.Inference(beam=beam)
        trial.check_free()
        trial.check_given()
        trial.check_learning(criteria, stray)
        if slopes and "scale" not in options:
            trial.check_slopes(0 if stray else 0.7)


def check_pairs(case, seed=0):
    """The same laws where every example has a partner of its sizes: mostly another example, or else its own copy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pairs, "_FEWEST", 2)
        patch.setattr(pairs, "_LEAST_WORK", 0)
        for options in ({}, {"scale": 300.0}, {"forbidden": 0.15}):
            trial = Trial(case, seed, **options)
            trial.examples += [*case.examples(trial.rng), trial.examples[-1]]
            trial.derivations = [trial.grammar.derivations(x, trial.weights) for x in trial.examples]
            trial.walks = False
            trial.check_free()
            trial.check_given()
            trial.check_learning([andor.SoftmaxMargin(), andor.Hinge()])
            assert any(pipeline.paired for pipeline in trial.model.state.engine._steps)
