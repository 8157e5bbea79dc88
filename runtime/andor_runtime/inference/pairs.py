"""Decides which shards run two examples at a time."""

from andor_runtime.data.batch import Batch
from andor_runtime.inference.pipeline import Pipeline
from andor_runtime.threads import MOST_SHARDS, Shard

_FEWEST, _LEAST_WORK = 4, 2e6  # Examples and operations in a shard. The kernels for pairs take a second to compile.
_HEAVIEST = 1e7  # Operations in an example.
_ROOM = 16 * MOST_SHARDS  # Bytes of the limit for each of those, so that pairs fit on any number of threads.


def _has_kernels(pipeline: Pipeline, batch: Batch) -> bool:
    """Whether the main frame does all the work, by kernels that have a form for two examples."""
    signature = batch.bindings.signature
    is_plain = not (pipeline.careful or pipeline.sparse or pipeline.pruned or pipeline.is_counted(signature))
    has_kernel = f"inside_{pipeline.semiring}_paired" in signature.kernels
    return is_plain and has_kernel and pipeline.result in ("", "decoded", "marginals", "gradient")


def is_worth_pairing(batch: Batch, pipeline: Pipeline, shard: Shard, memory: float) -> bool:
    """Threads and the rest of the batch have no say, as this decides the order of a gradient's sum."""
    if batch.total_work < _LEAST_WORK or len(shard) < _FEWEST or not _has_kernels(pipeline, batch):
        return False
    work = batch.work[shard]
    return bool(work.sum() >= _LEAST_WORK and work.max() <= min(_HEAVIEST, memory / _ROOM))
