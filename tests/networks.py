"""Seeded random factor graphs, and their answers by brute force."""

import numpy as np
from scipy.special import logsumexp


def joint(sizes, factors, evidence=()):
    """The score of every assignment."""
    values = np.indices(sizes)
    scores = np.zeros(sizes)
    for scope, table in factors:
        scores = scores + np.asarray(table)[tuple(values[v] for v in scope)]
    for variable, value in dict(evidence).items():
        scores = np.where(values[variable] == value, scores, -np.inf)
    return scores


def soft_maximum(scores, temperature):
    return temperature * logsumexp(scores / temperature) if temperature and scores.max() > -np.inf else scores.max()


def marginals(scores):
    chances = np.exp(scores - logsumexp(scores))
    return [chances.sum(axis=tuple(k for k in range(scores.ndim) if k != v)) for v in range(scores.ndim)]


def with_tables(rng, sizes, scopes, scale, forbidden):
    factors = []
    for scope in scopes:
        table = np.array(scale * rng.normal(size=[sizes[v] for v in scope]))
        factors.append((list(scope), np.where(rng.random(table.shape) < forbidden, -np.inf, table)))
    return sizes, factors


def random_graph(rng, scale=1.0, forbidden=0.0):
    """It may be disconnected, have no factors, and repeat a factor or a variable within one."""
    count = rng.integers(1, 10)
    sizes = rng.integers(1, 5, count).tolist()
    scopes = [rng.integers(count, size=rng.choice([0, 1, 2, 2, 2, 3, 4])) for _ in range(rng.integers(3 * count))]
    return with_tables(rng, sizes, scopes, scale, forbidden)


def random_forest(rng, scale=1.0, forbidden=0.0):
    """Its factors join up to three variables, and may be repeated."""
    count = rng.integers(2, 10)
    names, scopes, placed = rng.permutation(count), [], 1
    while placed < count:
        new = names[placed : placed + rng.choice([1, 1, 2])]
        scope = [names[rng.integers(placed)], *new]
        scopes += [rng.permutation(scope) for _ in range(rng.choice([0, 1, 1, 1, 1, 2]))]
        placed += len(new)
    return with_tables(rng, rng.integers(2, 5, count).tolist(), scopes + [[v] for v in names], scale, forbidden)


def grid_edges(height, width):
    nodes = np.arange(height * width).reshape(height, width)
    return np.r_[np.c_[nodes[:, :-1].ravel(), nodes[:, 1:].ravel()], np.c_[nodes[:-1].ravel(), nodes[1:].ravel()]]
