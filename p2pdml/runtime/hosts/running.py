"""`node`: one node on one host, with a built-in learner or a user's program."""

import contextlib
import logging
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from p2pdml.data.shares import Share
from p2pdml.errors import Error, InputError
from p2pdml.names import is_coordinator, node_names
from p2pdml.options.run import make_options
from p2pdml.runtime import reaper, terms
from p2pdml.runtime.hosts import checkpoints, leaving, preparing, saving
from p2pdml.runtime.hosts.duties import HostDuties
from p2pdml.runtime.hosts.feed import Feed, Rationed
from p2pdml.runtime.hosts.files import held
from p2pdml.runtime.hosts.folders import NodeFolder
from p2pdml.runtime.hosts.preparing import Request
from p2pdml.runtime.hosts.resuming import hash_program
from p2pdml.runtime.job import Job
from p2pdml.runtime.ownership import is_claimed
from p2pdml.runtime.placement import Placement, Site, WorkFolder
from p2pdml.runtime.plan import check_real_run
from p2pdml.runtime.processes import Processes, describe_exit
from p2pdml.runtime.report import NodeReport, Summary, is_majority, summarise
from p2pdml.runtime.result import check_folder, save_run
from p2pdml.runtime.saved import MODEL_FILE
from p2pdml.runtime.sessions import overall_report, read_sessions
from p2pdml.runtime.station import Station
from p2pdml.runtime.temporary import create_work_directory
from p2pdml.runtime.worker import hand_over, relay

log = logging.getLogger(__name__)

OnPredictions = Callable[[list[str]], None]

# In the state folder: where this run last saved its result, which its next life may replace.
_LAST_OUT = "last-out"
_POLL_S = 0.02
# The exit statuses of a process, and of its wrapper, when TERM ends it.
_TERMINATED = (-signal.SIGTERM, 128 + signal.SIGTERM)


@dataclass(frozen=True)
class Outcome:
    summary: Summary
    # Whether it finished with most of the roster and its data, or left because it was asked to.
    succeeded: bool
    has_left: bool
    is_stream: bool
    out: Path | None
    uses_default_generator: bool


def run_node(
    request: Request, on_predictions: OnPredictions, *, keep_stdout: bool = False
) -> Outcome:
    """With `keep_stdout`, what a program prints goes to stderr instead."""
    began_s, request = time.monotonic(), preparing.locate(request)
    folder = NodeFolder(request.path.absolute(), request.state and request.state.absolute())
    folder.identity()
    preparing.open_state(folder)
    with (
        held(folder.state, f"{folder.name} is already running from {request.path}; stop it first"),
        create_work_directory() as work_directory,
        Processes(work_directory) as processes,
    ):
        if uses_default_generator := preparing.uses_default_generator(folder, request):
            preparing.check_default_generator(folder, request)
        work = WorkFolder(work_directory)
        overwrite = request.overwrite or _saved_there_before(request, folder)
        if request.out:
            check_folder(request.out, overwrite=overwrite)
        placement, share = _place(request, folder, work)
        with (
            leaving.asked_by(signal.SIGTERM, work.path),
            leaving.asked_by(signal.SIGINT, work.path),
        ):
            status = 0
            with contextlib.suppress(leaving.Left):
                if is_coordinator(folder.node):
                    _coordinate(placement, request.joins)
                elif share:
                    _train(placement, share, on_predictions)
                else:
                    status = _supervise(placement, request.program, processes, keep_stdout)
            report = overall_report(folder.node, read_sessions(work, folder.node))
            # A program that was asked between two joins has ended by the signal itself.
            was_asked = (work.path / leaving.ASKED).exists() and status in (0, *_TERMINATED)
            has_left = was_asked and not (report.has_finished and status == 0)
            graph = NodeFolder(folder.path, folder.state).roster.graph
            is_minority = report.has_finished and not is_majority(graph, node_names(report.lost))
            # Among too few, `join` raises in the program; the summary tells of that instead.
            if not (has_left or is_minority):
                _check_program(request, report, status)
            lost = report.lost if report.has_finished else graph.keys() - set(report.members)
            summary = summarise([report], time.monotonic() - began_s)
            summary["lost"] = node_names({*lost, *([] if report.has_finished else [folder.node])})
            out, model = request.out, work.read(folder.node, 0, "model")
            if out and model is None and not request.overwrite and (out / MODEL_FILE).exists():
                out = None  # It left before it had a model, so its earlier result stands.
            if out:
                save_run(out, summary, [report], model, overwrite=overwrite)
                with contextlib.suppress(OSError):
                    (folder.state / _LAST_OUT).write_bytes(bytes(out.resolve()))
    is_stream = share is not None and share.steps is None
    succeeded = not (is_minority or report.missing_data)
    return Outcome(summary, succeeded, has_left, is_stream, out, uses_default_generator)


def _saved_there_before(request: Request, folder: NodeFolder) -> bool:
    record = folder.state / _LAST_OUT
    resumes = not request.fresh and request.checkpoint_every and checkpoints.has_any(folder.state)
    if not (request.out and record.exists() and (resumes or is_coordinator(folder.node))):
        return False
    return record.read_bytes() == bytes(request.out.resolve())


def _place(
    request: Request, folder: NodeFolder, work: WorkFolder
) -> tuple[Placement, Share | None]:
    settings = preparing.settings_for(folder, request.values)
    options, learns = make_options(settings), not is_coordinator(folder.node)
    check_real_run(options, has_program=bool(request.program))
    bind, metrics, health = preparing.check_ports(request, folder)
    share, data = None, None
    if learns and not request.program:
        share, data = preparing.open_data(folder, options, request.values, work.path)
    if request.fresh and checkpoints.has_any(folder.state):
        aside = checkpoints.set_aside(folder.state)
        (folder.state / _LAST_OUT).unlink(missing_ok=True)
        log.info("%s starts anew; its checkpoints are kept in %s", folder.name, aside)
    saves = saving.can_resume(options) or options.epsilon is not None
    origin = preparing.origin(folder, options, share, data)
    every_s = request.checkpoint_every * saves
    site = Site(
        str(folder.path),
        str(folder.state),
        every_s,
        origin,
        metrics,
        health,
        folder.roster.next_rank,
        hash_program(request.program) if request.program else "",
    )
    if every_s and learns and request.program:
        # Refused here, it is one line rather than the program's traceback.
        saving.resume(checkpoints.CheckpointFile(folder.state, 0, origin), options)
    graph = folder.roster.graph
    placement = Placement(
        folder.node,
        graph,
        settings,
        b"",
        b"",
        b"",
        str(work.path),
        bind,
        bool(request.program),
        site,
    )
    return placement, share


def _train(placement: Placement, share: Share, on_predictions: OnPredictions) -> None:
    is_stream = share.steps is None
    with Station(placement, requested_steps=share.steps) as station:
        assert isinstance(station.duties, HostDuties)
        member, saver = station.member, station.duties.saver
        if is_stream:
            share = Feed(share, station)
        elif saver and placement.options.epsilon is not None:
            share = Rationed(share, saver)
        predicts = on_predictions if is_stream else None
        job = Job(member, share, is_local=False, on_predictions=predicts)
        try:
            station.drive(job.run())
        except leaving.Left:
            if saving.has_model(member):
                member.gate.take_result()
                hand_over(station, job)
            raise
        except (Error, BrokenPipeError):
            # A stream's rows cannot be read again, so a bad one must not cost those before it.
            if saver and is_stream:
                saver.save()
            raise
        hand_over(station, job)


def _coordinate(placement: Placement, joins: int) -> None:
    for session in range(joins):
        with Station(placement, session) as station:
            member = station.member
            # The learners' opening shows whether they are built in.
            opening = terms.unseal(station.drive(member.agree(terms.OPENING, b"")), terms.Opening)
            job = Job(member, None, is_local=False)
            station.drive(job.run() if opening.totals else relay(member))


def _supervise(
    placement: Placement, program: tuple[str, ...], processes: Processes, keep_stdout: bool
) -> int:
    node, work, is_told = placement.node, Path(placement.work), False
    processes.start(node, program, placement.environment(), 2 if keep_stdout else None, stdin=None)
    process = processes.running[node]
    while process.poll() is None:
        time.sleep(_POLL_S)
        if not is_told and (work / leaving.ASKED).exists() and not (work / leaving.JOINED).exists():
            reaper.kill_group(process.pid, gently=True)
            is_told = True
    # TERM ends a wrapper shell at once, while the program behind it is still leaving.
    if process.returncode in _TERMINATED and is_claimed(placement):
        (work / leaving.ASKED).touch()
        while is_claimed(placement):
            time.sleep(_POLL_S)
    return processes.collect()[node]


def _check_program(request: Request, report: NodeReport, status: int) -> None:
    if report.failure:
        raise (InputError if report.is_bad_input else Error)(report.failure)
    if status:
        raise Error(f"{request.program[0]} {describe_exit(status)}")
    if not report.has_finished:
        raise Error("the program ended without finishing a p2pdml.join, so nothing was learned")
