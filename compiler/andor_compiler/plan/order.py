"""Chooses the order of variable elimination, and finds loops in a factor graph."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

type Steps = tuple[Sequence[str], ...]

# The first descent is greedy, and the rest of a budget looks for better: in states, and in factors looked at.
_MOST_STATES, _MOST_WORK = 200, 40_000
_MOST_AT_ONCE = 8


def has_loop(scopes: Iterable[Iterable[str]]) -> bool:
    """Whether factors with these variables fail to form a tree, even with each small one inside a larger."""
    edges = [set(scope) for scope in scopes]
    while edges:
        for i, edge in enumerate(edges):
            others = edges[:i] + edges[i + 1 :]
            joined = {name for name in edge if any(name in other for other in others)}
            if not joined or any(joined <= other for other in others):
                edges = others
                break
        else:
            return True
    return False


@dataclass
class OrderSearch[Factor: Hashable]:
    """`scope` gives a factor's variables. `contract(variables, factors)` gives the cost of summing the
    variables out of the factors' product, and the factor that is left. No order is of use once that `is_too_wide`."""

    scope: Callable[[Factor], set[str]]
    contract: Callable[[Sequence[str], Sequence[Factor]], tuple[int, Factor]]
    is_too_wide: Callable[[Factor], bool]

    def __post_init__(self) -> None:
        # A step changes few factors, so most moves are the same as before it.
        self.scope, self.contract = cache(self.scope), cache(self.contract)

    def _moves(self, left: Sequence[str], factors: Sequence[Factor]) -> Iterator[tuple[int, tuple[str, ...], Factor]]:
        scopes, around = list(map(self.scope, factors)), defaultdict(list)
        for k, scope in enumerate(scopes):
            for name in scope:
                around[name].append(k)

        def move(*names: str) -> tuple[int, tuple[str, ...], Factor]:
            touched = sorted({k for name in names for k in around[name]})
            cost, result = self.contract(names, tuple(factors[k] for k in touched))
            return cost, names, result

        clique = {name: {name}.union(*(scopes[k] for k in around[name])) for name in left}
        rank = {name: k for k, name in enumerate(left)}
        for name in left:
            yield move(name)
            # Variables whose factors all lie in this clique can go in the same step, with no table between.
            together = [other for other in clique[name] if other in clique and clique[other] <= clique[name]]
            if 1 < len(together) <= _MOST_AT_ONCE:
                yield move(*sorted(together, key=rank.__getitem__))

    def best(self, names: Sequence[str], factors: Sequence[Factor]) -> Steps:
        """The groups of variables to sum out, in order. The last group is summed in the final product."""
        best: tuple[float, Steps] = (float("inf"), ())
        seen: dict[frozenset[str], int] = {}
        # Each entry has a state, and a move from it that is yet to be made: the last step, and the factor it leaves.
        stack: list[tuple[int, Sequence[str], Sequence[Factor], Steps, Factor | None]] = [(0, names, factors, (), None)]
        budget = min(_MOST_STATES, _MOST_WORK // (1 + len(names) * len(factors)))
        while stack and (len(seen) < budget or not best[1]):
            spent, left, current, steps, made = stack.pop()
            if made is not None:
                left = [name for name in left if name not in steps[-1]]
                current = [*(factor for factor in current if self.scope(factor).isdisjoint(steps[-1])), made]
                if not best[1] and self.is_too_wide(made):
                    return *steps, left
            if spent >= min(best[0], seen.get(frozenset(left), best[0])):
                continue
            seen[frozenset(left)] = spent
            if len(left) <= _MOST_AT_ONCE and (total := spent + self.contract((*left,), (*current,))[0]) < best[0]:
                best = total, (*steps, left)
            moves = sorted(self._moves(left, current), key=lambda move: (move[0], -len(move[1])))
            stack += [(spent + cost, left, current, (*steps, group), made) for cost, group, made in reversed(moves)]
        return best[1]
