"""Editors and notebooks read signatures, which evaluates annotations. Those may name a type that is imported late."""

import inspect
from importlib import import_module
from pkgutil import walk_packages

import andor


def test_every_signature_can_be_read():
    names = [found.name for found in walk_packages(andor.__path__, "andor.") if not found.name.endswith("__main__")]
    ours = [it for name in names for it in vars(import_module(name)).values() if inspect.getmodule(it) is not None]
    ours = [it for it in ours if inspect.getmodule(it).__name__.startswith("andor")]
    methods = [method for it in ours if inspect.isclass(it) for method in vars(it).values()]
    signatures = [inspect.signature(it) for it in ours + methods if inspect.isfunction(it)]
    assert len(signatures) > 500
