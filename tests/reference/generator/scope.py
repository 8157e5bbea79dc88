"""What the generator knows about domains, values and the place where it is writing."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Kind:
    """A domain. `low` and `size` are known for a constant range; a record's `fields` are (name, kind)."""

    text: str
    sort: str
    low: int = 0
    size: int | None = None
    members: tuple = ()
    fields: tuple = ()

    @property
    def is_fixed(self):
        """Whether it is the same for all examples, as the axis of a weight must be."""
        return self.sort != "int" or self.size is not None

    def covers(self, other):
        if self.size and other.size:
            return self.low <= other.low and other.low + other.size <= self.low + self.size
        return self == other or (self, other) == (FENCE, POSITION)


def span(low, size, text=None):
    return Kind(text or f"{low}..{low + size}", "int", low, size)


BOOL = Kind("bool", "bool")
POSITION = Kind("0..n", "int")
FENCE = Kind("0..n + 1", "int")
INTEGER = Kind("", "int")  # Bounds unknown.
CODE = span(0, 3)  # What the integer input and the constant table hold.


@dataclass(frozen=True)
class Term:
    """An expression whose value lies in `kind`.

    `choices` names what lets it go out of range without a fault, and `varies` bars it from a loop's bounds.
    """

    text: str
    kind: Kind = INTEGER
    choices: frozenset = frozenset()
    varies: bool = False


def chosen(text, kind, varies=True):
    return Term(text, kind, frozenset([text]), varies)


def derived(text, *sources, kind=INTEGER):
    choices = frozenset().union(*(source.choices for source in sources))
    return Term(text, kind, choices, any(source.varies for source in sources))


@dataclass(frozen=True)
class Scope:
    """`key` and `path` are what keeps an output cell from being set twice.

    A derivation passes this place at most once for each value of the terms in `key`, which is None where
    there is no such promise. `path` holds the (branching, branch) pairs that lead here.
    """

    terms: tuple = ()
    key: tuple | None = ()
    path: tuple = ()
    depth: int = 0
    in_loop: bool = False

    def knowing(self, *terms):
        fields = [derived(f"{t.text}.{name}", t, kind=kind) for t in terms for name, kind in t.kind.fields]
        return replace(self, terms=(*self.terms, *fields, *terms))

    def keyed(self, *terms):
        return self if self.key is None else replace(self, key=self.key + terms)

    def nested(self, **changes):
        return replace(self, depth=self.depth + 1, **changes)

    def branch(self, branching, number):
        return self.nested(path=(*self.path, (branching, number)))

    def where(self, sort=None, within=None, is_chosen=None):
        return [
            term
            for term in self.terms
            if sort in (None, term.kind.sort)
            and (within is None or within.covers(term.kind))
            and is_chosen in (None, bool(term.choices))
        ]

    def reaches(self, kind):
        """Whether a value can be written for `kind`: no constant is a position when `n` is 0."""
        return kind != POSITION or bool(self.where(within=POSITION) or self.where("int", is_chosen=True))
