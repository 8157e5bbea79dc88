"""Beams: what a caller asks for, when `auto` prunes, and the memory of the lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from andor_runtime.data.bindings import hint
from andor_runtime.kernels.frame import PER, POOL_HEADER, RECORD_LENGTH, address_of
from andor_runtime.signature import Listed, Signature


@dataclass(frozen=True)
class Beam:
    """Of a rule's states at one position, it keeps the best `keep` that are within `margin` of the best of all.

    `suppress` gives a distance for some parameters: a state is dropped if a better one that is kept lies that near in
    each of them, and has the same values of the others. `per` names parameters that get a beam for each value. A
    record's name stands for all of its fields.
    """

    keep: int | None = None
    margin: float | None = None
    suppress: Mapping[str, int] = field(default_factory=dict)
    per: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.keep is not None and not (isinstance(self.keep, Integral) and self.keep >= 1):
            raise ValueError(f"a beam keeps a whole number of states, 1 or more; not {self.keep!r}")
        if self.margin is not None and not (isinstance(self.margin, Real) and self.margin >= 0):
            raise ValueError(f"a beam's margin must be 0 or more, not {self.margin!r}")
        if not isinstance(self.suppress, Mapping) or not all(
            isinstance(radius, Integral) and int(radius) >= 0 for radius in self.suppress.values()
        ):
            raise ValueError(f"`suppress` maps parameters to whole distances of 0 or more; not {self.suppress!r}")
        object.__setattr__(self, "per", (self.per,) if isinstance(self.per, str) else tuple(self.per))

    @property
    def is_limited(self) -> bool:
        return self.keep is not None or (self.margin is not None and self.margin < inf) or any(self.suppress.values())


type Choice = int | Beam | Mapping[str, int | Beam | None] | None
AUTOMATIC = Beam(keep=100)


def as_beam(choice: Any) -> Beam:
    return choice if isinstance(choice, Beam) else Beam(choice)


def _is_named(axis: str, name: str) -> bool:
    return name in (axis, axis.partition(".")[0])


def _check_names(beam: Beam, charts: Sequence[Listed], where: str) -> None:
    axes = dict.fromkeys(axis for chart in charts for axis in (*chart.apart, *chart.rivals))
    for name in (*beam.suppress, *beam.per):
        if not any(_is_named(axis, name) for axis in axes):
            raise ValueError(f"the beam names {name!r}, which is not a parameter of {where}{hint(name, axes)}")


def beams_by_array(signature: Signature, choice: Choice) -> dict[int, Beam]:
    """The beam of each chart that has one."""
    charts = [chart for chart in signature.pruned.charts if chart.prunable] if signature.pruned else []
    if not isinstance(choice, Mapping):
        _check_names(as_beam(choice), charts, "any rule")
        return {chart.array: as_beam(choice) for chart in charts}
    rules = [rule.name for rule in signature.rules]
    for rule, own in choice.items():
        if rule not in rules:
            raise ValueError(f"the beam names the rule {rule!r}, which the grammar does not use{hint(rule, rules)}")
        _check_names(as_beam(own), [chart for chart in charts if chart.rule == rule], f"`{rule}`")
    return {chart.array: as_beam(choice[chart.rule]) for chart in charts if chart.rule in choice}


def beam_table(signature: Signature, beams: Mapping[int, Beam], temperature: float) -> NDArray[np.float64]:
    """What `frame.beams` points to: where each chart's beam starts, by its array's number, and then the beams."""
    assert signature.pruned is not None
    starts, entries = np.zeros(len(signature.arrays), np.int64), list[float]()
    for chart in signature.pruned.charts:
        beam, starts[chart.array] = beams.get(chart.array, Beam()), len(starts) + len(entries)
        entries += [beam.keep or inf, inf if beam.margin is None else beam.margin / temperature]
        for axis in chart.rivals or [""]:
            radii = (radius for name, radius in beam.suppress.items() if _is_named(axis, name))
            entries.append(PER if any(_is_named(axis, name) for name in beam.per) else max(radii, default=0))
    return np.concatenate([starts.view(np.float64), entries])


class Pool:
    """Room for this many records."""

    def __init__(self, records: int) -> None:
        self.records, self._words = records, np.empty(POOL_HEADER + RECORD_LENGTH * records, np.int64)
        self._words[0], self.address = records, address_of(self._words)

    @staticmethod
    def bytes(records: int) -> int:
        return 8 * RECORD_LENGTH * records
