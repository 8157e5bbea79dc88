"""Lists every kernel of a plan. The runtime compiles each only when a query first needs it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from andor_compiler.graph.expressions import Real
from andor_compiler.loops.contraction import MAX_PLUS
from andor_compiler.loops.graphs import GraphListing
from andor_compiler.loops.inside import Inside, Semiring
from andor_compiler.loops.ir import Field, Statement, call, when
from andor_compiler.loops.linear import LinearPasses
from andor_compiler.loops.losses import OutputLoss
from andor_compiler.loops.outside import BestOutside, Outside
from andor_compiler.loops.pairs import gains_from_pairs, in_step, is_short
from andor_compiler.loops.peephole import tidied
from andor_compiler.loops.pruned import Joins, Pruned
from andor_compiler.loops.sparse import rule_tables
from andor_compiler.loops.storage import Storage
from andor_compiler.loops.terms import Terms

_SUMS: dict[Semiring, str] = {"max": "best scores", "scaled": "scaled sums", "log": "log sums"}

_PAIRED = ("inside_max", "outside_max", "inside_scaled", "outside_scaled")
_BOTH = ("exact", "pruned")


@dataclass(frozen=True)
class Kernel:
    name: str
    purpose: str
    body: list[Statement]
    plans: tuple[str, ...] = ("exact",)  # Those that run it. A plan has memory for just what its kernels use.
    examples: int = 1  # That its vectors leave room for. A kernel and its paired form must round alike.


def _pruned(joins: Joins, linear: LinearPasses, marginals: list[Statement]) -> Iterator[Kernel]:
    best = when(call("!=", Field("unused"), Real(value=0)), linear.marginals(MAX_PLUS))
    marginals = when(call("==", Field("unused"), Real(value=0)), marginals) + best
    for counted in (False, True):
        it, name = Pruned(joins, counted), "pruned" + "_counted" * counted
        yield Kernel(f"inside_{name}", "Lists the entries of the charts that the beam keeps.", it.inside(), ("pruned",))
        yield Kernel(f"outside_{name}", "Counts the uses of each kept entry.", it.outside() + marginals, ("pruned",))
        yield Kernel(f"terms_{name}", "Lists the terms of one kept entry.", it.terms(), ("pruned",))


def _with_pairs(kernels: Sequence[Kernel]) -> Iterator[Kernel]:
    for it in kernels:
        if it.name in _PAIRED and is_short(body := tidied(it.body)):
            yield replace(it, examples=2)
            yield Kernel(f"{it.name}_paired", f"`{it.name}` for two examples at once.", [*in_step(body)], examples=2)
        else:
            yield it


def make_kernels(storage: Storage, joins: Joins | None) -> list[Kernel]:
    program, linear = storage.setting.program, LinearPasses(storage)
    kernels = [
        Kernel("scores", "Fills the leaves with scores.", linear.scores(careful=False), _BOTH),
        Kernel("costs", "Adds the grammar's `cost` statements to the leaves.", linear.costs(), _BOTH),
        Kernel("output_terms", "Adds the terms of the outputs that they set.", linear.output_terms(), _BOTH),
    ]
    marginals = when(Field("wants_marginals"), linear.marginals())
    variants: list[tuple[Semiring, bool, bool]] = [(semiring, False, False) for semiring in _SUMS]
    if field := storage.plan.field:
        variants.remove(("scaled", False, False))  # Its factors are handed over as logs.
        kernels += [
            Kernel("graph", "Lists the factors of the example's graph.", GraphListing(storage).build(field)),
            Kernel("clear_counts", "Makes room for the factors' counts.", Outside(storage, "log", False).clear()),
            Kernel("clear_best", "The same for their best scores.", BestOutside(storage, "max", False).clear()),
        ]
    variants += [("max", True, False), ("log", True, False)]
    variants += [(semiring, counted, True) for semiring, counted, _ in variants if rule_tables(storage)]
    for semiring, counted, sparse in variants:
        name, sums = semiring + "_counted" * counted + "_sparse" * sparse, _SUMS[semiring]
        which = "the derivations that come nearest to an annotation" if counted else "derivations"
        inside, outside = (kind(storage, semiring, counted, sparse).build() for kind in (Inside, Outside))
        kernels += [
            Kernel(f"inside_{name}", f"Fills the charts with {sums} of {which}.", inside),
            Kernel(f"outside_{name}", f"Counts the uses of each entry, from its {sums}.", outside + marginals),
        ]
    kernels = list(_with_pairs(kernels)) if gains_from_pairs(storage) else kernels
    for counted in (False, True):
        suffix, best = "_counted" * counted, BestOutside(storage, "max", counted).build()
        kernels += [
            Kernel(f"outside_best{suffix}", "Finds the best score with each entry.", best + linear.marginals(MAX_PLUS)),
            Kernel(f"terms{suffix}", "Lists the terms of one entry.", Terms(storage, "max", counted).build()),
        ]
    risk = [statement for output in program.outputs for statement in OutputLoss(storage, output).expected()]
    loss = [statement for output in program.outputs for statement in OutputLoss(storage, output).annotated()]
    kernels += [
        Kernel("gradient", "Passes the leaves' counts on to the weights.", linear.gradient("gradient")),
        Kernel("listing", "Lists one example's gradient, entry by entry.", linear.gradient("listing")),
        Kernel("uses", "Lists the weighted entries that the best derivation uses.", linear.uses()),
        Kernel("exclude_used", "Rules out what the last derivation used of the example.", linear.exclusion()),
        Kernel("entropy", "Takes the expected score from the result.", linear.entropy()),
        Kernel("risk", "Rewards each output value with the expected loss that it saves.", risk),
        Kernel("loss", "Charges each output value its declared loss against the annotation.", loss),
        Kernel("scores_with_care", "Fills the leaves where infinities or faults occur.", linear.scores(careful=True)),
    ]
    if (slopes := linear.slopes()) is not None:
        kernels.append(Kernel("slopes", "Passes the counts on to the real inputs.", slopes))
    if any(weight.unseen for weight in program.weights):
        kernels.append(Kernel("usage", "Finds the weights that counted leaves use.", linear.gradient("usage")))
    return kernels + list(_pruned(joins, linear, marginals) if joins else ())
