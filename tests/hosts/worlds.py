"""Bare transports, in memory or over gRPC on loopback, with listeners that record."""

import asyncio
from collections import defaultdict

from p2pdml.names import node_name
from p2pdml.network.authority import Authority, certificate_pem, key_pem, new_key
from p2pdml.network.channels import Identity, LinkLimits
from p2pdml.network.clock import VirtualClock
from p2pdml.network.grpc_transport import GrpcTransport
from p2pdml.network.memory import MemoryNetwork

PATIENT = LinkLimits(30, 1 << 20)


class Ear:
    """A listener that checks the order of events as it records them."""

    def __init__(self):
        self.linked, self.heard = set(), defaultdict(list)
        self.ups = self.downs = self.rooms = 0

    def link_up(self, peer):
        assert peer not in self.linked
        self.linked.add(peer)
        self.ups += 1

    def link_down(self, peer):
        self.linked.remove(peer)
        self.downs += 1

    def receive(self, peer, message):
        assert peer in self.linked
        self.heard[peer].append(message)

    def room(self, peer):
        self.rooms += 1


class InMemory:
    def __init__(self):
        self._network = MemoryNetwork(VirtualClock(), lambda *_: 0.001, 10)

    async def start(self, node):
        transport = self._network.add_host(node, 1e8)
        transport.listener = Ear()
        # It redials only for a restart, because a simulation starts all its nodes at once.
        for other in self._network.hosts.values():
            if node in other.wanted:
                self._network.dial_soon(other.node, node)
        return transport

    async def stop(self, node):
        self._network.stop_host(node, crash=True)

    async def until(self, condition):
        self._network.clock.run()
        assert condition()

    async def close(self):
        pass


class OverGrpc:
    def __init__(self, limits=PATIENT):
        self._limits = limits
        self._authority, self._transports, self._ports = Authority.create(1), {}, {}
        self._bugs = []
        asyncio.get_running_loop().set_exception_handler(lambda _, bug: self._bugs.append(bug))

    def address(self, node):
        return f"127.0.0.1:{self._ports[node]}" if node in self._ports else None

    def certified_name(self, node):
        return node_name(node)

    async def start(self, node):
        key = new_key()
        own = self._authority.certify(node_name(node), key.public_key(), 1)
        pems = certificate_pem(self._authority.certificate), certificate_pem(own), key_pem(key)
        transport = GrpcTransport(node, Identity(*pems), self, self._limits)
        transport.listener, transport.admits = Ear(), lambda _: True
        self._transports[node], self._ports[node] = transport, await transport.listen("127.0.0.1:0")
        return transport

    async def stop(self, node):
        del self._ports[node]
        await self._transports.pop(node).close(flush=False)

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.002)

    async def close(self):
        for node in list(self._transports):
            await self.stop(node)
        assert not [bug for bug in self._bugs if "future" not in bug]


async def linked_pair(world, *, both_dial=True):
    a, b = await world.start(0), await world.start(1)
    a.want([1])
    b.want([0] * both_dial)
    await world.until(lambda: a.listener.linked and b.listener.linked)
    return a, b
