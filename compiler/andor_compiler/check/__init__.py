"""Checks names, types, linearity, ranges and termination, and lowers a grammar to the graph IR."""

from andor_compiler.check.imports import Resolver, resolve_on_disk
from andor_compiler.check.program import read_program

__all__ = ["Resolver", "read_program", "resolve_on_disk"]
