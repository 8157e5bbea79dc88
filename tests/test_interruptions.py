"""Ctrl-C in training, and checkpoints."""

import json
import os
import signal
import threading
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from numba.core.codegen import JITCodeLibrary

import andor
from andor.cli import main
from andor_runtime import checkpoints, threads
from andor_runtime.kernels import jit
from problems import flat, sequences


class Killed(BaseException):
    """Nothing catches it, so a fit has no more chance to tidy up than if its process had died."""


@pytest.fixture(autouse=True)
def after_every_pass(monkeypatch):
    monkeypatch.setattr(checkpoints, "_WAIT", 0)


def killed(monkeypatch, passes, *arguments, **options):
    write = checkpoints.Checkpoint.write

    def then_die(self, w, fitted, step, is_last):
        write(self, w, fitted, step, is_last)
        if len(fitted.history) == passes:
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(checkpoints.Checkpoint, "write", then_die)
        andor.compile("dense_chain").fit(*arguments, **options)


@pytest.mark.parametrize(
    ("criterion", "solver"), [("likelihood", "auto"), ("hinge", "auto"), ("hinge", "cutting_plane")]
)
def test_a_fit_goes_on_from_its_checkpoint(tmp_path, monkeypatch, criterion, solver):
    task, path = (*sequences(), criterion, solver), tmp_path / "fit"
    whole = andor.compile("dense_chain").fit(*task).history
    killed(monkeypatch, passes := 3 * len(whole) // 4, *task, checkpoint=path)
    assert andor.load(path).objective(*task[:3])[0] == pytest.approx(whole[passes - 1].objective)
    model = andor.compile("dense_chain").fit(*task, checkpoint=path)
    assert [it.objective for it in model.history[:passes]] == [it.objective for it in whole[:passes]]
    assert model.converged and model.history[-1].objective == pytest.approx(whole[-1].objective, rel=2e-3)
    assert len(model.history) - passes < 0.8 * len(whole), "it does not start again"
    again = andor.compile("dense_chain").fit(*task, checkpoint=path)
    assert again.history == model.history and np.array_equal(flat(again), flat(model))


def test_a_schedule_is_finished_and_not_repeated(tmp_path, monkeypatch):
    task = (*sequences(), "perceptron")
    killed(monkeypatch, 6, *task, checkpoint=tmp_path / "fit")
    for _ in range(2):
        assert len(andor.compile("dense_chain").fit(*task, checkpoint=tmp_path / "fit").history) == 10


def test_another_fits_checkpoint_is_refused_and_kept(tmp_path):
    (X, Y), path = sequences(), tmp_path / "fit"
    andor.compile("dense_chain").fit(X, Y, checkpoint=path)
    before = path.read_bytes()
    for task in ((X, Y, "softmax_margin"), (X, Y, "likelihood", "auto", 2), ([2 * X[0], *X[1:]], Y), (X[1:], Y[1:])):
        with pytest.raises(andor.DataError, match="not a checkpoint of this fit"):
            andor.compile("dense_chain").fit(*task, checkpoint=path)
    for options in ({"validation": (X, Y)}, {"regularizer": andor.L1()}):
        with pytest.raises(andor.DataError, match="not a checkpoint of this fit"):
            andor.compile("dense_chain").fit(X, Y, checkpoint=path, **options)
    assert path.read_bytes() == before
    andor.compile("dense_chain").fit(andor.Lazy(X, np.array, 0), Y, checkpoint=tmp_path / "lazy")
    with pytest.raises(andor.DataError, match="not a checkpoint of this fit"):
        andor.compile("dense_chain").fit(andor.Lazy(X, np.negative, 0), Y, checkpoint=tmp_path / "lazy")


@pytest.fixture
def interruptible():
    """A process that was started in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("solver", [andor.LBFGS(max_passes=5), andor.Perceptron(5)], ids=str)
def test_ctrl_c_does_not_wait_for_compiled_code_and_keeps_the_best_weights(monkeypatch, solver):
    (X, Y), model, release, reported = sequences(), andor.compile("dense_chain"), threading.Event(), []
    minimise = type(solver).minimise

    def endless(call):
        """Stands for a step that takes long, and notices no signal."""
        os.kill(os.getpid(), signal.SIGINT)
        release.wait(60)
        return call()

    def watched(self, *arguments):
        for step in minimise(self, *arguments):
            reported.append(step.w)
            yield step
            if len(reported) == 3:
                submit = threads._pool().submit
                monkeypatch.setattr(threads._pool(), "submit", partial(submit, endless))

    monkeypatch.setattr(threads, "_BRIEF", 0), monkeypatch.setattr(type(solver), "minimise", watched)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y, "likelihood" if isinstance(solver, andor.LBFGS) else "perceptron", solver)
    assert threads._abandoned, "the step is still under way"
    release.set(), threads.wait_for_abandoned()
    assert len(model.history) == 3 and sorted(flat(model)) == sorted(reported[-1])


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_is_not_lost_in_a_callback_of_llvm(monkeypatch):
    release = threading.Event()

    def interrupted(self, name, value):
        if name == "_compiled" and value:  # The callback sets it.
            os.kill(os.getpid(), signal.SIGINT)
            release.wait(60)
        object.__setattr__(self, name, value)

    def nothing(frame):
        pass

    monkeypatch.setattr(jit.MachineCode, "load_overload", lambda *_: None)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(JITCodeLibrary, "__setattr__", interrupted)
        jit.step(nothing)
    release.set()
    assert jit.step(nothing)


def test_the_command_keeps_its_work_and_an_older_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = (json.dumps({"x": x.tolist(), "tag": y}) for x, y in zip(*sequences(), strict=True))
    (tmp_path / "data.jsonl").write_text("\n".join(lines))
    command, write = "train dense_chain data.jsonl -o model --checkpoint fit", checkpoints.Checkpoint.write

    def then_interrupt(self, w, fitted, step, is_last):
        write(self, w, fitted, step, is_last)
        if len(fitted.history) in (3, 6):
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints.Checkpoint, "write", then_interrupt)
    assert [CliRunner().invoke(main, command).exit_code for _ in range(2)] == [130, 130]
    assert [len(andor.load(name).history) for name in ("model", "model.interrupted")] == [3, 6]
    assert CliRunner().invoke(main, command).exit_code == 0 and andor.load("model").converged
