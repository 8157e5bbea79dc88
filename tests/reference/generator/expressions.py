"""Random expressions. Only one that depends on a choice may leave its range, so none of them faults."""

from .draft import Draft, subscript
from .scope import BOOL, CODE, FENCE, POSITION, Term, derived


def shifted(text, offset):
    return text if offset == 0 else f"{text} {'+' if offset > 0 else '-'} {abs(offset)}"


def grouped(term):
    return f"({term.text})" if " " in term.text else term.text


class Expressions(Draft):
    def some_kind(self, scope):
        return POSITION if scope.reaches(POSITION) and self.chance(0.15) else self.pick(*self.kinds)

    def integer(self, scope):
        """Any integer."""
        terms, members = scope.where("int"), scope.where("member")
        form = self.weighted(
            (terms and 6, "term"),
            (terms and 3, "formula"),
            (members and 1, "member"),
            (scope.reaches(POSITION) and 1, "data"),
            (0.3, "size"),
        )
        if form == "term":
            return self.recent(terms)
        if form == "formula":
            return self.formula(self.recent(terms), scope)
        if form == "member":
            member = self.recent(members)
            return derived(f"{member.text} + 1", member)
        return self.data(scope) if form == "data" else Term("n", FENCE)

    def data(self, scope):
        """Keeps no `choices`: data out of range is a fault, whatever chose it."""
        at = self.value(POSITION, scope)
        return Term(f"{self.use_input('code')}[{at.text}]", CODE, varies=at.varies)

    def formula(self, term, scope):
        """An integer that truly depends on `term`: a partner shares no choice with it, so cannot cancel."""
        partners = [t for t in scope.where("int") if t != term and not t.choices & term.choices]
        a = grouped(term)
        if partners and self.chance(0.5):
            partner = self.recent(partners)
            forms = ["{} + {}", "{} - {}"] * 3 + ["abs({} - {})", "min({}, {})", "max({}, {})", "{} * {}"]
            text = self.pick(*forms, "({} + {}) % 2", "{} + ({} > 0)").format(a, grouped(partner))
            return derived(text, term, partner)
        forms = ["{} + 1", "{} - 1"] * 3 + ["1 - {}", "2 * {}", "n - 1 - {}", "{} // 2", "{} % 2", "{} ** 2"]
        return derived(self.pick(*forms).format(a), term)

    def value(self, kind, scope):
        """A value for an index, an argument or an output of this kind."""
        fitting = scope.where(within=kind)
        if fitting and self.chance(0.7):
            return self.recent(fitting)
        if kind.sort == "int":
            return self.integer_in(kind, fitting, scope)
        if kind == BOOL:
            return self.condition(scope)
        if kind.sort == "record":
            movable = scope.where(within=kind, is_chosen=True)
            if movable and self.chance(0.5):
                record, step = self.recent(movable), self.pick("+ (1, 0)", "- (0, 1)", "- (1, 0)")
                return derived(f"{record.text} {step}", record)
            fields = [self.value(field, scope) for _, field in kind.fields]
            return derived(f"({', '.join(field.text for field in fields)})", *fields)
        literal = Term(self.pick(*kind.members), kind)
        if fitting and self.chance(0.5):
            condition, other = self.condition(scope), self.recent(fitting)
            return derived(f"{other.text} if {condition.text} else {literal.text}", condition, other)
        return literal

    def integer_in(self, kind, fitting, scope):
        free = scope.where("int", is_chosen=True)
        form = self.weighted(
            (fitting and 1, "fitting"),
            (free and 2, "free"),
            (free and 3, "formula"),
            (kind.size and scope.terms and 2, "wrapped"),
            (kind.size and 1, "literal"),
            (kind == FENCE and 1, "end"),
            (kind.covers(CODE) and scope.reaches(POSITION) and 2, "data"),
            (kind.covers(CODE) and free and 1, "table"),
        )
        if form in ("fitting", "free"):
            return self.recent(fitting if form == "fitting" else free)
        if form == "formula":
            return self.formula(self.recent(free), scope)
        if form == "wrapped":
            inner = self.integer(scope)
            return derived(shifted(f"{grouped(inner)} % {kind.size}", kind.low), inner, kind=kind)
        if form == "literal":
            return Term(str(kind.low + self.random.randrange(kind.size)), kind)
        if form == "table":
            self.declare("const Table = [2, 0, 1, 1]")
            at = self.recent(free)
            return derived(f"Table[{at.text}]", at, kind=CODE)
        return self.data(scope) if form == "data" else Term(self.pick("0", "n"), kind)

    def condition(self, scope):
        flags, others = scope.where("bool"), scope.where("member") + scope.where("record")
        form = self.weighted(
            (3 if scope.where("int") else 0.5, "integers"),
            (flags and 2, "flag"),
            (others and 2, "equality"),
            (scope.reaches(POSITION) and 1, "data"),
            (scope.terms and 1, "compound"),
        )
        if form == "flag":
            flag = self.recent(flags)
            return derived(self.pick("{}", "not {}").format(flag.text), flag, kind=BOOL)
        if form == "data":
            at, name = self.value(POSITION, scope), self.use_input(self.pick("mask", "level"))
            return derived(f"{name}[{at.text}]{' > 0' if name == 'level' else ''}", at, kind=BOOL)
        if form == "compound":
            left, right = self.condition(scope), self.condition(scope)
            symbol = self.pick("and", "or", "or")
        elif form == "equality":
            left = self.recent(others)
            rivals = [term for term in others if term.kind == left.kind and term != left]
            literal = self.pick(*left.kind.members) if left.kind.members else self.pick("(0, 1)", "(1, 1)")
            right = self.recent(rivals) if rivals else Term(literal)
            symbol = self.pick("==", "!=", "!=")
        else:
            left, right = self.integer(scope), self.integer(scope)
            if right.text == left.text or self.chance(0.4):
                right = Term(self.pick("0", "1", "1", "2"))
            symbol = self.pick("==", "!=", "!=", "<", "<=", ">", ">=")
        sides = [grouped(side) if form != "integers" else side.text for side in (left, right)]
        return derived(f" {symbol} ".join(sides), left, right, kind=BOOL)

    def real(self, scope):
        """The text of a finite number, which may stand as a factor."""
        form = self.weighted(
            (scope.reaches(POSITION) and 4, "data"),
            (scope.terms and 2, "integer"),
            (scope.terms and 2, "condition"),
            (1, "constant"),
            (0.5, "gain"),
            (2, "function"),
        )
        if form == "data":
            name = self.use_input(self.pick("x", "level", "pair"))
            indices = [self.value(POSITION, scope).text for _ in range(1 + (name == "pair"))]
            return name + subscript(indices + [self.pick("0", "D - 1")] * (name == "x"))
        if form in ("integer", "condition"):
            return grouped(self.integer(scope) if form == "integer" else self.condition(scope))
        if form == "function":
            self.declare("def soft(v) = v / (1 + abs(v))")
            text = self.pick("soft({})", "sqrt(abs({}))", "cos({})", "min({}, 0.5)", "({} - 0.5)", "({} / 4)")
            return text.format(self.real(scope))
        return self.use_input("gain") if form == "gain" else self.pick("0.5", "2", "1.25", "-1")

    def entry(self, scope, focus, *trailing):
        """A weight, indexed by the terms in `focus` where they can index one, and by a few more."""
        indices = [(term.kind, term) for term in focus if term.kind.is_fixed]
        for _ in range(self.pick(0, 0, 1) if indices else self.pick(0, 1, 1, 2)):
            known = [term.kind for term in scope.terms if term.kind.is_fixed]
            kind = self.recent(known) if known and self.chance(0.7) else self.pick(*self.kinds)
            indices.append((kind, self.value(kind, scope)))
        name = self.weight([kind.text for kind, _ in indices] + list(trailing))
        return name + subscript([term.text for _, term in indices])

    def score(self, scope, focus=()):
        """The text of an expression that is affine in the weights."""
        records, placed = scope.where("record"), scope.reaches(POSITION)
        form = self.weighted(
            (3, "entry"),
            (4, "scaled"),
            (placed and 3, "row"),
            (placed and 1.5, "features"),
            (placed and 1, "window"),
            (1, "vector"),
            (records and 1, "record"),
            (1.5, "sum"),
            (scope.terms and 0.7, "conditional"),
            (not focus and 0.7, "bias"),
            (not focus and scope.terms and 0.4, "constraint"),
        )
        at = self.value(POSITION, scope) if form in ("row", "features", "window") else None
        match form:
            case "entry":
                return self.pick("", "", "-") + self.entry(scope, focus)
            case "scaled":
                return self.pick("{0} * {1}", "{1} * {0}").format(self.entry(scope, focus), self.real(scope))
            case "row":
                return f"{self.entry(scope, focus, 'D')} @ x[{at.text}]"
            case "features":
                return f"{self.entry(scope, focus, self.use_input('words'))} @ words[{at.text}]"
            case "window":
                name, axes = self.pick(("x", ["2", "D"]), ("level", ["2"]))
                window = f"{self.use_input(name)}[{at.text}..{at.text} + 2]"
                product = f"{self.entry(scope, focus, *axes)} @ {window}"
                return product if at.choices else f"({product} if {at.text} + 1 < n else 0)"
            case "vector":
                return f"{self.entry(scope, focus, '2')} @ [{self.real(scope)}, {self.real(scope)}]"
            case "record":
                vector = self.pick("{}", "abs({} - (1, 1))").format(self.recent(records).text)
                return f"{self.entry(scope, focus, '2')} @ {vector}"
            case "sum":
                text = self.pick("{} + {}", "{} - ({})", "0.5 * ({} + {})")
                return text.format(self.score(scope, focus), self.entry(scope, ()))
            case "conditional":
                return f"({self.score(scope, focus)} if {self.condition(scope).text} else {self.real(scope)})"
            case "bias":
                return self.real(scope)
        return f"-inf * {grouped(self.condition(scope))}"
