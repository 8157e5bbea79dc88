"""Runs one side of a comparison in a process of its own, on one thread, and measures its time and memory."""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))


@dataclass
class Measured:
    """`megabytes` is the peak of resident memory above what it was at the start; only Linux tells."""

    seconds: float = 0.0
    megabytes: float | None = None
    answer: object = None


@dataclass(frozen=True)
class Row:
    """`target` is the least ratio that is aimed at or, with no peer, the most seconds."""

    job: str
    peer: str
    theirs: Measured | None
    ours: Measured
    check: str
    target: float | None = None


def _status(field):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


@contextmanager
def measuring():
    measured, has_proc = Measured(), sys.platform == "linux"
    if has_proc:
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
        before = _status("VmRSS")
    with threadpool_limits(1):
        began = time.perf_counter()
        yield measured
        measured.seconds = time.perf_counter() - began
    if has_proc:
        measured.megabytes = _status("VmHWM") - before


def fastest(run, repeats, seconds=2):
    """The quickest of some runs, after one to warm up. They go on for `seconds`, to outlast a machine's slow spells."""
    best, until = Measured(float("inf"), answer=run()), time.perf_counter() + seconds
    with threadpool_limits(1):
        while (repeats := repeats - 1) >= 0 or time.perf_counter() < until:
            began = time.perf_counter()
            run()
            best.seconds = min(best.seconds, time.perf_counter() - began)
    return best


def apart(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def on_one_core():
    """For JAX, which has no dependable setting for its threads. It needs a process of its own."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def on_threads(model, threads=1):
    import andor

    model.inference = andor.Inference(threads=threads)
    return model


class Until:
    """A solver that stops as soon as another has reached an objective."""

    def __init__(self, solver, target):
        self.solver, self.target, self.max_passes = solver, target, solver.max_passes

    def minimise(self, objective, w, seed):
        import andor

        for step in self.solver.minimise(objective, w, seed):
            yield andor.Progress(step.w, step.objective, step.gap, converged=step.objective <= self.target)
            if step.objective <= self.target:
                return
