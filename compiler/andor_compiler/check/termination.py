"""Checks that recursion makes progress."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from andor_compiler.check.ranges import known
from andor_compiler.check.site import Site
from andor_compiler.graph.algebra import unguarded
from andor_compiler.graph.nodes import Call, Rule
from andor_compiler.graph.progress import Step, stuck_cycle


@dataclass(frozen=True)
class CallSite:
    """A call, at a site that knows its arguments to be in range."""

    caller: str
    call: Call
    site: Site

    def step(self) -> Step:
        args = tuple(map(unguarded, self.call.args))
        self.site.unit.budget.begin(self.call.place)
        return Step(
            self.caller, self.call.rule, args, known(self.site, args, self.call.place, self.site.required())
        )


def check_termination(rules: Iterable[Rule], calls: Sequence[CallSite]) -> None:
    parameters = {rule.name: [parameter.name for parameter in rule.parameters] for rule in rules}
    steps = [(call, call.step()) for call in calls]
    while cycle := [steps[index][0] for index in stuck_cycle(parameters, [step for _, step in steps])]:
        names = [call.caller for call in cycle]
        cycle[-1].site.unit.report.add(
            cycle[-1].call.place,
            f"the recursion {' -> '.join([*names, cycle[-1].call.rule])} may never end",
            "some linear function of the parameters, such as `k - i`, must fall on every way round",
        )
        steps = [(call, step) for call, step in steps if call.caller not in names]
