import numpy as np
import pytest

from p2pdml.network import bulk, frames
from p2pdml.network.p2pdml_pb2 import Frame
from p2pdml.protocol.messages import Down, Gossip, Result, Sum, Up

EDGES = [bulk.SIZES.start - 1, bulk.SIZES.start, bulk.SIZES.stop - 1, bulk.SIZES.stop]


def noise(size):
    return np.random.default_rng(0).bytes(size)


@pytest.mark.parametrize("kind", [Up, Down, Sum, Result, Gossip])
@pytest.mark.parametrize("size", [0, *EDGES])
def test_a_frame_of_any_size_is_plain_protobuf_and_reads_back(kind, size):
    for message in (kind(0, 0, (noise(size),)), kind(7, 3, (memoryview(noise(size)),))):
        (frame,) = frames.encode(message)
        body = getattr(Frame.FromString(frame), frames.KINDS[kind])
        assert (body.view, body.index, *body.payloads) == (message.view, message.index, noise(size))
        assert frames.decode(frame) == message
        assert frames.decode(Frame.FromString(frame).SerializeToString()) == message


def test_a_result_is_passed_on_without_a_copy_unless_it_has_changed():
    (frame,) = frames.encode(Down(0, 1, (noise(50_000),), round=4))
    framer = frames.Framer()
    received = frames.Reassembler(framer).feed(frame)
    assert framer.encode(received)[0] is frame
    changed = Down(0, 1, received.payloads, round=5)
    assert frames.decode(framer.encode(changed)[0]) == changed


def test_a_message_too_large_for_grpc_travels_in_fragments():
    message = Up(0, 0, (noise(1 << 20),) * 5, weights=(1.0,) * 5)
    reader = frames.Reassembler(frames.Framer())
    encoded = frames.encode(message)
    assert max(map(len, encoded)) <= frames.MAX_FRAME_BYTES
    assert [*map(reader.feed, encoded)] == [None] * (len(encoded) - 1) + [message]
