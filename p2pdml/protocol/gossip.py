"""Plain neighbour averaging, the baseline that other peer-to-peer systems use."""

from collections import deque

from p2pdml.errors import PeerError
from p2pdml.models.space import Model
from p2pdml.names import NodeId
from p2pdml.protocol.messages import Gossip
from p2pdml.protocol.port import Port
from p2pdml.protocol.replica import Replica, Snapshot
from p2pdml.protocol.transfer import Assembly, check_weight


def mixing_share(weight: float, other_weight: float, degree: int, other_degree: int) -> float:
    """How far a node moves toward one neighbour. Metropolis weights keep the weighted mean.

    >>> mixing_share(1, 1, 2, 3)
    0.25
    """
    return min(weight, other_weight) / (weight * (1 + max(degree, other_degree)))


class Gossiper:
    """Exchanges models with every neighbour, within one view."""

    def __init__(self, port: Port, replica: Replica) -> None:
        self._port = port
        self._replica = replica
        self._inbox: dict[NodeId, deque[tuple[Model | None, float]]] = {
            peer: deque() for peer in port.view.graph[port.node]
        }
        self._incoming: dict[NodeId, Assembly] = {}
        self._own: Snapshot | None = None

    def receive(self, peer: NodeId, message: Gossip) -> None:
        # A neighbour can be one exchange ahead, and no more.
        if peer not in self._inbox or len(self._inbox[peer]) >= 2:
            raise PeerError("it gossiped out of turn")
        check_weight(message.weight)
        if not message.payloads:
            self._inbox[peer].append((None, 0.0))
            return
        model = self._incoming.setdefault(peer, Assembly(self._replica.space, None, 0))
        model.receive(message)
        if model.is_whole:
            self._inbox[peer].append((self._incoming.pop(peer).model, message.weight))

    def advance(self) -> bool:
        """Take the next step of an exchange, and say whether that completed it."""
        port, replica = self._port, self._replica
        if replica.barrier:
            for peer, waiting in self._inbox.items():
                while waiting:
                    if waiting.popleft()[0] is not None:
                        port.send(peer, Gossip(port.view.key, 0, ()))
        if not replica.gossiping:
            return False
        if self._own is None:
            self._own = replica.snapshot()
            self._send(self._own)
        if not all(self._inbox.values()):
            return False
        replica.apply_gossip(self._own, self._mix(self._own), port.view.learners)
        self._own, replica.gossiping = None, False
        return True

    def _send(self, own: Snapshot) -> None:
        port, space = self._port, self._replica.space
        for index in range(space.piece_count):
            payloads = (space.encode(space.piece(own.model, index), 0.0),)
            for peer in self._inbox:
                port.send(peer, Gossip(port.view.key, index, payloads, own.weight))

    def _mix(self, own: Snapshot) -> Model:
        graph, mixed = self._port.view.graph, own.model
        for peer, waiting in self._inbox.items():
            model, weight = waiting.popleft()
            if model is not None and own.weight:
                share = mixing_share(own.weight, weight, len(self._inbox), len(graph[peer]))
                mixed = mixed + (model - own.model) * share
        return self._replica.space.limit(mixed, None)
