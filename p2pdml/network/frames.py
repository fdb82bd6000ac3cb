"""Messages to protobuf frames and back. Only this module sees the generated stubs."""

from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError
from msgspec import structs

from p2pdml.errors import PeerError
from p2pdml.names import NodeId
from p2pdml.network import bulk
from p2pdml.network.p2pdml_pb2 import Frame
from p2pdml.protocol import messages
from p2pdml.protocol.messages import Message

WIRE_VERSION = 2
# gRPC puts this many bytes before each frame.
PREFIX_BYTES = 5
MAX_FRAME_BYTES = (2 << 20) + 4096
MAX_MESSAGE_BYTES = 1 << 30
_FRAGMENT_BYTES = 1 << 18


class Hello(Message, frozen=True):
    wire_version: int
    node: NodeId
    session: int
    incarnation: int
    earlier_links: int
    roster_version: int = 0


class SignedRoster(Message, frozen=True):
    content: bytes


class Report(Message, frozen=True):
    content: bytes


class Fragment(Message, frozen=True):
    content: bytes
    last: bool


# It adds nothing to a message, so it is never delivered.
HEARTBEAT = Fragment(b"", last=False)


def _reader(kind: type[Message]) -> Callable[[Any], Message]:
    fields = structs.fields(kind)
    if len(fields) < 2:  # Of one name, an attrgetter makes no tuple.
        return lambda body: kind(*[getattr(body, field.name) for field in fields])
    get = attrgetter(*(field.name for field in fields))
    repeated = [i for i, field in enumerate(fields) if str(field.type).startswith("tuple")]

    def read(body: Any) -> Message:
        values = list(get(body))
        for place in repeated:
            values[place] = tuple(values[place][:])  # A slice is far quicker than iterating.
        return kind(*values)

    return read


_CLASSES: dict[str, Any] = {**vars(messages), **globals()}
KINDS: dict[type[Message], str] = {
    _CLASSES[field.message_type.name]: field.name
    for field in Frame.DESCRIPTOR.fields
    if field.message_type
}
_READERS = {name: _reader(kind) for kind, name in KINDS.items()}


# Small messages that recur word for word.
_NOTICES = {messages.Pace, messages.Wake, messages.Invite, messages.Answer, messages.Release}


def _frame(message: Message) -> bytes:
    fields = structs.asdict(message)
    payloads = fields.get("payloads")
    is_bulk = payloads and len(payloads) == 1 and len(payloads[0]) in bulk.SIZES
    if payloads:
        fields["payloads"] = None if is_bulk else map(bytes, payloads)
    body: dict[str, Any] = {KINDS[type(message)]: fields}
    frame = Frame(**body).SerializeToString()
    return bulk.join(payloads[0], frame) if payloads and is_bulk else frame


_notice_frame = lru_cache(maxsize=256)(_frame)


def encode(message: Message) -> list[bytes]:
    """The message's frame, or its fragments if that is too large."""
    frame = _notice_frame(message) if type(message) in _NOTICES else _frame(message)
    if len(frame) <= MAX_FRAME_BYTES:
        return [frame]
    return [
        encode(Fragment(frame[start:end], end >= len(frame)))[0]
        for start in range(0, len(frame), _FRAGMENT_BYTES)
        for end in [start + _FRAGMENT_BYTES]
    ]


def decode(frame: bytes) -> Message:
    if len(frame) > bulk.SIZES.start and (parts := bulk.split(frame)):
        message = _parse(parts[1])
        if isinstance(message, messages.Piece):
            return structs.replace(message, payloads=(parts[0], *message.payloads))
    return _parse(frame)


def _parse(frame: bytes) -> Message:
    try:
        parsed = Frame.FromString(frame)
    except DecodeError as error:
        raise PeerError("it sent a damaged frame") from error
    kind = parsed.WhichOneof("kind")
    if kind is None:
        raise PeerError("it sent a frame of no known kind")
    return _READERS[kind](getattr(parsed, kind))


class Framer:
    """Encodes for all of a node's links. A result passes through, or goes to several in a row."""

    def __init__(self) -> None:
        self.latest: tuple[Message | None, list[bytes]] = None, []

    def encode(self, message: Message) -> list[bytes]:
        if message is not self.latest[0]:
            self.latest = message, encode(message)
        return self.latest[1]


class Reassembler:
    """Reads the frames of one link, and shows them to the node's `Framer`."""

    def __init__(self, framer: Framer) -> None:
        self._framer = framer
        self._parts = bytearray()

    def feed(self, frame: bytes) -> Message | None:
        """The next message, or None if it is not yet whole."""
        message = decode(frame)
        if not isinstance(message, Fragment):
            self._framer.latest = message, [frame]
            return message
        self._parts += message.content
        if len(self._parts) > MAX_MESSAGE_BYTES:
            raise PeerError(f"it sent a message of more than {MAX_MESSAGE_BYTES:,} bytes")
        if not message.last:
            return None
        whole, self._parts = bytes(self._parts), bytearray()
        return decode(whole)
