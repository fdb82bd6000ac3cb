"""Finds out which nodes a waiting node waits for: those whose learners are not waiting too."""

from collections.abc import Callable

from p2pdml.names import NodeId
from p2pdml.protocol.messages import Busy, Probe
from p2pdml.protocol.port import Port

# Several waiting nodes share one probe, and each busy node answers once, within this interval.
MIN_PROBE_INTERVAL_S = 2.0


class StallProber:
    def __init__(self, port: Port, is_busy: Callable[[], bool]) -> None:
        # The nodes that answered the latest probe.
        self.busy_nodes: set[NodeId] = set()
        self._port = port
        self._is_busy = is_busy
        self._next_probe_s = 0.0

    def send_probe(self, source: NodeId | None = None) -> None:
        port = self._port
        if port.clock.time() < self._next_probe_s:
            return
        self._next_probe_s = port.clock.time() + MIN_PROBE_INTERVAL_S
        self.busy_nodes = set()
        port.broadcast(port.view.shallow_tree, Probe(port.view.key), source)
        if self._is_busy():
            port.broadcast(port.view.shallow_tree, Busy(port.view.key, port.node))

    def receive(self, peer: NodeId, message: Probe | Busy) -> None:
        view = self._port.view
        if isinstance(message, Probe):
            self.send_probe(peer)
        elif message.node in view.graph and message.node not in self.busy_nodes:
            self.busy_nodes.add(message.node)
            self._port.broadcast(view.shallow_tree, message, peer)
