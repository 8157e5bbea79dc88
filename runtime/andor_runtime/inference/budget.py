"""Decides which examples get the pruned plan."""

import warnings

from andor_runtime.data.batch import Batch
from andor_runtime.data.layout import Layout
from andor_runtime.errors import in_units
from andor_runtime.inference.beams import AUTOMATIC, beams_by_array
from andor_runtime.inference.options import Inference


def _excess(layout: Layout, inference: Inference) -> str:
    """Why the exact plan is over budget, if it is and a beam could help."""
    if layout.pruned.bytes > inference.memory:
        return ""
    if layout.bytes > inference.memory:
        return f"would need {in_units(layout.bytes)}, and the limit is {in_units(inference.memory)}"
    operations = sum(rule.operations(layout.sizes, charts_only=True) for rule in layout.signature.rules)
    if operations > inference.prune_above:
        return f"would take {operations:.2g} operations, and `prune_above` is {inference.prune_above:.2g}"
    return ""


def is_over_budget(layout: Layout, inference: Inference) -> bool:
    if (layout.bytes <= inference.memory and layout.operations <= inference.prune_above) or inference.method != "auto":
        return False
    plan = layout.signature.pruned
    return bool(plan and any(chart.prunable and chart.rivals for chart in plan.charts) and _excess(layout, inference))


def prune(batch: Batch, inference: Inference) -> None:
    """A field has no charts that a beam could shorten, and so stays as it is."""
    signature, is_asked = batch.bindings.signature, inference.beam is not None
    if is_asked and not signature.pruned and not signature.field:
        warnings.warn("a rule of this grammar joins too many parts for a beam, so inference is exact", stacklevel=2)
    if signature.pruned:
        batch.beams = beams_by_array(signature, inference.beam if is_asked else AUTOMATIC)
        batch.lay_out([it.pruned if is_asked or is_over_budget(it, inference) else it for it in batch.layouts])


def describe_beam(layout: Layout, inference: Inference) -> str:
    """For a pruned layout."""
    counts = "The operations are those of the exact plan, and the memory leaves out the states that are kept."
    if inference.beam is not None:
        return f"States are pruned by the beam {inference.beam!r}. {counts}"
    excess = _excess(Layout(layout.signature, layout.sizes), inference)
    return f"Exact inference {excess}, so states are pruned by a beam of {AUTOMATIC.keep}. {counts}"
