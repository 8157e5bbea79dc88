"""The kernel that lists the factors of one example's field."""

from andor_compiler.graph.algebra import conjoin, substitute
from andor_compiler.graph.expressions import Int
from andor_compiler.loops.builder import Builder
from andor_compiler.loops.ir import FRAME, Assign, Do, Local, Quote, Statement, Value, When, call, rewrite_load
from andor_compiler.loops.nests import Space
from andor_compiler.plan.tables import Family, Field

_NONE = Int(value=-1)


class GraphListing(Builder):
    def build(self, field: Field) -> list[Statement]:
        return [Quote(field.rule), *(s for k, family in enumerate(field.families) for s in self._family(k, family))]

    def _family(self, number: int, family: Family) -> list[Statement]:
        """For each instance: the family's number; the place of its entry when each cell has its first value, and of
        its gain; each cell's position in its array, or -1 if the array has no such cell; and its turns."""
        firsts = {member.values.name: member.values.start for member in family.members}
        loads = [self.storage.load(a.rewrite(lambda e: substitute(e, firsts)), "values") for a in family.accesses]
        space = Space.of(family.counters, family.conditions, loads, self.setting.facts, self.storage)
        if space is None:
            return []
        loads = [rewrite_load(load, space.rewrite) for load in loads]
        words: list[Value] = [Int(value=number), *(call("slot", load.buffer, *load.indices) for load in loads)]
        body: list[Statement] = [Do(call("tell", FRAME, word)) for word in words]
        for member in family.members:
            position, exists = space.rewrite(member.position), space.rewrite(conjoin(member.exists))
            inside, node = Space.of([], [exists], [position], space.inside, self.storage), Local("node'local")
            if inside is None or inside.system or inside.tests:
                body += [Assign(node, _NONE), *(inside.around([Assign(node, position)]) if inside else [])]
            body.append(Do(call("tell", FRAME, node if isinstance(body[-1], Assign | When) else position)))
        return space.around(body + [Do(call("tell", FRAME, space.rewrite(axis.var))) for axis in family.turns])
