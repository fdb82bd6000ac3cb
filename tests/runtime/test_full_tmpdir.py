"""A full temporary directory costs no result."""

import contextlib
import errno
import json
import os
import subprocess

import pytest

from p2pdml.errors import InputError
from p2pdml.files import replace_file
from p2pdml.runtime import placement
from p2pdml.runtime.placement import WorkFolder
from p2pdml.runtime.temporary import create_work_directory
from tests.commands import COMMAND, p2pdml, script, wait_until
from tests.hosts.network import loopback


def replace_only_empty(path, content):
    if content:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    replace_file(path, content)


def test_work_files_move_to_memory_and_back_under_a_long_tmpdir(tmp_path, monkeypatch, caplog):
    (parent := tmp_path / ("d" * 150)).mkdir()
    monkeypatch.setenv("TMPDIR", str(parent))
    with create_work_directory() as directory:
        work, large_content = WorkFolder(directory), os.urandom(5 << 20)
        work.write(0, 0, "model", b"first")
        with monkeypatch.context() as patch:
            patch.setattr(placement, "replace_file", replace_only_empty)
            work.write(0, 0, "model", large_content)
            work.write(1, 0, "model", b"other")
        assert [work.read(node, 0, "model") for node in range(3)] == [large_content, b"other", None]
        work.write(0, 0, "model", b"last")
        assert work.read(0, 0, "model") == b"last"
    assert caplog.text.count("(TMPDIR) is full") == 1


def test_a_write_that_fits_nowhere_names_tmpdir(tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "replace_file", replace_only_empty)
    with pytest.raises(InputError, match=r"No space left.*TMPDIR"):
        WorkFolder(tmp_path).write(0, 0, "model", b"content")


@pytest.fixture
def small_tmpdir(tmp_path, monkeypatch):
    (path := tmp_path / "small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", path], check=True)
    monkeypatch.setenv("TMPDIR", str(path))
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)


def fill_directory(directory):
    with contextlib.suppress(OSError), (directory / "filler").open("ab", 0) as file:
        while True:
            file.write(bytes(4096))


def build_command(runner, directory, *options):
    if runner == "launch":
        return ["launch", "--nodes", "2", *options]
    p2pdml("init", directory / "net", "--hosts", *loopback(1), *options)
    return ["node", directory / "net/node-0"]


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["launch", "node"])
@pytest.mark.parametrize("has_program", [False, True])
def test_the_result_survives_a_tmpdir_that_stays_full(tmp_path, small_tmpdir, runner, has_program):
    source = """
        model = {"w": 0.0}
        for _ in range(2):
            with p2pdml.join(model, steps=200) as peer:
                for _ in range(200):
                    time.sleep(0.01)
                    peer.step()
    """
    step_count = 400 if has_program else 100_000
    options = () if has_program else ("--rounds", str(step_count))
    command = [*COMMAND, *build_command(runner, tmp_path, *options), "--out", tmp_path / "out"]
    command += script(tmp_path, source) if has_program else []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: list(small_tmpdir.glob("*/*.report")))
        wait_until(lambda: fill_directory(small_tmpdir) or process.poll() is not None, 120)
        stderr = process.stderr.read()
    assert process.returncode == 0 and "(TMPDIR) is full" in stderr, stderr
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["lost"] == [] and {node["examples"] for node in summary["nodes"]} == {step_count}
    assert has_program or (tmp_path / "out/model.msgpack").exists()


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["launch", "node"])
def test_a_tmpdir_that_is_full_at_the_start_is_named(tmp_path, small_tmpdir, runner):
    command = build_command(runner, tmp_path, "--data", "disjunctions")
    fill_directory(small_tmpdir)
    (message,) = p2pdml(*command, status=2).stderr.splitlines()
    assert "TMPDIR" in message and str(small_tmpdir) in message
