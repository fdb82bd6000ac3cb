"""The gRPC transport: every node is a server, and either end of an edge may dial its one stream."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, Protocol

import grpc

from p2pdml.errors import InputError, PeerError
from p2pdml.names import NodeId, node_name
from p2pdml.network import frames
from p2pdml.network.channels import Identity, LinkLimits, make_channel, make_server
from p2pdml.network.frames import WIRE_VERSION, Hello
from p2pdml.network.ledger import Ledger, wire_bytes
from p2pdml.network.link import STREAM_ERRORS, Link, Stream
from p2pdml.network.reasons import explain, is_about_tls
from p2pdml.protocol.messages import Message
from p2pdml.protocol.transport import Listener

log = logging.getLogger(__name__)

SERVICE = "p2pdml.Peer"
# The lower-numbered end dials first, so that two streams rarely cross.
_COURTESY_S = 0.5
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.01, 1.0
_LINGER_S = 5.0


class Directory(Protocol):
    def address(self, node: NodeId) -> str | None:
        """Where `node` listens; None if it only dials out, or has not said yet."""

    def certified_name(self, node: NodeId) -> str | None:
        """The name that `node`'s certificate must hold; None if it is not in the roster."""


class RefusedError(Exception):
    def __init__(self, code: grpc.StatusCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def caller_names(context: Any) -> list[str]:
    """The names in the caller's certificate, the plain one first."""
    return sorted((name.decode() for name in context.peer_identities() or [b"nobody"]), key=len)


class GrpcTransport:
    """A `Transport`. Set `listener` and `admits` before `listen`; use it on one asyncio loop."""

    listener: Listener
    admits: Callable[[NodeId], bool]

    def __init__(
        self,
        node: NodeId,
        identity: Identity,
        directory: Directory,
        limits: LinkLimits,
        *,
        session: int = 0,
    ) -> None:
        self.ledger = Ledger()
        # May be replaced at any time; new connections use the new one.
        self.identity = identity
        self._node = node
        self._directory = directory
        self._limits = limits
        self._session = session
        # The start time, so that the later of two copies of a node can be identified.
        self._incarnation = time.time_ns()
        self._server: grpc.aio.Server | None = None
        self._links: dict[NodeId, Link] = {}
        self._link_counts: Counter[NodeId] = Counter()
        self._dialers: dict[NodeId, asyncio.Task[None]] = {}
        self._greeting: set[NodeId] = set()
        self._changed = asyncio.Condition()
        self._complaints: dict[NodeId | str, str] = {}
        self._framer = frames.Framer()
        self._is_closing = False

    async def listen(self, bind: str) -> int:
        """Start serving, and return the port."""
        try:
            self._server, port = make_server(lambda: self.identity, bind, self._limits)
        except RuntimeError as error:
            raise InputError(
                f"{node_name(self._node)} cannot listen on {bind}: the port is in use, or the "
                "address is not this machine's; free the port, or choose another with --bind"
            ) from error
        self._add_services(self._server)
        await self._server.start()
        return port

    async def close(self, *, flush: bool) -> None:
        """Hang up on everyone; with `flush`, only after both ends have sent all they queued."""
        self._is_closing = True
        if flush:
            for link in self._links.values():
                link.finish()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_S), self._changed:
                    await self._changed.wait_for(lambda: not self._links)
        for link in self._links.values():
            link.abort()
        for dialer in self._dialers.values():
            dialer.cancel()
        await asyncio.gather(*self._dialers.values(), return_exceptions=True)
        if self._server:
            await self._server.stop(_LINGER_S if flush else 0.1)

    def want(self, peers: Collection[NodeId]) -> None:
        if self._is_closing:
            return
        for peer in self._dialers.keys() - set(peers):
            self._dialers.pop(peer).cancel()
        for peer in set(peers) - self._dialers.keys():
            self._dialers[peer] = asyncio.create_task(self._keep_linked(peer))

    def send(self, peer: NodeId, message: Message) -> None:
        if link := self._links.get(peer):
            link.send(message)

    def has_room(self, peer: NodeId) -> bool:
        return peer in self._links and self._links[peer].has_room()

    def _add_services(self, server: grpc.aio.Server) -> None:
        handler: Any = grpc.stream_stream_rpc_method_handler(self._serve)
        service = grpc.method_handlers_generic_handler(SERVICE, {"Link": handler})
        server.add_generic_rpc_handlers([service])

    async def _keep_linked(self, peer: NodeId) -> None:
        loop, directory, retry_s = asyncio.get_running_loop(), self._directory, _FIRST_RETRY_S
        while True:
            async with self._changed:
                await self._changed.wait_for(lambda: peer not in self._links)
            if self._node > peer and directory.address(peer) and directory.address(self._node):
                await asyncio.sleep(_COURTESY_S)
            address, name = directory.address(peer), directory.certified_name(peer)
            if address and name and peer not in self._links and not self._is_closing:
                dialled_at_s = loop.time()
                async with make_channel(self.identity, name, address, self._limits) as channel:
                    await self._dial(peer, address, channel)
                lasted = loop.time() - dialled_at_s > self._limits.silence_s
                retry_s = _FIRST_RETRY_S if lasted else min(2 * retry_s, _LONGEST_RETRY_S)
            await asyncio.sleep(retry_s)

    async def _dial(self, peer: NodeId, address: str, channel: grpc.aio.Channel) -> None:
        call: Any = channel.stream_stream(f"/{SERVICE}/Link")()
        try:
            async with asyncio.timeout(2 * self._limits.silence_s):
                await call.wait_for_connection()
                if peer in self._links:
                    return  # The peer's dial got through first.
                self._greeting.add(peer)
                await self._say_hello(call, peer)
                hello = await self._hear_hello(call)
        except (*STREAM_ERRORS, TimeoutError, PeerError, RefusedError) as error:
            code = await call.code() if call.done() else getattr(error, "code", None)
            reason = await call.details() if call.done() else str(error) or "no answer"
            self._greeting.discard(peer)
            await self._dial_failed(peer, address, channel, code, reason)
            return
        finally:
            self._greeting.discard(peer)
        link = self._links.get(peer)
        # Otherwise another copy of the peer dialled in during the greeting, and keeps its link.
        if link is None or link.hello.incarnation == hello.incarnation:
            await self._run(self._make_link(peer, call, hello))

    async def _dial_failed(
        self,
        peer: NodeId,
        address: str,
        channel: grpc.aio.Channel,
        code: grpc.StatusCode | None,
        reason: str,
    ) -> None:
        if code in (grpc.StatusCode.ABORTED, grpc.StatusCode.CANCELLED):
            return
        is_absent = code in (grpc.StatusCode.UNAVAILABLE, None) and not is_about_tls(reason)
        text = f"cannot link to {node_name(peer)} at {address}: {explain(reason)}"
        self._complain(peer, text, logging.INFO if is_absent else logging.WARNING)

    async def _serve(self, _requests: Any, context: Any) -> None:
        try:
            async with asyncio.timeout(2 * self._limits.silence_s):
                # Left to the first write, this could be cancelled with it, and then gRPC would
                # fail to end the stream.
                await context.send_initial_metadata(())
                hello = await self._hear_hello(context)
            self._vet(hello, caller_names(context))
        except (*STREAM_ERRORS, TimeoutError):
            return
        except (PeerError, RefusedError) as error:
            await self._refuse(context, error)
        await self._run(self._make_link(hello.node, context, hello))

    async def _refuse(self, context: Any, error: Exception) -> None:
        code = getattr(error, "code", grpc.StatusCode.INVALID_ARGUMENT)
        if code not in (grpc.StatusCode.ABORTED, grpc.StatusCode.OUT_OF_RANGE):
            caller = caller_names(context)[0]
            self._complain(caller, f"refused {caller}: {error}", logging.WARNING)
        await context.abort(code, str(error))

    def _vet(self, hello: Hello, certified_names: list[str]) -> None:
        peer, name, codes = hello.node, node_name(hello.node), grpc.StatusCode
        if name not in certified_names:
            raise RefusedError(
                codes.PERMISSION_DENIED,
                f"it claims to be {name}, but its certificate is {certified_names[0]}'s",
            )
        self._vet_in_roster(hello, certified_names)
        if self._is_closing or hello.session != self._session:
            raise RefusedError(codes.ABORTED, "not in the same session yet")
        link = self._links.get(peer)
        if (link and link.hello == hello) or (peer in self._greeting and self._node < peer):
            raise RefusedError(codes.ABORTED, "two dials crossed")

    def _vet_in_roster(self, hello: Hello, certified_names: list[str]) -> None:
        if hello.node == self._node or not self.admits(hello.node):
            raise RefusedError(
                grpc.StatusCode.PERMISSION_DENIED,
                f"{node_name(hello.node)} is not a neighbour of {node_name(self._node)} "
                "in the roster",
            )

    def _hello(self, peer: NodeId) -> Hello:
        count = self._link_counts[peer]
        return Hello(WIRE_VERSION, self._node, self._session, self._incarnation, count)

    async def _say_hello(self, stream: Stream, peer: NodeId) -> None:
        hello = self._hello(peer)
        encoded = frames.encode(hello)
        self.ledger.record(peer, hello, wire_bytes(encoded))
        await stream.write(encoded[0])

    async def _hear_hello(self, stream: Stream) -> Hello:
        frame = await stream.read()
        if not isinstance(frame, bytes):
            raise RefusedError(grpc.StatusCode.ABORTED, "it hung up")
        hello = frames.decode(frame)
        if not isinstance(hello, Hello):
            raise PeerError("it did not begin with a hello")
        if hello.wire_version != WIRE_VERSION:
            raise RefusedError(
                grpc.StatusCode.FAILED_PRECONDITION,
                f"{node_name(hello.node)} speaks wire version {hello.wire_version} and "
                f"{node_name(self._node)} speaks {WIRE_VERSION}; install the same p2pdml on both",
            )
        return hello

    def _make_link(self, peer: NodeId, stream: Stream, hello: Hello) -> Link:
        return Link(peer, stream, hello, self.ledger, self._framer, self._limits.heartbeat_gap_s)

    async def _run(self, link: Link) -> None:
        peer = link.peer
        if not link.is_dialled:
            link.send(self._hello(peer))
        self._drop(peer)
        self._links[peer] = link
        self._link_counts[peer] += 1
        self._complaints.pop(peer, None)
        try:
            await self._carry(link)
        except PeerError as error:
            self._complain(peer, f"reset its link to {node_name(peer)}: {error}", logging.WARNING)
        except Exception as error:
            # A bug of ours. The loop's owner decides what that means for the node.
            context = {"message": f"on the link to {node_name(peer)}", "exception": error}
            asyncio.get_running_loop().call_exception_handler(context)
        finally:
            if self._links.get(peer) is link:
                del self._links[peer]
                self.listener.link_down(peer)
            async with self._changed:
                self._changed.notify_all()

    async def _carry(self, link: Link) -> None:
        self.listener.link_up(link.peer)
        await link.run(self.listener)

    def _drop(self, peer: NodeId) -> None:
        if link := self._links.pop(peer, None):
            link.abort()
            self.listener.link_down(peer)

    def _complain(self, peer: NodeId | str, text: str, level: int) -> None:
        # Dials repeat every second; their failures need saying once.
        if self._complaints.get(peer) != text:
            self._complaints[peer] = text
            log.log(level, "%s %s", node_name(self._node), text)
