"""Enters every declared name, and defines each when it is first needed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, cast

from andor_compiler.check import domains, names
from andor_compiler.check.constants import Json, override, settle
from andor_compiler.check.evaluate import evaluate
from andor_compiler.check.options import by_name, flag, weight_options
from andor_compiler.check.site import Context, Kind, Site, Symbol, Unit
from andor_compiler.check.values import (
    BOOL,
    Cells,
    Indices,
    Meaning,
    Row,
    Scalar,
    Space,
    Value,
    extent,
    indexed,
    ranges,
)
from andor_compiler.check.wording import quoted
from andor_compiler.graph.algebra import ZERO
from andor_compiler.graph.expressions import Entry, Expr, Int, Read, Size
from andor_compiler.graph.nodes import Constant, Domain, Input, Range, SizeSource, Weight
from andor_compiler.syntax import tree
from andor_compiler.syntax.report import Abandon, both, did_you_mean
from andor_compiler.syntax.words import BUILT_IN, TYPES

_KINDS = {
    tree.Const: Kind.CONSTANT,
    tree.Supplied: Kind.SUPPLIED,
    tree.Domain: Kind.DOMAIN,
    tree.Input: Kind.INPUT,
    tree.Output: Kind.OUTPUT,
    tree.Weight: Kind.WEIGHT,
    tree.Function: Kind.FUNCTION,
}


def _is_size(item: tree.Declaration) -> bool:
    """Whether it is an `int` input that may stand in shapes."""
    match item:
        case tree.Input(type=tree.Word(text="int"), axes=(), options=options):
            return all(isinstance(option.term, tree.Number) and not option.term.value for option in options)
    return False


def _mentions(*terms: tree.Node) -> list[tree.Name]:
    return [node for node in tree.walk(*terms) if isinstance(node, tree.Name)]


def _stored(name: str, axes: tuple[Range, ...], features: str, weighted: bool) -> Value:
    return indexed(axes, lambda indices: Row(features, weighted, lambda product: product(name, indices)))


class Declarations:
    def __init__(self, unit: Unit, items: Sequence[tree.Item], given: Mapping[str, object]) -> None:
        self.unit = unit
        self.given = given
        self.site = Site(unit, Context.SHAPE)
        self.items: dict[str, tree.Declaration] = {}
        self.overrides: dict[str, Json] = {}
        self.constants: dict[str, Constant] = {}
        self.inputs: dict[str, Input] = {}
        self.weights: dict[str, Weight] = {}
        for item in items:
            if isinstance(item, tree.Declaration):
                self._enter(item)
            elif isinstance(item, tree.Unreadable):
                unit.unreadable.update(item.names)
        unit.written = {node.output.text for node in tree.walk(*items) if isinstance(node, tree.Set)}
        self._enter_sizes()
        self._check_functions()

    def define_all(self) -> None:
        for name, symbol in self.unit.symbols.items():
            self.unit.budget.begin(symbol.name.place)
            with suppress(Abandon):
                self.unit.meaning(name, symbol.name.place)

    def _enter(self, item: tree.Declaration) -> None:
        unit, name = self.unit, item.name.text
        if name == "bool":
            unit.report.add(item.name.place, "`bool` is built in", "choose another name")
        elif not unit.is_new(item.name, self.items[name].name if name in self.items else None):
            unit.symbols[name].failed = True  # Its uses might mean either.
        else:
            self.items[name] = item
            kind = Kind.SIZE if _is_size(item) else _KINDS[type(item)]
            unit.symbols[name] = Symbol(item.name, kind, partial(self._define, item))
        match item:
            case tree.Domain(definition=None):
                unit.domains[name] = Domain(name=name)
            case tree.Domain(definition=tree.Members(names=members)):
                unit.domains[name] = Domain(name=name, members=unit.distinct(members))
                for position, member in enumerate(members):
                    unit.members.setdefault(member.text, {})[name] = position

    def _enter_sizes(self) -> None:
        """A name that nothing declares, in the shape of an array of data or in a domain there, is a size."""
        shapes = [item.axes for item in self.items.values() if isinstance(item, tree.Input | tree.Supplied)]
        pending, seen = _mentions(*(axis for shape in shapes for axis in shape)), {"bool"}
        for name in pending:
            if name.text in seen:
                continue
            seen.add(name.text)
            match self.items.get(name.text):
                case tree.Domain(definition=tree.Node() as definition):
                    pending += _mentions(definition)
                case None if name.text not in self.unit.unreadable:
                    size = SizeSource(name=name.text, source="shape", shared=False)
                    word = tree.Word(name.place, name.text)
                    self.unit.symbols[name.text] = Symbol(word, Kind.SIZE, partial(self._size, size))

    def _check_functions(self) -> None:
        """Checks the names in each `def`, used or not, and that none leads back to itself."""
        functions = {name: item for name, item in self.items.items() if isinstance(item, tree.Function)}
        calls: dict[str, list[tree.Word]] = {}
        for name, function in functions.items():
            bound = {*self.unit.distinct(function.parameters), "truth"}
            applied = [node.function for node in tree.walk(function.body) if isinstance(node, tree.Apply)]
            calls[name] = [word for word in applied if word.text in functions]
            for mention in _mentions(function.body):
                if mention.text not in bound and not names.is_known(self.site, mention.text):
                    names.unknown(Site(self.unit, Context.LET, scope=dict.fromkeys(bound)), mention)
            for word in applied:
                if word.text not in (*BUILT_IN, *bound) and not names.is_known(self.site, word.text):
                    names.unknown(self.site, word, "function")
        self._refuse_recursion(calls)

    def _refuse_recursion(self, calls: Mapping[str, Sequence[tree.Word]]) -> None:
        finished: set[str] = set()
        for start in calls:
            path = {start: iter(calls[start])} if start not in finished else {}
            while path:
                call = next(path[next(reversed(path))], None)
                if call is None:
                    finished.add(path.popitem()[0])
                elif call.text in path:
                    self.unit.symbols[call.text].failed = True
                    message = f"`{call.text}` is recursive, which a `def` may not be"
                    self.unit.report.add(call.place, message, "only rules may recurse")
                elif call.text not in finished:
                    path[call.text] = iter(calls[call.text])

    def _define(self, item: tree.Declaration) -> Meaning:
        match item:
            case tree.Const():
                return self._const(item)
            case tree.Supplied():
                return self._supplied(item)
            case tree.Domain():
                return self._domain(item)
            case tree.Input():
                return self._input(item)
            case tree.Output():
                return self._output(item)
            case tree.Weight():
                return self._weight(item)
            case tree.Function():
                return item

    def _size(self, source: SizeSource) -> Scalar:
        self.unit.sizes[source.name] = source
        return Scalar(Size(name=source.name))

    def _const(self, item: tree.Const) -> Value:
        site, name = self.site.within(Context.CONSTANT), item.name.text
        value, table = settle(site, item.name, evaluate(site, item.value))
        if name in self.given:
            self.unit.entries.pop(name, None)
            value, self.overrides[name] = override(site, item.name, value, self.given[name])
            value, table = settle(site, item.name, value)
        if table:
            self.constants[name] = table
        return value

    def _output(self, item: tree.Output) -> Cells:
        site = self.site
        axes, space = both(lambda: domains.axes(site, item.axes), lambda: domains.domain(site, item.domain))
        if any(isinstance(length := extent(part), Int) and length.value <= 0 for part in ranges(space)):
            raise self.site.abandon(item.domain.place, "this domain is empty", "a range excludes its end")
        return Cells(item.name.text, axes, space)

    def _domain(self, item: tree.Domain) -> Space:
        name = item.name.text
        stop: Expr
        match item.definition:
            case None:
                stop = self._size(SizeSource(name=name, source="domain", shared=True)).expr
            case tree.Members(names=members):
                stop = Int(value=len(members))
            case term:
                space = domains.domain(self.site, term)
                self.unit.domains[name] = Domain(name=name, fields=tuple(ranges(space)))
                return space
        return Range(start=ZERO, stop=stop, domain=name)

    def _type(self, word: tree.Word, allowed: Sequence[str]) -> Literal["real", "int", "bool"]:
        if word.text not in allowed:
            suggestion = did_you_mean(word.text, allowed, f"the types here are {quoted(allowed)}")
            raise self.site.abandon(word.place, f"unknown type `{word.text}`", suggestion)
        return cast(Literal["real", "int", "bool"], word.text)

    def _data(self, name: str, type: str, axes: tuple[Range, ...]) -> Value:
        if type == "bool":
            self.unit.entries[name] = BOOL

        def at(indices: Indices) -> Value:
            return Scalar(Read(name=name, integer=type != "real", args=indices), "bool" if type == "bool" else None)

        return indexed(axes, at)

    def _supplied(self, item: tree.Supplied) -> Value:
        name, axes = item.name.text, ranges(*domains.axes(self.site, item.axes))
        self.constants[name] = Constant(name=name, type=self._type(item.type, TYPES), axes=axes)
        return self._data(name, item.type.text, axes)

    def _input(self, item: tree.Input) -> Value:
        name, axes = item.name.text, ranges(*domains.axes(self.site, item.axes))
        type = self._type(item.type, (*TYPES, "features"))
        options = by_name(self.site, item.options, ["loss_only"])
        if any(flag(self.site, *option) for option in options.items()):
            self.unit.loss_only.add(name)
        self.inputs[name] = Input(name=name, type=type, axes=axes, loss_only=name in self.unit.loss_only)
        if _is_size(item):
            return self._size(SizeSource(name=name, source="most", shared=False, of=name))
        if item.type.text == "features":
            return _stored(name, axes, name, weighted=False)
        return self._data(name, type, axes)

    def is_features(self, name: str) -> bool:
        item = self.items.get(name)
        return isinstance(item, tree.Input) and item.type.text == "features"

    def _weight(self, item: tree.Weight) -> Value:
        name = item.name.text
        weight = weight_options(self.site, Weight(name=name, axes=()), item.options)
        sparse = [axis for axis in item.axes if isinstance(axis, tree.Name) and self.is_features(axis.text)]
        if sparse and sparse[0] is not item.axes[-1]:
            raise self.site.abandon(sparse[0].place, "a `features` axis must be the last axis of a weight")
        axes = ranges(*domains.axes(self.site, item.axes[:-1] if sparse else item.axes))
        self.weights[name] = weight.replace(axes=axes, features=sparse[0].text if sparse else None)
        if sparse:
            return _stored(name, axes, sparse[0].text, weighted=True)
        return indexed(axes, lambda indices: Scalar(Entry(name=name, args=indices), weighted=True))

    def in_order[T](self, defined: Mapping[str, T]) -> tuple[T, ...]:
        return tuple(defined[name] for name in self.items if name in defined)
