"""Loads a generated module, and compiles its kernels one by one as they are needed."""

import json
import linecache
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache as remembered
from types import FunctionType, ModuleType
from typing import Any

from andor_runtime import cache
from andor_runtime.errors import Error
from andor_runtime.signature import INTERFACE, Signature, Sizes

_LARGEST_KNOWN = 64  # Longer loops gain too little to be compiled again for each length.


def cached_text(key: str, generate: Callable[[], str]) -> str:
    """The text of the module that was generated for this key, or else a new one."""
    if (kept := cache.read(name := f"module-{key}")) is not None:
        return kept.decode()
    cache.write(name, (text := generate()).encode())
    return text


class Generated:
    """One generated module. Get it with `load_module`, which shares it between models."""

    def __init__(self, text: str) -> None:
        self.text = text
        name = f"andor_{cache.digest(text)}"
        module = sys.modules[name] = ModuleType(name)  # Numba finds a cached function's module by name.
        linecache.cache[name] = (len(text), None, text.splitlines(True), name)  # For tracebacks.
        try:
            exec(compile(text, name, "exec"), module.__dict__)
        except ImportError as error:
            if not str(error.name).startswith("andor_runtime"):  # Else another version wrote it, as is said below.
                raise
        self.signature: Signature = getattr(module, "SIGNATURE", None)  # type: ignore[assignment]
        if not isinstance(self.signature, Signature) or self.signature.interface != INTERFACE:
            raise Error("this file was not written by this version of `andorc compile`; compile the grammar again")
        self.supplied: dict[str, Any] = json.loads(getattr(module, "SUPPLIED", "{}"))
        self._addresses: dict[tuple[Callable[..., None], str], int] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return load_module, (self.text,)

    def settings(self, sizes: Sizes) -> dict[str, Any]:
        """The values of the module's constants that suit a model's sizes."""
        from andor_runtime.kernels.primitives import Width
        from andor_runtime.kernels.registers import lanes_for

        signature = self.signature
        widths = {
            name: Width(lanes_for(extent(sizes) if extent else None, signature.sums.get(name, 1)))
            for name, extent in signature.widths.items()
        }
        return widths | {
            name: sizes[size] for name, size in signature.known.items() if 0 <= sizes[size] <= _LARGEST_KNOWN
        }

    def kernel(self, name: str, settings: Mapping[str, Any]) -> list[int]:
        """The addresses of the machine code of a kernel's functions."""
        return [self._address(function, settings) for function in self.signature.kernels[name]]

    def _address(self, function: Callable[..., None], settings: Mapping[str, Any]) -> int:
        from andor_runtime.kernels.jit import step

        used = {name: value for name, value in settings.items() if name in function.__code__.co_names}
        key = function, repr(used)
        with self._lock:
            if key not in self._addresses:
                # A copy with a name of its own, so that each choice of settings has its own place in the cache.
                copy = FunctionType(function.__code__, function.__globals__ | used)
                copy.__qualname__ = f"{function.__name__}_{cache.digest(key[1])[:12]}"
                self._addresses[key] = step(copy)
            return self._addresses[key]


@remembered
def load_module(text: str) -> Generated:
    return Generated(text)
