"""Kernels that are written by hand, once, and that generated code is built from."""
