"""Every byte that a node sends, by link and kind of message."""

from collections.abc import Iterable

from msgspec import Struct

from p2pdml.names import NodeId
from p2pdml.network.frames import HEARTBEAT, KINDS, PREFIX_BYTES
from p2pdml.protocol.messages import Message, Piece, Supplement


class Entry(Struct):
    """What went to one peer in one kind of message."""

    peer: NodeId
    kind: str
    # A model counts once, however many pieces it has.
    models: int = 0
    control: int = 0
    model_bytes: int = 0
    total_bytes: int = 0


def wire_bytes(frames: list[bytes]) -> int:
    return sum(map(len, frames), PREFIX_BYTES * len(frames))


class Ledger:
    def __init__(self) -> None:
        self.total_bytes = 0
        self._entries: dict[tuple[NodeId, str], Entry] = {}

    def entries(self) -> list[Entry]:
        """Safe to call from any thread."""
        return [entry for _, entry in sorted(self._entries.copy().items())]

    def restore(self, entries: Iterable[Entry]) -> None:
        """Start from the counts of this node's earlier life."""
        self._entries = {(entry.peer, entry.kind): entry for entry in entries}
        self.total_bytes = sum(entry.total_bytes for entry in self._entries.values())

    def record(self, peer: NodeId, message: Message, size: int) -> None:
        kind = "moments" if getattr(message, "moments", False) else KINDS[type(message)]
        key = peer, "heartbeat" if message is HEARTBEAT else kind
        entry = self._entries.get(key)
        if entry is None:
            entry = self._entries[key] = Entry(*key)
        entry.total_bytes += size
        self.total_bytes += size
        if isinstance(message, Piece) and message.payloads:
            entry.model_bytes += sum(map(len, message.payloads))
            if not message.index:
                entry.models += len(message.payloads)
        elif isinstance(message, Supplement):
            entry.model_bytes += len(message.content)
        elif message is not HEARTBEAT:
            entry.control += 1
