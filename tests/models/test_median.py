import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from p2pdml.models.median import geometric_median


@given(st.integers(1, 9), st.integers(1, 12), st.booleans(), st.integers(0, 1000))
def test_no_point_has_a_smaller_weighted_sum_of_distances(count, dimensions, on_grid, seed):
    random = np.random.default_rng(seed)
    points = random.normal(size=(count, dimensions))
    weights = random.uniform(0.1, 3, count)
    if on_grid:
        points, weights = points.round(), np.ones(count)

    def cost(centre):
        return weights @ np.linalg.norm(points - centre, axis=1)

    median = geometric_median(points, weights)
    rivals = [*points, minimize(cost, points.mean(axis=0)).x]
    assert cost(median) <= min(map(cost, rivals)) + 1e-4


@pytest.mark.parametrize("factor", [-1, 100, -1e30])
def test_two_bad_models_of_nine_cannot_drag_it_away(factor):
    points = np.random.default_rng(0).normal(1, 0.01, (9, 500)).astype(np.float32)
    points[:2] *= factor
    median = geometric_median(points, np.ones(9))
    assert median.dtype == np.float32
    np.testing.assert_allclose(median, 1, atol=0.03)


def test_two_equal_weights_meet_halfway_and_weight_zero_has_no_say():
    points = np.array([[0.0, 0.0], [2.0, 4.0], [9.0, 9.0]])
    np.testing.assert_allclose(geometric_median(points, np.array([1, 1, 0])), [1, 2])


def test_a_point_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match="finite"):
        geometric_median(np.array([[0.0], [np.nan]]), np.ones(2))
