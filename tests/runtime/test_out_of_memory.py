"""A failed allocation ends in one message with the size, the limit and the remedy."""

import resource
import subprocess

import pytest

from tests.commands import COMMAND, p2pdml, script
from tests.hosts.network import loopback

# The allocation exceeds the limit by itself, so the outcome does not depend on the core count.
LIMIT_BYTES = 64 << 30
LEARNER_SOURCE = """
import numpy as np
from p2pdml.learners.catalogue import make_learner
from p2pdml.options.learner import LearnerOptions
from p2pdml.protocol.syncer import Syncer

def allocate(*_):
    np.empty(100 << 30, np.uint8)

def at_start(task):
    allocate()

def in_step(task):
    learner = make_learner(LearnerOptions(), task)
    learner.learn = allocate
    return learner

def in_sync(task):
    Syncer.receive = allocate
    return make_learner(LearnerOptions(), task)
"""


def run_with_limit(directory, *arguments):
    (directory / "large.py").write_text(LEARNER_SOURCE)
    done = subprocess.run(
        [*COMMAND, *arguments],
        cwd=directory,
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (LIMIT_BYTES, LIMIT_BYTES)),
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    for text in ("out of memory", "100. GiB", "the limit is", "smaller model"):
        assert text in done.stderr


@pytest.mark.parametrize(
    ("runner", "factory"),
    [
        ("launch", "at_start"),
        ("launch", "in_step"),
        ("launch", "in_sync"),
        ("simulate", "in_step"),
        ("simulate", "in_sync"),
    ],
)
@pytest.mark.slow
def test_local_runs_report_a_failed_allocation(tmp_path, runner, factory):
    options = ("--nodes", "2", "--timeout", "2", "--learner", f"large:{factory}")
    run_with_limit(tmp_path, runner, *options)


def test_a_node_reports_a_failed_allocation(tmp_path):
    (tmp_path / "large.py").write_text(LEARNER_SOURCE)
    options = ("--hosts", *loopback(1), "--rounds", 5, "--learner", "large:in_step")
    p2pdml("init", "net", *options, cwd=tmp_path)
    run_with_limit(tmp_path, "node", "net/node-0")


def test_a_killed_node_is_reported_with_the_out_of_memory_killer(tmp_path):
    program = script(tmp_path, "import os; os.kill(os.getpid(), 9)")
    message = p2pdml("launch", "--nodes", 1, *program, status=1).stderr
    assert "SIGKILL" in message and "out-of-memory killer" in message
