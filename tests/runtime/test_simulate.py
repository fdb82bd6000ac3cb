"""The simulator with built-in learners."""

import numpy as np
import pytest

import p2pdml
from p2pdml.data.schema import agree_schema
from p2pdml.data.shares import open_share
from p2pdml.errors import InputError
from p2pdml.learners.base import Task
from p2pdml.learners.catalogue import make_learner
from p2pdml.options.run import make_options
from p2pdml.packing import pack
from p2pdml.runtime.saved import MODEL_FILE, predict, read_model
from tests.commands import digests, summary_of
from tests.commands import p2pdml as run

TABLE_4_1 = dict(
    nodes=128, learner="svm", learning_rate=10, no_intercept=True, period=2, rounds=10_000
)


@pytest.mark.parametrize("timing", [[], ["--timed", "--faults", "crash:2@50..90"]])
@pytest.mark.slow
def test_one_seed_gives_one_simulation_in_separate_processes(timing, monkeypatch):
    def simulate(seed, hash_seed):
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        arguments = ("--nodes", 9, "--topology", "knn:2", "--rounds", 200, "--seed", seed, *timing)
        return summary_of("simulate", *arguments) | {"seconds": 0}

    assert simulate(1, "1") == simulate(1, "2") != simulate(2, "1")


@pytest.mark.parametrize("learner", ["logistic", "svm"])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_averaging_every_step_equals_serial_mini_batch_sgd(learner, batch_size, tmp_path):
    """Proposition 3.22. A batch's step is a mean, so the serial rate is the nodes' own."""
    values = dict(nodes=5, learner=learner, learning_rate=0.37, batch_size=batch_size, rounds=60)
    p2pdml.simulate(protocol="periodic", **values).save(tmp_path)

    options = make_options(values)
    shares = [open_share(options, tmp_path, rank) for rank in range(5)]
    schema = agree_schema(shares[0].totals(), options)
    serial = make_learner(make_options(values | {"batch_size": 5 * batch_size}), Task(50, 2))
    for step, batches in enumerate(zip(*(s.batches(schema) for s in shares), strict=True), 1):
        serial.learn(*map(np.concatenate, zip(*batches, strict=True)), step)
    averaged = read_model(tmp_path).learner().adapter.read()
    assert np.abs(averaged).max() > 0.01
    np.testing.assert_allclose(averaged, serial.adapter.read(), atol=1e-5)


@pytest.mark.parametrize("topology", ["mesh", "star"])
def test_serial_learns_every_example_and_pays_for_moving_it_once(topology):
    summary = p2pdml.simulate(topology=topology, protocol="serial", rounds=2500).summary
    senders = 3 if topology == "mesh" else 4
    assert summary["examples"] == 10_000 and len(digests(summary)) == 1
    assert summary["bytes"]["total"] == pytest.approx(senders * 2500 * 208, rel=0.02)


def test_nosync_sends_no_model():
    summary = p2pdml.simulate(protocol="nosync", rounds=100).summary
    assert summary["bytes"]["model"] == summary["messages"]["model"] == 0
    assert len(digests(summary)) == 4


def test_fedavg_moves_models_only_for_the_sampled_nodes():
    options = dict(nodes=10, topology="star", protocol="fedavg", period=5, rounds=500)
    summary = p2pdml.simulate(fraction=0.2, **options).summary
    # Two up and two down in each round but the last, which takes in everyone.
    assert summary["messages"]["model"] == 99 * 4 + 20
    assert summary["test"]["accuracy"] > 0.95 and len(digests(summary)) == 1


def test_a_falling_threshold_syncs_more_than_its_starting_value():
    fixed, falling = (p2pdml.simulate(delta=d, rounds=500).summary for d in (4, "4/sqrt(t)"))
    assert falling["messages"]["model"] > 2 * fixed["messages"]["model"]


def test_overlap_hides_the_latency_of_syncs():
    options = dict(timed=True, latency_ms=5, step_ms=10, delta=0.05, rounds=200, balance_limit=0)
    waiting, overlapping = (p2pdml.simulate(overlap=n, **options).summary for n in (0, 10))
    assert overlapping["training_seconds"] < 0.85 * waiting["training_seconds"]


def test_a_graph_file_sets_speeds_and_latencies(tmp_path):
    def seconds(text):
        (path := tmp_path / "graph.json").write_text(text)
        options = dict(topology=path, timed=True, protocol="periodic", period=10, rounds=100)
        return p2pdml.simulate(**options).summary["training_seconds"]

    graph = '{"nodes": [{"id": 0, "speed": %s}, {"id": 1}], "edges": [{"source": 0, "target": 1, "latency_ms": %s}]}'  # noqa: E501
    assert seconds(graph % (0.1, 0)) == pytest.approx(1.0, rel=0.02)
    assert seconds(graph % (1, 50)) == pytest.approx(1.2, rel=0.1)


def test_a_config_file_gives_options_and_a_misspelt_key_a_suggestion(tmp_path):
    (config := tmp_path / "run.toml").write_text("nodes = 3\nrounds = 5\nbatch-size = 2\n")
    assert summary_of("simulate", "--config", config, "--rounds", 7)["examples"] == 42
    config.write_text("topolgy = 'ring'\n")
    assert "did you mean 'topology'" in run("simulate", "--config", config, status=2).stderr


def test_a_run_starts_from_an_earlier_model_unless_that_would_erase_it(tmp_path):
    first = p2pdml.simulate(rounds=500)
    first.save(tmp_path)
    second = p2pdml.simulate(rounds=500, start_from=tmp_path)
    assert second.summary["errors"] < first.summary["errors"] / 4
    with pytest.raises(InputError, match="would erase"):
        p2pdml.simulate(averaged=True, start_from=tmp_path)


def test_a_model_file_is_refused_if_damaged_newer_or_wanting_to_import_code(tmp_path):
    p2pdml.simulate(rounds=5).save(tmp_path)
    path, saved = tmp_path / MODEL_FILE, read_model(tmp_path)
    saved.options["learner"] = "antigravity:fly"
    for content, cause in (
        (pack(saved)[:-9], "damaged"),
        (pack({"version": 2}), "upgrade p2pdml"),
        (pack(saved), "add --learner"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            next(predict(tmp_path, path))


@pytest.mark.slow
def test_128_nodes_match_periodic_errors_with_20_times_fewer_models_on_any_topology():
    periodic = p2pdml.simulate(topology="star", protocol="periodic", **TABLE_4_1).summary
    star, *others = (
        p2pdml.simulate(topology=topology, delta=1, **TABLE_4_1).summary
        for topology in ("star", "ring", "knn:2", "tree:2", "mesh")
    )
    for dynamic in (star, *others):
        assert dynamic["errors"] <= 1.12 * periodic["errors"]
        assert 20 * dynamic["messages"]["model"] <= periodic["messages"]["model"]
        assert dynamic["messages"]["model"] <= 1.5 * star["messages"]["model"]
