"""`p2pdml launch` and `predict`, on real processes."""

import csv
import gzip
import json
import signal
import subprocess

import psutil
import pytest

from tests.commands import COMMAND, SHUTTLE, digests, p2pdml, summary_of, wait_until
from tests.protocol.world import FAMILIES


def test_bare_launch_learns_one_model_and_says_what_it_cost():
    done = p2pdml("launch")
    assert "the same on every node" in done.stdout and "Bytes" in done.stdout
    assert done.stderr.splitlines()[-1].startswith("Finished")


@pytest.mark.parametrize(
    "topology", [FAMILIES[0], *(pytest.param(f, marks=pytest.mark.slow) for f in FAMILIES[1:])]
)
def test_shuttle_on_8_nodes_is_accurate_with_20_times_fewer_models_than_periodic(topology):
    summary = summary_of("launch", "--nodes", 8, "--topology", topology, "--data", SHUTTLE)
    steps = max(node["examples"] for node in summary["nodes"])
    periodic_models = 2 * (len(summary["nodes"]) - 1) * steps
    assert summary["test"]["accuracy"] >= 0.99
    assert len(digests(summary)) == 1 and summary["lost"] == []
    assert 20 * summary["messages"]["model"] <= periodic_models
    assert "link_state" not in summary["kinds"]


@pytest.mark.parametrize(
    "options",
    [
        "--protocol periodic --period 3 --topology hierarchical:2",
        "--protocol periodic --period 5 --learner mlp --hidden 600,500 --compress 0.01",
        "--protocol fedavg --fraction 0.5 --period 3 --topology star",
        "--protocol gossip --period 3",
        "--protocol serial --topology star",
        "--protocol periodic --period 10 --learner kernel --data checkerboard",
        "--protocol periodic --period 10 --aggregate median",
        "--protocol at-end --aggregate radon --data checkerboard --batch-size 20",
    ],
)
def test_processes_and_the_simulator_send_the_same_models_and_learn_the_same(options):
    arguments = ("--nodes", 3, "--rounds", 30, *options.split())
    real, simulated = summary_of("launch", *arguments), summary_of("simulate", *arguments)
    assert real["messages"]["model"] == simulated["messages"]["model"] > 0
    assert real["bytes"]["model"] == simulated["bytes"]["model"]
    assert digests(real) == digests(simulated) and len(digests(real)) == 1


@pytest.mark.slow
def test_a_saved_model_predicts_the_files_own_labels_and_is_not_overwritten(tmp_path):
    with gzip.open(SHUTTLE, "rt") as file:
        header, *rows = list(csv.reader(file))[:3001]
    rows = [[*row[:-1], ("calm", "alarm, red")[int(row[-1])]] for row in rows]
    for name, width in (("train.csv", 10), ("new.csv", 9)):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows(row[:width] for row in [header, *rows])
    launch = ("launch", "--nodes", 2, "--data", "train.csv", "--out", "out")
    p2pdml(*launch, cwd=tmp_path)

    predicted = p2pdml("predict", "out", "new.csv", cwd=tmp_path).stdout.splitlines()
    assert sum(label == row[-1] for label, row in zip(predicted, rows, strict=True)) > 2950
    saved = (tmp_path / "out/summary.json").read_text()
    with (tmp_path / "out/ledger.csv").open() as file:
        total = sum(int(row["total_bytes"]) for row in csv.DictReader(file))
    assert total == json.loads(saved)["bytes"]["total"]
    assert "--overwrite" in p2pdml(*launch, status=2, cwd=tmp_path).stderr
    assert (tmp_path / "out/summary.json").read_text() == saved


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--nodes", "0"], "--nodes cannot be '0'"),
        (["--delta", "soon"], "--delta cannot be 'soon'"),
        (["--topology", "rign"], "ring"),
        (["--data", "missing.csv"], "missing.csv"),
        (["--data", SHUTTLE, "--target", "anomoly"], "anomaly"),
        (["--protocol", "gossip", "--topology", "star"], "a coordinator has no model"),
        (["--aggregate", "radon"], "takes 53 models"),
        (["--learner", "svm", "--", "python"], "--learner is for built-in learners"),
        (["--", "no-such-program"], "cannot run 'no-such-program'"),
    ],
)
def test_bad_input_is_one_clear_message_and_status_2(arguments, cause):
    (message,) = p2pdml("launch", *arguments, status=2).stderr.splitlines()
    assert cause in message


FAULTY_LEARNER = """
from p2pdml.learners.catalogue import make_learner
from p2pdml.options.learner import LearnerOptions

def make(task):
    learner = make_learner(LearnerOptions(), task)
    learn = learner.learn
    def learn_or_raise(x, y, step):
        if step == 50 and task.rank in RANKS:
            raise ZeroDivisionError("planted")
        return learn(x, y, step)
    learner.learn = learn_or_raise
    return learner
"""


@pytest.mark.parametrize(("ranks", "status"), [((1,), 0), ((0, 1, 2), 1)])
@pytest.mark.slow
def test_a_learner_that_raises_is_named_with_its_traceback(tmp_path, ranks, status):
    (tmp_path / "faulty.py").write_text(f"RANKS = {ranks}{FAULTY_LEARNER}")
    done = p2pdml("launch", "--nodes", 3, "--learner", "faulty:make", status=status, cwd=tmp_path)
    assert "node-1 failed" in done.stderr and "in learn_or_raise" in done.stderr
    assert done.stderr.splitlines()[-1].endswith(f"lost {', '.join(f'node-{r}' for r in ranks)}.")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_launcher_leaves_no_process_and_no_key(number, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [*COMMAND, "launch", "--nodes", "2", "--rounds", "1000000000"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as launcher:
        wait_until(lambda: len(list(tmp_path.glob("*/*.report"))) == 2)
        children = psutil.Process(launcher.pid).children(recursive=True)
        launcher.send_signal(number)
        assert launcher.wait(60) != 0

    def is_gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(children) >= 2
    wait_until(lambda: all(map(is_gone, children)) and not list(tmp_path.iterdir()))
