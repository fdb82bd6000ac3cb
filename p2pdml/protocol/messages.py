"""What nodes say to each other. `proto/p2pdml.proto` is the wire form, field for field.

A message with a `view` means something only in that view of the network; in any other it is stale.
A model travels as one message a piece, and what describes it comes with piece 0.
"""

from msgspec import Struct

from p2pdml.models.space import Payload
from p2pdml.names import NodeId

# Counters are raised and sent on, and must still fit their fields then.
MAX_COUNT = 2**62
# Barriers are numbered by their round, from 1. These rank after every round: that of a stream,
# which any barrier releases; `average`; and the end of a node's data.
STREAM_BARRIER, AVERAGE_BARRIER, FINAL_BARRIER = MAX_COUNT - 2, MAX_COUNT - 1, MAX_COUNT


class Message(Struct, frozen=True, gc=False):
    pass


class LinkState(Message, frozen=True, order=True):
    """How one node's links differ from the roster. The greatest record of an origin holds."""

    origin: NodeId
    sequence: int
    down: tuple[NodeId, ...] = ()
    bridges: tuple[NodeId, ...] = ()


class Close(Message, frozen=True):
    """Every node holds the final model, so the link may close."""


class Supplement(Message, frozen=True):
    """Support vectors that the next payload refers to."""

    content: bytes


class Agreed(Message, frozen=True):
    topic: str
    content: bytes


class InView(Message, frozen=True):
    view: int


class Inquiry(InView, frozen=True):
    """Send me the agreement on this topic once you have it."""

    topic: str


class Offer(InView, frozen=True):
    """What a subtree brings to an agreement."""

    topic: str
    content: bytes


class Pace(InView, frozen=True):
    """The earliest stage of progress on the sender's side of this tree link."""

    stage: int


class Wake(InView, frozen=True):
    """Someone needs this full sync, with every node's training up to `tick`."""

    round: int
    tick: int = 0
    # Whether the sync is of the optimisers' second moments rather than of the models.
    moments: bool = False


class Records(InView, frozen=True):
    """The packed `MergeRecord` of each node in the sender's subtree."""

    records: tuple[bytes, ...]


class Plan(InView, frozen=True):
    """The packed `MergePlan` for this view."""

    content: bytes


class Shortfall(InView, frozen=True):
    """`node` finishes with only this fraction of its planned examples merged."""

    node: NodeId
    merged_fraction: float
    # Whether the final model still reflects the node's data.
    is_represented: bool


class Probe(InView, frozen=True):
    """Asks every node whose learner is not waiting to answer with `Busy`."""


class Busy(InView, frozen=True):
    node: NodeId


class Done(InView, frozen=True):
    """The sender's subtree holds the final model."""


class Invite(InView, frozen=True):
    """Join my balancing group. With `pull`, send me your model; otherwise take over the sum."""

    reference: int
    pull: bool = False
    # Answer once you have trained up to this tick.
    tick: int = 0


class Answer(InView, frozen=True):
    accepted: bool


class Release(InView, frozen=True):
    """The group ends with no result. With `escalate`, a full sync follows."""

    escalate: bool = False


class Piece(InView, frozen=True):
    """Piece `index` of each of some models."""

    index: int
    payloads: tuple[Payload, ...]


class Up(Piece, frozen=True):
    """A subtree's part in a full sync: a weighted sum, its several models, or nothing."""

    round: int = 0
    weights: tuple[float, ...] = ()
    reference: int = 0
    # Only for absolute models: the subtree's latest generation, and whose models count.
    generation: int = 0
    standing: int = 0
    # The lowest barrier at which a node below waits; 0 unless all of them wait at one.
    barrier: int = 0
    # Whether anyone below needs the result.
    wants: bool = False
    # The examples in this sum that no reference holds yet.
    example_count: float = 0.0
    moments: bool = False
    # The weighted sum of the squared drifts of the nodes below that take outer steps.
    square_sum: float = 0.0
    # Whether any of them has an optimiser with a second moment.
    adaptive: bool = False


class Down(Piece, frozen=True):
    """The result of a full sync; no payload for a subtree that wants none."""

    round: int = 0
    generation: int = 0
    barrier: int = 0
    example_count: float = 0.0
    moments: bool = False
    # With the last piece: the outer step's factor on the mean drift; 0 for none.
    gain: float = 0.0


class Sum(Piece, frozen=True):
    """A balancing group's weighted sum, moving to its next holder."""

    weight: float = 0.0
    threshold: float = 0.0
    violations: int = 0
    # The group's tree as pairs of nodes, one after the other; empty for a group of one.
    edges: tuple[NodeId, ...] = ()
    declined: tuple[NodeId, ...] = ()
    example_count: float = 0.0
    tick: int = 0


class Result(Piece, frozen=True):
    """A group's mean. If the group is everyone, it is the new reference."""

    everyone: bool = False
    example_count: float = 0.0


class Gossip(Piece, frozen=True):
    """A neighbour's model, or no payload from one that sits this exchange out."""

    weight: float = 0.0
