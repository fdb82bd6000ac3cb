"""`p2pdml.join`, alone and on real processes."""

import asyncio

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import p2pdml
from tests.commands import digests, script, summary_of, told
from tests.commands import p2pdml as run


def launch(tmp_path, nodes, source, *options, **keywords):
    return summary_of("launch", "--nodes", nodes, *options, *script(tmp_path, source), **keywords)


async def test_join_works_alone_inside_an_event_loop_and_twice_in_a_row():
    model = {"w": np.zeros(2, np.float32)}
    with p2pdml.join(model, steps=1) as peer:
        model["w"] += 1
        peer.step(examples=8, loss=2.5)
    assert (peer.rank, peer.size, peer.stats["examples"], peer.stats["loss"]) == (0, 1, 8, 2.5)
    async with p2pdml.join(model, steps=None) as peer:
        model["w"] += 1
        await peer.astep()
        await peer.aaverage()
        await asyncio.sleep(0)
    assert model["w"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("model", "keywords", "cause"),
    [
        (DecisionTreeClassifier(), {"steps": 1}, "DecisionTreeClassifier"),
        ({"w": np.zeros(1)}, {"steps": 2.5}, "steps cannot be 2.5"),
        ({"w": np.zeros(1)}, {"steps": 1, "weight": -1}, "weight cannot be -1"),
        ({"w": np.full(1, np.nan)}, {"steps": 1}, "NaN or infinity before training"),
    ],
)
def test_what_cannot_work_is_refused_at_join(model, keywords, cause):
    with pytest.raises(p2pdml.InputError, match=cause), p2pdml.join(model, **keywords):
        pass


def test_a_peer_used_outside_its_block_says_so():
    with pytest.raises(p2pdml.InputError, match="has not joined"):
        p2pdml.join({"w": np.zeros(1)}, steps=1).step()


def test_a_lone_model_that_diverges_ends_the_run_with_the_remedy():
    model = {"w": np.zeros(1)}
    with (
        pytest.raises(p2pdml.Error, match="lower the learning rate"),
        p2pdml.join(model, steps=99) as peer,
    ):
        for _ in range(99):
            model["w"] += np.inf
            peer.step()


@pytest.mark.parametrize("topology", ["ring", "star"])
def test_nodes_start_alike_pool_their_scaling_and_average_exactly_twice_over(tmp_path, topology):
    source = """
        seen = []
        for _ in range(2):
            model = {"w": np.full(300_000, rank + 1.0)}
            with p2pdml.join(model, steps=None, weight=rank + 1) as peer:
                seen.append(model["w"][-1])
                rows = [dict(sorted({"a": rank, "b": 5}.items(), reverse=rank == 1))]
                seen.append(peer.standardizer(rows)({"a": 2, "b": 7}))
                model["w"][:] = 6 * rank
                peer.average()
                seen.append(model["w"][-1])
        tell(seen)
    """
    launch(tmp_path, 3, source, "--topology", topology)
    assert told(tmp_path) == [[1.0, {"a": pytest.approx(1.5**0.5), "b": 2.0}, 8.0] * 2] * 3


@pytest.mark.slow
def test_average_never_misses_a_node_that_arrives_just_as_its_childs_sum_does(tmp_path):
    source = """
        import random
        random.seed(rank)
        model = {"w": np.zeros(1)}
        with p2pdml.join(model, steps=None) as peer:
            for _ in range(1000):
                until = time.perf_counter() + random.random() * 5e-4
                while time.perf_counter() < until:
                    pass
                model["w"] += 2 * rank
                peer.average()
        tell(model["w"][0])
    """
    launch(tmp_path, 4, source)
    assert told(tmp_path) == [3000] * 4


@pytest.mark.parametrize("is_stream", [True, False])
@pytest.mark.slow
def test_uneven_streams_and_a_node_without_data_finish_cleanly(tmp_path, is_stream):
    (line := tmp_path / "line.txt").write_text("0 1\n1 2\n2 3\n")
    source = f"""
        model, steps = {{"w": np.zeros(1)}}, [100, 10, 1000, 0][rank]
        with p2pdml.join(model, steps=None if {is_stream} and steps else steps) as peer:
            for _ in range(steps):
                model["w"] += 1
                peer.step()
        tell(model["w"][0])
    """
    summary = launch(tmp_path, 4, source, "--topology", line)
    assert told(tmp_path) == pytest.approx([370] * 4)
    assert summary["lost"] == [] and len(digests(summary)) == 1


def test_a_layout_mismatch_names_the_tensor_and_both_nodes(tmp_path):
    source = """
        with p2pdml.join({"a": np.zeros(2), "head": np.zeros(3 + (rank == 2))}, steps=1):
            pass
    """
    last = run("launch", "--nodes", 3, *script(tmp_path, source), status=2).stderr.splitlines()[-1]
    assert "node-0 has tensor 'head' (shape (3,)" in last
    assert "node-2 has tensor 'head' (shape (4,)" in last


def test_an_exception_in_one_loop_leaves_the_others_running(tmp_path):
    source = """
        model = {"w": np.zeros(1)}
        with p2pdml.join(model, steps=100) as peer:
            for step in range(100):
                model["w"] += 1 / (rank != 1 or step != 30)
                peer.step()
        tell(peer.stats["lost"])
    """
    summary = launch(tmp_path, 3, source)
    assert summary["lost"] == ["node-1"] and len(digests(summary)) == 1
    assert told(tmp_path) == [["node-1"]] * 2


def test_a_program_that_dies_before_joining_ends_the_run_at_once(tmp_path):
    source = """
        assert rank != 1
        with p2pdml.join({"w": np.zeros(1)}, steps=1):
            pass
    """
    done = run("launch", "--nodes", 2, *script(tmp_path, source), status=1)
    assert "could not start: node-1 exited with status 1" in done.stderr


@pytest.mark.parametrize("step_s", [4, pytest.param(60, marks=pytest.mark.slow)])
def test_a_long_step_evicts_nobody_and_holds_up_no_sync_through_its_node(tmp_path, step_s):
    (line := tmp_path / "line.txt").write_text("0 1\n1 2\n")
    source = f"""
        model, others_done = {{"w": np.zeros(1)}}, pathlib.Path({str(tmp_path)!r}, "told-0")
        with p2pdml.join(model, steps=None) as peer:
            if rank == 1:
                end = time.monotonic() + {step_s}
                while time.monotonic() < end or not others_done.exists():
                    sum(range(1000))  # A busy interpreter, not a sleeping one.
            for _ in range(20 * (rank == 0)):
                model["w"] += 10
                peer.step()
            tell(peer.stats["syncs"]["full"])
    """
    timeout = ("--timeout", 3) if step_s < 10 else ()
    summary = launch(tmp_path, 3, source, "--topology", line, "--delta", 1, *timeout)
    assert told(tmp_path)[0] == 20
    assert summary["lost"] == [] and "link_state" not in summary["kinds"]


@pytest.mark.slow
@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_a_frozen_base_is_sent_once_and_data_loader_workers_start_safely(tmp_path, start_method):
    source = f"""
        import torch, warnings
        # PyTorch's advice on machines with one core, and Python's on any fork beside a thread.
        warnings.filterwarnings("ignore", "This DataLoader will create|This process .* is multi")
        if __name__ == "__main__":
            torch.manual_seed(rank)
            base, head = torch.nn.Linear(500, 500).requires_grad_(False), torch.nn.Linear(500, 1)
            model, optimizer = torch.nn.Sequential(base, head), torch.optim.Adam(head.parameters())
            loader = torch.utils.data.DataLoader(
                torch.randn(40, 500), 4, num_workers=2, multiprocessing_context={start_method!r}
            )
            with p2pdml.join(model, steps=50) as peer:
                for x in (x for _ in range(5) for x in loader):
                    optimizer.zero_grad()
                    model(x).square().mean().backward()
                    optimizer.step()
                    peer.step()
            tell(model(torch.ones(500)).item())
    """
    summary = launch(tmp_path, 2, source, "--protocol", "periodic")
    first, second = told(tmp_path)
    assert first == second
    assert summary["bytes"]["model"] <= summary["messages"]["model"] * 501 * 4
    assert summary["bytes"]["total"] - summary["bytes"]["model"] < 1.05 * 4 * 500 * 501


@pytest.mark.slow
def test_unfitted_estimators_with_other_classes_and_column_orders_reach_one_model(tmp_path):
    source = """
        from sklearn.datasets import load_iris
        from sklearn.linear_model import SGDClassifier
        x, y = load_iris(return_X_y=True, as_frame=True)
        x = x[x.columns[:: 1 if rank else -1]]
        own_x, own_y = x[y != 2 * rank], y[y != 2 * rank]
        model = SGDClassifier(loss="log_loss", learning_rate="constant", eta0=0.01)
        with p2pdml.join(model, steps=100, classes=own_y.unique(), features=x.columns) as peer:
            scale = peer.standardizer(own_x)
            for _ in range(100):
                model.partial_fit(scale(own_x), own_y)
                peer.step()
        tell(model.score(scale(x), y))
    """
    assert len(digests(launch(tmp_path, 2, source))) == 1
    first, second = told(tmp_path)
    assert first == second > 0.85
