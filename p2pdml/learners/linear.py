"""Linear models. They start at zero."""

from math import sqrt

import numpy as np
from numpy import add, multiply, ndarray

from p2pdml.learners.base import Features, Learner, Targets, Task
from p2pdml.learners.flat import FlatParameters
from p2pdml.learners.online import OnlineLearner
from p2pdml.learners.rows import Matrix, add_rows, squared_norms
from p2pdml.learners.rules import Objective, choose_objective, decide, output_count, shown
from p2pdml.models.layout import Tensor
from p2pdml.options.learner import LearnerOptions


class LinearFunction:
    """x @ weights + intercept. With `averaged`, a second copy follows it in the same vector."""

    def __init__(
        self, features: int, outputs: int, *, intercept: bool, averaged: bool = False
    ) -> None:
        tensors = [Tensor("weights", (features, outputs))]
        if intercept:
            tensors.append(Tensor("intercept", (outputs,)))
        if averaged:
            tensors += [Tensor(f"averaged {t.name}", t.shape, trained=False) for t in tensors]
        self.adapter = FlatParameters(*tensors)
        self.has_intercept = intercept
        self.usual_norm = float(features)
        views = self.adapter.views()
        self.weights = views[0]
        self.intercept = views[1] if intercept else np.zeros(outputs, np.float32)

    def outputs(self, x: Features) -> Matrix:
        outputs: Matrix = x @ self.weights + self.intercept
        return outputs

    def squared_norms(self, x: Features) -> Matrix:
        return squared_norms(x)

    def move(self, x: Features, pushes: Matrix, *, keep: float, shift: Matrix | float) -> None:
        if keep != 1:
            self.weights *= keep
        add_rows(self.weights, x, pushes)
        self.intercept += shift


class RowLearner(OnlineLearner):
    """The same steps for one output and one row, in as few numpy calls as can be."""

    def __init__(
        self, options: LearnerOptions, objective: Objective, function: LinearFunction
    ) -> None:
        super().__init__(options, objective, function, intercept=function.has_intercept)
        self._weights = function.weights.reshape(-1)
        self._intercept = function.intercept.data
        # numpy multiplies by an array of no dimensions faster than by a Python float.
        self._push = np.zeros((), np.float32)
        self._change = np.empty_like(self._weights)
        self._needs_norm = objective.needs_norms

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        if len(y) != 1:
            return super().learn(x, y, step)
        objective, weights, intercept = self._objective, self._weights, self._intercept
        dense = isinstance(x, ndarray)
        row = x[0] if dense else x.data
        bias = intercept[0]
        score = float(row.dot(weights if dense else weights.take(x.indices))) + bias
        norm = float(row.dot(row)) + self._has_intercept if self._needs_norm else 0.0
        rate = objective.rate * self.rate_scale / sqrt(step) if objective.decays else objective.rate

        shift = 0.0
        if not objective.classes:
            residual = y.item() - score
            loss, push = objective.rule(abs(residual), rate, norm)
            if self._has_intercept:
                remoteness = norm / self._remote_norm if norm > self._remote_norm else 1.0
                shift = residual / (1 + (step - 1) * remoteness)
                push = objective.rule(abs(residual - shift), rate, norm)[1]
            wrong, push = False, -push if residual < 0 else push
        elif y.item():
            loss, push = objective.rule(score, rate, norm)
            wrong = not score >= 0
        else:
            loss, push = objective.rule(-score, rate, norm)
            wrong, push = score >= 0, -push

        if self._regularisation:
            weights /= 1 + rate * self._regularisation
        # Smaller pushes round to nothing, by way of subnormal numbers, which are slow.
        if not -1e-30 < push < 1e-30:
            self._push[()] = push
            if dense:
                add(weights, multiply(row, self._push, self._change), weights)
            else:
                np.add.at(weights, x.indices, row * self._push)
        if self._has_intercept:
            intercept[0] = bias + (push + shift)  # type: ignore[call-overload]
        return loss, 1 if wrong else 0


class AveragedLearner:
    """Predicts with the mean of the weights after each step, as the averaged perceptron does."""

    def __init__(
        self, learner: Learner, objective: Objective, function: LinearFunction, *, silent: bool
    ) -> None:
        self.adapter = function.adapter
        self._learner, self._objective, self._silent = learner, objective, silent
        self._current, self._mean = self.adapter.vector.reshape(2, -1)
        views = self.adapter.views()
        self._weights, *intercept = views[len(views) // 2 :]
        self._intercept = intercept[0] if intercept else 0.0

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        result = (0.0, 0) if self._silent else self._objective.judge(self._outputs(x), y)
        self._learner.learn(x, y, step)
        self._mean += (self._current - self._mean) / step
        return result

    def predict(self, x: Features) -> Targets:
        return decide(self._outputs(x), self._objective.classes)

    def scores(self, x: Features) -> Matrix:
        return shown(self._outputs(x), self._objective.classes)

    def _outputs(self, x: Features) -> Matrix:
        outputs: Matrix = x @ self._weights + self._intercept
        return outputs


def online_learner(
    options: LearnerOptions, objective: Objective, function: LinearFunction
) -> Learner:
    if objective.classes <= 2 and not options.delay:
        return RowLearner(options, objective, function)
    return OnlineLearner(options, objective, function, intercept=function.has_intercept)


def make_linear(options: LearnerOptions, task: Task) -> Learner:
    function = LinearFunction(
        task.features,
        output_count(task.classes),
        intercept=not options.no_intercept,
        averaged=options.averaged,
    )
    objective = choose_objective(options, task)
    private = options.epsilon is not None
    learner: Learner
    if private:
        from p2pdml.learners.private import PrivateLearner

        learner = PrivateLearner(options, task, function)
    else:
        learner = online_learner(options, objective, function)
    if options.averaged:
        return AveragedLearner(learner, objective, function, silent=private)
    return learner
