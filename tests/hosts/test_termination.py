"""TERM to every process of a node, as systemd and Slurm send it."""

import json
import signal
import sys
import textwrap

import pytest

from tests.hosts.network import PROGRAM, until

# Longer than any test, so that only the first checkpoint and those on leaving are written.
RARE_CHECKPOINTS = ("--checkpoint-every", 1000)


def write_program(directory, source):
    path = directory / "train.py"
    path.write_text(textwrap.dedent(source))
    return sys.executable, path


def terminate_node(net, node=0):
    """Check that it leaves gracefully, and return its example count."""
    net.signal_all(node, signal.SIGTERM)
    assert net.wait(node) == 0, net.logs()
    assert "Traceback" not in net.log(node) and "left after" in net.log(node).splitlines()[-1]
    summary = json.loads(net.output(node))
    assert json.loads((net.scratch / "out/summary.json").read_text()).items() >= summary.items()
    return summary["examples"]


@pytest.mark.parametrize("wrapper", [(), ("sh", "-c", '"$@"; echo done', "sh")], ids=["bare", "sh"])
@pytest.mark.slow
def test_a_program_loses_no_step(net, wrapper):
    options = ("--json", "--out", "out", *RARE_CHECKPOINTS, "--", *wrapper, *PROGRAM)
    net.init(1).start(0, *options, "--pause", 0.1)
    net.see_that(0, lambda row: row["steps"] > 2)
    step_count = terminate_node(net)
    net.start(0, *options)
    net.hear(0, f"joined at step {step_count} with {step_count}\n")


def test_an_exception_after_term_is_a_graceful_leave_and_checkpoints_no_partial_step(net):
    source = """
        import subprocess, p2pdml
        model = {"w": 0.0}
        with p2pdml.join(model, steps=None) as peer:
            print("joined with", model["w"], flush=True)
            model["w"] += 0.5
            subprocess.run(["sh", "-c", "echo worker is running; exec sleep 100"], check=True)
    """
    program = write_program(net.scratch, source)
    net.init(1).start(0, "--json", "--out", "out", "--", *program)
    net.hear(0, "worker is running")
    terminate_node(net)
    assert "CalledProcessError" in net.log(0)
    net.start(0, "--json", "--", *program)
    net.hear(0, "joined with 0.0")


@pytest.mark.slow
def test_a_built_in_learner_saves_its_model(net):
    net.init(1, "--rounds", 10**9).start(0, "--json", "--out", "out")
    net.see_that(0, lambda row: row["steps"] > 0)
    terminate_node(net)
    assert (net.scratch / "out/model.msgpack").exists()


@pytest.mark.slow
def test_a_whole_network_leaves_at_once(net):
    net.init(3)
    for rank in range(3):
        net.start(rank, *RARE_CHECKPOINTS, *net.program())
    for rank in range(3):
        net.see_that(rank, lambda row: row["steps"] > 10)
    for rank in range(3):
        net.signal_all(rank, signal.SIGTERM)
    assert [net.wait(rank) for rank in range(3)] == [0] * 3
    assert "timed out" not in net.logs()


@pytest.mark.slow
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_frozen_neighbour_delays_neither_the_checkpoint_nor_the_exit(net, is_killed):
    # Waiting for this timeout would exceed the deadline of `net.wait`.
    net.init(2, "--timeout", 600, "--delta", 1e12)
    for rank in range(2):
        net.start(rank, "--out", f"out-{rank}", *RARE_CHECKPOINTS, *net.program())
    net.see_that(0, lambda row: row["steps"] > 50)
    checkpoint = net.folder(0) / "state/checkpoint-0"
    first_content = checkpoint.read_bytes()
    net.signal_all(1, signal.SIGSTOP)
    try:
        net.signal_all(0, signal.SIGTERM)
        previous = checkpoint.with_suffix(".previous")
        until(lambda: previous.exists() and checkpoint.exists(), "a second checkpoint")
        assert checkpoint.read_bytes() != first_content and "timed out" not in net.log(0)
        if is_killed:
            net.signal_all(0, signal.SIGKILL)
        assert net.wait(0) == (-signal.SIGKILL if is_killed else 0)
        assert is_killed or "remain in its checkpoint" in net.log(0)
    finally:
        net.signal_all(1, signal.SIGKILL)
    net.start(0, *net.program())
    net.hear(0, "resumes at step")
    assert int(net.log(0).split("resumes at step ")[1].split()[0].replace(",", "")) > 50


@pytest.mark.slow
@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_data_loader_workers_may_die_of_the_same_term(net, start_method):
    source = f"""
        import time, warnings, torch, p2pdml
        warnings.filterwarnings("ignore", "This DataLoader will create|This process .* is multi")
        if __name__ == "__main__":
            model = {{"w": 0.0}}
            loader = torch.utils.data.DataLoader(
                torch.zeros(10**5), num_workers=2, multiprocessing_context={start_method!r}
            )
            with p2pdml.join(model, steps=None) as peer:
                print(f"joined at step {{peer.steps}} with {{model['w']:g}}", flush=True)
                for _ in loader:
                    model["w"] += 1
                    if peer.steps == 3:
                        print("is in a long step", flush=True)
                        time.sleep(3)
                    peer.step()
    """
    program = write_program(net.scratch, source)
    options = ("--json", "--out", "out", *RARE_CHECKPOINTS, "--", *program)
    net.init(1).start(0, *options)
    net.hear(0, "is in a long step")
    assert terminate_node(net) == 4
    net.start(0, *options)
    net.hear(0, "joined at step 4 with 4\n")


@pytest.mark.slow
def test_an_async_program_loses_no_step(net):
    source = """
        import asyncio, p2pdml
        async def main():
            model = {"w": 0.0}
            async with p2pdml.join(model, steps=None) as peer:
                print(f"joined at step {peer.steps} with {model['w']:g}", flush=True)
                while True:
                    await asyncio.sleep(0.02)
                    model["w"] += 1
                    await peer.astep()
        asyncio.run(main())
    """
    program = write_program(net.scratch, source)
    options = ("--json", "--out", "out", *RARE_CHECKPOINTS, "--", *program)
    net.init(1).start(0, *options)
    net.see_that(0, lambda row: row["steps"] > 10)
    step_count = terminate_node(net)
    net.start(0, *options)
    net.hear(0, f"joined at step {step_count} with {step_count}\n")
