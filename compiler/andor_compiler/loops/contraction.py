"""Lowers one contraction, `target ⊕= Σ Π factors`, to vectorised loops.

Every pass is made of these. The variables that index the target loop outermost; the others are summed in
registers, each factor entering at the outermost loop that it can. One variable runs along the lanes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import cast

from andor_compiler.graph.algebra import FALSE, IMPOSSIBLE, TRUE, negate
from andor_compiler.graph.expressions import (
    Expr,
    Op,
    Read,
    Real,
    Var,
    is_condition,
    is_integer,
    variables,
    walk,
)
from andor_compiler.graph.polyhedra import Facts
from andor_compiler.loops.ir import (
    Apply,
    Array,
    Assign,
    Load,
    Local,
    Statement,
    Value,
    When,
    Width,
    call,
    map_parts,
    parts,
    rewrite,
    rewrite_load,
    uses,
    when,
)
from andor_compiler.loops.nests import Level, Space, tested
from andor_compiler.loops.storage import Storage, is_unit_stride
from andor_compiler.loops.tiles import tiled
from andor_compiler.plan.scope import Axis


@dataclass(frozen=True)
class Algebra:
    """`across` is `plus` over the lanes of a vector, and `total` makes a running one in parts. With no `plus`, the
    target is overwritten. If it `distributes`, a factor may be taken out of a sum."""

    plus: str
    times: str
    zero: Expr
    one: Expr
    across: str
    total: str
    distributes: bool = True


SUM_PRODUCT = Algebra("+", "*", Real(value=0), Real(value=1), "lane_sum", "sums")
MAX_PLUS = Algebra("maximum", "+", IMPOSSIBLE, Real(value=0), "lane_max", "maxima")
SCORES = replace(SUM_PRODUCT, distributes=False)  # An infinity times an empty sum would be NaN.
OVERWRITE = replace(SUM_PRODUCT, plus="")
_SCALAR_ONLY = {"checked", "finite_loss", "log", "weighted"}


@dataclass(frozen=True)
class Contraction:
    """Where one of the `guards` holds its value, a term adds nothing, and so may be skipped. What is `known` needs
    no test. One that may be `tiled` is a plain sum of products of two factors. One of those may be the entry of an
    input that is `thin` in some examples: mostly 0."""

    target: Load
    factors: Sequence[Value]
    axes: Sequence[Axis]
    conditions: Sequence[Expr] = ()
    algebra: Algebra = SUM_PRODUCT
    guards: Sequence[tuple[Load, Expr]] = ()
    known: Sequence[Expr] = ()
    tiled: bool = False
    thin: Load | None = None


def _position(indices: Sequence[Expr], lane: str) -> int | None:
    """The one index that moves in step with the lane."""
    used = [k for k, index in enumerate(indices) if lane in variables(index)]
    return used[0] if len(used) == 1 and is_unit_stride(indices[used[0]], lane) else None


def _is_vector(expr: Expr, lane: str) -> bool:
    if lane not in variables(expr):
        return True
    if isinstance(expr, Read):
        return not expr.integer and _position(expr.args, lane) == len(expr.args) - 1
    arithmetic = isinstance(expr, Op) and expr.op in ("+", "-", "*", "/", "min", "max", "abs")
    return arithmetic and not is_integer(expr) and all(_is_vector(arg, lane) for arg in expr.args)


def _reusing(kept: list[str], summed: list[str], factors: Sequence[Value], lane: str | None) -> list[str]:
    """Puts first the loops over a large shared table, so that each slice of it serves all positions from the cache."""
    loads = [part for factor in factors for part in parts(factor) if isinstance(part, Load)]
    large = {name for load in loads if load.buffer.array.shared and len(load.indices) > 2 for name in uses(load)}
    return sorted(kept, key=lambda name: name not in large or name == lane) if summed else kept


def _has_scalar_call(value: Value) -> bool:
    return isinstance(value, Apply) and (value.function in _SCALAR_ONLY or any(map(_has_scalar_call, value.args)))


@dataclass
class Contractor:
    """`twins` collects the turned copies of leaves that the loops read."""

    storage: Storage
    may_turn: bool = True
    twins: dict[Load, None] = field(default_factory=dict)

    def lower(self, it: Contraction, facts: Facts) -> list[Statement]:
        for index in it.target.indices:
            if is_condition(index) and variables(index):
                # One case for each truth value, so that the condition's variables are summed in registers.
                cases = [self._case(it, index, TRUE, index), self._case(it, index, FALSE, negate(index))]
                return [statement for case in cases for statement in self.lower(case, facts)]
        values = [it.target, *it.factors]
        space = Space.of(it.axes, it.conditions, values, facts.assume(*it.known), self.storage, kept=uses(it.target))
        if space is None:
            return []
        target = rewrite_load(it.target, space.rewrite)
        factors = [rewrite(factor, space.rewrite) for factor in it.factors]
        indexing = (name for index in target.indices for name in space.names if name in variables(index))
        kept = list(dict.fromkeys(indexing))
        summed = [name for name in space.names if name not in kept]

        lane = self._choose_lane(target, factors, kept, summed, space)
        width = None
        if lane:
            factors = [map_parts(f, lambda load: self._along(load, lane), lambda e: e) for f in factors]
            width = self.storage.width(self._lane_array(lane, [target, *factors]))
            kept, summed = ([name for name in names if name != lane] for names in (kept, summed))
            if lane not in uses(target):
                summed.append(lane)
            elif space.links(lane) & {*summed}:  # Their bounds would differ from lane to lane.
                kept, summed = [*kept, *summed, lane], []
            else:
                kept.append(lane)
        kept = _reusing(kept, summed, factors, lane)
        guards = [(rewrite_load(load, space.rewrite), nothing) for load, nothing in it.guards]
        nest = _Nest(space, target, factors, it.algebra, lane, width, guards)
        statements = (it.tiled and nest.in_tiles(kept, summed)) or nest.plain(kept, summed)
        if it.thin and (scanning := nest.scanning(rewrite_load(it.thin, space.rewrite), kept, summed)):
            return [When(call("is_thin", it.thin.buffer), scanning, statements)]
        return statements

    @staticmethod
    def _case(it: Contraction, index: Expr, value: Expr, condition: Expr) -> Contraction:
        def settle(expr: Expr) -> Expr:
            return value if expr == index else expr

        factors = [rewrite(factor, settle) for factor in it.factors]
        target = rewrite_load(it.target, settle)
        guards = [(rewrite_load(load, settle), nothing) for load, nothing in it.guards]
        return replace(it, target=target, factors=factors, guards=guards, conditions=[*it.conditions, condition])

    def _choose_lane(
        self, target: Load, factors: Sequence[Value], kept: Sequence[str], summed: Sequence[str], space: Space
    ) -> str | None:
        """The target's last variable if the factors can follow it, or else a summed one."""

        def fits(part: Expr | Load, lane: str, may_turn: bool) -> bool:
            if not isinstance(part, Load):
                return _is_vector(part, lane)
            at = _position(part.indices, lane)
            # A turned copy pays only if each of its entries is read more than once.
            reused = part.buffer.array.shared or not {*space.names} <= uses(part)
            turnable = may_turn and at is not None and reused and self.storage.can_turn(part)
            return lane not in uses(part) or at == len(part.indices) - 1 or turnable

        if any(map(_has_scalar_call, factors)):
            return None
        read = [part for factor in factors for part in parts(factor)]
        for lane in [*kept, *reversed(summed)]:
            vector = lane in kept or any(lane in uses(factor) for factor in factors)
            free = space.is_dense(lane) and fits(target, lane, may_turn=False)
            if vector and free and all(fits(part, lane, self.may_turn and lane in kept) for part in read):
                return lane
        return None

    def _along(self, load: Load, lane: str) -> Load:
        at = _position(load.indices, lane)
        if at is None or at == len(load.indices) - 1:
            return load
        twin = self.storage.turned(load, at)
        self.twins[Load(twin.buffer, tuple(axis.var for axis in twin.buffer.array.axes))] = None
        return twin

    def _lane_array(self, lane: str, values: Sequence[Value]) -> Array:
        read = [part for value in values for part in parts(value) if lane in uses(part)]
        loads = [part.buffer.array for part in read if isinstance(part, Load)]
        reads = (node for part in read if not isinstance(part, Load) for node in walk(part))
        return loads[0] if loads else next(self.storage.data[n.name] for n in reads if isinstance(n, Read))


@dataclass(frozen=True)
class _Nest:
    """The loops of one contraction, for any order of the variables that are `kept` in the target and `summed`."""

    space: Space
    target: Load
    factors: Sequence[Value]
    algebra: Algebra
    lane: str | None
    width: Width | None
    guards: Sequence[tuple[Load, Expr]]
    scanned: Load | None = None

    def plain(self, kept: Sequence[str], summed: Sequence[str]) -> list[Statement]:
        order = [*kept, *summed]
        before, levels = self.space.levels(order)
        body, value = self._product(self.factors, levels[len(kept) :], order)
        body.append(Assign(self.target, value, self.algebra.plus))
        for level in reversed(levels[: len(kept)]):
            body = [self._around(level, body, order)]
        return tested(before, body)

    def in_tiles(self, kept: Sequence[str], summed: Sequence[str]) -> list[Statement] | None:
        lane, (before, levels) = self.lane, self.space.levels([*kept, *summed])
        if not (lane and self.width and summed) or self.space.solved:  # An equation might send two points to one entry.
            return None
        if lane not in kept and not all(lane in uses(factor) for factor in self.factors):
            return None
        tiles = tiled(self.target, self.factors, levels[: len(kept)], levels[len(kept) :], lane, self.width)
        return tiles and tested(before, tiles)

    def scanning(self, entry: Load, kept: Sequence[str], summed: Sequence[str]) -> list[Statement] | None:
        """Loops that visit just the entries of an input that are not 0. Each must multiply a whole vector."""
        along = entry.indices[-1]
        if not (isinstance(along, Var) and self.lane in kept and self.lane not in uses(entry)):
            return None
        if along.name in summed:
            summed = sorted(summed, key=along.name.__eq__)
        else:  # The input's rows go outermost, and nothing is left to sum in registers.
            ranks = dict.fromkeys(uses(entry), 0) | {along.name: 1, str(self.lane): 3}
            kept, summed = sorted([*kept, *summed], key=lambda name: ranks.get(name, 2)), []
        level = next((it for it in self.space.levels([*kept, *summed])[1] if it.name == along.name), None)
        is_last = level and self._innermost(entry, [*kept, *summed]) == level.name
        return replace(self, scanned=entry).plain(kept, summed) if level and is_last and level.can_scan(entry) else None

    def _innermost(self, entry: Load, order: Sequence[str]) -> str | None:
        """The outermost loop that can test an entry; none if that would be once for each lane."""
        names = uses(entry) & {*order}
        return None if self.lane in names else max(names, key=order.index, default=None)

    def _around(self, level: Level, body: list[Statement], order: Sequence[str]) -> Statement:
        for entry, nothing in self.guards:
            if self._innermost(entry, order) == level.name:
                test = call("!=", entry, nothing)
                is_one_row = self.width and level.name == order[-1]
                body = when(
                    call("or", call("is_narrow", self.width), test) if self.width and is_one_row else test, body
                )
        scanned = self.scanned if self.scanned and self._innermost(self.scanned, order) == level.name else None
        return level.around(body, self.width if level.name == self.lane else None, scanned)

    def _product(
        self, factors: Sequence[Value], levels: Sequence[Level], order: Sequence[str]
    ) -> tuple[list[Statement], Value]:
        """Statements, and then a value, for the sum over the levels of the factors' product."""
        algebra, names = self.algebra, {level.name for level in levels}
        deeper = [f for f in factors if (uses(f) & names if algebra.distributes else names)]
        here = [factor for factor in factors if factor not in deeper]
        here.sort(key=lambda factor: self.lane in uses(factor))  # Scalars multiply first.
        statements: list[Statement] = []
        if levels:
            level, total = levels[0], Local(f"total'local{len(levels)}")
            body, value = self._product(deeper, levels[1:], order)
            start, end, is_lane = cast(Value, algebra.zero), cast(Value, total), level.name == self.lane
            if self.width and (
                is_lane or (self.lane in uses(self.target) and self.lane in set().union(*map(uses, deeper)))
            ):
                # A loop over the lanes of a model's labels has too few turns to share out.
                in_parts = len(levels) == 1 and not (is_lane and self.width.extent)
                start = call(algebra.total, self.width) if in_parts else call("splat", start, self.width)
                end = call("whole", total) if in_parts else total
            if is_lane:
                value, end = call("active", Var(name=level.name), value, algebra.zero), call(algebra.across, end)
            body.append(Assign(total, value, algebra.plus))
            statements = [Assign(total, start), self._around(level, body, order)]
            here.append(end)
        return statements, reduce(lambda a, b: call(algebra.times, a, b), here) if here else algebra.one
