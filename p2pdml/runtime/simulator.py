"""`simulate`: a run with built-in learners, in one process and repeatable from its seed."""

import dataclasses
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from p2pdml.data.shares import open_share
from p2pdml.names import NodeId, is_coordinator
from p2pdml.packing import pack
from p2pdml.runtime import faults
from p2pdml.runtime.job import Job
from p2pdml.runtime.member import Member, Steps
from p2pdml.runtime.plan import Plan, make_plan, prepare_data
from p2pdml.runtime.report import TIMELINE_POINTS, Watcher, largest_part, summarise
from p2pdml.runtime.result import Result
from p2pdml.runtime.simulation import Simulation

_PROGRESS_GAP_S = 0.25


def simulate(**options: Any) -> Result:
    """Simulate a run. Takes the command's options, with underscores for hyphens.

    >>> result = simulate(nodes=3, topology="star", protocol="periodic", rounds=10)
    >>> result.summary["examples"], result.summary["messages"]["model"]
    (30, 60)
    """
    return run_simulation(make_plan(options))


def run_simulation(plan: Plan, watcher: Watcher | None = None) -> Result:
    began_s = time.monotonic()
    if plan.options.timed and plan.options.network is None:
        plan = Plan(dataclasses.replace(plan.options, network="lan"), plan.graph)
    options, jobs = plan.options, dict[NodeId, Job]()
    with tempfile.TemporaryDirectory(prefix="p2pdml-") as scratch:
        for note in prepare_data(options, Path(scratch)):
            if watcher:
                watcher.note(note)

        def program(member: Member) -> Steps[None]:
            node = member.node.id
            share = None if is_coordinator(node) else open_share(options, Path(scratch), node)
            jobs[node] = Job(member, share, is_local=True)
            return jobs[node].run()

        simulation = Simulation(plan, program)
        for fault in options.fault_list():
            faults.schedule(simulation, fault)
        steps = open_share(options, Path(scratch), 0).steps or 0
        simulation.run(_observer(simulation, watcher), max(1, steps // TIMELINE_POINTS))
        reports = [process.member.report() for process in simulation.processes.values()]
        scores: dict[str | None, dict[str, float]] = {}
        for report in (survivors := largest_part(reports)):
            if report.model_digest not in scores:
                scores[report.model_digest] = jobs[report.node].test()
            report.test = scores[report.model_digest]
    model = pack(jobs[survivors[0].node].saved_model()) if survivors else None
    if not options.timed:
        # Lockstep rounds have no length.
        for report in reports:
            report.training_s, report.waits_s = 0.0, []
    return Result(plan, summarise(reports, time.monotonic() - began_s), reports, model)


def _observer(simulation: Simulation, watcher: Watcher | None) -> Callable[[], None]:
    shown_at_s = 0.0

    def observe() -> None:
        nonlocal shown_at_s
        for process in simulation.processes.values():
            if process.is_running:
                process.member.sample(simulation.time)
        if watcher and time.monotonic() > shown_at_s + _PROGRESS_GAP_S * (
            1 + len(simulation.processes) / 128
        ):
            watcher.progress([each.member.report() for each in simulation.processes.values()])
            shown_at_s = time.monotonic()

    return observe
