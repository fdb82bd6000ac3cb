"""What a node needs to go on after a restart."""

import copy

from msgspec import Struct

from p2pdml.names import NodeId
from p2pdml.protocol.lineage import Lineage
from p2pdml.protocol.progress import SitePlan
from p2pdml.runtime.report import NodeReport
from p2pdml.runtime.terms import OPENING, Opening, unseal


class Checkpoint(Struct, frozen=True):
    # The network's agreements, so that scaling and classes stay as the model knows them.
    agreed: dict[str, bytes]
    model: bytes
    # Its steps are the node's place in its data.
    report: NodeReport
    # The rest is absent from checkpoints that earlier releases wrote.
    lineage: Lineage | None = None
    sites: dict[NodeId, SitePlan] = {}
    # Of a user's program and its arguments; empty for a built-in learner.
    program_digest: str = ""
    # This node's step count by its own options, before the network agreed on a length.
    requested_steps: int | None = None

    def restore_lineage(self, site: SitePlan) -> Lineage:
        """Return the lineage for a run in which this node now plans `site`."""
        report, step_count = self.report, site.step_count or 0
        if self.lineage is None:
            # Nodes of one generation hold one reference. Each knows only its own examples.
            example_count = report.steps * site.weight
            length = max(unseal(self.agreed[OPENING], Opening).most_steps, step_count)
            tick = min(length, report.steps * length // step_count) if step_count else 0
            return Lineage(report.generation, 0.0, example_count, {}, tick, length, False)
        lineage = copy.copy(self.lineage)
        if step_count and report.total_steps:
            lineage.length = max(1, lineage.length * step_count // report.total_steps)
        lineage.length = lineage.length or step_count
        lineage.tick = min(lineage.tick, lineage.length)
        return lineage
