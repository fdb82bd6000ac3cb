"""What a node does under `p2pdml node` beyond syncing."""

import asyncio
import contextlib
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

from p2pdml.errors import Error, InputError, PeerError
from p2pdml.names import NodeId, is_coordinator, node_name, node_names
from p2pdml.network import authority
from p2pdml.network.channels import LinkLimits
from p2pdml.network.grpc_transport import GrpcTransport
from p2pdml.network.host_transport import HostTransport
from p2pdml.packing import pack
from p2pdml.protocol.view import Roster
from p2pdml.runtime.hosts import addresses, folders, leaving, saving
from p2pdml.runtime.hosts.checkpoints import FRESH_START, CheckpointFile
from p2pdml.runtime.hosts.folders import NodeFolder
from p2pdml.runtime.hosts.logs import start_logging
from p2pdml.runtime.hosts.resuming import ResumedRun
from p2pdml.runtime.hosts.status import Answer
from p2pdml.runtime.placement import Site
from p2pdml.runtime.station import Duties, Station

log = logging.getLogger(__name__)

EXPIRY_NOTICE_DAYS = 30
_TICK_S, _REVIEW_GAP_S, _LOG_GAP_S, _DAY_S = 0.05, 1.0, 15.0, 86_400.0


class HostDuties(Duties):
    _transport: HostTransport

    def __init__(self, station: Station, site: Site) -> None:
        super().__init__(station)
        start_logging()
        options, state = station.placement.options, Path(site.state)
        self._site = site
        self._folder = NodeFolder(Path(site.folder), state)
        self._name = self._folder.name
        self._identity = self._folder.identity()
        self._file = CheckpointFile(state, station.session, site.origin)
        self._saves = bool(site.checkpoint_every_s) and not is_coordinator(self._folder.node)
        self.resumes_from = saving.resume(self._file, options) if self._saves else None
        # A restarted program passes through the joins that it had finished, which others have left.
        later = CheckpointFile(state, station.session + 1, site.origin)
        self._is_replay = bool(self.resumes_from) and later.exists()
        self._resumed_run = None
        if self.resumes_from and not self._is_replay:
            self._resumed_run = ResumedRun(
                self.resumes_from, self._file.path, site.program_digest, station.requested_steps
            )
            self._is_replay = self._resumed_run.is_complete(self._folder.roster.graph)
        if self._is_replay:
            self.bind, self._saves = None, False
        self.saver: saving.Saver | None = None
        self._is_leaving = False
        self._link_ends: Counter[NodeId] = Counter()
        self._warned_at_s = -math.inf
        self._cleanup = contextlib.ExitStack()
        self._cleanup.enter_context(
            leaving.catch_termination(station.work.path, self._request_leave)
        )
        (station.work.path / leaving.JOINED).touch()

    def connect(self, limits: LinkLimits) -> tuple[GrpcTransport, Roster]:
        folder = self._folder
        self._transport = transport = HostTransport(
            folder.node, self._identity, folder, limits, session=self.station.session
        )
        transport.on_roster, transport.report = self._roster_changed, self._answer
        transport.on_shut_out = lambda error: self.station.member.node.fail(error)
        transport.on_link_ended = self._link_ended
        graph = {folder.node: ()} if self._is_replay else folder.roster.graph
        return transport, Roster(graph, folder.version)

    @contextlib.asynccontextmanager
    async def serving(self, port: int) -> AsyncIterator[None]:
        site, health = self._site, self._transport.health
        await health.set(is_serving=False)
        if self._saves:
            self.saver = saving.Saver(self._file, self.station.member, site.checkpoint_every_s)
            self.saver.run_fields = {
                "program_digest": site.program_digest,
                "requested_steps": self.station.requested_steps,
            }
            # A program may yet be refused at its first step, and must leave the checkpoint as is.
            self.saver.is_paused = bool(self._resumed_run and site.program_digest)
        async with contextlib.AsyncExitStack() as stack:
            if self._resumed_run and self._is_replay:
                log.info("%s had finished its run; to train again, %s", self._name, FRESH_START)
            if self.bind:
                self._announce(self.bind, port)
                if site.health:
                    await stack.enter_async_context(health.serve_in_plaintext(site.health))
                if site.metrics:
                    from p2pdml.runtime.hosts.metrics import serve_metrics

                    stack.enter_context(serve_metrics(site.metrics, self._answer_now))
                watch = asyncio.create_task(self._keep_watch())
                watch.add_done_callback(self._watch_ended)
                stack.callback(watch.cancel)
            self.resumes_from = None
            yield

    def attend(self, *, is_waiting: bool) -> None:
        member = self.station.member
        if self._is_leaving and not member.node.is_closed:
            log.info("%s is leaving", self._name)
            # First, because KILL may follow TERM before a neighbour answers.
            if self.saver:
                self.saver.save()
            if not leaving.hand_in(self.station):
                outcome = "remain in its checkpoint" if self.saver else "were not merged"
                log.warning("%s's last sync timed out, so its latest steps %s", self._name, outcome)
            if not (member.node.is_closed and member.node.lost is not None):
                raise leaving.Left(0)
        # An async program waits on a borrowed thread, while its own may be using the model.
        elif self.saver and self.saver.is_due and (_is_main_thread() or not is_waiting):
            self.saver.save()

    def check_joined(self) -> None:
        if self._resumed_run:
            self._resumed_run.check_program(self.station.member.gate.steps)

    def begin_loop(self, *, starts_from_zero: bool) -> None:
        if self._resumed_run and starts_from_zero:
            self._resumed_run.check_loop_from_start(self.station.member.gate.steps)
        if self.saver:
            self.saver.is_paused = False

    def close(self, error: BaseException | None) -> SystemExit | None:
        if error is None and self.saver:
            self.saver.is_paused = False
        # Any other error may have come in the middle of a step.
        if (error is None or isinstance(error, leaving.Left)) and self.saver:
            self.saver.save()
        is_interrupted = self._is_caused_by_leaving(error)
        if is_interrupted:
            log.info("%s is leaving with its last checkpoint, after %r", self._name, error)
        has_left = is_interrupted or isinstance(error, leaving.Left)
        is_refused = isinstance(error, InputError) and not self.station.member.is_enrolled
        if is_refused and self._saves and self._file.exists():
            log.warning("if %s is what does not fit, %s", self._file.path, FRESH_START)
        if not has_left:
            (self.station.work.path / leaving.JOINED).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            (self._folder.state / folders.LISTENING).unlink()
        self._cleanup.close()
        return leaving.Left(0) if is_interrupted else None

    def _request_leave(self) -> None:
        """Runs in the signal handler, so that the next step acts without waiting for a tick."""
        self._is_leaving = self.station.needs_attention = True
        leaving.ignore_child_exits()

    def _is_caused_by_leaving(self, error: BaseException | None) -> bool:
        """Whether a program's loop raised after TERM, as it does when its loader's workers die."""
        is_from_loop = isinstance(error, Exception) and not isinstance(error, Error)
        if not (is_from_loop and self.station.placement.has_program):
            return False
        return leaving.wait_for_request(self.station.work.path)

    def _announce(self, bind: str, port: int) -> None:
        folder = self._folder
        with contextlib.suppress(OSError):  # Then `status` tries the advertised address.
            (folder.state / folders.LISTENING).write_text(addresses.from_this_host(bind, port))
        role = f"listens on {bind}" if folder.address(folder.node) else "only dials out"
        neighbours = ", ".join(node_names(folder.roster.graph[folder.node])) or "nobody"
        log.info("%s %s, and links to %s", self._name, role, neighbours)
        if self.resumes_from:
            log.info("%s resumes at step %s", self._name, f"{self.resumes_from.report.steps:,}")

    async def _keep_watch(self) -> None:
        station = self.station
        asked = station.work.path / leaving.ASKED
        review_s, log_s, seen = 0.0, time.monotonic() + _LOG_GAP_S / 3, None
        while True:
            if asked.exists():
                self._is_leaving = True
            is_under_way = saving.has_model(station.member)
            if self._is_leaving or (self.saver and self.saver.is_due):
                station.call_learner()
            await self._transport.health.set(is_serving=is_under_way and not self._is_leaving)
            if time.monotonic() > review_s:
                review_s = time.monotonic() + _REVIEW_GAP_S
                if seen != (seen := self._file_stamps()):
                    self._reread_folder()
                self._check_expiry()
            if time.monotonic() > log_s:
                log_s = time.monotonic() + _LOG_GAP_S * (4 if is_under_way else 1)
                self._log_progress()
            await asyncio.sleep(_TICK_S)

    def _watch_ended(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled():
            context = {"message": "as it kept watch", "exception": task.exception()}
            task.get_loop().call_exception_handler(context)

    def _file_stamps(self) -> list[int]:
        paths = [self._folder.path / name for name in (folders.ROSTER, folders.CERTIFICATE)]
        with contextlib.suppress(OSError):
            return [path.stat().st_ctime_ns for path in paths]
        return []

    def _reread_folder(self) -> None:
        """Someone may have copied a newer roster or certificate in."""
        try:
            self._transport.take_roster(folders.load(self._folder.path / folders.ROSTER, bytes))
            self._transport.identity = self._folder.identity()
        except (InputError, PeerError) as error:
            log.warning("%s ignores a change in %s: %s", self._name, self._folder.path, error)

    def _link_ended(self, peer: NodeId) -> None:
        # Membership says nothing while another path is open, so a failing link would go unseen.
        if not self.station.member.node.is_closed:
            self._link_ends[peer] += 1
            hint = "; if it is slow, raise --timeout on both" * (self._link_ends[peer] == 3)
            log.info("%s's link to %s ended%s", self._name, node_name(peer), hint)

    def _roster_changed(self) -> None:
        folder, node = self._folder, self.station.member.node
        graph = folder.roster.graph
        before = node.membership.roster.graph.keys()
        changes = {"added": graph.keys() - before, "removed": before - graph.keys()}
        said = "".join(f"; {verb} {', '.join(node_names(n))}" for verb, n in changes.items() if n)
        log.info("%s has roster version %d%s", self._name, folder.version, said)
        try:
            self._transport.identity = folder.identity()
        except InputError as error:
            node.fail(Error(str(error)))
        node.change_roster(Roster(graph, folder.version))

    def _check_expiry(self) -> None:
        """TLS looks at a certificate only as a link opens, and links last."""
        node, roster = self.station.member.node, self._folder.roster
        hosts = {peer: roster.host(peer) for peer in node.membership.linked}
        self._transport.hang_up(
            [peer for peer, host in hosts.items() if host and authority.days_left(host.parsed) <= 0]
        )
        days = authority.days_left(authority.load_certificate(self._transport.identity.certificate))
        if days <= 0:
            node.fail(Error(f"{self._name}'s certificate has expired; run `p2pdml renew`"))
        elif days < EXPIRY_NOTICE_DAYS and time.monotonic() > self._warned_at_s + _DAY_S:
            self._warned_at_s = time.monotonic()
            log.warning("%s's certificate ends in %.1f days; run `p2pdml renew`", self._name, days)

    def _log_progress(self) -> None:
        member = self.station.member
        report, graph = member.report(), self._folder.roster.graph
        if not saving.has_model(member):
            absent = ", ".join(node_names(set(graph.get(report.node, ())) - set(report.links)))
            log.info("%s waits for %s", self._name, absent or "all nodes to have their data ready")
            return
        total = f" of {report.total_steps:,}" if report.total_steps else ""
        log.info(
            "%s is at step %s, generation %d, and reaches %d of %d nodes",
            self._name,
            f"{report.steps:,}{total}",
            report.generation,
            len(report.members),
            len(graph),
        )

    def _answer_now(self) -> Answer:
        report = self.station.member.report()
        report.has_started = saving.has_model(self.station.member)
        report.timeline, report.waits_s, report.drifts = [], [], []
        certificate = authority.load_certificate(self._transport.identity.certificate)
        return Answer(report, self._folder.version, certificate.not_valid_after_utc.timestamp())

    def _answer(self) -> bytes:
        return pack(self._answer_now())


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
