"""Runs kernels in the interpreter, with every index checked, so that hundreds of grammars can be tried in the
time that Numba takes to compile a few.

    python tests/simulator.py [--as-field | --sparse | --solved | --paired | --beam] FIRST_SEED COUNT

It stands in for the runtime's two modules that use Numba, so it needs a process of its own.
"""

import ctypes
import gc
import sys
import traceback
from dataclasses import dataclass
from math import prod
from types import ModuleType

import numpy as np

from andor_runtime.kernels.frame import FRAME, OFFSETS, SIZES_AT, pitch_for

STEPS = []


@dataclass(frozen=True)
class Width:
    lanes: int


@dataclass(frozen=True)
class Lanes:
    first: int
    left: int
    count: int
    __array_ufunc__ = None

    def __add__(self, shift):
        return Lanes(self.first + shift, self.left, self.count)

    __radd__ = __add__

    def __sub__(self, shift):
        return self + -shift


class Table:
    def __init__(self, at, kind, starts, extents, strides):
        self.at, self.kind, self.starts, self.extents, self.strides = int(at), kind, starts, extents, strides
        size = ctypes.sizeof(kind)
        self._axes = [(int(a), int(n), size * int(step)) for a, n, step in zip(starts, extents, strides, strict=True)]
        self._scalar = np.float64 if kind is ctypes.c_double else np.int64

    def address(self, index):
        at = self.at
        for k, (start, extent, stride) in zip(index, self._axes, strict=False):
            k = int(k) - start
            if not 0 <= k < extent:
                raise IndexError(f"{index} is out of bounds")
            at += k * stride
        return at

    def cells(self, key):
        key = key if type(key) is tuple else (key,)
        if type(last := key[-1]) is not Lanes:
            return self.kind.from_address(self.address(key)), None
        busy = int(min(last.left, last.count))
        self.address((*key[:-1], last.first + busy - 1))
        return (self.kind * busy).from_address(self.address((*key[:-1], last.first))), last.count

    def __getitem__(self, key):
        cells, count = self.cells(key)
        if count is None:
            return self._scalar(cells.value)
        return np.array(cells[:] + [12345.0] * (count - len(cells)))  # What idle lanes hold must not matter.

    def __setitem__(self, key, value):
        cells, count = self.cells(key)
        if count is None:
            cells.value = value
        else:
            cells[:] = value[: len(cells)].tolist() if np.ndim(value) else [value] * len(cells)


class Frame:
    """One frame. A record of NumPy's would take ten times as long for each field."""

    def __init__(self, frame):
        self.__dict__.update({kind: frame.view(kind) for kind in (np.int64, np.float64)})


for name, (kind, offset) in FRAME.fields.items():

    def get(frame, kind=kind.type, k=offset // 8):
        return frame.__dict__[kind][k]

    def put(frame, value, kind=kind.type, k=offset // 8):
        frame.__dict__[kind][k] = value

    setattr(Frame, name, property(get, put))


def word(base, k):
    return ctypes.c_int64.from_address(int(base) + 8 * int(k)).value


def address(base, k):
    return np.int64(word(base, k))


def opener(kind, padded=False):
    def open_table(base, layout, number, *sides):
        starts = sides[::2]
        extents = [max(0, int(stop - start)) for start, stop in zip(starts, sides[1::2], strict=True)]
        stored = [*extents[:-1], pitch_for(extents[-1]) if padded else extents[-1]]
        strides = [prod(stored[k + 1 :]) for k in range(len(stored))]
        table = Table(int(base) + ctypes.sizeof(kind) * word(layout, OFFSETS + number), kind, starts, extents, strides)
        table.length = extents[0] * strides[0]
        return table

    return open_table


def span(kind):
    def open_span(base, count):
        table = Table(base, kind, [0], [count], [1])
        table.length = count
        return table

    return open_span


def block(table, prefix):
    inner = table.extents[len(prefix) :] or [1]
    pitch = table.strides[-2] if len(inner) > 1 else 0
    return Table(table.address(prefix), table.kind, [0, 0], [prod(inner[:-1]), inner[-1]], [pitch, 1])


def fill(table, value):
    (ctypes.c_double * int(table.length)).from_address(table.at)[:] = [value] * int(table.length)


def where(condition, a, b):
    if np.ndarray in (type(condition), type(a), type(b)):
        return np.where(condition, a, b)
    chosen = a if condition else b
    return np.float64(chosen) if isinstance(a, float) or isinstance(b, float) else np.int64(chosen)


def exp2(x):
    return where(x >= -1021, np.exp2(x), 0.0)


def to_integer(x):
    return np.int64(np.clip(np.nan_to_num(x), -(2.0**62), 2.0**62))


PRIMITIVES = {
    "Width": Width,
    "lanes": lambda start, stop, w: (Lanes(k, stop - k, w.lanes) for k in range(start, stop, w.lanes)),
    "each": lambda *ends: map(np.int64, range(*ends)),
    "splat": lambda value, width: np.full(width.lanes, value, float),
    "active": lambda at, value, idle: np.where(np.arange(at.count) < at.left, value, idle),
    "sums": lambda width: np.zeros(width.lanes),
    "maxima": lambda width: np.full(width.lanes, -np.inf),
    "whole": lambda total: total,
    "is_narrow": lambda width: width.lanes <= 4,
    "nonzero": lambda table, row, start, stop: [np.int64(k) for k in range(start, stop) if table[*row, k] != 0],
    "lane_sum": np.sum,
    "lane_max": np.max,
    "any_below": lambda vector, limit: (vector < limit).any(),
    "address": address,
    "size": lambda layout, k, _: address(layout, address(layout, SIZES_AT) + k),
    "table": opener(ctypes.c_double, padded=True),
    "packed": opener(ctypes.c_double),
    "reals": opener(ctypes.c_double),
    "integers": opener(ctypes.c_int64),
    "codes": opener(ctypes.c_int32),
    "slot": lambda table, index: table.address(index) if isinstance(table, Table) else table[index[0] :].ctypes.data,
    "doubles": span(ctypes.c_double),
    "words": span(ctypes.c_int64),
    "halves": span(ctypes.c_int32),
    "shorts": span(ctypes.c_uint16),
    "extent": lambda table, axis: table.extents[-axis],
    "block": block,
    "flat": lambda table: span(ctypes.c_double)(table.at, table.length),
    "fill": fill,
    "frame_at": lambda at, _: Frame(np.frombuffer((ctypes.c_char * FRAME.itemsize).from_address(int(at)), FRAME)),
    "prefetch": lambda table, index: None,
    "invoke": lambda step, frame: STEPS[step](frame),
    "exp2": exp2,
    "logarithm": lambda x: np.log(np.maximum(x, 1e-308)),
    "exponential": lambda x: exp2(x / np.log(2)),
    "power_of_two": lambda x: np.exp2(np.minimum(np.fmax(x, -380.0), 380.0)),
    "exponent": lambda x: np.frexp(x)[1] - 1.0,
    "inverse_power": lambda x: np.exp2(1.0 - np.frexp(x)[1]),
    "times": lambda a, b: where((a == 0) | (b == 0), 0.0, a * b),
    "weighted": lambda c, w: where((c == 0) | (w == 0), 0.0, where(w == -np.inf, w, c * w)),
    "share": lambda count, value: where(count == 0, 0.0, count * value),
    "ratio": lambda a, b: where(b == 0, 0.0, np.divide(a, b)),
    "matches": lambda a, b: where(abs(a - b) <= 1e-11 * (1 + abs(b)), 0.0, -np.inf),
    "if_below": lambda a, b, then, otherwise: where(a < b, then, otherwise),
    "pick": where,
    "maximum": lambda a, b: where(a > b, a, b),
    "minimum": lambda a, b: where(a < b, a, b),
    "absolute": np.abs,
    "floor": lambda x: to_integer(np.floor(x)),
    "nearest": lambda x: to_integer(np.rint(x)),
    **{name: getattr(np, name) for name in ("sqrt", "exp", "log", "sin", "cos")},
}


def with_machine_numbers(function):
    """NumPy's scalars, like compiled code, divide by zero without raising."""
    function.__globals__.update(range=lambda *ends: map(np.int64, range(*ends)), int=np.int64, float=np.float64)
    return function


def step(function):
    STEPS.append(with_machine_numbers(function))
    return len(STEPS) - 1


def entry(function):
    def with_attributes(value):
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*map(with_attributes, value))
        if isinstance(value, np.ndarray) and value.dtype == FRAME:
            return [Frame(value[k : k + 1]) for k in range(len(value))]
        return value.view(np.recarray) if isinstance(value, np.ndarray) and value.dtype.names else value

    return lambda *args: function(*map(with_attributes, args))


def callback(function):
    STEPS.append(lambda _: function())
    return len(STEPS) - 1, None


def install():
    # The solvers of fields are the same for every grammar, so they stay machine code.
    import andor_runtime.fields.exact
    import andor_runtime.fields.explaining  # noqa: F401

    for name, contents in {
        "primitives": PRIMITIVES,
        "jit": {"helper": with_machine_numbers, "step": step, "entry": entry, "callback": callback},
    }.items():
        module = sys.modules[f"andor_runtime.kernels.{name}"] = ModuleType(name)
        module.__dict__.update(contents)
    np.seterr(all="ignore")


def plan_afresh(as_field=False):
    """The cache of modules would not know that the planner has been told otherwise."""
    from andor import compiling
    from andor_compiler.emit import emit
    from andor_compiler.plan import make_plan, plan_root

    def generate(program, differentiable=False):
        return emit(plan_root(program, True, differentiable) if as_field else make_plan(program, differentiable))

    compiling.generate, compiling.cached_text = generate, lambda _, make: make()


def main(arguments):
    install()
    gc.set_threshold(100_000)  # The collector would take a tenth of the time.
    from laws import check_case
    from library import LIBRARY
    from reference.cases import CASES, FIELDS, UNUSUAL
    from reference.generator import random_case

    if arguments[0] == "--as-field":
        plan_afresh(as_field=True)
    if arguments[0] == "--solved":  # However few values an equation's variables have.
        from andor_compiler.plan import bodies

        bodies._WIDE = 0
        plan_afresh()
    if arguments[0] == "--sparse":  # However few of the rules are forbidden.
        from andor_runtime.inference import engine

        engine._SPARSE = 0
    if arguments[0] == "--paired":
        from laws import check_pairs as check_case
    if arguments[0] == "--beam":
        from beam_laws import check_beams as check_case
    arguments = arguments[arguments[0].startswith("--") :]
    if arguments[0].isdigit():
        first, count = map(int, arguments)
        cases = ((seed, random_case(seed)) for seed in range(first, first + count))
    else:
        known = CASES | UNUSUAL | FIELDS | {f"library/{name}": case for name, case in LIBRARY.items()}
        cases = ((name, known[name]) for name in arguments)
    failures = 0
    for name, case in cases:
        try:
            check_case(case)
        except Exception:
            failures += 1
            print(f"case {name} fails:\n{traceback.format_exc(limit=-5)}", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
