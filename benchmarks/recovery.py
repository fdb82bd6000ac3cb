"""How soon the others sync again after one of eight nodes is killed or frozen.

    python -m benchmarks.recovery

Every step is a full sync, so a fault always lands in one. The clock runs from the signal until all
seven survivors reach each other and have each completed two more steps.
"""

import re
import signal
import statistics
import tempfile
import time
from pathlib import Path

from tests.hosts.network import Network, until

NODES = 8
ROWS = 1_000_000
_NEWS = re.compile(r"(can|cannot) reach (.*)")


def out_of_reach(net: Network, rank: int) -> set[str]:
    missing: set[str] = set()
    for verb, listed in _NEWS.findall(net.log(rank)):
        names = set(listed.split(", "))
        missing = missing - names if verb == "can" else missing | names
    return missing


def await_syncs(net: Network, ranks: list[int], missing: set[str]) -> None:
    def steps(rank: int) -> int:
        return net.output(rank).count("\n")

    until(lambda: all(out_of_reach(net, rank) == missing for rank in ranks), "one view", 0.01)
    before = {rank: steps(rank) for rank in ranks}
    until(lambda: all(steps(rank) >= before[rank] + 2 for rank in ranks), "syncs", 0.01)


def recovery_s(net: Network, victim: int, fault: signal.Signals) -> float:
    await_syncs(net, list(range(NODES)), set())
    began_s = time.monotonic()
    net.processes[victim].send_signal(fault)
    await_syncs(net, [rank for rank in range(NODES) if rank != victim], {f"node-{victim}"})
    return time.monotonic() - began_s


def measure(topology: str, scratch: Path) -> str:
    rows = scratch / "rows.csv"
    rows.write_text("a,b,label\n" + "1,0,yes\n0,1,no\n" * (ROWS // 2))

    def start(rank: int) -> None:
        with rows.open() as stdin:
            net.start(rank, "--data", "-", "--classes", "no,yes", stdin=stdin)

    with Network(scratch) as net:
        net.init(NODES, "--topology", topology, "--protocol", "periodic")
        for rank in range(NODES):
            start(rank)
        killed_s = []
        for victim in range(NODES):
            killed_s.append(recovery_s(net, victim, signal.SIGKILL))
            net.wait(victim)
            start(victim)
        frozen_s = recovery_s(net, 0, signal.SIGSTOP)
    return (
        f"{topology}: kill -9 of each node, median {statistics.median(killed_s):.2f} s and at "
        f"most {max(killed_s):.2f} s; a frozen node, {frozen_s:.2f} s (timeout 6 s)"
    )


def main() -> None:
    for topology in ("ring", "tree:2"):
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(topology, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
