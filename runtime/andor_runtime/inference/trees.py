"""A derivation as its author sees it: rules and named blocks, with their arguments and their variables' values."""

from __future__ import annotations

from bisect import bisect_right
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

from andor_runtime.data.bindings import Bindings
from andor_runtime.display import Displayed
from andor_runtime.signature import Field, Origin

if TYPE_CHECKING:
    from andor_runtime.inference.walks import Walk

_DEEPEST_INDENT = 40


@dataclass(eq=False, repr=False)
class Tree(Displayed):
    """A call of a rule, a block with a name, or an alternative. `values` has its variables: a record is a tuple; and an
    array, or a variable inside a loop, is a list if it is indexed from 0 along one axis, and else a dict by index.
    `turn` has the counters of the loops that this node stands in."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    children: list[Tree] = field(default_factory=list)
    turn: dict[str, int | None] = field(default_factory=dict)

    def walk(self) -> Iterator[tuple[int, Tree]]:
        """Each node with its depth, parents first."""
        stack = [(0, self)]
        while stack:
            depth, node = stack.pop()
            yield depth, node
            stack += [(depth + 1, child) for child in reversed(node.children)]

    def _line(self) -> str:
        def listed(values: Mapping[str, Any], form: str) -> str:
            return form.format(", ".join(f"{name}={value!r}" for name, value in values.items())) if values else ""

        return listed(self.turn, "[{}] ") + self.name + listed(self.arguments, "({})") + listed(self.values, ": {}")

    def __str__(self) -> str:
        deep = "  " * _DEEPEST_INDENT
        return "\n".join(
            ("  " * d if d <= _DEEPEST_INDENT else f"{deep}{d}: ") + node._line() for d, node in self.walk()
        )

    def __repr__(self) -> str:
        return f"<andor.Tree {self._line()[:200]}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Flat, as a tree may be deeper than pickle can recurse."""
        return _regrow, ([(d, node.name, node.arguments, node.values, node.turn) for d, node in self.walk()],)


def _regrow(rows: list[Any]) -> Tree:
    path: list[Tree] = []
    for depth, name, arguments, values, turn in rows:
        path[depth:] = [Tree(name, arguments, values, turn=turn)]
        if depth:
            path[-2].children.append(path[-1])
    return path[0]


def _records(fields: Mapping[str, Any]) -> dict[str, Any]:
    grouped: dict[str, list[Any]] = {}
    for name, value in fields.items():
        grouped.setdefault(name.partition(".")[0], []).append(value)
    return {name: own[0] if name in fields else tuple(own) for name, own in grouped.items()}


def _shaped(cells: dict[tuple[Any, ...], dict[str, Any]]) -> Any:
    values = {index: next(iter(_records(cells[index]).values())) for index in sorted(cells, key=_sortable)}
    if () in values:
        return values[()]
    if all(index == (k,) for k, index in enumerate(values)):
        return list(values.values())
    return {index[0] if len(index) == 1 else index: value for index, value in values.items()}


def _sortable(indices: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(-1 if index is None else index for index in indices)


class _Instance:
    """One call of a rule. Its marks wait until all of its variables are known."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.seen = tree, dict[Any, int]()
        self.marks: list[tuple[Origin, Mapping[str, int], Any, tuple[int, ...]]] = []

    def finish(self, sizes: Mapping[str, int], bindings: Bindings) -> None:
        blocks: dict[tuple[Any, ...], Tree] = {(): self.tree}
        cells: dict[tuple[Tree, int, str], dict[tuple[Any, ...], dict[str, Any]]] = {}
        children: list[tuple[tuple[Any, ...], Tree, Tree]] = []
        for origin, own, value, indices in sorted(self.marks, key=lambda mark: (mark[0].field, mark[0].path)):
            at = ChainMap(own, self.seen)  # type: ignore[arg-type]
            if origin.when and 0 in _evaluated(origin.when, sizes, at):
                continue
            path, is_variable = origin.path, isinstance(value, int) and not origin.alternatives
            if origin.alternatives:
                path, value = (*path, *filter(None, [origin.alternatives[value]])), None
            rest = list(indices or (_evaluated(origin.indices, sizes, at) if origin.indices else ()))
            key, parent, turn = tuple[Any, ...](), self.tree, dict[str, Any]()
            for k, (serial, name, is_plate) in enumerate(path, 1):
                key += (serial,)
                if is_plate:
                    turn[name] = rest.pop(0) if rest else None
                    key += (turn[name],)
                elif k == len(path) and is_variable:
                    member = bindings.members_of(origin.domain)[value] if origin.domain else value
                    own_cells = cells.setdefault((parent, serial, name.partition(".")[0]), {})
                    own_cells.setdefault((*turn.values(), *rest), {})[name] = member
                elif k == len(path) and value:
                    value.turn = turn
                    children.append((key, parent, value))
                else:
                    if key not in blocks:
                        blocks[key] = Tree(name, turn=turn)
                        children.append((key, parent, blocks[key]))
                    parent, turn = blocks[key], {}
        for _, parent, child in sorted(children, key=lambda it: _sortable(it[0])):
            parent.children.append(child)
        for (tree, _, name), values in sorted(cells.items(), key=lambda item: item[0][1]):
            while name in tree.values:  # Two loops may each have a variable of one name.
                name += "'"
            tree.values[name] = _shaped(values)


def _evaluated(function: Any, sizes: Mapping[str, int], at: Mapping[str, int]) -> list[int | None]:
    """Nothing, if it needs a variable that the derivation does not have."""
    try:
        return list(function(sizes, at))
    except KeyError:
        return []


def tree_of(walk: Walk, bindings: Bindings) -> Tree:
    walker, layout, signature = walk.walker, walk.walker.layout, bindings.signature
    (tables, walked), turns = layout.walked, dict(zip(walk.turns[::2], walk.turns[1::2], strict=True))
    slots, firsts, ends, words = (array.tolist() for array in (walker.slots, walker.firsts, walker.ends, walker.words))
    starts, axis_ends = tables.starts.tolist(), tables.axis_ends.tolist()
    axes = list(zip(tables.axis_starts.tolist(), tables.axis_strides.tolist(), strict=True))
    instances = [_Instance(Tree(signature.rules[0].name))]
    if signature.field and walk.labels is not None:
        _mark_field(instances[0], walk)
    stack: list[tuple[int, _Instance, dict[str, int], Origin | None]] = [(walk.root, instances[0], {}, None)]
    position = -1
    while stack:
        (node, instance, at, origin), position = stack.pop(), position + 1
        node = turns.get(position, node)
        if firsts[node] < 0:
            continue
        children = words[firsts[node] : ends[node + 1]]
        origins: Any = [None] * len(children)
        if slots[node] < 0 and signature.field and walk.counters is not None:
            # The charts of the families that have counters are listed in the order of their instances.
            counted = {family.table for family in signature.field.families if family.turns}
            has_turn = (walked[bisect_right(starts, slots[child]) - 1].array in counted for child in children)
            each = _turns(signature.field, walk.counters.tolist())
            scopes = [next(each) if flag else {} for flag in has_turn]
            stack += [
                (child, instance, own, None) for child, own in zip(reversed(children), reversed(scopes), strict=True)
            ]
            continue
        if slots[node] >= 0:
            number = bisect_right(starts, slots[node]) - 1
            table, rest, own = walked[number], slots[node] - starts[number], {}
            for name, (start, stride) in zip(table.axes, axes[axis_ends[number] :], strict=False):
                index, rest = divmod(rest, stride)
                own[name] = start + index
            if origin and table.rule:
                arguments = {shown: bindings.members_of(d)[own[p]] if d else own[p] for p, shown, d in table.parameters}
                instances.append(_Instance(Tree(table.rule, _records(arguments))))
                instance.marks.append((origin, at, instances[-1].tree, ()))
                instance, at = instances[-1], {}
            clause, at = table.clauses[words[ends[node]]], at | own
            for (name, variable), value in zip(clause.variables, words[ends[node] + 1 : firsts[node]], strict=True):
                at[name] = instance.seen[name] = value
                instance.marks += [(variable, at, value, ())] if variable else []
            instance.marks += [(alternative, at, 0, ()) for alternative in clause.choices]
            origins = clause.operands
        stack += [(child, instance, at, own) for child, own in zip(reversed(children), reversed(origins), strict=True)]
    for instance in instances:
        instance.finish(layout.sizes, bindings)
    return instances[0].tree


def _turns(field: Field, words: list[int]) -> Iterator[dict[str, int]]:
    at = 0
    while at < len(words):
        names = field.families[words[at]].turns
        yield dict(zip(names, words[at + 1 : at + 1 + len(names)], strict=True))
        at += 1 + len(names)


def _mark_field(root: _Instance, walk: Walk) -> None:
    layout = walk.walker.layout
    assert layout.signature.field is not None and walk.labels is not None
    labels = walk.labels.tolist()
    for array in layout.signature.field.nodes:
        (first, _), *axes = array.box(layout.sizes)
        count = prod(max(0, stop - start) for start, stop in axes)
        own, labels = labels[:count], labels[count:]
        for index, label in zip(product(*(range(*axis) for axis in axes)), own, strict=True):
            root.seen[array.name, *index] = first + label
            if array.origin:
                root.marks.append((array.origin, dict(zip(array.counters, index, strict=True)), first + label, index))
