"""What the protocol needs to know about a kind of model."""

from typing import Any, Protocol

from p2pdml.names import NodeId

# A flat vector or a kernel expansion. Models and their pieces support `a + b`, `a - b`,
# `a * number` and `a / number`. Nobody changes one once it has been handed to someone else.
Model = Any
# An encoded piece. A large one is a view, as copies would be most of its cost.
Payload = bytes | memoryview


class Space(Protocol):
    """Measures, cuts and encodes the models of one node.

    A model travels as `piece_count` pieces, so that a node can add up and forward one piece while
    the next is on its way. The learner's thread calls only `distance` and `get_squared_norm`.
    """

    piece_count: int
    # Pieces from this one on are never compressed: rounding could make a variance negative.
    lossy_piece_count: int

    def distance(self, model: Model, other: Model) -> float:
        """The squared distance; not finite if `model` holds a number that is not."""

    def get_squared_norm(self, model: Model) -> float:
        """The squared distance from zero."""

    def piece(self, model: Model, index: int) -> Model: ...

    def place(self, model: Model | None, index: int, piece: Model, origin: Model | None) -> Model:
        """Build a model piece by piece, in order, starting from None.

        Sets piece `index` to `piece`, plus that piece of `origin` if there is one.
        """

    def extrapolate(self, model: Model, origin: Model, gain: float) -> Model:
        """A new model whose trained part is `gain` times as far from `origin`."""

    def limit(self, mean: Model, origin: Model | None) -> Model:
        """Adjust a piece of an average so that `origin + mean` fits any size budget."""

    def encode(self, piece: Model, error: float) -> Payload:
        """Encode exactly, or with squared error up to `error` times the squared norm."""

    def decode(self, payload: Payload, index: int) -> Model:
        """Raise ValueError unless `payload` is a finite piece of the right shape."""

    def supplement(self, payload: Payload, peer: NodeId) -> bytes:
        """What `peer` lacks to decode `payload`, such as support vectors; usually nothing.

        Called for each payload just before it is sent. Links deliver in order.
        """

    def absorb(self, supplement: bytes, peer: NodeId) -> None:
        """Take in a supplement from `peer`; raise ValueError if it is malformed."""

    def forget(self, peer: NodeId) -> None:
        """The link to `peer` broke, so what it holds is no longer known."""

    def dump(self, model: Model) -> bytes:
        """A whole model, standing alone. Equal models give equal bytes."""

    def load(self, dumped: bytes) -> Model:
        """Undo `dump`; raise ValueError for anything else."""
