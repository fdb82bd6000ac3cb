"""One gRPC stream to one peer, with one reader and one writer."""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine
from typing import Any, Protocol

import grpc

from p2pdml.errors import PeerError
from p2pdml.names import NodeId
from p2pdml.network import frames
from p2pdml.network.ledger import Ledger, wire_bytes
from p2pdml.protocol.messages import Message
from p2pdml.protocol.transport import Listener

# A peer that keeps asking but never reads cannot make the queue grow past this.
MAX_QUEUED_FRAMES = 500_000
# How grpc.aio reports that a stream has ended under a read or a write.
STREAM_ERRORS = (grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError)
_OUT_OF_TURN = frozenset({frames.Hello, frames.Fragment})


class Stream(Protocol):
    """A client's call, or a server's context."""

    async def read(self) -> Any:
        """Bytes, until the peer has finished writing."""

    async def write(self, frame: bytes, /) -> None: ...


class Link:
    def __init__(
        self,
        peer: NodeId,
        stream: Stream,
        hello: frames.Hello,
        ledger: Ledger,
        framer: frames.Framer,
        heartbeat_gap_s: float | None,
    ) -> None:
        self.peer = peer
        self.hello = hello
        self.is_dialled = isinstance(stream, grpc.aio.Call)
        self._stream = stream
        self._ledger = ledger
        self._framer = framer
        self._heartbeat_gap_s = heartbeat_gap_s
        self._last_sent_s = time.monotonic()
        self._listener: Listener | None = None
        self._queue: deque[tuple[Message, list[bytes]]] = deque()
        self._writer: Coroutine[Any, None, None] | None = None
        # What the writer waits for, as long as there is one.
        self._awaited: asyncio.Future[Any] | None = None
        self._is_room_awaited = False
        self._is_ending = False
        self._has_heard_all = False
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def send(self, message: Message) -> None:
        if len(self._queue) >= MAX_QUEUED_FRAMES:
            self._end(PeerError("it has stopped reading"))
            return
        self._queue.append((message, self._framer.encode(message)))
        self._last_sent_s = time.monotonic()
        self._start_writing()

    def has_room(self) -> bool:
        self._is_room_awaited = len(self._queue) >= 2
        return not self._is_room_awaited

    def finish(self) -> None:
        """Send what is queued, then end the stream once the peer has done the same."""
        self._is_ending = True
        self._start_writing()

    def abort(self) -> None:
        self._end(None)

    async def run(self, listener: Listener) -> None:
        """Carry messages until the link ends. Raises PeerError if the peer was at fault."""
        self._listener = listener
        tasks = [asyncio.create_task(self._read(listener))]
        if self._heartbeat_gap_s:
            tasks.append(asyncio.create_task(self._beat(self._heartbeat_gap_s)))
        try:
            await self._ended
        finally:
            for task in tasks:
                task.cancel()
            if self._awaited:
                self._awaited.cancel()

    def _end(self, error: BaseException | None) -> None:
        if self._ended.done():
            return
        if error is None or isinstance(error, (*STREAM_ERRORS, asyncio.CancelledError)):
            self._ended.set_result(None)
        else:
            self._ended.set_exception(error)

    async def _read(self, listener: Listener) -> None:
        reassembler = frames.Reassembler(self._framer)
        try:
            while type(frame := await self._stream.read()) is bytes and not self._ended.done():
                message = reassembler.feed(frame)
                if type(message) in _OUT_OF_TURN:
                    raise PeerError(f"it sent a {type(message).__name__} frame out of turn")
                if message is not None:
                    listener.receive(self.peer, message)
        except (Exception, asyncio.CancelledError) as error:
            self._end(error)
        # A dialler that has said its last waits for what is still queued here.
        self._has_heard_all = True
        if self.is_dialled or self._writer is None:
            self._end(None)

    async def _beat(self, gap_s: float) -> None:
        while not self._is_ending:
            if (left_s := self._last_sent_s + gap_s - time.monotonic()) > 0:
                await asyncio.sleep(left_s)
            elif self._writer is None:
                self.send(frames.HEARTBEAT)
            else:
                await asyncio.sleep(gap_s)

    def _start_writing(self) -> None:
        """A task would start only after the sender's other work, which then delays every hop."""
        if self._writer is None and not self._ended.done():
            self._writer = self._write()
            self._resume_writing()

    def _resume_writing(self, _done: object = None) -> None:
        assert self._writer is not None
        try:
            self._awaited = awaited = self._writer.send(None)
        except StopIteration:
            self._writer = self._awaited = None
            if self._has_heard_all:
                self._end(None)
        except (Exception, asyncio.CancelledError) as error:
            self._end(error)
        else:
            awaited.add_done_callback(self._resume_writing)

    async def _write(self) -> None:
        while self._queue and not self._ended.done():
            message, encoded = self._queue.popleft()
            if self._is_room_awaited and self._listener:
                self._is_room_awaited = False
                self._listener.room(self.peer)
            self._ledger.record(self.peer, message, wire_bytes(encoded))
            for frame in encoded:
                await self._stream.write(frame)
        if self._is_ending and isinstance(self._stream, grpc.aio.StreamStreamCall):
            await self._stream.done_writing()
