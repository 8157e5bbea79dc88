"""Prints the loop IR as Python functions for Numba."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from andor_compiler.emit.expressions import ExpressionPrinter, Text
from andor_compiler.emit.names import Names
from andor_compiler.graph.algebra import ONE, subtract
from andor_compiler.graph.expressions import Expr, Int, Op, Read, Reduce, Size, Var, is_integer, variables, walk
from andor_compiler.loops.ir import (
    Apply,
    Array,
    Assign,
    Buffer,
    Do,
    Field,
    Load,
    Local,
    Loop,
    Partner,
    Quote,
    Statement,
    Value,
    When,
    Width,
    call,
)
from andor_compiler.loops.kernels import Kernel
from andor_compiler.loops.peephole import tidied
from andor_compiler.loops.storage import Storage
from andor_compiler.plan.scope import MOST_LOOPS
from andor_compiler.plan.tables import Chart, Leaf

INDENT = "    "
_LONGEST_FUNCTION = 120  # Lines. Numba's time grows faster than a function's length.
_SECOND_COPIES = ("counts", "support", "gradient", "terms", "marginals", "slopes")  # Their buffers are named for them.
_EMPTY = {"sum": "0", "min": "inf", "max": "-inf"}


class TooDeep(Exception):
    """A nest of loops that Python cannot compile."""


class FunctionPrinter(ExpressionPrinter):
    """Prints the functions of one module. `helpers`, `widths` and `known` collect what they refer to, and `plans` which
    plans use each array."""

    def __init__(self, storage: Storage, names: Names, quotes: Mapping[str, list[str]]) -> None:
        super().__init__()
        self._storage, self._module, self._quotes = storage, names, quotes
        self._sizes = list(storage.setting.sizes)
        for size in self._sizes:
            names.new(Size(name=size), size)
        self._scope = names
        self._needs: dict[str, str] = {}
        self._quoted: list[str] = []
        self._partner: Partner | None = None  # That is being printed.
        self.helpers: dict[Expr, list[str]] = {}
        self.known: dict[str, str] = {}
        self.plans: dict[Array, set[str]] = {}
        self._kernel = Kernel("", "", [], ())
        # Loops over labels are short, so it pays to compile in their lengths.
        rows = [axis.extent for table in storage.plan.tables if isinstance(table, Chart | Leaf) for axis in table.axes]
        self._labels = {n.name for e in rows for n in walk(e) if isinstance(n, Size) and storage.setting.is_shared(n)}
        self.widths: dict[str, Width] = {}

    def atom(self, expr: Expr) -> Text:
        match expr:
            case Var(name=name):
                return Text((self._partner and self._scope.find((name, Partner))) or self._scope.find(name) or "")
            case Size(name=name):
                self.used.add("size")
                known = self._module.get((expr, "known"), f"KNOWN_{name}") if name in self._labels else "-1"
                if name in self._labels:
                    self.known[known] = name
                return self._need(expr, name, f"size(frame.layout, {self._sizes.index(name)}, {known})")
            case Read():
                return self.value(self._storage.entry(expr))
        assert isinstance(expr, Reduce)
        return self._reduction(expr)

    def _need(self, key: Any, text: str, definition: str) -> Text:
        name = self._module.get(key, text)
        self._needs[name] = definition
        return Text(name)

    def _frame(self) -> str:
        if not self._partner:
            return "frame"
        self.used.add("partner")
        return self._need(Partner, "other", "partner(frame)").code

    def _buffer(self, buffer: Buffer) -> Text:
        array, arena = buffer.array, buffer.arena
        is_borrowed = self._partner and self._partner.borrows and array.shared and arena == "values"
        frame = "frame" if is_borrowed else self._frame()
        name = f"{array.name}_{arena}" if arena in _SECOND_COPIES else array.name
        name = self._module.get((buffer, frame), name if frame == "frame" else f"{frame}_{name}")
        if name not in self._needs:
            self._needs[name] = self._opening(buffer, frame)
        return Text(name)

    def _opening(self, buffer: Buffer, frame: str) -> str:
        array, arena = buffer.array, buffer.arena
        self.plans.setdefault(array, set()).update(self._kernel.plans)
        opener, base = "codes" if array.role == "truth" else "table" if array.padded else "packed", f"{frame}.{arena}"
        opener = "integers" if array.role == "table" and array.integer else opener
        if array.role in ("input", "constant"):
            opener, base = "integers" if array.integer else "reals", f"address({frame}.{arena}, {array.number})"
            base = f"address({frame}.inputs, {array.number}) + {base}" if arena == "slopes" else base
            self.used.add("address")
        self.used.add(opener)
        sides = ", ".join(self.number(side).code for axis in array.axes for side in (axis.start, axis.stop))
        return f"{opener}({base}, frame.layout, {array.number}, {sides})"

    def _reduction(self, expr: Reduce) -> Text:
        """A function of its own, so that it runs only if the expression around it needs it."""
        free = sorted(variables(expr))
        name = self._module.get(expr, f"{expr.op}_over_{expr.counter}")
        args = [self._frame(), *(self.atom(Var(name=variable)).code for variable in free)]
        if expr not in self.helpers:
            saved = self._scope, self._needs, self._partner
            self._scope, self._needs, self._partner = self._module.inner(), {}, None
            parameters = ", ".join(["frame", *(self._scope.new(variable, variable) for variable in free)])
            counter, total = self._scope.new(expr.counter, expr.counter), self._scope.new((), "result")
            loop = f"for {counter} in {self.value(call('each', *expr.args[:2])).code}:"
            body = self.number(expr.args[2]).code
            if expr.op == "all":
                lines = [loop, f"{INDENT}if not {body}:", f"{INDENT * 2}return False", "return True"]
            else:
                step = self.call(self.function("+" if expr.op == "sum" else expr.op), [Text(total), Text(body, 0)])
                empty = _EMPTY[expr.op].replace("inf", "2**62") if is_integer(expr) else _EMPTY[expr.op]
                self.used.add("inf")
                lines = [f"{total} = {empty}", loop, f"{INDENT}{total} = {step.code}", f"return {total}"]
            self.used.add("helper")
            self.helpers[expr] = ["@helper", f"def {name}({parameters}):", *self._function_body(lines)]
            self._scope, self._needs, self._partner = saved
        return Text(f"{name}({', '.join(args)})")

    def value(self, value: Value) -> Text:
        match value:
            case Load():
                indices = ", ".join(self.expr(index).code for index in value.indices)
                return Text(f"{self._buffer(value.buffer).code}[{indices}]")
            case Buffer():
                return self._buffer(value)
            case Local(name=name):
                return Text(
                    self._scope.get((name, Partner), f"other_{name}") if self._partner else self._scope.get(name, name)
                )
            case Field(name=name):
                return Text(f"{self._frame()}.{name}" if name else self._frame())
            case Width(extent=extent, sums=sums):
                value = Width(extent, sums := sums * self._kernel.examples)
                words = [
                    str(n.value) if isinstance(n, Int) else n.name
                    for n in walk(extent or ONE)
                    if isinstance(n, Int | Size)
                ]
                name = self._module.get(
                    value, "_".join([f"LANES{sums}" if sums > 1 else "LANES", *words * bool(extent)])
                )
                self.widths[name] = value
                return Text(name)
            case Apply(function="block" | "slot" as function, args=(buffer, *indices_)):
                return self.call(function, [self.value(buffer), self.value(call("tuple", *indices_))])
            case Apply(function="tuple", args=args):
                return Text(f"({', '.join(self.value(arg).code for arg in args)}{',' * (len(args) == 1)})")
            case Apply():
                return self.call(value.function, [self.value(arg) for arg in value.args])
        return self.number(value)

    def _lines(self, statements: Sequence[Statement], depth: int = 0) -> Iterator[str]:
        for statement in statements:
            match statement:
                case Quote(rule=rule):
                    if self._quoted[-1:] != [rule]:
                        yield from self._quotes[rule][: 1 if rule in self._quoted else None]
                        self._quoted.append(rule)
                case Partner():
                    self._partner = statement
                    yield from self._lines([statement.statement], depth)
                    self._partner = None
                case Do(action=action):
                    yield self.value(action).code
                case Assign(target=target, value=value, op=op):
                    text, place = self.value(value), self.value(target)
                    if op == "+":
                        yield f"{place.code} += {text.code}"
                    else:
                        yield f"{place.code} = {(self.call(op, [place, text]) if op else text).code}"
                case When(condition, body, otherwise):
                    test = self.expr(condition) if isinstance(condition, Op | Reduce) else self.value(condition)
                    yield f"if {test.code}:"
                    yield from self._block(body, self._scope.inner(), depth)
                    yield from ["else:", *self._block(otherwise, self._scope.inner(), depth)] if otherwise else ()
                case Loop():
                    if depth == MOST_LOOPS:
                        raise TooDeep(self._quoted[-1])
                    values, inner = self._values(statement), self._scope.inner()
                    yield f"for {inner.new(statement.name, statement.name)} in {values}:"
                    yield from self._block(statement.body, inner, depth + 1)

    def _values(self, loop: Loop) -> str:
        if loop.backwards:
            return self.value(call("each", subtract(loop.stop, 1), subtract(loop.start, 1), Int(value=-1))).code
        ends = [self.number(loop.start), self.number(loop.stop)]
        if entry := loop.nonzero:
            return self.call(
                "nonzero", [self.value(entry.buffer), self.value(call("tuple", *entry.indices[:-1])), *ends]
            ).code
        if loop.width:
            return self.call("lanes", [*ends, self.value(loop.width)]).code
        return self.call("each", [*ends, *[Text(str(loop.step))] * (loop.step > 1)]).code

    def _block(self, body: Sequence[Statement], scope: Names, depth: int) -> list[str]:
        outer, self._scope = self._scope, scope
        lines = [INDENT + line for line in self._lines(body, depth)]
        self._scope = outer
        return lines

    def _function_body(self, lines: Sequence[str]) -> list[str]:
        opening = [f"{name} = {definition}" for name, definition in self._needs.items()]
        return [INDENT + line if line else "" for line in (*opening, *[""] * bool(opening), *lines)]

    def kernel(self, kernel: Kernel) -> dict[str, list[str]]:
        """The functions that, called in order, make up the kernel."""
        functions: dict[str, list[str]] = {}
        lines: list[str] = []
        summing = False  # Whether a local is live, which a new function would not see.
        body, self._kernel = tidied(kernel.body), kernel
        for i, statement in enumerate(body):
            if not lines:
                self._scope, self._needs, self._quoted = self._module.inner(), {}, []
            lines += self._lines([statement])
            own = statement.statement if isinstance(statement, Partner) else statement
            summing = isinstance(own.target, Local) if isinstance(own, Assign) else summing
            is_full = len(lines) > _LONGEST_FUNCTION and not summing and not isinstance(statement, Quote)
            if i + 1 == len(body) or (is_full and not isinstance(body[i + 1], Partner)):
                name = self._module.new((kernel.name, len(functions)), kernel.name)
                purpose = f"Continues `{kernel.name}`." if functions else kernel.purpose
                functions[name] = [
                    f"def {name}(frame):",
                    f'{INDENT}"""{purpose}"""',
                    *self._function_body(lines),
                ]
                lines = []
        return functions
