"""A factor graph that is given as tables, and solved by the same engines as a grammar's field. Nothing is compiled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from andor_runtime.data.arrays import checked
from andor_runtime.errors import DataError, NoDerivation
from andor_runtime.fields.explaining import Outline, outline
from andor_runtime.fields.graph import FREE, Floats, Graph, ends_of
from andor_runtime.fields.options import Report, log_approximations
from andor_runtime.fields.planning import Planner
from andor_runtime.fields.solving import Answer, solve
from andor_runtime.inference.fieldstep import settings_of
from andor_runtime.inference.options import Derivation, Inference, Plan
from andor_runtime.kernels.frame import address_of

type Evidence = Mapping[int, int]


class FactorGraph:
    """Variable `v` takes the values from 0 to `sizes[v] - 1`. A factor is its variables, and a table with an axis for
    each that holds scores: the logs of potentials, which may be -inf. Every query keeps to the `evidence`, a value
    for each of some variables, and leaves a `report` of how it went."""

    def __init__(
        self, sizes: Sequence[int], factors: Iterable[tuple[Sequence[int], Any]], evidence: Evidence | None = None
    ) -> None:
        self.sizes = tuple(checked(sizes, "int", "sizes").ravel().tolist())
        if not all(0 < size < 2**31 for size in self.sizes):
            raise DataError("sizes: each variable needs at least one value")
        self.evidence, self.inference = dict(evidence or {}), Inference()
        self.report: Report | None = None
        scopes, tables = list[tuple[int, ...]](), list[Any]()
        for number, (scope, table) in enumerate(factors):
            if not all(isinstance(v, int | np.integer) and 0 <= v < len(self.sizes) for v in scope):
                raise DataError(f"factor {number}: its variables must be in 0..{len(self.sizes)}, not {list(scope)}")
            if np.shape(table) != (shape := tuple(self.sizes[v] for v in scope)):
                raise DataError(f"factor {number}: expected a table of shape {shape}, not {np.shape(table)}")
            scopes.append(tuple(scope))
            tables.append(table)
        self._firsts = ends_of(np.array(self.sizes, np.int64))
        try:
            scores = checked(np.concatenate([np.zeros(self._firsts[-1]), *tables], axis=None), "real", "")
        except DataError:
            for number, table in enumerate(tables):
                checked(table, "real", f"factor {number}")
            raise
        # Each variable has a factor of its own first, where evidence enters and marginals leave.
        self._scores, self._scopes = scores, scopes
        self._planner = Planner(_graph(self.sizes, [*((v,) for v in range(len(self.sizes))), *scopes]))

    @property
    def factors(self) -> list[tuple[tuple[int, ...], Floats]]:
        """Each one's variables, and a copy of its table."""
        tables = np.split(self._scores.copy(), self._planner.graph.bases[len(self.sizes) :])[1:]
        return [(s, table.reshape([self.sizes[v] for v in s])) for s, table in zip(self._scopes, tables, strict=True)]

    def _values(self, temperature: float) -> Floats:
        if not 0 <= temperature < inf:
            raise ValueError(f"the temperature must be 0 or more, not {temperature}")
        values: Floats = self._scores / (temperature or 1)
        for variable, value in self.evidence.items():
            if variable not in range(len(self.sizes)) or value not in range(self.sizes[variable]):
                raise DataError(f"evidence: there is no variable {variable!r} with a value {value!r}")
            values[self._firsts[variable] : self._firsts[variable + 1]] = -inf
            values[self._firsts[variable] + value] = 0
        return values

    def _solve(self, values: Floats, temperature: float, is_counted: bool = False) -> Answer:
        answer = solve(self._planner, address_of(values), settings_of(self.inference), not temperature, is_counted)
        self.report = replace(answer.report, bound=answer.report.bound * (temperature or 1))
        log_approximations([self.report])
        if is_counted and answer.value == -inf:
            raise NoDerivation(
                f"every assignment{' that keeps to the evidence' * bool(self.evidence)} has probability 0"
            )
        return answer

    def log_partition(self, temperature: float = 1) -> float:
        """T log Σ exp(s/T): the best score at T = 0, and -inf if no assignment is possible."""
        return self._solve(self._values(temperature), temperature).value * (temperature or 1)

    def marginals(self, temperature: float = 1) -> list[Floats]:
        """For each variable, the probability of each value."""
        if temperature == 0:
            raise ValueError("marginals need a temperature above 0")
        values, counts = self._values(temperature), np.zeros(len(self._scores))
        self._solve(values, temperature, True).count(address_of(values), address_of(counts), 1.0)
        return np.split(np.minimum(counts[: self._firsts[-1]], 1), self._firsts[1:])[:-1]

    def best(self) -> Derivation:
        """The best assignment, whose `outputs` are the variables' values."""
        answer = self._solve(self._values(0), 0, True)
        return Derivation(answer.value, answer.labels, answer.report.exact, max(answer.value, answer.report.bound))

    def _outline(self, temperature: float) -> Outline:
        values = self._values(temperature)
        return outline(self._planner, settings_of(self.inference), address_of(values), not temperature)

    def explain(self, temperature: float = 0) -> Plan:
        it = self._outline(temperature)
        return Plan(it.method, it.exact, it.width, it.operations, it.bytes, "\n".join(it.lines))


def _graph(sizes: Sequence[int], scopes: Sequence[Sequence[int]]) -> Graph:
    """Of factors whose tables are row-major, and lie side by side."""
    nodes, arities = [v for scope in scopes for v in scope], list(map(len, scopes))
    strides, lengths, end = [0] * len(nodes), list[int](), 0
    for arity in arities:
        length, end = 1, end + arity
        for link in range(end - 1, end - arity - 1, -1):
            strides[link], length = length, length * sizes[nodes[link]]
        lengths.append(length)
    graph = Graph(
        np.array(sizes, np.int32),
        ends_of(np.array(arities, np.int64)),
        np.array(nodes, np.int32),
        np.array(strides, np.int64),
        ends_of(np.array(lengths, np.int64))[:-1],
        np.full(len(arities), -1),
        np.zeros(len(arities), np.int8),
    )
    return graph.restricted(np.full(len(sizes), FREE, np.int32), constants=True)
