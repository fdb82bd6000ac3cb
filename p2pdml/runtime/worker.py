"""The program of a node that has no user's program: a built-in learner, or a coordinator."""

import itertools
import logging
import sys
from pathlib import Path

from p2pdml.data.shares import open_share
from p2pdml.errors import Error, InputError
from p2pdml.names import is_coordinator, node_name
from p2pdml.packing import pack
from p2pdml.runtime.job import Job
from p2pdml.runtime.member import Member, Steps
from p2pdml.runtime.out_of_memory import describe_out_of_memory, is_out_of_memory
from p2pdml.runtime.placement import Placement, WorkFolder, find_placement
from p2pdml.runtime.report import NodeReport
from p2pdml.runtime.sessions import read_sessions
from p2pdml.runtime.station import Station

log = logging.getLogger(__name__)


def train(placement: Placement) -> None:
    """Run the built-in job, and leave its report and model in the work folder."""
    node = placement.node
    share = (
        None if is_coordinator(node) else open_share(placement.options, Path(placement.work), node)
    )
    with Station(placement) as station:
        job = Job(station.member, share, is_local=True)
        station.drive(job.run())
        if share:
            hand_over(station, job)


def hand_over(station: Station, job: Job) -> None:
    station.work.write(station.placement.node, 0, "model", pack(job.saved_model()))
    station.member.counts.test = job.test()


def relay(member: Member) -> Steps[None]:
    """Coordinate for users' programs, knowing only their model's layout."""
    yield from member.open(built_in=False)
    yield from member.enrol(None, weight=0, total_steps=0)
    yield from member.finish()


def main() -> int:
    logging.basicConfig(format="%(message)s")
    placement = find_placement()
    assert placement is not None
    try:
        if not placement.has_program:
            train(placement)
            return 0
        # A program may join again; the launcher ends this process once all programs have ended.
        for session in itertools.count():
            with Station(placement, session) as station:
                station.drive(relay(station.member))
    except Error as error:
        return 2 if isinstance(error, InputError) else 1  # The launcher tells of it, once.
    except Exception as error:
        if is_out_of_memory(error):
            _report_early_failure(placement, describe_out_of_memory(error))
        else:
            log.exception("%s failed:", node_name(placement.node))
    return 1


def _report_early_failure(placement: Placement, failure: str) -> None:
    """A `Station` reports its own failures; this covers those before it was entered."""
    work, node = WorkFolder(Path(placement.work)), placement.node
    if not read_sessions(work, node):
        work.write(node, 0, "report", pack(NodeReport(node, failure=failure)))


if __name__ == "__main__":
    sys.exit(main())
