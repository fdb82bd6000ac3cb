"""The gRPC transport between hosts, whose roster can change and whose operators ask questions.

The protocol assumes that a receiver knows all that the sender knew. So a link opens only between
equal versions of the roster, and a newer one goes out on every link before this node acts on it.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import grpc
from msgspec import structs

from p2pdml.errors import Error, PeerError
from p2pdml.names import NodeId, node_id, node_name
from p2pdml.network import calls, frames
from p2pdml.network.channels import Identity, LinkLimits
from p2pdml.network.duplicates import Conflict, DuplicateDetector
from p2pdml.network.frames import Hello, Report, SignedRoster
from p2pdml.network.grpc_transport import (
    SERVICE,
    Directory,
    GrpcTransport,
    RefusedError,
    caller_names,
)
from p2pdml.network.health import Health
from p2pdml.network.link import Link
from p2pdml.network.rates import Allowance
from p2pdml.protocol.messages import Inquiry, LinkState, Message
from p2pdml.protocol.transport import Listener

log = logging.getLogger(__name__)

# The name that the holder of the authority's key calls by.
OPERATOR = "operator"
# Dials and questions, for each certified name. An honest caller makes a few a second.
CALL_BURST, CALLS_PER_SECOND = 200, 50
# On each link, of the messages that cost the receiver far more than the sender.
NEWS_BURST, NEWS_PER_SECOND = 20_000, 1000
_NEWS = frozenset({LinkState, Inquiry, SignedRoster, Report})
# The details of ALREADY_EXISTS, by which of the two copies started first.
_EARLIER_COPY = "another process, which started earlier, is linked as that node"
_LATER_COPY = "another process, which started later, is linked as that node"


class Keeper(Directory, Protocol):
    """Holds the signed roster."""

    @property
    def version(self) -> int: ...

    @property
    def signed(self) -> bytes: ...

    def offer(self, signed: bytes) -> bool:
        """Take this roster if it is newer, and say so. Raises ValueError if it is not genuine."""


class HostTransport(GrpcTransport):
    """Set these as well before `listen`."""

    on_roster: Callable[[], None]
    on_shut_out: Callable[[Error], None]
    on_link_ended: Callable[[NodeId], None]
    report: Callable[[], bytes]

    def __init__(
        self, node: NodeId, identity: Identity, keeper: Keeper, limits: LinkLimits, *, session: int
    ) -> None:
        super().__init__(node, identity, keeper, limits, session=session)
        self.health = Health()
        self._keeper = keeper
        self._duplicates = DuplicateDetector(limits.silence_s)
        self._calls: dict[str, Allowance] = defaultdict(
            lambda: Allowance(CALL_BURST, per_second=CALLS_PER_SECOND)
        )

    def take_roster(self, signed: bytes) -> None:
        """Act on this roster if it is newer. Raises PeerError if it is not the authority's."""
        keeper = self._keeper
        pinned = {peer: keeper.certified_name(peer) for peer in self._links}
        try:
            if not keeper.offer(signed):
                return
        except ValueError as error:
            raise PeerError(f"its roster is not genuine: {error}") from error
        ousted = {
            peer: self._links.pop(peer)
            for peer, name in pinned.items()
            if name != keeper.certified_name(peer)
        }
        message = SignedRoster(keeper.signed)
        for peer in self._links:
            self.send(peer, message)
        for peer, link in ousted.items():
            link.abort()
            self.listener.link_down(peer)
        self.on_roster()

    def hang_up(self, peers: Iterable[NodeId]) -> None:
        for peer in peers:
            self._drop(peer)

    def _add_services(self, server: grpc.aio.Server) -> None:
        answers = {"SwapRosters": self._swap_rosters, "Status": self._tell_status}
        handlers: dict[str, Any] = {
            name: grpc.unary_unary_rpc_method_handler(answer) for name, answer in answers.items()
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
        super()._add_services(server)
        self.health.add_to(server, self._admit_caller)

    async def _swap_rosters(self, frame: bytes, context: Any) -> bytes:
        try:
            self._count_call(caller_names(context))
            # First, because the caller may be a member only by the roster that it brings.
            self.take_roster(calls.content_of(frame, SignedRoster))
            self._vet_member(caller_names(context))
        except (PeerError, RefusedError) as error:
            await self._refuse(context, error)
        return frames.encode(SignedRoster(self._keeper.signed))[0]

    async def _tell_status(self, _frame: bytes, context: Any) -> bytes:
        await self._admit_caller(context)
        return frames.encode(Report(self.report()))[0]

    async def _admit_caller(self, context: Any) -> None:
        try:
            self._count_call(caller_names(context))
            self._vet_member(caller_names(context))
        except RefusedError as error:
            await self._refuse(context, error)

    def _count_call(self, names: list[str]) -> None:
        # By the pinned name, so that a replaced key cannot use up its successor's allowance.
        if not self._calls[names[-1]].take():
            raise RefusedError(
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                f"{names[0]} calls more than {CALLS_PER_SECOND} times a second",
            )

    def _vet_member(self, names: list[str]) -> None:
        if names[0] == OPERATOR:
            return
        try:
            pinned = self._keeper.certified_name(node_id(names[0]))
        except ValueError:
            pinned = None
        if pinned not in names:
            fate = "'s key has been replaced" if pinned else " has been removed from the network"
            raise RefusedError(grpc.StatusCode.UNAUTHENTICATED, names[0] + fate)

    def _vet_in_roster(self, hello: Hello, certified_names: list[str]) -> None:
        self._count_call(certified_names)
        if hello.roster_version != self._keeper.version:
            raise RefusedError(grpc.StatusCode.OUT_OF_RANGE, "the rosters differ")
        self._vet_member(certified_names)
        super()._vet_in_roster(hello, certified_names)
        self._refuse_other_incarnation(hello)

    def _refuse_other_incarnation(self, hello: Hello) -> None:
        link = self._links.get(hello.node)
        if link is None or link.hello.incarnation == hello.incarnation:
            return
        conflict = Conflict(hello.node, link.hello.incarnation, hello.incarnation)
        if not self._duplicates.is_proven(conflict, time.monotonic()):
            raise RefusedError(grpc.StatusCode.ABORTED, "its previous link has not ended yet")
        is_caller_later = conflict.calling_incarnation > conflict.linked_incarnation
        reason = _EARLIER_COPY if is_caller_later else _LATER_COPY
        raise RefusedError(grpc.StatusCode.ALREADY_EXISTS, reason)

    def _stop_as_duplicate(self, peer: NodeId) -> None:
        name = node_name(self._node)
        self.on_shut_out(
            Error(
                f"{name} is already running elsewhere and linked to {node_name(peer)}, so this is "
                "a copy of its directory; give each host its own node directory (`p2pdml add` "
                f"makes one), or stop the other {name} first"
            )
        )

    def _hello(self, peer: NodeId) -> Hello:
        return structs.replace(super()._hello(peer), roster_version=self._keeper.version)

    async def _dial_failed(
        self,
        peer: NodeId,
        address: str,
        channel: grpc.aio.Channel,
        code: grpc.StatusCode | None,
        reason: str,
    ) -> None:
        # If each copy has some of the neighbours, only the later one stops.
        if code is grpc.StatusCode.ALREADY_EXISTS and not (reason == _LATER_COPY and self._links):
            self._stop_as_duplicate(peer)
            return
        if code not in (grpc.StatusCode.OUT_OF_RANGE, grpc.StatusCode.UNAUTHENTICATED):
            await super()._dial_failed(peer, address, channel, code, reason)
            return
        try:
            own = SignedRoster(self._keeper.signed)
            self.take_roster(await calls.ask(channel, own, self._limits.silence_s))
        except calls.ShutOutError as error:
            self.on_shut_out(Error(f"{node_name(peer)} says that {error}"))
        except PeerError as error:
            text = f"cannot swap rosters with {node_name(peer)}: {error}"
            self._complain(peer, text, logging.WARNING)

    async def _run(self, link: Link) -> None:
        # Otherwise the roster changed during the greeting, and the next dial sorts that out.
        if link.hello.roster_version == self._keeper.version:
            await super()._run(link)

    async def _carry(self, link: Link) -> None:
        self.listener.link_up(link.peer)
        try:
            await link.run(_Screen(self.listener, self.take_roster))
        finally:
            self.on_link_ended(link.peer)


class _Screen:
    """A `Listener` for one link, which takes the rosters out and bounds the rate of news."""

    def __init__(self, listener: Listener, take_roster: Callable[[bytes], None]) -> None:
        self._listener = listener
        self._take_roster = take_roster
        self._news = Allowance(NEWS_BURST, per_second=NEWS_PER_SECOND)

    def link_up(self, peer: NodeId) -> None:
        self._listener.link_up(peer)

    def link_down(self, peer: NodeId) -> None:
        self._listener.link_down(peer)

    def room(self, peer: NodeId) -> None:
        self._listener.room(peer)

    def receive(self, peer: NodeId, message: Message) -> None:
        if type(message) in _NEWS:
            if not self._news.take():
                raise PeerError(f"it sent more than {NEWS_PER_SECOND:,} notices a second")
            if isinstance(message, SignedRoster):
                self._take_roster(message.content)
                return
            if isinstance(message, Report):
                raise PeerError("it sent a Report frame out of turn")
        self._listener.receive(peer, message)
