"""A node's rank does not change when another is removed."""

import pytest

from p2pdml.errors import InputError
from p2pdml.runtime.hosts import ranks
from tests.commands import script, told
from tests.hosts.network import command, loopback


def test_ranks_keep_their_nodes_and_coordinators_follow_the_last_rank_ever_used(net, monkeypatch):
    net.init(["-"] * 4, "--topology", "star", "--coordinators", *loopback(1))
    for name in ("node-1", "node-3"):
        command("remove", net.path, name)
    for rank, name in ((0, "node-0"), (2, "node-2"), (4, "coordinator-0")):
        monkeypatch.setenv("RANK", str(rank))
        assert ranks.folder_by_rank(net.path) == net.folder(name)
    monkeypatch.setenv("RANK", "5")
    with pytest.raises(InputError, match="start exactly 5"):
        ranks.folder_by_rank(net.path)


def test_a_removed_rank_exits_0_and_the_size_does_not_shrink(net):
    command("remove", net.init(2).path, "node-1")
    source = """
        with p2pdml.join({"w": 0.0}, steps=1) as peer:
            tell([rank, p2pdml.size(), peer.size])
    """
    program = script(net.scratch, source)
    for rank in range(2):
        net.start(rank, *program, variables={"RANK": str(rank)}, folder=net.path)
    assert [net.wait(0), net.wait(1)] == [0, 0]
    assert "node-1 has been removed" in net.log(1)
    assert told(net.scratch) == [[0, 2, 2]]


@pytest.mark.slow
def test_a_rank_that_is_removed_while_it_runs_exits_0(net):
    net.init(2)
    for rank in range(2):
        net.stream(rank, variables={"RANK": str(rank)}, folder=net.path)
    net.see(1, [0, 1])
    command("remove", net.path, "node-1")
    assert net.wait(1) == 0 and "node-1 has been removed" in net.log(1).splitlines()[-1]
