"""The options of weights, inputs and losses."""

import math
from collections.abc import Sequence
from typing import Literal

from andor_compiler.check.evaluate import evaluate
from andor_compiler.check.scalars import scalar
from andor_compiler.check.site import Context, Site
from andor_compiler.check.wording import quoted
from andor_compiler.graph.expressions import Int, Real
from andor_compiler.graph.nodes import Weight
from andor_compiler.syntax import tree
from andor_compiler.syntax.report import Abandon, did_you_mean, each


def by_name(site: Site, options: Sequence[tree.Binding], allowed: Sequence[str]) -> dict[str, tree.Term]:
    site.unit.distinct(option.name for option in options)
    for name in (option.name for option in options if option.name.text not in allowed):
        suggestion = did_you_mean(name.text, allowed, f"the options here are {quoted(allowed)}")
        site.unit.report.add(name.place, f"unknown option `{name.text}`", suggestion)
    return {option.name.text: option.term for option in options if option.name.text in allowed}


def _number(site: Site, name: str, term: tree.Term) -> float:
    site = site.within(Context.CONSTANT)
    expr = scalar(site, evaluate(site, term), term.place).expr
    if not isinstance(expr, Int | Real) or math.isnan(expr.value):
        raise site.abandon(term.place, f"`{name}` must be a number")
    return float(expr.value)


def flag(site: Site, name: str, term: tree.Term) -> bool:
    value = _number(site, name, term)
    if value not in (0, 1):
        raise site.abandon(term.place, f"`{name}` must be `true` or `false`")
    return bool(value)


def _unseen(site: Site, term: tree.Term) -> Literal["zero", "forbid"]:
    word = term.text if isinstance(term, tree.Name | tree.Text) else ""
    if word not in ("zero", "forbid"):
        raise site.abandon(term.place, "`unseen` must be `zero` or `forbid`", did_you_mean(word, ("zero", "forbid")))
    return "zero" if word == "zero" else "forbid"


def weight_options(site: Site, weight: Weight, options: Sequence[tree.Binding]) -> Weight:
    """The weight with its options. A mistake in them does not keep the weight's uses from being checked."""
    terms = by_name(site, options, ("init", "min", "max", "decay", "fixed", "unseen"))

    def value(name: str) -> object:
        if name == "unseen":
            return _unseen(site, terms[name])
        return (flag if name == "fixed" else _number)(site, name, terms[name])

    try:
        weight = weight.replace(**dict(zip(terms, each(value, terms), strict=True)))
    except Abandon:
        return weight
    mistakes = [
        ("min", weight.min == math.inf, "`min` must be below `inf`"),
        ("max", weight.max == -math.inf, "`max` must be above `-inf`"),
        ("max", weight.max < weight.min, "`max` is below `min`"),
        ("init", weight.init == math.inf, "`init` must be below `inf`"),
        (
            "init",
            weight.min <= weight.max and not weight.min <= weight.init <= weight.max,
            "`init` is out of bounds",
        ),
        ("decay", not 0 <= weight.decay < math.inf, "`decay` must be finite, and 0 or more"),
    ]
    for name, is_wrong, message in mistakes:
        if is_wrong and name in terms:
            site.unit.report.add(terms[name].place, message)
    return weight
