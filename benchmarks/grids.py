"""Synthetic pictures on grids: belief propagation beside PGMax, and α-expansion beside gco."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter
from timing import Row, apart, fastest, measuring, on_one_core

import andor

GRID = """
input  unary: real[H, W, K]
output label[H, W]: 0..K
weight pair[K, K]

and Picture {
  for i in 0..H, j in 0..W { score unary[i, j, label[i, j]] }
  for i in 0..H, j in 1..W { score pair[label[i, j - 1], label[i, j]] }
  for i in 1..H, j in 0..W { score pair[label[i - 1, j], label[i, j]] }
}
"""
SWEEPS = 30


def picture(side, labels, seed=0):
    """Scores for blobs of labels under noise, to two decimals, as gco works in integers."""
    rng = np.random.default_rng(seed)
    truth = gaussian_filter(rng.normal(size=(side, side, labels)), (8, 8, 0)).argmax(-1)
    return np.round(2 * np.eye(labels)[truth] + rng.normal(size=(side, side, labels)), 2)


def score(unary, pair, labels):
    own = np.take_along_axis(unary, labels[..., None], -1).sum()
    return own + pair[labels[:, :-1], labels[:, 1:]].sum() + pair[labels[:-1], labels[1:]].sum()


def _model(pair, method="auto"):
    model = andor.compile_text(GRID)
    model.weights["pair"], model.inference = pair, andor.Inference(method, threads=1)
    return model


def _pgmax(unary, pair, temperature):
    on_one_core()
    import jax
    import jax.extend

    jax.lib.xla_bridge = jax.extend.backend
    from pgmax import fgraph, fgroup, infer, vgroup

    side, _, labels = unary.shape
    pixels = vgroup.NDVarArray(num_states=labels, shape=(side, side))
    edges = [[pixels[i, j - 1], pixels[i, j]] for i in range(side) for j in range(1, side)]
    edges += [[pixels[i - 1, j], pixels[i, j]] for i in range(1, side) for j in range(side)]
    graph = fgraph.FactorGraph(variable_groups=pixels)
    graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=edges, log_potential_matrix=pair))
    bp = infer.build_inferer(graph.bp_state, backend="bp")

    @jax.jit
    def run(evidence):
        arrays = bp.run(bp.init(evidence_updates={pixels: evidence}), num_iters=SWEEPS, temperature=temperature)
        beliefs = bp.get_beliefs(arrays)
        return (infer.get_marginals if temperature else infer.decode_map_states)(beliefs)[pixels]

    return fastest(lambda: np.asarray(run(unary)), 5 if labels < 20 else 1)


def propagation(_):
    """The table has no structure, so that the kernel for Potts terms plays no part."""
    import pgmax  # noqa: F401

    for labels, target in ((2, 3), (8, 10), (21, 20)):
        unary, pair = (
            picture(128, labels),
            0.7 * np.eye(labels) + np.random.default_rng(1).normal(0, 0.1, (labels, labels)),
        )
        model = _model(pair, andor.BP(max_sweeps=SWEEPS, tolerance=0))
        for name, temperature, query in (("max", 0.0, model.predict), ("sum", 1.0, model.marginals)):
            theirs, ours = apart(_pgmax, unary, pair, temperature), fastest(lambda q=query, x=unary: q(x[None])[0], 10)
            assert model.reports[0].sweeps == SWEEPS
            if temperature:
                assert np.abs(theirs.answer - ours.answer).mean() < 1e-4
                check = f"marginals within {np.abs(theirs.answer - ours.answer).mean():.0e} on average"
            else:
                assert score(unary, pair, ours.answer) >= (1 - 1e-4) * score(unary, pair, theirs.answer)
                check = f"score {score(unary, pair, theirs.answer):.0f}, {score(unary, pair, ours.answer):.0f}"
            yield Row(f"{SWEEPS} sweeps of {name} BP, 128×128, K = {labels}", "PGMax", theirs, ours, check, target)


def expansion(_):
    import gco

    for labels in (2, 8, 21):
        unary, pair = picture(128, labels), np.eye(labels) - 1
        costs = [np.rint(-100 * own).astype(np.int32) for own in (unary - unary.max(-1, keepdims=True), pair)]
        theirs, model = fastest(lambda c=costs: gco.cut_grid_graph_simple(*c, n_iter=-1, connect=4), 10), _model(pair)
        ours = fastest(lambda m=model, x=unary: m.predict(x[None])[0], 10)
        energies = [unary.max(-1).sum() - score(unary, pair, it.answer.reshape(128, 128)) for it in (theirs, ours)]
        assert energies[1] <= 1.001 * energies[0]
        check = "energy {:.1f}, {:.1f}".format(*energies)
        yield Row(f"Potts labelling, 128×128, K = {labels}", "gco", theirs, ours, check, 2)
        models = [_model(pair) for _ in range(6)]
        first = fastest(lambda m=models, x=unary: m.pop().predict(x[None]), 5, seconds=0)
        yield Row(f"The same with a new model, which must plan, K = {labels}", "gco", theirs, first, "")


def threads(_):
    pair, unary = 0.7 * np.eye(8) + np.random.default_rng(1).normal(0, 0.1, (8, 8)), picture(512, 8)[None]
    one, two = (_model(pair, andor.BP(max_sweeps=SWEEPS, tolerance=0)) for _ in range(2))
    two.inference = replace(two.inference, threads=2)
    one, two = (fastest(lambda m=model: m.marginals(unary)[0], 3) for model in (one, two))
    assert np.array_equal(one.answer, two.answer)
    yield Row("Two threads: BP on one grid of 512×512, K = 8", "andor on one", one, two, "the same marginals", 1.7)


def _decode_large(method):
    pair = np.eye(21) - 1
    model, unary = _model(pair, method), picture(1000, 21)
    model.predict(unary[None, :100, :100])
    with measuring() as decoding:
        decoding.answer = model.best(unary[None])[0][0].score
    return decoding


def large(_):
    for name, method in (("`auto`", "auto"), (f"{SWEEPS} sweeps of BP", andor.BP(max_sweeps=SWEEPS))):
        ours = apart(_decode_large, method)
        yield Row(f"Potts labelling, 1000×1000, K = 21, by {name}", "", None, ours, f"score {ours.answer:.0f}")
