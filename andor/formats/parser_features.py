"""The features that treebanks give the library's parsers, from words and their tags."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from sys import intern
from typing import Any

type Tagged = Sequence[tuple[str, str]]

_COMMON_WORD = 10
_LENGTHS = [0, 1, 2, 3, 4, 5, 6, 6, 8, 8, 8, 11, 11, 11, 11, 15, 15, 15, 15, 15, 15, 21]
_MARKS = {",": ",", ":": ":", "CC": "&", "-LRB-": "(", "-RRB-": ")", "HYPH": "-", "SYM": "-"}


def common_words(sentences: Iterable[Tagged]) -> list[str]:
    counts = Counter(word.lower() for sentence in sentences for word, _ in sentence)
    return sorted(word for word, count in counts.items() if count >= _COMMON_WORD)


def _form(word: str, common: Collection[str]) -> str:
    """A rare word is known by its shape and its ending."""
    if word.lower() in common:
        return word.lower()
    shape = re.sub(r"\d+", "0", re.sub("[A-Z]+", "A", re.sub("[a-z]+", "a", word)))
    return f"<{shape[:3]}>{word[-2:] if word[-2:].islower() else ''}"


def phrase_features(sentence: Tagged, common: Collection[str]) -> tuple[list[Any], list[Any]]:
    """The inputs `words` and `spans` of `parser`, after Hall, Durrett and Klein (ACL 2014)."""
    # Two more places stand for those outside the sentence, on either side.
    forms = [_form(word, common) for word, _ in sentence] + ["", ""]
    tags, n = [tag for _, tag in sentence] + ["", ""], len(sentence)
    return [_word_features(forms, tags, at) for at in range(n)], [_span_features(tags, at, n) for at in range(n)]


def _word_features(w: list[str], t: list[str], i: int) -> list[str]:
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


def _span_features(t: list[str], i: int, n: int) -> list[Sequence[str]]:
    """A row for each stop, of the spans that start at `i`."""
    rows: list[Sequence[str]] = [()] * (i + 1)
    marks, verbs = "", 0
    for k in range(i + 1, n + 1):
        before, first, last, after = t[i - 1], t[i], t[k - 1], t[k]
        mark = _MARKS.get(last, "")
        marks = marks[: marks.rindex("(")] if mark == ")" and "(" in marks else marks + mark * (marks[-1:] != mark)
        verbs += last in ("VBZ", "VBP", "VBD", "MD")
        length = _LENGTHS[min(k - i, len(_LENGTHS) - 1)]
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


def arc_features(words: Sequence[str], tags: Sequence[str]) -> list[list[Sequence[str]]]:
    """The input of `eisner`, by head and dependant, after McDonald, Crammer and Pereira (ACL 2005)."""
    w, t, n = ["<root>", *(word.lower() for word in words)], ["<root>", *tags, ""], len(words) + 1

    def arc(h: int, d: int) -> Sequence[str]:
        side = "<>"[h < d]
        reach, pair = f"{side}{_LENGTHS[min(abs(h - d), len(_LENGTHS) - 1)]}", f"{side} {t[h]} {t[d]}"
        names = (
            f"tt {pair}", f"reach {reach} {pair}", f"h {reach} {t[h]}", f"d {reach} {t[d]}",
            f"wt {pair} {w[h]}", f"tw {pair} {w[d]}", f"ww {side} {w[h]} {w[d]}",
            f"-- {pair} {t[h - 1]} {t[d - 1]}", f"-+ {pair} {t[h - 1]} {t[d + 1]}",
            f"+- {pair} {t[h + 1]} {t[d - 1]}", f"++ {pair} {t[h + 1]} {t[d + 1]}",
            *(f"over {pair} {tag}" for tag in dict.fromkeys(t[min(h, d) + 1 : max(h, d)])),
        )  # fmt: skip
        return tuple(map(intern, names))

    return [[arc(h, d) if d and d != h else () for d in range(n)] for h in range(n)]
