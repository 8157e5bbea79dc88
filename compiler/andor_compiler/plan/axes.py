"""Chooses the axes of a new table: the linear forms that it uses, where they are fewer than the variables."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import gcd

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import ZERO, add, apply, substitute, subtract
from andor_compiler.graph.expressions import Expr, Op, Reduce, Var, is_integer, stem
from andor_compiler.graph.polyhedra import as_condition, connected, eliminate
from andor_compiler.plan.scope import Axis, Scope, is_fixed

type Footprint = frozenset[Affine]


def _direction(form: Affine, bound: Collection[str]) -> Iterator[Affine]:
    """The part of a form that is linear in the free variables, up to a factor; nothing if there is none."""
    terms = [(atom, c) for atom, c in form.terms if isinstance(atom, Var) and atom.name not in bound]
    if terms:
        common = gcd(*(c for _, c in terms)) * (1 if terms[0][1] > 0 else -1)
        yield Affine(tuple((atom, c // common) for atom, c in terms))


def forms(exprs: Iterable[Expr], bound: Collection[str] = ()) -> Iterator[Affine]:
    """The linear forms through which the expressions depend on their free variables."""
    for expr in exprs:
        match expr:
            case Reduce():
                yield from forms(expr.args, {*bound, expr.counter})
                continue
            case Op(op="<" | "<=" | "==" | "!=", args=(a, b)) if is_integer(a) and is_integer(b):
                form = Affine.of(a) - Affine.of(b)
            case _:
                form = Affine.of(expr) if is_integer(expr) else Affine(((expr, 1),))
        yield from _direction(form, bound)
        for atom in form.atoms:
            yield from forms(atom.args if atom is expr else [atom] if atom.args else [], bound)


def _pivot(form: Affine, group: Sequence[Affine]) -> Expr | None:
    """A variable that can be solved for in this form without touching the others."""
    others = [other for other in group if other != form]
    return next((a for a, c in form.terms if abs(c) == 1 and not any(other[a] for other in others)), None)


def footprint(used: Iterable[Affine], scope: Scope, bound: Collection[str] = ()) -> Footprint:
    """The forms that index a table of something that uses these forms, once `bound` are summed out."""
    rest = list(dict.fromkeys(part for form in used for part in _direction(form, bound)))
    chosen: list[Affine] = []
    while rest:
        group = connected(rest, rest[0].atoms)
        rest = [form for form in rest if form not in group]
        names = set().union(*(form.variables for form in group))
        # Labels keep their own axes even so: sums over them vectorise best that way.
        smaller = len(group) < len(names) and not all(map(scope.is_label, names))
        if smaller and all(_pivot(form, group) for form in group):
            chosen += group
        else:
            chosen += [Affine.of(Var(name=name)) for name in names]
    return frozenset(chosen)


def typical_size(indexed_by: Footprint, scope: Scope) -> int:
    size = 1
    for form in indexed_by:
        extents = [scope.setting.typical(scope.boxes[name].extent) for name in form.variables]
        size *= sum(extents) - len(extents) + 1
    return size


def bounds(system: Iterable[Affine], atom: Expr) -> tuple[list[Expr], list[Expr]]:
    """The starts and the stops that the inequalities give to an atom."""
    starts, stops = [], []
    for form in system:
        c, rest = form[atom], form.without(atom)
        if c > 0:
            starts.append(apply("//", (-rest + c - 1).expr(), c))
        elif c < 0:
            stops.append(add(apply("//", rest.expr(), -c), 1))
    return starts, stops


@dataclass(frozen=True)
class Shape:
    """The axes and domain of a table, the `indices` that read it, and the `values` that turn an
    expression in the old variables into one in the axes."""

    axes: tuple[Axis, ...]
    domain: tuple[Expr, ...]
    indices: tuple[Expr, ...]
    values: dict[str, Expr]

    def rewrite(self, expr: Expr) -> Expr:
        return substitute(expr, self.values)


def _box(name: str, system: Sequence[Affine], loose: tuple[Expr, Expr], scope: Scope) -> Axis:
    atom = Var(name=name)
    own = eliminate(connected(system, [atom]), lambda other: other != atom and not is_fixed(other))
    sides = []
    for candidates, op in zip(bounds(own, atom), ("max", "min"), strict=True):
        candidates = candidates or [loose[op == "min"]]
        # A looser side that all examples have in common lets them share the table.
        shared = [side for side in candidates if scope.setting.is_shared(side)]
        sides.append(scope.extreme("max" if op == "max" else "min", shared or candidates))
    return Axis(name, sides[0], sides[1])


def shape(indexed_by: Iterable[Affine], scope: Scope) -> Shape:
    """Axes for the forms, in the order given, cut down to what the facts allow."""
    group = list(indexed_by)
    names, values, system = list[str](), dict[str, Expr](), list(scope.facts.system)
    for form in group:
        used = scope.in_order(form.variables)
        names.append(used[0] if len(used) == 1 else scope.setting.fresh("_".join(map(stem, used)), form.expr()))
        if len(used) > 1:
            axis, pivot = Affine.of(Var(name=names[-1])), _pivot(form, group)
            assert isinstance(pivot, Var)
            system += [axis - form, form - axis]
            values = dict.fromkeys(used, ZERO) | values | {pivot.name: (axis * form[pivot]).expr()}
    atoms: list[Expr] = [Var(name=name) for name in names]
    system = eliminate(connected(system, atoms), lambda atom: atom not in atoms and not is_fixed(atom))
    axes = []
    for name, form in zip(names, group, strict=True):
        loose = scope.interval(form.expr())
        assert loose is not None
        axes.append(_box(name, system, (loose[0], subtract(loose[1], -1)), scope))
    boxed = scope.setting.facts.assume(*(axis.holds(axis.var) for axis in axes))
    domain = boxed.essential(form for form in system if len(form.variables) > 1)
    return Shape(tuple(axes), tuple(map(as_condition, domain)), tuple(form.expr() for form in group), values)


def ordered(indexed_by: Footprint, scope: Scope) -> list[Affine]:
    rank = {name: i for i, name in enumerate(scope.boxes)}
    return sorted(indexed_by, key=lambda form: sorted(rank[name] for name in form.variables))


def shape_of(exprs: Iterable[Expr], scope: Scope, bound: Collection[str] = ()) -> Shape:
    """The shape of a table of the expressions."""
    return shape(ordered(footprint(forms(exprs, bound), scope), scope), scope)
