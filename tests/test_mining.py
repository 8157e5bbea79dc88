"""Bounded caches, several planes for each run of inference, lazy examples and incremental CCCP."""

import pytest

import andor
from andor_runtime.learning.planes import Bundles
from problems import reached, sequences

DUAL = [andor.FrankWolfe, andor.CuttingPlane]


@pytest.fixture
def cache_bytes(monkeypatch):
    """The size of the cache, whenever a solver has been given room."""
    sizes, with_room = [], Bundles.with_room

    def watched(self):
        planes = with_room(self)
        sizes.append(planes.slots.nbytes + planes.values.nbytes)
        return planes

    monkeypatch.setattr(Bundles, "with_room", watched)
    return sizes


@pytest.mark.parametrize("solver", DUAL)
def test_a_small_cache_keeps_its_bound_and_reaches_the_optimum(solver, cache_bytes):
    model, (X, Y), memory = andor.compile("dense_chain"), sequences(), 12_000
    free = reached(model, X, Y, solver(), criterion="hinge")
    assert max(cache_bytes) > memory
    cache_bytes.clear()
    assert reached(model, X, Y, solver(memory=memory), criterion="hinge") == pytest.approx(free, rel=1e-3)
    assert max(cache_bytes) <= memory


@pytest.mark.parametrize("solver", DUAL)
def test_a_bound_below_one_plane_for_each_example_warns(solver):
    model, (X, Y) = andor.compile("dense_chain"), sequences()
    with pytest.warns(UserWarning, match="one plane for each example needs more than memory=100 bytes"):
        tight = reached(model, X, Y, solver(memory=100), criterion="hinge")
    assert tight == pytest.approx(reached(model, X, Y, solver(), criterion="hinge"), rel=1e-3)
