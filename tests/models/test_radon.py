import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from p2pdml.models.radon import iterated_radon_point, radon_partition, radon_point


def is_in_hull(point, corners):
    lifted = np.vstack([corners.T, np.ones(len(corners))])
    return nnls(lifted, np.append(point, 1))[1] < 1e-7


@given(st.integers(1, 8), st.sampled_from(["free", "grid", "flat", "equal"]), st.integers(0, 1000))
def test_the_radon_point_lies_in_both_convex_hulls(dimensions, shape, seed):
    points = np.random.default_rng(seed).normal(size=(dimensions + 2, dimensions))
    points = {
        "free": points,
        "grid": points.round(),
        "flat": points - points.mean(axis=1, keepdims=True),
        "equal": points[[0] * len(points)],
    }[shape]
    point, positive = radon_point(points), radon_partition(points) > 0
    assert is_in_hull(point, points[positive])
    assert is_in_hull(point, points[~positive])


def test_a_first_point_that_plays_no_part_is_no_obstacle():
    points = np.array([[5.0, 7.0], [0.0, 0.0], [1.0, 0.0], [3.0, 0.0]])
    np.testing.assert_allclose(radon_point(points), [1, 0], atol=1e-12)


@given(st.integers(5, 140), st.sampled_from([-3, 1e6, -1e30]), st.integers(0, 1000))
def test_one_bad_point_cannot_pull_the_result_out_of_the_others_hull(count, factor, seed):
    random = np.random.default_rng(seed)
    points, bad = random.normal(5, 1, (count, 3)), random.integers(count)
    points[bad] *= factor
    assert is_in_hull(iterated_radon_point(points), np.delete(points, bad, axis=0))


def test_all_sub_models_of_one_node_may_be_bad():
    points = np.random.default_rng(0).normal(size=(144, 10))
    points[24:36] += 1e9
    assert np.abs(iterated_radon_point(points)).max() < 3


def test_too_few_points_are_refused():
    with pytest.raises(ValueError, match="needs 5 points, not 4"):
        iterated_radon_point(np.zeros((4, 3)))
