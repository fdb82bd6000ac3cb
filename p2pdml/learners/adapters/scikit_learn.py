"""scikit-learn estimators that learn by `partial_fit`: the SGD family and the MLPs.

The vector holds features in one agreed order, whatever the order of this host's columns.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model._stochastic_gradient import BaseSGD
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from p2pdml.errors import InputError
from p2pdml.learners.adapters.parts import (
    POOLED_SCALING,
    Label,
    Labels,
    in_order,
    pieces,
    refusal,
    some,
    spelt,
)
from p2pdml.models.layout import Layout, Tensor, Vector, vector_dtype

_DEFAULT_BATCH_SIZE = 200
_SUPPORTED = "use SGDClassifier, SGDRegressor, Perceptron, SGDOneClassSVM or an MLP"


def known_labels(model: Any) -> tuple[list[Label], list[Label]]:
    _check_averageable(model)
    return list(getattr(model, "classes_", [])), list(getattr(model, "feature_names_in_", []))


def adapt(model: Any, labels: Labels) -> "EstimatorAdapter":
    own_classes, own_features = known_labels(model)
    classes = _all_classes(model, [*labels.classes, *own_classes]) if is_classifier(model) else []
    features = in_order([*labels.features, *own_features])
    is_fitted = hasattr(model, "coefs_") or hasattr(model, "coef_")
    if not is_fitted:
        if not features:
            raise refusal(
                model,
                "it is unfitted, so its size is unknown; pass join(features=X.columns), "
                "or join(features=range(X.shape[1])) for an array",
            )
        columns = _checked_columns(model, labels.columns or features, features)
        _start(model, classes, columns)
    else:
        columns = own_features or labels.columns
        if columns or any(isinstance(feature, str) for feature in features):
            _checked_columns(model, columns, features)
        if len(features) not in (0, model.n_features_in_):
            raise refusal(
                model,
                f"it was fitted on {model.n_features_in_} columns, but the network has "
                f"{len(features)} features; give every host the same ones",
            )
        if len(classes) > len(own_classes):
            _add_classes(model, classes)
    adapter = EstimatorAdapter(model, classes, features, columns)
    # A host with no data may join again before its first batch.
    if not is_fitted or isinstance(model.partial_fit, _FirstBatch):
        model.partial_fit = _FirstBatch(adapter, model, is_order_known=bool(labels.columns))
    return adapter


class EstimatorAdapter:
    def __init__(
        self, model: Any, classes: list[Label], features: list[Label], columns: list[Label]
    ) -> None:
        self._model = model
        self._is_linear = isinstance(model, BaseSGD)
        self._bias = "offset_" if hasattr(model, "offset_") else "intercept_"
        self.features = features
        self._classes = getattr(model, "classes_", None)
        self.take_columns(columns or features)
        names = ["coef_", self._bias]
        if not self._is_linear:
            layers = range(len(model.coefs_))
            names = [f"{name}[{n}]" for name in ("coefs_", "intercepts_") for n in layers]
        labels = [spelt(features), *[()] * (len(names) - 2), spelt(classes)]
        self.layout: Layout = tuple(
            # Intercepts can be float64 beside float32 weights.
            Tensor(name, array.shape, self._arrays()[0].dtype.name, labels=label)
            for name, array, label in zip(names, self._arrays(), labels, strict=True)
        )
        self._dtype = np.dtype(vector_dtype(self.layout))

    def take_columns(self, columns: list[Label]) -> None:
        """Follow the estimator's present arrays, whose features lie in the order of `columns`."""
        self._weights = self._model.coef_ if self._is_linear else self._model.coefs_
        self.columns = columns
        self._order: Any = None
        if columns != self.features:
            position = {column: index for index, column in enumerate(columns)}
            order = np.array([position[feature] for feature in self.features])
            self._order = (..., order) if self._is_linear else order

    @property
    def moments(self) -> "_MlpMoments | None":
        return None if self._is_linear else _MlpMoments(self, self._model)

    def read(self) -> Vector:
        return self.flatten(self._arrays())

    def write(self, vector: Vector) -> None:
        self.unflatten(vector, self._arrays())

    def flatten(self, arrays: list[Vector]) -> Vector:
        if self._order is not None:
            arrays = [arrays[0][self._order], *arrays[1:]]
        return np.concatenate([array.ravel() for array in arrays], dtype=self._dtype)

    def unflatten(self, vector: Vector, arrays: list[Vector]) -> None:
        parts = zip(arrays, pieces(self.layout, vector), strict=True)
        for index, (array, piece) in enumerate(parts):
            array[self._order if index == 0 and self._order is not None else ...] = piece

    def _arrays(self) -> list[Vector]:
        """`partial_fit` and a warm `fit` keep the weights' memory; any other `fit` starts anew."""
        model = self._model
        if self._is_linear:
            weights = model.coef_
            if weights is self._weights or np.may_share_memory(weights, self._weights):
                self._check_classes()
                return [weights, getattr(model, self._bias)]
        elif model.coefs_ is self._weights:
            return [*model.coefs_, *model.intercepts_]
        raise refusal(
            model,
            "its weights were replaced after join, as by fit, which discards the average; "
            "train with partial_fit",
        )

    def _check_classes(self) -> None:
        classes = getattr(self._model, "classes_", None)
        if classes is not self._classes and not np.array_equal(classes, self._classes):  # type: ignore[arg-type]
            raise refusal(self._model, "fit changed its classes after join; train with partial_fit")


class _MlpMoments:
    """The `Moments` of an MLP, which makes its optimiser at its first `partial_fit`."""

    def __init__(self, adapter: EstimatorAdapter, model: Any) -> None:
        self._adapter, self._model = adapter, model
        self.decay = float(model.beta_2)
        self._first_example_count = model.t_

    @property
    def update_count(self) -> int:
        """Adam counts its steps; for SGD, `t_` counts examples."""
        model = self._model
        batch_size = _DEFAULT_BATCH_SIZE if model.batch_size == "auto" else model.batch_size
        step_count = getattr(getattr(model, "_optimizer", None), "t", None)
        if step_count is None or self._first_example_count:
            return int(-(-(model.t_ - self._first_example_count) // batch_size))
        return int(step_count)

    def read(self) -> Vector | None:
        optimizer = getattr(self._model, "_optimizer", None)
        if optimizer is None or not hasattr(optimizer, "vs"):
            return None
        moment = self._adapter.flatten(optimizer.vs) / (1 - optimizer.beta_2**optimizer.t)
        return np.asarray(moment, np.float32)

    def write(self, moment: Vector) -> None:
        optimizer = self._model._optimizer
        self._adapter.unflatten(moment * (1 - optimizer.beta_2**optimizer.t), optimizer.vs)


class _FirstBatch:
    """Stands in for `partial_fit` once, to adopt the batch's number type and order of columns.

    scikit-learn fixes both at its first call, which for an unfitted estimator was made by `_start`.
    """

    def __init__(self, adapter: EstimatorAdapter, model: Any, *, is_order_known: bool) -> None:
        self._adapter = adapter
        self._clock = model.t_
        self._model = model
        self._is_order_known = is_order_known

    def __call__(self, X: Any, y: Any = None, *arguments: Any, **options: Any) -> Any:
        model = self._model
        if model.t_ == self._clock:
            self._adopt(self._adapter, X, y)
        vars(model).pop("partial_fit", None)
        return type(model).partial_fit(model, X, y, *arguments, **options)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A saved or copied estimator needs nothing from this package."""
        return functools.partial, (type(self._model).partial_fit, self._model)

    def _adopt(self, adapter: EstimatorAdapter, x: Any, y: Any) -> None:
        model = self._model
        if np.ndim(y) == 2 and np.shape(y)[1] > 1:
            raise refusal(model, "it has several outputs; call partial_fit once before join")
        current = adapter.read()
        columns = adapter.columns
        if hasattr(model, "feature_names_in_") and hasattr(x, "columns"):
            columns = _checked_columns(model, list(x.columns), adapter.features)
            model.feature_names_in_ = np.array(columns, dtype=object)
        elif hasattr(model, "feature_names_in_"):
            if not self._is_order_known:
                raise refusal(
                    model,
                    "this host's columns have no names, so their order is unknown; "
                    "pass join(features=[...]) in their order, or train on a DataFrame",
                )
            del model.feature_names_in_
        elif hasattr(x, "columns") and all(isinstance(name, str) for name in x.columns):
            raise refusal(
                model,
                "it joined with numbered features, so the order of its named columns cannot be "
                "checked; pass join(features=X.columns)",
            )
        dtype = check_array(x, accept_sparse=True, dtype=[np.float64, np.float32]).dtype
        for name in vars(model).keys() & {"coef_", "intercept_", "offset_"}:
            setattr(model, name, getattr(model, name).astype(dtype))
        for name in vars(model).keys() & {"coefs_", "intercepts_"}:
            setattr(model, name, [array.astype(dtype) for array in getattr(model, name)])
        adapter.take_columns(columns)
        adapter.write(current)


def _check_averageable(model: Any) -> None:
    if isinstance(model, Pipeline):
        scalers = [name for name, step in model.steps if "Scaler" in type(step).__name__]
        scaling = f". As for {scalers[0]!r}, {POOLED_SCALING}" if scalers else ""
        raise refusal(model, f"its fit discards the average; join its last step alone{scaling}")
    if not isinstance(model, BaseSGD | MLPClassifier | MLPRegressor):
        if "Scaler" in type(model).__name__:
            raise refusal(model, POOLED_SCALING)
        if hasattr(model, "partial_fit"):
            raise refusal(model, f"the mean of two of them is no such model; {_SUPPORTED}")
        raise refusal(model, f"it has only fit, which would discard the average; {_SUPPORTED}")
    if getattr(model, "solver", None) == "lbfgs":
        raise refusal(model, 'solver="lbfgs" has no partial_fit; use "adam" or "sgd"')
    for setting in ("average", "early_stopping"):
        if getattr(model, setting, False):
            raise refusal(model, f"{setting} brings back its own earlier weights; set it to False")
    if hasattr(getattr(model, "coef_", None), "toarray"):
        raise refusal(model, "its weights are sparse; call densify() before join")


def _all_classes(model: Any, known: list[Any]) -> list[Label]:
    classes = in_order(label.item() if isinstance(label, np.generic) else label for label in known)
    if len(classes) < 2:
        raise refusal(model, "it must know all classes, two or more; pass join(classes=[...])")
    if len({isinstance(label, str) for label in classes}) > 1:
        raise InputError(f"the classes mix text and numbers ({some(classes)}); use one kind")
    return classes


def _checked_columns(model: Any, columns: list[Label], features: list[Label]) -> list[Label]:
    if len({isinstance(feature, str) for feature in features}) > 1:
        raise refusal(model, "its features mix names and numbers; name them all, on every host")
    if not columns:
        raise refusal(
            model,
            "its columns have no names here, but have on another host; "
            "pass join(features=[...]) in this host's order",
        )
    if differing := set(columns) ^ set(features):
        raise refusal(
            model,
            f"not every host has the features {some(differing)}; give all the same columns, "
            "and pass them as join(features=...)",
        )
    return columns


def _start(model: Any, classes: list[Label], columns: list[Label]) -> None:
    """Have the estimator make its own arrays, by one step on blank rows, and forget that step."""
    options = {"classes": np.array(classes)} if classes else {}
    targets = classes or [0.0]
    with warnings.catch_warnings(action="ignore"):
        try:
            model.partial_fit(np.zeros((len(targets), len(columns))), targets, **options)
        except ValueError as error:
            raise refusal(model, f"its partial_fit fails: {error}") from error
    if isinstance(model, BaseSGD):
        model.t_ = 1.0
        for name in vars(model).keys() & {"coef_", "intercept_", "offset_"}:
            getattr(model, name)[...] = 0
    else:
        del model._optimizer
        model.t_, model.loss_curve_, model.best_loss_ = 0, [], np.inf
    if isinstance(columns[0], str):
        model.feature_names_in_ = np.array(columns, dtype=object)


def _add_classes(model: Any, classes: list[Label]) -> None:
    """A linear classifier has one row a class, except that two classes share one."""
    if not isinstance(model, BaseSGD):
        missing = set(classes) - set(model.classes_)
        raise refusal(
            model,
            f"it was fitted without the classes {some(missing)}; join it unfitted with "
            "join(classes=...), or give its first partial_fit every host's classes",
        )
    rows = [classes.index(label) for label in model.classes_]
    for name in ("coef_", "intercept_"):
        known = getattr(model, name)
        grown = np.zeros((len(classes), *known.shape[1:]), known.dtype)
        grown[rows] = np.concatenate([-known, known]) if len(rows) == 2 else known
        setattr(model, name, grown)
    model.classes_ = np.array(classes)
