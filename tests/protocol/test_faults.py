"""Promises 8 to 10, in the simulator."""

from collections import Counter

import numpy as np
import pytest

import p2pdml
from p2pdml.protocol import lineage
from p2pdml.protocol.full_sync import FullSync
from p2pdml.protocol.lineage import Lineage, Parting
from p2pdml.protocol.membership import Membership
from p2pdml.protocol.node import Node
from p2pdml.protocol.progress import Progress
from p2pdml.protocol.replica import Replica
from p2pdml.protocol.syncer import Syncer
from p2pdml.protocol.transfer import Assembly
from p2pdml.topology.graphs import build
from tests.protocol.schedules import PHASES, run_schedule
from tests.protocol.world import Toy, adding, make_simulation, train


def test_200_fault_schedules_are_safe_and_recover_with_crashes_in_every_phase():
    crashes = sum(map(run_schedule, range(200)), Counter())
    assert crashes.keys() >= PHASES.keys()


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 200), marks=pytest.mark.slow)], ids=str
)
def test_under_faults_uneven_sites_end_near_the_optimum_of_the_merged_examples(seeds):
    assert sum((run_schedule(seed, is_convex=True) for seed in seeds), Counter())


def count_each_nodes_own_steps(patch):
    patch.setattr(Progress, "get_tick", lambda self, step_count: step_count)
    patch.setattr("p2pdml.runtime.coverage.measure_own", lambda gate, replica: (1.0, True))


def report_lost_sites_as_merged(patch):
    patch.setattr(Lineage, "get_parting", lambda self, node: Parting(0.0, self.length))


def let_the_stalest_part_win(patch):
    weigh_parts = lineage._weigh_parts
    patch.setattr(lineage, "_weigh_parts", lambda parts: weigh_parts(sorted(parts, key=len)[:1]))


@pytest.mark.parametrize(
    "plant",
    [
        count_each_nodes_own_steps,
        pytest.param(report_lost_sites_as_merged, marks=pytest.mark.slow),
        pytest.param(let_the_stalest_part_win, marks=pytest.mark.slow),
    ],
)
def test_the_pooled_optimum_catches_a_planted_bug(plant, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match="from the optimum"):
        for seed in range(200):
            run_schedule(seed, is_convex=True)


def accept_stale_messages(patch):
    receive = Node.receive

    def careless(self, peer, message):
        if hasattr(message, "view") and self.syncer and not hasattr(message, "topic"):
            return self.syncer.receive(peer, message)
        return receive(self, peer, message)

    patch.setattr(Node, "receive", careless)


def apply_half_a_result(patch):
    patch.setattr(Assembly, "is_whole", property(lambda self: self.count >= 1))


def trust_references_after_a_crash(patch):
    open_round = Syncer._open_round
    patch.setattr(
        Syncer, "_open_round", lambda self, n, absolute: open_round(self, n, absolute=False)
    )
    patch.setattr(Assembly, "digest", lambda self, generation: 0)


def count_a_child_twice(patch):
    enter = FullSync._enter

    def twice(self):
        enter(self)
        self._counted += self._counted[:1]

    patch.setattr(FullSync, "_enter", twice)


def overlook_dead_links(patch):
    patch.setattr(Membership, "link_down", lambda self, peer: self.linked.discard(peer))


def publish_nan(patch):
    replace = Replica._replace
    patch.setattr(
        Replica, "_replace", lambda self, s, result, r: replace(self, s, result * np.nan, r)
    )


@pytest.mark.parametrize(
    "plant",
    [
        accept_stale_messages,
        apply_half_a_result,
        trust_references_after_a_crash,
        count_a_child_twice,
        overlook_dead_links,
        publish_nan,
    ],
)
def test_the_schedules_catch_a_planted_bug_and_name_the_seed(plant, monkeypatch):
    monkeypatch.setattr("tests.protocol.schedules.MOST_EVENTS", 50_000)
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=r"seed \d+ failed"):
        for seed in range(200):
            run_schedule(seed)


def digests(result):
    return {node["model_digest"] for node in result.summary["nodes"]} - {None}


@pytest.mark.parametrize("timed", [False, True])
def test_the_neighbours_of_a_dead_root_bridge_the_gap(timed):
    result = p2pdml.simulate(
        nodes=7, topology="tree:2", rounds=300, faults="crash:root@50", timed=timed
    )
    assert result.succeeded and result.summary["lost"] == ["node-0"] and len(digests(result)) == 1


def test_without_bridges_a_dead_root_splits_the_tree_and_the_run_fails():
    result = p2pdml.simulate(
        nodes=7, topology="tree:2", rounds=300, faults="crash:0@50", no_bridges=True
    )
    assert not result.succeeded and len(digests(result)) == 2
    for report in result.reports:
        assert all(result.plan.graph.has_edge(report.node, entry.peer) for entry in report.ledger)


def test_parts_that_trained_apart_merge():
    result = p2pdml.simulate(nodes=6, rounds=300, faults="partition:0+1+2@50..200")
    assert result.summary["lost"] == [] and len(digests(result)) == 1


def test_a_restarted_node_continues_at_the_networks_step_and_reports_what_it_missed():
    summary = p2pdml.simulate(nodes=4, rounds=300, faults="crash:2@100..150").summary
    assert summary["lost"] == []
    assert [node["examples"] for node in summary["nodes"]] == [300, 300, 250, 300]
    fractions = [node["merged_fraction"] for node in summary["nodes"]]
    assert fractions == pytest.approx([1, 1, 250 / 300, 1], abs=1e-6)


def test_a_newcomer_takes_the_networks_model_and_adds_nothing_to_it():
    toys = {node: Toy([0.0]) for node in range(3)}

    def program(member):
        toy = toys[member.node.id] = Toy([0.0])
        increments = [0.0] if simulation and simulation.round else [6.0] + [0.0] * 29
        return train(member, toy, adding(increments), total_steps=None)

    simulation = None
    simulation = make_simulation(build("ring", 3), program, delta=1)
    simulation.before_round(5, lambda: simulation.crash(0))
    simulation.before_round(10, lambda: simulation.start(0))
    simulation.run()
    assert [toy.vector[0] for toy in toys.values()] == [6.0] * 3


def test_a_non_finite_model_is_named_reset_and_kept_out(caplog):
    toys = {node: Toy([0.0]) for node in range(3)}

    def program(member):
        increments = [3.0, np.nan if member.node.id == 1 else 0.0, 3.0]
        return train(member, toys[member.node.id], adding(increments))

    make_simulation(build("ring", 3), program, delta=1).run()
    assert [toy.vector[0] for toy in toys.values()] == [6.0] * 3
    assert "node-1's model turned non-finite at step 2" in caplog.text


def test_a_model_that_keeps_diverging_stops_its_node_with_the_remedy(caplog):
    def program(member):
        return train(member, Toy([0.0]), adding([np.inf if member.node.id == 1 else 1.0] * 20))

    simulation = make_simulation(build("ring", 3), program)
    simulation.run()
    assert simulation.processes[0].member.counts.lost == [1]
    assert "at 10 checks in a row; lower the learning rate" in caplog.text


def test_the_start_names_who_is_missing(caplog):
    result = p2pdml.simulate(nodes=5, faults="crash:3@0", start_timeout=5)
    assert not result.succeeded
    assert "node-0 waited 5 s and could not reach node-3;" in caplog.text
