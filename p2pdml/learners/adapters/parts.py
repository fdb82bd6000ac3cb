"""What all adapters share: labels, refusals, and cutting a vector into tensors."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from p2pdml.errors import InputError
from p2pdml.models.layout import Layout, Vector
from p2pdml.wording import first_of

Label = str | int | float | bool

POOLED_SCALING = (
    "each host would scale its rows differently, so their weights would not mean the same; "
    "leave it out, and pass the rows through scale = peer.standardizer(X)"
)


@dataclass(frozen=True)
class Labels:
    """The whole network's classes and features, and this node's own order of columns."""

    classes: list[Label]
    features: list[Label]
    columns: list[Label]


def refusal(model: object, reason: str) -> InputError:
    name = model if isinstance(model, str) and model.isidentifier() else type(model).__name__
    return InputError(f"{name} cannot be averaged: {reason}")


def plain(values: Iterable[Any] | None, what: str) -> list[Label]:
    """
    >>> plain(np.array([2, 1, 2]), "classes")
    [2, 1]
    """
    if values is None:
        return []
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{what} must list names or numbers, such as range(3), not {values!r}")
    items = [value.item() if isinstance(value, np.generic) else value for value in values]
    for item in items:
        if not isinstance(item, Label) or (isinstance(item, float) and math.isnan(item)):
            raise InputError(f"{what} must be text or numbers, not {item!r}")
    return list(dict.fromkeys(items))


def in_order(labels: Iterable[Label]) -> list[Label]:
    """One order on every node, also for a mix of text and numbers."""
    return sorted(set(labels), key=lambda label: (isinstance(label, str), label))


def spelt(labels: Sequence[Label]) -> tuple[str, ...]:
    """As `Tensor.labels`. Equal numbers are spelt alike, and plain positions need no labels.

    >>> spelt([2.0, True, "2"]), spelt([0, 1, 2])
    (('2', '1', "'2'"), ())
    """
    if all(label == position for position, label in enumerate(labels)):
        return ()
    return tuple(repr(x if isinstance(x, str) or x % 1 else int(x)) for x in labels)


def some(names: Iterable[object]) -> str:
    shown = sorted(map(repr, names))
    return first_of(shown[:5], len(shown))


def pieces(layout: Layout, vector: Vector) -> list[Vector]:
    """Each tensor's part of `vector`, as a view in the tensor's shape."""
    parts, start = [], 0
    for tensor in layout:
        part = vector[start : (start := start + math.prod(tensor.shape))]
        parts.append(part if part.shape == tensor.shape else part.reshape(tensor.shape))
    if vector.shape != (start,):
        raise ValueError(f"expected a vector of {start} values, got shape {vector.shape}")
    return parts
