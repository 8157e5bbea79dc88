"""Scores trees by their labelled brackets, as evalb does with COLLINS.prm."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from andor.formats.treebank import is_word, nodes, rooted, strip_tree, tagged_words
from andor.metrics.counts import Matches, percent, rates
from andor_runtime.errors import DataError

if TYPE_CHECKING:
    from nltk import Tree

_PUNCTUATION = frozenset({",", ":", "``", "''", "."})
_SAME = {"PRT": "ADVP"}


def _brackets(root: Tree, place: Sequence[int]) -> Counter[tuple[str, int, int]]:
    return Counter(
        (_SAME.get(node.label(), node.label()), place[start], place[stop])
        for node, start, stop in nodes(root)
        if node is not root and not is_word(node) and place[start] < place[stop]
    )


class BracketTally:
    """Adds up what `score_brackets` reports, a pair of trees at a time."""

    def __init__(self) -> None:
        self.matches, self.trees, self._exact = Matches(), 0, 0

    def add(self, truth: Tree, guess: Tree) -> None:
        truth, guess = strip_tree(rooted(truth)), strip_tree(rooted(guess))
        words, count = tagged_words(truth), len(tagged_words(guess))
        if len(words) != count:
            raise DataError(f"tree {self.trees}: the truth has {len(words)} words, but the guess has {count}")
        # The true tags decide for both trees, so that a wrong tag cannot shift the brackets after it.
        place = list(accumulate((tag not in _PUNCTUATION for _, tag in words), initial=0))
        true, found = _brackets(truth, place), _brackets(guess, place)
        self.matches.add(true, found)
        self.trees, self._exact = self.trees + 1, self._exact + (true == found)

    def figures(self) -> dict[str, Any]:
        return rates(*self.matches.totals()) | {"exact": percent(self._exact, self.trees)}


def score_brackets(truths: Sequence[Tree], guesses: Sequence[Tree]) -> dict[str, float]:
    """`precision`, `recall` and `f1` over all brackets, and the share of `exact` trees, as percentages."""
    if len(truths) != len(guesses):
        raise DataError(f"there are {len(truths)} true trees, but {len(guesses)} guesses")
    tally = BracketTally()
    for truth, guess in zip(truths, guesses, strict=True):
        tally.add(truth, guess)
    return tally.figures()
