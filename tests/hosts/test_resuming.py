"""Restarts, second experiments, newcomers and waits, on real processes."""

import json
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from p2pdml.runtime.hosts import checkpoints
from p2pdml.topology.graphs import build
from tests.commands import p2pdml, script
from tests.hosts.network import PROGRAM, command, loopback, until
from tests.protocol.world import Toy, make_simulation


def write_program(directory, source):
    path = directory / "program.py"
    header = "import sys, time\nimport numpy as np\nimport p2pdml\nmodel = {'w': np.zeros(1)}\n"
    path.write_text(header + textwrap.dedent(source))
    return "--", sys.executable, path


def test_a_version_1_checkpoint_without_a_lineage_resumes():
    """Written at step 10 of 20 by a node of two, whose steps each add 1."""
    stored = Path(__file__).with_name("stored").joinpath("checkpoint-v1").read_bytes()
    models, first_steps = {}, {}

    def program(member):
        model = models[member.node.id] = Toy([0.0])
        yield from member.open(built_in=False)
        yield from member.enrol(model, weight=1, total_steps=20)
        first_steps[member.node.id] = member.gate.steps
        while member.gate.steps < 20:
            model.vector += 1
            member.gate.step()
            yield from member.wait(member.gate.is_open)
        yield from member.finish()

    simulation = make_simulation(build("ring", 2), program, delta=0.1)
    for node in range(2):
        checkpoint = checkpoints.decode(stored, {})
        checkpoint.report.node = node
        simulation.crash(node)
        simulation.start(node, checkpoint)
    simulation.run()
    assert first_steps == {0: 10, 1: 10} and models[0].vector[0] == 20


@pytest.mark.parametrize(
    ("first_step", "rate", "cause"),
    [("0", 1, "starts from its first step"), ("peer.steps", 2, "other arguments")],
)
def test_a_second_experiment_is_refused_until_it_starts_fresh(
    net, tmp_path, first_step, rate, cause
):
    source = f"""
        with p2pdml.join(model, steps=10) as peer:
            for _ in range({first_step}, 10):
                model["w"] += float(sys.argv[1])
                peer.step()
        print("result", model["w"][0])
    """
    program = write_program(tmp_path, source)
    net.init(1).start(0, *program, 1)
    assert net.wait(0) == 0
    stored = (checkpoint := net.folder(0) / "state/checkpoint-0").read_bytes()
    net.start(0, *program, rate)
    assert net.wait(0) == 2 and checkpoint.read_bytes() == stored
    assert cause in (last_line := net.log(0).splitlines()[-1]) and "--fresh" in last_line
    net.start(0, "--fresh", *program, rate)
    assert net.wait(0) == 0 and f"result {10.0 * rate}" in net.output(0)


def test_a_finished_node_ends_again_at_once_without_the_others(net):
    net.init(2, "--rounds", 50, "--batch-size", 3)
    for rank in range(2):
        net.start(rank, "--json")
    first = net.finish([0, 1])[1]
    net.start(1, "--json")
    assert net.finish([1])[0]["nodes"][0]["model_digest"] == first["nodes"][0]["model_digest"]


@pytest.mark.slow
def test_a_single_nodes_checkpoint_holds_its_trained_model(net, tmp_path):
    source = """
        with p2pdml.join(model, steps=200) as peer:
            print("start", peer.steps, model["w"][0])
            for index in range(0 if peer.steps else 200):
                model["w"] += 1 if index < 50 else np.nan
                time.sleep(0.02)
                peer.step()
    """
    arguments = "--checkpoint-every", 0.01, *write_program(tmp_path, source)
    net.init(1).start(0, *arguments)
    assert net.wait(0) == 1
    net.start(0, *arguments)
    assert net.wait(0) == 0
    _, step_count, weight = net.output(0).splitlines()[0].split()
    assert float(weight) == int(step_count) > 0


@pytest.mark.slow
def test_a_newcomer_starts_at_the_networks_step_and_reports_what_it_missed(net):
    program = ("--json", "--", *PROGRAM, "--steps", 400, "--pause", 0.05)
    net.init(2)
    for rank in range(2):
        net.start(rank, *program)
    net.see_that(0, lambda row: row["steps"] > 40)
    command("add", net.path, *loopback(1))
    net.start(2, *program)
    first, _, newcomer = net.finish(range(3))
    first_step = int(net.log(2).split("joined at step ")[1].split()[0])
    assert first_step > 40 and newcomer["examples"] == 400 - first_step
    assert newcomer["nodes"][0]["merged_fraction"] == pytest.approx(1 - first_step / 400, abs=0.01)
    assert first["shortfalls"] == newcomer["shortfalls"] != []
    assert "node-2 (33.3% of the examples) merged" in net.log(0).splitlines()[-1]


@pytest.mark.slow
def test_a_run_that_lost_a_sites_classes_fails_and_a_restart_completes_it(net, tmp_path):
    rows = np.random.default_rng(0).permutation(np.column_stack(load_digits(return_X_y=True)))
    test, train = rows[:500], rows[500:]
    tables = {"test": test} | {
        rank: train[np.isin(train[:, -1], labels)]
        for rank, labels in enumerate([range(6), (6, 7, 8), (9,)])
    }
    for name, table in tables.items():
        np.savetxt(tmp_path / f"{name}.csv", table, fmt="%d", delimiter=",")

    def start_all():
        for rank in range(3):
            net.start(rank, "--json", "--data", f"{rank}.csv", "--test", "test.csv")

    net.init(3, "--learner", "mlp", "--epochs", 40, "--rejoin-timeout", 1)
    start_all()
    until((net.folder(2) / "state/checkpoint-0").exists, "a checkpoint", gap_s=0.005)
    net.kill(2)
    assert [net.wait(0), net.wait(1)] == [1, 1]
    assert "lacks node-2, with the only examples of 1 class" in net.log(0).splitlines()[-1]
    start_all()
    summaries = net.finish(range(3))
    scaler = StandardScaler().fit(train[:, :-1])
    pooled = LogisticRegression(max_iter=1000).fit(scaler.transform(train[:, :-1]), train[:, -1])
    expected = pooled.score(scaler.transform(test[:, :-1]), test[:, -1])
    assert summaries[0]["test"]["accuracy"] >= expected - 0.01
    assert [summary["nodes"][0]["merged_fraction"] for summary in summaries] == [1] * 3


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["dynamic", "gossip"])
def test_a_waiting_node_names_the_loop_that_it_waits_for(tmp_path, protocol):
    source = """
        model = {"w": np.zeros(1)}
        with p2pdml.join(model, steps=100) as peer:
            for step in range(100):
                time.sleep(13 * (rank == 2 and step == 10))
                model["w"] += 1
                peer.step()
    """
    done = p2pdml("launch", "--json", "--protocol", protocol, *script(tmp_path, source))
    assert "node-0 has waited 10 s for the training loop of node-2\n" in done.stderr
    assert json.loads(done.stdout)["shortfalls"] == []
