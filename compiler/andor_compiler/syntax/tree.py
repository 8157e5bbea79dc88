"""The syntax tree. A node's place is its extent, cut off at the end of its first line."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import dataclass_transform

from andor_runtime.errors import Place


@dataclass_transform(frozen_default=True, eq_default=False)
@dataclass(frozen=True, eq=False)
class Node:
    place: Place

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Word(Node):
    """An operator, a keyword, or a name anywhere but alone in an expression."""

    text: str


class Binding(Node):
    """A parameter, a field, a counter or an option, with its domain or value."""

    name: Word
    term: Term


class Name(Node):
    text: str


class Number(Node):
    value: bool | int | float


class Text(Node):
    text: str


class Unary(Node):
    operator: Word
    operand: Term


class Chain(Node):
    """Operands joined by operators of one precedence. It is flat, so a long sum is not a deep tree."""

    operands: tuple[Term, ...]
    operators: tuple[Word, ...]


class Conditional(Node):
    then: Term
    condition: Term
    otherwise: Term


class Span(Node):
    start: Term
    stop: Term


class Subscript(Node):
    array: Term
    indices: tuple[Term, ...]


class Field(Node):
    record: Term
    name: Word


class Apply(Node):
    function: Word
    args: tuple[Term, ...]


class Record(Node):
    fields: tuple[Term, ...]
    names: tuple[Word, ...] | None


class Vector(Node):
    items: tuple[Term, ...]


type Term = Name | Number | Text | Unary | Chain | Conditional | Span | Subscript | Field | Apply | Record | Vector


class Shaped(Node):
    name: Word
    axes: tuple[Term, ...]


class Choose(Node):
    variables: tuple[Shaped, ...]
    domain: Term


class Let(Node):
    name: Word
    value: Term


class Factor(Node):
    """A `score`, a `cost` or a `require`."""

    keyword: Word
    value: Term


class Set(Node):
    output: Word
    indices: tuple[Term, ...]
    value: Term


class Call(Node):
    rule: Word
    args: tuple[Term, ...]


class Loop(Node):
    counters: tuple[Binding, ...]
    body: tuple[Statement, ...]


class Branch(Node):
    condition: Term
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...] | None


class Block(Node):
    connective: Word
    name: Word | None
    body: tuple[Statement, ...]


Statement = Choose | Let | Factor | Set | Call | Loop | Branch | Block  # A plain union, as `isinstance` needs.


class Const(Node):
    name: Word
    value: Term


class Supplied(Node):
    """A constant array that the caller supplies."""

    name: Word
    type: Word
    axes: tuple[Term, ...]


class Members(Node):
    names: tuple[Word, ...]


class Domain(Node):
    name: Word
    definition: Term | Members | None


class Input(Node):
    name: Word
    type: Word
    axes: tuple[Term, ...]
    options: tuple[Binding, ...]


class Output(Node):
    name: Word
    axes: tuple[Term, ...]
    domain: Term


class Weight(Node):
    name: Word
    axes: tuple[Term, ...]
    options: tuple[Binding, ...]


class Function(Node):
    name: Word
    parameters: tuple[Word, ...]
    body: Term


class Loss(Node):
    output: Word
    indices: tuple[Word, ...]
    value: Term
    options: tuple[Binding, ...]


class Import(Node):
    file: Word


class Rule(Node):
    name: Word
    parameters: tuple[Binding, ...]
    block: Block


class Unreadable(Node):
    """An item with a syntax error, and the names that it may have been meant to declare."""

    names: tuple[str, ...]


Declaration = Const | Supplied | Domain | Input | Output | Weight | Function
type Item = Declaration | Loss | Import | Rule | Unreadable


def walk(*nodes: Node) -> Iterator[Node]:
    """The nodes and all that is inside them, in the order of the text."""
    stack: list[object] = [nodes]
    while stack:
        match top := stack.pop():
            case tuple():
                stack.extend(reversed(top))
            case Node():
                yield top
                stack.extend(reversed(vars(top).values()))
