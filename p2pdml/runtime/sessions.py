"""The reports that a node process leaves in its work folder, one for each `join`."""

import itertools
from collections.abc import Sequence
from functools import reduce

from p2pdml.names import NodeId
from p2pdml.packing import unpack
from p2pdml.runtime.placement import WorkFolder
from p2pdml.runtime.report import NodeReport


def read_sessions(work: WorkFolder, node: NodeId) -> list[NodeReport]:
    """The node's latest report on each of its sessions."""
    packed = (work.read(node, session, "report") for session in itertools.count())
    return [unpack(report, NodeReport) for report in itertools.takewhile(bool, packed) if report]


def overall_report(node: NodeId, sessions: Sequence[NodeReport]) -> NodeReport:
    return reduce(lambda earlier, later: later.after(earlier), sessions or [NodeReport(node)])
