"""Picks the adapter for a user's model. A framework is imported only if the model comes from it."""

import importlib
from collections.abc import Iterable, Mapping
from typing import Any

from p2pdml.learners.adapters.parts import Label, Labels, plain, refusal
from p2pdml.learners.base import Adapter

# Each module offers `known_labels(model)` and `adapt(model, labels)`.
_MODULES = {"torch": "pytorch", "river": "river_models", "sklearn": "scikit_learn"}


def known_labels(model: object) -> tuple[list[Label], list[Label]]:
    """The classes and feature names that `model` has met. Refuses one that cannot be averaged."""
    if isinstance(model, Adapter):
        return [], []
    classes, features = _module(model).known_labels(model)
    return plain(classes, "classes"), plain(features, "features")


def adapt(
    model: object,
    *,
    classes: Iterable[Label] | None = None,
    features: Iterable[Label] | None = None,
    columns: Iterable[Label] | None = None,
) -> Adapter:
    """An adapter for `model`, which is made ready for all nodes' `classes` and `features`.

    `columns` is what this node's user gave as `join(features=...)`, in their own order. An
    unfitted scikit-learn estimator then takes its columns in that order, even from a plain array.
    """
    if isinstance(model, Adapter):
        return model
    labels = Labels(
        plain(classes, "classes"), plain(features, "features"), plain(columns, "features")
    )
    adapter: Adapter = _module(model).adapt(model, labels)
    return adapter


def _module(model: object) -> Any:
    packages = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    name = next((_MODULES[package] for package in packages if package in _MODULES), None)
    if isinstance(model, type):
        raise refusal(model.__name__, f"it is a class; pass an instance, {model.__name__}(...)")
    if name is None and not isinstance(model, Mapping):
        raise refusal(
            model,
            "join takes a PyTorch module, a scikit-learn estimator with partial_fit, a river "
            'linear model, arrays in a dict such as {"w": w}, or a p2pdml.Adapter',
        )
    return importlib.import_module(f"{__package__}.{name or 'arrays'}")
