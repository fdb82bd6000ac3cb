"""Promise 11, in the simulator: every row counts as it would if the data were pooled."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits

import p2pdml
from p2pdml.learners.mlp import Sgd
from p2pdml.protocol.anchor import MeanStep
from p2pdml.protocol.lineage import Lineage, MergeRecord, Parting, plan_merge
from p2pdml.protocol.progress import Progress, SitePlan
from p2pdml.runtime import faults
from p2pdml.runtime.member import Pause
from p2pdml.runtime.report import summarise
from p2pdml.topology.graphs import build
from tests.protocol.world import Toy, make_simulation, random_latency, seeds, train, vary_speeds

SYNCING_PROTOCOLS = [
    {},
    {"delta": 1e-4},
    {"protocol": "periodic", "period": 5},
    {"protocol": "fedavg", "period": 5},
    {"protocol": "gossip"},
]


def make_pull(target, rate):
    def pull(vector):
        vector += rate * (target - vector)

    return pull


def get_summary(simulation):
    return summarise([each.member.report() for each in simulation.processes.values()], 0.0)


def run_unit_targets(step_counts, *, prepare=None, graph=None, latency=None, **options):
    """Site i pulls toward unit vector i. Returns node 0's model and the summary."""
    size, models = len(step_counts), {}

    def program(member):
        node = member.node.id
        models[node] = Toy(np.zeros(size))
        return train(
            member, models[node], [make_pull(np.eye(size)[node], 0.02)] * step_counts[node]
        )

    simulation = make_simulation(graph or build("ring", size), program, latency, **options)
    if prepare:
        prepare(simulation)
    simulation.run()
    return models[0].vector, get_summary(simulation)


@given(st.integers(1, 500), st.integers(1, 500), st.data())
def test_an_aligned_node_ends_with_the_network_and_never_goes_back(total_steps, length, data):
    progress = Progress(total_steps, length)
    first_step = data.draw(st.integers(0, total_steps))
    progress.align(first_step, data.draw(st.integers(0, length)))
    ticks = [progress.get_tick(step) for step in range(first_step, total_steps + 1)]
    assert ticks == sorted(ticks) and ticks[-1] == length


@pytest.mark.parametrize("options", SYNCING_PROTOCOLS, ids=str)
@settings(max_examples=3)
@given(seeds)
def test_sites_of_any_size_and_speed_count_by_their_examples(options, seed):
    rng, graph = random.Random(seed), build("ring", 4)
    step_counts = rng.sample([1000, 400, 100, 1], 4)
    vary_speeds(graph, rng)
    model, summary = run_unit_targets(
        step_counts, graph=graph, latency=random_latency(rng), timed=True, **options
    )
    np.testing.assert_allclose(model, np.divide(step_counts, 1501), atol=0.03)
    assert [node["merged_fraction"] for node in summary["nodes"]] == [1] * 4
    assert summary["shortfalls"] == []


@pytest.mark.parametrize("balance_limit", [0, None])
def test_violations_at_one_tick_cause_one_sync_however_uneven_the_steps(balance_limit):
    graph = build("mesh", 3)
    for node, speed in enumerate([1.0, 0.7, 0.4]):
        graph.nodes[node]["speed"] = speed
    options = dict(timed=True, step_ms=100, delta=0, balance_limit=balance_limit)
    syncs = run_unit_targets([30] * 3, graph=graph, **options)[1]["syncs"]
    assert syncs == {"full": 31, "partial": 0}


def schedule_fault(kind, nodes, start, end=None):
    def prepare(simulation):
        strike, heal = faults.actions(simulation, kind, nodes)
        simulation.before_round(start, strike)
        if end:
            simulation.before_round(end, heal)

    return prepare


@pytest.mark.parametrize("options", SYNCING_PROTOCOLS, ids=str)
def test_the_network_waits_for_a_site_whose_outage_outlasts_the_whole_run(options):
    outage = schedule_fault("partition", [2], 50, 10_000)
    model, summary = run_unit_targets([400] * 3, prepare=outage, timed=True, timeout=6, **options)
    np.testing.assert_allclose(model, 1 / 3, atol=0.02)
    assert summary["lost"] == [] and summary["nodes"][2]["merged_fraction"] > 0.85


def test_a_lost_site_with_most_of_the_examples_invalidates_the_model():
    summary = run_unit_targets([20, 20, 200], prepare=schedule_fault("crash", [2], 50))[1]
    assert summary["shortfalls"] == [
        {
            "name": "node-2",
            "merged_fraction": pytest.approx(0.25, abs=0.06),
            "example_share": pytest.approx(200 / 240),
        }
    ]
    assert "lacks node-2, with 83% of the examples" in summary["missing_data"]


@pytest.mark.parametrize("options", SYNCING_PROTOCOLS, ids=str)
@pytest.mark.parametrize("stale_fault", ["stall", "crash"])
def test_a_stale_node_never_outweighs_a_restarted_one_that_trained_on(options, stale_fault):
    models = {}

    def program(member):
        node = member.node.id
        model = models[node] = Toy([0.0])
        yield from member.open(built_in=False)
        yield from member.enrol(model, weight=1, total_steps=None)
        while member.gate.steps < (1005 if node == 0 else 5):
            model.vector += 1
            member.gate.step()
            yield Pause.STEPPED
            yield from member.wait(member.gate.is_open)
        while simulation.round < 1200:
            yield Pause.STEPPED
        yield from member.finish()

    simulation = make_simulation(build("ring", 2), program, **options)
    schedule_fault(stale_fault, [1], 6, 1110)(simulation)
    schedule_fault("crash", [0], 1100, 1105)(simulation)
    simulation.run()
    assert models[1].vector[0] == pytest.approx(1005, rel=0.01)


def make_record(node, digest, example_count, partings, weight=1.0):
    lineage = Lineage(digest, example_count, 0.0, {n: Parting(c, 0) for n, c in partings.items()})
    return MergeRecord(node, SitePlan(None, weight), weight, lineage, True, False, False)


def test_parts_weigh_the_examples_that_they_hold_since_they_parted():
    plan = plan_merge(
        [
            make_record(0, 1, 1900, {2: 1000}, weight=2),
            make_record(1, 1, 1900, {2: 1000}),
            make_record(2, 2, 1100, {0: 1000, 1: 1000}),
        ]
    )
    assert plan.weights == pytest.approx({0: 2.4, 1: 1.2, 2: 0.4})
    assert plan.example_count == 2000


def test_a_checkpoint_whose_training_was_merged_since_weighs_nothing():
    old_checkpoint = make_record(1, 2, 9000, {0: 1000})
    assert plan_merge([make_record(0, 1, 9100, {1: 9050}), old_checkpoint]).weights == {0: 1}


def test_a_node_without_data_keeps_the_newest_model_against_a_stale_learner():
    idle, stale = make_record(0, 1, 9000, {1: 10}, weight=0), make_record(1, 2, 15, {0: 10})
    weights = plan_merge([idle, stale]).weights
    assert weights[0] / weights[1] == pytest.approx(8990 / 5)


@pytest.mark.parametrize("options", SYNCING_PROTOCOLS[:4], ids=str)
@pytest.mark.parametrize(("own_target", "expected"), [(1.0, 0.5), (-1.0, -1.0)])
def test_a_loop_that_ends_early_keeps_its_share_and_holds_nobody_back(
    options, own_target, expected
):
    """Node 0 pulls toward 0 against node 1's target of 1, or with it toward -1."""
    models = {node: Toy([0.0]) for node in range(2)}

    def program(member):
        node = member.node.id
        pull = make_pull(own_target if node else min(own_target, 0), 0.02)
        yield from member.open(built_in=False)
        yield from member.enrol(models[node], weight=1, total_steps=800)
        member.gate.publisher.mean_step = MeanStep(1)
        for _ in range((200 if own_target > 0 else 10) if node else 800):
            pull(models[node].vector)
            member.gate.step()
            yield Pause.STEPPED
            yield from member.wait(member.gate.is_open)
        yield from member.finish()

    simulation = make_simulation(build("ring", 2), program, **options)
    simulation.run()
    assert models[0].vector[0] == pytest.approx(expected, abs=0.15)
    summary = get_summary(simulation)
    assert summary["nodes"][1]["merged_fraction"] == (0.25 if own_target > 0 else 0.0125)
    assert summary["missing_data"] is None


@pytest.mark.parametrize("options", SYNCING_PROTOCOLS, ids=str)
def test_a_rewind_that_arrives_during_a_step_keeps_the_sites_together(options):
    models = {}

    def program(member):
        model = models[member.node.id] = Toy(np.zeros(3))
        pull = make_pull(np.eye(3)[member.node.id], 0.02)
        yield from member.open(built_in=False)
        yield from member.enrol(model, weight=1, total_steps=300, can_rewind=True)
        while member.gate.steps < 300:
            pull(model.vector)
            yield Pause.WORK
            member.gate.step()
            yield from member.wait(member.gate.is_open)
        yield from member.finish()

    timing = dict(timed=True, step_ms=100, rejoin_timeout=0)
    simulation = make_simulation(build("ring", 3), program, **timing, **options)
    schedule_fault("crash", [2], 20, 270.5)(simulation)
    simulation.run()
    np.testing.assert_allclose(models[0].vector, 1 / 3, atol=0.02)


def test_every_survivor_knows_when_a_site_was_lost_however_few_its_own_steps():
    simulations = []

    def prepare(simulation):
        simulations.append(simulation)
        schedule_fault("crash", [1], 970)(simulation)

    run_unit_targets([1, 1000, 400], prepare=prepare)
    for node in (0, 2):
        report = simulations[0].processes[node].member.report()
        assert report.shortfalls[0].merged_fraction > 0.9 and report.missing_data is None


def test_a_lost_sites_earlier_absences_count_too():
    def prepare(simulation):
        schedule_fault("stall", [2], 20, 800)(simulation)
        simulation.before_round(1500, lambda: simulation.crash(2))

    summary = run_unit_targets([1000] * 3, prepare=prepare)[1]
    assert summary["lost"] == ["node-2"] and summary["nodes"][2]["merged_fraction"] < 0.25


def test_checkpoints_without_an_agreed_length_keep_their_fraction_of_the_run():
    def make_resumed_record(node, step_count):
        lineage = Lineage(1, 0.0, 1.0, {}, step_count // 2, step_count, is_length_agreed=False)
        return MergeRecord(node, SitePlan(step_count, 1.0), 1.0, lineage, True, True, True)

    plan = plan_merge([make_resumed_record(0, 1000), make_resumed_record(1, 100)])
    assert {node: seek.tick for node, seek in plan.seeks.items()} == {1: 500}


def test_a_flapping_link_does_not_stop_syncs_on_the_others():
    def prepare(simulation):
        for start in range(1000, 200_000, 1200):
            schedule_fault("one-way", [0, 3], start, start + 600)(simulation)

    # One sync takes 2 s, and the link fails every 1.2 s.
    options = dict(timed=True, latency_ms=1000, timeout=0.5, delta=0, balance_limit=0)
    steady, flapping = (
        run_unit_targets([20] * 4, graph=build("mesh", 4), prepare=each, **options)[1]
        for each in (None, prepare)
    )
    assert flapping["lost"] == []
    assert flapping["training_seconds"] < 1.5 * steady["training_seconds"]


@pytest.mark.parametrize("protocol", ["dynamic", "periodic", "gossip"])
def test_average_meets_every_node_after_each_epoch_of_unequal_length(protocol):
    means = {0: [], 1: []}

    def program(member):
        node, model = member.node.id, Toy([0.0])
        yield from member.open(built_in=False)
        yield from member.enrol(model, weight=1, total_steps=3 * (7, 2)[node])
        for epoch in range(3):
            for _ in range((7, 2)[node]):
                member.gate.step()
                yield from member.wait(member.gate.is_open)
            model.vector[0] = 2 * node + epoch
            member.gate.average()
            yield from member.wait(member.gate.is_open)
            means[node].append(model.vector[0])
        yield from member.finish()

    make_simulation(build("ring", 2), program, timed=True, protocol=protocol).run()
    assert means[0] == means[1] == pytest.approx([1, 2, 3])


@pytest.mark.parametrize(("updates_per_step", "has_gain"), [(1, True), (20, False)])
def test_the_outer_step_adds_independent_drifts_unless_a_step_is_many_updates(
    updates_per_step, has_gain
):
    models = {node: Toy(np.full(2, 100.0)) for node in range(2)}
    for model in models.values():
        del model.space

    def program(member):
        model, optimizer = models[member.node.id], Sgd()
        yield from member.open(built_in=False)
        yield from member.enrol(model, weight=1, total_steps=40, moments=optimizer)
        for _ in range(40):
            model.vector[member.node.id] += 1
            optimizer.update_count += updates_per_step
            member.gate.step()
            yield Pause.STEPPED
            yield from member.wait(member.gate.is_open)
        yield from member.finish()

    make_simulation(build("ring", 2), program).run()
    # The sum is 40 and the mean 20. The gain falls to 1 over the last quarter.
    np.testing.assert_allclose(models[0].vector, 137 if has_gain else 120, atol=1.5)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    path = tmp_path_factory.mktemp("digits") / "digits.npz"
    features, labels = load_digits(return_X_y=True)
    np.savez(path, X=features, y=labels)
    return {"data": path, "batch_size": 4, "epochs": 10}


def get_accuracy(**options):
    runs = [p2pdml.simulate(**options, seed=seed) for seed in (1, 2, 3)]
    return np.mean([run.summary["test"]["accuracy"] for run in runs])


@pytest.mark.parametrize(
    "learner",
    [
        {},
        pytest.param({"learner": "mlp"}, marks=pytest.mark.slow),
        pytest.param({"learner": "mlp", "optimizer": "adam"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_uneven_label_skew_ends_within_a_point_of_pooled_training(digits, learner):
    pooled = get_accuracy(nodes=1, **digits, **learner)
    for protocol in ({}, {"protocol": "periodic", "period": 4}, {"protocol": "serial"}):
        split = dict(nodes=4, partition="dirichlet:0.1", **protocol)
        assert get_accuracy(**split, **digits, **learner) >= pooled - 0.01, protocol


def test_a_late_return_is_trained_in_and_a_lost_class_fails_the_run(digits):
    options = dict(**digits, nodes=5, partition="shards:1", learner="mlp")
    undisturbed = p2pdml.simulate(**options).summary["test"]["accuracy"]
    returned = p2pdml.simulate(**options, faults="crash:2@50..700")
    assert returned.succeeded and returned.summary["test"]["accuracy"] >= undisturbed - 0.01
    lost = p2pdml.simulate(**options, faults="crash:2@50")
    assert not lost.succeeded and "the only examples of" in lost.summary["missing_data"]


def test_adam_shares_its_second_moment_for_a_fraction_of_the_bytes(digits):
    options = dict(**digits, partition="shards:1", learner="mlp", protocol="periodic", period=4)
    kinds = p2pdml.simulate(**options, optimizer="adam").summary["kinds"]
    assert 0 < kinds["moments"]["bytes"]["total"] < 0.1 * kinds["up"]["bytes"]["total"]
    assert "moments" not in p2pdml.simulate(**options).summary["kinds"]
