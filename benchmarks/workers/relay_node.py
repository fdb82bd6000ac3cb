"""What gRPC alone costs: a round's bytes pass up and down p2pdml's tree, and nothing is added up.

It has p2pdml's TLS, link settings, piece size and scheduling, but no protocol and no model.
"""

import asyncio
from pathlib import Path

import grpc
import uvloop
from laps import CASE, Laps

from p2pdml.network.channels import Identity, LinkLimits, make_channel, make_server
from p2pdml.protocol.sizing import LARGEST_PIECE_BYTES
from p2pdml.runtime.crowding import Crowd
from p2pdml.runtime.placement import LocalDirectory, WorkFolder, find_placement
from p2pdml.topology.tree import slim_tree

placement = find_placement()
node, tree = placement.node, slim_tree(placement.graph)
identity = Identity(placement.authority, placement.certificate, placement.key)
limits = LinkLimits(placement.options.silence_s, 8 << 20)
directory = LocalDirectory(WorkFolder(Path(placement.work)), 0)
model_bytes = 4 * CASE["parameters"]
piece_count = -(-model_bytes // LARGEST_PIECE_BYTES)
piece = b"\1" * (model_bytes // piece_count)


async def pass_up(children, parent, results):
    for _ in range(piece_count):
        for child in children:
            await child.read()
        if parent:
            await parent.write(piece)
        else:
            results.put_nowait(piece)


async def pass_down(children, parent, results):
    for _ in range(piece_count):
        result = await (parent.read() if parent else results.get())
        for child in children:
            await child.write(result)


async def main():
    callers, is_over = asyncio.Queue(), asyncio.Event()

    async def serve(_requests, context):
        callers.put_nowait(context)
        await is_over.wait()

    server, port = make_server(lambda: identity, placement.bind, limits)
    handlers = {"Link": grpc.stream_stream_rpc_method_handler(serve)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Relay", handlers)])
    await server.start()
    directory.work.write(node, 0, "port", str(port).encode())
    parent = None
    if (above := tree.parents[node]) is not None:
        while not directory.address(above):
            await asyncio.sleep(0.01)
        name, address = directory.certified_name(above), directory.address(above)
        channel = make_channel(identity, name, address, limits)
        parent = channel.stream_stream("/Relay/Link")()
    children = [await callers.get() for _ in tree.children[node]]
    laps, ends = Laps(f"node-{node}"), (children, parent, asyncio.Queue())
    for _ in range(CASE["rounds"]):
        if piece_count == 1:  # Tasks would only add to the time.
            await pass_up(*ends)
            await pass_down(*ends)
        else:
            await asyncio.gather(pass_up(*ends), pass_down(*ends))
        laps.lap()
    laps.report()
    is_over.set()
    await server.stop(5)


crowd = Crowd(node, len(placement.graph))
with crowd.taking_turns():
    crowd.follow(tree)
    uvloop.run(main())
