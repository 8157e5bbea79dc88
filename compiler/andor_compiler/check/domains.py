"""Lowers domains and axes, and fits values to them."""

from collections.abc import Sequence
from functools import partial

from andor_compiler.check.arithmetic import as_record
from andor_compiler.check.evaluate import check_fields, evaluate
from andor_compiler.check.limits import MOST_AXES
from andor_compiler.check.names import look_up
from andor_compiler.check.scalars import integer
from andor_compiler.check.site import Site
from andor_compiler.check.values import Product, Scalar, Space, Value, counting, extent, ranges
from andor_compiler.check.wording import describe, show
from andor_compiler.graph.expressions import Expr, Int
from andor_compiler.graph.nodes import Range
from andor_compiler.syntax import tree
from andor_compiler.syntax.report import each
from andor_runtime.errors import Place


def _bound(site: Site, term: tree.Term, role: str = "the bound of a range") -> Expr:
    return integer(site, evaluate(site, term), term.place, role).expr


def _written_as_domain(site: Site, term: tree.Term, noun: str) -> Space | None:
    with site.unit.budget.nested(term.place):
        match term:
            case tree.Span():
                start, stop = each(partial(_bound, site), (term.start, term.stop))
                return Range(start=start, stop=stop)
            case tree.Record(names=tuple(fields)):
                product = Product(site.unit.distinct(fields), tuple(each(partial(domain, site), term.fields)))
                check_fields(site, len(ranges(product)), term.place)
                return product
            case tree.Name() if isinstance(meaning := look_up(site, term, noun), Range | Product):
                return meaning
    return None


def domain(site: Site, term: tree.Term) -> Space:
    if space := _written_as_domain(site, term, "domain"):
        return space
    if isinstance(term, tree.Record):
        raise site.abandon(term.place, "the fields of a domain need names", "write `(y: 0..H, x: 0..W)`")
    value = evaluate(site, term)
    suggestion = f"write the range `0..{show(value.expr)}`" if isinstance(value, Scalar) else ""
    raise site.abandon(term.place, f"expected a domain or a range, found {describe(value)}", suggestion)


def axes(site: Site, terms: Sequence[tree.Term]) -> tuple[Space, ...]:
    def axis(term: tree.Term) -> Space:
        space = _written_as_domain(site, term, "name") or counting(_bound(site, term, "a size"))
        if any(isinstance(length := extent(part), Int) and length.value < 0 for part in ranges(space)):
            raise site.misfit(term.place, "this axis has a negative length")
        return space

    spaces = tuple(each(axis, terms))
    if len(ranges(*spaces)) > MOST_AXES:
        raise site.abandon(terms[-1].place, f"an array has at most {MOST_AXES} axes")
    return spaces


def conform(site: Site, value: Value, space: Space, place: Place, role: str) -> list[Scalar]:
    """The flattened fields of a value that must have the type of this space. Their ranges are not checked."""
    if isinstance(space, Range):
        return [integer(site, value, place, role, space.domain)]
    record = as_record(site, value, len(space.factors), space.names, place)
    parts = zip(record.fields, space.factors, strict=True)
    return [leaf for field, factor in parts for leaf in conform(site, field, factor, place, role)]
