"""The cost of a step: `peer.step()`, a built-in learner, and the simulator beside its rivals."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from river.linear_model import LogisticRegression
from river.utils import VectorDict

import p2pdml
from benchmarks.rivals import WORKERS, python_for
from benchmarks.rounds import P2PDML
from benchmarks.tables import duration, print_row, start_table

THESIS = dict(learner="svm", learning_rate=10, no_intercept=True, period=2, rounds=10_000)
REPEATS = 2


def river_rounds_per_s(nodes: int, rounds: int) -> float:
    """Predict, then learn, on ready-made dicts; several models are averaged every second round."""
    x = np.random.default_rng(0).normal(size=(4096, 50))
    rows = [(dict(enumerate(row)), sum(row) > 0) for row in x.tolist()]
    models, began_s = [LogisticRegression() for _ in range(nodes)], time.perf_counter()
    for number in range(rounds):
        for place, model in enumerate(models, number * nodes):
            features, label = rows[place % 4096]
            model.predict_one(features)
            model.learn_one(features, label)
        if nodes > 1 and number % 2:
            mean = VectorDict()
            for model in models:
                mean += model._weights
            mean /= nodes
            intercept = sum(model.intercept for model in models) / nodes
            for model in models:
                model._weights, model.intercept = mean * 1.0, intercept
    return rounds / (time.perf_counter() - began_s)


def gossipy_rounds_per_s() -> float:
    command = [python_for("gossipy"), WORKERS / "gossipy_simulation.py", "128", "50", "150"]
    return float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])


def simulated_rounds_per_s(**options: object) -> float:
    summary = p2pdml.simulate(**THESIS, nodes=128, **options).summary
    return THESIS["rounds"] / summary["seconds"]


def launched_examples_per_s(nodes: int, **options: object) -> float:
    summary = p2pdml.launch(nodes=nodes, rounds=1_000_000, **options).summary
    return summary["examples"] / nodes / summary["training_seconds"]


def race(
    name: str, ours: Callable[[], float], rival: str, theirs: Callable[[], float], target: str
) -> None:
    pairs = [(ours(), theirs()) for _ in range(REPEATS)]
    own, other = map(statistics.median, zip(*pairs, strict=True))
    print_row(name, f"{own:,.0f}", f"{rival} {other:,.0f}", f"{own / other:.1f}x", target)


def quiet_steps() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "seconds.json")
        p2pdml.launch(
            [sys.executable, str(WORKERS / "quiet_steps.py"), str(path)], nodes=2, delta=1e9
        )
        seconds = json.loads(path.read_text())
    training_s, step_s = seconds.pop("CNN training"), seconds.pop("CNN")
    start_table("A quiet `peer.step()`", "Time", "Target")
    for name, small_s in seconds.items():
        print_row(f"{name}, 50 parameters", duration(small_s), "10 µs")
    share = f"{duration(step_s)}, {step_s / training_s:.1%} of a training step"
    print_row("CNN, 1,199,882 parameters, batch 64", share, "5%")


def scale() -> None:
    start_table("Simulated nodes, ring, 10,000 rounds", "Time", "Per node", "Peak memory")
    flags = "--learner svm --learning-rate 10 --no-intercept --period 2 --rounds 10000 --delta 1"
    for nodes in (64, 256, 1024):
        command = [*P2PDML, "simulate", "--json", "--nodes", str(nodes), *flags.split()]
        run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        seconds = json.load(run.stdout)["seconds"]
        peak_mb = os.wait4(run.pid, 0)[2].ru_maxrss * 1024 / 1e6
        print_row(f"{nodes:,}", duration(seconds), duration(seconds / nodes), f"{peak_mb:.0f} MB")


def main() -> None:
    quiet_steps()
    start_table("Per second", "p2pdml", "Rival", "Ratio", "Target")
    one_river, river = lambda: river_rounds_per_s(1, 200_000), lambda: river_rounds_per_s(128, 1500)
    race(
        "Examples, one learner under `launch`",
        lambda: launched_examples_per_s(1),
        "river",
        one_river,
        "3x",
    )
    race(
        "The same, on each of two nodes",
        lambda: launched_examples_per_s(2, delta=1),
        "river",
        one_river,
        "",
    )
    race(
        "Rounds of 128 simulated, dynamic",
        lambda: simulated_rounds_per_s(delta=1),
        "river",
        river,
        "2x",
    )
    periodic = dict(protocol="periodic", topology="star")
    race(
        "The same, periodic",
        lambda: simulated_rounds_per_s(**periodic),
        "gossipy",
        gossipy_rounds_per_s,
        "2x",
    )
    scale()


if __name__ == "__main__":
    main()
