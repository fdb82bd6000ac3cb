"""river's linear models, alone or after steps that treat a row alike on every host.

river keeps weights in dicts that grow as features arrive. The adapter gives every agreed feature
its entry at once, so the order of arrival does not matter, and a dict that grows is a late feature.
"""

import contextlib
import copy
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from river import compose, linear_model, multiclass, optim, preprocessing

from p2pdml.errors import InputError
from p2pdml.learners.adapters.parts import (
    POOLED_SCALING,
    Label,
    Labels,
    in_order,
    pieces,
    plain,
    refusal,
    some,
    spelt,
)
from p2pdml.models.layout import Layout, Tensor, Vector

# Every weight is read from a dict at every step.
MAX_FEATURES = 2**18

_ONE_ROW = (linear_model.PAClassifier, linear_model.PARegressor, linear_model.ALMAClassifier)


def known_labels(model: Any) -> tuple[list[Label], list[Label]]:
    steps, learner = _take_apart(model)
    # After a transformer the weights bear other names than the features that users give.
    return list(_by_class(learner) or ()), [] if steps else _weight_names(learner)


def adapt(model: Any, labels: Labels) -> "RiverAdapter":
    steps, learner = _take_apart(model)
    names = [*labels.features, *_outputs(steps, labels.features), *_weight_names(learner)]
    features = in_order(plain(names, "features"))
    if not features:
        raise refusal(learner, "it has met no feature yet; pass join(features=[...]), naming all")
    if len(features) > MAX_FEATURES:
        raise refusal(
            learner,
            f"it has {len(features):,} features, and the limit is {MAX_FEATURES:,}; "
            "hash them into fewer, as with FeatureHasher(n_features=2**12, seed=0)",
        )
    classes: list[Label] = []
    if (by_class := _by_class(learner)) is not None:
        classes = in_order([*labels.classes, *plain(by_class, "classes")])
        if len(classes) < 2:
            raise refusal(learner, "it must know all classes; pass join(classes=[...])")
        # Ties between classes go by this order, so it must be the same on every host.
        is_softmax = isinstance(learner, linear_model.SoftmaxRegression)
        for label in classes:
            if is_softmax or label in by_class:
                known = by_class[label]
                del by_class[label]
            else:
                known = learner.classifier.clone()
            by_class[label] = known
    seeds = [f"FeatureHasher(seed={s.seed})" for s in _leaves(steps) if _is_hasher(s)]
    return RiverAdapter(learner, classes, features, tuple(seeds))


class RiverAdapter:
    def __init__(
        self, learner: Any, classes: list[Label], features: list[Label], hashing: tuple[str, ...]
    ) -> None:
        self._learner = learner
        self._classes = classes
        self._features = features
        self._by_class = _by_class(learner)
        self._rows = _rows(learner)
        self._biased = [row for row in self._rows if hasattr(row, "intercept")]
        for row in self._rows:
            weights, start = _weights(row), getattr(row, "initializer", float)
            for feature in features:
                if feature not in weights:
                    weights[feature] = float(start())
        self._pick = operator.itemgetter(*features)
        rows, labels = len(self._rows), spelt(classes) + hashing + spelt(features)
        self.layout: Layout = (Tensor("weights", (rows, len(features)), "float64", labels=labels),)
        if self._biased:
            self.layout += (Tensor("intercept", (rows,), "float64"),)

    def read(self) -> Vector:
        values: list[float] = []
        for weights in self._current():
            picked = self._pick(weights)
            values += picked if len(self._features) > 1 else [picked]
        values += [row.intercept for row in self._biased]
        return np.fromiter(values, np.float64, len(values))

    def write(self, vector: Vector) -> None:
        matrix, *intercepts = pieces(self.layout, vector)
        for weights, values in zip(self._current(), matrix, strict=True):
            weights.update(dict(zip(self._features, values.tolist(), strict=True)))
        for index, row in enumerate(self._biased):
            row.intercept = float(intercepts[0][index])

    def _current(self) -> list[Any]:
        if self._by_class is not None and len(self._by_class) != len(self._classes):
            raise _late("class", "classes", set(self._by_class) ^ set(self._classes))
        tables = [_weights(row) for row in self._rows]
        for weights in tables:
            if len(weights) != len(self._features):
                raise _late("feature", "features", set(weights) ^ set(self._features))
        return tables


def _late(what: str, option: str, names: set[Any]) -> InputError:
    return InputError(
        f"the {what} {some(names)} turned up after join, so other hosts have no weight for it; "
        f"name all of them in join({option}=[...])"
    )


def _by_class(learner: Any) -> Any:
    """The table of a learner that has one row of weights a class."""
    if isinstance(learner, linear_model.SoftmaxRegression):
        return learner.weights
    return learner.classifiers if isinstance(learner, multiclass.OneVsRestClassifier) else None


def _rows(learner: Any) -> list[Any]:
    by_class = _by_class(learner)
    return [learner] if by_class is None else list(by_class.values())


def _weights(row: Any) -> Any:
    if isinstance(row, dict):
        return row
    # The public `weights` of a generalised linear model is a copy.
    if hasattr(row, "_weights"):
        return row._weights
    return row.w if isinstance(row, linear_model.ALMAClassifier) else row.weights


def _weight_names(learner: Any) -> list[Label]:
    return list(dict.fromkeys(name for row in _rows(learner) for name in _weights(row)))


def _take_apart(model: Any) -> tuple[list[Any], Any]:
    """The transformers, and the learner after them. Refuses what cannot be averaged."""
    steps: list[Any] = []
    while True:
        if isinstance(model, compose.Pipeline):
            *before, model = model.steps.values()
            steps += before
        elif type(model) in (preprocessing.PredClipper, compose.TargetTransformRegressor):
            model = model.regressor
        else:
            break
    for step in _leaves(steps):
        _check_step(step)
    _check_learner(model.classifier if isinstance(model, multiclass.OneVsRestClassifier) else model)
    return steps, model


def _leaves(steps: list[Any]) -> Iterator[Any]:
    for step in steps:
        if isinstance(step, compose.Pipeline):
            yield from _leaves(list(step.steps.values()))
        elif isinstance(step, compose.TransformerUnion):
            yield from _leaves(list(step.transformers.values()))
        else:
            yield step


def _is_hasher(step: Any) -> bool:
    return isinstance(step, preprocessing.FeatureHasher)


def _check_step(step: Any) -> None:
    learns = not getattr(getattr(step, "learn_one", None), "__module__", "river.base").startswith(
        "river.base"
    )
    if "Scaler" in type(step).__name__:
        raise refusal(step, POOLED_SCALING)
    if _is_hasher(step):
        if step.seed is None:
            raise refusal(step, "each host would hash differently; give it a seed")
    elif isinstance(step, preprocessing.OneHotEncoder):
        if step.drop_first:
            raise refusal(step, "each host would drop another category; set drop_first=False")
    elif learns or hasattr(step, "seed"):
        raise refusal(
            step,
            "what it makes of a row depends on the rows that this host has seen; "
            "use a fixed function instead, in a compose.FuncTransformer",
        )


def _check_learner(learner: Any) -> None:
    if "Scaler" in type(learner).__name__:
        raise refusal(learner, POOLED_SCALING)
    is_general = hasattr(learner, "_weights") and hasattr(learner, "intercept_lr")
    if not (is_general or isinstance(learner, (*_ONE_ROW, linear_model.SoftmaxRegression))):
        raise refusal(
            learner,
            "it is no plain set of weights; use LinearRegression, LogisticRegression, "
            "SoftmaxRegression, Perceptron, PAClassifier, PARegressor or ALMAClassifier",
        )
    if isinstance(
        optimizer := getattr(learner, "optimizer", None), optim.FTRLProximal | optim.Averager
    ):
        raise refusal(
            learner,
            f"{type(optimizer).__name__} rebuilds the weights from its own history, which discards "
            "the average; use another optimizer, such as SGD, AdaGrad or Adam",
        )


def _outputs(steps: list[Any], features: list[Label]) -> list[Any]:
    """The names that `steps` make of `features`, as far as one row of ones shows them."""
    row: dict[Any, float] = dict.fromkeys(features, 1.0)
    for step in steps:
        if _is_hasher(step):
            row = dict.fromkeys(range(min(step.n_features, MAX_FEATURES + 1)), 1.0)
            continue
        # A step may need text, or other values. Names missed here are refused when they turn up.
        with contextlib.suppress(Exception):
            row = copy.deepcopy(step).transform_one(dict(row))
    return list(row)
