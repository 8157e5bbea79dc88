"""Between trees and the `span` output of the library's parsers, which is a binary tree with one label for each span."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from andor.formats.treebank import ROOT, is_word, nodes, rooted, tree_class
from andor_runtime.errors import DataError

if TYPE_CHECKING:
    from nltk import Tree

PART = "@"
CHAIN = "+"


def tree_to_spans(tree: Tree) -> dict[tuple[int, int], str]:
    """The label of each span, by start and stop. Tags and the outer bracket are left out.

    A unary chain has one label, such as `S+VP`. An `NP` with more than two children branches to the right, through
    parts labelled `@NP`; and so is a word in it that is no phrase by itself.
    """
    spans: dict[tuple[int, int], str] = {}
    root = rooted(tree)
    starts: list[int] = []  # Of the nodes that wait for their parent.
    for node, start, stop in nodes(root):
        label = ROOT if node is root else node.label()
        if is_word(node):
            starts.append(start)
            continue
        if start == stop:
            raise DataError(f"the phrase {label!r} has no words")
        if CHAIN in label or label.startswith(PART):
            raise DataError(f"the label {label!r} holds `{CHAIN}` or starts with `{PART}`, which spans reserve")
        own = starts[-len(node) :]
        starts[-len(node) :] = [start]
        if node is not root:
            spans[start, stop] = label + CHAIN + spans[start, stop] if (start, stop) in spans else label
        for at in own:
            spans.setdefault((at, at + 1), PART + label)
            spans.setdefault((at, stop), PART + label)
    return spans


def spans_to_tree(spans: Mapping[tuple[int, int], str], words: Sequence[tuple[str, str]]) -> Tree:
    """The tree over these words and tags, with chains unfolded and parts dissolved. Spans may be missing."""
    make = tree_class()
    opening: list[list[tuple[int, str]]] = [[] for _ in words]
    for (start, stop), label in sorted(spans.items(), reverse=True):
        if not 0 <= start < stop <= len(words):
            raise DataError(f"the span {(start, stop)} is not within {len(words)} words")
        if not label.startswith(PART):
            opening[start] += [(stop, name) for name in label.split(CHAIN)]
    root = make(ROOT, [])
    path = [(root, 0, len(words))]
    for at, (word, tag) in enumerate(words):
        while path[-1][2] == at:
            path.pop()
        for stop, name in opening[at]:
            if stop > path[-1][2]:
                raise DataError(f"the spans {path[-1][1:]} and {(at, stop)} cross")
            path[-1][0].append(node := make(name, []))
            path.append((node, at, stop))
        path[-1][0].append(make(tag, [word]))
    return root
