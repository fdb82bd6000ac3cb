"""`p2pdml node`, on loopback."""

import json
import signal
import socket
import subprocess
import urllib.request

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.hosts.network import PROGRAM, command, free_ports, loopback, until


def write_table(path, rows, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, 2))
    lines = [f"{a:.3f},{b:.3f},{'yes' if a > b else 'no'}" for a, b in x]
    path.write_text("\n".join(["a,b,label", *lines]))
    return path


def test_nodes_meet_by_name_ipv6_or_dialling_out_in_any_order_and_past_proxies(net, tmp_path):
    named, six, proxy = free_ports(3)
    data = write_table(tmp_path / "all.csv", 300)
    net.init([f"localhost:{named}", f"[::1]:{six}", "-"], "--data", data, "--epochs", 2)
    data.unlink()
    proxies = dict.fromkeys(("https_proxy", "grpc_proxy"), f"http://127.0.0.1:{proxy}")
    net.start(2, "--json", "--out", "model", variables=proxies)
    net.hear(2, "cannot link to node-0")
    assert net.own_status(2)["state"] == "starting"
    for rank in (1, 0):
        net.start(rank, "--json", variables=proxies)
    summaries = net.finish([0, 1, 2])
    assert sum(summary["examples"] for summary in summaries) == 2 * 240
    assert summaries[0]["test"]["accuracy"] > 0.9
    predicted = command("predict", tmp_path / "model", write_table(data, 5)).stdout.split()
    assert len(predicted) == 5 and set(predicted) <= {"yes", "no"}


def test_a_stream_is_answered_row_by_row_is_observable_and_leaves_on_term(net, tmp_path):
    metrics, health = free_ports(2)
    net.init(2, "--delta", 1000)
    net.stream(0, "--metrics", metrics, "--health", health, "--out", "zero")
    net.stream(1, "--json")
    for count in (1, 2, 3):
        net.feed(0, 1)
        until(lambda count=count: len(net.output(0).splitlines()) == count, "a prediction")
    net.feed(0, 197)
    until(lambda: net.own_status(0)["steps"] == 200, "all rows")
    assert net.own_status(0)["threshold"] == 1000
    table = command("status", net.path).stdout
    assert "2 of 2 nodes" in table and "training" in table

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{metrics}/metrics") as page:
        assert "p2pdml_examples_total 200.0" in page.read().decode()
    with grpc.insecure_channel(f"127.0.0.1:{health}", [("grpc.enable_http_proxy", 0)]) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.SERVING

    net.processes[0].terminate()
    assert net.wait(0) == 0 and "node-0 left after" in net.log(0).splitlines()[-1]
    assert set(net.output(0).split()) == {"yes", "no"} and len(net.output(0).split()) == 200
    # node-1 has had no rows, so all that it knows was handed in.
    net.hear(1, "cannot reach node-0")
    net.processes[1].stdin.write("0.9,-0.9,yes\n")
    net.feed(1, 0)
    net.hear(1, "\nyes\n")

    net.stream(0, "--json", "--out", "zero")
    net.hear(0, "resumes at step 200")
    net.hear(1, "can reach node-0")
    net.stop()
    assert net.finish([0, 1])[0]["examples"] == 200


def test_a_restarted_node_that_leaves_before_it_has_a_model_keeps_its_saved_one(net, tmp_path):
    net.init(2, "--rounds", 20)
    net.start(0, "--json", "--out", "model")
    net.start(1, "--json")
    net.finish([0, 1])
    saved = {path: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    net.start(0, "--out", "model", "--rounds", 40)
    net.hear(0, "resumes at step 20")
    net.processes[0].terminate()
    assert net.wait(0) == 0
    assert {path: path.read_bytes() for path in (tmp_path / "model").iterdir()} == saved


@pytest.mark.slow
def test_programs_get_their_model_and_steps_back_after_term_or_kill(net):
    net.init(2, "--protocol", "nosync")
    program = net.program("--joins", 2)
    for rank in (0, 1):
        net.start(rank, "--checkpoint-every", 0.05, *program)
    for rank in (0, 1):
        net.see_that(rank, lambda row: row["steps"] > 40)
    net.processes[0].terminate()
    net.kill(1)
    assert net.wait(0) == 0 and net.log(0).count("finished at") == 1
    left_at = json.loads(net.output(0))["examples"] - 5
    for rank in (0, 1):
        net.start(rank, *program)
    for rank in (0, 1):
        net.hear(rank, "joined at", times=2)
    net.stop()
    assert [net.wait(0), net.wait(1)] == [0, 0]
    assert f"joined at step {left_at} with {left_at + 5}\n" in net.log(0)
    words = [line for line in net.log(1).splitlines() if line.startswith("joined")][1].split()
    assert int(words[3]) > 0 and int(words[5]) == int(words[3]) + 5


def test_a_coordinator_relays_for_programs_and_indexed_jobs_find_their_folders(net):
    net.init(["-", "-"], "--topology", "star", "--coordinators", *loopback(1))
    for rank in range(3):
        variables = {"JOB_COMPLETION_INDEX": str(rank)}
        net.start(
            rank, "--json", "--", *PROGRAM, "--steps", 20, variables=variables, folder=net.path
        )
    summaries = net.finish([0, 1, 2])
    assert [s["nodes"][0]["name"] for s in summaries] == ["node-0", "node-1", "coordinator-0"]
    assert "finished at step 20 with 20" in net.log(0)
    assert (net.folder(0) / "state" / "checkpoint-0").exists()


def test_a_survivor_without_a_majority_saves_its_model_and_exits_1(net, tmp_path):
    net.init(2, "--timeout", 1)
    net.stream(0, "--out", "model")
    net.stream(1)
    net.see(0, [0, 1])
    net.feed(0, 10)
    net.processes[1].send_signal(signal.SIGSTOP)
    net.stop()
    assert net.wait(0) == 1 and "lost node-1" in net.log(0).splitlines()[-1]
    assert json.loads((tmp_path / "model" / "summary.json").read_text())["lost"] == ["node-1"]
    assert (tmp_path / "model" / "model.msgpack").exists()


@pytest.mark.slow
def test_a_finished_run_is_repeated_only_on_request_and_other_data_is_refused(net, tmp_path):
    def run(*options):
        net.start(0, "--json", "--out", "model", *options)
        return net.wait(0), net.output(0) and json.loads(net.output(0))

    net.init(1, "--rounds", 50)
    (_, first), (status, again) = run(), run()
    assert status == 0 and "had finished" in net.log(0)
    assert again["nodes"][0]["model_digest"] == first["nodes"][0]["model_digest"]
    assert again["examples"] == 50
    other = ("--data", "two-layer", "--rounds", 70)
    assert run(*other)[0] == 2
    assert "--data was disjunctions then, and is two-layer now" in net.log(0)
    assert run(*other, "--fresh", "--overwrite")[1]["examples"] == 70
    assert (net.folder(0) / "state" / "earlier-1" / "checkpoint-0").exists()


def test_a_port_in_use_is_named_at_once(net):
    net.init(1, "--data", "disjunctions")
    with socket.create_server(("127.0.0.1", int(net.hosts[0].split(":")[1]))):
        net.start(0)
        assert net.wait(0) == 2
    assert f"cannot listen on {net.hosts[0]}: the port is in use" in net.log(0)


@pytest.mark.slow
def test_a_node_that_waits_in_vain_names_who_is_missing(net):
    net.init(2, "--data", "disjunctions").start(0, "--start-timeout", 1)
    assert net.wait(0) == 1 and "could not reach node-1" in net.log(0).splitlines()[-1]


@pytest.mark.slow
def test_a_node_leaves_while_it_waits_for_a_header_and_a_folder_runs_once(net):
    net.init(1).start(0, "--data", "-", "--classes", "no,yes", stdin=subprocess.PIPE)
    net.hear(0, "listens on")
    net.start("twin", "--bind", *loopback(1), folder=net.folder(0))
    assert net.wait("twin") == 2 and "already running" in net.log("twin")
    net.processes[0].send_signal(signal.SIGINT)
    assert net.wait(0) == 0


@pytest.mark.slow
def test_a_bad_row_is_named_and_costs_none_of_the_rows_before_it(net):
    net.init(1).stream(0, "--checkpoint-every", 1000)
    net.feed(0, 30)
    net.processes[0].stdin.write("1,2,maybe\n")
    net.feed(0, 0)
    assert net.wait(0) == 2 and "line 32" in net.log(0)
    net.stream(0)
    net.hear(0, "resumes at step 30")


@pytest.mark.slow
def test_a_program_with_another_model_is_refused_and_its_checkpoint_kept(net):
    net.init(1).start(0, "--", *PROGRAM, "--steps", 3)
    assert net.wait(0) == 0
    checkpoint = net.folder(0) / "state" / "checkpoint-0"
    stored = checkpoint.read_bytes()
    net.start(0, "--", *PROGRAM, "--steps", 3, "--size", 9)
    assert net.wait(0) == 2 and "the models differ" in net.log(0) and "--fresh" in net.log(0)
    assert checkpoint.read_bytes() == stored
