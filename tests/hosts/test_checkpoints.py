import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2pdml.errors import Error, InputError
from p2pdml.options.run import make_options
from p2pdml.runtime.checkpoint import Checkpoint
from p2pdml.runtime.hosts import checkpoints, saving
from p2pdml.runtime.hosts.checkpoints import CheckpointFile
from p2pdml.runtime.report import NodeReport

ORIGIN = {"--learner": "svm"}


def at_step(steps):
    return Checkpoint({"opening": b"terms"}, b"model" * 9, NodeReport(3, steps=steps))


@pytest.fixture
def file(tmp_path):
    file = CheckpointFile(tmp_path, 0, ORIGIN)
    assert file.load() is None
    file.save(at_step(1))
    file.save(at_step(2))
    return file


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_latest_checkpoint_comes_back_and_is_private(file):
    assert file.load() == at_step(2) and file.path.stat().st_mode & 0o777 == 0o600


def test_a_crash_between_the_two_renames_leaves_the_one_before(file):
    file.path.unlink()
    assert file.load() == at_step(1)


def test_a_damaged_checkpoint_is_reported_and_kept_and_the_one_before_is_used(file, monkeypatch):
    warnings = []
    monkeypatch.setattr(
        checkpoints.log, "warning", lambda text, *parts: warnings.append(text % parts)
    )
    file.path.write_bytes(damaged := file.path.read_bytes()[:-9])
    assert file.load() == at_step(1) and "is damaged" in warnings[0]
    file.save(at_step(3))
    assert damaged in contents(file.path.parent).values()


def test_with_nothing_to_fall_back_on_the_node_refuses_and_changes_nothing(file, tmp_path):
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"is damaged.*--fresh"):
        file.load()
    assert contents(tmp_path) == before


def test_other_settings_and_a_newer_format_are_named(file, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="--learner was svm then, and is the default now"):
        CheckpointFile(tmp_path, 0, {}).load()
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT_VERSION", 2)
        file.save(at_step(3))
    with pytest.raises(InputError, match="format 2; upgrade"):
        file.load()


@given(st.integers(0, 500), st.binary(max_size=20), st.integers(0, 3))
def test_any_change_to_a_checkpoint_is_refused_cleanly(place, noise, lost):
    whole = checkpoints.encode(at_step(2), ORIGIN)
    for stored in (noise, whole[:place], whole[:place] + noise + whole[place + lost :]):
        try:
            assert checkpoints.decode(stored, ORIGIN) == at_step(2)
        except ValueError as error:
            assert not isinstance(error, InputError)


def test_private_training_never_falls_back_or_repeats_a_run_that_cannot_resume(file):
    with pytest.raises(InputError, match="spend --epsilon again"):
        saving.resume(file, make_options({"epsilon": 1, "protocol": "at-end"}))
    file.path.write_bytes(b"?")
    with pytest.raises(InputError, match="damaged"):
        saving.resume(file, make_options({"epsilon": 1}))


def private_steps(file, total):
    member = types.SimpleNamespace(is_enrolled=False, checkpoint=lambda: at_step(0))
    return saving.Saver(file, member, 1).spending_once(range(total), 0, total)


def test_a_private_step_is_on_disk_before_it_is_taken(file):
    for step, _ in enumerate(private_steps(file, 250), 1):
        assert step <= file.load().report.steps <= min(step + 2, 250)


def test_private_training_stops_if_it_cannot_keep_count(tmp_path):
    with pytest.raises(Error, match="private training stops"):
        next(private_steps(CheckpointFile(tmp_path / "gone", 0, ORIGIN), 10))
