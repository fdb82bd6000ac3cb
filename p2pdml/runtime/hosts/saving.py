"""When a node writes its checkpoint."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from msgspec import structs

from p2pdml.errors import Error, InputError
from p2pdml.names import node_name
from p2pdml.options.run import RunOptions
from p2pdml.runtime.checkpoint import Checkpoint
from p2pdml.runtime.hosts.checkpoints import FRESH_START, CheckpointFile
from p2pdml.runtime.member import Member
from p2pdml.runtime.out_of_memory import describe_memory_limit

log = logging.getLogger(__name__)
T = TypeVar("T")

# However large the model, writing it takes no more than this share of the time.
MOST_TIME_SHARE = 0.02
# A private node that crashes skips up to this share of its steps.
PRIVATE_LEAD_SHARE = 0.01


def has_model(member: Member) -> bool:
    """Whether the node has the network's model. A newcomer or a restarted node waits for it."""
    return member.is_enrolled and not member.replica.awaits_start


def can_resume(options: RunOptions) -> bool:
    """Under these protocols a learner may hold its examples, which a checkpoint does not."""
    return options.protocol not in ("serial", "at-end")


def resume(file: CheckpointFile, options: RunOptions) -> Checkpoint | None:
    # An older checkpoint would repeat steps whose noise has already been seen.
    checkpoint = file.load(may_fall_back=options.epsilon is None)
    if checkpoint and not can_resume(options):
        raise InputError(
            f"an earlier run may have spent this node's privacy, and --protocol {options.protocol} "
            f"cannot resume it; to spend --epsilon again, {FRESH_START}"
        )
    return checkpoint


class Saver:
    """Use it on the learner's thread, between steps. Only `is_due` is for any thread."""

    def __init__(self, file: CheckpointFile, member: Member, every_s: float) -> None:
        self.is_paused = False
        # Fields of the checkpoint that describe how the node was started.
        self.run_fields: dict[str, object] = {}
        self._file = file
        self._member = member
        self._every_s = every_s
        self._due_s = 0.0
        self._saved: tuple[int, int] | None = None
        self._trouble: str | None = None

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_s and self._progress() not in (None, self._saved)

    def save(self) -> None:
        """A failure is reported, once, and training goes on."""
        if self._progress() is None:
            return
        began_s, name, trouble = time.monotonic(), node_name(self._member.node.id), None
        try:
            self._write()
        except OSError as error:
            trouble = error.strerror
        except MemoryError:
            trouble = f"out of memory; {describe_memory_limit()}"
        if trouble != self._trouble:
            outcome = f"cannot write {self._file.path}: {trouble}; earlier checkpoints are intact"
            log.warning("%s %s", name, outcome if trouble else "writes checkpoints again")
        self._trouble = trouble
        self._due_s = began_s + max(self._every_s, (time.monotonic() - began_s) / MOST_TIME_SHARE)

    def spending_once(self, batches: Iterable[T], start: int, total_steps: int) -> Iterator[T]:
        """Private batches, each recorded as used before the learner sees it.

        Taking a step again would show its examples under fresh noise, and so spend more privacy.
        """
        self._due_s, recorded = math.inf, start
        for taken, batch in enumerate(batches, start):
            if taken >= recorded:
                recorded = min(total_steps, taken + math.ceil(total_steps * PRIVATE_LEAD_SHARE))
                try:
                    self._write(recorded)
                except OSError as error:
                    raise Error(
                        f"cannot write {self._file.path}: {error.strerror}; private training "
                        "stops rather than lose count of the privacy that it has spent"
                    ) from error
            yield batch

    def _progress(self) -> tuple[int, int] | None:
        member = self._member
        is_ready = has_model(member) and not self.is_paused
        return (member.gate.steps, member.replica.generation) if is_ready else None

    def _write(self, min_step_count: int = 0) -> None:
        progress, checkpoint = self._progress(), self._member.checkpoint()
        report = checkpoint.report
        report.steps = max(report.steps, min_step_count)
        # These describe one life of the node, and the next must not inherit them.
        report.timeline, report.lost, report.test, report.model_digest = [], [], {}, None
        self._file.save(structs.replace(checkpoint, **self.run_fields))
        self._saved = progress
