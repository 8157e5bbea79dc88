"""Python names for a grammar's symbols. They read as the author wrote them, and can only be names."""

import builtins
import keyword
import unicodedata
from collections.abc import Hashable, Iterable
from itertools import count

from andor_compiler.graph.expressions import stem

_LONGEST = 48


def identifier(text: str) -> str:
    # Python compares names in this normal form, so uniqueness must be decided in it too.
    text = unicodedata.normalize("NFKC", stem(text))[:_LONGEST]
    name = "_".join("".join(c if f"_{c}".isidentifier() else " " for c in text).split()).strip("_")
    return name if name.isidentifier() else f"v_{name}".rstrip("_")  # A bare `v` would compose with an accent.


class Names:
    """Gives each key a name that no other key in this scope, or in one around it, has."""

    def __init__(self, reserved: Iterable[str] = (), outer: Names | None = None) -> None:
        self._names: dict[Hashable, str] = {}
        self._taken = set(reserved) if outer else {*reserved, *keyword.kwlist, *dir(builtins)}
        self._outer = outer
        self._inside: set[str] = outer._inside if outer else set()  # What any inner scope has used.

    def _is_taken(self, name: str) -> bool:
        return name in self._taken or bool(self._outer and self._outer._is_taken(name))

    def find(self, key: Hashable) -> str | None:
        return self._names.get(key) or (self._outer.find(key) if self._outer else None)

    def new(self, key: Hashable, text: str) -> str:
        wanted = identifier(text)
        candidates = (wanted if k == 1 else f"{wanted}_{k}" for k in count(1))
        hidden = set() if self._outer else self._inside
        self._names[key] = name = next(n for n in candidates if n not in hidden and not self._is_taken(n))
        self._taken.add(name)
        self._inside.add(name)
        return name

    def get(self, key: Hashable, text: str) -> str:
        return self.find(key) or self.new(key, text)

    def inner(self) -> Names:
        return Names(outer=self)
