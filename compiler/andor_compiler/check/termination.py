"""Checks that recursion makes progress."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from andor_compiler.check.limits import MOST_RECURSIVE_CALLS
from andor_compiler.check.ranges import known
from andor_compiler.check.site import Site
from andor_compiler.graph.algebra import unguarded
from andor_compiler.graph.nodes import Call, Rule
from andor_compiler.graph.polyhedra import Facts
from andor_compiler.graph.progress import Step, components, stuck_cycle
from andor_compiler.syntax.report import Report


@dataclass(frozen=True)
class CallSite:
    """A call, at a site that knows its arguments to be in range."""

    caller: str
    call: Call
    site: Site

    def step(self) -> Step:
        args = tuple(map(unguarded, self.call.args))
        self.site.unit.budget.begin(self.call.place)
        return Step(self.caller, self.call.rule, args, known(self.site, args, self.call.place, self.site.required()))


def _report_cycle(report: Report, cycle: Sequence[CallSite]) -> None:
    """Blames the call that comes last in the text, and names the cycle that it closes."""
    last = max(range(len(cycle)), key=lambda position: cycle[position].call.place.line)
    names = [site.caller for site in (*cycle[last + 1 :], *cycle[: last + 1])]
    report.add(
        cycle[last].call.place,
        f"the recursion {' -> '.join([*names, names[0]])} may never end",
        "some linear function of the parameters, such as `k - i`, must fall on every way round",
    )


def check_termination(report: Report, rules: Iterable[Rule], calls: Sequence[CallSite]) -> None:
    parameters = {rule.name: [parameter.name for parameter in rule.parameters] for rule in rules}
    # Facts cost a good deal to gather, and only calls that stay within a component need them.
    groups = components(parameters, [Step(site.caller, site.call.rule, (), Facts()) for site in calls])
    group_of = {name: number for number, group in enumerate(groups) for name in group}
    recursive: dict[int, list[CallSite]] = {}
    for site in calls:
        if group_of[site.caller] == group_of[site.call.rule]:
            recursive.setdefault(group_of[site.caller], []).append(site)
    for number, sites in recursive.items():
        if len(sites) > MOST_RECURSIVE_CALLS:
            message = f"this recursion has more than {MOST_RECURSIVE_CALLS} calls"
            report.add(sites[0].call.place, message, "let one rule with a parameter stand for several")
        elif cycle := stuck_cycle({name: parameters[name] for name in groups[number]}, [s.step() for s in sites]):
            _report_cycle(report, [sites[position] for position in cycle])
