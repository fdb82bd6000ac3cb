import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel

from p2pdml.models.kernel import Expansion, GaussianKernel, fit_budget
from p2pdml.models.kernel_space import KernelSpace

KERNEL = GaussianKernel(1.0)
POOL = np.random.default_rng(0).normal(size=(4000, 3)).astype(np.float32)


def new_space(budget=8):
    return KernelSpace(KERNEL, features=3, outputs=2, budget=budget, projects=True, nodes=2)


def expansion(rows, seed=0):
    random = np.random.default_rng(seed)
    rows = list(rows)
    return Expansion.of(POOL[rows], random.normal(size=(len(rows), 2)), random.normal(size=2))


models = st.builds(expansion, st.lists(st.integers(0, 30), max_size=12), st.integers(0, 99))


def post(sender, peer, model, error=0.0):
    payload = sender.encode(model, error)
    return payload, sender.supplement(payload, peer)


def receive(receiver, peer, letter):
    receiver.absorb(letter[1], peer)
    return receiver.decode(letter[0], 0)


@given(models, models)
def test_the_average_predicts_the_average(first, second):
    mean = KERNEL.evaluate((first * 3 + second) / 4, POOL[:9])
    expected = (3 * KERNEL.evaluate(first, POOL[:9]) + KERNEL.evaluate(second, POOL[:9])) / 4
    np.testing.assert_allclose(mean, expected, atol=1e-5)
    assert len(first - first) == 0


@given(st.lists(st.tuples(models, models), max_size=6))
def test_distance_is_the_kernels_with_cross_terms_whatever_came_before(pairs):
    space = new_space()
    for first, second in pairs:
        points = np.vstack([first.points, second.points, POOL[:1]]).astype(float)
        signed = np.vstack([first.coefficients, -second.coefficients, [0, 0]])
        expected = np.vdot(signed, rbf_kernel(points, gamma=0.5) @ signed)
        expected += np.square(first.offset - second.offset).sum()
        assert space.distance(first, second) == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_model_that_is_not_finite_is_at_no_finite_distance():
    assert not np.isfinite(new_space().distance(expansion([1]) * np.nan, expansion([2])))


def test_truncation_drops_the_smallest_in_absolute_value():
    model = Expansion.of(POOL[:3], np.array([[-5.0], [0.1], [2.0]]), np.zeros(1))
    assert sorted(fit_budget(model, 2, None).coefficients[:, 0]) == [-5, 2]


def test_projection_loses_less_than_truncation():
    model = expansion(range(80))
    projected, truncated = (fit_budget(model, 40, kernel) for kernel in (KERNEL, None))
    assert KERNEL.squared_norm(model - projected) < KERNEL.squared_norm(model - truncated) / 3


@given(models, models, st.sampled_from([0.0, 0.01, 0.5]))
def test_a_limited_mean_gives_every_node_the_same_model_within_budget(mean, reference, error):
    here, there = new_space(), new_space()
    reference = here.within_budget(reference)
    limited = here.limit(mean, reference)
    letter = post(here, 1, limited, error)
    arrived = receive(there, 0, letter)
    assert here.distance(arrived, limited) <= error * KERNEL.squared_norm(limited) * 1.001
    ours = here.place(None, 0, here.decode(letter[0], 0), reference)
    theirs = there.place(None, 0, arrived, there.load(here.dump(reference)))
    assert len(ours) <= 8
    assert here.dump(ours) == there.dump(theirs)


def test_a_vector_crosses_a_link_once_in_either_direction_until_the_link_breaks():
    here, there = new_space(), new_space()
    model = expansion(range(8))
    receive(there, 0, post(here, 1, model))
    assert post(here, 1, model * 2)[1] == post(there, 0, model)[1] == b""
    grown = post(there, 0, model + expansion([9]))[1]
    assert POOL[9].tobytes() in grown
    assert POOL[0].tobytes() not in grown
    here.forget(1)
    assert len(receive(new_space(), 0, post(here, 1, model))) == 8


def test_memory_stays_bounded_while_payloads_cross_on_an_endless_run():
    spaces, under_way = [new_space(2), new_space(2)], [[], []]
    random = np.random.default_rng(0)
    for step in range(600):
        for side, space in enumerate(spaces):
            # Some vectors are old enough to be retired while a payload names them.
            model = expansion(np.abs(6 * step - random.integers(150, size=8)), step)
            under_way[side].append((model, post(space, 1 - side, model)))
        for side, queue in enumerate(under_way):
            while len(queue) > random.integers(4):
                model, letter = queue.pop(0)
                arrived = receive(spaces[1 - side], side, letter)
                np.testing.assert_array_equal(arrived.points, model.points)
    assert max(len(space.exchange) for space in spaces) < 400


def test_a_payload_with_unknown_vectors_or_bad_numbers_is_refused():
    here, there = new_space(), new_space()
    with pytest.raises(ValueError, match="never sent"):
        there.decode(here.encode(expansion([1]), 0.0), 0)
    with pytest.raises(ValueError, match="not finite"):
        receive(there, 0, post(here, 1, expansion([1]) * np.inf))


@given(st.data())
def test_damaged_bytes_raise_value_error_or_give_a_sound_model(data):
    here, there = new_space(), new_space()
    model = expansion(range(4))
    parts = [bytearray(part) for part in (*post(here, 1, model), here.dump(model))]
    part = parts[data.draw(st.integers(0, 2))]
    start = data.draw(st.integers(0, len(part) - 1))
    part[start : start + data.draw(st.integers(0, 4))] = data.draw(st.binary(max_size=4))
    payload, supplement, dumped = map(bytes, parts)
    try:
        results = receive(there, 0, (payload, supplement)), there.load(dumped)
    except ValueError:
        return
    assert all(np.isfinite(result.coefficients).all() for result in results)
