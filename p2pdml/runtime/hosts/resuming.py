"""Tells a restart of a run from a second experiment in the same directory."""

import hashlib
import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from p2pdml.errors import InputError
from p2pdml.names import NodeId
from p2pdml.runtime.checkpoint import Checkpoint
from p2pdml.runtime.hosts.checkpoints import FRESH_START

log = logging.getLogger(__name__)

_SCRIPT_SUFFIXES = (".py", ".sh")


def hash_program(program: Sequence[str]) -> str:
    """Digest the arguments and any scripts that they name; the interpreter's path may change."""
    digest = hashlib.sha256(ascii([Path(program[0]).name, *program[1:]]).encode())
    for path in map(Path, program):
        if path.suffix in _SCRIPT_SUFFIXES and path.is_file():
            digest.update(path.read_bytes())
    return digest.hexdigest()


class ResumedRun:
    """What a checkpoint says about the run that wrote it, beside what is requested now."""

    def __init__(
        self, checkpoint: Checkpoint, path: Path, program_digest: str, requested_steps: int | None
    ) -> None:
        self._report = report = checkpoint.report
        self._path = path
        self._is_program_changed = checkpoint.program_digest not in ("", program_digest)
        earlier_steps = checkpoint.requested_steps or report.total_steps
        self._is_extended = bool(earlier_steps and (requested_steps or 0) > earlier_steps)
        self._is_finite = requested_steps is not None

    def is_complete(self, roster: Collection[NodeId]) -> bool:
        """Whether the run finished with the whole roster, so that no node has anything to add."""
        report = self._report
        has_steps_left = report.total_steps is None or report.steps < report.total_steps
        is_whole = set(report.members) >= set(roster) and not report.missing_data
        has_finished = report.has_finished and self._is_finite and not has_steps_left
        return has_finished and is_whole and not self._is_extended

    def check_program(self, step_count: int) -> None:
        """Call once the node has joined, with the step at which it continues."""
        if not self._is_program_changed:
            return
        if self._has_finished(step_count) and not self._is_extended:
            raise InputError(
                f"{self._path} holds the finished run of a program with other arguments or another "
                f"script; {FRESH_START}, on every node"
            )
        log.warning(
            "the program's arguments or script changed since %s was written, and it resumes from "
            "there; for a new experiment, stop it and %s",
            self._path,
            FRESH_START,
        )

    def check_loop_from_start(self, step_count: int) -> None:
        """Call if the loop begins with its first batch, without having read `peer.steps`."""
        if self._is_program_changed or self._has_finished(step_count):
            raise InputError(
                f"this loop starts from its first step, but its model was resumed from step "
                f"{self._report.steps:,} of an earlier run in {self._path}; {FRESH_START}, on "
                "every node, or begin the loop at peer.steps to continue that run"
            )

    def _has_finished(self, step_count: int) -> bool:
        # A finished run is taken up again at an earlier step if a lost node has returned.
        return self._report.has_finished and step_count >= self._report.steps
