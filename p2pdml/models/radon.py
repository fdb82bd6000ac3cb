"""Radon points (Chapter 5).

Any d + 2 points in d dimensions split into two sets whose convex hulls meet. A point in both hulls
is a Radon point. One bad model is in only one of the sets, so it cannot spoil that point.
"""

import numpy as np

from p2pdml.models.median import Array, geometric_median


def radon_number(dimensions: int) -> int:
    return dimensions + 2


def radon_partition(points: Array) -> Array:
    """Weights that sum to 1 on one set and to -1 on the other, and cancel the points.

    Coinciding or coplanar points have many such splits; this is one of them.
    """
    # An affine map keeps the split. This one stops far-off points from drowning the others.
    offsets = np.subtract(points, np.median(points, axis=0), dtype=float)
    spread = np.median(np.abs(offsets), axis=0)
    lifted = np.column_stack([offsets / np.where(spread > 0, spread, 1), np.ones(len(points))])
    sizes = np.abs(lifted).max(axis=1)
    # The last column of Q is orthogonal to every column of `lifted`, whatever its rank.
    weights: Array = np.linalg.qr(lifted / sizes[:, None], mode="complete").Q[:, -1] / sizes
    return weights / float(np.abs(weights).sum() / 2)


def radon_point(points: Array) -> Array:
    """A Radon point of at least d + 2 rows.

    >>> radon_point(np.array([[0.0, 0.0], [2.0, 0.0], [0.0, 2.0], [2.0, 2.0]])).round(6)
    array([1., 1.])
    """
    points = _checked(points)
    weights = radon_partition(points)
    sides = [np.maximum(weights, 0), np.maximum(-weights, 0)]
    # Both sets give the same point; the one with smaller numbers gives it with less rounding.
    sizes = np.abs(points).max(axis=1)
    shares = min(sides, key=lambda side: float(side @ sizes) if side.any() else np.inf)
    point: Array = (shares / shares.sum()) @ points
    return point.astype(np.result_type(points, np.float32))


def iterated_radon_point(points: Array) -> Array:
    """Replace groups of r = d + 2 rows by their Radon points until one is left (Algorithm 7).

    Where r does not divide the rows, groups overlap, so that every row takes part. If fewer than r
    points remain, the result is their geometric median. Groups take evenly spaced rows, so a run of
    bad rows, such as one node's sub-models, is spread thinly over them.
    """
    points = _checked(points)
    size = radon_number(points.shape[1])
    while len(points) >= size:
        groups = -(-len(points) // size)
        rows = np.arange(groups * size) * len(points) // (groups * size)
        points = np.array([radon_point(points[rows[group::groups]]) for group in range(groups)])
    return geometric_median(points, np.ones(len(points)))


def _checked(points: Array) -> Array:
    points = np.asarray(points)
    count, dimensions = points.shape
    if count < radon_number(dimensions):
        raise ValueError(
            f"a Radon point in {dimensions} dimensions needs {radon_number(dimensions)} points, "
            f"not {count}"
        )
    if not np.isfinite(points).all():
        raise ValueError("a Radon point needs finite points")
    return points
