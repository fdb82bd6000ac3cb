"""The two seams for models: an `Adapter` can be averaged, and a `Learner` can also be trained."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from p2pdml.models.layout import Layout, Vector
from p2pdml.models.space import Model, Space

# One row an example: a float32 array, or a scipy.sparse.csr_array for sparse files.
Features = Any
# Class numbers (int64), or values to regress on (float64).
Targets = NDArray[Any]


@runtime_checkable
class Adapter(Protocol):
    """Shows a model's parameters as one flat vector. Implement this to `join` any model."""

    @property
    def layout(self) -> Layout: ...

    def read(self) -> Vector:
        """A new vector of the current parameters, of `vector_dtype(layout)`."""

    def write(self, vector: Vector) -> None:
        """Copy `vector` into the model, in place, keeping no reference to it."""


@runtime_checkable
class HasFrozen(Protocol):
    """An adapter with tensors that never change. Those that differ between nodes are sent once."""

    def frozen_layout(self) -> Layout: ...

    def read_frozen(self, name: str) -> bytes: ...

    def write_frozen(self, name: str, content: bytes) -> None: ...


@runtime_checkable
class HasSpace(Protocol):
    """An adapter whose models are not flat vectors: `read` and `write` deal in this space's."""

    @property
    def space(self) -> Space: ...


class Moments(Protocol):
    """A neural network's optimiser, and its second moment: a float32 for each trained parameter."""

    @property
    def update_count(self) -> int:
        """The steps that a gradient optimiser, adaptive or not, has been seen to take."""

    @property
    def decay(self) -> float:
        """The second moment's decay per step, such as Adam's beta2; 1 if it has none."""

    def read(self) -> Vector | None:
        """A new vector, without any start-up bias; None if the optimiser keeps none."""

    def write(self, moment: Vector) -> None: ...


@runtime_checkable
class HasMoments(Protocol):
    """A learner or adapter that can find its optimiser's second moment."""

    @property
    def moments(self) -> Moments | None: ...


@dataclass(frozen=True)
class Task:
    """What a learner is built for. `classes` is 0 for regression."""

    features: int
    classes: int
    seed: int = 0
    rank: int = 0
    # This node's training rows, and the steps it will take; None on an endless stream.
    examples: int | None = None
    steps: int | None = None


class Learner(Protocol):
    """An incremental learning algorithm. Equal seeds give equal starting models on every rank."""

    @property
    def adapter(self) -> Adapter: ...

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        """Predict the batch, then learn from it; return those predictions' loss and errors.

        `step` counts the network's steps from 1, so it repeats on a site with more steps than
        the mean, and skips on one with fewer. The loss is summed over the batch. Regression has no
        errors.
        """

    def predict(self, x: Features) -> Targets: ...

    def scores(self, x: Features) -> NDArray[np.floating]:
        """Higher is likelier: one number a row for two classes, otherwise one a class."""


@runtime_checkable
class HasRateScale(Protocol):
    """A learner or optimiser that can lengthen its steps, to make up for their being averaged."""

    rate_scale: float


@runtime_checkable
class Concludes(Protocol):
    """A learner with work to do after its last example, such as a batch fit."""

    def conclude(self) -> list[Model]:
        """Leave the final local model in the adapter. Return sub-models, if it fitted several."""
