"""Compiles `.andor` grammars to Numba source: syntax -> check -> graph -> plan -> loops -> emit."""
