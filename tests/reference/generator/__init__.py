"""Seeded random grammars that are valid and free of faults by construction."""

import copy
import random

import numpy as np

from ..cases import Case
from ..errors import TooMany
from ..grammar import Grammar
from .rules import Rules

STEPS = 8000  # A bound on steps, not on time, keeps the outcome the same on every machine.


def random_case(seed):
    """The seed fixes the examples too, since only those are known to be small: `examples` ignores its rng."""
    choices = random.Random(seed)
    wanted = choices.choices([1, 4, 12], [1, 5, 14])[0]
    while True:
        draft = Rules(choices)
        draft.root()
        if draft.counts["y"] and draft.weights:
            examples, counts = affordable_examples(draft, np.random.default_rng(choices.getrandbits(32)))
            if len(examples) >= 3 and max(counts[2:]) >= wanted:
                return Case(draft.source(), draft.given, lambda rng=None, kept=examples: copy.deepcopy(kept))


def affordable_examples(draft, rng):
    """Examples of length 0, 1, 2 and so on, until one costs too much; and how many derivations each has."""
    grammar, examples, counts = Grammar(draft.source(), **draft.given), [], []
    for n in range(5):
        example = draft.example(rng, n)
        try:
            counts.append(len(grammar.derivations(example, grammar.random_weights(example, rng), STEPS)))
        except TooMany:
            break
        examples.append(example)
    return examples, counts
