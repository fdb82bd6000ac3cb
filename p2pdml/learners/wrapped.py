"""scikit-learn and river models as learners.

Their own losses are hidden, so they report errors, or half the squared error, as their loss.
"""

import itertools
from typing import Any

import numpy as np

from p2pdml.errors import InputError
from p2pdml.learners.adapters.adapt import adapt
from p2pdml.learners.base import Features, HasMoments, Learner, Targets, Task
from p2pdml.learners.rows import Matrix, with_short_indices


def _judge(predicted: Targets, y: Targets, classes: int) -> tuple[float, int]:
    if not classes:
        return float(np.square(predicted - y).sum()) / 2, 0
    errors = int(np.count_nonzero(predicted != y))
    return float(errors), errors


def _check_kind(model: Any, task: Task, *, classifies: bool) -> None:
    if classifies != (task.classes > 0):
        holds, needed = ("classes", "classifier") if task.classes else ("numbers", "regressor")
        raise InputError(
            f"the target holds {holds}, and {type(model).__name__} is no {needed}; "
            f"return a {needed}, or choose another --target"
        )


def _from_probabilities(probabilities: Matrix) -> Matrix:
    return (
        probabilities[:, 1] - probabilities[:, 0] if probabilities.shape[1] == 2 else probabilities
    )


def wrap_estimator(model: Any, task: Task, *, at_end: bool, sub_models: int) -> Learner:
    from sklearn.base import is_classifier

    _check_kind(model, task, classifies=is_classifier(model))
    if getattr(model, "random_state", 0) is None:
        model.random_state = task.seed
    if hasattr(model, "partial_fit"):
        return EstimatorLearner(model, task)
    if not at_end:
        raise InputError(
            f"{type(model).__name__} learns from all its data at once, so it cannot go on from an "
            "average; add --protocol at-end, or use an estimator with partial_fit"
        )
    from p2pdml.learners.batch_fit import BatchLearner

    return BatchLearner(model, task, sub_models)


class EstimatorLearner:
    def __init__(self, model: Any, task: Task) -> None:
        self.adapter = adapt(model, classes=range(task.classes), features=range(task.features))
        self.moments = self.adapter.moments if isinstance(self.adapter, HasMoments) else None
        self._model, self._classes = model, task.classes

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        result = _judge(self.predict(x), y, self._classes)
        self._model.partial_fit(with_short_indices(x).astype(float), y)
        return result

    def predict(self, x: Features) -> Targets:
        return np.asarray(self._model.predict(x))

    def scores(self, x: Features) -> Matrix:
        if hasattr(self._model, "decision_function"):
            return np.asarray(self._model.decision_function(x))
        return (
            _from_probabilities(self._model.predict_proba(x)) if self._classes else self.predict(x)
        )


class RiverLearner:
    """Features are named by their column's number."""

    def __init__(self, model: Any, task: Task) -> None:
        _check_kind(model, task, classifies=hasattr(_last_step(model), "predict_proba_one"))
        if task.classes > 2 and not model._multiclass:
            raise InputError(
                f"{type(_last_step(model)).__name__} tells two classes apart, but the target has "
                f"{task.classes}; use SoftmaxRegression or OneVsRestClassifier"
            )
        self.adapter = adapt(model, classes=range(task.classes), features=range(task.features))
        self._model, self._classes = model, task.classes

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        rows = _as_dicts(x)
        result = _judge(self._predict(rows), y, self._classes)
        for row, target in zip(rows, y.tolist(), strict=True):
            self._model.learn_one(row, target)
        return result

    def predict(self, x: Features) -> Targets:
        return self._predict(_as_dicts(x))

    def scores(self, x: Features) -> Matrix:
        if not self._classes:
            return self.predict(x)
        answers = map(self._model.predict_proba_one, _as_dicts(x))
        table = [[answer.get(label, 0.0) for label in range(self._classes)] for answer in answers]
        return _from_probabilities(np.reshape(table, (-1, self._classes)))

    def _predict(self, rows: list[dict[int, float]]) -> Targets:
        answers = [self._model.predict_one(row) or 0 for row in rows]
        return np.array(answers, np.int64 if self._classes else float)


def _last_step(model: Any) -> Any:
    return list(model.steps.values())[-1] if hasattr(model, "steps") else model


def _as_dicts(x: Features) -> list[dict[int, float]]:
    if isinstance(x, np.ndarray):
        return [dict(enumerate(row)) for row in x.tolist()]
    columns, values = x.indices.tolist(), x.data.tolist()
    spans = itertools.pairwise(x.indptr.tolist())
    return [dict(zip(columns[a:b], values[a:b], strict=True)) for a, b in spans]
