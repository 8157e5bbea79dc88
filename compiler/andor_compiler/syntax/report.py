"""Collects mistakes, so that one run reports all of them."""

import difflib
from bisect import bisect
from collections.abc import Callable, Iterable

from andor_runtime.errors import Diagnostic, GrammarError, Place

MOST_ERRORS = 100
_MOST_CANDIDATES = 100


class Abandon(Exception):
    """Gives up on a construct whose mistake has been reported. What depends on it gives up in silence."""


class Report:
    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        self.tokens = 0  # In the files that have been parsed.
        self.diagnostics: dict[tuple[Place, str], Diagnostic] = {}

    def add(self, place: Place, message: str, suggestion: str = "") -> None:
        """Keeps each mistake once, though a `def` or a `let` is checked again at every use."""
        diagnostic = Diagnostic(place=place, message=message, suggestion=suggestion)
        self.diagnostics.setdefault((place, message), diagnostic)
        if len(self.diagnostics) >= MOST_ERRORS:
            raise self.error()

    def abandon(self, place: Place, message: str, suggestion: str = "") -> Abandon:
        self.add(place, message, suggestion)
        return Abandon()

    def fatal(self, place: Place, message: str, suggestion: str = "") -> GrammarError:
        """A mistake after which checking cannot go on."""
        self.add(place, message, suggestion)
        return self.error()

    def error(self) -> GrammarError:
        order = {file: position for position, file in enumerate(self.sources)}
        found = sorted(self.diagnostics.values(), key=lambda d: (order[d.place.file], d.place.line, d.place.column))
        return GrammarError(found, self.sources)


def each[T, U](check: Callable[[T], U], parts: Iterable[T]) -> list[U]:
    """Checks every part, even after one fails, so that each reports its own mistakes."""
    results, failed = [], False
    for part in parts:
        try:
            results.append(check(part))
        except Abandon:
            failed = True
    if failed:
        raise Abandon
    return results


def both[T, U](first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
    """`each`, for two checks of different types."""
    try:
        result = first()
    except Abandon:
        second()
        raise
    return result, second()


def did_you_mean(word: str, candidates: Iterable[str], otherwise: str = "") -> str:
    by_folded = {candidate[:64].casefold(): candidate for candidate in candidates if candidate != word}
    folded, among = word[:64].casefold(), list(by_folded)
    if len(among) > _MOST_CANDIDATES:  # Comparing is slow, so only the word's neighbours in the alphabet are tried.
        at = bisect(among := sorted(among), folded)
        among = among[max(0, at - _MOST_CANDIDATES // 2) : at + _MOST_CANDIDATES // 2]
    close = difflib.get_close_matches(folded, among, n=1)
    return f"did you mean `{by_folded[close[0]]}`?" if close else otherwise
