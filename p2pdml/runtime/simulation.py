"""A whole network in one process: the real protocol over in-memory links, on a virtual clock.

In lockstep, as in the thesis, every learner takes a step and then all messages are delivered. In
timed mode each step and message takes its time, so syncs and training overlap as on real hosts.
"""

import bisect
import logging
import math
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from p2pdml.errors import Error, InputError
from p2pdml.names import NodeId, in_roster_order, node_name
from p2pdml.network.clock import VirtualClock
from p2pdml.network.memory import Endpoint, Latency, MemoryNetwork
from p2pdml.protocol.node import Node
from p2pdml.protocol.view import Roster
from p2pdml.runtime import terms
from p2pdml.runtime.checkpoint import Checkpoint
from p2pdml.runtime.member import Member, Pause, Steps
from p2pdml.runtime.out_of_memory import describe_out_of_memory, is_out_of_memory
from p2pdml.runtime.plan import Plan
from p2pdml.topology.graphs import adjacency

log = logging.getLogger(__name__)

DEFAULT_LATENCY_MS = DEFAULT_STEP_MS = 1.0
# Looking a member up on its enum is slow, and these are needed for every step of every node.
_WAIT, _WORK, _STEPPED = Pause.WAIT, Pause.WORK, Pause.STEPPED


@dataclass(eq=False)
class Process:
    """One life of a simulated node."""

    endpoint: Endpoint
    member: Member
    steps: Steps[None]
    step_s: float
    is_running: bool = True
    is_waiting: bool = False


class Simulation:
    """Runs `program(member)` on every node of the plan."""

    def __init__(
        self,
        plan: Plan,
        program: Callable[[Member], Steps[None]],
        latency_s: Latency | None = None,
    ) -> None:
        options = plan.options
        if not options.timed:
            # Lockstep rounds have no length, so a wait would only cut a scheduled fault short.
            options = replace(options, rejoin_timeout=0.0)
        self.options = options
        self.roster = Roster(adjacency(plan.graph))
        self.clock = VirtualClock()
        self.network = MemoryNetwork(self.clock, latency_s or _latencies(plan), options.silence_s)
        self.processes: dict[NodeId, Process] = {}
        self.round = 0
        self.round_s = (options.step_ms or DEFAULT_STEP_MS) / 1000
        self._graph = plan.graph
        self._program = program
        self._agenda: list[tuple[float, Callable[[], object]]] = []
        self._running = 0
        for node in in_roster_order(self.roster.graph):
            self.start(node)

    @property
    def time(self) -> float:
        """Seconds in timed mode, otherwise rounds."""
        return self.clock.now_s if self.options.timed else self.round

    def before_round(self, number: float, action: Callable[[], object]) -> None:
        """In timed mode, rounds are the steps of an unhindered node."""
        bisect.insort(self._agenda, (number, action), key=lambda item: item[0])
        if self.options.timed:
            self.clock.call_at(number * self.round_s, lambda: self._agenda.pop(0)[1]())

    def start(self, node: NodeId, checkpoint: Checkpoint | None = None) -> None:
        options, traits = self.options, self._graph.nodes[node]
        megabits = traits.get("bandwidth_mbit", options.bandwidth_mbit) if options.timed else None
        endpoint = self.network.add_host(node, megabits and megabits * 125_000)
        endpoint.listener = protocol = Node(
            node,
            self.roster,
            options,
            endpoint,
            endpoint,
            merge=terms.merge,
            notify=lambda: self._wake(process),
        )
        member = Member(
            protocol, options, endpoint.ledger, endpoint.post, endpoint.time, checkpoint
        )
        step_s = self.round_s / traits.get("speed", 1.0)
        process = self.processes[node] = Process(endpoint, member, self._program(member), step_s)
        self._running += 1
        member.start()
        if options.timed:
            endpoint.post(partial(self._resume, process))

    def crash(self, node: NodeId) -> None:
        self._end(self.processes[node], crash=True)

    def run(self, watch: Callable[[], object] = lambda: None, every_rounds: int = 1) -> None:
        """Run until every node has ended, calling `watch` now and then."""
        run = self._run_timed if self.options.timed else self._run_lockstep
        run(watch, every_rounds)
        stuck = [node_name(node) for node, each in self.processes.items() if each.is_running]
        frozen = [each for each in self.processes.values() if each.endpoint.is_stalled]
        if len(stuck) > len(frozen):
            raise Error(f"the simulation is stuck, with {', '.join(stuck)} waiting for ever")

    def _is_on(self) -> bool:
        """A network whose nodes have all crashed may yet be restarted."""
        if self._running:
            return True
        members = (process.member for process in self.processes.values())
        return bool(self._agenda) and not any(member.counts.has_finished for member in members)

    def _run_timed(self, watch: Callable[[], object], every_rounds: int) -> None:
        clock = self.clock
        while self._is_on() and clock.next_event_s < math.inf:
            # Syncs can make a run far longer than its steps alone.
            clock.run(clock.next_event_s + max(every_rounds * self.round_s, clock.now_s / 400))
            watch()

    def _run_lockstep(self, watch: Callable[[], object], every_rounds: int) -> None:
        clock, agenda = self.clock, self._agenda
        # Timeouts pass between two rounds; only the long wait for a roster does not.
        horizon_s = min(2 * self.options.silence_s, self.options.start_timeout / 2)
        while self._is_on():
            while agenda and agenda[0][0] <= self.round + 1:
                agenda.pop(0)[1]()
            while clock.next_event_s <= clock.now_s + horizon_s:
                clock.run(clock.next_event_s)
            has_moved = has_stepped = False
            for process in self.processes.values():
                if process.is_running and not (process.is_waiting or process.endpoint.is_stalled):
                    has_moved = True
                    while (pause := self._next(process)) is _WORK:
                        pass
                    if pause is _STEPPED:
                        has_stepped = True
            if has_stepped:
                self.round += 1
                if not self.round % every_rounds:
                    watch()
            elif has_moved:
                continue
            elif agenda:
                self.round = math.ceil(agenda[0][0]) - 1
            elif clock.next_event_s < math.inf:
                clock.run(clock.next_event_s)
            else:
                return

    def _resume(self, process: Process) -> None:
        pause: Pause | None = Pause.STEPPED
        while pause is Pause.STEPPED and process.is_running:
            pause = self._next(process)
        if pause is Pause.WORK:
            process.endpoint.call_later(process.step_s, partial(self._resume, process))

    def _wake(self, process: Process) -> None:
        if process.is_waiting:
            process.is_waiting = False
            if self.options.timed:
                process.endpoint.post(partial(self._resume, process))

    def _next(self, process: Process) -> Pause | None:
        try:
            pause = next(process.steps)
        except StopIteration:
            self._end(process, crash=False)
        except InputError:
            raise
        except Exception as error:
            if is_out_of_memory(error):
                # All nodes share this process's memory, so no result would be repeatable.
                raise Error(describe_out_of_memory(error)) from error
            # As a real process would: it dies, and the others go on.
            cause = str(error) if isinstance(error, Error) else traceback.format_exc().rstrip()
            process.member.counts.failure = cause
            log.error("%s failed: %s", node_name(process.endpoint.node), cause)
            self._end(process, crash=True)
        else:
            process.is_waiting = pause is _WAIT
            return pause
        return None

    def _end(self, process: Process, *, crash: bool) -> None:
        if process.is_running:
            process.is_running = False
            self._running -= 1
            process.member.sample(self.time, is_last=True)
            process.member.node.stop()
            self.network.stop_host(process.endpoint.node, crash=crash)


def _latencies(plan: Plan) -> Latency:
    given = plan.options.latency_ms
    usual_s = (DEFAULT_LATENCY_MS if given is None else given) / 1000
    special_s = {}
    for a, b, traits in plan.graph.edges(data=True):
        if "latency_ms" in traits and plan.options.timed:
            special_s[a, b] = special_s[b, a] = traits["latency_ms"] / 1000
    return lambda a, b: special_s.get((a, b), usual_s)
