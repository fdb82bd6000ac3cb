"""The geometric median: the point with the least weighted sum of distances to given points."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]

_TOLERANCE = 1e-9
_MAX_ITERATIONS = 2000


def geometric_median(points: Array, weights: Array) -> Array:
    """The median of the rows. Points with under half of the weight cannot drag it far.

    >>> geometric_median(np.array([[0.0], [1.0], [1e9]]), np.ones(3))
    array([1.])
    """
    points, weights = np.asarray(points), np.asarray(weights, float)
    if not (np.isfinite(points).all() and np.isfinite(weights).all()):
        raise ValueError("a geometric median needs finite points and weights")
    if (weights < 0).any() or not weights.any():
        raise ValueError("a geometric median needs weights of 0 or more, and one above 0")
    points, weights = points[weights > 0], weights[weights > 0]
    offsets = np.subtract(points, np.median(points, axis=0), dtype=float)
    if offsets.shape[1] > len(offsets):
        # k points span k dimensions at most, so iterations need not cost the model's size.
        offsets = np.transpose(np.linalg.qr(offsets.T, mode="r"))
    median: Array = _median_shares(offsets, weights) @ points
    return median.astype(np.result_type(points, np.float32))


def _median_shares(points: Array, weights: Array) -> Array:
    """Weiszfeld's iteration from the origin. Returns each point's share in the median."""
    median = np.zeros(points.shape[1])
    shares: Array = weights / weights.sum()
    for _ in range(_MAX_ITERATIONS):
        distances = np.linalg.norm(points - median, axis=1)
        nearest = int(distances.argmin())
        if _is_median(points, weights, nearest):
            return np.asarray(np.arange(len(points)) == nearest, float)
        # Leaving out a point that we stand on, and that is not the median, steps off it.
        pulls = np.divide(weights, distances, np.zeros(len(weights)), where=distances > 0)
        shares = pulls / pulls.sum()
        median, previous = shares @ points, median
        if np.linalg.norm(median - previous) <= _TOLERANCE * distances[nearest]:
            break
    return shares


def _is_median(points: Array, weights: Array, index: int) -> bool:
    """Whether the weight at this point outweighs the pull of all others; a tie does not."""
    offsets = points - points[index]
    distances = np.linalg.norm(offsets, axis=1)
    away = distances > 0
    pull = np.linalg.norm((weights[away] / distances[away]) @ offsets[away])
    return bool(pull < weights[~away].sum() * (1 - _TOLERANCE))
