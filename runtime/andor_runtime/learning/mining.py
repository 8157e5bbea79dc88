"""Mining: one run of inference gives several planes, from derivations that have no weighted part in common."""

from andor_runtime.kernels.jit import helper
from andor_runtime.learning.planes import Planes, add_plane, least
from andor_runtime.learning.terms import Compiled, next_tangent

SLACK = 1e-12  # Of a height: what rounding may move it by.


@helper
def is_known(planes: Planes, term: int, value: float) -> bool:
    """Whether a plane has this height. Two derivations seldom tie, and then either will do."""
    own, found = planes.of[term], False
    for j in range(planes.counts[term]):
        found |= abs(own[j].height - value) <= SLACK * abs(value)
    return found


@helper
def mine(it: Compiled, planes: Planes, term: int, most: int, value: float, floor: float) -> None:
    """After the term's tangent, which has this value, keeps up to `most` more planes, for as long as they are above the
    floor. They take the place of no plane that has a share or is higher. The heights must be up to date."""
    own = planes.of[term]
    for _ in range(most):
        last, (value, count) = value, next_tangent(it, term)
        # A derivation that uses none of the example comes again and again.
        if count < 0 or value <= floor + SLACK * abs(value) or abs(value - last) <= SLACK * abs(value):
            return
        if planes.counts[term] == len(own):
            lowest = own[least(planes, term, -1)]
            if lowest.share > 0 or lowest.height >= value:
                return
        if not is_known(planes, term, value) and not add_plane(planes, term, it.plane, count, value):
            return
