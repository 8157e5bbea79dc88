"""Random statements. Each maker returns its lines, and the scope that the next statement sees."""

from dataclasses import replace

from .draft import subscript
from .expressions import Expressions, grouped, shifted
from .scope import CODE, FENCE, INTEGER, POSITION, Term, chosen, derived

DEEPEST = 4


def braced(head, lines):
    return [f"{head} {{", *(f"  {line}" for line in lines), "}"]


class Statements(Expressions):
    """Subclasses supply `call`."""

    def __init__(self, random):
        super().__init__(random)
        self.compounds_left = random.randint(2, 8)

    def statements(self, scope, count=None):
        lines = []
        for _ in range(self.pick(1, 1, 2, 2, 3) if count is None else count):
            may_nest = self.compounds_left > 0 and scope.depth < DEEPEST
            simple = [
                (4 if scope.terms else 0.5, self.scoring),
                (1.5 if scope.in_loop else 3, self.variable),
                (scope.where(is_chosen=True) and 0.8, self.requirement),
                (scope.terms and scope.key is not None and len(scope.key) < 3 and 2, self.setting),
                (scope.where("int") and 0.5, self.alias),
                (scope.where(is_chosen=True) and 0.25, self.costing),
            ]
            compound = [
                (2, self.alternatives),
                (scope.terms and 1.5, self.conditional),
                (1 if scope.in_loop else 2, self.loop),
                (not scope.in_loop and 1.5, self.chain),
                (4, self.call),
                (0.2, self.conjunction),
            ]
            maker = self.weighted(*simple, *(compound if may_nest else []))
            self.compounds_left -= any(maker == option for _, option in compound)
            new, scope = maker(scope)
            lines += new
        return lines, scope

    def block(self, scope):
        return self.statements(scope)[0]

    def scoring(self, scope):
        return [f"score {self.score(scope)}"], scope

    def costing(self, scope):
        return [f"cost 0.75 * ({self.condition(scope).text})"], scope

    def requirement(self, scope):
        return [f"require {self.condition(scope).text}"], scope

    def alias(self, scope):
        name, term = self.fresh("e"), self.formula(self.recent(scope.where("int")), scope)
        return [f"let {name} = {term.text}"], scope.knowing(replace(term, text=name))

    def variable(self, scope):
        integers = scope.where("int")
        kind = self.weighted((5, self.pick(*self.kinds)), (1, POSITION), (0.5, FENCE), (integers and 2, INTEGER))
        domain = kind.text
        if kind == INTEGER:
            forms = "{0}..{0} + 2", "{0} - 1..{0} + 1", "0..{0} + 1", "{0}..n", "{0} + 1..n + 1"
            domain = self.pick(*forms).format(grouped(self.recent(integers)))
        if scope.depth == 0 and kind != INTEGER and self.chance(0.4):
            names, lines = [self.output([], kind)], []
        else:
            names = [self.fresh("v") for _ in range(self.pick(1, 1, 1, 2))]
            lines = [f"var {', '.join(names)}: {domain}"]
        terms = [chosen(name, kind) for name in names]
        scope = scope.knowing(*terms)
        if self.chance(0.85):
            lines.append(f"score {self.score(scope, terms)}")
        return lines, scope

    def setting(self, scope):
        indices = [(term.kind, term) for term in scope.key]
        if len(indices) < 2 and self.chance(0.3):
            axis = self.some_kind(scope)
            indices.append((axis, self.value(axis, scope)))
        known = [term.kind for term in scope.terms if term.kind != INTEGER]
        wanted = self.recent(known) if known and self.chance(0.7) else self.some_kind(scope)
        name, kind = self.settable([axis for axis, _ in indices], wanted, scope)
        cell = name + subscript([term.text for _, term in indices])
        return [f"set {cell} = {self.value(kind, scope).text}"], scope

    def conjunction(self, scope):
        return braced("and", self.block(scope.nested())), scope

    def alternatives(self, scope):
        branching, lines = self.fresh("or"), []
        for number in range(self.pick(2, 2, 3)):
            inner = scope.branch(branching, number)
            if self.compounds_left > 0 and self.chance(0.25):
                self.compounds_left -= 1
                lines += self.call(inner)[0]
            else:
                lines += braced(self.pick("and", f"and {self.fresh('Case')}"), self.block(inner))
        return braced("or", lines), scope

    def conditional(self, scope):
        branching = self.fresh("if")
        lines = braced(f"if {self.condition(scope).text}", self.block(scope.branch(branching, 0)))
        if self.chance(0.6):
            lines[-1:] = braced("} else", self.block(scope.branch(branching, 1)))
        return lines, scope

    def loop(self, scope):
        name = self.fresh("t")
        steady = [term for term in scope.where("int") if not term.varies]
        parameters = [term for term in steady if term.choices]
        positions = [term for term in steady if term.kind == POSITION and not term.choices]
        form = self.weighted(
            (3, "positions"), (1.5, "kind"), (parameters and 4, "parameter"), (positions and 2, "dependent")
        )
        counter, neighbours = Term(name, POSITION), []
        if form == "positions":
            domain, offset = self.pick(("0..n", 0), ("0..n", 0), ("1..n", -1), ("0..n - 1", 1))
            neighbours = [Term(shifted(name, offset), POSITION)] if offset else []
        elif form == "kind":
            counter = Term(name, self.pick(*self.kinds))
            domain = counter.kind.text
        elif form == "parameter":
            forms = "{0}..{0} + 2", "0..{0}", "{0}..n", "{0}..{1}"
            domain = self.pick(*forms).format(grouped(self.recent(parameters)), grouped(self.pick(*steady)))
            counter = chosen(name, INTEGER, varies=False)
        elif self.chance(0.5):
            domain = self.pick("0..{}", "{} + 1..n").format(self.recent(positions).text)
        else:
            domain, counter = f"0..{self.use_input('code')}[{self.recent(positions).text}]", Term(name, CODE)
        key = replace(counter, kind=FENCE) if counter.kind == INTEGER else counter
        inner = scope.nested(in_loop=True).knowing(*neighbours, counter).keyed(key)
        return braced(f"for {name} in {domain}", self.block(inner)), scope

    def chain(self, scope):
        """One or two arrays of a length, and a loop for each order up to 0, 1 or 2."""
        parameters = [term for term in scope.where("int", is_chosen=True) if not term.varies]
        starts = [term for term in parameters if FENCE.covers(term.kind)]
        start = self.recent(starts) if starts and self.chance(0.7) else None
        length = self.pick(f"n - {grouped(start)}", start.text) if start else self.pick("n", "n", "n", "n", "3")
        lines, arrays = [], []
        for _ in range(self.pick(1, 1, 1, 1, 2)):
            kind = self.pick(*self.kinds)
            if scope.depth == 0 and self.chance(0.6):
                arrays.append((self.output([length], kind), kind))
            else:
                arrays.append((self.fresh("h"), kind))
                lines.append(f"var {arrays[-1][0]}[{length}]: {kind.text}")
        for order in range(self.pick(0, 1, 1, 1, 2) + 1):
            name = self.fresh("t")
            counter = chosen(name, FENCE, varies=False) if start else Term(name, POSITION)
            counter = Term(name, CODE) if length == "3" else counter
            first = self.pick(-order, -order, 0)
            offsets = range(first, first + order + 1)
            cells = [chosen(f"{h}[{shifted(name, by)}]", kind) for by in offsets for h, kind in arrays]
            inner = scope.nested(in_loop=True).knowing(counter, *cells).keyed(counter)
            body = [f"score {self.score(inner, cells if len(cells) < 4 else [cells[0], cells[-1]])}"]
            body += self.statements(inner, self.pick(0, 0, 1, 1, 2))[0]
            lines += braced(f"for {name} in {-first}..{shifted(length, -first - order)}", body)
        if self.chance(0.3):
            array, kind = self.pick(*arrays)
            end = derived(f"{array}[{self.pick('0', f'{length} - 1')}]", chosen(array, kind), kind=kind)
            lines += braced(f"if {length} > 0", [f"score {self.score(scope.knowing(end), [end])}"])
        return lines, scope
