"""What a model has settled that its grammar leaves open: members, vocabularies, constants and shared sizes."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.vocabulary import Vocabulary
from andor_runtime.errors import DataError
from andor_runtime.signature import Bind, Box, Member, Signature, Size, Sizes

type Members = Sequence[Any]


def hint(name: object, known: Iterable[object]) -> str:
    """The end of a message about a name that is not among those known."""
    names = {str(other): other for other in islice(known, 1000)}
    if close := difflib.get_close_matches(str(name), names, 1):
        return f"; did you mean {names[close[0]]!r}?"
    shown = ", ".join(map(repr, islice(names.values(), 8)))
    return f"; there is {shown}{', …' * (len(names) > 8)}" if names else ""


def as_member(value: object) -> Member | None:
    plain = value.item() if isinstance(value, np.generic) else value
    return plain if isinstance(plain, str | int) else None


def sorted_members(members: Iterable[Member]) -> list[Member]:
    return sorted(members, key=lambda member: (isinstance(member, str), member))


def solve_sizes(binds: Iterable[Bind], shape: Sequence[int], known: dict[str, int]) -> None:
    """Adds the sizes that a shape implies to those known. Whether the shape then fits is for the caller to check."""
    for axis, name, a, b in sorted(
        binds, key=lambda bind: bind[0] < len(shape) and shape[bind[0]] == 0 and bind[3] < 0
    ):
        if name not in known and axis < len(shape):
            known[name] = max(0, (shape[axis] - b) // a)


@dataclass(frozen=True)
class Bindings:
    """`members` has open domains and vocabularies; a new fit keeps those that are `assigned`. `shapes` has
    the shared sizes that arrays have bound."""

    signature: Signature
    members: Mapping[str, Members] = field(default_factory=dict)
    assigned: frozenset[str] = frozenset()
    shapes: Mapping[str, int] = field(default_factory=dict)
    constants: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    _positions: dict[str, dict[Any, int]] = field(default_factory=dict, init=False, repr=False)
    _vocabularies: dict[str, Vocabulary] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def open_domains(self) -> list[str]:
        return [domain.name for domain in self.signature.domains if domain.is_open]

    @cached_property
    def vocabularies(self) -> list[str]:
        return [data.name for data in self.signature.inputs if data.type == "features"]

    def literals(self, domain: str) -> list[Member]:
        return [size.member for size in self.signature.sizes if size.source == "member" and size.of == domain]

    def with_members(self, name: str, members: Members) -> Bindings:
        return replace(self, members={**self.members, name: members})

    def without(self, names: Iterable[str]) -> Bindings:
        """Forgets these domains, vocabularies and sizes."""
        gone = set(names)

        def rest(mapping: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in mapping.items() if name not in gone}

        return replace(self, members=rest(self.members), shapes=rest(self.shapes))

    def assign(self, name: str, values: Iterable[object]) -> Bindings:
        """With the caller's members of an open domain or a vocabulary."""
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise DataError(f"domain `{name}`: expected a list of strings or integers, not {values!r}")
        given = list(values)
        members = [member for value in given if (member := as_member(value)) is not None]
        if len(members) < len(given):
            odd = next(value for value in given if as_member(value) is None)
            raise DataError(f"domain `{name}`: the member {odd!r} is neither a string nor an integer")
        if isinstance(values, set | frozenset):
            members = sorted_members(members)
        positions = {member: i for i, member in enumerate(members)}
        if len(positions) < len(members):
            twice = next(member for i, member in enumerate(members) if positions[member] != i)
            raise DataError(f"domain `{name}`: the member {twice!r} is listed twice")
        if name in self.open_domains and not members:
            raise DataError(f"domain `{name}` needs at least one member")
        for literal in self.literals(name):
            if literal not in positions:
                raise DataError(f"domain `{name}` lacks {literal!r}, which the grammar uses")
        return replace(self.with_members(name, members), assigned=self.assigned | {name})

    def assign_size(self, size: Size, value: object) -> Bindings:
        """With the caller's value of a size that shapes a weight."""
        if not size.shared:
            raise DataError(f"the size `{size.name}` cannot be given, as each example has its own")
        if not isinstance(value, int | np.integer) or value < 0:
            raise DataError(f"the size `{size.name}`: expected a whole number of 0 or more, not {value!r}")
        return replace(self.with_sizes({size.name: int(value)}), assigned=self.assigned | {size.name})

    def members_of(self, name: str) -> Members:
        """The members of any domain or vocabulary, in the order of its axis."""
        if name == "bool":
            return (False, True)
        if name in self.members or name in self.vocabularies:
            return self.members.get(name, ())
        domain = next(domain for domain in self.signature.domains if domain.name == name)
        if domain.members is not None:
            return domain.members
        if domain.fields is None:
            raise DataError(f"the open domain `{name}` has no members yet; fit the model, or assign them")
        try:
            fields = self.axes(domain.fields(self.sizes), domain.domains)
        except KeyError as size:
            raise DataError(f"domain `{name}` depends on the size {size}, which examples give") from None
        return fields[0] if len(fields) == 1 else list(product(*fields))

    def axes(self, box: Box, domains: Sequence[str | None]) -> list[Members]:
        """What the positions along each axis stand for."""
        return [self.members_of(d) if d else range(*span) for span, d in zip(box, domains, strict=False)]

    def vocabulary(self, name: str) -> Vocabulary:
        if name not in self._vocabularies:
            self._vocabularies[name] = Vocabulary(self.members_of(name))
        return self._vocabularies[name]

    def positions(self, name: str) -> dict[Any, int]:
        if name not in self._positions:
            self._positions[name] = {member: i for i, member in enumerate(self.members_of(name))}
        return self._positions[name]

    @cached_property
    def sizes(self) -> Sizes:
        """The shared sizes that are known."""
        known = dict(self.shapes)
        for size in self.signature.sizes:
            if size.source == "domain" and size.name in self.members:
                known[size.name] = len(self.members[size.name])
            elif size.source == "member" and size.of in self.members:
                known[size.name] = self.positions(size.of)[size.member]
            elif size.source in ("least", "most") and size.of in self.constants:
                known[size.name] = extreme(self.constants[size.of], size.source)
        return known

    def with_sizes(self, sizes: Sizes) -> Bindings:
        """Binds the shared sizes among these. An open domain whose size alone is known gets the members 0, 1, …"""
        bindings = self
        for size in self.signature.sizes:
            if size.shared and size.name in sizes and size.name not in self.sizes:
                if size.source == "shape":
                    bindings = replace(bindings, shapes={**bindings.shapes, size.name: sizes[size.name]})
                elif size.source == "domain":
                    numbered = bindings.assign(size.name, range(sizes[size.name]))
                    bindings = replace(numbered, assigned=bindings.assigned)
        return bindings

    @cached_property
    def lack(self) -> str | None:
        """What stands in the way of inference, if anything."""
        for constant in self.signature.constants:
            if constant.name not in self.constants:
                return f"the constant array `{constant.name}` has no value; pass `{constant.name}=…` to `compile`"
        for name in self.open_domains:
            if name not in self.members:
                return f"the open domain `{name}` has no members yet; fit the model, or pass `{name}=[…]`"
        unknown = [size.name for size in self.signature.sizes if size.shared and size.name not in self.sizes]
        return (
            f"the size `{unknown[0]}` is not known yet; fit the model, assign a weight, or pass `{unknown[0]}=…`"
            if unknown
            else None
        )


def extreme(values: NDArray[Any], which: str) -> int:
    return int(values.min() if which == "least" else values.max()) if values.size else 0
