"""scikit-learn's linear estimators, fitted at once on each of several subsets."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from p2pdml.errors import InputError
from p2pdml.learners.base import Features, Targets, Task
from p2pdml.learners.epochs import FirstEpoch, stack_rows
from p2pdml.learners.linear import LinearFunction
from p2pdml.learners.rows import Matrix, with_short_indices
from p2pdml.learners.rules import decide, output_count, shown
from p2pdml.learners.subsets import Rows, deal_rows
from p2pdml.models.space import Model

# Rows, and their weights if these are not all 1.
Subset = tuple[Rows, Matrix | None]


def make_subsets(
    y: Targets, count: int, random: np.random.Generator, *, by_class: bool
) -> list[Subset]:
    """Random subsets that each hold every class, as they must to give models of one shape.

    A class with too few rows lends one to each subset that has none, and they all weigh less.
    """
    subsets = deal_rows(y, count, random, by_class=by_class)
    if not by_class or (sizes := np.bincount(y)).min() >= count:
        return [(rows, None) for rows in subsets]
    for rare in np.flatnonzero(sizes < count):
        members = np.flatnonzero(y == rare)
        subsets = [
            rows if rare in y[rows] else np.append(rows, random.choice(members)) for rows in subsets
        ]
    weights = np.minimum(sizes / count, 1)
    return [(rows, weights[y[rows]]) for rows in subsets]


def fit_copy(estimator: Any, x: Features, y: Targets, weights: Matrix | None = None) -> Any:
    x = with_short_indices(x)
    if weights is not None and has_fit_parameter(estimator, "sample_weight"):
        return clone(estimator).fit(x, y, sample_weight=weights)
    return clone(estimator).fit(x, y)


def linear_parameters(fitted: Any) -> Matrix:
    """One row an output: its weights, then its intercept."""
    if not hasattr(fitted, "coef_") or not hasattr(fitted, "intercept_"):
        raise not_linear(fitted)
    weights = np.atleast_2d(
        fitted.coef_.toarray() if sparse.issparse(fitted.coef_) else fitted.coef_
    )
    return np.column_stack([weights, np.broadcast_to(fitted.intercept_, len(weights))])


def not_linear(estimator: Any) -> InputError:
    return InputError(
        f"{type(estimator).__name__} is no linear model with its own coef_ and intercept_, so its "
        "fits cannot be combined; use one such as LogisticRegression, LinearSVC or Ridge, and do "
        "any scaling or other transformation before it"
    )


class BatchLearner:
    """Keeps the examples, and fits at the end. Until then it has no predictions to report."""

    def __init__(self, estimator: Any, task: Task, sub_models: int) -> None:
        _check_linear(estimator, task.classes)
        self._estimator, self._task, self._count = estimator, task, sub_models
        self._function = LinearFunction(task.features, output_count(task.classes), intercept=True)
        self.adapter = self._function.adapter
        self._kept = FirstEpoch(task)

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        self._kept.add(x, y)
        return 0.0, 0

    def predict(self, x: Features) -> Targets:
        return decide(self._function.outputs(x), self._task.classes)

    def scores(self, x: Features) -> Matrix:
        return shown(self._function.outputs(x), self._task.classes)

    def conclude(self) -> list[Model]:
        if not self._kept.count:
            return []
        task = self._task
        x, y = self._kept.examples()
        count = min(self._count, len(y))
        if task.classes and len(unseen := np.setdiff1d(np.arange(task.classes), y)):
            # One blank row gives a class that this node never saw a low score everywhere.
            blank = np.zeros((len(unseen), task.features), np.float32)
            x, y = (
                stack_rows([x, sparse.csr_array(blank) if sparse.issparse(x) else blank]),
                np.append(y, unseen),
            )
        random = np.random.default_rng([task.seed, abs(task.rank)])
        fits = (
            fit_copy(self._estimator, x[rows].astype(float), y[rows], weights)
            for rows, weights in make_subsets(y, count, random, by_class=task.classes > 0)
        )
        models = [linear_parameters(fit).T.ravel().astype(np.float32) for fit in fits]
        self.adapter.write(np.mean(models, axis=0))
        return models if self._count > 1 else []


def _check_linear(estimator: Any, classes: int) -> None:
    """A fit on made-up rows shows it now, and not after the last example."""
    random = np.random.default_rng(0)
    x = random.normal(size=(20 * max(classes, 2), 3))
    y = np.arange(len(x)) % classes if classes else np.exp(x[:, 0])
    with warnings.catch_warnings(action="ignore"):
        fitted = fit_copy(estimator, x, y)
    parameters = linear_parameters(fitted)
    expected = np.ravel(x @ parameters[:, :-1].T + parameters[:, -1])
    given = np.ravel(fitted.decision_function(x) if is_classifier(fitted) else fitted.predict(x))
    if given.shape != expected.shape or not np.allclose(given, expected):
        raise not_linear(estimator)
