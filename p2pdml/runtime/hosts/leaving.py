"""Leaving a network on request. Signals and the parent process ask through the work folder."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from p2pdml.runtime.hosts.saving import has_model
from p2pdml.runtime.station import Station

# Files in the work folder: the request, and that a node is there to act on it.
ASKED, JOINED = "asked-to-leave", "joined"
# Service managers follow TERM with KILL after 10 to 90 s. The checkpoint is written before this.
MAX_HAND_IN_S = 5.0
# A TERM for every process may reach a program's workers shortly before the program.
_SIGNAL_SKEW_S, _POLL_S = 0.25, 0.01


class Left(SystemExit):
    """Ends a user's program with status 0, before the code that expects the final model."""


@contextlib.contextmanager
def asked_by(
    number: signal.Signals, work: Path, on_request: Callable[[], None] | None = None
) -> Iterator[None]:
    """Make this signal a request to leave. A second Ctrl-C has its usual effect."""
    owner, usual = os.getpid(), signal.getsignal(number)

    def ask(*_: object) -> None:
        if os.getpid() != owner or (number == signal.SIGINT and (work / ASKED).exists()):
            # A forked worker inherits the handler, and must still end when it is told to.
            signal.signal(number, usual)
            signal.raise_signal(number)
        else:
            (work / ASKED).touch()
            if on_request:
                on_request()

    signal.signal(number, ask)
    try:
        yield
    finally:
        signal.signal(number, usual)


def catch_termination(
    work: Path, on_request: Callable[[], None]
) -> contextlib.AbstractContextManager[None]:
    """`asked_by` TERM, unless this thread cannot set handlers or the program has its own."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        return asked_by(signal.SIGTERM, work, on_request)
    return contextlib.nullcontext()


def ignore_child_exits() -> None:
    """PyTorch's SIGCHLD handler raises wherever the main thread is when a loader's worker dies.

    The workers die of the same TERM, and that must not interrupt the last step or the checkpoint.
    """
    if sys.platform != "win32" and callable(signal.getsignal(signal.SIGCHLD)):
        signal.signal(signal.SIGCHLD, lambda *_: None)


def wait_for_request(work: Path) -> bool:
    """Return whether a request to leave exists, or arrives within `_SIGNAL_SKEW_S`."""
    deadline_s = time.monotonic() + _SIGNAL_SKEW_S
    while not (work / ASKED).exists():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(_POLL_S)
    return True


def hand_in(station: Station) -> bool:
    """Get what this node has learned into the others' models. Returns False on a timeout."""
    member = station.member
    deadline_s = time.monotonic() + min(member.options.silence_s, MAX_HAND_IN_S)
    if not has_model(member) or not member.replica.weight:
        return True
    # This node may have a result before the others. A second sync shows that all had the first.
    for _ in range(2):
        member.gate.hand_in()
        while member.replica.handing_in:
            if member.node.is_closed:
                return True
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return False
            station.await_news(left_s)
    return True
