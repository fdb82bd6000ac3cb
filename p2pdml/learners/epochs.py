"""A node's examples arrive once an epoch, in batches of which the last may be short."""

import math

import numpy as np

from p2pdml.learners.base import Features, Targets, Task


def count_epochs(task: Task, batch_size: int) -> int:
    """The most times that one example is used."""
    if not task.examples or not task.steps:
        return 1
    return math.ceil(task.steps / math.ceil(task.examples / batch_size))


def stack_rows(batches: list[Features]) -> Features:
    if isinstance(batches[0], np.ndarray):
        return np.concatenate(batches)
    from scipy import sparse

    return sparse.vstack(batches, format="csr")


class FirstEpoch:
    """Keeps one copy of each example, for a fit at the end."""

    def __init__(self, task: Task) -> None:
        self.count = 0
        self._wanted = task.examples or math.inf
        self._rows: list[Features] = []
        self._targets: list[Targets] = []

    def add(self, x: Features, y: Targets) -> None:
        if self.count < self._wanted:
            self.count += len(y)
            self._rows.append(x.copy())
            self._targets.append(y.copy())

    def examples(self) -> tuple[Features, Targets]:
        self._rows, self._targets = [stack_rows(self._rows)], [np.concatenate(self._targets)]
        return self._rows[0], self._targets[0]
