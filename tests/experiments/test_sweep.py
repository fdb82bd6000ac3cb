import csv

import pytest

import p2pdml
from p2pdml.errors import InputError
from p2pdml.experiments import page, sweep
from p2pdml.experiments.compare import compare
from p2pdml.packing import pack, unpack

SMALL = {"topology": ["ring", "star"], "protocol": "periodic", "period": 2, "rounds": 10}
FACTORIES = """
import os
from p2pdml.learners.catalogue import make_learner
from p2pdml.options.learner import LearnerOptions

def failing(task, how):
    learner = make_learner(LearnerOptions(), task)
    learner.learn = lambda *_: how()
    return learner

def dies(task):
    return failing(task, lambda: os._exit(3))

def raises(task):
    return failing(task, lambda: 1 / 0)
"""


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(page, "render", lambda _: ("page", {}))


@pytest.fixture
def ran(monkeypatch):
    cells, run_cell = [], sweep.run_cell
    monkeypatch.setattr(sweep, "run_cell", lambda k, c: cells.append(c) or run_cell(k, c))
    return cells


def repeatable(rows):
    return [row | {"wall_seconds": 0} for row in rows]


def test_a_row_holds_what_the_same_run_alone_reports(tmp_path):
    _, row = compare(SMALL, tmp_path, jobs=1, seed=3)
    summary = p2pdml.simulate(**SMALL | {"topology": "star", "seed": 3}).summary
    assert (row["errors"], row["loss"]) == (summary["errors"], summary["loss"])
    assert row["model_bytes"] + row["control_bytes"] == summary["bytes"]["total"]
    assert (row["busiest_node"], row["busiest_node_bytes"]) == ("coordinator-0", row["total_bytes"])
    assert (row["uploads"], row["models_per_full_sync"]) == (20, 8)
    with (tmp_path / "results.csv").open(newline="") as file:
        saved = list(csv.DictReader(file))[1]
    assert saved == {key: "" if value is None else str(value) for key, value in row.items()}


def test_an_interrupted_experiment_goes_on_where_it_stopped(tmp_path, monkeypatch, ran):
    run_cell = sweep.run_cell

    def interrupted(key, cell):
        if ran:
            raise KeyboardInterrupt
        return run_cell(key, cell)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sweep, "run_cell", interrupted)
        compare(SMALL, tmp_path, jobs=1)
    rows = compare(SMALL, tmp_path, jobs=1)
    assert compare(SMALL, tmp_path, jobs=1) == rows
    assert [cell.value("topology") for cell in ran] == ["ring", "star"]
    assert repeatable(compare(SMALL, tmp_path, jobs=1, fresh=True)) == repeatable(rows)
    assert len(ran) == 4


def test_an_earlier_result_is_replaced_only_on_request(tmp_path, ran):
    compare(SMALL, tmp_path, jobs=1)
    before = (tmp_path / "results.csv").read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        compare(SMALL, tmp_path, jobs=1, period=[2, 5])
    assert (tmp_path / "results.csv").read_bytes() == before
    assert len(compare(SMALL, tmp_path, jobs=1, period=[2, 5], overwrite=True)) == len(ran) == 4


def test_a_strangers_file_in_the_folder_is_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        compare(SMALL, tmp_path, jobs=1)


def test_a_changed_data_or_graph_file_is_run_again(tmp_path):
    data, graph = tmp_path / "data.csv", tmp_path / "net.txt"

    def run(rows, links):
        data.write_text("x,y\n" + "".join(f"{n / 7},{n % 2}\n" for n in range(rows)))
        graph.write_text(links)
        options = {"data": data, "test": data, "topology": graph, "epochs": 1}
        (row,) = compare(options, tmp_path / "out", jobs=1, overwrite=True)
        return row["examples"], row["learners"]

    assert [run(20, "a b"), run(30, "a b"), run(30, "a b\nb c")] == [(20, 2), (30, 2), (30, 3)]


def test_a_file_that_changes_during_the_experiment_fails_its_runs(tmp_path, monkeypatch):
    (graph := tmp_path / "net.txt").write_text("a b")
    run_cell = sweep.run_cell
    monkeypatch.setattr(sweep, "run_cell", lambda *a: graph.write_text("a c") and run_cell(*a))
    (row,) = compare({"topology": graph, "rounds": 5}, jobs=1)
    assert "keep them unchanged" in row["failure"]


def test_a_damaged_run_or_one_in_another_format_is_run_again(tmp_path, ran):
    rows = compare(SMALL, tmp_path, jobs=1)
    damaged, newer = (path for path in (tmp_path / "runs").iterdir() if path.stem != "index")
    damaged.write_bytes(damaged.read_bytes()[:40])
    newer.write_bytes(pack(unpack(newer.read_bytes(), dict) | {"version": 2}))
    assert repeatable(compare(SMALL, tmp_path, jobs=1)) == repeatable(rows)
    assert len(ran) == 4


def test_a_failed_run_keeps_the_others_and_is_tried_again(tmp_path, monkeypatch, ran):
    simulate = sweep.run_simulation
    with monkeypatch.context() as patch:
        patch.setattr(sweep, "run_simulation", lambda p: simulate(p) if -1 in p.graph else 1 / 0)
        rows = compare(SMALL, tmp_path, jobs=1)
    assert [row["status"] for row in rows] == ["failed", "finished"]
    assert "ZeroDivisionError" in rows[0]["failure"] and rows[0].keys() == rows[1].keys()
    assert [row["status"] for row in compare(SMALL, tmp_path, jobs=1)] == ["finished"] * 2
    assert [cell.value("topology") for cell in ran] == ["ring", "star", "ring"]


@pytest.mark.slow
def test_workers_give_the_same_rows_and_outlive_a_learner_that_kills_one(tmp_path):
    (file := tmp_path / "bad.py").write_text(FACTORIES)
    learners = [f"{file}:dies", "svm", f"{file}:raises", "logistic"]
    dies, svm, raises, logistic = compare({"learner": learners, "rounds": 10}, jobs=2)
    assert "process died" in dies["failure"] and "ZeroDivisionError" in raises["failure"]
    alone = compare({"learner": ["svm", "logistic"], "rounds": 10}, jobs=1)
    assert repeatable([svm, logistic]) == repeatable(alone)


@pytest.mark.slow
def test_real_processes_send_the_models_that_the_simulator_counts():
    simulated, real = compare(SMALL, topology="ring", nodes=3, runner=["simulate", "launch"])
    assert (simulated["time_unit"], real["time_unit"]) == ("round", "second")
    assert real["sync_seconds_median"] > 0
    assert simulated["model_messages"] == real["model_messages"] == 20
    assert simulated["model_bytes"] == real["model_bytes"]


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_rows():
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        rows = compare(SMALL, scheduler=cluster.scheduler_address)
        with Client(cluster) as client:
            executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert list(executed.values()) == [2]
    assert repeatable(rows) == repeatable(compare(SMALL, jobs=1))
