"""Parses tagged sentences with the library's context-free grammar, and prints the labelled bracket F1."""

import json
import re
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from sys import intern

import click
import numpy as np

import andor
from andor.brackets import score_brackets
from andor.formats import read_trees, spans_to_tree, strip_tree, tagged_words, tree_to_spans, write_trees

LABELS = 32
COMMON_WORD = 10
SOLVERS = {"hinge": andor.SGD(step=0.1, max_passes=6), "likelihood": andor.SGD(step=0.05, max_passes=3)}
LENGTHS = [0, 1, 2, 3, 4, 5, 6, 6, 8, 8, 8, 11, 11, 11, 11, 15, 15, 15, 15, 15, 15, 21]
MARKS = {",": ",", ":": ":", "CC": "&", "-LRB-": "(", "-RRB-": ")", "HYPH": "-", "SYM": "-"}
BATCH = 500

# In the baseline a word is its tag, which is a child in rules. That costs far less than tags among the labels would.
PCFG = """
domain Label
domain Tag
input  tag: int[n]
output span[n, n + 1]: Label

weight root[Label]
weight word[Label, Tag]
weight word_word[Label, Tag, Tag]
weight word_phrase[Label, Tag, Label]
weight phrase_word[Label, Label, Tag]
weight phrase_phrase[Label, Label, Label]

and Sentence { var top: Label; score root[top]; Phrase(top, 0, n) }

and Phrase(a: Label, i: 0..n, k: i + 1..n + 1) {
  set span[i, k] = a
  or {
    and { require k == i + 1; score word[a, tag[i]] }
    and { require k == i + 2; score word_word[a, tag[i], tag[k - 1]] }
    and { var c: Label; score word_phrase[a, tag[i], c]; Phrase(c, i + 1, k) }
    and { var b: Label; score phrase_word[a, b, tag[k - 1]]; Phrase(b, i, k - 1) }
    and { var j: i + 1..k; var b, c: Label; score phrase_phrase[a, b, c]; Phrase(b, i, j); Phrase(c, j, k) }
  }
}
"""


def load(folder: str | Path, part: str, longest: int = 40) -> list:
    """The stripped trees of `train`, `dev` or `test` that have at most `longest` words."""
    for path in (Path(folder, f"{part}.ptb.gz"), Path(folder, f"{part}.ptb")):
        if path.is_file():
            if trees := [tree for tree in map(strip_tree, read_trees(path)) if 0 < len(tagged_words(tree)) <= longest]:
                return trees
            raise andor.DataError(f"{path} has no tree of 1 to {longest} words")
    raise FileNotFoundError(f"{folder} has neither {part}.ptb.gz nor {part}.ptb; docs/parsing.md says where to look")


def annotations(trees: list) -> list[dict]:
    """A rare label becomes a common one of its chain, or else the commonest part, which makes no bracket."""
    Y = [tree_to_spans(tree) for tree in trees]
    ranked = [label for label, _ in Counter(label for y in Y for label in y.values()).most_common()]
    part = next((label for label in ranked if label.startswith("@")), "@")
    common = set(ranked[:LABELS])
    merged = {
        label: next((name for name in (label, *reversed(label.split("+"))) if name in common), part) for label in ranked
    }
    return [{span: merged[label] for span, label in y.items()} for y in Y]


class Features:
    """Turns words and tags into an example for `parser`."""

    def __init__(self, sentences: list) -> None:
        counts = Counter(word.lower() for sentence in sentences for word, _ in sentence)
        self.common = {word for word, count in counts.items() if count >= COMMON_WORD}

    def form(self, word: str) -> str:
        """A rare word is known by its shape and its ending."""
        if word.lower() in self.common:
            return word.lower()
        shape = re.sub(r"\d+", "0", re.sub("[A-Z]+", "A", re.sub("[a-z]+", "a", word)))
        return f"<{shape[:3]}>{word[-2:] if word[-2:].islower() else ''}"

    def __call__(self, sentence: list) -> dict:
        # Two more places stand for those outside the sentence, on either side.
        forms = [self.form(word) for word, _ in sentence] + ["", ""]
        tags = [tag for _, tag in sentence] + ["", ""]
        n = len(sentence)
        return {
            "words": [word_features(forms, tags, at) for at in range(n)],
            "spans": [span_features(forms, tags, start, n) for start in range(n)],
        }


def word_features(w: list[str], t: list[str], i: int) -> list[str]:
    names = [
        f"w {w[i]}", f"w- {w[i - 1]}", f"w+ {w[i + 1]}",
        f"t {t[i]}", f"t- {t[i - 1]}", f"t+ {t[i + 1]}",
        f"t-t {t[i - 1]} {t[i]}", f"tt+ {t[i]} {t[i + 1]}",
        f"t--t- {t[i - 2]} {t[i - 1]}", f"t+t++ {t[i + 1]} {t[i + 2]}",
        f"t-tt+ {t[i - 1]} {t[i]} {t[i + 1]}",
        f"t-w {t[i - 1]} {w[i]}", f"w-t {w[i - 1]} {t[i]}",
        f"tw+ {t[i]} {w[i + 1]}", f"wt+ {w[i]} {t[i + 1]}",
    ]  # fmt: skip
    return list(map(intern, names))


def span_features(w: list[str], t: list[str], i: int, n: int) -> list[Sequence[str]]:
    """A row for each stop, of the spans that start at `i`."""
    rows: list[Sequence[str]] = [()] * (i + 1)
    marks, verbs = "", 0
    for k in range(i + 1, n + 1):
        before, first, last, after = t[i - 1], t[i], t[k - 1], t[k]
        mark = MARKS.get(last, "")
        marks = marks[: marks.rindex("(")] if mark == ")" and "(" in marks else marks + mark * (marks[-1:] != mark)
        verbs += last in ("VBZ", "VBP", "VBD", "MD")
        length = LENGTHS[min(k - i, len(LENGTHS) - 1)]
        names = (
            f"length {length}",
            f"ends {first} {last}",
            f"around {before} {after}",
            f"firsts {before} {first} {after}",
            f"lasts {before} {last} {after}",
            f"holds {marks[:2]} {marks[2:][-2:]} {min(verbs, 2)}",
        )
        rows.append(tuple(map(intern, names)))
    return rows


def counted_pcfg(Y: list[dict], sentences: list, tags: dict[str, int]) -> andor.Model:
    """Relative frequencies, with a trace of smoothing so that every sentence has a parse."""
    labels = {label: k for k, label in enumerate(sorted({label for y in Y for label in y.values()}))}
    # The last tag stands for those that training never saw.
    model = andor.compile_text(PCFG, Label=list(labels), Tag=range(len(tags) + 1))
    counts = {name: np.full(weight.shape, 1e-6) for name, weight in model.weights.items()}
    for y, sentence in zip(Y, sentences, strict=True):
        n = len(sentence)
        bare = {(i, k) for (i, k), label in y.items() if k == i + 1 and label.startswith("@") and n > 1}
        kind = {span: "word" if span in bare else "phrase" for span in y}
        symbol = {span: tags[sentence[span[0]][1]] if span in bare else labels[y[span]] for span in y}
        counts["root"][symbol[0, n]] += 1
        for i, k in y.keys() - bare:
            if k == i + 1:
                counts["word"][symbol[i, k], tags[sentence[i][1]]] += 1
            else:
                j = next(j for j in range(i + 1, k) if (i, j) in y and (j, k) in y)
                counts[f"{kind[i, j]}_{kind[j, k]}"][symbol[i, k], symbol[i, j], symbol[j, k]] += 1
    roots = counts.pop("root")
    totals = sum(table.reshape(len(labels), -1).sum(axis=1) for table in counts.values())
    model.weights["root"] = np.log(roots / roots.sum())
    for name, table in counts.items():
        model.weights[name] = np.log(table.T / totals).T
    return model


def parse(model: andor.Model, example: Callable, sentences: list) -> list:
    """A sentence that the rules seen in training cannot derive gets no brackets."""
    trees = []
    for first in range(0, len(sentences), BATCH):
        some = sentences[first : first + BATCH]
        for sentence, best in zip(some, model.best(list(map(example, some))), strict=True):
            trees.append(spans_to_tree(best[0].outputs if best else {}, sentence))
    return trees


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--data", required=True, metavar="DIR", help="The folder with train.ptb[.gz], and dev and test likewise.")
@click.option("--criterion", default="hinge", type=click.Choice(list(SOLVERS)), help="What to minimise.")
@click.option("--longest", default=25, type=click.IntRange(1), help="Train on sentences of up to this many words.")
@click.option("--part", default="test", type=click.Choice(["dev", "test"]), help="The trees to parse and score.")
@click.option("--output", type=click.Path(dir_okay=False), help="Write the parses to this file.")
@click.option("--threads", type=click.IntRange(1), help="By default, all cores.")
@click.option("--seed", default=0, type=click.IntRange(0), help="Seeds the solver.")
def main(data: str, criterion: str, longest: int, part: str, output: str, threads: int | None, seed: int) -> None:
    try:
        trees, truths = load(data, "train", longest), load(data, part)
        Y, sentences = annotations(trees), list(map(tagged_words, trees))
        held_out = list(map(tagged_words, truths))

        tags = {tag: k for k, tag in enumerate(sorted({tag for sentence in sentences for _, tag in sentence}))}
        pcfg, model = counted_pcfg(Y, sentences, tags), andor.compile("parser")
        if threads:
            pcfg.inference = model.inference = andor.Inference(threads=threads)
        baseline = parse(pcfg, lambda sentence: [tags.get(tag, len(tags)) for _, tag in sentence], held_out)

        began, features = time.perf_counter(), Features(sentences)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "training reached its limit")  # A few passes are the plan.
            model.fit(list(map(features, sentences)), Y, criterion, SOLVERS[criterion], seed=seed)
        seconds = time.perf_counter() - began
        guesses = parse(model, features, held_out)
        if output:
            write_trees(output, guesses)
    except (ImportError, OSError, andor.Error) as error:
        raise click.ClickException(str(error)) from None
    rest = {
        "pcfg_f1": score_brackets(truths, baseline)["f1"],
        "sentences": len(truths),
        "training_sentences": len(trees),
        "seconds": round(seconds, 2),
        "passes": len(model.history),
        "objective": model.history[-1].objective,
    }
    print(json.dumps(score_brackets(truths, guesses) | rest))


if __name__ == "__main__":
    main()
