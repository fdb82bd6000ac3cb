"""Kernel models: f(x) = offset + the sum of coefficient * k(support vector, x) (3.2.3)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xxhash
from numpy.typing import NDArray

Array = NDArray[np.floating]
Ids = NDArray[np.uint64]

# A dropped vector is projected on this many of its nearest neighbours. Far ones would take next
# to nothing, and leaving them alone keeps both the solve and the drift small.
_NEIGHBOURS = 16
# Nearly equal support vectors would otherwise get huge coefficients of opposite signs.
_RIDGE = 1e-4
_BLOCK_ROWS = 1024


def point_id(point: bytes) -> int:
    """Named by its content, a vector has one name on every node and is never stored twice."""
    return xxhash.xxh3_64_intdigest(point)


@dataclass(frozen=True, eq=False)
class Expansion:
    """A kernel model, never changed once built. Rows are in order of id; none is all zeros."""

    ids: Ids
    points: Array
    coefficients: Array
    offset: Array

    # Makes `numpy_number * expansion` an error instead of an array of objects.
    __array_ufunc__ = None

    @classmethod
    def zero(cls, features: int, outputs: int) -> Self:
        empty = np.zeros((0, features), np.float32), np.zeros((0, outputs), np.float32)
        return cls(np.zeros(0, np.uint64), *empty, np.zeros(outputs, np.float32))

    @classmethod
    def of(cls, points: Array, coefficients: Array, offset: Array) -> "Expansion":
        """From rows in any order; equal points share one entry."""
        points = points.astype("<f4")
        names = np.array([point_id(point.tobytes()) for point in points], np.uint64)
        if len(names) > 1:
            names, first, entry = np.unique(names, return_index=True, return_inverse=True)
            totals = np.zeros((len(names), len(offset)))
            np.add.at(totals, entry, coefficients)
            points, coefficients = points[first], totals
        return sparse_expansion(names, points, coefficients, offset)

    def __len__(self) -> int:
        return len(self.ids)

    def __add__(self, other: "Expansion") -> "Expansion":
        offset = self.offset + other.offset
        if not len(other):
            return Expansion(self.ids, self.points, self.coefficients, offset)
        if np.array_equal(self.ids, other.ids):
            total = self.coefficients + other.coefficients
            return sparse_expansion(self.ids, self.points, total, offset)
        ids = np.sort(np.concatenate([self.ids, other.ids]), kind="stable")
        ids = ids[np.concatenate([[True], ids[1:] != ids[:-1]])]
        points = np.empty((len(ids), self.points.shape[1]), np.float32)
        total = np.zeros((len(ids), len(offset)), np.float32)
        for term in (self, other):
            rows = ids.searchsorted(term.ids)
            points[rows] = term.points
            total[rows] += term.coefficients
        return sparse_expansion(ids, points, total, offset)

    def __sub__(self, other: "Expansion") -> "Expansion":
        return self + Expansion(other.ids, other.points, -other.coefficients, -other.offset)

    def __mul__(self, factor: float) -> "Expansion":
        scaled = self.coefficients * factor, self.offset * factor
        return sparse_expansion(self.ids, self.points, *scaled)

    def __truediv__(self, divisor: float) -> "Expansion":
        scaled = self.coefficients / divisor, self.offset / divisor
        return sparse_expansion(self.ids, self.points, *scaled)


def sparse_expansion(ids: Ids, points: Array, coefficients: Array, offset: Array) -> Expansion:
    """An expansion of these sorted rows, without those whose coefficients are all zero."""
    coefficients = coefficients.astype(np.float32, copy=False)
    if not coefficients.all():
        used = coefficients.any(axis=1)
        ids, points, coefficients = ids[used], points[used], coefficients[used]
    return Expansion(ids, points, coefficients, offset.astype(np.float32, copy=False))


@dataclass(frozen=True)
class GaussianKernel:
    """k(x, y) = exp(-|x - y|^2 / (2 bandwidth^2))."""

    bandwidth: float

    def __call__(self, left: Array, right: Array) -> Array:
        # In float32 the expanded square below would cancel to noise on uncentred features.
        left, right = left.astype(float), right.astype(float)
        exponents: Array = left @ right.T
        exponents -= np.vecdot(left, left)[:, None] / 2
        exponents -= np.vecdot(right, right) / 2
        exponents /= self.bandwidth**2
        return np.exp(np.minimum(exponents, 0, out=exponents), out=exponents)

    def evaluate(self, model: Expansion, x: Array) -> Array:
        """One row of outputs for each row of `x`."""
        outputs = np.empty((len(x), len(model.offset)))
        for start in range(0, len(x), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            outputs[rows] = self(x[rows], model.points) @ model.coefficients
        return outputs + model.offset

    def squared_norm(self, model: Expansion) -> float:
        """a'Ka, cross terms included, plus the squared offset."""
        values = self.evaluate(model, model.points) - model.offset
        return abs(float(np.vdot(model.coefficients, values))) + float(model.offset @ model.offset)


def fit_budget(model: Expansion, budget: int, kernel: GaussianKernel | None) -> Expansion:
    """Drop the vectors with the smallest absolute coefficients (3.3.5).

    Given a kernel, project what they contributed on the vectors that stay.
    """
    if len(model) <= budget:
        return model
    order = np.argsort(-np.abs(model.coefficients).max(axis=1), kind="stable")
    kept, dropped = np.sort(order[:budget]), order[budget:]
    points, coefficients = model.points[kept], model.coefficients[kept]
    if kernel:
        likeness = kernel(model.points[dropped], points)
        count = min(_NEIGHBOURS, budget)
        basis = np.flatnonzero(np.bincount(likeness.argpartition(-count)[:, -count:].ravel()))
        gram = kernel(points[basis], points[basis])
        gram.flat[:: len(basis) + 1] += _RIDGE
        lost = likeness[:, basis].T @ model.coefficients[dropped]
        coefficients[basis] += np.linalg.solve(gram, lost)
    return sparse_expansion(model.ids[kept], points, coefficients, model.offset)
