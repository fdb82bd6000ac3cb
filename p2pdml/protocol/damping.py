"""Keeps a link that fails repeatedly out of the view, since each change of view restarts a sync."""

from collections.abc import Callable, Container

from p2pdml.names import NodeId
from p2pdml.protocol.transport import Clock, Timer

# In link timeouts: how long a link stays out after its second failure. Each further failure doubles
# that, up to the maximum; a link that lasts twice the maximum starts with no failures again.
FIRST_DELAY, MAX_DELAY = 10, 160


class LinkDamper:
    def __init__(self, clock: Clock, timeout_s: float, on_release: Callable[[], None]) -> None:
        # Links that are up, but that the view must not use yet.
        self.suppressed: dict[NodeId, Timer] = {}
        self._clock = clock
        self._timeout_s = timeout_s
        self._on_release = on_release
        self._failures: dict[NodeId, tuple[int, float]] = {}

    def record_failure(self, peer: NodeId) -> None:
        self._cancel(peer)
        now_s = self._clock.time()
        count, last_failure_s = self._failures.get(peer, (0, now_s))
        is_recent = now_s - last_failure_s < 2 * MAX_DELAY * self._timeout_s
        self._failures[peer] = (count + 1 if is_recent else 1), now_s

    def suppress_if_unstable(self, peer: NodeId) -> bool:
        """Call when the link to a peer that is reachable by another path comes up."""
        count, _ = self._failures.get(peer, (0, 0.0))
        if count >= 2:
            delay_s = min(FIRST_DELAY * 2 ** (count - 2), MAX_DELAY) * self._timeout_s
            self.suppressed[peer] = self._clock.call_later(delay_s, lambda: self._release(peer))
        return count >= 2

    def release_unreachable(self, reachable: Container[NodeId]) -> bool:
        """An unstable link is better than none. Return whether any link was released."""
        peers = [peer for peer in self.suppressed if peer not in reachable]
        for peer in peers:
            self._cancel(peer)
        return bool(peers)

    def stop(self) -> None:
        self.release_unreachable(())

    def _release(self, peer: NodeId) -> None:
        self._cancel(peer)
        self._on_release()

    def _cancel(self, peer: NodeId) -> None:
        if timer := self.suppressed.pop(peer, None):
            timer.cancel()
