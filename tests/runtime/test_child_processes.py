"""A node's child processes know its rank, and never join."""

import subprocess

import pytest

from tests.commands import digests, p2pdml, script, summary_of, told

UNGUARDED_SOURCE = """
    import multiprocessing
    with p2pdml.join({"w": 0.0}, steps=1) as peer:
        child = multiprocessing.get_context(sys.argv[1]).Process(target=print)
        child.start()
        child.join()
        sys.exit(child.exitcode)
"""
GUARD = 'if __name__ == "__main__":'


@pytest.mark.parametrize("start_method", ["spawn", "forkserver"])
def test_an_unguarded_script_without_a_launcher_is_told_to_add_the_guard(tmp_path, start_method):
    _, *command = script(tmp_path, UNGUARDED_SOURCE)
    done = subprocess.run([*command, start_method], capture_output=True, text=True, timeout=60)
    assert done.returncode and "InputError: p2pdml.join was called while" in done.stderr
    assert GUARD in done.stderr


def test_an_unguarded_script_under_launch_is_told_to_add_the_guard(tmp_path):
    program = script(tmp_path, UNGUARDED_SOURCE)
    assert GUARD in p2pdml("launch", "--nodes", 2, *program, "forkserver", status=1).stderr


@pytest.mark.slow
def test_children_know_the_rank_are_refused_and_do_not_block_a_later_join(tmp_path):
    source = """
        import multiprocessing, subprocess, warnings

        def attempt_join():
            try:
                with p2pdml.join({"w": 0.0}, steps=0):
                    return "joined"
            except p2pdml.InputError as error:
                return f"{p2pdml.rank()} of {p2pdml.size()}: {error}"

        if __name__ == "__main__" and sys.argv[1:]:
            print(attempt_join())
        elif __name__ == "__main__":
            warnings.filterwarnings("ignore", "This process .* is multi-threaded")
            model = {"w": np.zeros(1)}
            with p2pdml.join(model, steps=1) as peer:
                pools = [multiprocessing.get_context(m).Pool(1) for m in ("fork", "spawn")]
                outcomes = [pool.apply(attempt_join) for pool in pools]
                model["w"] += rank
                peer.step()
            outcomes.append(subprocess.check_output([sys.executable, __file__, "child"], text=True))
            with p2pdml.join(model, steps=1) as peer:
                peer.step()
            for pool in pools:
                pool.terminate()
            tell(outcomes)
    """
    summary = summary_of("launch", "--nodes", 2, *script(tmp_path, source))
    assert summary["lost"] == [] and len(digests(summary)) == 1
    assert [len(outcomes) for outcomes in told(tmp_path)] == [3, 3]
    for rank, outcomes in enumerate(told(tmp_path)):
        for outcome in outcomes:
            assert outcome.startswith(f"{rank} of 2: ") and f"cannot join as node-{rank}" in outcome
