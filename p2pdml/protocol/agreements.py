"""One answer from all nodes on a named topic, such as the columns or the model's layout.

Offers are merged on their way up the tree, and the root's merge is the agreement. It goes to each
node that inquires, then or later, so a late joiner learns it from its neighbours.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from p2pdml.errors import PeerError
from p2pdml.names import NodeId
from p2pdml.protocol.messages import Agreed, Inquiry, Offer
from p2pdml.protocol.port import Port

# Takes the topic and at least one offer. Must be associative; raises ValueError on a bad offer.
Merge = Callable[[str, Sequence[bytes]], bytes]

MAX_OPEN_TOPICS = 1024
MAX_TOPIC_LENGTH = 1024


@dataclass
class _Topic:
    own: bytes | None = None
    only_to_root: bool = False
    # The rest holds for one view.
    offers: dict[NodeId, bytes] = field(default_factory=dict)
    inquirers: set[NodeId] = field(default_factory=set)
    inquired: bool = False
    offered: bool = False


class Agreements:
    def __init__(
        self,
        port: Port,
        merge: Merge,
        is_everyone_here: Callable[[], bool],
        notify: Callable[[], None],
    ) -> None:
        self.results: dict[str, bytes] = {}
        # At the root: what was gathered on topics whose content goes no further.
        self.gathered: dict[str, bytes] = {}
        self._port = port
        self._merge = merge
        self._is_everyone_here = is_everyone_here
        self._notify = notify
        self._open: dict[str, _Topic] = {}
        self._abstains = False

    def offer(self, name: str, content: bytes, only_to_root: bool = False) -> None:
        """Take part in a topic. Empty content adds nothing."""
        if name not in self.results:
            topic = self._open.setdefault(name, _Topic())
            topic.own, topic.only_to_root = content, only_to_root
            self._advance(name)

    def abstain(self) -> None:
        """Add nothing to further topics, rather than keep the others waiting."""
        self._abstains = True
        for name in list(self._open):
            self._advance(name)

    def change_view(self) -> None:
        self._open = {
            name: _Topic(topic.own, topic.only_to_root)
            for name, topic in self._open.items()
            if topic.own is not None
        }
        for name in list(self._open):
            self._advance(name)

    def receive(self, peer: NodeId, message: Inquiry | Offer | Agreed) -> None:
        name = message.topic
        if name in self.results:
            if isinstance(message, Inquiry):
                self._port.send(peer, Agreed(name, self.results[name]))
        elif isinstance(message, Agreed):
            if name in self._open:
                self._open[name].inquirers.discard(peer)
                self._settle(name, message.content)
        else:
            if len(self._open) >= MAX_OPEN_TOPICS or len(name) > MAX_TOPIC_LENGTH:
                raise PeerError("it opened too many topics, or one with too long a name")
            topic = self._open.setdefault(name, _Topic())
            if isinstance(message, Inquiry):
                topic.inquirers.add(peer)
            else:
                topic.offers[peer] = message.content
            self._advance(name)

    def _advance(self, name: str) -> None:
        port, topic = self._port, self._open[name]
        if topic.offered or (topic.own is None and not self._abstains):
            return
        tree = port.view.shallow_tree
        if not topic.inquired:
            topic.inquired = True
            for peer in tree.neighbours(port.node):
                port.send(peer, Inquiry(port.view.key, name))
        children, parent = tree.children[port.node], tree.parents[port.node]
        if len(topic.offers) < len(children) or not topic.offers.keys() >= set(children):
            return
        if parent is None and not (self.results or self._is_everyone_here()):
            return  # The first agreement starts the run, and that takes the whole roster.
        offers = [offer for offer in (topic.own, *map(topic.offers.get, children)) if offer]
        merged = self._merge(name, offers) if offers else b""
        topic.offered = True
        topic.offers.clear()
        if parent is not None:
            port.send(parent, Offer(port.view.key, name, merged))
        elif topic.only_to_root:
            self.gathered[name] = merged
            self._settle(name, b"")
        else:
            self._settle(name, merged)

    def _settle(self, name: str, content: bytes) -> None:
        self.results[name] = content
        for peer in sorted(self._open.pop(name).inquirers):
            self._port.send(peer, Agreed(name, content))
        self._notify()
