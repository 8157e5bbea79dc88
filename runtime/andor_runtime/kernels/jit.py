"""The one place where Numba is asked to compile."""

import ctypes
from collections.abc import Callable
from functools import cache as remembered
from math import inf
from threading import current_thread, main_thread
from typing import Any, cast

import numba
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.untyped_passes import InlineClosureLikes

from andor_runtime import cache
from andor_runtime.collector import uncollected
from andor_runtime.kernels.frame import FRAME
from andor_runtime.kernels.machine_code import MachineCode
from andor_runtime.threads import together

# Fused multiply-adds are the only liberty: any other fast-math flag would change what -inf does.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_rewrites": True, "_nrt": False}


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """One run of LLVM's passes, where Numba makes three. A step's vectors are explicit, so the highest level would add
    only copies of its loops."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager(opt=min(2, numba.config.OPT))
        passes.run(self._final_module, builder)


class _Lean(CompilerBase):  # type: ignore[misc]
    """Numba's pipeline for steps, which have no closures to look for."""

    def define_pipelines(self) -> list[Any]:
        state, pipeline = self.state, DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [it for it in pipeline.passes if it[0] is not InlineClosureLikes]
        state.library = _Library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return [pipeline]


def _lazily(function: Callable[..., Any], **options: bool) -> Any:
    compiled = numba.njit(**_OPTIONS, **options, no_cfunc_wrapper=True)(function)
    compiled._cache = MachineCode(function)
    return compiled


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only compiled code calls, and that is inlined there."""
    return cast(Function, _lazily(function, forceinline=True, no_cpython_wrapper=True))


def _compile(compiled: Any, *signature: Any) -> None:
    """Not on the main thread. There, Ctrl-C could land in a callback of LLVM's, which would swallow it."""

    def run() -> None:
        with cache.locked(compiled._cache.name), uncollected():
            compiled.compile(*signature)

    together([run], inf if current_thread() is main_thread() else 0, lambda: None)


@remembered
def _compiled(function: Callable[..., None]) -> Any:
    compiled = CFunc(function, ((numba.from_dtype(FRAME),), numba.void), {}, _OPTIONS, _Lean)
    compiled._cache = MachineCode(function)
    _compile(compiled)
    return compiled


def step(function: Callable[..., None]) -> int:
    """The address of machine code for a function of one frame."""
    return int(_compiled(function).address)


def callback(function: Callable[[], None]) -> tuple[int, object]:
    """The address of a step that runs in the interpreter, and an object that must be kept while it is in use."""
    wrapped = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: function())
    # `ctypes.cast` would make a cycle, and a query's tables would then wait for the garbage collector.
    return ctypes.c_void_p.from_address(ctypes.addressof(wrapped)).value or 0, wrapped


def entry[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that Python calls, always with the same types. It is compiled on first use, allocates nothing,
    and lets other threads run."""
    compiled = _lazily(function, nogil=True)

    def run(*args: Any) -> Any:
        if not compiled.overloads:
            _compile(compiled, tuple(map(numba.typeof, args)))
        return compiled(*args)

    return cast(Function, run)
