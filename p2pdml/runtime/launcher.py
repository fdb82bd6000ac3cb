"""`launch`: starts a process for each node and watches them. No model passes through here."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from p2pdml.errors import Error, InputError
from p2pdml.names import NodeId, is_coordinator, node_name
from p2pdml.network.authority import Authority, certificate_pem, key_pem, new_key
from p2pdml.runtime.placement import EXITED, Placement, WorkFolder
from p2pdml.runtime.plan import Plan, check_real_run, make_plan, prepare_data
from p2pdml.runtime.processes import Processes, describe_exit, thread_limits
from p2pdml.runtime.report import NodeReport, Watcher, largest_part, summarise
from p2pdml.runtime.result import Result
from p2pdml.runtime.sessions import overall_report, read_sessions
from p2pdml.runtime.temporary import create_work_directory
from p2pdml.topology.graphs import adjacency

WORKER = (sys.executable, "-P", "-m", "p2pdml.runtime.worker")
_CERTIFICATE_DAYS = 3650
_POLL_S, _PROGRESS_GAP_S = 0.025, 0.25


def launch(program: Sequence[str] = (), **options: Any) -> Result:
    """Run local node processes: built-in learners, or copies of a `program` that calls `join`.

    Takes the command's options, with underscores for hyphens.
    """
    return run_processes(make_plan(options), program)


def run_processes(
    plan: Plan,
    program: Sequence[str] = (),
    watcher: Watcher | None = None,
    *,
    keep_stdout: bool = False,
) -> Result:
    """With `keep_stdout`, what the programs print goes to stderr instead."""
    began_s, options = time.monotonic(), plan.options
    check_real_run(options, has_program=bool(program))
    with create_work_directory() as work_directory, Processes(work_directory) as processes:
        work = WorkFolder(work_directory)
        for note in () if program else prepare_data(options, work.path):
            if watcher:
                watcher.note(note)
        for placement in place_nodes(plan, work.path, has_program=bool(program)):
            command = program if program and not is_coordinator(placement.node) else WORKER
            variables = {**thread_limits(options.nodes), **placement.environment()}
            processes.start(placement.node, command, variables, 2 if keep_stdout else None)
        reports = _Vigil(plan, work, processes, watcher).keep()
        survivors = largest_part(reports)
        model = work.read(survivors[0].node, 0, "model") if survivors else None
    return Result(plan, summarise(reports, time.monotonic() - began_s), reports, model)


def place_nodes(plan: Plan, work: Path, *, has_program: bool) -> list[Placement]:
    """A placement on loopback for each node, under an authority that is thrown away."""
    authority, graph, placements = Authority.create(_CERTIFICATE_DAYS), adjacency(plan.graph), []
    for node in graph:
        key = new_key()
        certificate = authority.certify(node_name(node), key.public_key(), _CERTIFICATE_DAYS)
        placement = Placement(
            node,
            dict(graph),
            plan.options.changed(),
            certificate_pem(authority.certificate),
            certificate_pem(certificate),
            key_pem(key),
            str(work),
            has_program=has_program,
        )
        placements.append(placement)
    return placements


class _Vigil:
    """Watches the processes until they have all ended, or until the run cannot start."""

    def __init__(
        self,
        plan: Plan,
        work: WorkFolder,
        processes: Processes,
        watcher: Watcher | None,
    ) -> None:
        self._nodes = list(adjacency(plan.graph))
        self._work = work
        self._processes = processes
        self._watcher = watcher
        self._silence_s = plan.options.silence_s
        self._statuses: dict[NodeId, int] = {}
        self._final: dict[NodeId, list[NodeReport]] = {}

    def keep(self) -> list[NodeReport]:
        shown_at_s = 0.0
        while self._is_anyone_working():
            time.sleep(_POLL_S)
            for node, status in self._processes.collect().items():
                self._statuses[node], self._final[node] = status, read_sessions(self._work, node)
                self._work.mark(node, 0, EXITED)
                self._tell_of_exit(node, status)
            if time.monotonic() > shown_at_s + _PROGRESS_GAP_S:
                shown_at_s = time.monotonic()
                self._refuse_hopeless_start()
                if self._watcher:
                    self._watcher.progress([self._report(node) for node in self._nodes])
        self._refuse_hopeless_start()
        self._let_coordinators_finish()
        reports = [self._report(node) for node in self._nodes]
        if not any(report.has_started for report in reports):
            raise Error("the program ended without calling p2pdml.join, so nothing was learned")
        return reports

    def _is_anyone_working(self) -> bool:
        """A frozen node that the others have finished without is not waited for."""
        given_up = {
            node for sessions in self._final.values() if sessions for node in sessions[-1].lost
        }
        working = {node for node in self._processes.running if not is_coordinator(node)}
        return any(node not in given_up or not self._is_silent(node) for node in working)

    def _is_silent(self, node: NodeId) -> bool:
        sessions = read_sessions(self._work, node)
        if not sessions or sessions[-1].has_finished:
            return False
        report = self._work.file(node, len(sessions) - 1, "report")
        return time.time() - report.stat().st_mtime > self._silence_s

    def _let_coordinators_finish(self) -> None:
        deadline_s = time.monotonic() + self._silence_s
        finishers = [s[-1] for s in self._final.values() if s and s[-1].has_finished]
        for node in filter(is_coordinator, list(self._processes.running)):
            is_awaited = any(node not in report.lost for report in finishers)
            while (
                is_awaited and not self._report(node).has_finished and time.monotonic() < deadline_s
            ):
                time.sleep(_POLL_S)

    def _report(self, node: NodeId) -> NodeReport:
        report = overall_report(node, self._final.get(node) or read_sessions(self._work, node))
        if self._statuses.get(node):
            report.has_finished = False
        return report

    def _tell_of_exit(self, node: NodeId, status: int) -> None:
        if status and self._watcher and self._started_sessions(node):
            self._watcher.note(f"{node_name(node)} {self._cause(node)}")

    def _cause(self, node: NodeId) -> str:
        status, sessions = self._statuses[node], self._final[node]
        if sessions and sessions[-1].failure:
            return f"failed: {sessions[-1].failure}"
        return describe_exit(status)

    def _started_sessions(self, node: NodeId) -> int:
        return sum(report.has_started for report in self._final[node])

    def _refuse_hopeless_start(self) -> None:
        """The first sync waits for the whole roster, so nobody should wait for the dead."""
        learners = [node for node in self._nodes if not is_coordinator(node)]
        for node, sessions in self._final.items():
            if sessions and sessions[-1].is_bad_input and not sessions[-1].has_started:
                raise InputError(sessions[-1].failure)
            session = self._started_sessions(node)
            joined = [n for n in learners if self._work.file(n, session, "port").exists()]
            if any(r.has_started for n in joined for r in read_sessions(self._work, n)[session:]):
                continue
            if joined or (self._statuses[node] and not session):
                raise Error(f"the run could not start: {node_name(node)} {self._cause(node)}")
