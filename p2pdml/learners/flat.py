"""The parameters of a built-in learner: named views of one float32 vector."""

import numpy as np

from p2pdml.errors import InputError
from p2pdml.models.layout import Layout, Tensor, Vector, vector_size

MAX_PARAMETERS = 2**30


def check_size(parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"this model would have {parameters:,} parameters, and a built-in learner holds "
            f"{MAX_PARAMETERS:,} at most; use fewer features, classes or hidden units"
        )


class FlatParameters:
    """An `Adapter` whose tensors start at zero and are trained in place."""

    def __init__(self, *tensors: Tensor) -> None:
        self.layout: Layout = tensors
        size = vector_size(tensors)
        check_size(size)
        self.vector = np.zeros(size, np.float32)

    def views(self, vector: Vector | None = None) -> list[Vector]:
        """Each tensor as a view of the parameters, or of another vector laid out alike."""
        ends = np.cumsum([tensor.size for tensor in self.layout])
        parts = np.split(self.vector if vector is None else vector, ends[:-1])
        return [part.reshape(tensor.shape) for part, tensor in zip(parts, self.layout, strict=True)]

    def read(self) -> Vector:
        return self.vector.copy()

    def write(self, vector: Vector) -> None:
        self.vector[:] = vector
