"""A network's folders and node processes, driven through the commands as a user would."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
from click.testing import CliRunner

from p2pdml.cli.main import p2pdml

P2PDML = (sys.executable, "-m", "p2pdml")
PROGRAM = (sys.executable, str(Path(__file__).with_name("program.py")))
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
DEADLINE_S = 90


def command(*words):
    """Run a short command in this process. Its refusals arrive as exceptions."""
    words = [str(word) for word in words]
    return CliRunner().invoke(p2pdml, words, standalone_mode=False, catch_exceptions=False)


def free_ports(count):
    """From below the range that the system hands out, so that no dial takes one meanwhile."""
    ports = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        ports.add(port)
    return list(ports)


def loopback(count):
    return [f"127.0.0.1:{port}" for port in free_ports(count)]


def until(condition, what, gap_s=0.05):
    deadline_s = time.monotonic() + DEADLINE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"gave up waiting for {what}"
        time.sleep(gap_s)
    return result


def folder_name(node):
    return node if isinstance(node, str) else f"node-{node}"


class Network:
    """Nodes are given by rank or by name. With a `lan`, rank N runs on its host N."""

    def __init__(self, scratch, lan=None):
        self.scratch, self.lan, self.path = scratch, lan, scratch / "net"
        self.processes = {}
        self._started = []
        self._stop = scratch / "stop"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()
            if process.stdin:
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.close()

    def logs(self):
        return "".join(f"--- {node}\n{self.log(node)[-3000:]}" for node in self.processes)

    def init(self, hosts, *options):
        self.hosts = loopback(hosts) if isinstance(hosts, int) else hosts
        command("init", self.path, "--hosts", ",".join(self.hosts), *options)
        return self

    def folder(self, node):
        return self.path / folder_name(node)

    def start(self, node, *options, stdin=subprocess.DEVNULL, variables=None, folder=None):
        words = [*self._prefix(node), *P2PDML, "node", folder or self.folder(node), *options]
        with self._file(node, "out").open("w") as out, self._file(node, "log").open("w") as log:
            self.processes[node] = subprocess.Popen(
                [str(word) for word in words],
                stdin=stdin,
                stdout=out,
                stderr=log,
                text=True,
                cwd=self.scratch,
                env={**os.environ, **ONE_THREAD, **(variables or {})},
            )
        self._started.append(self.processes[node])
        return self.processes[node]

    def program(self, *options):
        """Options for `start` that run the test program until `stop`."""
        return ("--json", "--", *PROGRAM, "--until", self._stop, *options)

    def stream(self, node, *options, **how):
        """Start a node that learns from what it is fed, and so runs until `stop`."""
        options = ("--data", "-", "--classes", "no,yes", *options)
        self.start(node, *options, stdin=subprocess.PIPE, **how)
        self.processes[node].stdin.write("a,b,label\n")
        self.feed(node, 0)

    def feed(self, node, rows):
        stdin, draw = self.processes[node].stdin, random.Random(rows).uniform
        for a, b in [(draw(-1, 1), draw(-1, 1)) for _ in range(rows)]:
            stdin.write(f"{a:.3f},{b:.3f},{'yes' if a > b else 'no'}\n")
        stdin.flush()

    def stop(self):
        self._stop.touch()
        for process in self.processes.values():
            if process.stdin:
                process.stdin.close()

    def wait(self, node):
        return self.processes[node].wait(DEADLINE_S)

    def kill(self, node):
        self.processes[node].kill()
        self.wait(node)

    def signal_all(self, node, number):
        """Signal every process of `node`, as systemd and Slurm do."""
        parent = psutil.Process(self.processes[node].pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def output(self, node):
        return self._file(node, "out").read_text()

    def log(self, node):
        return self._file(node, "log").read_text()

    def hear(self, node, text, times=1):
        def has_said():
            has_ended = self.processes[node].poll() is not None
            is_said = self.log(node).count(text) >= times
            assert is_said or not has_ended, f"{node} ended without saying {text!r}\n{self.logs()}"
            return is_said

        until(has_said, f"{node} to say {text!r}")

    def finish(self, nodes, lost=()):
        """Check that these `--json` nodes end well and with one model. Returns their summaries."""
        assert [self.wait(node) for node in nodes] == [0] * len(nodes), self.logs()
        summaries = [json.loads(self.output(node)) for node in nodes]
        assert len({summary["nodes"][0]["model_digest"] for summary in summaries} - {None}) == 1
        names = [folder_name(node) for node in lost]
        for node, summary in zip(nodes, summaries, strict=True):
            assert summary["lost"] == names
            assert all(name in self.log(node).splitlines()[-1] for name in names)
        return summaries

    def status(self, node):
        words = ["status", str(self.folder(node)), "--json"]
        if self.lan:
            done = subprocess.run([*self._prefix(node), *P2PDML, *words], capture_output=True)
            return json.loads(done.stdout)
        return json.loads(command(*words).stdout)

    def own_status(self, node):
        return next(row for row in self.status(node)["nodes"] if row["name"] == folder_name(node))

    def see(self, node, members):
        """Wait until `node` is under way, and reaches exactly these."""
        names = [folder_name(member) for member in members]
        self.see_that(node, lambda row: row["members"] == names)

    def see_that(self, node, holds):
        def check():
            row = self.own_status(node)
            return "problem" not in row and holds(row)

        until(check, f"the status of {node}", gap_s=0.1)

    def _prefix(self, node):
        return self.lan.prefix(node) if self.lan else []

    def _file(self, node, kind):
        return self.scratch / f"{folder_name(node)}.{kind}"
