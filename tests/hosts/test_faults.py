"""Real processes that are killed or frozen, and launchers that start them."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.hosts.network import DEADLINE_S, ONE_THREAD, P2PDML, PROGRAM, until
from tests.namespaces import Lan

pytestmark = pytest.mark.slow


def predictions(net, rank):
    return sum(line in ("yes", "no") for line in net.log(rank).splitlines())


@pytest.mark.parametrize("victim", range(8))
def test_seven_finish_with_one_model_when_any_of_eight_is_killed_mid_sync(net, victim):
    # Every step is a full sync, and on a tree most deaths also cut the network in parts.
    net.init(8, "--topology", "tree:2", "--protocol", "periodic")
    survivors = [rank for rank in range(8) if rank != victim]
    for rank in range(8):
        net.stream(rank, "--json")
        net.feed(rank, 100)
    until(lambda: predictions(net, victim) > 10, "syncs", gap_s=0.005)
    net.kill(victim)
    for rank in survivors:
        net.see(rank, survivors)
        net.feed(rank, 20)
    net.stop()
    for summary in net.finish(survivors, lost=[victim]):
        assert summary["examples"] == 120 and summary["syncs"]["full"] >= 120


def test_a_frozen_node_is_passed_over_and_rejoins_when_it_thaws(net):
    net.init(4, "--protocol", "periodic", "--timeout", 2)
    for rank in range(4):
        net.stream(rank, "--json")
    net.see(2, range(4))
    net.processes[2].send_signal(signal.SIGSTOP)
    for rank in (0, 1, 3):
        net.feed(rank, 30)
    until(lambda: predictions(net, 0) == 30, "syncs without the frozen node")
    net.hear(0, "cannot reach node-2")
    net.processes[2].send_signal(signal.SIGCONT)
    for rank in range(4):
        net.see(rank, range(4))
    net.stop()
    net.finish(range(4))


def test_a_whole_network_that_is_killed_goes_on_from_its_checkpoints(net):
    net.init(3, "--rounds", 10**9)
    for rank in range(3):
        net.start(rank, "--checkpoint-every", 0.05)
    for rank in range(3):
        net.see_that(rank, lambda row: row["steps"] > 8000)
    for rank in range(3):
        net.kill(rank)
    # Each has already taken more steps than this, so only its checkpoint can supply the model.
    for rank in range(3):
        net.start(rank, "--json", "--rounds", 1)
    for summary in net.finish(range(3)):
        assert summary["examples"] > 1 and summary["test"]["accuracy"] > 0.9


def test_a_killed_private_node_repeats_no_step(net):
    net.init(1, "--epsilon", 1, "--rounds", 10**9).start(0)
    seen = until(lambda: net.own_status(0).get("steps"), "training")
    net.kill(0)
    net.start(0)
    net.hear(0, "resumes at step")
    resumed = net.log(0).split("resumes at step ")[1].split()[0]
    assert int(resumed.replace(",", "")) >= seen


def test_a_full_disk_is_reported_and_spares_the_last_checkpoint(net, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", disk], check=True)
    try:
        net.init(1).stream(0, "--state", disk, "--checkpoint-every", 0.05)
        until((disk / "checkpoint-0").exists, "a checkpoint")
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(1 << 20))
        stored = (disk / "checkpoint-0").read_bytes()
        net.feed(0, 10)
        net.hear(0, "No space left on device")
        assert (disk / "checkpoint-0").read_bytes() == stored
        (disk / "filler").unlink()
        net.hear(0, "writes checkpoints again")
        net.stop()
        assert net.wait(0) == 0
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def launch(*words):
    """In a namespace, because launchers open ports of their own on every interface."""
    with Lan(1) as lan:
        words, env = [*lan.prefix(0), *map(str, words)], {**os.environ, **ONE_THREAD}
        done = subprocess.run(words, capture_output=True, text=True, timeout=DEADLINE_S, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_ranks(out, count):
    summaries = [json.loads(path.read_text()) for path in sorted(out.glob("*/summary.json"))]
    nodes = [summary["nodes"][0] for summary in summaries]
    assert [node["name"] for node in nodes] == [f"node-{rank}" for rank in range(count)]
    assert len({node["model_digest"] for node in nodes}) == 1
    return nodes


def test_mpirun_gives_each_rank_its_folder_and_its_file(net, tmp_path):
    for rank in range(3):
        rows = [f"{i % 7},{i % 5},{int(i % 7 > i % 5)}" for i in range(50 * (rank + 1))]
        (tmp_path / f"part-{rank}.csv").write_text("\n".join(["a,b,y", *rows]))
    net.init(3, "--epochs", 1)
    mpirun = ("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 3)
    data = tmp_path / "part-{rank}.csv"
    launch(*mpirun, *P2PDML, "node", net.path, "--data", data, "--out", tmp_path / "out")
    assert [node["examples"] for node in check_ranks(tmp_path / "out", 3)] == [40, 80, 120]


def test_torchrun_starts_a_program_on_each_rank(net, tmp_path):
    net.init(2)
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--no-python")
    local = (
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    )
    node = (*P2PDML, "node", net.path, "--out", tmp_path / "out", "--", *PROGRAM, "--steps", 10)
    assert launch(*torchrun, *local, *node).count("finished at step 10 with 10") == 2
    check_ranks(tmp_path / "out", 2)
