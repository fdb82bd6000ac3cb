"""Whatever a peer sends, all that comes out is a PeerError."""

import contextlib
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from p2pdml.errors import PeerError
from p2pdml.models.layout import Tensor
from p2pdml.models.vectors import VectorSpace
from p2pdml.network import frames
from p2pdml.network.clock import VirtualClock
from p2pdml.network.memory import MemoryNetwork
from p2pdml.options.run import make_options
from p2pdml.packing import pack
from p2pdml.protocol import messages
from p2pdml.protocol.lineage import Lineage, MergeRecord
from p2pdml.protocol.messages import FINAL_BARRIER
from p2pdml.protocol.node import Node
from p2pdml.protocol.progress import SitePlan
from p2pdml.protocol.replica import Replica
from p2pdml.protocol.threshold import make_threshold
from p2pdml.protocol.view import Roster
from p2pdml.runtime import terms
from p2pdml.runtime.terms import Claim, Opening
from p2pdml.topology.graphs import adjacency, build

SIZE = 4
# The transports keep their own kinds of frame from the protocol.
KINDS = [kind for kind in frames.KINDS if kind.__module__ == messages.__name__]
REQUESTS = [("violated", 1)] * 2 + [("gossiping", 1), ("barrier", 1), ("barrier", FINAL_BARRIER)]
CONTENTS = [b"", b"\x01\x02", terms.seal(Opening([])), terms.seal(Opening([Claim(1, {})]))]
RECORD = pack(MergeRecord(1, SitePlan(5, 1.0), 1.0, Lineage(length=5), True, False, True))


def arbitrary(kind, draw, view=0, reference=0):
    """A message that the wire can carry, and that is often close enough to get somewhere."""

    def often(usual, *rare):
        return draw.choice(usual) if draw.random() < 0.9 else draw.choice(rare)

    def payload():
        numbers = [often([0.0, 1.0, -2.5], math.nan, math.inf, 3e38) for _ in range(SIZE // 2)]
        return often(
            [np.array(numbers, np.float32).tobytes(), b""], draw.randbytes(draw.randrange(12))
        )

    def node():
        return often(range(-1, 5), 2**31 - 1, -(2**31))

    def weight():
        return often([1.0, 2.0], 0.0, -1.0, 1e-320, 1e17, math.nan, math.inf)

    def several(make):
        return tuple(make() for _ in range(often([0, 2], 1, 3, 4, 6)))

    makers = {
        "view": lambda: often([view], 1),
        "reference": lambda: often([reference], 1),
        "payloads": lambda: tuple(payload() for _ in range(often([1], 0, 2))),
        "weights": lambda: tuple(weight() for _ in range(often([1], 0, 2))),
        "topic": lambda: often([terms.OPENING, terms.MODEL], "", "rows:0", "moments:0", "x" * 2000),
        "records": lambda: several(lambda: draw.choice([*CONTENTS, RECORD])),
        "barrier": lambda: often([0, 1, FINAL_BARRIER], 2**64 - 1),
        "origin": node,
        "node": node,
        "sequence": lambda: often(range(5), 2**64 - 1),
        "generation": lambda: often(range(5), 2**64 - 1),
    }
    by_type = {
        bool: lambda: draw.random() < 0.3,
        int: lambda: often([0, 0, 1], 2, 100, 2**32 - 1),
        float: weight,
        bytes: lambda: draw.choice(CONTENTS),
    }
    fields = structs.fields(kind)
    return kind(
        *((makers.get(f.name) or by_type.get(f.type) or (lambda: several(node)))() for f in fields)
    )


@given(st.randoms(use_true_random=True), st.binary(max_size=40), st.integers(0, 60))
def test_the_frame_reader_gives_a_message_or_a_peer_error(draw, noise, place):
    (frame,) = frames.encode(arbitrary(draw.choice(list(frames.KINDS)), draw))
    assert frames.encode(frames.decode(frame)) == [frame]
    reader = frames.Reassembler(frames.Framer())
    for damaged in (noise, frame[:place], frame[:place] + noise + frame[place + 1 :]):
        with contextlib.suppress(PeerError):
            assert isinstance(reader.feed(damaged), messages.Message | None)


def test_fragments_cannot_pile_up_without_end(monkeypatch):
    monkeypatch.setattr(frames, "MAX_MESSAGE_BYTES", 1000)
    reader, (frame,) = (
        frames.Reassembler(frames.Framer()),
        frames.encode(frames.Fragment(bytes(300), False)),
    )
    with pytest.raises(PeerError, match="more than 1,000 bytes"):
        for _ in range(4):
            reader.feed(frame)


class Wire:
    """A transport that checks only that what a node sends could be sent."""

    def want(self, peers):
        pass

    def has_room(self, peer):
        return True

    def send(self, peer, message):
        frames.encode(message)


def assail(seed, settings):
    draw, options, clock = random.Random(seed), make_options(settings), VirtualClock()
    graph = adjacency(build(options.topology, 4))
    own = draw.choice(list(graph))
    timers = MemoryNetwork(clock, lambda *_: 0, 10).add_host(own)
    node = Node(own, Roster(graph), options, Wire(), timers, merge=terms.merge, notify=lambda: None)
    node.start()
    for peer in graph[own]:
        node.link_up(peer)
    node.agreements.offer(terms.OPENING, CONTENTS[-1])
    space = VectorSpace((Tensor("w", (SIZE,), "float32"),), SIZE * 2)
    model = np.zeros(SIZE, np.float32)
    replica = Replica(own, space, model, float(own >= 0), make_threshold(options))
    node.attach(replica, is_large=False, starts_alike=True)
    for _ in range(150):
        peer = draw.choice(graph[own])
        if draw.random() < 0.1:
            flag, value = draw.choice(REQUESTS)
            setattr(replica, flag, value * (own >= 0))
            node.syncer.ask()
            clock.run(clock.now_s + 1)
        message = arbitrary(draw.choice(KINDS), draw, node.membership.view.key, replica.digest)
        try:
            node.receive(peer, frames.decode(*frames.encode(message)))
        except PeerError:
            node.link_down(peer)
            node.link_up(peer)
        assert np.isfinite(replica.published).all() and replica.published.shape == (SIZE,)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"topology": "star"},
        {"compress": 0.01, "topology": "mesh"},
        {"protocol": "gossip"},
        {"protocol": "fedavg", "topology": "tree:2"},
        {"aggregate": "median"},
    ],
    ids=str,
)
def test_a_live_node_answers_any_messages_with_nothing_worse_than_a_peer_error(settings):
    for seed in range(8):
        assail(seed, settings)
