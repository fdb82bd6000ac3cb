"""Online training of a function that is a sum of multiples of examples, linear or kernel.

A batch takes the mean of the steps that its examples would take alone. So averaging m nodes after
every step equals one node with m times the batch size, at the same rate (Proposition 3.22).
"""

from collections import deque
from typing import Any, Protocol

import numpy as np

from p2pdml.learners.base import Features, Targets
from p2pdml.learners.rows import Matrix
from p2pdml.learners.rules import Objective, decide, shown
from p2pdml.options.learner import LearnerOptions


class Function(Protocol):
    """Maps a row to one number for each output."""

    # The squared norm of a typical row, if the features are standardised.
    usual_norm: float

    @property
    def adapter(self) -> Any: ...

    @property
    def intercept(self) -> Matrix: ...

    def outputs(self, x: Features) -> Matrix: ...

    def squared_norms(self, x: Features) -> Matrix:
        """How much adding a row once raises that row's own output."""

    def move(self, x: Features, pushes: Matrix, *, keep: float, shift: Matrix | float) -> None:
        """Scale the weights by `keep`, add multiples of the rows, and shift the intercept."""


class OnlineLearner:
    """Any rule, number of classes and batch size, on dense or sparse rows.

    In regression the intercept first takes 1 / step of each residual, as a running mean would.
    That finds a far-off target at once, which steps of rate / sqrt(step) do not. It takes less
    from a row that is far out, whose residual comes from the weights.
    """

    rate_scale = 1.0

    def __init__(
        self, options: LearnerOptions, objective: Objective, function: Function, *, intercept: bool
    ) -> None:
        self.adapter = function.adapter
        self._objective, self._function, self._has_intercept = objective, function, intercept
        self._regularisation, self._delay = options.regularisation, options.delay
        self._remote_norm = 4 * (function.usual_norm + 1)
        self._waiting: deque[tuple[Features, Matrix]] = deque()

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        objective = self._objective
        rate = objective.rate_at(step) * self.rate_scale
        scores = self._function.outputs(x)
        norms = reach = None
        if objective.needs_norms:
            norms = self._function.squared_norms(x) + self._has_intercept
            # Late steps cannot see one another, so each may go only its share of the way.
            reach = norms * (1 + self._delay)
        pushes, loss = objective.pushes(scores, y, rate, reach)
        shift = 0.0
        if self._has_intercept and not objective.classes and norms is not None:
            remoteness = np.maximum(1.0, norms / self._remote_norm, dtype=float)
            shifts = (y - scores[:, 0]) / (1 + (step - 1) * remoteness)
            pushes = objective.pushes(scores + shifts[:, None], y, rate, reach)[0]
            shift = shifts.mean()
        pushes /= len(y)
        if self._delay:
            x, pushes = self._exchange_for_due(x, pushes, rate)
        self._move(x, pushes, rate, shift)
        return loss, objective.errors(scores, y)

    def predict(self, x: Features) -> Targets:
        return decide(self._function.outputs(x), self._objective.classes)

    def scores(self, x: Features) -> Matrix:
        return shown(self._function.outputs(x), self._objective.classes)

    def _move(self, x: Features, pushes: Matrix, rate: float, shift: float = 0.0) -> None:
        # Dividing is stable at any rate, where multiplying by 1 - rate * penalty is not.
        keep = 1 / (1 + rate * self._regularisation)
        total_shift = pushes.sum(axis=0) + shift if self._has_intercept else 0.0
        self._function.move(x, pushes, keep=keep, shift=total_shift)

    def _exchange_for_due(
        self, x: Features, pushes: Matrix, rate: float
    ) -> tuple[Features, Matrix]:
        """Delayed SGD: step t applies the gradient of step t - delay, at its own rate."""
        self._waiting.append((x.copy(), pushes / rate))
        if len(self._waiting) <= self._delay:
            return x, pushes * 0
        x, gradient = self._waiting.popleft()
        return x, gradient * rate
