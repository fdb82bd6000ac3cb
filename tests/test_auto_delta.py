"""The default threshold, on whole simulated runs."""

import pytest

import p2pdml
from benchmarks.auto_delta import streams
from benchmarks.models import mnist, shuttle

COMMON = {"nodes": 8, "seed": 7}
SMALL_MLP = {"learner": "mlp", "hidden": "32"}


@pytest.fixture
def plain_mean(monkeypatch):
    """Isolates the threshold's rule from the outer step, which changes the drifts that it sees."""
    monkeypatch.setattr("p2pdml.protocol.gate.has_outer_step", lambda *_: False)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return streams(tmp_path_factory.mktemp("streams"))


def auto_and_every_step(**options):
    return [
        p2pdml.simulate(**COMMON | options, protocol=protocol).summary
        for protocol in ("dynamic", "periodic")
    ]


@pytest.mark.parametrize(
    "name",
    [
        "Disjunctions",
        "Two-layer, `pa`",
        "Pretrained start",
        pytest.param("Drifting disjunctions", marks=pytest.mark.slow),
        pytest.param("Shuttle", marks=pytest.mark.slow),
    ],
)
def test_auto_loses_under_a_tenth_more_with_a_tenth_of_the_messages(cases, name):
    auto, every = auto_and_every_step(**cases[name])
    assert auto["loss"] <= 1.1 * every["loss"]
    assert 10 * auto["messages"]["model"] <= every["messages"]["model"]


def test_auto_notices_drift_after_a_leap_to_the_targets_offset(cases):
    options = cases["Target offset by 100"]
    auto, every = auto_and_every_step(**options)
    first = p2pdml.simulate(**COMMON, **options, rounds=1).summary["loss"]
    assert auto["loss"] - first <= 1.1 * (every["loss"] - first)
    assert 10 * auto["messages"]["model"] <= every["messages"]["model"]
    assert auto["syncs"]["full"] > 20


@pytest.mark.parametrize("topology", ["ring", "knn:2", "tree:2", "mesh", "star", "hierarchical"])
def test_auto_learns_shuttle_with_a_twentieth_of_the_messages(topology):
    options = {**COMMON, "data": shuttle(), "topology": topology, "timed": True}
    auto = p2pdml.simulate(**options).summary
    one_sync = p2pdml.simulate(**options, protocol="at-end").summary["messages"]["model"]
    assert auto["test"]["accuracy"] >= 0.99
    assert 20 * auto["messages"]["model"] <= one_sync * (auto["examples"] // 8)


@pytest.mark.slow
def test_auto_syncs_more_on_label_shards_and_beats_its_usual_period_there(tmp_path, plain_mean):
    options = {**COMMON, **mnist(tmp_path), **SMALL_MLP, "rounds": 300}
    alike = p2pdml.simulate(**options).summary
    options["partition"] = "shards:2"
    auto = p2pdml.simulate(**options).summary
    fixed = p2pdml.simulate(**options, protocol="periodic", period=40).summary
    assert auto["syncs"]["full"] > 1.2 * alike["syncs"]["full"]
    assert auto["test"]["accuracy"] >= fixed["test"]["accuracy"] + 0.05


@pytest.mark.slow
@pytest.mark.parametrize("error", [0, 0.2])
def test_the_outer_step_ends_near_pooled_training_on_label_shards(tmp_path, error):
    options = {**mnist(tmp_path), **SMALL_MLP, "epochs": 10}
    gaps = []
    for seed in (4, 5, 6):
        pooled = p2pdml.simulate(**options, nodes=1, seed=seed).summary
        split = p2pdml.simulate(**options, nodes=8, seed=seed, partition="shards:2", compress=error)
        gaps.append(pooled["test"]["accuracy"] - split.summary["test"]["accuracy"])
    assert sum(gaps) / len(gaps) <= 0.01


@pytest.mark.slow
def test_the_outer_step_does_not_destabilise_a_cnn_at_a_high_rate(tmp_path):
    options = {**mnist(tmp_path), "learner": "benchmarks.models:cnn", "learning_rate": 0.2}
    run = p2pdml.simulate(**options, nodes=8, partition="shards:2", rounds=400, seed=2)
    assert run.summary["test"]["accuracy"] > 0.94


@pytest.mark.slow
def test_auto_is_within_a_point_of_every_step_on_label_shards(tmp_path):
    options = {**mnist(tmp_path), "learner": "mlp", "partition": "shards:2", "rounds": 500}
    pairs = [auto_and_every_step(**options, seed=seed) for seed in (4, 5, 6)]
    gaps = [every["test"]["accuracy"] - auto["test"]["accuracy"] for auto, every in pairs]
    assert sum(gaps) / len(gaps) <= 0.01


@pytest.mark.slow
def test_compression_does_not_make_auto_sync_much_less(tmp_path, plain_mean):
    options = {"learner": "mlp", "hidden": "32", "partition": "shards:2", "rounds": 200}
    exact, rounded = (
        p2pdml.simulate(**COMMON, **mnist(tmp_path), **options, compress=error).summary
        for error in (0, 0.2)
    )
    assert rounded["syncs"]["full"] == pytest.approx(exact["syncs"]["full"], rel=0.1)
