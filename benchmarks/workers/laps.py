"""A worker's stopwatch. Only the standard library, as rivals run in environments of their own."""

import json
import os
import time
from pathlib import Path

# Set by the benchmark: nodes, parameters, rounds, and the folder to report in.
CASE = json.loads(os.environ["P2PDML_BENCHMARK"])


class Laps:
    """Notes when each round ends, and whether its result was the mean."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._ends_s: list[float] = []
        self._is_right = True

    def lap(self, is_right: bool = True) -> None:
        self._ends_s.append(time.monotonic())
        self._is_right &= bool(is_right)

    def report(self) -> None:
        # Not getrusage: its peak includes that of the process that started this one.
        status = Path("/proc/self/status").read_text()
        peak_mb = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
        result = {"ends_s": self._ends_s, "is_right": self._is_right, "peak_mb": peak_mb}
        Path(CASE["folder"], f"{self._name}.laps").write_text(json.dumps(result))


def is_mean(values: list[float], rounds_done: int) -> bool:
    """Each round, node i adds i + 1 to every parameter in place of training."""
    expected = rounds_done * (CASE["nodes"] + 1) / 2
    return all(abs(value - expected) <= 1e-4 * expected for value in values)
