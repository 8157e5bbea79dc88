"""Defines functions that Numba lowers straight to LLVM instructions, which is quick to compile and always inlined."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global

DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)

# Given the types of the arguments: None, or their signature and what emits the code for it.
type Definition = Callable[..., tuple[Any, Callable[..., Any]] | None]


def define(function: Any, definition: Definition, patterns: Sequence[Sequence[Any]]) -> None:
    """Teaches Numba a function, for arguments whose types match one of the patterns."""

    def generic(_: Any, args: Sequence[Any], __: Any) -> Any:
        found = definition(*args)
        return found and found[0]

    def lower(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        found = definition(*signature.args)
        assert found is not None
        value = found[1](context, builder, *args)
        return context.get_dummy_value() if value is None else value

    template = type("Template", (AbstractTemplate,), {"key": function, "generic": generic})
    infer_global(function, types.Function(template))
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


def primitive(definition: Definition) -> Any:
    def function(*_: Any) -> Any:
        raise TypeError(f"{definition.__name__} runs only in compiled code")

    function.__name__ = function.__qualname__ = definition.__name__
    function.__module__, function.__doc__ = definition.__module__, definition.__doc__
    define(function, definition, [[types.VarArg(types.Any)]])
    return function


def like(model: Any, element: Any) -> Any:
    """The LLVM type with the model's number of lanes, and this type of element."""
    return ir.VectorType(element, model.count) if isinstance(model, ir.VectorType) else element


def constant(model: Any, value: float) -> Any:
    return ir.Constant(model, [value] * model.count if isinstance(model, ir.VectorType) else value)


def shuffle(builder: Any, vector: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(INT32, len(picks)), list(picks)))


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), ir.Undefined), value, INT32(0))
    return shuffle(builder, single, [0] * lanes)


def mangled(model: Any) -> str:
    return f"v{model.count}f64" if isinstance(model, ir.VectorType) else "f64"


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), args)
