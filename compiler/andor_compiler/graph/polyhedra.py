"""Systems of integer inequalities `form >= 0`, solved by Fourier-Motzkin elimination.

The answers err on one side only: what is said to be implied is implied, and a projection may hold
points that the exact one lacks.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import TRUE, apply, conjuncts, negate, unguarded
from andor_compiler.graph.expressions import Expr, Int, Op, is_condition, is_integer, walk

# Elimination can square a system, so it is not let grow past this. Dropping inequalities only weakens it.
_MOST_ROWS = 64
_LARGEST_PROOF = 128  # Inequalities. A proof that is not tried costs a test at run time.


def _at_least_zero(form: Affine) -> list[Affine]:
    """Splits `min(a, b) >= x` and `max(a, b) <= x` into two inequalities each."""
    for atom, c in form.terms:
        if isinstance(atom, Op) and atom.op == ("min" if c > 0 else "max"):
            rest = form.without(atom)
            return [part for arg in atom.args for part in _at_least_zero(rest + Affine.of(arg) * c)]
    return [form.tightened()]


def inequalities(condition: Expr) -> list[Affine] | None:
    """The inequalities that say just what one comparison of integers says; None for anything else."""
    match condition:
        case Int(value=value):
            return [] if value else [Affine((), -1)]
        case Op(op="<" | "<=" | "==" as op, args=(a, b)) if is_integer(a) and is_integer(b):
            gap = Affine.of(b) - Affine.of(a)
            if op == "==":
                return _at_least_zero(gap) + _at_least_zero(-gap)
            return _at_least_zero(gap - int(op == "<"))
    return None


def as_condition(form: Affine) -> Expr:
    """`form >= 0`, with no minus sign on a term."""
    low = Affine(tuple((a, -c) for a, c in form.terms if c < 0))
    high = form + low
    if not high.terms:
        return apply("<=", low.expr(), high.expr())
    if high.constant == -1 and low.terms:
        return apply("<", low.expr(), (high + 1).expr())
    return apply("<=", (low - high.constant).expr(), (high - high.constant).expr())


@lru_cache(maxsize=1 << 12)
def _axioms(atom: Expr) -> tuple[Affine, ...]:
    """What is true of an atom, whatever its operands are."""
    found: list[Affine] = []
    for node in walk(atom):
        if not is_integer(node):
            continue
        it = Affine(((node, 1),))
        match node:
            case Op(op="min" | "max" as op):
                found += [(it - Affine.of(arg)) * (1 if op == "max" else -1) for arg in node.args]
            case Op(op="abs", args=(arg,)):
                found += [it, it - Affine.of(arg), it + Affine.of(arg)]
            case Op(op="%", args=(_, Int(value=divisor))) if divisor > 0:
                found += [it, -it + divisor - 1]
            case Op(op="//", args=(arg, Int(value=divisor))) if divisor > 0:
                rest = Affine.of(arg) - it * divisor
                found += [rest, -rest + divisor - 1]
            case Op() if is_condition(node):
                found += [it, -it + 1]
    return tuple(found)


def with_axioms(system: Iterable[Affine]) -> list[Affine]:
    system = list(system)
    return system + [a for form in system for atom in form.atoms if atom.args for a in _axioms(atom)]


def strongest(system: Iterable[Affine]) -> list[Affine]:
    """Drops each inequality that is always true, or that differs from a tighter one by a constant."""
    least: dict[tuple[tuple[Expr, int], ...], int] = {}
    for form in system:
        if form.terms or form.constant < 0:
            least[form.terms] = min(form.constant, least.get(form.terms, form.constant))
    return [Affine(terms, constant) for terms, constant in least.items()]


def eliminate(system: Iterable[Affine], unwanted: Callable[[Expr], bool]) -> list[Affine]:
    """What the system says about the atoms that are not `unwanted`."""
    system = strongest(system)
    while True:
        signs: dict[Expr, list[int]] = {}
        for form in system:
            for atom, c in form.terms:
                signs.setdefault(atom, [0, 0])[c > 0] += 1
        candidates = [atom for atom in signs if unwanted(atom)]
        if not candidates:
            return system
        atom = min(candidates, key=lambda a: signs[a][0] * signs[a][1])
        rows = [(form[atom], form) for form in system]
        pairs = ((a, low, -b, high) for a, low in rows if a > 0 for b, high in rows if b < 0)
        kept = [form for c, form in rows if not c]
        room = max(_MOST_ROWS, len(system)) - len(kept)
        system = strongest(kept + [(low * b + high * a).tightened() for a, low, b, high in islice(pairs, room)])


@lru_cache(maxsize=1 << 14)
def _is_absurd(system: tuple[Affine, ...]) -> bool:
    return bool(eliminate(system, lambda _: True))


def connected(system: Iterable[Affine], atoms: Iterable[Expr]) -> list[Affine]:
    """The inequalities that bear on these atoms, directly or through others."""
    reached, rest, found = set(atoms), list(system), list[Affine]()
    while True:
        far = []
        for form in rest:
            if form.terms and reached.isdisjoint(form.atoms):
                far.append(form)
            else:
                found.append(form)
                reached.update(form.atoms)
        if len(far) == len(rest):
            return found
        rest = far


@dataclass(frozen=True)
class Facts:
    """What is known to hold at some point of a grammar."""

    system: tuple[Affine, ...] = ()

    def assume(self, *conditions: Expr) -> Facts:
        """Adds what is linear in the conditions, and ignores the rest."""
        parts = [part for condition in conditions for part in conjuncts(unguarded(condition))]
        return self.adding(form for part in parts for form in inequalities(part) or ())

    def adding(self, system: Iterable[Affine]) -> Facts:
        return Facts((*self.system, *with_axioms(system)))

    def is_absurd(self) -> bool:
        return _is_absurd(self.system)

    def entails(self, form: Affine) -> bool:
        """Whether `form >= 0` follows."""
        if not form.terms and form.constant >= 0:
            return True
        if any(known.terms == form.terms and known.constant <= form.constant for known in self.system):
            return True
        denial = with_axioms(_at_least_zero(-form - 1))
        nearby = connected(self.system, [atom for part in denial for atom in part.atoms])
        return len(rows := strongest(nearby + denial)) <= _LARGEST_PROOF and _is_absurd(tuple(rows))

    def implies(self, condition: Expr) -> bool:
        condition = unguarded(condition)
        match condition:
            case Op(op="and"):
                return all(map(self.implies, condition.args))
            case Op(op="or", args=(*others, last)):
                denied = self.assume(*map(negate, others))
                return any(map(self.implies, others)) or denied.implies(last)
            case Op(op="!=", args=(a, b)):
                return self.implies(apply("<", a, b)) or self.implies(apply("<", b, a))
        system = inequalities(condition)
        return condition == TRUE or (system is not None and all(map(self.entails, system)))

    def refutes(self, condition: Expr) -> bool:
        return self.implies(negate(condition))

    def essential(self, system: Iterable[Affine]) -> list[Affine]:
        """The inequalities that follow neither from these facts nor from each other."""
        kept = strongest(system)
        for form in reversed(kept.copy()):
            others = [other for other in kept if other is not form]
            if self.adding(others).entails(form):
                kept = others
        return kept
