"""What holds without faults, on any connected graph and for any delays and speeds."""

import random

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import p2pdml
from p2pdml.learners.flat import FlatParameters
from p2pdml.models.layout import Tensor
from p2pdml.topology.graphs import build
from tests.protocol.world import (
    FAMILIES,
    Toy,
    Walk,
    adding,
    make_simulation,
    random_graph,
    random_latency,
    seeds,
    train,
)

compressions = st.sampled_from([0, 0, 0.01, 0.3])


@settings(max_examples=150)
@given(seeds, st.sampled_from(["dynamic", "dynamic", "periodic"]), compressions)
def test_syncs_keep_the_weighted_mean_and_lose_no_training(seed, protocol, compress):
    run = Walk(seed, protocol=protocol, compress=compress)
    for node in run.learners:
        np.testing.assert_allclose(run.toys[node].vector, run.true_mean, atol=1e-9)


@settings(max_examples=20)
@given(seeds, st.sampled_from(FAMILIES), st.sampled_from([1e-3, 1, 1e3]))
def test_a_compressed_run_ends_on_the_mean_to_the_precision_of_its_smallest_tensor(
    seed, family, weight
):
    noise, graph = np.random.default_rng(seed), build(family, 5)
    scales = np.repeat([1e4, 1e-2], [3000, 50])
    start = np.float32(scales * noise.normal(size=len(scales)))
    walks = np.float32(scales * noise.normal(0, 0.01, (5, 3, len(scales))))
    models = {
        node: FlatParameters(Tensor("large", (3000,)), Tensor("small", (50,))) for node in graph
    }

    def program(member):
        model = models[member.node.id]
        model.write(start)
        return train(member, model, adding(walks[member.node.id]), weight)

    make_simulation(graph, program, protocol="periodic", period=2, compress=0.3).run()
    error = models[0].vector - (start + walks.sum(axis=1, dtype=float).mean(axis=0))
    assert np.abs(error / scales).max() < 1e-5


def test_the_last_sync_of_a_compressed_run_is_exact():
    def get_digest(**options):
        run = p2pdml.simulate(learner="mlp", protocol="periodic", period=9, rounds=5, **options)
        return run.summary["nodes"][0]["model_digest"]

    assert get_digest(compress=0.3) == get_digest()


@settings(max_examples=40)
@given(seeds, st.sampled_from(["gossip", "at-end"]), st.sampled_from(FAMILIES[:4]))
def test_gossip_and_averaging_at_the_end_keep_the_weighted_mean(seed, protocol, family):
    run = Walk(seed, protocol=protocol, graph=build(family, 2 + seed % 6))
    np.testing.assert_allclose(run.toys[0].vector, run.true_mean, atol=1e-9)


@given(seeds, compressions)
def test_a_published_model_is_within_the_threshold_unless_its_violation_is_pending(seed, compress):
    def watch(run):
        for replica in run.replicas():
            if replica.weight and not (replica.violated or replica.finished):
                drift = np.sum((replica.published - replica.reference) ** 2)
                assert drift <= replica.threshold.at(replica.tick) + 1e-9

    Walk(seed, watch=watch, compress=compress)


@given(seeds, compressions)
def test_references_of_one_generation_and_final_models_are_bit_identical(seed, compress):
    references = {}

    def watch(run):
        for replica in run.replicas():
            bits = replica.reference.tobytes(), replica.digest
            assert references.setdefault(replica.generation, bits) == bits

    run = Walk(seed, watch=watch, compress=compress)
    assert len({run.toys[node].vector.tobytes() for node in run.learners}) == 1


@given(seeds)
def test_a_full_sync_moves_two_models_an_edge_of_the_tree_and_few_control_messages(seed):
    run = Walk(seed, balance_limit=0)
    tree_edges, syncs = len(run.graph) - 1, run.reports[0].full_syncs
    assert run.sent("models") == 2 * tree_edges * syncs
    assert run.sent("control", "wake", "up", "down") <= 2 * tree_edges * syncs


@given(seeds, st.sampled_from([0, None]))
def test_many_nodes_violating_at_once_cause_one_full_sync(seed, balance_limit):
    rng = random.Random(seed)
    graph = random_graph(rng, most=20)
    assume(len(graph) > 1)
    simulation = make_simulation(
        graph,
        lambda member: train(member, Toy([0.0]), adding([10.0])),
        random_latency(rng),
        delta=1,
        balance_limit=balance_limit,
    )
    simulation.run()
    # The other one ends the run.
    assert simulation.processes[0].member.report().full_syncs == 2


@given(seeds)
def test_without_a_violation_only_the_last_sync_and_pacing_are_sent(seed):
    run = Walk(seed, scale=1e-3, delta=1)
    tree_edges = len(run.graph) - 1
    assert run.sent("models") == run.sent("models", "up", "down") == 2 * tree_edges
    assert run.sent("control", "pace") <= 200 * tree_edges
    assert run.sent("control", "wake", "invite", "link_state") == 0


@given(seeds)
def test_messages_cross_only_the_edges_of_the_topology(seed):
    run = Walk(seed)
    for report in run.reports:
        assert all(run.graph.has_edge(report.node, entry.peer) for entry in report.ledger)


@settings(max_examples=12)
@given(seeds, st.sampled_from(FAMILIES), st.sampled_from([0.1, 0.5, 3.0]))
def test_the_speed_of_a_host_does_not_decide_how_much_its_data_counts(seed, family, speed):
    graph, odd_one = build(family, 5), seed % 5
    graph.nodes[odd_one]["speed"] = speed
    toys = {node: Toy(np.zeros(5)) for node in graph}

    def program(member):
        target = np.eye(5)[member.node.id]

        def pull_toward_own_data(vector):
            vector += 0.01 * (target - vector)

        return train(member, toys[member.node.id], [pull_toward_own_data] * 600)

    make_simulation(graph, program, timed=True, latency_ms=0.1, delta=0.01).run()
    assert toys[0].vector[odd_one] == pytest.approx(0.2, abs=0.03)


@settings(max_examples=40)
@given(seeds, st.sampled_from(["dynamic", "periodic", "nosync", "at-end"]))
def test_average_gives_the_exact_weighted_mean_however_far_apart_the_calls(seed, protocol):
    rng = random.Random(seed)
    graph, seen = random_graph(rng), {}
    learners = [node for node in graph if node >= 0]

    def program(member):
        node, toy = member.node.id, Toy([0.0])
        if node < 0:
            return (yield from train(member, toy, []))
        yield from member.open(built_in=False)
        yield from member.enrol(toy, weight=node + 1, total_steps=100)
        for _ in range(rng.randrange(100) if protocol != "periodic" else 0):
            member.gate.step()
            yield from member.wait(member.gate.is_open)
        toy.vector += node
        member.gate.average()
        yield from member.wait(member.gate.is_open)
        seen[node] = toy.vector[0]
        yield from member.finish()

    make_simulation(graph, program, random_latency(rng), timed=True, protocol=protocol).run()
    mean = np.average(learners, weights=[node + 1 for node in learners])
    assert seen == pytest.approx(dict.fromkeys(learners, mean))


@settings(max_examples=30)
@given(seeds)
def test_nodes_that_start_apart_all_begin_from_the_first_ones_model(seed):
    rng = random.Random(seed)
    graph = random_graph(rng)
    toys = {node: Toy([node + 0.1, 5.0], 1) for node in graph}
    program = lambda member: train(member, toys[member.node.id], [], weight=0)  # noqa: E731
    make_simulation(graph, program, random_latency(rng), timed=True).run()
    assert all(toy.vector.tolist() == [0.1, 5.0] for node, toy in toys.items() if node >= 0)
