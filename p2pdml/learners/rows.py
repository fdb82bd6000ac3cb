"""Arithmetic on a batch of rows, dense or sparse. Sparse rows cost only their entries."""

import numpy as np
from numpy.typing import NDArray

from p2pdml.learners.base import Features

Matrix = NDArray[np.floating]


def squared_norms(x: Features) -> Matrix:
    norms: Matrix
    if isinstance(x, np.ndarray):
        norms = np.vecdot(x, x)
    else:
        norms = np.bincount(_row_of_entry(x), np.square(x.data, dtype=float), x.shape[0])
    return norms


def add_rows(weights: Matrix, x: Features, coefficients: Matrix) -> None:
    """`weights += x.T @ coefficients`."""
    if isinstance(x, np.ndarray):
        weights += x.T.dot(coefficients)
    else:
        np.add.at(weights, x.indices, x.data[:, None] * coefficients[_row_of_entry(x)])


def _row_of_entry(x: Features) -> NDArray[np.integer]:
    return np.arange(len(x.indptr) - 1).repeat(x.indptr[1:] - x.indptr[:-1])


def with_short_indices(x: Features) -> Features:
    """Several of scikit-learn's solvers take only 32-bit indices."""
    if isinstance(x, np.ndarray) or max(x.nnz, *x.shape) >= 2**31:
        return x
    return type(x)((x.data, x.indices.astype(np.int32), x.indptr.astype(np.int32)), x.shape)
