"""The state of a check: for the whole grammar (`Unit`), for one rule (`Frame`), and at one point (`Site`)."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import count

from andor_compiler.check.limits import Budget
from andor_compiler.check.values import Meaning, Space, field_names, ranges
from andor_compiler.check.wording import where
from andor_compiler.graph.algebra import FALSE, conjuncts, unguarded, within
from andor_compiler.graph.expressions import Expr, Var
from andor_compiler.graph.nodes import Domain, Range, SizeSource, Variable
from andor_compiler.syntax import tree
from andor_compiler.syntax.report import Abandon, Report
from andor_runtime.errors import Diagnostic, Place


class Kind(Enum):
    """What a declaration declares."""

    CONSTANT = "a constant"
    DOMAIN = "a domain"
    FUNCTION = "a function"
    SIZE = "a size"
    SUPPLIED = "an array that the caller supplies"
    INPUT = "an input"
    OUTPUT = "an output"
    WEIGHT = "a weight"


class Context(Enum):
    """What an expression is for, which decides what it may read."""

    CONSTANT = "a compile-time constant"
    SHAPE = "a declared shape or domain"
    STRUCTURE = "a condition, a range, an argument or a `set`"
    SCORE = "a `score`"
    COST = "a `cost`"
    LOSS = "a `loss`"
    LET = "a `let`"  # It may read anything; each use is checked in its own context.


@dataclass
class Symbol:
    """A declared name. Declarations come in any order, so each is defined when it is first needed."""

    name: tree.Word
    kind: Kind
    define: Callable[[], Meaning]
    meaning: Meaning | None = None
    started: bool = False
    failed: bool = False


class Unit:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.budget = Budget(report)
        self.symbols: dict[str, Symbol] = {}
        self.unreadable: set[str] = set()  # Names that an item with a syntax error may have declared.
        self.domains: dict[str, Domain] = {}
        self.members: dict[str, dict[str, int]] = {}  # For a member, its position in each listed domain.
        self.sizes: dict[str, SizeSource] = {}
        self.entries: dict[str, Range] = {}  # What the entries of an input or a constant are sure to lie in.
        self.loss_only: set[str] = set()
        self.written: set[str] = set()  # The outputs that some rule sets.
        self.faults: dict[Diagnostic, int] = {}
        self._counters = count(1)

    def meaning(self, name: str, place: Place) -> Meaning:
        symbol = self.symbols[name]
        if symbol.failed:
            raise Abandon
        if symbol.meaning is None:
            if symbol.started:
                raise self.report.abandon(place, f"`{name}` is defined in terms of itself")
            symbol.started = True
            try:
                with self.budget.nested(place):
                    symbol.meaning = symbol.define()
            except Abandon:
                symbol.failed = True
                raise
        return symbol.meaning

    def fresh_counter(self) -> Var:
        """A counter for a `Reduce`. No name of the author's gets this suffix."""
        return Var(name=f"k'sum{next(self._counters)}")

    def is_new(self, name: tree.Word, earlier: tree.Word | None) -> bool:
        """Reports the name if there is an earlier declaration of it."""
        if earlier:
            message = f"`{name.text}` is already declared {where(earlier.place, name.place)}"
            self.report.add(name.place, message, "give one of them another name")
        return earlier is None

    def distinct(self, names: Iterable[tree.Word]) -> tuple[str, ...]:
        """The names, with each repeat reported."""
        seen: dict[str, tree.Word] = {}
        texts = []
        for name in names:
            if self.is_new(name, seen.get(name.text)):
                seen[name.text] = name
            texts.append(name.text)
        return tuple(texts)


@dataclass
class Frame:
    """The variables of one rule, or of one loss."""

    is_root: bool = False
    taken: set[str] = field(default_factory=set)
    ranges: dict[str, Range] = field(default_factory=dict)
    choices: set[str] = field(default_factory=set)  # The `var`s and outputs.
    derived: set[str] = field(default_factory=set)  # Those, the parameters, and the counters that they bound.
    postponed: list[Callable[[], object]] = field(default_factory=list)  # Checks that need every `require`.

    def unique(self, name: str) -> str:
        candidates = (name if number == 1 else f"{name}'{number}" for number in count(1))
        name = next(candidate for candidate in candidates if candidate not in self.taken)
        self.taken.add(name)
        return name

    def declare(self, name: str, space: Space, axes: tuple[Range, ...] = ()) -> list[Variable]:
        """One variable for each field. The name must be unique."""
        fields = dict(zip(field_names(name, space), ranges(space), strict=True))
        self.ranges |= fields
        return [Variable(name=leaf, range=bounds, axes=axes) for leaf, bounds in fields.items()]


@dataclass(frozen=True)
class Site:
    """A point of a grammar: the names in sight, and what holds whenever it is reached.

    A name whose meaning is None had a mistake in its declaration. Code that is not `live` is never run, so
    it is checked only for names and types. `requires` has a list for each enclosing block; the lists are
    complete only when the rule is.
    """

    unit: Unit
    context: Context
    frame: Frame = field(default_factory=Frame)
    scope: Mapping[str, Meaning | None] = field(default_factory=dict)
    conditions: tuple[Expr, ...] = ()
    counters: tuple[Variable, ...] = ()
    requires: tuple[list[Expr], ...] = ()
    live: bool = True

    def abandon(self, place: Place, message: str, suggestion: str = "") -> Abandon:
        return self.unit.report.abandon(place, message, suggestion)

    def misfit(self, place: Place, message: str, suggestion: str = "") -> Abandon:
        """A mistake of size. In code that the constants switch off it is none, as other constants may fit."""
        return self.abandon(place, message, suggestion) if self.live else Abandon()

    def within(self, context: Context) -> Site:
        return replace(self, context=context)

    def binding(self, name: str, meaning: Meaning | None) -> Site:
        return replace(self, scope={**self.scope, name: meaning})

    def assuming(self, condition: Expr) -> Site:
        conditions = (*self.conditions, *conjuncts(unguarded(condition)))
        return replace(self, conditions=conditions, live=self.live and condition != FALSE)

    def ranging(self, variables: Iterable[Variable]) -> Site:
        """Knows that these have values, and so that their ranges are not empty."""
        site = self
        for variable in variables:
            site = site.assuming(within(Var(name=variable.name), variable.range.start, variable.range.stop))
        return site

    def required(self) -> list[Expr]:
        return [part for block in self.requires for condition in block for part in conjuncts(condition)]
