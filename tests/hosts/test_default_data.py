"""`node` never trains on the synthetic generator silently."""

import pytest

from p2pdml.runtime.hosts import folders


def test_a_learner_without_data_is_refused_with_the_three_remedies(net):
    net.init(2).start(0)
    assert net.wait(0) == 2
    (message,) = net.log(0).splitlines()
    assert all(text in message for text in ("--data FILE", "-- PROGRAM", "--data disjunctions"))
    assert "data" not in folders.read_settings(net.folder(0))


@pytest.mark.parametrize("is_at_init", [True, False])
def test_rounds_alone_runs_and_says_synthetic_first_and_last(net, is_at_init):
    options = ("--rounds", 5)
    net.init(1, *(options if is_at_init else ())).start(0, *(() if is_at_init else options))
    assert net.wait(0) == 0
    first_line, *_, last_line = net.log(0).splitlines()
    assert "synthetic data" in first_line and "synthetic data" in last_line


@pytest.mark.parametrize("is_at_init", [True, False])
def test_a_generator_given_by_name_runs(net, is_at_init):
    options = ("--data", "disjunctions")
    net.init(1, *(options if is_at_init else ())).start(0, *(() if is_at_init else options))
    assert net.wait(0) == 0 and "synthetic" not in net.log(0)
