"""A slow link or a busy peer is not taken for a dead one."""

import asyncio
import contextlib
import time

import pytest

from p2pdml.network.channels import LinkLimits
from p2pdml.protocol.messages import Pace, Up
from tests.hosts.worlds import OverGrpc, linked_pair

LIMITS = LinkLimits(silence_s=3, window_bytes=1 << 20, has_heartbeats=True)
BYTES_PER_SECOND = 100_000


class Throttled(OverGrpc):
    """Node 1 is behind a slow relay, which loses nothing until it is cut."""

    is_cut = False

    async def open(self):
        self._relay = await asyncio.start_server(self._serve, "127.0.0.1", 0)

    async def close(self):
        await super().close()
        self._relay.close()

    def address(self, node):
        return f"127.0.0.1:{self._relay.sockets[0].getsockname()[1]}" if node == 1 else None

    async def _serve(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._ports[1])
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(self._pass(reader, far_writer), self._pass(far_reader, writer))

    async def _pass(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while content := await reader.read(8192):
                await asyncio.sleep(len(content) / BYTES_PER_SECOND)
                if not self.is_cut:
                    writer.write(content)


@pytest.fixture
async def world():
    world = Throttled(LIMITS)
    await world.open()
    yield world
    await world.close()


@pytest.mark.parametrize("sender", [0, 1], ids=["dialler", "server"])
@pytest.mark.slow
async def test_a_message_that_takes_twice_the_timeout_arrives(world, sender):
    ends = await linked_pair(world, both_dial=False)
    message = Up(1, 0, (bytes(2 * LIMITS.silence_s * BYTES_PER_SECOND),))
    ends[sender].send(1 - sender, message)
    ear = ends[1 - sender].listener
    await world.until(lambda: ear.heard[sender] or ear.downs)
    assert ear.heard[sender] == [message]


async def test_heartbeats_count_as_bytes_but_not_as_messages(world):
    a, b = await linked_pair(world, both_dial=False)

    def beats():
        return [entry for entry in a.ledger.entries() if entry.kind == "heartbeat"]

    await world.until(beats)
    a.send(1, Pace(1, 1))
    await world.until(lambda: b.listener.heard[0])
    assert b.listener.heard[0] == [Pace(1, 1)]
    (entry,) = beats()
    assert (entry.total_bytes % 7, entry.control, entry.models) == (0, 0, 0)


async def test_both_ends_give_up_a_link_that_falls_silent(world):
    a, b = await linked_pair(world, both_dial=False)
    world.is_cut = True
    await world.until(lambda: a.listener.downs and b.listener.downs)
    assert not a.listener.linked


@pytest.mark.slow
async def test_a_link_outlasts_an_interpreter_too_busy_for_heartbeats():
    world = OverGrpc(LIMITS)
    a, b = await linked_pair(world)
    time.sleep(1.5 * LIMITS.silence_s)
    a.send(1, Pace(1, 1))
    await world.until(lambda: b.listener.heard[0] or b.listener.downs)
    assert (b.listener.heard[0], b.listener.downs) == ([Pace(1, 1)], 0)
    await world.close()
