"""The functions that kernels approximate, and the widths that they run at."""

import numpy as np
import pytest
from scipy.special import softmax

import andor
from andor_runtime.inference import pairs
from andor_runtime.kernels import registers
from andor_runtime.kernels.frame import WIDEST
from andor_runtime.kernels.jit import entry
from andor_runtime.kernels.primitives import exp2, logarithm


@entry
def applied(x, powers, logs):
    for k in range(len(x)):
        powers[k] = exp2(x[k])
        logs[k] = logarithm(powers[k])


def test_powers_and_logarithms_are_right_but_for_rounding():
    x = np.concatenate([np.linspace(-1, 1, 2001), np.random.default_rng(0).uniform(-1000, 1000, 2000)])
    powers, logs = np.empty((2, len(x)))
    applied(x, powers, logs)
    np.testing.assert_allclose(powers, 2.0**x, rtol=1.5e-15)
    np.testing.assert_allclose(logs, np.log(powers), rtol=1.5e-15)
    assert (powers[1000], logs[1000]) == (1, 0)


@pytest.mark.parametrize(("is_wide", "count"), [(True, 32), (False, 16)])
def test_sums_leave_registers_for_their_terms_and_overhang_no_more_than_the_slack(monkeypatch, is_wide, count):
    monkeypatch.setattr(registers, "has_wide_registers", lambda: is_wide)
    for sums in range(1, 13):
        for extent in (None, *range(200)):
            lanes = registers.lanes_for(extent, sums)
            assert lanes in (1, 2, 4, 8, 16, 24, 32) and lanes <= WIDEST
            assert sums * registers.registers_for(lanes) <= count - 4


@pytest.mark.parametrize("labels", [26, 64])
def test_rows_of_several_vectors_with_and_without_an_overhang(monkeypatch, labels):
    rng, model = np.random.default_rng(0), andor.compile("dense_chain", Tag=range(labels))
    X, emit, follow = (rng.normal(size=shape) for shape in ((5, 2, 3), (labels, 3), (labels, labels)))
    model.weights.update(emit=emit, follow=follow)
    scores = X @ emit.T
    joint = softmax(scores[:, 0, :, None] + follow + scores[:, 1, None, :], axis=(1, 2))
    monkeypatch.setattr(pairs, "_LEAST_WORK", 0)
    np.testing.assert_allclose(model.marginals(X), np.stack([joint.sum(2), joint.sum(1)], 1), rtol=1e-11)
