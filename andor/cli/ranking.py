"""Models that rank: the keys that they remember, and how they predict and are scored."""

from collections.abc import Iterator

import click
from pydantic import BaseModel

from andor import metrics
from andor.cli.data import remembered
from andor.formats import JsonLines, RankKeys
from andor_runtime.data.weights import Floats
from andor_runtime.learning.ranking import Ranking
from andor_runtime.model import Model

_METADATA = "ranking"


class Ranker(BaseModel):
    """What a model remembers of a fit by ranking. Its own temperature is never 0, but that of its scores may be."""

    keys: RankKeys
    temperature: float

    @staticmethod
    def of(model: Model) -> "Ranker | None":
        return remembered(model, _METADATA, Ranker)

    def _scores(self, model: Model, data: JsonLines) -> Floats:
        return model.log_partition(data.X, temperature=self.temperature)

    def predictions(self, model: Model, data: JsonLines, with_inputs: bool) -> Iterator[str]:
        return self.keys.written(data, self._scores(model, data), model.predict(data.X), with_inputs)

    def figures(self, model: Model, data: JsonLines) -> dict[str, float]:
        ranks, queries = self.keys.read(data)
        figures = metrics.evaluate_ranking(ranks, self._scores(model, data), queries)
        return figures | {"mean_absolute_error": metrics.mean_absolute_error(ranks, model.predict(data.X))}


def prepare(model: Model, criterion: object, rank: str | None, query: str | None) -> RankKeys | None:
    """The keys to train with, which the model then remembers; or None, if the criterion does not rank."""
    before = Ranker.of(model)
    model.metadata.pop(_METADATA, None)
    if not isinstance(criterion, Ranking):
        if rank or query:
            raise click.UsageError("--rank-key and --query-key are for --criterion ranking")
        return None
    usual = before.keys if before else RankKeys("rank")
    keys = RankKeys(rank or usual.rank, query or usual.query)
    model.metadata[_METADATA] = Ranker(keys=keys, temperature=criterion.temperature).model_dump()
    return keys
