"""How the time of marginals grows when the input doubles, for library grammars with ten labels."""

from math import log2

from timing import Row, fastest, on_threads

import andor

LABELS = range(10)


def rows(*shape):
    return [rows(*shape[1:]) for _ in range(shape[0])] if shape else []


# A grammar's members, its example of size n, the n to start from, and the power of n in its order.
GRAMMARS = {
    "chain": ({"Tag": LABELS}, rows, 20_000, 1),
    "second_order_chain": ({"Tag": LABELS}, rows, 5_000, 1),
    "segmenter": ({"Kind": LABELS}, rows, 2_000, 1),
    "alignment": ({}, lambda n: {"a": [0] * n, "b": [1] * n}, 100, 2),
    "eisner": ({}, lambda n: rows(n, n), 200, 3),
    "parser": ({"Label": LABELS}, lambda n: {"words": rows(n), "spans": rows(n, n + 1)}, 60, 3),
}


def doublings(_):
    for name, (members, example, n, power) in GRAMMARS.items():
        model = on_threads(andor.compile(name, **members))
        short, long = (fastest(lambda m=model, x=[example(size)]: m.marginals(x), 5) for size in (n, 2 * n))  # noqa: B008
        check = f"n to the power {log2(long.seconds / short.seconds):.1f}; its order has {power}"
        yield Row(f"`{name}`, n = {n:,}", "twice as long", long, short, check)
