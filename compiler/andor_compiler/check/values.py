"""What an expression stands for while it is lowered, and the domains that values are drawn from."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from andor_compiler.graph.algebra import ZERO, subtract, unguarded
from andor_compiler.graph.expressions import Expr, Int
from andor_compiler.graph.nodes import Range
from andor_compiler.syntax import tree

type Indices = tuple[Expr, ...]
BOOL = Range(start=ZERO, stop=Int(value=2), domain="bool")


@dataclass(frozen=True)
class Scalar:
    """A number. With a `domain`, it is sure to be the position of one of that domain's members."""

    expr: Expr
    domain: str | None = None
    weighted: bool = False


@dataclass(frozen=True)
class Label:
    """A member that takes its domain from what it meets: a string, or a name that has several meanings."""

    within: Callable[[str | None], Scalar]


@dataclass(frozen=True)
class Record:
    """A literal has no `names` until it meets a record that has."""

    fields: tuple[Value, ...]
    names: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Array:
    """A function of indices that are in range. `unroll` says that it is simpler at constant indices."""

    axes: tuple[Range, ...]
    at: Callable[[Indices], Value]
    unroll: bool = False


@dataclass(frozen=True)
class Row:
    """A linear combination of rows over the vocabulary of `features`: of weights, or of that input.

    `expand(f)` is the same combination of `f(name, indices)` over those rows, which is how `@` distributes.
    """

    features: str
    weighted: bool
    expand: Callable[[Callable[[str, Indices], Scalar]], Scalar]


type Value = Scalar | Label | Record | Array | Row


@dataclass(frozen=True)
class Product:
    """A domain of records."""

    names: tuple[str, ...]
    factors: tuple[Space, ...]


type Space = Range | Product


@dataclass(frozen=True)
class Cells:
    """An output or a `var`: a value of `space` for each index of the `axes`."""

    name: str
    axes: tuple[Space, ...]
    space: Space


@dataclass(frozen=True)
class Deferred:
    """A `let`, or an argument of a `def`. It is lowered at each use, under what is known there."""

    term: tree.Term
    scope: Mapping[str, Meaning | None]


type Meaning = Value | Space | Cells | Deferred | tree.Function


def ranges(*spaces: Space) -> tuple[Range, ...]:
    """The range of each field, with nested records flattened."""
    return tuple(r for s in spaces for r in (ranges(*s.factors) if isinstance(s, Product) else (s,)))


def field_names(name: str, space: Space) -> tuple[str, ...]:
    if isinstance(space, Range):
        return (name,)
    parts = zip(space.names, space.factors, strict=True)
    return tuple(leaf for field, factor in parts for leaf in field_names(f"{name}.{field}", factor))


def assemble(space: Space, fields: Iterable[Expr]) -> Value:
    """The value of this space that has these flattened fields."""
    fields = iter(fields)
    if isinstance(space, Range):
        return Scalar(next(fields), space.domain)
    return Record(tuple(assemble(factor, fields) for factor in space.factors), space.names)


def leaves(value: Value) -> Iterator[Value]:
    if isinstance(value, Record):
        for field in value.fields:
            yield from leaves(field)
    else:
        yield value


def indexed(axes: tuple[Range, ...], at: Callable[[Indices], Value], unroll: bool = False) -> Value:
    """An array, or with no axes its one element."""
    return Array(axes, at, unroll) if axes else at(())


def counting(count: Expr | int) -> Range:
    return Range(start=ZERO, stop=Int(value=count) if isinstance(count, int) else count)


def extent(axis: Range) -> Expr:
    return subtract(unguarded(axis.stop), unguarded(axis.start))
