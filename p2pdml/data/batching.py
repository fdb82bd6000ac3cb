"""Examples are prepared a block at a time, and handed out a batch at a time."""

import copy
from collections.abc import Iterator
from itertools import chain

import numpy as np

from p2pdml.data.schema import Batch, Features, Targets

# Values in a block. A simulator holds one training block for each of its nodes.
TRAINING_BLOCK = 2**15
LARGE_BLOCK = 2**20


def steps_per_block(batch_size: int, width: int) -> int:
    return max(1, min(TRAINING_BLOCK // width, 4096) // batch_size)


def in_batches(x: Features, y: Targets, size: int) -> Iterator[Batch]:
    """Cut a block into batches; the last may be short."""
    whole = len(y) - len(y) % size
    if not isinstance(x, np.ndarray):
        features = _sparse_batches(x, whole, size)
    else:
        # Iterating over a reshaped array makes the views with no Python code in between.
        features = iter(x[:whole].reshape(-1, size, x.shape[1]))
    batches = zip(features, y[:whole].reshape(-1, size), strict=True)
    return batches if whole == len(y) else chain(batches, [(x[whole:], y[whole:])])


def _sparse_batches(x: Features, rows: int, size: int) -> Iterator[Features]:
    """Slicing would validate every batch anew, which takes longer than learning from it."""
    first, ends = x[:size], x.indptr.tolist()
    for at in range(0, rows, size):
        batch, start, stop = copy.copy(first), ends[at], ends[at + size]
        batch.data, batch.indices = x.data[start:stop], x.indices[start:stop]
        batch.indptr = x.indptr[at : at + size + 1] - start
        yield batch
