"""The in-memory transport: links with latency, bandwidth and faults, on a virtual clock.

Links behave as TCP streams do. While a direction is blocked its messages wait, and if that lasts
for the timeout, each end gives the link up. Messages are counted as their encoded frames.
"""

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from p2pdml.names import NodeId
from p2pdml.network import frames
from p2pdml.network.clock import VirtualClock
from p2pdml.network.ledger import Ledger, wire_bytes
from p2pdml.protocol.messages import Message
from p2pdml.protocol.transport import Listener

Latency = Callable[[NodeId, NodeId], float]


@dataclass(eq=False, slots=True)
class _End:
    """One end of a link."""

    host: "Endpoint"
    dialled: bool
    other: "_End" = field(init=False)
    is_open: bool = True
    last_arrival_s: float = 0.0
    # What could not be handed over yet; None stands for the other end hanging up.
    waiting: deque[Message | None] = field(default_factory=deque)


class _Timer:
    def __init__(self, callback: Callable[[], object]) -> None:
        self.callback: Callable[[], object] | None = callback

    def cancel(self) -> None:
        self.callback = None

    def fire(self) -> None:
        if self.callback:
            self.callback()


class Endpoint:
    """One life of one node: its `Transport` and its `Clock`."""

    listener: Listener

    def __init__(self, network: "MemoryNetwork", node: NodeId, bytes_per_s: float | None) -> None:
        self.node = node
        self.ledger = Ledger()
        self.is_alive = True
        self.is_stalled = False
        self.ends: dict[NodeId, _End] = {}
        self.wanted: set[NodeId] = set()
        self.deferred: deque[Callable[[], object]] = deque()
        self._network = network
        self._clock = network.clock
        self._bytes_per_s = bytes_per_s
        self._sending_until_s = self._receiving_until_s = 0.0

    def time(self) -> float:
        return self._clock.now_s

    def call_later(self, delay_s: float, callback: Callable[[], object]) -> _Timer:
        timer = _Timer(callback)
        self._clock.call_at(self._clock.now_s + delay_s, self.run, timer.fire)
        return timer

    def post(self, callback: Callable[[], object]) -> None:
        self._clock.call_at(self._clock.now_s, self.run, callback)

    def run(self, callback: Callable[[], object]) -> None:
        if self.is_stalled:
            self.deferred.append(callback)
        elif self.is_alive:
            callback()

    def want(self, peers: Collection[NodeId]) -> None:
        before, self.wanted = self.wanted, set(peers)
        for peer in sorted(self.wanted - before):
            self._network.dial_soon(self.node, peer)
        if before - self.wanted:
            self.post(self._hang_up_unwanted)

    def has_room(self, peer: NodeId) -> bool:
        if self._sending_until_s <= self._clock.now_s:
            return True
        self._clock.call_at(self._sending_until_s, self.run, lambda: self.listener.room(peer))
        return False

    def send(self, peer: NodeId, message: Message) -> None:
        end = self.ends.get(peer)
        if end is None:
            return
        network, far_end = self._network, end.other
        size = network.size_of(message)
        self.ledger.record(peer, message, size)
        start_s = done_s = self._clock.now_s
        if self._bytes_per_s:
            start_s = max(start_s, self._sending_until_s)
            done_s = self._sending_until_s = start_s + size / self._bytes_per_s
        latency_s, receiver = network.latency_s(self.node, peer), far_end.host
        if receiver._bytes_per_s:
            start_s = max(start_s, receiver._receiving_until_s)
            receiver._receiving_until_s = start_s + size / receiver._bytes_per_s
            done_s = max(done_s, receiver._receiving_until_s)
        network.carry(far_end, message, done_s + latency_s)

    def _hang_up_unwanted(self) -> None:
        for peer, end in sorted(self.ends.items()):
            if end.dialled and peer not in self.wanted:
                self._network.close(end)


class MemoryNetwork:
    def __init__(self, clock: VirtualClock, latency_s: Latency, silence_s: float) -> None:
        self.clock = clock
        self.latency_s = latency_s
        self.hosts: dict[NodeId, Endpoint] = {}
        self._silence_s = silence_s
        self._blocked: set[tuple[NodeId, NodeId]] = set()
        self._silent_since_s: dict[_End, float] = {}
        self._last_sized: tuple[Message | None, int] = None, 0

    def add_host(self, node: NodeId, bytes_per_s: float | None = None) -> Endpoint:
        """Start a node, or restart it. Set the endpoint's `listener` before time moves on."""
        is_restart = node in self.hosts
        self.hosts[node] = Endpoint(self, node, bytes_per_s)
        if is_restart:
            self._redial()
        return self.hosts[node]

    def stop_host(self, node: NodeId, *, crash: bool) -> None:
        """End a node's life. In a crash, what it has sent but not delivered is lost."""
        host = self.hosts[node]
        host.is_alive = host.is_stalled = False
        for _, end in sorted(host.ends.items()):
            if crash:
                self.clock.call_at(self.clock.now_s, self._arrive, end.other, None)
            self.close(end)

    def block(self, directions: Collection[tuple[NodeId, NodeId]]) -> None:
        """Silently stop whatever goes from the first node of a pair to the second."""
        self._blocked.update(directions)
        self._watch_silence()

    def unblock(self, directions: Collection[tuple[NodeId, NodeId]]) -> None:
        self._blocked.difference_update(directions)
        self._recover()

    def stall(self, node: NodeId) -> None:
        self.hosts[node].is_stalled = self.hosts[node].is_alive
        self._watch_silence()

    def thaw(self, node: NodeId) -> None:
        host = self.hosts[node]
        host.is_stalled = False
        while host.deferred:
            host.run(host.deferred.popleft())
        self._recover()

    def size_of(self, message: Message) -> int:
        # A result goes to several neighbours in a row.
        if message is not self._last_sized[0]:
            self._last_sized = message, wire_bytes(frames.encode(message))
        return self._last_sized[1]

    def carry(self, end: _End, message: Message | None, arrival_s: float) -> None:
        if arrival_s > end.last_arrival_s:
            end.last_arrival_s = arrival_s
        self.clock.call_at(end.last_arrival_s, self._arrive, end, message)

    def dial_soon(self, node: NodeId, peer: NodeId) -> None:
        self.clock.call_at(
            self.clock.now_s + 2 * self.latency_s(node, peer), self._dial, node, peer
        )

    def close(self, end: _End) -> None:
        if not end.is_open:
            return
        host, peer = end.host, end.other.host.node
        end.is_open = False
        del host.ends[peer]
        self._silent_since_s.pop(end, None)
        self.carry(end.other, None, self.clock.now_s + self.latency_s(host.node, peer))
        if host.is_alive:
            host.listener.link_down(peer)
            self.dial_soon(host.node, peer)

    def _dial(self, node: NodeId, peer: NodeId) -> None:
        caller, callee = self.hosts[node], self.hosts.get(peer)
        if callee is None or peer in caller.ends or peer not in caller.wanted:
            return
        if not (caller.is_alive and callee.is_alive) or self._is_silent(caller, callee):
            return
        if node in callee.ends:
            self.close(callee.ends[node])
        near, far = _End(caller, dialled=True), _End(callee, dialled=False)
        near.other, far.other = far, near
        caller.ends[peer], callee.ends[node] = near, far
        callee.listener.link_up(node)
        caller.listener.link_up(peer)

    def _arrive(self, end: _End, message: Message | None) -> None:
        if not end.is_open:
            return
        host, sender = end.host, end.other.host.node
        if end.waiting or host.is_stalled or (sender, host.node) in self._blocked:
            end.waiting.append(message)
        elif message is None:
            self.close(end)
        else:
            host.listener.receive(sender, message)

    def _is_silent(self, a: Endpoint, b: Endpoint) -> bool:
        either_way = {(a.node, b.node), (b.node, a.node)}
        return a.is_stalled or b.is_stalled or not self._blocked.isdisjoint(either_way)

    def _open_ends(self) -> list[_End]:
        return [end for host in self.hosts.values() for _, end in sorted(host.ends.items())]

    def _watch_silence(self) -> None:
        now_s = self.clock.now_s
        for end in self._open_ends():
            if not self._is_silent(end.host, end.other.host):
                self._silent_since_s.pop(end, None)
            elif end not in self._silent_since_s:
                self._silent_since_s[end] = now_s
                # The two ends ping at different moments, and so give up at different ones.
                patience_s = self._silence_s * (1.0 if end.dialled else 0.8)
                self.clock.call_at(now_s + patience_s, self._time_out, end, now_s)

    def _time_out(self, end: _End, since_s: float) -> None:
        if self._silent_since_s.get(end) == since_s:
            end.host.run(lambda: self.close(end))

    def _recover(self) -> None:
        self._watch_silence()
        for end in self._open_ends():
            waiting, end.waiting = end.waiting, deque()
            for message in waiting:
                self._arrive(end, message)
        self._redial()

    def _redial(self) -> None:
        for node, host in self.hosts.items():
            for peer in sorted(host.wanted - host.ends.keys()):
                self.dial_soon(node, peer)
