"""A node in a real process: the network runs on its own thread, and the learner on the caller's."""

import asyncio
import contextlib
import logging
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from p2pdml.errors import Error, InputError
from p2pdml.names import NodeId, node_name, node_names
from p2pdml.network.channels import Identity, LinkLimits
from p2pdml.network.grpc_transport import GrpcTransport
from p2pdml.packing import pack
from p2pdml.protocol.node import Node
from p2pdml.protocol.view import Roster
from p2pdml.runtime import terms
from p2pdml.runtime.checkpoint import Checkpoint
from p2pdml.runtime.crowding import Crowd
from p2pdml.runtime.member import Member, Pause, Steps
from p2pdml.runtime.out_of_memory import describe_out_of_memory, is_out_of_memory
from p2pdml.runtime.ownership import claim_placement
from p2pdml.runtime.placement import EXITED, LEFT, LocalDirectory, Placement, WorkFolder
from p2pdml.runtime.waiting import WaitLogger

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

log = logging.getLogger(__name__)
T = TypeVar("T")

# At Python's default of 5 ms, a busy training loop starves the network thread.
SWITCH_INTERVAL_S = 0.0002
_SAMPLE_GAP_S, _REPORT_GAP_S = 0.1, 0.5
_WINDOW_BYTES = {"local": 8 << 20, "lan": 192 << 10, "wan": 2 << 20}


class Duties:
    """What depends on who started the node. These are the few that it has under `launch`."""

    def __init__(self, station: "Station") -> None:
        self.station = station
        self.bind = station.placement.bind
        self.resumes_from: Checkpoint | None = None

    def connect(self, limits: LinkLimits) -> tuple[GrpcTransport, Roster]:
        placement, session = self.station.placement, self.station.session
        identity = Identity(placement.authority, placement.certificate, placement.key)
        directory = LocalDirectory(self.station.work, session)
        transport = GrpcTransport(placement.node, identity, directory, limits, session=session)
        return transport, Roster(placement.graph)

    @contextlib.asynccontextmanager
    async def serving(self, port: int) -> AsyncIterator[None]:
        """Entered on the network's thread for as long as the node is up."""
        yield

    def attend(self, *, is_waiting: bool) -> None:
        """Called on the learner's thread, between steps, after `Station.call_learner`."""

    def check_joined(self) -> None:
        """Called once a program has the network's model. Raises if it must not go on from it."""

    def begin_loop(self, *, starts_from_zero: bool) -> None:
        """Called as a program steps or averages. Raises if it must not go on from its model."""

    def close(self, error: BaseException | None) -> SystemExit | None:
        """Called on the learner's thread once the node is off the network.

        Returns the exit to raise in place of `error`, if that was caused by a request to leave.
        """
        return None


class Station:
    """Use as a context manager. Leaving it takes the node off the network."""

    member: Member

    def __init__(
        self, placement: Placement, session: int = 0, requested_steps: int | None = None
    ) -> None:
        claim_placement(placement)
        self.placement = placement
        self.work = WorkFolder(Path(placement.work))
        # Raised by `call_learner`, for the learner's thread to `attend` between steps.
        self.needs_attention = False
        self.session = session
        self.requested_steps = requested_steps
        self.duties = _duties(self)
        self._loop = new_event_loop()
        self._thread = threading.Thread(target=self._run, name="p2pdml network", daemon=True)
        self._is_up: Future[None] = Future()
        self._is_leaving = asyncio.Event()
        # Held while there is no news. A bare lock wakes a thread sooner than an Event does.
        self._news = threading.Lock()
        self._report_lock = threading.Lock()
        self._crowd = Crowd(placement.node, 1 if placement.site else len(placement.graph))
        self._settings = contextlib.ExitStack()

    def __enter__(self) -> "Station":
        usual_interval_s = sys.getswitchinterval()
        self._settings.callback(sys.setswitchinterval, usual_interval_s)
        sys.setswitchinterval(min(SWITCH_INTERVAL_S, usual_interval_s))
        self._settings.enter_context(self._crowd.taking_turns())
        self._thread.start()
        try:
            self._is_up.result()
        except BaseException as error:
            self._stop()
            self.duties.close(error)
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._stop()
        self.work.mark(self.placement.node, self.session, LEFT)
        if graceful_exit := self.duties.close(error):
            self.publish_report()
            raise graceful_exit
        counts = self.member.counts
        if error is not None and is_out_of_memory(error):
            counts.failure = describe_out_of_memory(error)
        elif isinstance(error, Exception):
            named = "" if isinstance(error, Error) else f"{type(error).__name__}: "
            counts.failure, counts.is_bad_input = f"{named}{error}", isinstance(error, InputError)
        self.publish_report()

    def drive(self, steps: Steps[T]) -> T:
        """Run one of the member's generators on this thread, sleeping whenever it waits."""
        wait = Pause.WAIT  # Looking it up on the enum would cost a twentieth of a step.
        try:
            while True:
                pause = next(steps)
                if pause is wait:
                    self._news.acquire()
                if self.needs_attention and pause is not Pause.WORK:
                    self.attend(is_waiting=pause is wait)
        except StopIteration as end:
            result: T = end.value
            return result

    def wait(self, condition: Callable[[], bool]) -> None:
        self.drive(self.member.wait(condition))

    def attend(self, *, is_waiting: bool = False) -> None:
        self.needs_attention = False
        self.duties.attend(is_waiting=is_waiting)

    def call_learner(self) -> None:
        """From the network's thread: have the learner `attend`, even if it is waiting."""
        self.needs_attention = True
        self._notify()

    def await_news(self, timeout_s: float) -> None:
        self._news.acquire(timeout=timeout_s)

    def lost_names(self) -> list[str]:
        """Who missed the final sync or, before it, who is out of reach."""
        node = self.member.node
        return node_names(node.membership.missing() if node.lost is None else node.lost)

    def interrupt(self) -> None:
        """From any thread: leave the network, so that whatever waits on it raises."""
        self._post(self.member.node.stop)

    def publish_report(self) -> None:
        # A report that cannot be written must not end a healthy run.
        with self._report_lock, contextlib.suppress(InputError):
            self.work.write(self.placement.node, self.session, "report", pack(self.member.report()))

    def _stop(self) -> None:
        self._post(self._is_leaving.set)
        self._thread.join()
        self._settings.close()

    def _post(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback)

    def _notify(self) -> None:
        if self._news.locked():
            self._news.release()
        if self.member.node.is_closed:
            self._is_leaving.set()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            self._loop.set_exception_handler(self._on_bug)
            try:
                runner.run(self._serve())
            except Exception as error:
                if self._is_up.done():
                    self._on_bug(self._loop, {"exception": error, "message": "as it ran"})
                else:
                    self._is_up.set_exception(error)

    async def _serve(self) -> None:
        placement, options, loop = self.placement, self.placement.options, self._loop
        network = options.network or "local"
        limits = LinkLimits(
            options.silence_s, _WINDOW_BYTES[network], has_heartbeats=network != "local"
        )
        duties = self.duties
        transport, roster = duties.connect(limits)
        self._crowd.follow(roster.intact.slim_tree)
        transport.listener = node = Node(
            placement.node,
            roster,
            options,
            transport,
            loop,
            merge=terms.merge,
            notify=self._notify,
        )
        transport.admits = node.membership.admits
        self.member = Member(
            node, options, transport.ledger, self._post, time.monotonic, duties.resumes_from
        )
        self.member.start()
        try:
            port = await transport.listen(duties.bind) if duties.bind else 0
            if duties.bind:
                self.work.write(placement.node, self.session, "port", str(port).encode())
            async with duties.serving(port):
                self._is_up.set_result(None)
                reporter = asyncio.create_task(self._keep_reporting())
                await self._is_leaving.wait()
                reporter.cancel()
        finally:
            node.stop()
            await transport.close(flush=node.lost is not None)
            self._sample(is_last=True)

    async def _keep_reporting(self) -> None:
        due_s, wait_logger = 0.0, WaitLogger(self.member)
        while True:
            await asyncio.sleep(_SAMPLE_GAP_S)
            self._sample()
            wait_logger.poll(time.monotonic())
            if syncer := self.member.node.syncer:
                self._crowd.follow(syncer.tree)
                for node in [*filter(self._has_ended, syncer.rejoin_timer.awaited)]:
                    syncer.rejoin_timer.give_up(node)
            if self.member.is_enrolled and time.monotonic() > due_s:
                due_s = time.monotonic() + _REPORT_GAP_S
                self.publish_report()

    def _has_ended(self, node: NodeId) -> bool:
        """Under `launch`, whether `node` has left this session, to which it cannot return."""
        work = self.work
        return work.file(node, self.session, LEFT).exists() or work.file(node, 0, EXITED).exists()

    def _sample(self, *, is_last: bool = False) -> None:
        self.member.sample(time.monotonic() - self.member.started_at_s, is_last=is_last)

    def _on_bug(self, _loop: object, context: dict[str, Any]) -> None:
        """Fail loudly: a node that went on after this could keep the others waiting for ever."""
        error = context.get("exception")
        # gRPC has one completion queue a process, so a late event of an earlier `join` lands here.
        if isinstance(error, RuntimeError) and str(error) == "Event loop is closed":
            return
        if error is not None and is_out_of_memory(error):
            self.member.node.fail(Error(describe_out_of_memory(error)))
        elif error is not None and "future" not in context:
            name = node_name(self.placement.node)
            log.error("%s failed %s", name, context["message"], exc_info=error)
            self.member.node.fail(Error(f"{name}'s network thread failed: {error!r}"))


def defer_termination(placement: Placement | None) -> contextlib.AbstractContextManager[None]:
    """Make TERM a request to leave. Enter it on the main thread if another enters the `Station`."""
    if placement is None or placement.site is None:
        return contextlib.nullcontext()
    from p2pdml.runtime.hosts import leaving

    return leaving.catch_termination(Path(placement.work), leaving.ignore_child_exits)


def _duties(station: Station) -> Duties:
    if station.placement.site is None:
        return Duties(station)
    from p2pdml.runtime.hosts.duties import HostDuties

    return HostDuties(station, station.placement.site)
