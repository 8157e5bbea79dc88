"""Loads a generated module, and compiles its kernels one by one as they are needed."""

import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache as remembered
from pathlib import Path
from types import FunctionType, ModuleType

from andor_runtime import cache
from andor_runtime.errors import Error
from andor_runtime.signature import INTERFACE, Signature


def _keep(text: str) -> Path | None:
    """The module's file in the cache. Its name is its digest, which shows if it has been damaged."""
    folder = cache.folder()
    path = folder / f"andor_{cache.digest(text)}.py" if folder else None
    try:
        if path and not (path.exists() and path.read_bytes() == text.encode()):
            with cache.locked():
                if not (path.exists() and path.read_bytes() == text.encode()):
                    with cache.replacing(path) as file:
                        file.write(text.encode())
    except OSError:
        return None
    return path


def cached_text(key: str, generate: Callable[[], str]) -> str:
    """The text of the module that was last generated for this key, or else a new one."""
    folder = cache.folder()
    if folder is None:
        return generate()
    with suppress(OSError, ValueError):
        name = (folder / key).read_text()
        text = (folder / f"andor_{name}.py").read_bytes().decode()
        if cache.digest(text) == name:
            return text
    text = generate()
    if _keep(text):
        with suppress(OSError), cache.replacing(folder / key) as file:
            file.write(cache.digest(text).encode())
    return text


class Generated:
    """One generated module. Get it with `load_module`, which shares it between models."""

    def __init__(self, text: str) -> None:
        self.text = text
        name, path = f"andor_{cache.digest(text)}", _keep(text)
        # Numba finds a cached function's module by name, and its age by its file.
        module = sys.modules[name] = ModuleType(name)
        exec(compile(text, path or f"<{name}>", "exec"), module.__dict__)
        self.signature: Signature = getattr(module, "SIGNATURE", None)  # type: ignore[assignment]
        if not isinstance(self.signature, Signature) or self.signature.interface != INTERFACE:
            raise Error("this file was not written by this version of `andorc compile`; compile the grammar again")
        self._addresses: dict[tuple[Callable[..., None], tuple[int, ...]], int] = {}
        self._lock = threading.Lock()

    def kernel(self, name: str, widths: Mapping[str, int]) -> list[int]:
        """The addresses of the machine code of a kernel's functions, for these vector widths."""
        return [self._address(function, widths) for function in self.signature.kernels[name]]

    def _address(self, function: Callable[..., None], widths: Mapping[str, int]) -> int:
        from andor_runtime.kernels.jit import step
        from andor_runtime.kernels.primitives import Width

        used = {name: Width(width) for name, width in widths.items() if name in function.__code__.co_names}
        key = function, tuple(width.lanes for width in used.values())
        with self._lock:
            if key not in self._addresses:
                # A copy with a name of its own, so that each choice of widths has its own place in the cache.
                copy = FunctionType(function.__code__, function.__globals__ | used)
                copy.__qualname__ = "_".join([function.__name__, *(f"w{lanes}" for lanes in key[1])])
                self._addresses[key] = step(copy)
            return self._addresses[key]


@remembered
def load_module(text: str) -> Generated:
    return Generated(text)
