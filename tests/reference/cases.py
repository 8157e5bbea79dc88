"""The grammars of tests/grammars, each with tiny examples."""

from collections import namedtuple
from pathlib import Path

import numpy as np

# `examples(rng)` takes a NumPy generator. All the examples of a case fit one set of weights.
Case = namedtuple("Case", "source given examples")

FOLDER = Path(__file__).parent.parent / "grammars"
WORDS = ["cat", "runs", "suffix:ing", "length"]
CASES = {}


def add(name, sizes, example, **given):
    def examples(rng):
        return [example(rng, *np.atleast_1d(size).tolist()) for size in sizes]

    CASES[name] = Case((FOLDER / f"{name}.andor").read_text(encoding="utf-8"), given, examples)


def feature_rows(rng, *shape):
    """Rows as lists and as dicts. Some are empty, and some hold a name outside the vocabulary."""
    if shape:
        return [feature_rows(rng, *shape[1:]) for _ in range(shape[0])]
    if rng.random() < 0.5:
        return [name for name in ("cat", "runs", "novel") if rng.random() < 0.5]
    return {"suffix": "ing" if rng.random() < 0.6 else "ed", "length": float(rng.normal())}


def reals(name, *trailing):
    """Examples whose one input has the example's sizes, and then `trailing`, as its shape."""
    return lambda rng, *sizes: {name: rng.normal(size=sizes + trailing)}


def words(rng, *shape):
    return {"words": feature_rows(rng, *shape)}


def graph(rng, n, m):
    return {
        "node": rng.normal(size=(n, 2)),
        "edge": rng.integers(max(n, 1), size=(m, 2)),
        "contrast": rng.random(m),
    }


def barred_emissions(rng, n):
    emission = rng.normal(size=(n, 3))
    emission[np.arange(0, n, 2), rng.integers(3, size=(n + 1) // 2)] = -np.inf
    return {"emission": emission}


def pyramid(rng, levels, width):
    return {
        "response": rng.normal(size=(levels, width)),
        "used": rng.integers(1, width + 1, size=levels),
        "first": int(rng.integers(min(levels, 2))),
        "gain": float(rng.normal()),
        "mirrored": bool(rng.integers(2)),
    }


def sack(rng, n, capacity):
    return {"size": rng.integers(1, 4, size=n), "item": rng.normal(size=(n, 2)), "capacity": capacity}


def responses(rng, n):
    return {"response": rng.normal(size=(4, n))}


add("chain", [0, 1, 2, 4], words, Tag=["B", "I", "O"], words=WORDS)
add("hidden_crf", [0, 1, 2, 3], reals("frames", 2), Class=["nod", "wave"], States=3)
add("parser", [1, 2, 3], words, Label=["NP", "VP"], words=WORDS)
add("segmenter", [1, 2, 4, 5], reals("x", 2), Kind=["noise", "speech"], Longest=3)
add("figure", [(1, 1), (4, 2), (4, 3), (5, 2)], reals("image", 1), Reach=1)
add("field", [(0, 0), (1, 0), (3, 2), (4, 6), (5, 5)], graph)
add("witness", [0, 1, 2, 5], reals("bag", 3))

add("second_order", [0, 1, 2, 3, 5], reals("x", 2))
add("third_order", [0, 1, 3, 4, 7], reals("onset"))
add("start_stop", [1, 2, 3, 5], barred_emissions, K=3)
add("ring", [0, 1, 2, 3, 5], reals("edge", 3))
add("factorial", [0, 1, 2, 4], words, words=WORDS)
add("appliances", [0, 1, 2, 3], reals("meter"))
add("rows", [(0, 0), (1, 1), (2, 0), (3, 2), (2, 3)], words, words=WORDS)
add("inner_chain", [0, 1, 2, 5], reals("x", 2))
add("mixture_chain", [0, 1, 2, 4], reals("x", 2))
add("word_alignment", [(0, 2), (2, 0), (1, 1), (2, 4), (4, 3)], reals("affinity"))
add("branches", [0, 1, 2, 4, 5], lambda rng, n: {"x": rng.normal(size=n), "valid": rng.random(n) < 0.8})
add("lazy", [0, 1, 2, 4], reals("x"))
add("eisner", [(1, 1), (2, 2), (3, 3), (5, 5)], reals("arc", 2))
add(
    "affine_gaps",
    [(0, 0), (0, 2), (1, 1), (3, 2), (3, 4)],
    lambda rng, n, m: {"a": rng.integers(3, size=n), "b": rng.integers(3, size=m)},
)
add("genes", [0, 1, 3, 5, 8], lambda rng, n: {"base": rng.integers(4, size=n)})
add("lexicographic", [(1, 1), (1, 4), (3, 1), (2, 3), (3, 3)], reals("ink"))
add("dyadic", [4, 4, 4], reals("x"))
add("siblings", [0, 1, 2, 4], responses)
add("skeleton", [0, 1, 2, 4], responses)
add("track", [(0, 2, 2), (1, 1, 1), (2, 3, 3), (3, 2, 3)], reals("heat"))
add("boxes", [(0, 0), (1, 1), (1, 3), (3, 2)], reals("image"))
add("motif", [0, 1, 2, 3, 6], lambda rng, n: {"x": rng.normal(size=(n, 3)), "depth": rng.normal(size=n)})
add("functions", [0, 1, 2, 3], reals("velocity", 2))
add(
    "legal_moves",
    [0, 1, 2, 5],
    reals("x", 2),
    legal=np.array([[True, True, False], [True, False, True], [True, True, True]]),
    bonus=np.array([0.25, -0.5, 0.0]),
    group=np.array([0, 1, 1]),
    confusion=np.array([[0.0, 1.0, 2.0], [3.0, 0.0, 0.5], [1.5, 0.25, 0.0]]),
)
add("padded", [(1, 1), (2, 3), (3, 2), (3, 4)], pyramid)
add(
    "hmm",
    [1, 2, 3, 6],
    lambda rng, n: {"symbol": rng.integers(1, 4, size=n), "gap": rng.integers(2, size=n - 1)},
)
add("chunker", [0, 1, 2, 4], words, Tag=["O", "B-NP", "I-NP"], words=WORDS)
add("tied", [0, 1, 2, 6], lambda rng, n: {"x": rng.normal(size=(n, 2)), "same": rng.random(n) < 0.4})
add("names", [0, 1, 2, 4], reals("np", 2))
add("noisy_or", [0, 1, 2, 5], reals("bag", 2))
add("brackets", [(0, 0), (1, 1), (2, 2), (5, 5), (8, 8)], reals("affinity"))
add("intent_slots", [0, 1, 2, 3], lambda rng, n: words(rng, n) | {"importance": rng.random(n)}, words=WORDS)
add("boundary_cost", [0, 1, 2, 5], lambda rng, n: {"x": rng.normal(size=n), "stake": rng.random(n)})
add("hidden_cost", [1, 2, 3], reals("x"))
add("knapsack", [(0, 2), (1, 0), (3, 3), (6, 5)], sack)
add("multilabel", [0, 0, 0], lambda rng, _: {"text": feature_rows(rng)}, text=WORDS)


# The grammars of tests/unusual try one corner of the planner each, on these declarations.
COMMON = "input x: real[n, 2]\ninput k: int[n]\nweight u[2, 2]\nweight p[2, 2]\nweight q[3]\nweight s\n"


def common_examples(rng):
    return [{"x": rng.normal(size=(n, 2)), "k": rng.integers(max(n, 1), size=n)} for n in (3, 0, 1, 2)]


def in_folder(name, declarations, examples):
    paths = sorted(FOLDER.with_name(name).glob("*.andor"))
    return {path.stem: Case(declarations + path.read_text(encoding="utf-8"), {}, examples) for path in paths}


def tangled_examples(rng):
    """Edges may repeat, and join a node to itself. The grid has as many cells as the graph has nodes."""
    return [
        {
            "x": rng.normal(size=(h * w, 2)),
            "edge": rng.integers(max(h * w, 1), size=(m, 3)),
            "c": rng.normal(size=m),
            "image": rng.normal(size=(h, w)),
        }
        for h, w, m in ((2, 2, 6), (0, 0, 0), (1, 1, 1), (1, 3, 0), (3, 1, 3))
    ]


UNUSUAL = in_folder("unusual", COMMON, common_examples)
# Those of tests/fields have graphs that data shapes.
TANGLED = "input x: real[n, 2]\ninput edge: int[m, 3]\ninput c: real[m]\ninput image: real[H, W]\n"
FIELDS = in_folder("fields", TANGLED + "weight u[2, 2]\nweight p[2, 2]\nweight q[3]\nweight s\n", tangled_examples)
