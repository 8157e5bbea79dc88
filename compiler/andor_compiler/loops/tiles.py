"""Register blocking. A tile of entries is summed at once, so that each number that is loaded serves several."""

from collections.abc import Sequence
from functools import partial
from itertools import product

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

_SIDE = 4  # 16 sums and 8 factors fill most of the vector registers.


def _side(level: Level) -> int:
    extent = subtract(level.stop, level.start)
    if not isinstance(extent, Int):
        return _SIDE
    tiles = max(1, -(-extent.value // _SIDE))
    return -(-extent.value // tiles)


def tiled(
    target: Load, factors: Sequence[Value], kept: Sequence[Level], summed: Sequence[Level], lane: str, width: Width
) -> list[Statement]:
    """Overwrites the target with the sum of the two factors' product. A tile that would overhang repeats the last
    entry instead."""
    bounding = [variables(level.start, level.stop, *level.tests) - {level.name} for level in (*kept, *summed)]
    free = [level for level in kept if not (level.tests or level.name in {lane}.union(*bounding))]
    steps: dict[str, int] = {}
    places: list[list[dict[str, Expr]]] = []  # For each factor, the values of its own variable within the tile.
    opening: list[Statement] = []
    for own, other in (factors, factors[::-1]):
        level = next((it for it in reversed(free) if it.name in uses(own) - uses(other)), None)
        places.append([{}])
        if level and not (lane in uses(own) and lane in variables(*target.indices) and width.extent):
            steps[level.name] = _side(level)
            for k in range(1, steps[level.name]):
                name = f"{level.name}'tile{k}"
                opening.append(Assign(Local(name), apply("min", add(Var(name=level.name), k), subtract(level.stop, 1))))
                places[-1].append({level.name: Var(name=name)})
    across = lane not in variables(*target.indices)
    width, body, closing = Width(None) if across else width, list[Statement](), list[Statement]()
    for name, factor, own_places in zip(("left", "right"), factors, places, strict=True):
        for k, values in enumerate(own_places):
            value = rewrite(factor, partial(substitute, values=values))
            value = call("active", Var(name=lane), value, Real(value=0)) if across else value
            body.append(Assign(Local(f"{name}'tile{k}"), value))
    for (i, left), (j, right) in product(*map(enumerate, places)):
        total = Local(f"total'tile{i}_{j}")
        opening.append(Assign(total, call("splat", Real(value=0), width)))
        body.append(Assign(total, call("*", Local(f"left'tile{i}"), Local(f"right'tile{j}")), "+"))
        entry = rewrite_load(target, partial(substitute, values=left | right))
        closing.append(Assign(entry, call("lane_sum", total) if across else total))
    for level in reversed(summed):
        body = [level.around(body, width if level.name == lane else None)]
    body = [*opening, *body, *closing]
    for level in reversed(kept):
        wide, step = width if level.name == lane else None, steps.get(level.name, 1)
        body = [Loop(level.name, level.start, level.stop, tested(level.tests, body), wide, step=step)]
    return body
