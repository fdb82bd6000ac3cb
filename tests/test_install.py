"""The package as a stranger gets it, outside the checkout."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.commands import ROOT


def run(*command, cwd=None):
    # Warnings inside pip and setuptools are not from our calls.
    is_installer = Path(command[0]).name == "pip" or command[1:3] == ("-m", "build")
    variables = {**os.environ, "PYTHONWARNINGS": ""} if is_installer else None
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lowest(*names):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [need.replace(">=", "==") for need in declared if re.match(r"[\w-]+", need)[0] in names]


@pytest.mark.slow
def test_the_wheel_the_source_and_a_git_url_each_install_and_run_without_torch(tmp_path):
    source, bin_folder = tmp_path / "source", tmp_path / "venv/bin"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build"))
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run(*git, *arguments)
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    (wheel,), (archive,) = (tmp_path.glob(f"dist/*.{end}") for end in ("whl", "tar.gz"))
    pip, p2pdml = (bin_folder / "pip", "-q"), bin_folder / "p2pdml"

    # The first install takes the newest gRPC and protobuf, and the last the lowest declared.
    oldest = lowest("grpcio", "grpcio-health-checking", "protobuf")
    for number, wanted in enumerate(([wheel], [archive], [f"git+{source.as_uri()}", *oldest])):
        run(*pip, "install", *wanted)
        summary = json.loads(run(p2pdml, "launch", "--json", cwd=tmp_path))
        assert summary["lost"] == [] and summary["test"]["accuracy"] > 0.99
        shrunk = ("--set", "rounds=4", "--set", "nodes=8", "--set", "seed=0")
        run(p2pdml, "compare", "topologies", "--out", f"out-{number}", *shrunk, cwd=tmp_path)
        assert (tmp_path / f"out-{number}/report.html").exists()
        run(*pip, "uninstall", "-y", "p2pdml")
    assert "torch" not in run(bin_folder / "pip", "list")


def test_no_requirement_has_an_upper_bound_and_the_test_extra_is_light():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for requirement in itertools.chain(project["dependencies"], *extras.values()):
        assert not re.search("<|==|~=", requirement.partition(";")[0])
    assert not re.search("torch|opacus|privacy|accounting|slow", " ".join(extras["test"]))


def test_help_loads_nothing_heavy():
    script = "import sys, p2pdml.cli.main; print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", script).split())
    assert not loaded & {"numpy", "grpc", "networkx", "rich", "pyarrow", "cryptography"}


@pytest.mark.parametrize("module", ["worker", "peer", "hosts.running"])
def test_a_node_loads_nothing_that_only_graphs_files_or_figures_need(module):
    script = f"import sys, p2pdml.runtime.{module}; print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", script).split())
    assert not loaded & {"networkx", "pyarrow", "scipy", "sklearn", "matplotlib"}
