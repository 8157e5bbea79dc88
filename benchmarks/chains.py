"""Synthetic chains: marginals of 256 of length 100, beside hmmlearn's scaling kernels; and very long ones."""

import numpy as np
from timing import Row, apart, fastest, measuring, on_threads

import andor

GRAMMAR = """
input  unary: real[n, K]
output state[n]: 0..K
weight follow[K, K]

and Chain {
  for t in 0..n { score unary[t, state[t]] }
  for t in 1..n { score follow[state[t - 1], state[t]] }
}
"""


def marginals(_):
    from hmmlearn import _hmmc

    for labels in (8, 32, 128):
        rng = np.random.default_rng(labels)
        unary, follow = rng.normal(size=(256, 100, labels)), rng.normal(size=(labels, labels))

        def peer(unary=unary, follow=follow, start=np.ones(labels)):  # noqa: B008
            transitions, found = np.exp(follow), []
            for emissions in np.exp(unary):
                _, forward, scales = _hmmc.forward_scaling(start, transitions, emissions)
                both = forward * _hmmc.backward_scaling(start, transitions, emissions, scales)
                found.append(both / both.sum(axis=1, keepdims=True))
            return found

        model = on_threads(andor.compile_text(GRAMMAR))
        model.weights["follow"] = follow
        repeats = 2000 // labels**1.2
        theirs, ours = fastest(peer, int(repeats)), fastest(lambda m=model, x=unary: m.marginals(x), int(repeats))
        difference = np.abs(np.subtract(theirs.answer, ours.answer)).max()
        assert difference < 1e-12
        yield Row(f"Marginals of 256 chains of 100, K = {labels}", "hmmlearn", theirs, ours, f"within {difference:.0e}")


def _long(labels, length):
    rng, model = np.random.default_rng(0), on_threads(andor.compile_text(GRAMMAR))
    model.weights["follow"], X = rng.normal(size=(labels, labels)), rng.normal(size=(1, length, labels))
    model.marginals(X)
    with measuring() as marginals:
        model.marginals(X)
    return marginals, *(
        fastest(run, 5)
        for run in (lambda: len(model.predict(X)), *(lambda k=k: len(model.best(X, k)) for k in (1, 10)))
    )


def long(_):
    for length in (100_000, 1_000_000):
        marginals, predicting, one, ten = apart(_long, 10, length)
        yield Row(f"A chain of {length:,}, K = 10: marginals", "", None, marginals, "")
        yield Row("`predict`", "", None, predicting, "")
        yield Row("The 10 best", "the best", one, ten, "")
