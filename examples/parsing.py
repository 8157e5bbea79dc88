"""Parses tagged sentences with the library's context-free grammar, and prints the labelled bracket F1."""

import json
import time
import warnings
from pathlib import Path

import click
import numpy as np

import andor
from andor.formats import spans_to_tree, tagged_words, write_trees
from andor.metrics import score_brackets

SOLVERS = {"hinge": andor.SGD(step=0.1, max_passes=6), "likelihood": andor.SGD(step=0.05, max_passes=3)}
LONGEST_SCORED = 40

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


def find(folder: str | Path, part: str) -> Path:
    for path in (Path(folder, f"{part}.ptb.gz"), Path(folder, f"{part}.ptb")):
        if path.is_file():
            return path
    raise FileNotFoundError(f"{folder} has neither {part}.ptb.gz nor {part}.ptb; docs/parsing.md says where to look")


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


def baseline(pcfg: andor.Model, tags: dict[str, int], trees: list) -> list:
    sentences = list(map(tagged_words, trees))
    spans = pcfg.predict([[tags.get(tag, len(tags)) for _, tag in sentence] for sentence in sentences])
    return list(map(spans_to_tree, spans, sentences, strict=True))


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
        model, training, held_out = andor.compile("parser"), find(data, "train"), find(data, part)
        train = andor.read(training, model, longest=longest)
        train.insist_on_examples()
        sentences = list(map(tagged_words, train.trees))
        tags = {tag: k for k, tag in enumerate(sorted({tag for sentence in sentences for _, tag in sentence}))}
        pcfg = counted_pcfg(train.Y, sentences, tags)
        if threads:
            pcfg.inference = model.inference = andor.Inference(threads=threads)

        began = time.perf_counter()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "training reached its limit")  # A few passes are the plan.
            model.fit(train.X, train.Y, criterion, SOLVERS[criterion], seed=seed)
        seconds = time.perf_counter() - began
        truths, guesses = [], []
        for batch in andor.read_batches(held_out, model, longest=LONGEST_SCORED):
            truths += batch.trees
            guesses += batch.parses(batch.predict(model))
        pcfg_f1 = score_brackets(truths, baseline(pcfg, tags, truths))["f1"]
        if output:
            write_trees(output, guesses)
    except (ImportError, OSError, andor.Error) as error:
        raise click.ClickException(str(error)) from None
    rest = {
        "pcfg_f1": pcfg_f1,
        "sentences": len(truths),
        "training_sentences": len(train),
        "seconds": round(seconds, 2),
        "passes": len(model.history),
        "objective": model.history[-1].objective,
    }
    print(json.dumps(score_brackets(truths, guesses) | rest))


if __name__ == "__main__":
    main()
