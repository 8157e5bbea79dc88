"""Random rules: a DAG of calls, with recursions whose arguments always make progress."""

from dataclasses import replace

from .scope import FENCE, INTEGER, Scope, chosen, span
from .statements import Statements, braced


def call_text(name, arguments):
    return f"{name}({', '.join(arguments)})"


class Rules(Statements):
    def __init__(self, random):
        super().__init__(random)
        self.shared = []  # (name, parameters) of the finished rules that set nothing: any rule may call them.

    def root(self):
        if self.chance(0.1):
            self.finish("Root", [], self.alternatives(Scope())[0])
        else:
            self.finish("Root", [], self.statements(Scope(), self.random.randint(2, 4))[0])

    def finish(self, name, parameters, lines):
        head = call_text(name, parameters) if parameters else name
        if lines[0] == "or {" and lines.index("}") == len(lines) - 1:
            self.rules.append([f"or {head} {{", *lines[1:]])
        else:
            self.rules.append(braced(f"and {head}", lines))

    def arguments(self, parameters, scope):
        """A parameter is given as a kind, or as the text that must be passed for it."""
        return [p if isinstance(p, str) else self.value(p, scope).text for p in parameters]

    def call(self, scope):
        usable = [
            (name, parameters)
            for name, parameters in self.shared
            if all(isinstance(p, str) or scope.reaches(p) for p in parameters)
        ]
        if usable and self.chance(0.6):
            name, parameters = self.pick(*usable)
            return [call_text(name, self.arguments(parameters, scope))], scope
        # A rule that may set outputs has this one caller, and takes the caller's key as its first parameters.
        is_private = scope.key is not None and len(scope.key) < 2 and self.chance(0.6)
        passed = scope.key if is_private else ()
        known = [term.kind for term in scope.terms if term.kind != INTEGER] or self.kinds
        kinds = [self.pick(self.recent(known), self.some_kind(scope)) for _ in range(self.pick(0, 1, 1, 2))]
        key = tuple(chosen(self.fresh("p"), term.kind, varies=False) for term in passed)
        free = tuple(chosen(self.fresh("p"), kind, varies=False) for kind in kinds)
        inner = Scope(key=key if is_private else None, path=scope.path, depth=max(1, scope.depth))
        writer = self.weighted((5, self.plain), (scope.depth < 3 and not scope.in_loop and 4, self.recursive))
        name = self.fresh("Rule")
        parameters = kinds + writer(name, key, free, inner.knowing(*key, *free))
        if not is_private:
            self.shared.append((name, parameters))
        return [call_text(name, [term.text for term in passed] + self.arguments(parameters, scope))], scope

    def plain(self, name, key, free, scope):
        """Writes a rule, and returns the parameters that it has beyond `key` and `free`."""
        self.finish(name, [f"{p.text}: {p.kind.text}" for p in key + free], self.block(scope))
        return []

    def recursive(self, name, key, free, scope):
        """Like `plain`, for a rule that calls itself, directly or through a partner."""
        shape = self.pick("forward", "forward", "backward", "span", "span", "depth")
        i = chosen(self.fresh("i"), span(0, 3) if shape == "depth" else FENCE, varies=False)
        counters, heads = [i], [f"{p.text}: {p.kind.text}" for p in (*key, *free, i)]
        if shape == "span":
            counters.append(chosen(self.fresh("k"), FENCE, varies=False))
            heads.append(f"{counters[1].text}: {i.text}..n + 1")
        scope = scope.knowing(*counters).keyed(*counters)
        if shape == "depth":  # Two calls may reach one depth, so it tells no places apart.
            scope = replace(scope, key=None)

        def again(callee, inner, *progress):
            kinds = [p.kind for p in free]
            return call_text(callee, [*(p.text for p in key), *self.arguments(kinds, inner), *progress])

        if self.chance(0.25):
            partner = self.fresh("Rule")
            lines, inner = self.statements(scope, self.pick(1, 2))
            self.finish(name, heads, [*lines, again(partner, inner, *(c.text for c in counters))])
            self.finish(partner, heads, self.cases(shape, counters, scope, name, again))
        else:
            self.finish(name, heads, self.cases(shape, counters, scope, name, again))
        starts = {"forward": ["0"], "backward": ["n"], "span": ["0", "n"], "depth": [self.pick("1", "2")]}
        return [i.kind, *starts[shape][1:]] if self.chance(0.3) else starts[shape]

    def cases(self, shape, counters, scope, callee, again):
        """The body of a recursion: a base case and one or two steps."""
        i, k = counters[0].text, counters[-1].text
        done = {"forward": f"{i} >= n - 1", "span": f"{k} - {i} <= 1"}.get(shape, f"{i} == 0")
        lines, scope = self.statements(scope, self.pick(0, 1, 1))
        branching = self.fresh("or")
        base = self.statements(scope.branch(branching, 0), self.pick(0, 1, 1))[0]
        steps = [
            self.step(shape, i, k, scope.branch(branching, 1 + number), callee, again)
            for number in range(self.pick(1, 1, 2))
        ]
        if len(steps) == 1 and base and self.chance(0.5):
            return lines + braced(f"if {done}", base)[:-1] + braced("} else", steps[0])
        bodies = [base if base and self.chance(0.2) else [f"require {done}", *base], *steps]
        self.random.shuffle(bodies)
        return lines + braced("or", [line for body in bodies for line in braced("and", body)])

    def step(self, shape, i, k, scope, callee, again):
        """No step leaves an empty span at its right end, so no (i, k) occurs twice in one derivation."""
        j = self.fresh("j")
        domain, calls = self.pick(
            *{
                "forward": [
                    (None, [[f"{i} + 1"]]),
                    (None, [[f"{i} + 2"]]),
                    ("1..3", [[f"{i} + {j}"]]),
                    (f"{i} + 1..n + 1", [[j]]),
                ],
                "backward": [(None, [[f"{i} - 1"]]), ("1..3", [[f"{i} - {j}"]]), (f"0..{i}", [[j]])],
                "span": [
                    (f"{i} + 1..{k}", [[i, j], [j, k]]),
                    (f"{i}..{k} - 1", [[i, j], [f"{j} + 1", k]]),
                    (f"1..{k} - {i}", [[i, f"{i} + {j}"], [f"{i} + {j}", k]]),
                    (None, [[f"{i} + 1", f"{k} - 1"]]),
                    (None, [[i, f"{k} - 1"]]),
                ],
                "depth": [(None, [[f"{i} - 1"]]), (None, [[f"{i} - 1"]] * 2), (f"0..{i}", [[j]])],
            }[shape]
        )
        lines = []
        if domain:
            lines, scope = [f"var {j}: {domain}"], scope.knowing(chosen(j, INTEGER))
        more, scope = self.statements(scope, self.pick(1, 1, 2))
        return lines + more + [again(callee, scope, *progress) for progress in calls]
