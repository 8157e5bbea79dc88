"""The distribution over a list of derivations."""

import math

import numpy as np


def log_partition(derivations, temperature=1.0):
    best = max((derivation.score for derivation in derivations), default=-math.inf)
    if temperature == 0 or not derivations:
        return best
    mass = math.fsum(math.exp((derivation.score - best) / temperature) for derivation in derivations)
    return best + temperature * math.log(mass)


def probabilities(derivations, temperature=1.0):
    """At temperature 0 the best derivations share all the mass equally."""
    gaps = np.array([derivation.score for derivation in derivations]) - log_partition(derivations, 0)
    mass = np.exp(gaps / temperature) if temperature else (gaps > -1e-12).astype(float)
    return mass / mass.sum()


def entropy(derivations, temperature=1.0):
    return -math.fsum(p * math.log(p) for p in probabilities(derivations, temperature) if p > 0)
