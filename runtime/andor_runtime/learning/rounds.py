"""The outer loop for solvers that need convexity: CCCP at temperature 0, and EM above it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from andor_runtime.learning.objective import Objective, Solver
from andor_runtime.learning.problem import Progress, Vector

_MOST_ROUNDS = 200
_TOLERANCE = 1e-4  # Of the objective: a round that gains less is the last.


def minimise(solver: Solver, objective: Objective, w: Vector, seed: int, trained: bool) -> Iterator[Progress]:
    """Runs the solver, in rounds if it must. Each fixes the expected features of the reference set, which gives a
    convex bound, and minimises that. A round that would raise the objective is rejected."""
    risk = objective.risk
    wants_convexity = getattr(solver, "needs_convexity", lambda _: False)(risk)
    if not risk.in_rounds and (not wants_convexity or risk.is_convex):
        own = getattr(solver, "minimise_in_rounds", None)
        yield from islice(
            own(objective, w, seed, trained) if own else solver.minimise(objective, w, seed), solver.max_passes
        )
        return
    best = Progress(w, objective.value(w))
    for number in range(_MOST_ROUNDS):
        first = number == 0 and not trained
        bound = risk.convexified(best.w, first)
        if bound is None:
            name = type(solver).__name__
            raise ValueError(f"{name} needs a convex criterion, and this one does not say that it is; use 'lbfgs'")
        before, inner = best, None
        for following in islice(
            solver.minimise(replace(objective, risk=bound), best.w, seed + number), solver.max_passes
        ):
            if inner is not None:
                # The bound's value will do for the objective until the round ends.
                best = (
                    Progress(inner.w, inner.objective)
                    if inner.objective < best.objective and not risk.in_rounds
                    else best
                )
                yield best
            inner = following
        assert inner is not None
        reached = objective.value(inner.w)
        best = Progress(inner.w, reached) if reached < best.objective else best
        if not first and before.objective - best.objective <= _TOLERANCE * abs(best.objective):
            yield replace(best, converged=inner.converged)
            return
        yield best
