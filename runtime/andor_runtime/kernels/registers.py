"""This processor's vector registers, and the widths that fit in them."""

from functools import cache

from numba.core.registry import cpu_target

from andor_runtime.kernels.frame import LANES, WIDEST


@cache
def has_wide_registers() -> bool:
    return "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]


def registers_for(lanes: int) -> int:
    return -(-lanes // (8 if has_wide_registers() else 4))


def lanes_for(extent: int | None, sums: int) -> int:
    """The width that covers an axis in the fewest vectors, with the least overhang, if so many `sums` of that width
    are in registers at once. There is no extent if examples differ in it."""
    widest = min(WIDEST, (128 if has_wide_registers() else 48) // sums)  # The other registers are for the terms.
    if extent is not None and extent <= 4:
        return 4 if extent == 3 else max(1, extent)
    if extent is None or widest < LANES:
        return LANES if widest >= LANES else 4
    vectors = 1 if extent <= widest // 8 * 8 else -(-extent // 2 ** (widest.bit_length() - 1))
    return -(-extent // (8 * vectors)) * 8
