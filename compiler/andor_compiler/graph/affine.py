"""Integer expressions as linear forms. Whatever is not linear is kept whole, as an atom."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import gcd

from andor_compiler.graph.expressions import Expr, Int, Op, Size, Var, variables


@lru_cache(maxsize=1 << 14)
def _rank(atom: Expr) -> tuple[int, str]:
    if isinstance(atom, Var | Size):
        return (0 if isinstance(atom, Var) else 1), atom.name
    return 2, repr(atom)


@dataclass(frozen=True)
class Affine:
    """Σ coefficient · atom + constant. Equal forms compare equal."""

    terms: tuple[tuple[Expr, int], ...] = ()
    constant: int = 0

    @staticmethod
    def of(expr: Expr) -> Affine:
        """The form of an integer expression."""
        match expr:
            case Int(value=value):
                return Affine((), value)
            case Op(op="+", args=(a, b)):
                return Affine.of(a) + Affine.of(b)
            case Op(op="-", args=(a, b)):
                return Affine.of(a) - Affine.of(b)
            case Op(op="*", args=(Int(value=factor), a)) | Op(op="*", args=(a, Int(value=factor))):
                return Affine.of(a) * factor
        return Affine(((expr, 1),))

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        if not (self.terms and other.terms):
            return Affine(self.terms or other.terms, self.constant + other.constant)
        total = dict(self.terms)
        for atom, coefficient in other.terms:
            total[atom] = total.get(atom, 0) + coefficient
        terms = sorted((term for term in total.items() if term[1]), key=lambda term: _rank(term[0]))
        return Affine(tuple(terms), self.constant + other.constant)

    def __mul__(self, factor: int) -> Affine:
        return Affine(tuple((a, c * factor) for a, c in self.terms if factor), self.constant * factor)

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    def __getitem__(self, atom: Expr) -> int:
        return next((c for a, c in self.terms if a == atom), 0)

    def without(self, atom: Expr) -> Affine:
        return Affine(tuple(term for term in self.terms if term[0] != atom), self.constant)

    @property
    def atoms(self) -> list[Expr]:
        return [atom for atom, _ in self.terms]

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset(variables(*self.atoms))

    def tightened(self) -> Affine:
        """The same inequality `self >= 0` over the integers, with no common factor."""
        common = gcd(*(c for _, c in self.terms))
        if common <= 1:
            return self
        return Affine(tuple((a, c // common) for a, c in self.terms), self.constant // common)

    def expr(self) -> Expr:
        """The form as people write it: what is added comes first."""
        parts: list[tuple[Expr, int]] = [
            (atom if abs(c) == 1 else Op(op="*", args=(Int(value=abs(c)), atom)), c) for atom, c in self.terms
        ]
        if not parts:
            return Int(value=self.constant)
        parts.sort(key=lambda part: part[1] < 0)
        if parts[0][1] < 0:
            parts.insert(0, (Int(value=self.constant), 1))
        elif self.constant:
            parts.append((Int(value=abs(self.constant)), self.constant))
        return _signed_sum(parts)


def _signed_sum(parts: list[tuple[Expr, int]]) -> Expr:
    """The first part's sign is positive. A long sum is halved, so that recursion on it stays shallow."""
    if len(parts) == 1:
        return parts[0][0]
    cut = len(parts) // 2 if len(parts) > 8 else len(parts) - 1
    sign = 1 if parts[cut][1] > 0 else -1
    rest = _signed_sum([(part, own * sign) for part, own in parts[cut:]])
    return Op(op="+" if sign > 0 else "-", args=(_signed_sum(parts[:cut]), rest))
