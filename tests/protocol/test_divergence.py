"""A model that diverges to finite values is excluded; large moves that come from data are not."""

import numpy as np
import pytest

from p2pdml.topology.graphs import build
from tests.protocol.world import Toy, make_simulation, train

STEP_COUNT = 300


def run_regression(get_rate=lambda node, step: 0.1, get_target=lambda step: 5.0, **options):
    """Returns node 0's largest and final errors after step 60, and each node's resets."""
    models, errors = {node: Toy(np.zeros(3)) for node in range(4)}, []

    def program(member):
        node, rng = member.node.id, np.random.default_rng(member.node.id)

        def make_update(step):
            def update(vector):
                if node == 0 and step > 60:
                    errors.append(np.abs(vector - get_target(step)).max())
                vector += get_rate(node, step) * (get_target(step) + rng.normal(0, 0.1, 3) - vector)

            return update

        return train(member, models[node], [*map(make_update, range(STEP_COUNT))])

    simulation = make_simulation(build("ring", 4), program, **options)
    simulation.run()
    resets = [process.member.report().resets for process in simulation.processes.values()]
    return max(errors), np.abs(models[0].vector - get_target(STEP_COUNT)).max(), resets


@pytest.mark.parametrize(
    "options",
    [{}, {"protocol": "periodic"}, {"protocol": "periodic", "period": 10}, {"protocol": "gossip"}],
    ids=str,
)
@pytest.mark.parametrize(
    ("rate", "steps"),
    [
        (50, range(100, 125)),
        (12, range(100, 140)),
        (1e9, [100]),
        (1e4, [299]),
        (50, range(30, 300)),
    ],
    ids=["burst", "slow", "single", "last", "lasting"],
)
def test_a_diverging_node_is_named_and_never_ruins_the_others(options, rate, steps, caplog):
    def get_rate(node, step):
        return rate if node == 2 and step in steps else 0.1

    largest_error, final_error, resets = run_regression(get_rate, **options)
    assert largest_error < 5 and final_error < 0.1
    assert resets[2] > 0 and sum(resets) == resets[2]
    assert "node-2's model diverged" in caplog.text


@pytest.mark.parametrize("factor", [10, 30, 1000])
@pytest.mark.parametrize("period", [1, 10])
def test_a_leap_in_the_data_is_followed(factor, period):
    _, final_error, resets = run_regression(
        get_target=lambda step: 5.0 * factor ** (step > 100), period=period
    )
    assert final_error < 0.1 and resets == [0] * 4


def test_a_warm_up_from_a_tiny_rate_is_not_divergence():
    _, final_error, resets = run_regression(lambda node, step: 0.1 * min(1, (step / 100) ** 3))
    assert final_error < 0.1 and resets == [0] * 4
