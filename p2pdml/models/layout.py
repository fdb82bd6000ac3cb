"""How a model's named tensors lie in one flat vector."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Vector = NDArray[np.floating]


class Tensor(Struct, frozen=True):
    """One named part of a model.

    `dtype` is the framework's own, such as "bfloat16". Drift is measured on `trained` tensors;
    the others, such as BatchNorm statistics, are only averaged. `labels` says what the entries
    stand for (classes, feature names) where nodes could differ in that without differing in shape.
    """

    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    trained: bool = True
    labels: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)


# Trained tensors come first, so that drift is measured on one slice.
Layout = tuple[Tensor, ...]


def vector_size(layout: Iterable[Tensor]) -> int:
    return sum(tensor.size for tensor in layout)


def vector_dtype(layout: Sequence[Tensor]) -> type[np.floating]:
    """Half-precision tensors are summed as float32; one float64 tensor makes the vector float64."""
    return np.float64 if any(tensor.dtype == "float64" for tensor in layout) else np.float32
