"""The Radon machine (Algorithm 7) as a scikit-learn meta-estimator."""

import numbers
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from p2pdml.errors import InputError
from p2pdml.learners.batch_fit import fit_copy, linear_parameters, make_subsets, not_linear
from p2pdml.learners.rows import Matrix
from p2pdml.learners.subsets import (
    count_subsets,
    greatest_height,
    too_little_data,
    usual_subset_size,
)
from p2pdml.models.radon import iterated_radon_point

# Enough tasks to even out the workers' loads, and few enough that sending them costs little.
_TASKS_PER_WORKER = 4


def _base_has(method: str) -> Callable[["RadonMachine"], bool]:
    return lambda machine: hasattr(machine.estimator, method)


class RadonMachine(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Fits a linear estimator on r^h subsets in parallel, and takes their iterated Radon point.

    r is the number of features plus 3. With several classes or targets, each has its own point.

    Parameters
    ----------
    estimator : a scikit-learn linear classifier or regressor
    height : "max" or int
        "max" is the greatest h that leaves each subset 100 rows, and 6 a parameter. If even h = 1
        does not, it warns and fits `estimator` on all rows.
    n_jobs : int or None
        joblib's; inside `joblib.parallel_config(backend="dask")` the fits run on Dask.
    random_state : int, RandomState or None
        Chooses the subsets.

    Attributes
    ----------
    estimator_ : a copy of `estimator` that holds the result
    coef_, intercept_, classes_ : those of `estimator_`
    height_, n_subsets_ : h and r^h

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> x = np.random.default_rng(0).normal(size=(3000, 2))
    >>> machine = RadonMachine(Ridge()).fit(x, x @ [2, -1])
    >>> machine.n_subsets_, machine.coef_.round(1)
    (25, array([ 2., -1.]))
    """

    def __init__(
        self,
        estimator: Any,
        height: int | str = "max",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.height = height
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        classifies = is_classifier(self.estimator)
        if not classifies and not is_regressor(self.estimator):
            raise not_linear(self.estimator)
        x, y = validate_data(
            self,
            X,
            y,
            accept_sparse="csr",
            multi_output=self.__sklearn_tags__().target_tags.multi_output,
            y_numeric=not classifies,
        )
        codes = y
        if classifies:
            check_classification_targets(y)
            codes = np.unique(y, return_inverse=True)[1]
        parameters = x.shape[1] + 1
        self.height_ = self._choose_height(parameters, len(y))
        if self.height_:
            self.n_subsets_ = count_subsets(parameters, len(y), self.height_)
            self.estimator_ = self._fit_subsets(x, y, codes, by_class=classifies)
        else:
            self.n_subsets_, self.estimator_ = 1, _checked(fit_copy(self.estimator, x, y))
        self.coef_, self.intercept_ = self.estimator_.coef_, self.estimator_.intercept_
        if classifies:
            self.classes_ = self.estimator_.classes_
        return self

    def predict(self, X: Any) -> Any:
        return self._ask("predict", X)

    @available_if(_base_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        return self._ask("decision_function", X)

    @available_if(_base_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self._ask("predict_proba", X)

    @available_if(_base_has("predict_log_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        return self._ask("predict_log_proba", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, R^2 for a regressor."""
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags, base = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = base.estimator_type
        tags.classifier_tags, tags.regressor_tags = base.classifier_tags, base.regressor_tags
        tags.target_tags, tags.input_tags.sparse = base.target_tags, base.input_tags.sparse
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags

    def _ask(self, method: str, x: Any) -> Any:
        check_is_fitted(self)
        checked = validate_data(self, x, accept_sparse="csr", reset=False)
        return getattr(self.estimator_, method)(checked)

    def _choose_height(self, parameters: int, examples: int) -> int:
        if isinstance(self.height, numbers.Integral) and 1 <= int(self.height) <= 20:
            return int(self.height)
        if self.height != "max":
            raise InputError(f'height is {self.height!r}; give "max" or a number from 1 to 20')
        height = greatest_height(parameters, examples)
        if not height:
            reason = too_little_data(parameters, examples, 1, usual_subset_size(parameters))
            warnings.warn(f"fitting one model on all rows: {reason}", stacklevel=3)
        return height

    def _fit_subsets(self, x: Any, y: Any, codes: Any, *, by_class: bool) -> Any:
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        subsets = make_subsets(codes, self.n_subsets_, random, by_class=by_class)
        tasks = min(len(subsets), _TASKS_PER_WORKER * effective_n_jobs(self.n_jobs))
        results = Parallel(n_jobs=self.n_jobs, max_nbytes=None)(
            delayed(_fit_each)(
                self.estimator, [(x[rows], y[rows], weights) for rows, weights in subsets[a:b]]
            )
            for a, b in _spans(len(subsets), tasks)
        )
        models = np.concatenate([parameters for _, parameters in results])
        point = np.array([iterated_radon_point(output) for output in models.swapaxes(0, 1)])
        fitted = results[0][0]
        fitted.coef_ = point[:, :-1].reshape(fitted.coef_.shape)
        fitted.intercept_ = point[:, -1].copy() if np.ndim(fitted.intercept_) else point[0, -1]
        return fitted


def _spans(count: int, parts: int) -> list[tuple[int, int]]:
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _fit_each(estimator: Any, subsets: list[tuple[Any, Any, Any]]) -> tuple[Any, Matrix]:
    """One of the fitted estimators, and the parameters of all."""
    parameters = []
    for subset in subsets:
        fitted = _checked(fit_copy(estimator, *subset))
        parameters.append(linear_parameters(fitted))
    return fitted, np.array(parameters)


def _checked(fitted: Any) -> Any:
    """SVC's `coef_`, for one, is only a view of its support vectors, and cannot be replaced."""
    if not {"coef_", "intercept_"} <= vars(fitted).keys():
        raise not_linear(fitted)
    return fitted
