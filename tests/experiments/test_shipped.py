import statistics

import pytest

from p2pdml.experiments.catalogue import shipped
from p2pdml.experiments.compare import compare
from p2pdml.experiments.grid import read_experiment

SHRUNK = {
    "faults": {"nodes": 11, "rounds": 60, "topology": ["star", "ring"]},
    "neural": {"period": 5, "delta": 0.3, "fraction": 0.5},
}


def mean(rows, measure, **wanted):
    return statistics.mean(row[measure] for row in rows if wanted.items() <= row.items())


@pytest.mark.parametrize("name", shipped())
def test_a_shipped_experiment_says_what_it_is_about(name):
    experiment = read_experiment(name)
    assert experiment.about and len(experiment.cells) > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped())
def test_a_shipped_experiment_runs(name):
    rows = compare(name, jobs=1, **{"nodes": 4, "rounds": 10, "seed": 0} | SHRUNK.get(name, {}))
    assert [row["failure"] for row in rows] == [None] * len(rows)
    assert all(row["examples"] for row in rows)


def test_a_full_sync_sends_the_models_that_the_thesis_counts():
    rows = compare("topologies", nodes=8, rounds=20, seed=0, jobs=1)
    m, r = 8, 2
    formulas = {"star": 2 * m, "hierarchical:2": 2 * ((r * m - 1) / (r - 1) - 1)}
    formulas |= dict.fromkeys(["ring", "knn:2", "tree:2", "mesh"], 2 * (m - 1))
    periodic = [row for row in rows if row["protocol"] == "periodic"]
    for measure in ("models_per_full_sync", "models_per_full_sync_formula"):
        assert {row["topology"]: row[measure] for row in periodic} == formulas


@pytest.mark.slow
def test_periodic_averaging_uploads_the_640000_models_of_table_4_1():
    runs = [cell.written for cell in read_experiment("table-4.1").cells]
    (first,) = (run for run in runs if (run["protocol"], run.get("period")) == ("periodic", 2))
    (row,) = compare(first, jobs=1)
    assert (row["examples"], row["uploads"]) == (1_280_000, 640_000)


@pytest.mark.slow
def test_a_dynamic_setting_beats_every_periodic_row_of_a_smaller_table_4_1():
    rows = compare("table-4.1", nodes=8, jobs=1)
    dynamic = [row for row in rows if row["protocol"] == "dynamic"]
    resisting = [
        row["period"]
        for row in rows
        if row["protocol"] == "periodic"
        and not any(
            each["errors"] <= row["errors"] and each["total_bytes"] < row["total_bytes"]
            for each in dynamic
        )
    ]
    assert resisting == []


@pytest.mark.slow
def test_the_median_keeps_its_accuracy_when_two_of_nine_nodes_are_corrupt():
    rows = compare("robust", seed=[0, 1], jobs=1)
    for protocol in ("periodic", "dynamic"):
        clean = mean(rows, "test_accuracy", protocol=protocol, aggregate="mean", faults="")
        attacked = [row for row in rows if row["faults"] and row["protocol"] == protocol]
        assert mean(attacked, "test_accuracy", aggregate="median") > clean - 0.02
        # The attack flips the mean's sign at every sync, so where it ends depends on their count.
        assert mean(attacked, "test_accuracy", aggregate="mean") < clean - 0.1


@pytest.mark.slow
def test_budgeted_kernels_beat_linear_models_and_dynamic_averaging_saves_bytes():
    kernel = {"learner": "kernel", "budget": 64}
    grids = [
        {"learner": "svm", "protocol": "periodic"},
        kernel | {"protocol": "periodic"},
        kernel | {"delta": 2},
    ]
    experiment = {"data": "checkerboard", "rounds": 3000, "grid": grids}
    linear, periodic, dynamic = compare(experiment, jobs=1)
    assert linear["test_accuracy"] < 0.6 < 0.95 < periodic["test_accuracy"]
    assert dynamic["test_accuracy"] > periodic["test_accuracy"] - 0.01
    assert dynamic["error_rate"] < periodic["error_rate"] + 0.015
    assert 5 * dynamic["total_bytes"] <= periodic["total_bytes"]
    # At most the four nodes' budgets, each vector with its name, coefficient and two features.
    assert periodic["model_bytes"] / periodic["model_messages"] < 4 * 64 * 24
