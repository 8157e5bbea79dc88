"""Cuts each table down to the slices that some reader can reach."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby

from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import apply, substitute, within
from andor_compiler.graph.expressions import Expr, Int, Read, Var, variables
from andor_compiler.graph.polyhedra import Facts, as_condition, connected, eliminate
from andor_compiler.plan.axes import bounds
from andor_compiler.plan.scope import Axis, Scope, Setting, is_fixed
from andor_compiler.plan.tables import Access, Chart, Linear, Table

_MOST_READERS, _MOST_VALUES = 64, 4096
type Use = tuple[
    Table, Access, Sequence[Axis], Sequence[Expr]
]  # A reader, what it reads, for which variables, and when.


def _uses(table: Table) -> Iterator[Use]:
    if isinstance(table, Chart):
        return ((table, o, clause.variables, clause.conditions) for clause in table.clauses for o in clause.operands)
    if isinstance(table, Linear):
        return ((table, term.operand, term.binders, term.conditions) for term in table.terms if term.operand)
    return iter(())


def _among(axis: Axis, values: Iterable[int]) -> Expr:
    runs = [[value for _, value in run] for _, run in groupby(enumerate(sorted(values)), lambda it: it[1] - it[0])]
    return apply("or", *(within(axis.var, Int(value=run[0]), Int(value=run[-1] + 1)) for run in runs))


class _Reach:
    """Bounds that all readers keep to become a table's box and domain. `_values` has, for a short axis with gaps
    between the slices that are read, the indices of those."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._values: dict[tuple[Table, str], set[int]] = {}

    def _read_by(self, use: Use) -> list[Affine]:
        """Inequalities on the axes that hold wherever this reader reads."""
        reader, access, summed, conditions = use
        own = [axis.var for axis in access.table.axes]
        # An index that is a plain variable takes its axis's name, so that `y < rows[level]` is passed on whole.
        names: dict[str, Expr] = {axis.name: Var(name=f"{axis.name}'reader") for axis in (*reader.axes, *summed)}
        names |= {index.name: it for it, index in zip(own, access.indices, strict=True) if isinstance(index, Var)}
        known = [substitute(c, names) for c in (*reader.conditions, *(a.holds(a.var) for a in summed), *conditions)]
        known += [apply("==", it, substitute(index, names)) for it, index in zip(own, access.indices, strict=True)]
        wanted = variables(*own)

        def is_foreign(atom: Expr) -> bool:
            return not is_fixed(atom) and not (isinstance(atom, Var | Read) and variables(atom) <= wanted)

        system = eliminate(connected(Facts().assume(*known).system, own), is_foreign)
        return [form for form in system if any(form[it] for it in own)]

    def _is_whole(self, use: Use) -> bool:
        """Whether it is plain at a glance that the reader may read any entry."""
        reader, access, summed, conditions = use
        boxes = {axis.var: (axis.start, axis.stop) for axis in (*reader.axes, *summed)}
        pairs = zip(access.table.axes, access.indices, strict=True)
        is_plain = len({*access.indices}) == len(access.indices) and all(
            isinstance(index, Var) and boxes.get(index) == (axis.start, axis.stop) for axis, index in pairs
        )
        return is_plain and variables(*access.indices).isdisjoint(variables(*reader.domain, *conditions))

    def _indices(self, use: Use, k: int, system: Sequence[Affine]) -> set[int] | None:
        """The values that one index may take, if they are few."""
        reader, access, *_ = use
        index, axis = access.indices[k], access.table.axes[k]
        if isinstance(index, Var) and (reader, index.name) in self._values:
            return self._values[reader, index.name]
        constant = self._setting.constants.get(index.name) if isinstance(index, Read) else None
        if constant and constant.values and all(isinstance(value, Int) for value in constant.values):
            return {value.value for value in constant.values if isinstance(value, Int)}
        starts, stops = ([side.value for side in s if isinstance(side, Int)] for s in bounds(system, axis.var))
        is_few = starts and stops and min(stops) - max(starts) <= _MOST_VALUES
        return set(range(max(starts), min(stops))) if is_few else None

    def narrow(self, table: Table, uses: Sequence[Use]) -> None:
        if not table.axes or len(uses) > _MOST_READERS or any(map(self._is_whole, uses)):
            return
        setting, systems = self._setting, list(map(self._read_by, uses))
        known = setting.facts.assume(*table.conditions)
        readers = [known.adding(system) for system in systems]
        candidates = dict.fromkeys(form for system in systems for form in system)
        allowed = (form for form in candidates if not table.shared or setting.is_shared(*form.atoms))
        common = known.essential([form for form in allowed if all(facts.entails(form) for facts in readers)])
        sides = [f for f in common if len(f.variables) == 1 and all(is_fixed(a) or isinstance(a, Var) for a in f.atoms)]
        scope = Scope(setting, table.rule, setting.facts)
        # A row of labels is quicker computed whole than tested, so only tables over an example's positions get tests.
        positions = {axis.name for axis in table.axes if not setting.is_shared(axis.start, axis.stop)}
        domain = [as_condition(form) for form in common if form not in sides and form.variables & positions]
        axes = []
        for k, axis in enumerate(table.axes):
            starts, stops = bounds(sides, axis.var)
            if axis.name not in positions:  # Its length is compiled in, and so must stay the same for all examples.
                starts, stops = ([side for side in own if setting.is_shared(side)] for own in (starts, stops))
            each = [self._indices(use, k, system) for use, system in zip(uses, systems, strict=True)]
            if None not in each and (values := reduce(set.union, filter(None, each), set[int]())):
                starts, stops = [*starts, Int(value=min(values))], [*stops, Int(value=max(values) + 1)]
                if positions and len(values) <= max(values) - min(values):
                    self._values[table, axis.name] = values
                    domain.append(_among(axis, values))
            start, stop = scope.extreme("max", [axis.start, *starts]), scope.extreme("min", [axis.stop, *stops])
            axes.append(replace(axis, start=start, stop=stop))
        table.axes, table.domain = tuple(axes), (*table.domain, *domain)


def narrow(tables: Sequence[Table], setting: Setting) -> None:
    """`tables` has each after those that it reads. A recursion's entry, and what a field reads, stay whole."""
    uses: dict[Table, list[Use]] = {table: [] for table in tables}
    whole, reach = set[Table](), _Reach(setting)
    for table in tables:
        for use in _uses(table):
            uses[use[1].table].append(use)
        if not isinstance(table, Chart | Linear):
            whole |= {table, *(access.table for access in table.reads())}
    done: set[Table] = set()
    for table in reversed(tables[:-1]):
        if table not in whole and all(use[0] in done or use[0] is tables[-1] for use in uses[table]):
            reach.narrow(table, uses[table])
        done.add(table)
