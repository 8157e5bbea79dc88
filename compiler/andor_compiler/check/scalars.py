"""Operations on single numbers and members. This is where scores are held to be affine in the weights."""

from collections.abc import Callable, Sequence

from andor_compiler.check.ranges import divisor, unproved
from andor_compiler.check.site import Site
from andor_compiler.check.values import Array, Label, Record, Row, Scalar, Value
from andor_compiler.check.wording import describe, quoted
from andor_compiler.graph.algebra import apply, truth
from andor_compiler.graph.expressions import Expr, Int, Op, Operator, Size, is_integer
from andor_compiler.graph.nodes import SizeSource
from andor_compiler.syntax.report import did_you_mean
from andor_runtime.errors import Place

_AFFINE = "a score must be affine in the weights"
_LONGEST_FOLD = 8
_LARGEST_FORM = 60  # `apply` rewrites an integer sum as a chain, which past this size would be too deep.


def label(site: Site, text: str, place: Place, quotes: bool) -> Label:
    """A member, written as a name or as a string. Only a string can be a member of an open domain."""
    unit = site.unit
    positions = unit.members.get(text, {})

    def within(domain: str | None) -> Scalar:
        homes = [*positions, *(d.name for d in unit.domains.values() if quotes and d.members is None)]
        if domain is None:
            if len(homes) != 1:
                message = f"`{text}` could be a member of any of {quoted(homes)}"
                suggestion = f"write `{homes[0]}.{text}`" if positions else "compare it with a variable"
                if not homes:
                    message, suggestion = f"no domain has the member `{text}`", ""
                raise site.abandon(place, message, suggestion)
            domain = homes[0]
        if domain in positions:
            return Scalar(Int(value=positions[domain]), domain)
        if domain not in homes:
            listed = unit.domains[domain].members if domain in unit.domains else ()
            suggestion = f'write `"{text}"`' if listed is None else did_you_mean(text, listed)
            raise site.abandon(place, f"`{domain}` has no member `{text}`", suggestion)
        name = f"{domain}.{text}"
        unit.sizes[name] = SizeSource(name=name, source="member", shared=True, of=domain, member=text)
        return Scalar(Size(name=name), domain)

    return Label(within)


def scalar(site: Site, value: Value, place: Place, domain: str | None = None) -> Scalar:
    """The value as a number, or as a member of `domain`, which an integer stands for by position."""
    match value:
        case Scalar(domain=str(other)) if domain and other != domain:
            raise site.abandon(place, f"expected a member of `{domain}`, found a member of `{other}`")
        case Scalar():
            return value
        case Label():
            return value.within(domain)
        case Record():
            suggestion = "take one of its fields, or its `sum` or `norm`"
        case Array():
            suggestion = "give every index, or reduce it with `@` or `sum`"
        case Row():
            suggestion = f"multiply a row of weights by a row of `{value.features}` with `@`"
    raise site.abandon(place, f"expected a single value, found {describe(value)}", suggestion)


def weightless(site: Site, value: Value, place: Place, role: str, domain: str | None = None) -> Scalar:
    found = scalar(site, value, place, domain)
    if found.weighted:
        raise site.abandon(place, f"{role} cannot depend on a weight", _AFFINE)
    return found


def _is_whole(site: Site, expr: Expr, place: Place) -> bool:
    """Whether the value is an integer, though the IR may count it a real for a power such as `2 ** k`."""
    match expr:
        case Op(op="**", args=(base, exponent)) if is_integer(exponent):
            return _is_whole(site, base, place) and not unproved(site, [apply("<=", 0, exponent)], place)
        case Op(op="+" | "-" | "*" | "//" | "%" | "min" | "max" | "abs" | "if"):
            return all(_is_whole(site, arg, place) for arg in expr.args)
    return is_integer(expr)


def integer(site: Site, value: Value, place: Place, role: str, domain: str | None = None) -> Scalar:
    found = weightless(site, value, place, role, domain)
    if is_integer(found.expr):
        return found
    if _is_whole(site, found.expr, place):
        return Scalar(apply("round", found.expr))
    message = f"{role} must be an integer, but this is a real number"
    raise site.abandon(place, message, "divide with `//`, or use `floor` or `round`")


def condition(site: Site, value: Value, place: Place) -> Expr:
    return truth(weightless(site, value, place, "a condition").expr)


def alike(site: Site, a: Value, b: Value, place: Place) -> tuple[Scalar, Scalar]:
    """Two values that meet, and so may not be members of different domains."""
    domain = next((v.domain for v in (a, b) if isinstance(v, Scalar) and v.domain), None)
    return scalar(site, a, place, domain), scalar(site, b, place, domain)


def _nonlinearity(op: Operator, weighted: Sequence[bool]) -> str | None:
    match op:
        case "+" | "-":
            return None
        case "*":
            return "this multiplies a weight by a weight" if all(weighted) else None
        case "/":
            return "this divides by a weight" if weighted[1] else None
        case "<" | "<=" | "==" | "!=":
            return "this compares a weight"
    return f"this applies `{op}` to a weight"


def operate(site: Site, op: Operator, place: Place, *values: Value) -> Scalar:
    operands = [scalar(site, value, place) for value in values]
    weighted = [operand.weighted for operand in operands]
    if any(weighted) and (mistake := _nonlinearity(op, weighted)):
        raise site.abandon(place, mistake, _AFFINE)
    budget, args = site.unit.budget, [operand.expr for operand in operands]
    if op in ("//", "%") and all(map(is_integer, args)):
        args[1] = divisor(site, args[1], place)
    is_large = op in ("+", "-", "*") and sum(map(budget.size, args)) > _LARGEST_FORM
    expr = Op(op=op, args=tuple(args)) if is_large else apply(op, *args)
    return Scalar(budget.admit(expr, place), weighted=any(weighted))


def select(site: Site, test: Expr, a: Value, b: Value, place: Place) -> Scalar | Label:
    """`a if test else b`."""
    if isinstance(a, Label) and isinstance(b, Label):
        return Label(lambda domain: scalar(site, select(site, test, a.within(domain), b, place), place))
    first, second = alike(site, a, b, place)
    expr = site.unit.budget.admit(apply("if", test, first.expr, second.expr), place)
    return Scalar(expr, first.domain if first.domain == second.domain else None, first.weighted or second.weighted)


def fold[T](join: Callable[[T, T], T], parts: Sequence[T]) -> T:
    """Joins the parts in order: a few from the left, as they are written, and many as a balanced tree."""
    if len(parts) == 1:
        return parts[0]
    cut = len(parts) // 2 if len(parts) > _LONGEST_FOLD else len(parts) - 1
    return join(fold(join, parts[:cut]), fold(join, parts[cut:]))
