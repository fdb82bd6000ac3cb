"""A node's way out, as its conversations see it."""

from p2pdml.models.space import Space
from p2pdml.names import NodeId
from p2pdml.protocol.membership import Membership
from p2pdml.protocol.messages import Message, Piece, Supplement
from p2pdml.protocol.transport import Clock, Transport
from p2pdml.topology.tree import Tree


class Port:
    """Sends within the current view, holding messages for neighbours that are yet to start."""

    def __init__(
        self, node: NodeId, membership: Membership, transport: Transport, clock: Clock
    ) -> None:
        self.node = node
        self.view = membership.view
        self.linked = membership.linked
        self.membership = membership
        self.clock = clock
        self.space: Space | None = None
        self._transport = transport
        self._held: dict[NodeId, list[Message]] = {}

    def send(self, peer: NodeId, message: Message) -> None:
        if peer not in self.linked:
            self._held.setdefault(peer, []).append(message)
            return
        if self.space is not None and isinstance(message, Piece):
            for payload in message.payloads:
                if supplement := self.space.supplement(payload, peer):
                    self._transport.send(peer, Supplement(supplement))
        self._transport.send(peer, message)

    def broadcast(self, tree: Tree, message: Message, source: NodeId | None = None) -> None:
        """Send `message` to every neighbour in `tree` except the one that it came from."""
        for peer in tree.neighbours(self.node):
            if peer != source:
                self.send(peer, message)

    def has_room(self, peer: NodeId) -> bool:
        return peer in self.linked and self._transport.has_room(peer)

    def link_up(self, peer: NodeId) -> None:
        for message in self._held.pop(peer, ()):
            self.send(peer, message)

    def start_over(self) -> None:
        """Make everyone change view, and so reconcile their references."""
        self.clock.call_later(0, self.membership.renew)

    def change_view(self) -> None:
        self.view = self.membership.view
        self._held.clear()
