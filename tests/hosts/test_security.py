"""A running node refuses whoever does not belong, says why, and follows its roster."""

import asyncio
import json
import shutil

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from msgspec import structs

from p2pdml.errors import InputError, PeerError
from p2pdml.network import authority, frames, host_transport
from p2pdml.network.authority import Authority
from p2pdml.network.calls import ask_all
from p2pdml.network.channels import Identity, LinkLimits, make_channel
from p2pdml.network.frames import WIRE_VERSION, Hello, Report, SignedRoster
from p2pdml.protocol.messages import LinkState
from p2pdml.runtime.hosts import roster as rosters
from p2pdml.runtime.hosts.folders import NodeFolder
from tests.hosts.network import Network, command, loopback, until

LIMITS = LinkLimits(30, 1 << 20)
HELLO = Hello(WIRE_VERSION, 1, 0, 7, 0, roster_version=1)


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """node-0 runs and waits; the tests call it as its neighbour node-1 might."""
    with Network(tmp_path_factory.mktemp("waiting")) as net:
        net.init([*loopback(1), "-", "-"], "--topology", "tree:2")
        net.start(0, "--data", "disjunctions")
        net.hear(0, "listens on")
        yield net
        assert net.processes[0].poll() is None and "Traceback" not in net.log(0)


def target(net, rank=0):
    return NodeFolder(net.folder(rank)).certified_name(rank), net.hosts[rank]


def identity_of(net, rank):
    return NodeFolder(net.folder(rank)).identity()


def signed_by(signer, net, days):
    key = authority.new_key()
    certificate = authority.certificate_pem(signer.certify("node-1", key.public_key(), days))
    return Identity(identity_of(net, 1).authority, certificate, authority.key_pem(key))


def authority_of(net):
    key = authority.load_key((net.path / "authority" / "authority.key").read_bytes())
    return Authority(key, NodeFolder(net.folder(0)).trusted)


async def converse(channel, *sent):
    """Send these frames on a link, and return the status that the node ends it with."""
    async with channel, asyncio.timeout(60):
        call = channel.stream_stream("/p2pdml.Peer/Link")(iter(sent))
        try:
            async for _ in call:
                pass
        except grpc.RpcError:
            pass
        return await call.code()


def link(net, identity, *messages):
    sent = [m if isinstance(m, bytes) else frames.encode(m)[0] for m in messages]
    return converse(make_channel(identity, *target(net), LIMITS), *sent)


async def test_plaintext_is_refused_with_the_cause(waiting):
    channel = grpc.aio.insecure_channel(waiting.hosts[0], [("grpc.enable_http_proxy", 0)])
    assert await converse(channel, *frames.encode(HELLO)) is grpc.StatusCode.UNAVAILABLE
    waiting.hear(0, "speaks plaintext")


async def test_a_foreign_authority_is_refused_with_the_cause(waiting):
    stranger = signed_by(Authority.create(1), waiting, days=1)
    assert await link(waiting, stranger, HELLO) is not grpc.StatusCode.OK
    waiting.hear(0, "from another authority")


async def test_an_expired_certificate_is_refused_with_the_cause(waiting):
    expired = signed_by(authority_of(waiting), waiting, days=-1)
    assert await link(waiting, expired, HELLO) is not grpc.StatusCode.OK
    waiting.hear(0, "certificate has expired")


async def test_a_key_that_the_roster_does_not_pin_is_refused(waiting):
    unlisted = signed_by(authority_of(waiting), waiting, days=1)
    assert await link(waiting, unlisted, HELLO) is grpc.StatusCode.UNAUTHENTICATED
    waiting.hear(0, "node-1's key has been replaced")


async def test_a_node_cannot_claim_anothers_name(waiting):
    code = await link(waiting, identity_of(waiting, 2), HELLO)
    assert code is grpc.StatusCode.PERMISSION_DENIED
    waiting.hear(0, "it claims to be node-1, but its certificate is node-2's")


async def test_another_wire_version_is_refused_by_name(waiting):
    code = await link(waiting, identity_of(waiting, 1), structs.replace(HELLO, wire_version=99))
    assert code is grpc.StatusCode.FAILED_PRECONDITION
    waiting.hear(0, f"node-1 speaks wire version 99 and node-0 speaks {WIRE_VERSION}")


async def test_damaged_oversized_and_too_frequent_frames_end_only_their_link(waiting):
    own = identity_of(waiting, 1)
    await link(waiting, own, HELLO, b"\xff\xff")
    waiting.hear(0, "reset its link to node-1: it sent a damaged frame")
    code = await link(waiting, own, bytes(frames.MAX_FRAME_BYTES + 1))
    assert code is not grpc.StatusCode.OK
    screen = host_transport._Screen(Deaf(), None)
    with pytest.raises(PeerError, match="notices a second"):
        for _ in range(10 * host_transport.NEWS_BURST):
            screen.receive(1, LinkState(1, 1))


class Deaf:
    def receive(self, peer, message):
        pass


def test_calls_are_rationed_for_each_caller(waiting):
    async def flood():
        async with make_channel(identity_of(waiting, 2), *target(waiting), LIMITS) as channel:
            method = channel.unary_unary("/p2pdml.Peer/Status")
            for _ in range(100 * host_transport.CALL_BURST):
                if await (call := method(b"")).code() is not grpc.StatusCode.OK:
                    break
            return await call.code()

    assert asyncio.run(flood()) is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert isinstance(
        ask_all(identity_of(waiting, 1), [target(waiting)], Report(b""), 30)[0], bytes
    )


def test_a_member_cannot_forge_a_roster(waiting):
    folder = NodeFolder(waiting.folder(1))
    forged = rosters.sign(structs.replace(folder.roster, version=2), Authority.create(1))
    (answer,) = ask_all(folder.identity(), [target(waiting)], SignedRoster(forged), 30)
    assert "not genuine" in str(answer) and waiting.status(0)["roster_version"] == 1


async def test_members_get_standard_health_checks(waiting):
    async with make_channel(identity_of(waiting, 1), *target(waiting), LIMITS) as channel:
        answer = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.NOT_SERVING


@pytest.mark.slow
def test_a_running_network_adds_renews_and_removes_nodes(net, tmp_path):
    net.init([*loopback(2), "-"])
    # The hosts have copies, so only the network can bring them news.
    office, net.path = net.path, tmp_path / "hosts"
    shutil.copytree(office, net.path, ignore=shutil.ignore_patterns("authority"))
    for rank in range(3):
        net.stream(rank, "--json")
        net.feed(rank, 50 + rank)
    net.see(2, [0, 1, 2])

    net.hosts += loopback(1)
    assert "reached node-0, node-1" in command("add", office, net.hosts[3]).stderr
    shutil.copytree(office / "node-3", net.folder(3))
    net.stream(3, "--json")
    net.see(2, [0, 1, 2, 3])

    command("renew", office, "--days", 3000)
    until(lambda: net.own_status(2)["roster_version"] == 3, "the dial-only node to hear")
    renewed = NodeFolder(office / "node-2").roster.host(2).parsed.not_valid_after_utc
    assert net.own_status(2)["certificate_expires"] == renewed.isoformat()

    removed = identity_of(net, 1)
    command("remove", office, "node-1")
    for question in (Report(b""), SignedRoster(NodeFolder(net.folder(1)).signed)):
        (answer,) = ask_all(removed, [target(net)], question, 30)
        assert "node-1 has been removed" in str(answer)
    assert net.wait(1) == 1 and "has been removed" in net.log(1).splitlines()[-1]
    net.see(2, [0, 2, 3])
    net.stop()
    net.finish([0, 2, 3])
    assert (
        json.loads((net.folder(2) / "state" / "roster.json").read_text())["roster"]["version"] == 4
    )


@pytest.mark.slow
def test_a_newcomer_brings_the_roster_to_nodes_that_the_authority_could_not_reach(net, tmp_path):
    net.init(2)
    office, net.path = net.path, tmp_path / "hosts"
    shutil.copytree(office, net.path)
    assert "No running node was reached" in command("add", office, "-").stderr
    for rank in (0, 1):
        net.stream(rank, "--json")
    net.see(0, [0, 1])
    shutil.copytree(office / "node-2", net.folder(2))
    net.stream(2, "--json")
    net.see(2, [0, 1, 2])
    net.stop()
    net.finish([0, 1, 2])


@pytest.mark.slow
def test_a_renewed_certificate_is_served_after_the_old_one_ends_and_others_stop(net, tmp_path):
    net.init(2)
    command("renew", net.path, "--days", 15 / 86_400)
    for rank in (0, 1):
        net.stream(rank)
    net.see(0, [0, 1])
    command("renew", net.path, "node-0")
    assert net.wait(1) == 1 and "certificate has expired" in net.log(1).splitlines()[-1]
    net.see(0, [0])
    with pytest.raises(InputError, match="certificate expired on"):
        identity_of(net, 1)
    command("renew", net.path, "node-1")
    net.stream(1)
    net.see(1, [0, 1])


@pytest.mark.slow
def test_a_replaced_key_is_shut_out_of_a_running_network(net, tmp_path):
    net.init(2)
    office, net.path = net.path, tmp_path / "hosts"
    shutil.copytree(office, net.path)
    for rank in (0, 1):
        net.stream(rank)
    net.see(0, [0, 1])
    command("renew", office, "node-1", "--new-key")
    assert net.wait(1) == 1 and "key has been replaced" in net.log(1).splitlines()[-1]
    shutil.copytree(office / "node-1", net.folder(1), dirs_exist_ok=True)
    net.stream(1)
    net.see(0, [0, 1])
