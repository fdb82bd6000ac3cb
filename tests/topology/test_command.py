import json

import pytest
from click.testing import CliRunner

from p2pdml.cli.topology import topology
from p2pdml.errors import InputError


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(topology, line, catch_exceptions=False).stdout


def test_json_holds_the_description_and_nothing_else(run):
    assert json.loads(run("star --nodes 8 --json --export star.txt")) == {
        "learners": 8,
        "coordinators": 1,
        "links": 8,
        "degree": {"min": 1, "mean": 16 / 9, "max": 8},
        "diameter": 2,
        "diameter_is_exact": True,
        "cut_vertices": ["coordinator-0"],
        "model_messages_per_full_sync": 16,
        "labels": {},
    }
    assert run("star.txt") == run("star --nodes 8")


def test_names_stay_text_in_the_terminal(run, tmp_path):
    (tmp_path / "line.txt").write_text("a [red]b[/x]:cat:\n[red]b[/x]:cat: c")
    assert "1: [red]b[/x]:cat:" in run("line.txt")


def test_a_file_is_replaced_only_on_request(run, tmp_path):
    (tmp_path / "ring.png").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        run("ring --export ring.json --draw ring.png")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    run("ring --draw ring.png --overwrite")
    assert (tmp_path / "ring.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ring --draw ring.doc", r"\.png"),
        ("ring --export ring.dot", r"\.graphml"),
        ("ring --export nowhere/ring.json", "cannot write"),
    ],
)
def test_a_bad_output_name_is_refused(run, tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        run(line)
    assert not list(tmp_path.iterdir())
