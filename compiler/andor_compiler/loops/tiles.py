"""Register blocking. A tile of entries is summed at once, so that each number that is loaded serves several."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod

from andor_compiler.graph.algebra import add, apply, substitute, subtract
from andor_compiler.graph.expressions import Expr, Int, Real, Var, variables
from andor_compiler.loops.ir import (
    Assign,
    Load,
    Local,
    Loop,
    Statement,
    Value,
    Width,
    call,
    rewrite,
    rewrite_load,
    uses,
)
from andor_compiler.loops.nests import Level, tested
from andor_compiler.loops.storage import is_unit_stride

_SIDES = 4, 3  # Along the first axis and a second. 12 sums and 4 factors fill 16 vector registers.


def _side(level: Level, most: int) -> int:
    extent = subtract(level.stop, level.start)
    if not isinstance(extent, Int):
        return most
    tiles = max(1, -(-extent.value // most))
    return -(-extent.value // tiles)


def _free(target: Load, kept: Sequence[Level], summed: Sequence[Level], lane: str) -> list[Level]:
    """The loops that a tile may lie along. Each must have an index to itself, so that a tile's entries are distinct."""
    bounding = [variables(level.start, level.stop, *level.tests) - {level.name} for level in (*kept, *summed)]
    alone = {it.name for it in kept for k in target.indices if variables(k) == {it.name} and is_unit_stride(k, it.name)}
    return [level for level in kept if level.name in alone - {lane}.union(*bounding) and not level.tests]


def _by_panels(kept: Sequence[Level], lane: str) -> Sequence[Level]:
    """A tile reads far more of the factor that lies along the lanes than of the other. With that loop outermost, the
    same panel of it serves every tile from the cache."""
    last = kept[-1]
    is_free = last.name == lane and not variables(last.start, last.stop, *last.tests)
    return [last, *kept[:-1]] if is_free and not last.tests else kept


def tiled(
    target: Load, factors: Sequence[Value], kept: Sequence[Level], summed: Sequence[Level], lane: str, width: Width
) -> list[Statement] | None:
    """Adds the sum of the two factors' product to the target; None if no load could serve twice. A tile that would
    overhang repeats the last entry instead."""
    free = _free(target, kept, summed, lane)
    steps: dict[str, int] = {}
    places: list[list[dict[str, Expr]]] = []  # For each factor, the values of its own variable within the tile.
    opening: list[Statement] = []
    for own, other in (factors, factors[::-1]):
        level = next((it for it in reversed(free) if it.name in uses(own) - uses(other)), None)
        places.append([{}])
        if level and not (lane in uses(own) and lane in variables(*target.indices) and width.extent):
            steps[level.name] = _side(level, _SIDES[len(steps)])
            for k in range(1, steps[level.name]):
                name = f"{level.name}'tile{k}"
                opening.append(Assign(Local(name), apply("min", add(Var(name=level.name), k), subtract(level.stop, 1))))
                places[-1].append({level.name: Var(name=name)})
    if not steps:
        return None
    across = lane not in variables(*target.indices)
    width = Width(None if across else width.extent, prod(steps.values()))
    body, closing = list[Statement](), list[Statement]()
    for name, factor, own_places in zip(("left", "right"), factors, places, strict=True):
        for k, values in enumerate(own_places):
            value = rewrite(factor, partial(substitute, values=values))
            value = call("active", Var(name=lane), value, Real(value=0)) if across else value
            body.append(Assign(Local(f"{name}'tile{k}"), value))
    sums: list[Assign] = []
    for (i, left), (j, right) in product(*map(enumerate, places)):
        total, entry = Local(f"total'tile{i}_{j}"), rewrite_load(target, partial(substitute, values=left | right))
        opening.append(Assign(total, call("splat", Real(value=0), width) if across else entry))
        body.append(Assign(total, call("*", Local(f"left'tile{i}"), Local(f"right'tile{j}")), "+"))
        if across:  # Each is read before any is written, as the last may be there twice.
            sums.append(Assign(Local(f"sum'tile{i}_{j}"), call("+", entry, call("lane_sum", total))))
        closing.append(Assign(entry, sums[-1].target if across else total))
    for level in reversed(summed):
        body = [level.around(body, width if level.name == lane else None)]
    body = [*opening, *body, *sums, *closing]
    for level in reversed(_by_panels(kept, lane)):
        wide, step = width if level.name == lane else None, steps.get(level.name, 1)
        body = [Loop(level.name, level.start, level.stop, tested(level.tests, body), wide, step=step)]
    return body
