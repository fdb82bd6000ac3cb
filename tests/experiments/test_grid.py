import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2pdml.errors import InputError
from p2pdml.experiments import sweep
from p2pdml.experiments.compare import compare
from p2pdml.experiments.grid import read_experiment
from p2pdml.experiments.settings import pareto_front

TWO_GRIDS = {
    "nodes": [2, 3],
    "epochs": 2,
    "grid": [{"protocol": "periodic", "period": [2, 4]}, {"delta": 1, "nodes": 5}],
}


def written(source, **overrides):
    return [cell.written for cell in read_experiment(source, overrides).cells]


def test_each_grid_multiplies_its_lists_over_the_shared_options():
    assert [(run["nodes"], run.get("period"), run.get("delta")) for run in written(TWO_GRIDS)] == [
        (2, 2, None),
        (2, 4, None),
        (3, 2, None),
        (3, 4, None),
        (5, None, 1.0),
    ]


def test_an_override_goes_where_its_key_is_set_or_else_everywhere():
    runs = written(TWO_GRIDS, nodes="7", delta="3", seed=range(2), rounds=9)
    assert [run.get("delta") for run in runs] == [None] * 4 + [3.0] * 2
    assert {(run["nodes"], run["rounds"], run.get("epochs")) for run in runs} == {(7, 9, None)}
    assert [run["seed"] for run in runs] == [0, 1] * 3


def test_paths_start_from_the_file_and_overrides_from_the_caller(tmp_path, monkeypatch):
    (folder := tmp_path / "study").mkdir()
    (folder / "model.py").touch()
    (folder / "x.toml").write_text('data = "a.csv"\ntopology = "net.txt"\nlearner = "model:make"')
    monkeypatch.chdir(tmp_path)
    (cell,) = read_experiment("study/x.toml", {"test": "b.csv"}).cells
    assert cell.anchored == {
        "data": str(folder / "a.csv"),
        "topology": str(folder / "net.txt"),
        "learner": f"{folder / 'model.py'}:make",
        "test": str(tmp_path / "b.csv"),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("topolgy = 'ring'", "did you mean 'topology'"),
        ("seeds = [1, 2]", "did you mean 'seed'"),
        ("titel = 'x'", "did you mean 'title'"),
        ("[[grid]]\nperoid = 2", "did you mean 'period'"),
        ("[options]\nnodes = 2", r"no table \[options\]"),
        ("[[grid]]\ntitle = 'x'", "above the first grid"),
        ("", "sets nothing"),
        ("grid = 3", "list of tables"),
        ("nodes = []", "empty list"),
        ("nodes = [[2]]", "--nodes cannot be"),
        ("batch-size = 2\nbatch_size = 3", "set twice"),
        ("runner = 'real'", "simulate or launch"),
        ("metric = 'speed'", "metric cannot be"),
        ("panels = 'node'", "did you mean 'nodes'"),
        ("title = 3", "must be text"),
        (f"seed = {list(range(101))}\nnodes = {list(range(1, 101))}", "10,100 runs"),
        ("protocol = ['dynamic', 'periodic']\ndelta = 1", "no effect.*protocol=periodic"),
        ("topology = ['ring', 'rign']", "did you mean 'ring'"),
        ("data = ['disjunctions', 'disjunction']", "did you mean disjunctions"),
        ("data = ['disjunctions', 'absent.csv']", "no file"),
        ("data = 'package:absent_package/a.csv'", "pip install absent_package"),
        ("learner = ['svm', 'least-squares']", "has classes to predict"),
        ("runner = ['simulate', 'launch']\ntimed = true", "for simulated runs"),
        ("nodes = [8, 2]\nfaults = 'crash:5@1'", "not in this network"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(sweep, "run_cell", lambda *_: pytest.fail("a run began"))
    (path := tmp_path / "x.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        compare(path, tmp_path / "out", jobs=1)
    assert not (tmp_path / "out").exists()


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (path := tmp_path / "x.toml").write_bytes(b"\xef\xbb\xbfnodes = [2, 3]\r\nbatch-size = 2\r\n")
    assert written(path) == written({"nodes": [2, 3], "batch_size": 2})


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_the_front_is_the_points_that_none_dominates(points):
    def is_beaten(point):
        return any(o != point and o[0] <= point[0] and o[1] <= point[1] for o in points)

    assert sorted(pareto_front(points)) == [n for n, p in enumerate(points) if not is_beaten(p)]
