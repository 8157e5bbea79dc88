"""Plans a root whose variables form a graph that data shapes: a table for each factor in the source, and where each
of its instances lies in it. How the graph is solved is left to the runtime."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import (
    ONE,
    ZERO,
    add,
    apply,
    conjuncts,
    multiply,
    substitute,
    subtract,
    transform,
    unguarded,
)
from andor_compiler.graph.derivatives import depends
from andor_compiler.graph.expressions import Cell, Expr, Int, Op, Real, Var, is_condition, is_integer, variables, walk
from andor_compiler.graph.nodes import And, If, Plate, Range, Statement
from andor_compiler.graph.rewriting import bind, cells, rewrite
from andor_compiler.plan.bodies import Body, Planner, is_plain
from andor_compiler.plan.chains import after
from andor_compiler.plan.items import block, is_in
from andor_compiler.plan.nodes import NodeRewriter, is_chosen, safely
from andor_compiler.plan.scope import Scope
from andor_compiler.plan.tables import Access, Family, Field, Linear, Member, Nodes, Outputs, Term
from andor_runtime.errors import Place

_MOST_CELLS = 12  # In one factor.


def _multiplicands(expr: Expr) -> Iterator[Expr]:
    match expr:
        case Op(op="*"):
            yield from (part for arg in expr.args for part in _multiplicands(arg))
        case Op(op="-", args=(Int(value=0), negated)):
            yield from (Int(value=-1), *_multiplicands(negated))
        case Op(op="/", args=(a, b)):
            yield from (*_multiplicands(a), apply("/", 1, b))
        case _:
            yield expr


def _sign(expr: Expr) -> int:
    """1 if the value is plainly above 0, 0 if it is plainly not below, and else -1."""
    match expr:
        case Int(value=value) | Real(value=value):
            return (value > 0) - (value < 0)
        case Op(op="+" | "*" as op) if min(signs := list(map(_sign, expr.args))) >= 0:
            return max(signs) if op == "+" else min(signs)
        case Op(op="abs") | Op(op="**", args=(_, Int(value=2))):
            return 0
    return 0 if is_condition(expr) else -1


def _is_total(expr: Expr) -> bool:
    """Whether no division, root or logarithm in it can fail."""
    needs = {"/": (-1, 1), "log": (0, 1), "sqrt": (0, 0)}  # Which operand, and the sign that it must have.
    risky = (node for node in walk(expr) if isinstance(node, Op) and node.op in needs)
    return all(_sign(node.args[needs[node.op][0]]) >= needs[node.op][1] for node in risky)


def _is_symmetric(expr: Expr, a: str, b: str) -> bool:
    """Whether swapping the two variables plainly leaves the value as it is."""
    swapped = {a: Var(name=b), b: Var(name=a)}
    match expr:
        case Op(op="==" | "!=", args=(x, y)) if is_integer(x) and is_integer(y):
            even = subtract(x, y)
        case Op(op="abs", args=(even,)) | Op(op="**", args=(even, Int(value=2))) if is_integer(even):
            pass
        case Var(name=name):
            return name not in swapped
        case _:
            return all(_is_symmetric(arg, a, b) for arg in expr.args)
    return Affine.of(substitute(even, swapped)) in (Affine.of(even), -Affine.of(even))


@dataclass(frozen=True)
class _Plates:
    """Where the planner is: inside plates and conditions that no choice enters."""

    scope: Scope
    counters: tuple[str, ...] = ()
    conditions: tuple[Expr, ...] = ()


class FieldPlanner:
    def __init__(self, planner: Planner, scope: Scope) -> None:
        self._planner, self._scope = planner, scope
        self._rewriter = NodeRewriter(scope)
        self._families: list[Family] = []

    def field(self, root: And) -> Field:
        self._visit(self._rewriter.factors(root), _Plates(self._scope))
        nodes = tuple(Nodes(array, self._rewriter.counters[name]) for name, array in self._rewriter.arrays.items())
        return Field(self._scope.rule, (), rule=self._scope.rule, nodes=nodes, families=tuple(self._families))

    def _visit(self, items: Sequence[Statement], at: _Plates) -> None:
        """Items with the same plates and cells are planned together, so that their terms can share tables."""
        plates: dict[Range, tuple[Plate, list[Statement]]] = {}
        branches: dict[Expr, list[Statement]] = {}
        cores: dict[tuple[Expr, ...], list[Statement]] = {}
        for item in items:
            if isinstance(item, Plate):
                first, inside = plates.setdefault(item.range.replace(domain=None), (item, []))
                inside += bind(item.body, {item.counter: Var(name=first.counter)}).body
            elif isinstance(item, If) and not is_chosen(item.condition):
                branches.setdefault(safely(item.condition), []).extend(item.then.body)
            else:
                cores.setdefault(tuple(sorted({unguarded(cell) for cell in cells(item)}, key=repr)), []).append(item)
        for read, statements in cores.items():
            self._add_factors(read, statements, at)
        for plate, inside in plates.values():
            scope = at.scope.declare(plate.counter, plate.range, plate.place, counter=True)
            tests = conjuncts(safely(is_in(Var(name=plate.counter), plate.range)))
            self._visit(inside, _Plates(scope, (*at.counters, plate.counter), (*at.conditions, *tests)))
        for condition, inside in branches.items():
            if not (scope := at.scope.assume(condition)).facts.is_absurd():
                self._visit(inside, _Plates(scope, at.counters, (*at.conditions, *conjuncts(condition))))

    def _add_factors(self, read: Sequence[Expr], statements: Sequence[Statement], at: _Plates) -> None:
        scope, place, setting = at.scope, statements[0].place, at.scope.setting
        if len(read) > _MOST_CELLS:
            setting.refuse(place, f"this factor joins more than {_MOST_CELLS} cells", "split it into smaller ones")
        members: dict[Expr, Member] = {}
        for cell in read:
            assert isinstance(cell, Cell)
            array, name = self._rewriter.arrays[cell.name], setting.fresh(cell.name)
            scope = scope.declare(name, array.range, place)
            position: Expr = ZERO
            for index, axis in zip(cell.args, array.axes, strict=True):
                position = add(multiply(position, subtract(axis.stop, axis.start)), subtract(index, axis.start))
            exists = tuple(map(is_in, cell.args, array.axes, strict=True))
            members[cell] = Member(scope.boxes[name], [*self._rewriter.arrays].index(cell.name), position, exists)

        def as_variable(node: Expr) -> Expr:
            return after(node.args, members[unguarded(node)].values.var) if isinstance(node, Cell) else node

        statements = [rewrite(statement, lambda expr: transform(expr, as_variable)) for statement in statements]
        names = {member.values.name for member in members.values()}
        counters = tuple(scope.boxes[name] for name in at.counters)
        for family in self._tabulate(statements, names, replace(at, scope=scope), place):
            used = variables(*family.table.indices)
            own = tuple(member for member in members.values() if member.values.name in used)
            self._families.append(replace(family, counters=counters, conditions=at.conditions, members=own))

    def _tabulate(self, statements: Sequence[Statement], names: set[str], at: _Plates, place: Place) -> list[Family]:
        scope, leaves = at.scope, self._planner.leaves
        plain = [statement for statement in statements if is_plain(statement)]
        charts = [[statement] for statement in statements if statement not in plain]
        body = Body(self._planner, scope, when=())
        body.add(block(plain, place))
        # A table may hold entries that no instance reads, and there a loss that is not finite is no error.
        unproved = tuple(condition for condition in at.conditions if not scope.facts.implies(condition))
        whole: list[Term] = []
        products: dict[tuple[Term, bool], list[Term]] = {}
        # Solvers give counts to just the part of a product that has the weights.
        differentiated = scope.setting.real_inputs * scope.setting.differentiable
        for term in body.terms:
            term = leaves.summed(term, scope)
            if term.is_loss:
                whole.append(replace(term, conditions=(*unproved, *term.conditions)))
            elif (parts := self._factorise(term, names)) is None or depends(parts[1].coefficient, differentiated):
                whole.append(term)
            else:
                products.setdefault(parts[1:], []).append(parts[0])
        families = [Family(access) for access in leaves.gather(whole, scope, place)]
        for (fixed, is_shape), terms in products.items():
            other = leaves.tabulate(Linear, "shape" if is_shape else "gain", [fixed], scope)
            pair = [scope.boxes[name] for name in sorted(names)]
            mirrors = is_shape and len(pair) == 2 and replace(pair[0], name=pair[1].name) == pair[1]
            mirrors = mirrors and all(_is_symmetric(expr, pair[0].name, pair[1].name) for expr in fixed.expressions)
            message = (
                "what multiplies a tied factor must be a finite number, and not negative if an input makes that -inf"
            )
            is_safe = is_integer(fixed.coefficient) and scope.facts.implies(apply("<=", 0, fixed.coefficient))
            fault = None if is_safe else scope.setting.fault(place, message)
            for leaf in leaves.gather(terms, scope, place):
                families.append(
                    Family(other, leaf, True, mirrors, fault) if is_shape else Family(leaf, other, fault=fault)
                )
        if not all(_is_strided(access, names) for family in families for access in family.accesses):
            families, charts = [], [*charts, plain]
        name = f"{scope.rule}_factor"
        return families + [Family(self._planner.choice(name, [block(s, place)], scope, ())) for s in charts]

    @staticmethod
    def _factorise(term: Term, names: set[str]) -> tuple[Term, Term, bool] | None:
        """Splits a term on several cells into a *shape*, which all instances share, and each instance's *gain*.
        Gives the part that has the weights, then the other, and whether that is the shape."""
        shape, gain = list[Expr](), list[Expr]()
        indices = term.operand.indices if term.operand else ()
        for part in (*_multiplicands(term.coefficient), *term.conditions):
            (shape if variables(part) & names else gain).append(part)
        is_shape = not variables(*indices) & names
        used = variables(*shape, *(() if is_shape else indices))
        sets_output = term.operand is not None and isinstance(term.operand.table, Outputs)
        if term.binders or sets_output or len(used) < 2 or not used <= names:
            return None

        def half(parts: Sequence[Expr], **rest: object) -> Term:
            factors = (part for part in _multiplicands(term.coefficient) if part in parts)
            tests = tuple(test for test in term.conditions if test in parts)
            return replace(term, coefficient=reduce(multiply, factors, ONE), conditions=tests, **rest)  # type: ignore[arg-type]

        weighted, fixed = (gain, shape) if is_shape else (shape, gain)
        other = half(fixed, operand=None, fault=None)
        varies = bool(variables(*gain, *(indices if is_shape else ())))
        if not (varies or (is_shape and is_integer(other.coefficient))):
            return None
        if is_shape and not _is_total(other.coefficient):  # Where it has no value, a constraint may rule that out.
            return None
        return half(weighted), other, is_shape


def _is_strided(access: Access, names: set[str]) -> bool:
    """Whether each of the variables moves through the table by a constant step."""
    atoms = (atom for index in access.indices for atom in Affine.of(index).atoms)
    return all(isinstance(atom, Var) or names.isdisjoint(variables(atom)) for atom in atoms)
