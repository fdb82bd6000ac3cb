"""The protocol on a star, beside Algorithms 4 and 6 written out on an m x d array."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from p2pdml.topology.graphs import build
from tests.protocol.world import Toy, make_simulation, seeds, train


def learn(model, example):
    model += 0.3 * (example - model)


def oracle(examples, weights, delta, period):
    """The models that each round starts from, the models sent, and the full syncs."""
    rounds, m, d = examples.shape
    models, reference = np.zeros((m, d)), np.zeros(d)
    history, sent, full, violations, turn = [], 0, 0, 0, 0

    def mean(group):
        return np.average(models[group], axis=0, weights=weights[group])

    for t in range(1, rounds + 1):
        history.append(models.copy())
        learn(models, examples[t - 1])
        group = [i for i in range(m) if np.sum((models[i] - reference) ** 2) > delta]
        if t % period or not group:
            continue
        violations += len(group)
        if violations >= m:
            group = list(range(m))
        while len(group) < m and np.sum((mean(group) - reference) ** 2) > delta:
            # The augmentation strategy: learners are asked in turn.
            asked = next(i % m for i in range(turn, turn + m) if i % m not in group)
            group, turn = [*group, asked], asked + 1
        models[group] = mean(group)
        sent += 2 * len(group)
        if len(group) == m:
            reference, violations, full = models[0].copy(), 0, full + 1
    return np.array(history), sent, full


@settings(max_examples=60)
@given(seeds, st.integers(2, 16), st.sampled_from([0.3, 1.0, 2.0]), st.integers(1, 3))
def test_a_star_in_lockstep_does_just_what_the_thesis_says(seed, m, delta, period):
    rng = np.random.default_rng(seed)
    examples, weights = rng.normal(size=(40, m, 4)), rng.integers(1, 4, m)
    history = np.zeros_like(examples)

    def program(member):
        node = member.node.id

        def step(t):
            def update(model):
                history[t, node] = model
                learn(model, examples[t, node])

            return update

        return train(member, Toy(np.zeros(4)), [*map(step, range(40))], float(weights[node]))

    simulation = make_simulation(build("star", m), program, delta=delta, period=period)
    simulation.run()
    reports = [process.member.report() for process in simulation.processes.values()]
    expected, sent, full = oracle(examples, weights, delta, period)
    np.testing.assert_allclose(history, expected, atol=1e-9)
    # The run ends with one more full sync.
    assert sum(entry.models for report in reports for entry in report.ledger) == sent + 2 * m
    assert reports[0].full_syncs == full + 1
