"""Pauses training for a bounded time when a site becomes unreachable.

Steps taken without a site move the model away from that site's data, and cannot be taken again.
"""

import math
from collections.abc import Callable

from p2pdml.names import NodeId
from p2pdml.protocol.replica import Replica
from p2pdml.protocol.transport import Clock, Timer

# The share of the remaining ticks that a part with at least half of the examples trains meanwhile.
MAJORITY_LEAD = 0.1
# A smaller part cannot produce the network's model, so it waits this many times as long.
MINORITY_TIMEOUT_FACTOR = 2
# A site that is lost with less than this share of the run left is not waited for.
NEGLIGIBLE_REMAINDER = 0.01


class RejoinTimer:
    """Sets `replica.hold_tick`, past which the learner does not train."""

    def __init__(
        self, replica: Replica, clock: Clock, timeout_s: float, notify: Callable[[], None]
    ) -> None:
        self.awaited: set[NodeId] = set()
        self._replica = replica
        self._clock = clock
        self._timeout_s = timeout_s
        self._notify = notify
        self._missing: set[NodeId] = set()
        self._timer: Timer | None = None

    def update(self, missing: set[NodeId]) -> None:
        """Call on each change of view, with the roster's unreachable nodes."""
        replica = self._replica
        sites, tick, length = replica.sites, replica.lineage.tick, replica.lineage.length
        missing = {node for node in missing if node in sites and sites[node].example_count}
        newly_missing, self._missing = missing - self._missing, missing
        self.awaited &= missing
        if newly_missing and self._timeout_s and length - tick > NEGLIGIBLE_REMAINDER * length:
            self.awaited |= newly_missing
            missing_count = sum(sites[node].example_count for node in missing)
            is_minority = missing_count > 0.500001 * sum(s.example_count for s in sites.values())
            lead_ticks = 0 if is_minority else MAJORITY_LEAD * (length - tick)
            replica.hold_tick = tick + lead_ticks
            self._cancel_timer()
            timeout_s = self._timeout_s * (MINORITY_TIMEOUT_FACTOR if is_minority else 1)
            self._timer = self._clock.call_later(timeout_s, self.stop)
        elif not self.awaited:
            self.stop()

    def give_up(self, node: NodeId) -> None:
        """Stop waiting for a node that is known not to return."""
        self.awaited.discard(node)
        if not self.awaited:
            self.stop()

    def stop(self) -> None:
        self._cancel_timer()
        self.awaited = set()
        if self._replica.hold_tick < math.inf:
            self._replica.hold_tick = math.inf
            self._notify()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
