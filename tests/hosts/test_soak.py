import json
import signal
import statistics
import sys
from itertools import cycle
from pathlib import Path

import pytest

from tests.hosts.network import until

# How much the last quarter of the run may hold above the second.
SLACK = {"memory": 4 << 20, "objects": 300, "tasks": 6, "threads": 4, "descriptors": 4}


@pytest.mark.slow
def test_memory_tasks_and_descriptors_level_off_over_5000_syncs_with_churn(net, tmp_path):
    stop, soak = tmp_path / "stop", Path(__file__).with_name("soak.py")
    program = ("--json", "--", sys.executable, soak, stop)
    net.init(4, "--protocol", "periodic")
    for rank in range(4):
        net.start(rank, *program)
    net.see(0, range(4))
    for ending in cycle([signal.SIGKILL, signal.SIGTERM]):
        net.processes[3].send_signal(ending)
        net.wait(3)
        if stop.exists():
            break
        net.start(3, *program)
        until(lambda: stop.exists() or "node-3" in net.status(0)["members"], "its return", 0.5)
    assert net.wait(0) == 0 and json.loads(net.output(0))["syncs"]["full"] >= 5000
    assert net.log(0).count("can reach node-3") >= 2
    samples = json.loads((tmp_path / "samples.json").read_text())
    for name, slack in SLACK.items():
        early, late = (statistics.median(s[name] for s in samples[a : a + 10]) for a in (10, 30))
        print(name, early, late)
        assert late <= early + slack, name
