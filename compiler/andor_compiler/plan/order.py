"""Chooses the order of variable elimination, and finds loops in a factor graph."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Factor = TypeVar("Factor", bound=Hashable)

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
class OrderSearch(Generic[Factor]):
    """`scope` gives a factor's variables. `contract(variables, factors)` gives the cost of summing the
    variables out of the factors' product, and the factor that is left."""

    scope: Callable[[Factor], set[str]]
    contract: Callable[[Sequence[str], Sequence[Factor]], tuple[int, Factor]]

    def _moves(self, left: list[str], factors: list[Factor]) -> Iterator[tuple[int, list[str], list[Factor]]]:
        scopes = [self.scope(factor) for factor in factors]

        def move(names: list[str]) -> tuple[int, list[str], list[Factor]]:
            touched = [not scope.isdisjoint(names) for scope in scopes]
            cost, result = self.contract(names, [f for f, t in zip(factors, touched, strict=True) if t])
            return cost, names, [*(f for f, t in zip(factors, touched, strict=True) if not t), result]

        clique = {name: {name}.union(*(scope for scope in scopes if name in scope)) for name in left}
        for name in left:
            yield move([name])
            # Variables whose factors all lie in this clique can go in the same step, with no table between.
            together = [other for other in left if clique[other] <= clique[name]]
            if 1 < len(together) <= _MOST_AT_ONCE:
                yield move(together)

    def best(self, names: Sequence[str], factors: Sequence[Factor]) -> list[list[str]]:
        """The groups of variables to sum out, in order. The last group is summed in the final product."""
        best: tuple[float, list[list[str]]] = (float("inf"), [])
        seen: dict[frozenset[str], int] = {}
        stack = [(0, list(names), list(factors), list[list[str]]())]
        budget = min(_MOST_STATES, _MOST_WORK // (1 + len(names) * len(factors)))
        while stack and (len(seen) < budget or not best[1]):
            spent, left, current, steps = stack.pop()
            if spent >= min(best[0], seen.get(frozenset(left), best[0])):
                continue
            seen[frozenset(left)] = spent
            if len(left) <= _MOST_AT_ONCE and (total := spent + self.contract(left, current)[0]) < best[0]:
                best = total, [*steps, left]
            moves = sorted(self._moves(left, current), key=lambda move: (move[0], -len(move[1])))
            for cost, group, following in reversed(moves):
                stack.append((spent + cost, [n for n in left if n not in group], following, [*steps, group]))
        return best[1]
