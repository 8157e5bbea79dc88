"""The junction tree of a graph that data shapes."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from math import inf, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from andor.pictures.diagram import Arrow, Box, Diagram
from andor.pictures.text import some
from andor_compiler.plan.origins import written
from andor_runtime.errors import DataError
from andor_runtime.model import Model
from andor_runtime.signature import shape_of

if TYPE_CHECKING:
    from andor_runtime.factorgraph import FactorGraph
    from andor_runtime.fields.explaining import Outline

_MOST_NAMES = 12
_KEY = "A clique sums out the nodes in Σ, and shares the rest with the clique before it."


def _buckets(outline: Outline) -> Iterator[tuple[int, list[int], int]]:
    """Each node in the order of elimination, with its separator and the number of its values."""
    from andor_runtime.fields.buckets import Tree  # These import Numba.
    from andor_runtime.fields.ordering import best_order

    split = outline.split
    forest = split.forest and Tree.of(split.forest.regions, best_order(split.forest.regions, inf)[0])
    for part, tree in (split.eliminated, split.tree), (split.forest, forest):
        if part and tree:
            separators, ends = part.nodes[tree.separators].tolist(), tree.separator_ends.tolist()
            own = (separators[start:stop] for start, stop in pairwise(ends))
            yield from zip(
                part.nodes[tree.order].tolist(), own, part.regions.graph.sizes[tree.order].tolist(), strict=True
            )


def _cliques(buckets: Sequence[tuple[int, list[int], int]]) -> tuple[list[list[int]], list[list[int]]]:
    """The maximal cliques, and their neighbours. A bucket whose separator is its parent's whole clique joins that."""
    cliques, around, home = list[list[int]](), list[list[int]](), dict[int, int]()
    for node, separator, _ in reversed(buckets):
        parent = home[separator[0]] if separator else None
        if parent is not None and len(separator) == len(cliques[parent]):
            cliques[parent].append(node)
            home[node] = parent
            continue
        home[node] = len(cliques)
        cliques.append([*separator, node])
        around.append([] if parent is None else [parent])
        if parent is not None:
            around[parent].append(home[node])
    return cliques, around


def _diagram(title: str, outline: Outline | None, name_of: Callable[[int], str], limit: int) -> Diagram:
    buckets = list(_buckets(outline)) if outline else []
    if outline is None or not buckets:
        why = " ".join(outline.lines) if outline else "It has no derivation."
        raise DataError(f"no junction tree is used for {title}. {why}")
    sizes = {node: size for node, _, size in buckets}
    cliques, around = _cliques(buckets)

    def names(nodes: Iterable[int]) -> str:
        return ", ".join(some([name_of(node).replace(" ", "") for node in sorted(nodes)], _MOST_NAMES))

    # Any clique can be the root. The largest is, since it sets the cost, and a cut must not hide it.
    entries = [prod(sizes[node] for node in clique) for clique in cliques]
    boxes, roots = dict[int, Box](), list[Box]()

    def box(k: int, shared: Sequence[int] = ()) -> Box:
        if len(boxes) >= limit:
            return Box("note")
        rows = [("", f"Σ {names({*cliques[k]} - {*shared}) if shared else 'all'}"), ("", f"{entries[k]:,} entries")]
        return boxes.setdefault(k, Box("clique", "", names(cliques[k]), rows=rows))

    for top in sorted(range(len(cliques)), key=lambda k: -entries[k]):
        if top in boxes or len(boxes) >= limit:
            continue
        roots.append(box(top))
        waiting = deque([top])
        while waiting:
            k = waiting.popleft()
            for other in (other for other in around[k] if other not in boxes):
                boxes[k].arrows.append(Arrow(box(other, cliques[k])))
                waiting += [other] * (other in boxes)
    return Diagram(f"The junction tree of {title}", roots, [*outline.lines, _KEY], limit, len(cliques))


def field_tree(model: Model, example: Any, given: Any, limit: int) -> Diagram:
    queries, field = model.queries([example], None if given is None else [given]), model.signature.field
    assert queries and field
    boxes = [array.box(queries.batch.layout(0).sizes)[1:] for array in field.nodes]
    firsts = [0, *accumulate(prod(shape_of(box)) for box in boxes)]
    names = [written(array.name) for array in field.nodes]

    def name_of(node: int) -> str:
        k = bisect_right(firsts, node) - 1
        offsets = np.unravel_index(node - firsts[k], shape_of(boxes[k]))
        index = [start + int(offset) for (start, _), offset in zip(boxes[k], offsets, strict=True)]
        return (names[k] if len(names) > 1 or not index else "") + (str(index) if index else "")

    return _diagram(f"this example's {', '.join(names)}", queries.outlines(1).get(0), name_of, limit)


def graph_tree(graph: FactorGraph, limit: int) -> Diagram:
    return _diagram("this graph", graph._outline(1), str, limit)
