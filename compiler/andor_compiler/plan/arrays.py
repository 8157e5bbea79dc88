"""Gets rid of variable arrays: by a sweep along one axis, or by unrolling axes of constant length."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod
from typing import NoReturn

from andor_compiler.graph.algebra import TRUE, subtract, transform, unguarded
from andor_compiler.graph.expressions import Cell, Expr, Int, Read, Var, contains, stem, variables
from andor_compiler.graph.nodes import And, Rule, Statement, Variable
from andor_compiler.graph.rewriting import cells, declared, mentioned, narrowed, rewrite
from andor_compiler.plan.chains import Chain, after
from andor_compiler.plan.items import MOST_UNROLLED, block, clusters, hoist, items, unroll, values
from andor_compiler.plan.scope import Scope
from andor_runtime.errors import Place

_MOST_LOOPS, _MOST_CHAINS = 8, 4  # Among the root's unrolled cells. With more, its graph is planned for each example.


class ArrayRewriter:
    """Each step gives a block that is nearer to having no arrays, and adds to `rules` what that calls."""

    def __init__(self, scope: Scope, place: Place) -> None:
        self.scope, self.place = scope, place
        self.rules: list[Rule] = []
        self._is_root = scope.rule == scope.setting.program.rules[0].name

    def step(self, arrays: Sequence[Variable], body: Sequence[Statement]) -> And:
        names = {array.name for array in arrays}
        parts = list(items(block(body, self.place)))
        for i, item in enumerate(parts):
            if opened := hoist(item, names, self.scope.setting.fresh):
                return block([*parts[:i], *opened.body, *parts[i + 1 :]], self.place, [*opened.variables, *arrays])
        reads = [mentioned(item) & names for item in parts]
        done: list[Statement] = []
        for members in clusters([{array.name} for array in arrays] + reads):
            joined = [arrays[i] for i in members if i < len(arrays)]
            joining = [parts[i - len(arrays)] for i in members if i >= len(arrays)]
            done.append(self._remove(joined, joining) if joined else joining[0])
        return block(done, self.place)

    def _remove(self, arrays: Sequence[Variable], parts: Sequence[Statement]) -> And:
        names = {array.name for array in arrays}

        def gaps(item: Statement) -> list[Expr]:
            """What keeps the item's cells from being at fixed distances."""
            read = [[unguarded(arg) for arg in cell.args] for cell in cells(item) if cell.name in names]
            pairs = [pair for indices in read[1:] for pair in zip(read[0], indices, strict=False)]
            return [subtract(a, b) for a, b in pairs if variables(a) and variables(b)]

        def is_by_hand(item: Statement) -> bool:
            read = {unguarded(cell) for cell in cells(item) if cell.name in names}
            return len(read) > 1 and not declared(item) & variables(*read)

        # Cells that are joined one by one, as a figure's parts are, need not lie along any axis.
        whole = partial(self._split, arrays, parts, every_axis=True)
        if any(map(is_by_hand, parts)) and (found := whole()):
            return found
        if found := self._sweep(arrays, parts) or self._split(arrays, parts, every_axis=False):
            return found
        unrolled = [done for item in parts for done in unroll(item, gaps)]
        if found := whole() or self._sweep(arrays, [self._folded(item) for item in unrolled]):
            return found
        return self._refuse(arrays, parts)

    def _refuse(self, arrays: Sequence[Variable], parts: Sequence[Statement]) -> NoReturn:
        culprit = max(parts, key=lambda item: len({unguarded(cell) for cell in cells(item)}))
        self.scope.setting.refuse_order(
            self.scope.rule,
            culprit.place,
            f"the cells of `{stem(arrays[0].name).split('.')[0]}` are joined in a way that is not a chain,"
            " and only the root rule may hold grids and edge lists",
            "move the array to the root, or join cells at fixed distances along one axis, such as `t - 1` and `t`",
        )

    def _sweep(self, arrays: Sequence[Variable], parts: Sequence[Statement]) -> And | None:
        chains = list(Chain.options(arrays, parts, self.scope, self.place))
        if not chains:
            return None
        chain = min(chains, key=lambda chain: sum(len(placed.fixed) for placed in chain.placed))
        copies = {unguarded(cell) for placed in chain.placed for cell in placed.fixed}
        by_data = sum(contains(cell, lambda node: isinstance(node, Read)) for cell in copies)
        if self._is_root and (by_data > 1 or len(copies) > _MOST_CHAINS):
            self._refuse(arrays, parts)
        if carried := chain.carry():
            return carried
        rule, call = chain.as_rule()
        self.rules.append(rule)
        return call

    def _folded(self, item: Statement) -> Statement:
        """Looks up the entries of constant lists whose indices have become constants."""

        def fold(node: Expr) -> Expr:
            constant = self.scope.setting.constants.get(node.name) if isinstance(node, Read) else None
            if constant is None or constant.values is None:
                return node
            at = 0
            for index, axis in zip(node.args, constant.axes, strict=True):
                match index, axis.start, axis.stop:
                    case Int(value=i), Int(value=start), Int(value=stop) if start <= i < stop:
                        at = at * (stop - start) + i - start
                    case _:
                        return node
            return constant.values[at]

        return rewrite(item, lambda expr: transform(expr, fold))

    def _split(self, arrays: Sequence[Variable], parts: Sequence[Statement], every_axis: bool) -> And | None:
        """Makes a variable of each index along the constant axes: all axes, or all but one."""
        split: dict[str, list[int]] = {}
        pieces: dict[tuple[str, tuple[int, ...]], Variable] = {}
        for array in arrays:
            turns = {k: found for k, axis in enumerate(array.axes) if (found := values(axis)) is not None}
            if not every_axis and len(turns) == len(array.axes):
                del turns[max(turns, key=lambda k: len(turns[k]))]
            if prod(map(len, turns.values())) > MOST_UNROLLED or not turns:
                continue
            split[array.name] = list(turns)
            rest = tuple(axis for k, axis in enumerate(array.axes) if k not in turns)
            for at in product(*turns.values()):
                name = "_".join([stem(array.name), *map(str, at)])
                origin = narrowed(array.origin, {k: Int(value=i) for k, i in zip(turns, at, strict=True)}, TRUE)
                pieces[array.name, at] = array.replace(name=self.scope.setting.fresh(name), axes=rest, origin=origin)
        spans = {array.name: array.range for array in arrays}

        def indices(item: Statement) -> list[Expr]:
            return [unguarded(cell.args[k]) for cell in cells(item) for k in split.get(cell.name, ())]

        def piece(node: Expr) -> Expr:
            if not (isinstance(node, Cell) and node.name in split):
                return node
            at = [unguarded(node.args[k]) for k in split[node.name]]
            found = pieces.get((node.name, tuple(index.value for index in at if isinstance(index, Int))))
            rest = tuple(arg for k, arg in enumerate(node.args) if k not in split[node.name])
            if found is None:  # Out of range: its guard fails wherever it is evaluated.
                return after(node.args, spans[node.name].start)
            return Cell(name=found.name, args=rest) if rest else Var(name=found.name)

        unrolled = [self._folded(done) for item in parts for done in unroll(item, indices)]
        if not split or not all(isinstance(index, Int) for item in unrolled for index in indices(item)):
            return None
        if self._is_root:
            joins = {frozenset(unguarded(cell) for cell in cells(item) if cell.name in split) for item in unrolled}
            links, is_strip = sum(len(join) - 1 for join in joins if join), any(p.axes for p in pieces.values())
            if links >= len(pieces) + (_MOST_LOOPS, 0)[is_strip] and (not is_strip or len(pieces) > _MOST_CHAINS):
                self._refuse(arrays, parts)
        kept = [array for array in arrays if array.name not in split]
        body = [rewrite(item, lambda expr: transform(expr, piece)) for item in unrolled]
        return block(body, self.place, [*pieces.values(), *kept])
