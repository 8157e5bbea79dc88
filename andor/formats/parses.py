"""A treebank as examples for the library's parsers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, compress
from math import inf
from typing import TYPE_CHECKING, Any

from andor.formats.dataset import Dataset, Decision, Results
from andor.formats.parser_features import common_words, phrase_features
from andor.formats.reader import TextReader, inputs_of, kinds_of
from andor.formats.spans import CHAIN, PART, spans_to_tree, tree_to_spans
from andor.formats.treebank import format_tree, numbered_trees, strip_tree, tagged_words
from andor_runtime.errors import DataError, NoDerivation
from andor_runtime.model import Model

if TYPE_CHECKING:
    from nltk import Tree

PHRASES = [("features", 1), ("features", 2)]
_LONGEST_IN_TRAINING = 40  # Features take memory by the square of the length, and inference time by its cube.


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Parses(Dataset):
    """`trees` has each example's stripped tree. The file's other trees, which are empty or too long, are `left_out`
    with the number of examples before each."""

    trees: Sequence[Tree]
    left_out: Sequence[tuple[int, Tree]]

    def remarks(self) -> list[str]:
        count, longest = len(self.left_out), self.settings.longest
        return [f"left out {count:,} trees with no words, or with over {longest} (--longest)"] if count else []

    def predict(self, model: Model, given: bool = False, decision: Decision = "auto") -> list[Any]:
        """A sentence that the rules seen in training cannot derive gets no brackets."""
        try:
            return super().predict(model, given, decision)
        except DataError as error:
            if given or not isinstance(error.__cause__, NoDerivation):
                raise
        derivable = model.log_partition(self.X, temperature=0) > -inf
        found = iter(model.predict(list(compress(self.X, derivable)), decision=decision))
        return [next(found) if has_parse else {} for has_parse in derivable]

    def parses(self, predictions: Sequence[Any]) -> list[Tree]:
        return [spans_to_tree(spans, tagged_words(tree)) for spans, tree in zip(predictions, self.trees, strict=True)]

    def _written(self, results: Results) -> str:
        trees = self.parses(results.predictions)
        for before, tree in reversed(self.left_out):
            trees.insert(before, spans_to_tree({}, tagged_words(tree)))
        return "".join(f"{format_tree(tree)}\n" for tree in trees)


def _merged(label: str, kept: Sequence[str]) -> str:
    """A rare label becomes a common one of its chain, or else the commonest part, which makes no bracket."""
    parts = (name for name in kept if name.startswith(PART))
    return next((name for name in (label, *reversed(label.split(CHAIN))) if name in kept), None) or next(parts, PART)


class TreebankReader(TextReader):
    title, options = "treebank brackets", frozenset({"encoding", "longest", "max_labels"})

    def prepare(self) -> None:
        outputs = [(output.ndim, output.is_set) for output in self.model.signature.outputs]
        if kinds_of(self.model) != PHRASES or outputs != [(2, True)]:
            raise self.unsuited("the inputs and the output of `parser`")
        if self.settings.labels is None and not self.is_new:
            raise self.untrained("its features are unknown")
        if self.training and not self.settings.longest:
            self.settings.longest = _LONGEST_IN_TRAINING
        self.batch //= 16  # A sentence has n² rows of features.

    def whole(self, lines: list[str]) -> int:
        depths = accumulate(line.count("(") - line.count(")") for line in lines)
        return max((k + 1 for k, depth in enumerate(depths) if depth <= 0), default=0)

    def _spans(self, tree: Tree, line: int) -> dict[tuple[int, int], str]:
        try:
            return tree_to_spans(tree)
        except DataError as error:
            raise self.error(line, str(error)) from None

    def parse(self, lines: list[str], first: int) -> Parses:
        settings, numbers, trees, sentences, left_out = self.settings, [], [], [], []
        for number, full in numbered_trees(lines, self.name, first):
            words = tagged_words(tree := strip_tree(full))
            if 0 < len(words) <= (settings.longest or inf):
                numbers.append(number)
                trees.append(tree)
                sentences.append(words)
            else:
                left_out.append((len(trees), tree))
        Y = list(map(self._spans, trees, numbers, strict=True))
        counts = Counter(label for spans in Y for label in spans.values())
        if settings.labels is None:
            settings.words = common_words(sentences)
            settings.labels = [label for label, _ in counts.most_common(settings.max_labels)]
        merged = {label: _merged(label, settings.labels) for label in counts}
        names, common = [data.name for data in inputs_of(self.model)], set(settings.words or ())
        return Parses(
            name=self.name,
            lines=numbers,
            X=[dict(zip(names, phrase_features(sentence, common), strict=True)) for sentence in sentences],
            Y=[{span: merged[label] for span, label in spans.items()} for spans in Y],
            settings=settings,
            trees=trees,
            left_out=left_out,
        )
