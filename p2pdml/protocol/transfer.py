"""Turning pieces of models into payloads and back, for full syncs and balances alike."""

import xxhash

from p2pdml.errors import PeerError
from p2pdml.models.space import Model, Payload, Space
from p2pdml.protocol.messages import Piece


def sole_payload(message: Piece, expected_index: int, space: Space) -> Payload:
    """The payload of the next piece of a single model."""
    check_order(message, expected_index, space)
    if len(message.payloads) != 1:
        raise PeerError(f"it sent {len(message.payloads)} models where one belongs")
    return message.payloads[0]


def check_order(message: Piece, expected_index: int, space: Space) -> None:
    if not message.index == expected_index < space.piece_count:
        raise PeerError(
            f"it sent piece {message.index} of a model, "
            f"expected piece {expected_index} of {space.piece_count}"
        )


def check_weight(weight: float) -> None:
    if not 0 <= weight < 1e18:
        raise PeerError(f"it gave a model the weight {weight}")


def check_example_count(example_count: float) -> None:
    if not 0 <= example_count < 1e30:
        raise PeerError(f"it sent example_count {example_count}")


class Encoder:
    """Encodes one node's payloads for one sync, keeping what rounding leaves out of them."""

    def __init__(self, space: Space, error: float) -> None:
        self.residual: dict[int, Model] = {}
        self._space = space
        self._error = error

    def encode(self, piece: Model, index: int, weight: float = 1.0) -> tuple[Payload, Model]:
        """The payload, and the piece that it decodes to. The sum's share is `piece * weight`."""
        space = self._space
        if not self._error or index >= space.lossy_piece_count:
            return space.encode(piece, 0.0), piece
        payload = space.encode(piece, self._error)
        decoded = space.decode(payload, index)
        self.owe(index, piece - decoded if weight == 1 else (piece - decoded) * weight)
        return payload, decoded

    def owe(self, index: int, lost: Model) -> None:
        earlier = self.residual.get(index)
        self.residual[index] = lost if earlier is None else earlier + lost


class Assembly:
    """A result, built up piece by piece and used only once it is whole.

    Its digest covers every payload since the last absolute model, so equal digests mean
    bit-identical references.
    """

    def __init__(self, space: Space, origin: Model | None, origin_digest: int) -> None:
        self.model: Model | None = None
        self.count = 0
        self._space = space
        self._origin = origin
        self._hash = xxhash.xxh3_64(seed=0 if origin is None else origin_digest)

    @property
    def is_whole(self) -> bool:
        return self.count == self._space.piece_count

    def digest(self, generation: int) -> int:
        return (self._hash.intdigest() + generation) & 0xFFFF_FFFF

    def add(self, payload: Payload, decoded: Model) -> None:
        self.model = self._space.place(self.model, self.count, decoded, self._origin)
        self._hash.update(payload)
        self.count += 1

    def extrapolate(self, gain: float) -> None:
        if gain != 1:
            self.model = self._space.extrapolate(self.model, self._origin, gain)
            self._hash.update(gain.hex().encode())

    def receive(self, message: Piece) -> None:
        payload = sole_payload(message, self.count, self._space)
        self.add(payload, decode(self._space, payload, self.count))


def decode(space: Space, payload: Payload, index: int) -> Model:
    try:
        return space.decode(payload, index)
    except ValueError as error:
        raise PeerError(f"piece {index} of its model holds {error}") from error
