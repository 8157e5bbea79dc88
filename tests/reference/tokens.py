"""Splits source text into tokens, and walks over them."""

import re

TOKEN = re.compile(
    r"""(?P<blank>[ \t\r\ufeff]+|\#[^\n]*)
      | (?P<number>(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<string>"[^"\n]*")
      | (?P<symbol>\.\.|\*\*|//|[=!<>]=|[-+*/%@<>=.,:;()\[\]{}\n])
      | (?P<name>[^-+*/%@<>=!.,:;()\[\]{}\s"\#]+)""",
    re.VERBOSE,
)


def tokenize(source):
    """Yields (kind, text, line). Line ends inside brackets are dropped, and the others become `;`."""
    at, line, depth = 0, 1, 0
    while at < len(source):
        found = TOKEN.match(source, at)
        if not found or (found.lastgroup == "name" and not found.group().isidentifier()):
            raise SyntaxError(f"line {line}: cannot read {source[at : at + 10]!r}")
        kind, text, at = found.lastgroup, found.group(), found.end()
        depth += (text in ("(", "[")) - (text in (")", "]"))
        if text == "\n":
            if depth == 0:
                yield "symbol", ";", line
            line += 1
        elif kind != "blank":
            yield kind, text, line
    yield "end", "", line


class Tokens:
    def __init__(self, source):
        self.tokens = list(tokenize(source))
        self.at = 0

    @property
    def kind(self):
        return self.tokens[self.at][0]

    def peek(self, ahead=0):
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)][1]

    def take(self):
        self.at += 1
        return self.tokens[self.at - 1][1]

    def accept(self, text):
        found = self.peek() == text
        self.at += found
        return found

    def expect(self, text):
        if not self.accept(text):
            self.fail(repr(text))

    def name(self):
        if self.kind != "name":
            self.fail("a name")
        return self.take()

    def skip_separators(self):
        while self.accept(";"):
            pass

    def fail(self, wanted):
        _, text, line = self.tokens[self.at]
        raise SyntaxError(f"line {line}: expected {wanted}, found {text!r}")

    def separated(self, item):
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, opening, item, closing):
        self.expect(opening)
        items = []
        self.skip_separators()
        while not self.accept(closing):
            items.append(item())
            self.skip_separators()
            if self.peek() != closing:
                self.expect(",")
                self.skip_separators()
        return items
