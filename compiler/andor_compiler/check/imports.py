"""Finds and parses the files of a grammar."""

import errno
import os
import re
import unicodedata
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from andor_compiler.check.limits import DEEPEST_IMPORT, MOST_IMPORTS
from andor_compiler.syntax import tree
from andor_compiler.syntax.parser import parse
from andor_compiler.syntax.report import Report, did_you_mean
from andor_compiler.syntax.text import (
    MOST_CHARACTERS,
    SAVE_AS_UTF8,
    UTF8,
    place_after,
    plain_lines,
    read_text,
    too_long,
)
from andor_runtime.errors import GrammarError

type Resolver = Callable[[str, str], tuple[str, str]]
"""From the importing file's key and the name in its `import`, to a key and a text. Raises `OSError`."""

LIBRARY = "<library>/"


def library() -> list[str]:
    """The file names of the grammars that come with andor."""
    return sorted(entry.name for entry in files("andor_grammars").iterdir() if entry.name.endswith(".andor"))


def library_text(entry: str) -> str:
    return files("andor_grammars").joinpath(entry).read_text(encoding="utf-8")


def _nearest(name: str) -> str:
    """The ending that all the names share must not make them look alike."""
    stems = [entry.removesuffix(".andor") for entry in library()]
    return did_you_mean(name.removesuffix(".andor"), stems).replace("`?", ".andor`?")


def resolve_on_disk(importing_file: str, name: str, encoding: str = UTF8) -> tuple[str, str]:
    """Looks beside the importing file, then in the library. A key is no more absolute than what was typed."""
    # File systems differ in how they spell accents.
    for spelling in () if importing_file.startswith(LIBRARY) else (name, unicodedata.normalize("NFD", name)):
        path = Path(os.path.normpath(Path(importing_file).parent / spelling))
        if path.is_file():
            with path.open("rb") as file:
                return path.as_posix(), read_text(file, path.as_posix(), encoding)
    if (entry := os.path.normpath(name)) in library():
        return LIBRARY + entry, library_text(entry)
    raise FileNotFoundError(errno.ENOENT, "there is no such file, here or in the library")


class Loader:
    """Loads each file once. `items` holds the main file's first."""

    def __init__(self, report: Report, resolve: Resolver) -> None:
        self.report = report
        self.resolve = resolve
        self.items: list[tree.Item] = []
        self.imports: dict[str, dict[str, str]] = {}
        self.complete = True
        self.characters = 0

    def load(self, file: str, source: str, depth: int = 0) -> None:
        self.report.sources[file] = source = plain_lines(source)
        self.characters += len(source)
        if self.characters > MOST_CHARACTERS:
            raise GrammarError([too_long(file, f"{MOST_CHARACTERS:,} characters")], {})
        if odd := re.search(r"[\0\ud800-\udfff]", source):  # UTF-16 has the first; no file could hold the others.
            message = f"this is not UTF-8 text, as it has the character U+{ord(odd[0]):04X}"
            raise self.report.fatal(place_after(source[: odd.start()], file), message, SAVE_AS_UTF8)
        items = parse(source, file, self.report)
        self.items += items
        for item in items:
            if isinstance(item, tree.Import):
                self._follow(file, item.file, depth + 1)

    def _follow(self, file: str, name: tree.Word, depth: int) -> None:
        if depth > DEEPEST_IMPORT:
            raise self.report.fatal(name.place, f"imports are nested more than {DEEPEST_IMPORT} deep")
        if name.text in self.imports.get(file, ()):
            return
        if sum(map(len, self.imports.values())) >= MOST_IMPORTS:
            raise self.report.fatal(name.place, f"the grammar has more than {MOST_IMPORTS} imports")
        try:
            key, source = self.resolve(file, name.text)
        except OSError as error:
            message = f"cannot import `{name.text}`: {error.strerror or error}"
            self.report.add(name.place, message, _nearest(name.text))
            self.complete = False
            return
        # The main file's key is as the caller typed it, which may not be the shortest way.
        main = next(iter(self.report.sources))
        key = main if os.path.normpath(key) == os.path.normpath(main) else key
        self.imports.setdefault(file, {})[name.text] = key
        if key not in self.report.sources:
            self.load(key, source, depth)
