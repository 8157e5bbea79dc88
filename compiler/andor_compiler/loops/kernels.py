"""Lists every kernel of a plan. The runtime compiles each only when a query first needs it."""

from dataclasses import dataclass

from andor_compiler.loops.inside import Inside, Semiring
from andor_compiler.loops.ir import Statement, when
from andor_compiler.loops.linear import LinearPasses
from andor_compiler.loops.outside import WANTS_MARGINALS, Outside
from andor_compiler.loops.risk import Risk
from andor_compiler.loops.storage import Storage

_SUMS: dict[Semiring, str] = {"max": "best scores", "scaled": "scaled sums", "log": "log sums"}


@dataclass(frozen=True)
class Kernel:
    name: str
    purpose: str
    body: list[Statement]


def make_kernels(storage: Storage) -> list[Kernel]:
    program, linear = storage.setting.program, LinearPasses(storage)
    kernels = [Kernel("scores", "Fills the leaves with scores.", linear.scores(careful=False))]
    marginals = when(WANTS_MARGINALS, linear.marginals())
    for counted in (False, True)[: 1 + any(not output.variables for output in program.outputs)]:
        for semiring, sums in _SUMS.items():
            if counted and semiring == "scaled":
                continue
            suffix, which = ("_counted", " that set every annotated cell") if counted else ("", "")
            inside = Inside(storage, semiring, counted).build()
            outside = Outside(storage, semiring, counted).build() + marginals
            kernels += [
                Kernel(
                    f"inside_{semiring}{suffix}",
                    f"Fills the charts with {sums} of derivations{which}.",
                    inside,
                ),
                Kernel(f"outside_{semiring}{suffix}", f"Counts the uses of each entry, from its {sums}.", outside),
            ]
    kernels += [
        Kernel("gradient", "Passes the leaves' counts on to the weights.", linear.gradient(usage=False)),
        Kernel("risk", "Rewards each output value with the expected loss that it saves.", Risk(storage).build()),
        Kernel(
            "scores_with_care",
            "Fills the leaves where infinities or faults occur.",
            linear.scores(careful=True),
        ),
    ]
    if any(weight.unseen for weight in program.weights):
        kernels.append(Kernel("usage", "Finds the weights that counted leaves use.", linear.gradient(usage=True)))
    return kernels
