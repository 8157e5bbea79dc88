"""Prints the signature: all that the runtime must know of a grammar, as data."""

from collections.abc import Iterable, Mapping, Sequence

from andor_compiler.emit.expressions import Text
from andor_compiler.emit.functions import FunctionPrinter
from andor_compiler.emit.literals import lines, listed, made, mapped
from andor_compiler.emit.trees import TreePrinter
from andor_compiler.graph.affine import Affine
from andor_compiler.graph.algebra import subtract
from andor_compiler.graph.expressions import Expr, Read, Size, Var, walk
from andor_compiler.graph.nodes import Cost, Range, descend
from andor_compiler.loops.ir import Array
from andor_compiler.loops.pruned import Joins
from andor_compiler.loops.sparse import rule_tables, weights_of
from andor_compiler.loops.storage import Storage
from andor_compiler.plan.cost import rule_costs
from andor_compiler.plan.origins import written
from andor_compiler.plan.repeats import repeated_outputs
from andor_compiler.plan.scope import Axis
from andor_compiler.plan.tables import Access, Field, Linear, Plan, Term, Weights
from andor_runtime.errors import Diagnostic
from andor_runtime.signature import INTERFACE


def _binds(axes: Sequence[Range]) -> list[tuple[int, str, int, int]]:
    """(axis, size, a, b) for each axis whose extent is a · size + b."""
    extents = [Affine.of(subtract(axis.stop, axis.start)) for axis in axes]
    simple = [(k, *form.terms[0], form.constant) for k, form in enumerate(extents) if len(form.terms) == 1]
    return [(k, atom.name, a, b) for k, atom, a, b in simple if isinstance(atom, Size)]


def _products(plan: Plan) -> dict[str, tuple[int, str]]:
    """For weights that are summed against a real input's rows, along which axis, and that input."""
    reals, found = {it.name for it in plan.setting.program.inputs if it.type == "real"}, {}
    for term in (term for table in plan.tables if isinstance(table, Linear) for term in table.terms):
        match term:
            case Term(Read(name=name, args=(*_, Var() as along)), Access(Weights() as weight, indices)):
                if name in reals and along in indices and along in (binder.var for binder in term.binders):
                    found[weight.name] = indices.index(along), name
    return found


def _fault(it: Diagnostic) -> str:
    return f"{it.message}, at {it.place}" + f"; {it.suggestion}" * bool(it.suggestion)


class SignaturePrinter(TreePrinter):
    def _box(self, axes: Sequence[Axis | Range]) -> Text:
        sides = ", ".join(f"({self.number(a.start).code}, {self.number(a.stop).code})" for a in axes)
        return Text(f"lambda size: [{sides}]")

    def _extent(self, extent: Expr) -> Text:
        return Text(f"lambda size: {self.number(extent).code}")

    def _operations(self, nests: Sequence[Sequence[Expr]]) -> Text:
        return Text(f"lambda size: [{', '.join(map(self._list, nests))}]")

    def _list(self, values: Iterable[Expr]) -> str:
        return f"[{', '.join(self.number(value).code for value in values)}]"

    def _field(self, field: Field, storage: Storage) -> str:
        def number(access: Access | None) -> int | None:
            return storage.buffer(access.table, "values").array.number if access else None

        nodes, families = [], []
        for array in field.nodes:
            own = array.variable
            nodes.append(
                made("Nodes", own.name, self._box([own.range, *own.axes]), array.counters, self.origin(own.origin))
            )
        for it in field.families:
            forms = list(map(Affine.of, storage.load(it.table, "values").indices))
            members = [(member.array, [form[member.values.var] for form in forms]) for member in it.members]
            options = {
                "gain": number(it.gain),
                "learns_gain": it.learns_gain,
                "symmetric": it.symmetric,
                "fault": it.fault,
            }
            families.append(
                made(
                    "Family",
                    number(it.table),
                    members,
                    [axis.name for axis in it.turns],
                    **(options if it.gain else {}),
                )
            )
        read = {
            node.name for it in field.families for e in it.expressions for node in walk(e) if isinstance(node, Read)
        }
        inputs = [data.name for data in storage.setting.program.inputs if data.name in read]
        return "\n".join(lines("spec.Field(", [listed(nodes), listed(families), repr(inputs)], ")"))

    def _pruned(self, joins: Joins) -> str:
        def names(axes: Sequence[Axis]) -> list[str]:
            return [written(axis.name) for axis in axes]

        charts = listed(
            made("Listed", it.whole.number, it.chart.rule, names(it.apart), names(it.rivals), bool(it.chart.states))
            for it in joins.lists.values()
        )
        root, walked = joins.lists[joins.storage.plan.tables[-1]].whole.number, self.walked(joins.storage, joins.lists)
        return "\n".join(lines("spec.Pruned(", [charts, walked, repr(root)], ")"))

    def signature(
        self, storage: Storage, functions: FunctionPrinter, kernels: Mapping[str, Sequence[str]], joins: Joins | None
    ) -> list[str]:
        plan, setting, program = storage.plan, storage.setting, storage.setting.program
        texts = {file: Text(f'"".join({listed(text.splitlines(True))})') for file, text in program.sources.items()}
        repeated, meets = repeated_outputs(program), _products(plan)

        def only(array: Array) -> dict[str, str]:
            plans = functions.plans.get(array, {"pruned" if array.role == "listed" else "exact"})
            return {"only": min(plans)} if len(plans) == 1 and array.role in ("table", "block", "listed") else {}

        fields = {
            "interface": repr(INTERFACE),
            "sources": mapped(texts),
            "imports": repr(program.imports),
            "overrides": repr(program.overrides),
            "sizes": listed(made("Size", **size.model_dump(exclude_none=True)) for size in setting.sizes.values()),
            "domains": listed(
                made("Domain", d.name, None, self._box(d.fields), [f.domain for f in d.fields])
                if d.fields
                else made("Domain", d.name, d.members)
                for d in program.domains
            ),
            "constants": listed(
                made(
                    "Data", c.name, c.type, storage.data[c.name].number, len(c.axes), _binds(c.axes),
                    values=c.values and Text(self._list(c.values)),
                )
                for c in program.constants
            ),
            "inputs": listed(
                made("Data", i.name, i.type, storage.data[i.name].number, len(i.axes), _binds(i.axes), i.loss_only)
                for i in program.inputs
            ),
            "outputs": listed(
                made(
                    "Output", o.name, storage.buffer(plan.outputs[o.name], "terms").array.number, len(o.axes),
                    [span.domain for span in (*o.axes, *o.fields)], record=o.record, is_set=not o.variables,
                    place=(o.place.file, o.place.line, o.place.column, o.place.length),
                    **({"may_repeat": True} if o.name in repeated else {}),
                )
                for o in program.outputs
            ),
            "weights": listed(
                made(
                    "Weight", w.name, storage.buffer(plan.weights[w.name], "weights").array.number,
                    storage.orders[plan.weights[w.name]], [axis.domain for axis in w.axes], _binds(w.axes),
                    meets.get(w.name), **w.model_dump(exclude={"name", "axes"}, exclude_defaults=True),
                )
                for w in program.weights
            ),
            "arrays": listed(
                made("Array", a.name, a.role, self._box(a.axes), shared=a.shared, padded=a.padded, **only(a))
                for a in storage.arrays
            ),
            "widths": mapped({name: it.extent and self._extent(it.extent) for name, it in functions.widths.items()}),
            "sums": repr({name: it.sums for name, it in functions.widths.items() if it.sums > 1}),
            "known": repr(functions.known),
            "faults": listed(map(_fault, setting.faults)),
            "rules": listed(
                made("Rule", cost.name, cost.method, cost.width, cost.order, self._operations(cost.nests), cost.charts)
                for cost in rule_costs(plan)
            ),
            "walked": self.walked(storage),
            "root": repr(storage.buffer(plan.tables[-1], "values").array.number),
            "rule_tables": repr([weights_of(table) for table in rule_tables(storage)]),
            "has_cost": repr(any(isinstance(s, Cost) for rule in program.rules for s in descend(rule.body))),
            "has_loss": repr(any(output.loss for output in program.outputs)),
            "kernels": mapped({name: Text(f"[{', '.join(parts)}]") for name, parts in kernels.items()}),
        }  # fmt: skip
        if plan.field:
            fields["field"] = self._field(plan.field, storage)
        if joins:
            fields["pruned"] = self._pruned(joins)
        self.used.add("inf")
        return lines("SIGNATURE = spec.Signature(", (f"{name}={text}" for name, text in fields.items()), ")")
