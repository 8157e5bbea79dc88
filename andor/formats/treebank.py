"""Penn Treebank brackets, as NLTK's trees. Nothing here recurses, so a tree may be of any depth."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from andor.extras import need
from andor.formats.text import UTF8, Source, name_of, read_lines, writing
from andor_runtime.errors import DataError

if TYPE_CHECKING:
    from nltk import Tree

ROOT = "ROOT"
EMPTY = "-NONE-"
_OUTER = ("", ROOT, "TOP")
# Only ASCII white space separates: a word may hold a no-break space.
_ATOM = re.compile(r"[^\s()]+", re.ASCII)
_TOKEN = re.compile(rf"[()]|{_ATOM.pattern}", re.ASCII)
_CATEGORY = re.compile(r"[^-=]+")


def tree_class() -> type[Tree]:
    return need("nltk", "treebank").Tree  # type: ignore[no-any-return]


def is_word(node: Tree) -> bool:
    """Whether this is a tag over a word."""
    return len(node) == 1 and isinstance(node[0], str)


def rooted(tree: Tree) -> Tree:
    """The tree under an outer bracket, which it may have already."""
    return tree if tree.label() in _OUTER and not is_word(tree) else tree_class()(ROOT, [tree])


def nodes(tree: Tree) -> Iterator[tuple[Tree, int, int]]:
    """Each node after its children, with the start and the stop of its words."""
    at, path = 0, [(tree, 0, iter(tree))]
    while path:
        node, start, rest = path[-1]
        child = next(rest, None)
        if child is None:
            path.pop()
            yield node, start, at
        elif isinstance(child, str):
            at += 1
        else:
            path.append((child, at, iter(child)))


def tagged_words(tree: Tree) -> list[tuple[str, str]]:
    """Each word with its tag."""
    return [(node[0], node.label()) for node, _, _ in nodes(tree) if is_word(node)]


def read_trees(source: Source, encoding: str = UTF8) -> list[Tree]:
    """The trees of a file, however they are laid out in lines. Each has an outer bracket labelled `ROOT`."""
    return [tree for _, tree in numbered_trees(read_lines(source, encoding), name_of(source))]


def numbered_trees(lines: Iterable[str], name: str, first: int = 1) -> Iterator[tuple[int, Tree]]:
    """Each with the line where it starts. NLTK's own reader names no line, and stops at a depth of 500."""
    make = tree_class()
    path: list[Tree] = []
    previous, began = "", 0
    for number, line in enumerate(lines, first):
        for token in _TOKEN.findall(line):
            if token == "(":
                if not path:
                    began = number
                elif previous == "(" and len(path) > 1:
                    raise DataError(
                        f"{name}:{number}: an inner bracket has no label; does the tree of line {began} lack a `)`?"
                    )
                elif is_word(path[-1]):
                    raise DataError(f"{name}:{number}: expected `)` after the word {previous!r}")
                path.append(make("", []))
            elif not path:
                raise DataError(f"{name}:{number}: expected `(` to start a tree, not `{token}`")
            elif token == ")":
                node = path.pop()
                if not node and (path or node.label() not in _OUTER):
                    raise DataError(f"{name}:{number}: the bracket `({node.label()})` holds no word")
                if path:
                    path[-1].append(node)
                else:
                    yield began, make(ROOT, rooted(node))
            elif previous == "(":
                path[-1].set_label(token)
            elif is_word(path[-1]):
                path[-1][0] += f" {token}"  # A few words of CRAFT hold a space.
            elif path[-1]:
                raise DataError(f"{name}:{number}: the word {token!r} needs a bracket and a tag of its own")
            else:
                path[-1].append(token)
            previous = token
    if path:
        raise DataError(f"{name}:{began}: the tree that starts here lacks {len(path)} `)`")


def strip_tree(tree: Tree) -> Tree:
    """A copy without function tags, co-indices, empty elements, and the phrases that held only those."""
    make = tree_class()
    done: list[Tree] = []
    for node, _, _ in nodes(tree):
        label = node.label()
        if is_word(node):
            done.append(make(label, [] if label == EMPTY else node))
        else:
            category, first = _CATEGORY.match(label), len(done) - len(node)
            done[first:] = [make(category[0] if category else label, [child for child in done[first:] if child])]
    return done[0]


def _escaped(text: str) -> str:
    atom = text.replace("(", "-LRB-").replace(")", "-RRB-")
    if not _ATOM.fullmatch(atom):
        raise DataError(f"{text!r} cannot be written in brackets: it is empty, or holds stray white space")
    return atom


def format_tree(tree: Tree) -> str:
    """On one line. A bracket in a word or a tag becomes `-LRB-` or `-RRB-`."""
    done: list[str] = []
    for node, _, _ in nodes(tree):
        label = node.label() and _escaped(node.label())
        if is_word(node):
            done.append(f"({label} {' '.join(map(_escaped, node[0].split(' ')))})")
        else:
            first = len(done) - len(node)
            done[first:] = [f"({' '.join([label, *done[first:]])})"]
    return done[0]


def write_trees(path: Source, trees: Iterable[Tree]) -> None:
    """One tree a line, in UTF-8; gzipped if the name ends in `.gz`."""
    with writing(path) as file:
        file.writelines(f"{format_tree(tree)}\n".encode() for tree in trees)
