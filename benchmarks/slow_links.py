"""Averaging on 100 Mbit/s hosts, and the timed simulator beside real ones. Needs root."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch

import p2pdml
from benchmarks.rounds import P2PDML, Case, time_rounds
from benchmarks.tables import duration, print_row, start_table
from examples.torch_mnist import load_digits, make_cnn
from tests.namespaces import Lan

NODES, PARAMETERS, MBIT = 8, 1_199_882, 100
# An exact all-reduce has each host send 2(m - 1)/m models.
LIMIT_S = 2 * (NODES - 1) / NODES * PARAMETERS * 32 / (MBIT * 1e6)


def training_drifts() -> np.ndarray:
    """How far ten steps on its own digits move each node from a shared, partly trained CNN."""
    images, labels, *_ = load_digits()
    torch.manual_seed(0)
    cnn, batches = make_cnn(), iter(torch.arange(4000).split(10))

    def train(steps: int) -> torch.Tensor:
        optimizer = torch.optim.SGD(cnn.parameters(), lr=0.1)
        for _, batch in zip(range(steps), batches, strict=False):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(cnn(images[batch]), labels[batch]).backward()
            optimizer.step()
        return torch.nn.utils.parameters_to_vector(cnn.parameters()).detach()

    start, drifts = train(100), []
    for _ in range(NODES):
        torch.nn.utils.vector_to_parameters(start.clone(), cnn.parameters())
        drifts.append(train(10) - start)
    return torch.stack(drifts).numpy()


def compare_with_rivals(folder: Path) -> None:
    np.save(drifts := folder / "drifts.npy", training_drifts())
    start_table(
        f"8 x {PARAMETERS:,} at {MBIT} Mbit/s",
        "Round",
        "Of the limit",
        "Against Flower",
        "Against gloo",
    )
    with Lan(NODES + 1, mbit=MBIT) as lan:
        cases = {
            "Flower": ("Flower", Case(NODES, PARAMETERS, 2, lan)),
            "gloo": ("gloo", Case(NODES, PARAMETERS, 25, lan)),
        }
        for topology in ("ring", "mesh"):
            exact = ("--topology", topology)
            cases[f"p2pdml, {topology}"] = "p2pdml", Case(NODES, PARAMETERS, 25, lan, exact)
            rounded = Case(NODES, PARAMETERS, 9, lan, (*exact, "--compress", "0.01"), drifts)
            cases[f"p2pdml, {topology}, `--compress 0.01`"] = "p2pdml", rounded
        rounds_s = {name: time_rounds(*case).round_s for name, case in cases.items()}
    for name, round_s in rounds_s.items():
        ratios = (round_s / LIMIT_S, rounds_s["Flower"] / round_s, rounds_s["gloo"] / round_s)
        print_row(name, duration(round_s), *(f"{ratio:.2f}x" for ratio in ratios))


def real_training_s(folder: Path, options: dict, mbit: int) -> float:
    has_hub = options["topology"] == "star"
    names = [f"node-{rank}" for rank in range(options["nodes"])] + ["coordinator-0"] * has_hub
    with Lan(len(names), mbit=mbit) as lan:
        hosts = [f"{lan.address(host)}:7000" for host in range(len(names))]
        flags = [f"--{name}={value}" for name, value in options.items()]
        flags += [f"--coordinators={hosts.pop()}"] if has_hub else []
        init = [*P2PDML, "init", folder, "--hosts", ",".join(hosts), *flags]
        subprocess.run(init, check=True, capture_output=True)
        nodes = [
            subprocess.Popen(
                [*lan.prefix(host), *P2PDML, "node", folder / name, "--json"],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            for host, name in enumerate(names)
        ]
        return max(json.loads(node.communicate()[0])["training_seconds"] for node in nodes)


def check_timed_mode(folder: Path) -> None:
    start_table("Periodic, 4 nodes, a 1 MB model", "Real hosts", "Simulated", "Difference")
    for topology, mbit in (("ring", 100), ("star", 100), ("tree:3", 20), ("mesh", 20)):
        options = dict(nodes=4, topology=topology, protocol="periodic", period=5, rounds=50)
        options |= dict(learner="mlp", hidden="500,450", optimizer="adam", data="two-layer:d=50")
        real_s = real_training_s(folder / topology.partition(":")[0], options, mbit)
        timing = dict(timed=True, bandwidth_mbit=mbit, latency_ms=0.1, step_ms=2)
        simulated_s = p2pdml.simulate(**options, **timing).summary["training_seconds"]
        difference = f"{simulated_s / real_s - 1:+.0%}"
        print_row(f"{topology}, {mbit} Mbit/s", duration(real_s), duration(simulated_s), difference)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        compare_with_rivals(Path(scratch))
        check_timed_mode(Path(scratch))


if __name__ == "__main__":
    main()
