import base64
import csv
import json
import re
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from p2pdml.cli.main import p2pdml
from p2pdml.errors import InputError
from p2pdml.experiments.tables import as_csv

HOSTILE = "=<script>$\\frac{$[red]\x1b[31m"
KINDS = {"trade-off", "course", "bytes", "latency", "seeds", "links"}


def run(*words):
    return CliRunner().invoke(p2pdml, [*map(str, words)], catch_exceptions=False)


def pictures(page):
    return [base64.b64decode(text).decode() for text in re.findall(r'base64,([^"]+)"', page)]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "net.txt").write_text('"<b>$x^$</b>" b\nb c')
    name = json.dumps(HOSTILE)
    (folder / "x.toml").write_text(
        f"title = {name}\nabout = {name}\ntopology = 'net.txt'\ndata = 'disjunctions:every=8'\n"
        f"timed = true\nrounds = 20\nseed = [0, 1]\n[[grid]]\nname = {name}\ndelta = [0.1, 1]"
    )
    result = run("compare", folder / "x.toml", "--out", folder / "out", "--jobs", 1)
    assert result.exit_code == 0
    return folder / "out", result


def test_the_page_holds_every_figure_and_needs_no_other_file(study):
    page, files = (study[0] / "report.html").read_text(), list((study[0] / "figures").iterdir())
    assert {re.sub(r"\d+-|-\d+", "", path.stem) for path in files} == KINDS
    assert sorted(pictures(page)) == sorted(path.read_text() for path in files)
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


def test_names_stay_text_in_the_page_the_figures_the_terminal_and_the_table(study):
    out, result = study
    page, spelt = (out / "report.html").read_text(), HOSTILE.replace("\x1b", "\\x1b")
    assert "<script" not in page and "=&lt;script&gt;" in page
    texts = [text for svg in pictures(page) for text in ElementTree.fromstring(svg).itertext()]
    assert spelt in texts and "<b>$x^$</b>" in texts
    assert "\x1b" not in result.output + page and f"{spelt} Δ=0.1" in result.stdout
    with (out / "results.csv").open(newline="") as file:
        assert {row["name"] for row in csv.DictReader(file)} == {f"'{HOSTILE}"}


@pytest.mark.parametrize("text", ["=1", "+1", "-x", "@x", " =1", "\t=1", "a;=1", "a\n=1"])
def test_no_text_can_start_a_formula(text):
    assert not re.search(r'(^|[,;\t\n])[ "]*[=+\-@]', as_csv([{"name": text}]))


def test_one_run_gets_the_same_page(tmp_path):
    run("simulate", "--rounds", 20, "--topology", "star", "--out", tmp_path, "--report")
    page = (tmp_path / "report.html").read_text()
    assert "4 nodes, star, dynamic" in page and len(pictures(page)) == 3
    with pytest.raises(InputError, match="add --out"):
        run("simulate", "--report")


def test_a_shipped_experiment_can_be_listed_printed_and_changed(tmp_path):
    assert "table-4.1" in run("compare", "--list").stdout
    (copy := tmp_path / "mine.toml").write_text(run("compare", "topologies", "--show").stdout)
    changes = ("nodes=3", "topology=[star, 'tree:2']", "seed=0", "rounds=10")
    result = run("compare", copy, "--json", "--jobs", 1, *(f"--set={each}" for each in changes))
    assert [row["topology"] for row in json.loads(result.stdout)] == ["star", "tree:2"] * 2
    with pytest.raises(InputError, match="did you mean 'topologies'"):
        run("compare", "topology")


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "nodes = 1\nprotocol = ['dynamic', 'nosync']",
        "data = 'regression'\nlearner = 'least-squares'\ntimed = [false, true]",
        "epsilon = [1, 2]",
        "faults = ['crash:0+1+2+3@1', 'crash:0+1+2+3@5', 'corrupt:0@2']",
    ],
)
def test_odd_runs_still_get_a_page(tmp_path, text):
    (path := tmp_path / "x.toml").write_text(f"rounds = 10\n{text}")
    assert run("compare", path, "--out", tmp_path / "out", "--jobs", 1).exit_code == 0
    assert pictures((tmp_path / "out" / "report.html").read_text())
