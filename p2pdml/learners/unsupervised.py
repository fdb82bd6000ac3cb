"""Kernel learners that ignore labels: outlier detection and density estimation (Appendix A.1)."""

import math

import numpy as np

from p2pdml.errors import InputError
from p2pdml.learners.base import Features, Targets, Task
from p2pdml.learners.online import Function
from p2pdml.learners.rows import Matrix

# Projection and Fourier features can take an estimate to zero or below, where it has no logarithm.
_LEAST_LIKENESS = 1e-12
# On the high side: a threshold falls quickly, but rises slowly.
_FIRST_THRESHOLD = 0.5


def _add_to_mean(function: Function, x: Features, step: int, *, sign: int, shift: float) -> None:
    pushes = np.full((x.shape[0], 1), sign / (step * x.shape[0]), np.float32)
    function.move(x, pushes, keep=1 - 1 / step, shift=shift)


class OneClassLearner:
    """A ball around the mean example in the kernel's feature space; outliers lie outside it.

    The output is a threshold minus a row's mean likeness to all examples. The threshold moves until
    `outlier_share` of them are flagged. Outliers are the second class; labels only count errors.
    """

    def __init__(self, function: Function, task: Task, outlier_share: float) -> None:
        if task.classes > 2:
            raise InputError(
                f"one-class tells outliers from the rest, but the target has {task.classes} "
                "classes; choose a --target whose second value marks the outliers"
            )
        self.adapter, self._function, self._share = function.adapter, function, outlier_share

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        scores = self.scores(x)
        outside = scores >= 0
        if step == 1:
            shift = _FIRST_THRESHOLD
        else:
            # Steps in proportion to the threshold suit any bandwidth.
            scale = max(abs(float(self._function.intercept[0])), 0.01)
            shift = scale * min(math.sqrt(len(y) / step), 0.5) * (self._share - outside.mean())
        _add_to_mean(self._function, x, step, sign=-1, shift=shift)
        return float(scores[outside].sum()), int(np.count_nonzero(outside != y))

    def predict(self, x: Features) -> Targets:
        return (self.scores(x) >= 0).astype(np.int64)

    def scores(self, x: Features) -> Matrix:
        return self._function.outputs(x)[:, 0]


class DensityLearner:
    """The running mean of one Gaussian an example. Its loss is minus the log density."""

    def __init__(self, function: Function, task: Task, bandwidth: float) -> None:
        self.adapter, self._function = function.adapter, function
        self._log_volume = task.features / 2 * math.log(2 * math.pi * bandwidth**2)

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        loss = -float(self.scores(x).sum())
        _add_to_mean(self._function, x, step, sign=1, shift=0.0)
        return loss, 0

    def predict(self, x: Features) -> Targets:
        """The density at each row."""
        return np.exp(self.scores(x))

    def scores(self, x: Features) -> Matrix:
        """The log density."""
        likeness = np.maximum(self._function.outputs(x)[:, 0], _LEAST_LIKENESS, dtype=float)
        log_density: Matrix = np.log(likeness) - self._log_volume
        return log_density
