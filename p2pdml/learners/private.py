"""Differentially private SGD (4.3.2). All that a node sends, and when, follows from noised steps.

Two data sets are neighbours if one example is replaced by another. That moves one batch's sum of
clipped gradients by twice the clip at most, once an epoch. So an example meets one Gaussian
mechanism an epoch, and we claim nothing for the shuffling, which follows the public seed.
"""

import functools
import math
import os
from dataclasses import replace

import dp_accounting  # type: ignore[import-untyped]
import numpy as np
from scipy.special import ndtri

from p2pdml.errors import Error
from p2pdml.learners.base import Features, Targets, Task
from p2pdml.learners.epochs import count_epochs
from p2pdml.learners.linear import LinearFunction
from p2pdml.learners.online import OnlineLearner
from p2pdml.learners.rows import Matrix, squared_norms
from p2pdml.learners.rules import choose_objective
from p2pdml.options.learner import LearnerOptions

DEFAULT_DELTA = 1e-8


@functools.cache
def noise_multiplier(epsilon: float, delta: float, epochs: int) -> float:
    """The noise on a batch's sum, in clips. k Gaussians compose to one with 1 / sqrt(k) of it."""
    return 2 * math.sqrt(epochs) * float(dp_accounting.get_sigma_gaussian(epsilon, delta))


def secret_normals(count: int) -> Matrix:
    """Straight from the operating system, so that no seed or generator state gives them away."""
    integers = np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(12)
    normals: Matrix = ndtri((integers + 0.5) / 2**52)
    return normals


class PrivateLearner(OnlineLearner):
    def __init__(self, options: LearnerOptions, task: Task, function: LinearFunction) -> None:
        assert options.epsilon is not None
        epochs = count_epochs(task, options.batch_size)
        self._uses_left = epochs * task.examples if task.examples and task.steps else math.inf
        self._clip = options.clip or 1.0
        self._batch_size = options.batch_size
        delta = options.privacy_delta or DEFAULT_DELTA
        self.noise = self._clip * noise_multiplier(options.epsilon, delta, epochs)
        self._size = function.weights.size + function.has_intercept * function.intercept.size
        # SGD's best rate is inverse to the size of its gradients, which here are mostly noise.
        gradient = math.hypot(self._clip, self.noise * math.sqrt(self._size) / self._batch_size)
        objective = choose_objective(options, task)
        objective = replace(objective, rate=options.learning_rate or 1.5 / gradient)
        super().__init__(options, objective, function, intercept=function.has_intercept)

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        """Report no loss and no errors: they would be exact facts about the examples."""
        self._uses_left -= len(y)
        if self._uses_left < 0:
            raise Error("the privacy budget is spent: there were more epochs than it was set for")
        rate = self._objective.rate_at(step)
        with np.errstate(all="ignore"):
            pushes = self._objective.pushes(self._function.outputs(x), y, 1.0, None)[0]
            lengths = np.sqrt(squared_norms(x.astype(float)) + self._has_intercept)
            sizes = lengths * np.linalg.norm(pushes.astype(float), axis=1)
            clipped = pushes * np.minimum(1, self._clip / sizes)[:, None]
        # An example that overflows must not show itself by spoiling the model.
        clipped[~np.isfinite(clipped).all(axis=1)] = 0
        share = rate / self._batch_size
        self._move(x, clipped * share, rate)
        self.adapter.vector[: self._size] += secret_normals(self._size) * (self.noise * share)
        return 0.0, 0
