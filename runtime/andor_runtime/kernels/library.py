"""What generated code may import, by the module of this package that has it. The compiler reads this without Numba."""

KERNELS = {
    "driver": ("partner",),
    "features": ("credit", "list_features", "mark", "project", "project_with_care", "scatter"),
    "jit": ("helper",),
    "leaves": ("checked", "deduct", "enlist", "exclude", "is_thin", "settle", "temper"),
    "outputs": ("allows", "finite_loss", "loss_if_unset"),
    "primitives": (
        "Width", "absolute", "active", "address", "block", "codes", "cos", "each", "exp", "exponential", "fill",
        "floor", "if_below", "integers", "is_narrow", "lane_max", "lane_sum", "lanes", "log", "matches", "maxima",
        "maximum", "minimum", "nearest", "nonzero", "packed", "pick", "power_of_two", "ratio", "reals", "share", "sin",
        "size", "slot", "splat", "sqrt", "sums", "table", "times", "weighted", "whole",
    ),
    "records": (
        "collect", "conclude_lists", "count_slot", "gain", "hand", "is_used", "key_of", "reopen", "seek", "support_of",
        "takes_share", "use_root", "value_of",
    ),
    "reference": ("list_uses",),
    "scaled": ("conclude", "exponentiate", "normalise", "unscaled"),
    "springs": ("distance_transform", "spring_shape"),
    "telling": ("offer", "open_entry", "tell"),
}  # fmt: skip
