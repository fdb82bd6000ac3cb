"""Which learner gets which row."""

import heapq
from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Indices = NDArray[np.int64]
# Takes the next rows' strata (target values, or groups for `by`) and returns their learners.
Partitioner = Callable[[NDArray[np.float64]], Indices]
# The rows that have each value.
Counts = Mapping[float, int]

REGRESSION_STRATA = 10


def in_turn(nodes: int) -> Partitioner:
    dealt = 0

    def partition(values: NDArray[np.float64]) -> Indices:
        nonlocal dealt
        dealt += len(values)
        return np.arange(dealt - len(values), dealt) % nodes

    return partition


def by_group(counts: Counts, nodes: int) -> Partitioner:
    """Each group goes whole to one learner: the largest first, to whoever has the fewest rows."""
    loads, owners = [(0, node) for node in range(nodes)], {}
    for group in sorted(counts, key=lambda group: -counts[group]):
        load, owners[group] = loads[0]
        heapq.heapreplace(loads, (load + counts[group], owners[group]))
    groups = sorted(counts)
    chosen = np.array([owners[group] for group in groups])
    return lambda values: chosen[np.searchsorted(groups, values)]


def dirichlet(counts: Counts, nodes: int, concentration: float, rng: Generator) -> Partitioner:
    """Each class is split among the learners in proportions drawn from Dirichlet(A)."""
    sizes = np.array([counts[value] for value in sorted(counts)])
    shares = rng.dirichlet(np.full(nodes, concentration), len(sizes))
    starts = np.cumsum(sizes) - sizes
    ends = starts[:, None] + np.rint(np.cumsum(shares, axis=1) * sizes[:, None])
    return _cut(counts, ends.ravel(), np.tile(np.arange(nodes), len(sizes)))


def shards(counts: Counts, nodes: int, each: int, rng: Generator) -> Partitioner:
    """The rows, sorted by class, are cut into equal shards, and each learner draws some."""
    ends = np.rint(np.linspace(0, sum(counts.values()), nodes * each + 1)[1:])
    return _cut(counts, ends, rng.permutation(nodes * each) % nodes)


def _cut(counts: Counts, ends: NDArray[np.float64], owners: Indices) -> Partitioner:
    """Give out the pieces of the rows as they would lie sorted by value, without sorting them.

    A value between two of those counted belongs with the higher.
    """
    known = np.array(sorted(counts))
    sizes = np.array([counts[value] for value in known])
    starts, seen = np.cumsum(sizes) - sizes, np.zeros_like(sizes)

    def partition(values: NDArray[np.float64]) -> Indices:
        strata = np.searchsorted(known[:-1], values)
        order, here = np.argsort(strata, kind="stable"), np.bincount(strata, minlength=len(known))
        within = np.empty(len(values), np.int64)
        within[order] = np.arange(len(values)) - np.repeat(np.cumsum(here) - here, here)
        places = starts[strata] + (seen[strata] + within) % sizes[strata]
        seen[:] += here
        return np.asarray(owners[np.searchsorted(ends, places, "right")])

    return partition


def quantile_counts(sample: NDArray[np.float64], rows: int, strata: int) -> Counts:
    """Stand in for classes in regression: ranges of the target that hold equally many rows."""
    levels = np.linspace(0, 1, strata + 1)[1:]
    edges = np.unique(np.quantile(sample, levels, method="inverted_cdf"))
    sizes = np.bincount(np.searchsorted(edges, sample)) * rows // len(sample)
    return dict(zip(edges.tolist(), sizes.tolist(), strict=True))
