import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2pdml.options.sync import SyncOptions
from p2pdml.protocol.threshold import Auto, make_threshold


def sync_steps(growths, threshold=None, start=0, left=1 / 8):
    """When a node syncs, if its drift grows by these amounts and averaging leaves this share."""
    threshold, drift, synced = threshold or Auto(8), 0.0, []
    for step, growth in enumerate(growths, start + 1):
        drift += growth
        if drift > threshold.at(step):
            threshold.rebased(step, lambda drift=drift: drift * left)
            synced.append(step)
            drift = 0.0
    return synced


def between(steps, first, last):
    return sum(first < step <= last for step in steps)


@given(st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=20), st.integers(-60, 60))
def test_auto_has_no_units(levels, power):
    growths = [level for level in levels for _ in range(50)]
    assert sync_steps(growths) == sync_steps([growth * 2.0**power for growth in growths])


def test_auto_syncs_on_every_step_of_a_short_run():
    assert sync_steps([1.0] * 90) == list(range(1, 91))


def test_auto_keeps_its_usual_rate_on_an_endless_stream():
    synced = sync_steps([1.0] * 200_000)
    for start in (10_000, 190_000):
        usual = 10_000 / Auto.USUAL_SILENCE_STEPS
        assert between(synced, start, start + 10_000) == pytest.approx(usual, rel=0.15)


def test_auto_syncs_ever_more_rarely_as_steps_shrink_but_still_answers_a_change():
    shrinking = [1 / step for step in range(1, 200_001)]
    synced = sync_steps(shrinking + [0.01] * 100)
    assert between(synced, 2000, 4000) >= 40
    assert 10 <= between(synced, 190_000, 200_000) <= 25
    assert between(synced, 200_000, 200_100) > 30


def test_auto_answers_a_change_at_once_and_with_a_burst():
    synced = sync_steps([1.0] * 5000 + [100.0] * 100)
    assert 5001 in synced
    assert between(synced, 5000, 5100) > 10 * between(synced, 4900, 5000)


def test_auto_sends_nothing_while_the_model_rests_and_recovers_afterwards():
    synced = sync_steps([1.0] * 100 + [0.0] * 50_000 + [1.0] * 3000)
    assert between(synced, 100, 50_100) == 0
    assert 50_101 in synced
    assert between(synced, 52_100, 53_100) < 40


def test_auto_ignores_one_leap():
    assert sync_steps([1e12] + [1.0] * 89) == list(range(1, 91))


def test_auto_soon_forgets_a_time_of_large_moves():
    synced = sync_steps([1e6] * 100 + [1.0] * 2000)
    assert min(step for step in synced if step > 100) < 700


def test_auto_syncs_more_often_where_nodes_pull_against_each_other():
    alike, unlike = (sync_steps([1.0] * 5000, left=left) for left in (1 / 8, 1 / 24))
    assert between(unlike, 3000, 5000) > 5 * between(alike, 3000, 5000)


@pytest.mark.parametrize("steps", [range(1, 20_001), [20_000] * 20_000])
def test_syncs_that_nobody_needed_do_not_silence_auto(steps):
    threshold = Auto(8)
    for step in steps:
        threshold.rebased(step, lambda: 1.0)
    assert sync_steps([1.0] * 1000, threshold, 20_000)[0] < 20_200


def test_a_balance_raises_auto_as_a_full_sync_does():
    balanced, rebased = Auto(8), Auto(8)
    for threshold in (balanced, rebased):
        sync_steps([1.0] * 50, threshold)
    before = balanced.at(51)
    balanced.balanced(51)
    rebased.rebased(51, lambda: 1 / 8)
    assert balanced.at(51) == rebased.at(51) > before


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"delta": 3}, 3),
        ({"delta": "10/sqrt(t)"}, 1),
        ({"delta": "10/t"}, 0.1),
        ({"delta": "30/sqrt(t)", "aggregate": "median"}, 9),
        ({"protocol": "periodic"}, math.inf),
    ],
)
def test_a_given_threshold_follows_its_schedule_whatever_the_syncs(options, expected):
    threshold = make_threshold(SyncOptions(**options))
    threshold.balanced(10)
    threshold.rebased(20, lambda: 5.0)
    assert threshold.at(100) == pytest.approx(expected)
