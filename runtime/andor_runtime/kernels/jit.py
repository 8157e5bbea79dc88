"""The one place where Numba is asked to compile."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache as remembered
from typing import Any, TypeVar, cast

import numba

from andor_runtime import cache
from andor_runtime.kernels.frame import FRAME

Function = TypeVar("Function", bound=Callable[..., Any])

# Fused multiply-adds are the only liberty: any other fast-math flag would change what -inf does.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_rewrites": True}
_configuring = threading.RLock()


@contextmanager
def _options(function: Callable[..., Any]) -> Iterator[dict[str, Any]]:
    """Numba reads its cache's folder from a global setting when a function is decorated."""
    folder = cache.folder()
    for package in ("learning", "fields"):  # Their kernels call into each other's files.
        if folder and function.__module__.startswith(f"andor_runtime.{package}"):
            folder /= cache.package_version(package)
    with _configuring:
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
        try:
            yield {**_OPTIONS, "cache": folder is not None}
        finally:
            numba.config.CACHE_DIR = theirs


def helper(function: Function) -> Function:
    """A function that only compiled code calls, and that is inlined there."""
    with _options(function) as options:
        inlined = numba.njit(**options, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)
        return cast(Function, inlined(function))


@remembered
def _compiled(function: Callable[..., None]) -> Any:
    with _options(function) as options, cache.locked():
        return numba.cfunc(numba.void(numba.from_dtype(FRAME)), **options, _nrt=False)(function)


def step(function: Callable[..., None]) -> int:
    """The address of machine code for a function of one frame."""
    return int(_compiled(function).address)


def callback(function: Callable[[], None]) -> tuple[int, object]:
    """The address of a step that runs in the interpreter, and an object that must be kept while it is in use."""
    wrapped = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: function())
    # `ctypes.cast` would make a cycle, and a query's tables would then wait for the garbage collector.
    return ctypes.c_void_p.from_address(ctypes.addressof(wrapped)).value or 0, wrapped


def entry(function: Function) -> Function:
    """A function that Python calls, always with the same types. It is compiled on first use, allocates nothing,
    and lets other threads run."""
    with _options(function) as options:
        compiled = numba.njit(**options, nogil=True, no_cfunc_wrapper=True, _nrt=False)(function)

    def run(*args: Any) -> Any:
        if not compiled.overloads:
            with cache.locked():
                compiled.compile(tuple(map(numba.typeof, args)))
        return compiled(*args)

    return cast(Function, run)
