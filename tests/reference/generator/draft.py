"""A grammar being written: declarations are added as its rules come to need them."""

from collections import Counter

from ..cases import WORDS, feature_rows
from .scope import BOOL, Kind, span

INPUTS = {
    "x": ("real[n, D]", lambda rng, n: rng.normal(size=(n, 2))),
    "level": ("real[n]", lambda rng, n: rng.normal(size=n)),
    "pair": ("real[n, n]", lambda rng, n: rng.normal(size=(n, n))),
    "gain": ("real", lambda rng, n: float(rng.normal())),
    "code": ("int[n]", lambda rng, n: rng.integers(3, size=n)),
    "mask": ("bool[n]", lambda rng, n: rng.random(n) < 0.6),
    "words": ("features[n]", feature_rows),
}


def subscript(items):
    return f"[{', '.join(items)}]" if items else ""


def exclusive(path, other):
    return any(dict(other).get(branching, branch) != branch for branching, branch in path)


class Draft:
    def __init__(self, random):
        self.random = random
        self.counts = Counter()
        self.declarations, self.rules = [], []
        self.given, self.inputs, self.weights = {}, [], {}
        self.set_outputs = []  # (name, kinds of the axes, kind, paths of its `set` statements)
        self.use_input("x")
        self.kinds = [self.new_kind() for _ in range(random.randint(2, 4))]

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def weighted(self, *options):
        """Picks from (weight, option) pairs. A false weight leaves its option out."""
        return self.random.choices([o for _, o in options], [w or 0 for w, _ in options])[0]

    def recent(self, terms):
        """Leans to the newest terms, so that what was just declared gets used."""
        return self.random.choices(terms, [1.6**age for age in range(len(terms))])[0]

    def fresh(self, stem):
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem]}"

    def declare(self, line):
        if line not in self.declarations:
            self.declarations.append(line)

    def new_kind(self):
        sort, size = self.weighted((4, "int"), (3, "member"), (1, "bool"), (1, "record")), self.pick(2, 2, 3)
        if sort == "bool":
            return BOOL
        low = self.pick(0, 0, 0, 1, -1)
        if sort == "int" and self.chance(0.5):
            return span(low, size)
        name = self.fresh("Kind")
        if sort == "int":
            self.declare(f"const {name}End = {low + size}")
            self.declare(f"domain {name} = {low}..{name}End")
            return span(low, size, name)
        if sort == "record":
            fields = (("row", span(low, 2)), ("column", span(self.pick(0, 1), self.pick(1, 2, 2))))
            self.declare(f"domain {name} = ({', '.join(f'{field}: {kind.text}' for field, kind in fields)})")
            return Kind(name, sort, fields=fields)
        labels = [self.fresh("m") for _ in range(size)]
        if self.chance(0.3):
            self.declare(f"domain {name}")
            self.given[name] = labels
            return Kind(name, sort, members=tuple(f'"{label}"' for label in labels))
        self.declare(f"domain {name} = {{{', '.join(labels)}}}")
        return Kind(name, sort, members=tuple(self.pick(label, f"{name}.{label}") for label in labels))

    def use_input(self, name):
        if name not in self.inputs:
            self.inputs.append(name)
            self.declare(f"input {name}: {INPUTS[name][0]}")
            if name == "words":
                self.given[name] = WORDS
        return name

    def weight(self, axes):
        """A weight with these axes: often one that is already in use, which ties the two places."""
        names = self.weights.setdefault(tuple(axes), [])
        if names and self.chance(0.4):
            return self.pick(*names)
        names.append(self.fresh("w"))
        self.declare(f"weight {names[-1]}{subscript(axes)}")
        return names[-1]

    def output(self, axes, kind, is_set=False):
        name = self.fresh("y")
        self.declare(f"output {name}{subscript(axes)}: {kind.text}")
        if self.chance(0.4):
            distance = {"int": "abs(guess - truth)", "record": "norm(guess - truth)"}.get(kind.sort)
            cost = distance or self.pick("2 * (guess != truth)", "(guess != truth) * (1 + truth)")
            options = " (missed = 1.5, extra = 0.25)" if is_set and self.chance(0.7) else ""
            self.declare(f"loss {name}{subscript([f'at{k}' for k in range(len(axes))])} = {cost}{options}")
        return name

    def settable(self, axes, kind, scope):
        """An output, with its kind, that no other `set` in a derivation through `scope` touches."""
        for name, its_axes, its_kind, paths in self.set_outputs:
            if its_axes == axes and scope.reaches(its_kind) and all(exclusive(scope.path, p) for p in paths):
                paths.append(scope.path)
                return name, its_kind
        flat = [field for axis in axes for field in [k for _, k in axis.fields] or [axis]]
        name = self.output([axis.text for axis in flat], kind, is_set=True)
        self.set_outputs.append((name, axes, kind, [scope.path]))
        return name, kind

    def source(self):
        """The root is finished last, and must come first."""
        declarations = sorted(self.declarations, key=lambda line: line.split()[0])
        return "\n\n".join("\n".join(lines) for lines in [declarations, *reversed(self.rules)]) + "\n"

    def example(self, rng, n):
        return {name: INPUTS[name][1](rng, n) for name in self.inputs}
