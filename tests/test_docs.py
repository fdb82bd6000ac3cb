"""The manual says what the product does."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.datasets import load_breast_cancer

from tests import option_tables
from tests.commands import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_option_tables_are_up_to_date():
    assert option_tables.PAGE.read_text("utf-8") == option_tables.current_page()


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text()


def test_every_test_that_a_page_names_exists():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    for page in PAGES:
        for name in re.findall(r"`(test_\w+_\w+_\w+)`", page.read_text("utf-8")):
            assert f"def {name}(" in tests, f"{page.name} names {name}"


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to #{anchor}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(language in RUNNERS for language, _ in blocks(page))],
    ids=lambda page: page.name,
)
def test_commands_and_snippets_run(page, tmp_path):
    """In the page's order. A block that begins with `# NAME` is saved under that name instead."""
    for folder in ("examples", "topologies"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "churned"})
    table.to_csv(tmp_path / "sales.csv", index=False)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in blocks(page):
        if named := re.match(r"# (\w+\.\w+)\n", code):
            (tmp_path / named[1]).write_text(code, "utf-8")
        elif language in RUNNERS and not code.startswith("python3 -m venv"):
            done = subprocess.run(
                [*RUNNERS[language], code],
                cwd=tmp_path,
                env={**os.environ, "PATH": path},
                capture_output=True,
                text=True,
                timeout=600,
            )
            assert done.returncode == 0, f"{code}\n{done.stderr}"
