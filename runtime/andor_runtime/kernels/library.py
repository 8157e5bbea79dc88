"""What generated code imports: the names in `signature.KERNEL_NAMES`."""
# ruff: noqa: F401, F403

from andor_runtime.kernels.driver import partner
from andor_runtime.kernels.features import credit, list_features, mark, project, project_with_care, scatter
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.leaves import checked, deduct, enlist, exclude, is_thin, settle, temper
from andor_runtime.kernels.outputs import allows, finite_loss, loss_if_unset
from andor_runtime.kernels.primitives import *
from andor_runtime.kernels.records import (
    collect,
    conclude_lists,
    count_slot,
    gain,
    hand,
    is_used,
    key_of,
    reopen,
    seek,
    support_of,
    takes_share,
    use_root,
    value_of,
)
from andor_runtime.kernels.reference import list_uses
from andor_runtime.kernels.scaled import conclude, exponentiate, normalise, unscaled
from andor_runtime.kernels.springs import distance_transform, spring_shape
from andor_runtime.kernels.telling import offer, open_entry, tell
