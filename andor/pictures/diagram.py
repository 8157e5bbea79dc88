"""Diagrams of boxes and arrows, which Graphviz lays out. All text reaches DOT through `_text`."""

import html
import os
import re
import textwrap
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import graphviz

from andor.pictures.text import visible
from andor_runtime.errors import Error

DOT_SUFFIXES = (".dot", ".gv")
MOST_BOXES = 50
_MOST_ABREAST = 8
_MOST_ROWS, _MOST_LINES, _ROW_WIDTH, _ARROW_WIDTH, _NOTE_WIDTH = 12, 4, 46, 28, 90
_FONT, _GREY = "Helvetica", "#5c6670"

type Kind = Literal["and", "or", "plate", "clique", "note"]
_COLOURS: dict[Kind, tuple[str, str]] = {  # The edge, and the heading's ground.
    "and": ("#2f6bab", "#d7e7f8"),
    "or": ("#c26a12", "#fde4c4"),
    "plate": ("#5c6670", "#e9ecef"),
    "clique": ("#2d7d4f", "#d5efde"),
    "note": ("#aab1b8", "#ffffff"),
}


class NoGraphviz(Error):
    """Graphviz's program `dot` is not installed."""


class Arrow(NamedTuple):
    """A `dashed` one leads to an alternative."""

    to: Box
    label: str = ""
    dashed: bool = False


@dataclass(eq=False)
class Box:
    """A heading, of a tag, a name and a detail, over rows of a tag and a text."""

    kind: Kind
    tag: str = ""
    name: str = ""
    detail: str = ""
    rows: list[tuple[str, str]] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)


def _text(text: str, width: int = _ROW_WIDTH, most: int = _MOST_LINES) -> str:
    """Graphviz reads entities, and then replaces `\\N` and its like, even in an HTML label. It refuses a lone `]`."""
    lines = textwrap.wrap(visible(text, 2 * width * most), width, max_lines=most, placeholder=" …")
    escaped = (html.escape(line).replace("\\", "\\\\") for line in lines)
    return "<BR/>".join(re.sub("^]", "&#93;", line) for line in escaped)


def _styled(markup: str, opening: str) -> str:
    return f"<{opening}>{markup}</{opening.split()[0]}>" if markup else ""  # An empty element is a syntax error.


def _cell(markup: str, options: str = "") -> str:
    return f'<TD ALIGN="LEFT" BALIGN="LEFT" VALIGN="TOP" {options}>{markup}</TD>'


def _table(rows: Iterable[str], options: str) -> str:
    return f'<<TABLE CELLBORDER="0" CELLSPACING="0" {options}>{"".join(f"<TR>{row}</TR>" for row in rows)}</TABLE>>'


def _label(box: Box, hidden: int) -> str:
    edge, ground = _COLOURS[box.kind]
    rows = box.rows
    if len(rows) > _MOST_ROWS:
        rows = [*rows[: _MOST_ROWS - 1], ("", f"… and {len(rows) - _MOST_ROWS + 1:,} more")]
    rows = rows + [("", f"… {hidden:,} arrow{'s' * (hidden > 1)} cut")] * bool(hidden)
    heading = [_styled(_text(f"{box.tag} {box.name}".strip()), "B"), _text(box.detail)]
    lines = [_cell(markup, f'BGCOLOR="{ground}" COLSPAN="2"') for markup in heading if markup]
    for tag, text in rows:
        tagged = _cell(_styled(_text(tag), f'FONT COLOR="{_GREY}"')) if tag else ""
        lines.append(tagged + _cell(_text(text), "" if tag else 'COLSPAN="2"'))
    return _table(lines or [_cell("")], f'BORDER="1" CELLPADDING="3" COLOR="{edge}" BGCOLOR="white"')


def _depths(roots: Sequence[Box]) -> dict[Box, int]:
    """Breadth first from each root in turn."""
    found: dict[Box, int] = {}
    for root in roots:
        waiting = deque([(root, 0)])
        while waiting:
            box, depth = waiting.popleft()
            if box not in found:
                found[box] = depth
                waiting += ((arrow.to, depth + 1) for arrow in box.arrows)
    return found


class Diagram:
    """`dot` is its DOT source, and `notes` are the lines of its caption, which say if it `is_cut`."""

    def __init__(
        self,
        title: str,
        roots: Sequence[Box],
        notes: Sequence[str] = (),
        limit: int = MOST_BOXES,
        total: int | None = None,
        **layout: str,
    ) -> None:
        """It has the first `limit` boxes that the roots lead to. `total` counts them, if not all were made."""
        if limit < 1:
            raise ValueError(f"the limit must be 1 or more, not {limit}")
        depths = _depths(roots)
        ids, total = {box: f"n{k}" for k, box in enumerate(islice(depths, limit))}, total or len(depths)
        if max(Counter(map(depths.get, ids)).values()) > _MOST_ABREAST and "pack" not in layout:
            layout["rankdir"] = "LR"  # Boxes are wider than they are tall.
        self.is_cut = len(ids) < total
        self.notes = [*notes, *[f"Cut: this shows {len(ids):,} of {total:,} boxes."] * self.is_cut]
        caption = [_styled(_text(title, _NOTE_WIDTH), "B")]
        caption += [_styled(_text(note, _NOTE_WIDTH), f'FONT COLOR="{_GREY}"') for note in self.notes]
        font = {"fontname": _FONT, "fontsize": "11"}
        spacing = {"nodesep": "0.25", "ranksep": "0.3", "pad": "0.1", "labelloc": "t", "labeljust": "l"}
        self._graph = graphviz.Digraph(
            "andor",
            graph_attr=font | spacing | layout | {"label": _table(map(_cell, [*caption, " "]), 'BORDER="0"')},
            node_attr=font | {"shape": "plain"},
            edge_attr=font | {"fontsize": "10", "color": _GREY, "arrowsize": "0.6"},
        )
        for box, name in ids.items():
            self._graph.node(name, _label(box, sum(arrow.to not in ids for arrow in box.arrows)))
        for box, name in ids.items():
            for to, label, dashed in box.arrows:
                if to in ids:
                    style = {"style": "dashed", "color": _COLOURS["or"][0]} if dashed else {}
                    text = _table([_cell(_text(label, _ARROW_WIDTH))], 'BORDER="0"') if label else None
                    self._graph.edge(name, ids[to], text, **style)

    @property
    def dot(self) -> str:
        return str(self._graph.source)

    def render(self, format: str = "svg") -> bytes:
        """In a format of Graphviz's, such as `"svg"`, `"png"` or `"pdf"`."""
        if format not in graphviz.FORMATS:
            raise ValueError(f"Graphviz has no format {format!r}; use svg, png, pdf or dot")
        try:
            return bytes(self._graph.pipe(format, quiet=True))
        except graphviz.ExecutableNotFound:
            raise NoGraphviz("Graphviz's program `dot` is not on the PATH; see graphviz.org/download") from None
        except graphviz.CalledProcessError as error:
            raise Error(f"Graphviz failed: {visible(error.stderr.decode(errors='replace').strip())}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """In the format that the extension names. `.dot` and `.gv` need no Graphviz."""
        suffix = Path(path).suffix.lower()
        Path(path).write_bytes(self.dot.encode() if suffix in DOT_SUFFIXES else self.render(suffix[1:]))

    def _repr_svg_(self) -> str | None:
        try:
            return self.render().decode()
        except NoGraphviz:
            return None

    def __repr__(self) -> str:
        return self.dot
