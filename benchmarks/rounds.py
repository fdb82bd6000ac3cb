"""Runs averaging rounds on real processes, for p2pdml, Flower or gloo, and times them."""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from benchmarks.rivals import WORKERS, python_for
from p2pdml.runtime.launcher import place_nodes
from p2pdml.runtime.plan import make_plan
from tests.namespaces import Lan

P2PDML = (sys.executable, "-m", "p2pdml")
WARM_UP_ROUNDS = 2
ENVIRONMENT = {
    # glibc keeps freed memory, which helps whoever copies large models. All systems get it.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**34),
    "MALLOC_ARENA_MAX": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_LOG_LEVEL": "ERROR",
}


@dataclass(frozen=True)
class Case:
    nodes: int
    parameters: int
    rounds: int
    # With a LAN, each process gets a host of its own, and Flower's server the last.
    lan: Lan | None = None
    # For p2pdml: run options, and a .npy file of what each node adds in place of training.
    options: Sequence[str] = ()
    drifts: Path | None = None
    keeps_heap: bool = True


@dataclass(frozen=True)
class Timing:
    round_s: float
    first_round_s: float
    node_peak_mb: float
    # As p2pdml's ledger counts them.
    bytes_sent: int


def time_rounds(system: str, case: Case) -> Timing:
    """A round ends when its slowest node has the mean; for Flower, when its server has."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as cleanup:
        folder = Path(scratch)
        commands = _SYSTEMS[system](case, folder)
        environment, processes = _environment(case, folder), []
        began_s = time.monotonic()
        for number, command in enumerate(commands):
            log = cleanup.enter_context((folder / f"{number}.log").open("w"))
            prefix = case.lan.prefix(number) if case.lan else []
            process = subprocess.Popen([*prefix, *command], env=environment, stdout=log, stderr=log)
            cleanup.callback(process.kill)
            processes.append(process)
        for number, process in enumerate(processes):
            if process.wait(600):
                raise RuntimeError(f"{system} failed:\n{(folder / f'{number}.log').read_text()}")
        laps = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.laps")}
        summaries = [json.loads(path.read_text()) for path in folder.glob("out-*/summary.json")]
    if not all(lap["is_right"] for lap in laps.values()):
        raise RuntimeError(f"{system} gave a wrong mean")
    timed = [lap["ends_s"] for lap in laps.values() if lap["ends_s"]]
    ends_s = [max(ends) for ends in zip(*timed, strict=True)]
    return Timing(
        statistics.median(b - a for a, b in pairwise(ends_s[WARM_UP_ROUNDS - 1 :])),
        ends_s[0] - began_s,
        max(lap["peak_mb"] for name, lap in laps.items() if name != "server"),
        sum(summary["bytes"]["total"] for summary in summaries),
    )


def _environment(case: Case, folder: Path) -> dict[str, str]:
    settings = {
        "nodes": case.nodes,
        "parameters": case.parameters,
        "rounds": case.rounds + WARM_UP_ROUNDS,
        "drifts": case.drifts and str(case.drifts),
        "folder": str(folder),
    }
    tuning = {k: v for k, v in ENVIRONMENT.items() if case.keeps_heap or "MALLOC" not in k}
    return {
        **os.environ,
        **tuning,
        "P2PDML_BENCHMARK": json.dumps(settings),
        "FLWR_HOME": str(folder),
        "GLOO_SOCKET_IFNAME": "eth0" if case.lan else "lo",
    }


def _p2pdml(case: Case, folder: Path) -> list[list]:
    program = ["--", sys.executable, WORKERS / "p2pdml_node.py"]
    if case.lan is None:
        options = ["--nodes", str(case.nodes), *case.options, "--out", folder / "out-all"]
        return [[*P2PDML, "launch", *options, *program]]
    hosts = ",".join(f"{case.lan.address(host)}:7000" for host in range(case.nodes))
    init = [*P2PDML, "init", folder / "net", "--hosts", hosts, *case.options]
    subprocess.run(init, check=True, capture_output=True)
    return [
        [*P2PDML, "node", folder / f"net/node-{rank}", "--out", folder / f"out-{rank}", *program]
        for rank in range(case.nodes)
    ]


def _relay(case: Case, folder: Path) -> list[list]:
    placements = place_nodes(make_plan({"nodes": case.nodes}), folder, has_program=True)
    settings = ["=".join(pair) for each in placements for pair in each.environment().items()]
    return [["env", setting, sys.executable, WORKERS / "relay_node.py"] for setting in settings]


def _flower(case: Case, folder: Path) -> list[list]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"{case.lan.address(case.nodes) if case.lan else '127.0.0.1'}:{port}"
    worker = [python_for("flower"), WORKERS / "flower_node.py"]
    return [[*worker, str(role), address] for role in (*range(case.nodes), "server")]


def _scheduled_flower(case: Case, folder: Path) -> list[list]:
    """The best that we found by hand, as p2pdml also tells Linux how to schedule it."""
    *clients, server = _flower(case, folder)
    core = str(min(os.sched_getaffinity(0)))
    return [
        *(["chrt", "--batch", "0", *each] for each in clients),
        ["taskset", "-c", core, *server],
    ]


def _gloo(case: Case, folder: Path) -> list[list]:
    return [[sys.executable, WORKERS / "gloo_node.py", str(rank)] for rank in range(case.nodes)]


_SYSTEMS = {
    "p2pdml": _p2pdml,
    "Flower": _flower,
    "Flower, scheduled": _scheduled_flower,
    "gloo": _gloo,
    "gRPC alone": _relay,
}
