"""JSON Lines for ranking: each line also has a rank and, if there are several, a query."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from andor.formats.jsonl import JsonLines

SCORE = "score"


@dataclass(frozen=True)
class RankKeys:
    """The keys that hold an example's rank and its query. With no `query`, all examples are of one."""

    rank: str
    query: str | None = None

    def read(self, data: JsonLines) -> tuple[list[float], list[Any] | None]:
        return data.numbers(self.rank), None if self.query is None else data.labels(self.query)

    def written(
        self, data: JsonLines, scores: Iterable[float], ranks: Iterable[float], with_inputs: bool = False
    ) -> Iterator[str]:
        pairs = zip(scores, ranks, strict=True)
        return data.updated(({SCORE: float(score), self.rank: rank} for score, rank in pairs), with_inputs)
