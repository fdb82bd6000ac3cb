"""What the protocol may assume of a transport, checked on both of them."""

import pytest

from p2pdml.network import frames
from p2pdml.protocol.messages import Agreed, Pace, Up
from tests.hosts.worlds import InMemory, OverGrpc, linked_pair


@pytest.fixture(params=[InMemory, OverGrpc])
async def world(request):
    world = request.param()
    yield world
    await world.close()


async def test_two_dials_make_one_link_that_keeps_order_both_ways(world):
    a, b = await linked_pair(world)
    sent = [Pace(7, number) for number in range(300)]
    for message in sent:
        a.send(1, message)
        b.send(0, message)
    await world.until(lambda: len(a.listener.heard[1]) == len(b.listener.heard[0]) == 300)
    assert a.listener.heard[1] == b.listener.heard[0] == sent
    assert (a.listener.ups, b.listener.ups, a.listener.downs) == (1, 1, 0)


async def test_a_message_larger_than_a_frame_arrives_whole_and_in_its_turn(world):
    a, b = await linked_pair(world)
    sent = [Pace(1, 1), Agreed("big", bytes(range(256)) * 20_000), Pace(1, 2)]
    for message in sent:
        a.send(1, message)
    await world.until(lambda: len(b.listener.heard[0]) == 3)
    assert b.listener.heard[0] == sent


async def test_the_ledger_counts_each_frame_with_its_prefix(world):
    a, b = await linked_pair(world)
    message = Up(1, 0, (bytes(1000),), weights=(1.0,))
    a.send(1, message)
    await world.until(lambda: b.listener.heard[0])
    (entry,) = [entry for entry in a.ledger.entries() if entry.kind == "up"]
    assert (entry.peer, entry.models, entry.model_bytes) == (1, 1, 1000)
    assert entry.total_bytes == len(frames.encode(message)[0]) + 5


async def test_a_full_link_says_when_it_has_room_again(world):
    a, _ = await linked_pair(world)
    for _ in range(8):
        a.send(1, Up(1, 0, (bytes(1 << 18),)))
    assert not a.has_room(1)
    await world.until(lambda: a.listener.rooms and a.has_room(1))


async def test_a_message_sent_without_a_link_is_dropped_and_a_late_peer_is_found(world):
    a = await world.start(0)
    a.want([1])
    a.send(1, Pace(1, 1))
    b = await world.start(1)
    await world.until(lambda: a.listener.linked)
    a.send(1, Pace(1, 2))
    await world.until(lambda: b.listener.heard[0])
    assert b.listener.heard[0] == [Pace(1, 2)]


async def test_both_ends_hear_when_the_dialler_wants_the_link_no_more(world):
    a, b = await linked_pair(world, both_dial=False)
    a.want([])
    assert a.listener.linked, "a listener must not be called from inside its own call"
    await world.until(lambda: not a.listener.linked and not b.listener.linked)


async def test_a_peer_that_stops_is_missed_and_linked_again_when_it_returns(world):
    a, _ = await linked_pair(world)
    await world.stop(1)
    await world.until(lambda: a.listener.downs == 1)
    b = await world.start(1)
    await world.until(lambda: a.listener.ups == 2 and b.listener.linked)
    b.send(0, Pace(1, 3))
    await world.until(lambda: a.listener.heard[1] == [Pace(1, 3)])
