"""Two processes that run from copies of one node's directory."""

import json
import shutil
import signal

import pytest

from tests.hosts.network import loopback


def start_with_copy(net, node_count, *options):
    net.init(node_count, *options)
    copy = shutil.copytree(net.folder(1), net.scratch / "copy")
    for rank in range(node_count):
        net.stream(rank, "--json")
    for rank in range(node_count):
        net.see(rank, range(node_count))
    return copy


@pytest.mark.slow
def test_the_copy_stops_and_no_link_of_the_original_ends(net):
    copy = start_with_copy(net, 2, "--timeout", 2)
    net.stream("copy", "--bind", *loopback(1), folder=copy)
    assert net.wait("copy") == 1
    last_line = net.log("copy").splitlines()[-1]
    assert "node-1 is already running" in last_line and "its own node directory" in last_line
    assert " ended" not in net.log(0) + net.log(1)
    net.stop()
    net.finish([0, 1])


@pytest.mark.slow
def test_a_node_whose_host_went_silent_rejoins_from_another_and_the_old_one_then_stops(net):
    copy = start_with_copy(net, 2, "--timeout", 4)
    net.processes[1].send_signal(signal.SIGSTOP)
    net.stream("copy", "--json", "--bind", *loopback(1), folder=copy)
    net.hear(0, "can reach node-1")
    net.processes[1].send_signal(signal.SIGCONT)
    assert net.wait(1) == 1 and "already running" in net.log(1)
    net.stop()
    assert [net.wait(0), net.wait("copy")] == [0, 0]
    assert json.loads(net.output(0))["lost"] == []


@pytest.mark.slow
def test_when_each_copy_has_one_neighbour_only_the_later_one_stops(net):
    net.init(3, "--timeout", 20, "--no-bridges")
    copy = shutil.copytree(net.folder(1), net.scratch / "copy")
    for rank in (0, 1):
        net.stream(rank, "--json")
    net.see_that(1, lambda row: row["links"] == ["node-0"])
    net.processes[1].send_signal(signal.SIGSTOP)
    # With its shorter timeout, node-2 refuses the original before node-0 refuses the copy.
    net.stream(2, "--json", "--timeout", 2)
    net.stream("copy", "--bind", *loopback(1), folder=copy)
    net.see_that(2, lambda row: "node-1" in row["links"])
    net.processes[1].send_signal(signal.SIGCONT)
    net.hear(1, "another process, which started later")
    assert net.wait("copy") == 1 and "already running" in net.log("copy")
    net.see_that(1, lambda row: row["links"] == ["node-0", "node-2"])
    net.stop()
    net.finish([0, 1, 2])
