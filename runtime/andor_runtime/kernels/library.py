"""What generated code imports: the names in `signature.KERNEL_NAMES`."""

from andor_runtime.kernels.primitives import *  # noqa: F403
