"""All that the protocol asks of the world: links and a clock.

The protocol is a set of state machines. They are called on one thread, never block, and act only
through these interfaces, so the same code runs over gRPC and in the simulator.
"""

from collections.abc import Callable, Collection
from typing import Protocol

from p2pdml.names import NodeId
from p2pdml.protocol.messages import Message


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    """An asyncio loop is one."""

    def time(self) -> float: ...

    def call_later(self, delay_s: float, callback: Callable[[], object], /) -> Timer: ...


class Listener(Protocol):
    """Hears from a transport, but never from inside one of its own calls to it."""

    def link_up(self, peer: NodeId) -> None: ...

    def link_down(self, peer: NodeId) -> None: ...

    def receive(self, peer: NodeId, message: Message) -> None:
        """Raises PeerError if the message breaks the protocol; the link is then reset."""

    def room(self, peer: NodeId) -> None:
        """A link that had no room has some again."""


class Transport(Protocol):
    """Links that deliver in order and lose nothing until they go down, which both ends notice."""

    def want(self, peers: Collection[NodeId]) -> None:
        """Keep trying to link to these peers, and hang up on any others that this node dialled."""

    def send(self, peer: NodeId, message: Message) -> None:
        """Queue a message; without a link it is dropped."""

    def has_room(self, peer: NodeId) -> bool:
        """Whether more may be queued without piling up."""
