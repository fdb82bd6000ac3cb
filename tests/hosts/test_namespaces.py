"""Nodes on separate hosts, which are network namespaces here."""

import contextlib
import json

import numpy as np
import pytest
from sklearn.datasets import load_wine

from tests.hosts.network import PROGRAM, Network
from tests.namespaces import Lan

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def hosts(scratch, count, mbit=None):
    with Lan(count, mbit) as lan, Network(scratch, lan) as net:
        yield net, [f"{lan.address(host)}:7000" for host in range(count)]


def test_five_sites_with_different_files_reach_one_model(tmp_path):
    wine, random = load_wine(), np.random.default_rng(0)
    names = np.array([*wine.feature_names, "grape"])
    grapes = np.array(["barolo", "grignolino", "barbera"])[wine.target]
    table = random.permutation(np.column_stack([wine.data.astype(str), grapes]))

    def write(name, rows):
        order = random.permutation(len(names))
        lines = [",".join(row[order]) for row in (names, *rows)]
        (tmp_path / name).write_text("\n".join(lines))

    write("test.csv", table[:38])
    for site, rows in enumerate(np.array_split(table[38:], 5)):
        write(f"site-{site}.csv", rows[rows[:, -1] != "barolo"] if site in (0, 3) else rows)
    with hosts(tmp_path, 5) as (net, addresses):
        addresses[1], addresses[3] = f"[{net.lan.address6(1)}]:7000", "-"
        # node-3 is behind a firewall, and node-4 behind a forwarded port.
        net.lan.filter(3, incoming="tcp flags & (syn | ack) == syn drop")
        net.lan.forward(4, 7000, 7001)
        net.init(addresses, "--target", "grape")
        for site in (3, 1, 4, 0, 2):
            bind = ("--bind", 7001) if site == 4 else ()
            net.start(site, "--json", "--data", f"site-{site}.csv", "--test", "test.csv", *bind)
        assert net.finish(range(5))[0]["test"]["accuracy"] > 0.9


def test_a_partition_trains_apart_and_heals(tmp_path):
    with hosts(tmp_path, 4) as (net, addresses):
        net.init(addresses, "--timeout", 2)
        for rank in range(4):
            net.stream(rank, "--json")
        net.see(0, range(4))
        net.lan.partition([0, 1])
        net.see(0, [0, 1])
        net.see(2, [2, 3])
        for rank in range(4):
            net.feed(rank, 100 + rank)
        for rank in (0, 2):
            net.see_that(rank, lambda row: row["steps"] >= 100 and row["generation"] > 2)
        net.lan.heal()
        net.see(0, range(4))
        net.stop()
        summaries = net.finish(range(4))
        assert [summary["examples"] for summary in summaries] == [100, 101, 102, 103]
        # Every link lay idle while the nodes waited out the timeout.
        assert all("heartbeat" in summary["kinds"] for summary in summaries)


def test_a_slow_link_under_a_large_model_is_not_mistaken_for_dead(tmp_path):
    with hosts(tmp_path, 3, mbit=10) as (net, addresses):
        net.init(addresses, "--protocol", "at-end")
        for rank in range(3):
            net.start(rank, "--json", "--", *PROGRAM, "--steps", 1, "--size", 5_000_000)
        net.finish(range(3))
        assert not any(" ended" in net.log(rank) for rank in range(3))
        sent = [json.loads(net.output(rank))["bytes"]["model"] for rank in range(3)]
        assert sum(sent) == 4 * 20_000_000
