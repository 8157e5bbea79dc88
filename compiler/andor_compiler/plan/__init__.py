"""The planner: from the graph IR to tables, contractions and their order."""

from andor_compiler.graph.nodes import Program
from andor_compiler.plan.rules import RulePlanner
from andor_compiler.plan.schedule import reachable, schedule
from andor_compiler.plan.scope import Setting
from andor_compiler.plan.tables import Chart, Plan


def make_plan(program: Program) -> Plan:
    for cautious in (False, True):
        setting = Setting(program)
        planner = RulePlanner(setting, cautious)
        tables = reachable(planner.root())
        stages = schedule([table for table in tables if isinstance(table, Chart)], setting.facts)
        if stages is not None:
            weights, outputs = planner.leaves.weights, planner.leaves.outputs
            return Plan(setting, tables, stages, weights, outputs, planner.methods)
    return setting.refuse(
        program.rules[0].place,
        "the recursion ends, but no linear measure puts the entries of its tables in order",
        "say what makes each recursive call smaller in a `require` beside it",
    )
