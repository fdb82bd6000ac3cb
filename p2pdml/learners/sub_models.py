"""Several models from one node, for a Radon machine with fewer nodes than subsets."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from p2pdml.learners.base import Features, Learner, Targets, Task
from p2pdml.learners.epochs import FirstEpoch, count_epochs
from p2pdml.learners.subsets import deal_rows
from p2pdml.models.space import Model
from p2pdml.options.learner import LearnerOptions


class SubModelLearner:
    """Trains `learner` as examples come, for the losses; at the end, a new one on each subset."""

    def __init__(
        self,
        learner: Learner,
        make: Callable[[Task], Learner],
        options: LearnerOptions,
        task: Task,
        count: int,
    ) -> None:
        self.adapter, self.predict, self.scores = learner.adapter, learner.predict, learner.scores
        self._learner, self._make, self._task, self._count = learner, make, task, count
        self._batch_size = options.batch_size
        self._private = options.epsilon is not None
        self._kept = FirstEpoch(task)
        self._random = np.random.default_rng([task.seed, abs(task.rank)])

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        self._kept.add(x, y)
        # The whole privacy budget goes to the sub-models.
        return (0.0, 0) if self._private else self._learner.learn(x, y, step)

    def conclude(self) -> list[Model]:
        if not self._kept.count:
            return []
        x, y = self._kept.examples()
        # Dealt by class, one changed label could move every example to another subset.
        by_class = self._task.classes > 0 and not self._private
        subsets = deal_rows(y, min(self._count, len(y)), self._random, by_class=by_class)
        models = [self._fit(x[rows], y[rows]) for rows in subsets]
        self.adapter.write(np.mean(models, axis=0))
        return models

    def _fit(self, x: Features, y: Targets) -> Model:
        size = self._batch_size
        epochs, per_epoch = count_epochs(self._task, size), math.ceil(len(y) / size)
        learner = self._make(replace(self._task, examples=len(y), steps=epochs * per_epoch))
        for epoch in range(epochs):
            order = self._random.permutation(len(y))
            for index in range(per_epoch):
                rows = order[index * size : (index + 1) * size]
                learner.learn(x[rows], y[rows], epoch * per_epoch + index + 1)
        return learner.adapter.read()
