"""Child processes that cannot outlive their parent."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from p2pdml.errors import InputError
from p2pdml.names import NodeId
from p2pdml.runtime import reaper
from p2pdml.runtime.out_of_memory import describe_memory_limit
from p2pdml.wording import fate

_GRACE_S = 3.0
_THREAD_POOLS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def thread_limits(processes: int) -> dict[str, str]:
    """Variables that share the cores out, unless the user has set them."""
    if any(name in os.environ for name in _THREAD_POOLS):
        return {}
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return dict.fromkeys(_THREAD_POOLS, str(max(1, (cores or 1) // processes)))


def describe_exit(exit_status: int) -> str:
    """How a child ended, and the likely cause if it had no chance to report one."""
    # A wrapper shell reports its child's signal as 128 plus the number.
    if sys.platform == "win32" or exit_status not in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return fate(exit_status)
    cause = "unless someone sent SIGKILL, the likely cause is the out-of-memory killer (see dmesg)"
    remedy = "use a smaller model or fewer nodes on this machine, or allow more memory"
    return "; ".join(filter(None, [fate(exit_status), cause, describe_memory_limit(), remedy]))


class Processes:
    """A context manager. Each child leads its own process group, which ends with it."""

    def __init__(self, work: Path) -> None:
        self.running: dict[NodeId, subprocess.Popen[bytes]] = {}
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, str(work)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        assert self._reaper.stdin
        self._to_reaper = self._reaper.stdin

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        finally:
            self._to_reaper.close()
            self._reaper.wait()

    def start(
        self,
        node: NodeId,
        command: Sequence[str],
        variables: Mapping[str, str],
        stdout: IO[Any] | int | None = None,
        stdin: int | None = subprocess.DEVNULL,
    ) -> None:
        try:
            process = self.running[node] = subprocess.Popen(
                command,
                env={**os.environ, **variables},
                stdin=stdin,
                stdout=stdout,
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"cannot run {command[0]!r}: {error.strerror}") from error
        self._notify_reaper(process.pid)

    def collect(self) -> dict[NodeId, int]:
        """The exit status of each child that has ended since the last call."""
        ended = {n: s for n, process in self.running.items() if (s := process.poll()) is not None}
        for node in ended:
            pid = self.running.pop(node).pid
            reaper.kill_group(pid)
            self._notify_reaper(-pid)
        return ended

    def stop(self) -> None:
        for process in self.running.values():
            reaper.kill_group(process.pid, gently=True)
        deadline_s = time.monotonic() + _GRACE_S
        for process in self.running.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline_s - time.monotonic()))
            reaper.kill_group(process.pid)
            process.wait()
        self.collect()

    def _notify_reaper(self, signed_pid: int) -> None:
        # The reaper is only a fallback, so its death must not fail the run.
        with contextlib.suppress(BrokenPipeError):
            self._to_reaper.write(b"%d\n" % signed_pid)
