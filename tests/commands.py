"""Runs the installed command as a user would."""

import importlib.util
import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMAND = (sys.executable, "-m", "p2pdml")
SHUTTLE = Path(importlib.util.find_spec("river").origin).parent / "datasets/shuttle.csv.gz"


def p2pdml(*arguments, status=0, cwd=None):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=cwd)
    assert done.returncode == status, done.stderr
    return done


def summary_of(command, *arguments, **keywords):
    return json.loads(p2pdml(command, "--json", *arguments, **keywords).stdout)


def digests(summary):
    return {node["model_digest"] for node in summary["nodes"]} - {None}


def script(folder, source):
    """The arguments that run `source` on each node. It may call `tell(...)` for `told`."""
    preamble = f"""
        import json, pathlib, sys, time
        import numpy as np
        import p2pdml
        rank = p2pdml.rank()
        def tell(value):
            pathlib.Path({str(folder)!r}, f"told-{{rank}}").write_text(json.dumps(value))
    """
    path = folder / "train.py"
    path.write_text(textwrap.dedent(preamble) + textwrap.dedent(source))
    return "--", sys.executable, path


def told(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("told-*"))]


def wait_until(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "gave up waiting"
        time.sleep(0.02)
    return result
