"""A multilayer perceptron with ReLU units, in numpy. It steps at a constant rate."""

import itertools
import math

import numpy as np

from p2pdml.learners.base import Features, Targets, Task
from p2pdml.learners.flat import FlatParameters
from p2pdml.learners.rows import Matrix, add_rows, squared_norms
from p2pdml.learners.rules import softmax_pushes
from p2pdml.models.layout import Tensor, Vector, vector_size
from p2pdml.options.learner import LearnerOptions


class Sgd:
    """The `Moments` of plain gradient steps, which have none."""

    update_count, decay = 0, 1.0

    def read(self) -> Vector | None:
        return None

    def write(self, moment: Vector) -> None:
        raise TypeError("SGD has no second moment")


class Adam:
    """Kingma and Ba's method with its usual constants. It implements `Moments`."""

    update_count, decay = 0, 0.999

    def __init__(self, size: int) -> None:
        self._mean, self._square = np.zeros((2, size), np.float32)
        self._steps = 0

    def read(self) -> Vector | None:
        return self._square * self._get_square_scale() if self._steps else None

    def write(self, moment: Vector) -> None:
        np.divide(moment, self._get_square_scale(), out=self._square)

    def _get_square_scale(self) -> float:
        return 0.001 / (1 - 0.999**self._steps)

    def turn_into_step(self, direction: Vector, rate: float) -> None:
        self._steps += 1
        self._mean *= 0.9
        self._mean += direction
        self._square *= 0.999
        self._square += np.square(direction, out=direction)
        if self._steps % 128 == 0:
            # Moments of idle weights would decay into subnormal numbers, which are slow.
            self._mean[np.abs(self._mean) < 1e-25] = 0
            self._square[self._square < 1e-30] = 0
        mean_scale = 0.1 / (1 - 0.9**self._steps)
        root_scale = math.sqrt(self._get_square_scale())
        np.sqrt(self._square, out=direction)
        direction += 1e-8 / root_scale
        np.divide(self._mean, direction, out=direction)
        direction *= rate * mean_scale / root_scale


class MlpLearner:
    """Softmax over the classes, or squared loss on a target that it standardises as it goes."""

    def __init__(self, options: LearnerOptions, task: Task) -> None:
        self._classes, self._regularisation = task.classes, options.regularisation
        widths = [task.features, *options.hidden_widths(), task.classes or 1]
        tensors = []
        for layer, shape in enumerate(itertools.pairwise(widths)):
            tensors += [Tensor(f"weights {layer}", shape), Tensor(f"biases {layer}", shape[1:])]
        trained = vector_size(tensors)
        if not task.classes:
            tensors.append(Tensor("target centre and spread", (2,), trained=False))
        self.adapter = FlatParameters(*tensors)
        self._trained, self._target = np.split(self.adapter.vector, [trained])
        self._layers = _layers(self.adapter.views())
        random = np.random.default_rng(task.seed)
        for weights, _ in self._layers:
            bound = math.sqrt(6 / sum(weights.shape))
            weights[:] = random.uniform(-bound, bound, weights.shape)

        self._adam = Adam(trained) if options.optimizer == "adam" else None
        self.moments = self._adam or Sgd()
        self.rate_scale = 1.0
        self._rate = options.learning_rate or self._usual_rate(options.batch_size)
        if self._adam:
            gradient = np.zeros_like(self.adapter.vector)
            self._direction = gradient[:trained]
            self._direction_layers = _layers(self.adapter.views(gradient))

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        self.moments.update_count += 1
        *inputs, outputs = self._forward(x)
        if self._classes:
            errors = int(np.count_nonzero(outputs.argmax(axis=1) != y))
            pushes, loss = softmax_pushes(outputs, y)
        else:
            errors, loss = 0, float(np.square(y - self._values(outputs)).sum()) / 2
            pushes = self._standardise(y, step)[:, None] - outputs
        signals = [pushes]
        for (weights, _), active in zip(self._layers[:0:-1], inputs[:0:-1], strict=True):
            signals.insert(0, signals[0].dot(weights.T) * (active > 0))

        if self._regularisation:
            for weights, _ in self._layers:
                weights /= 1 + self._rate * self._regularisation
        if self._adam:
            self._direction[:] = 0
            _add_gradient(self._direction_layers, inputs, signals, 1 / len(y))
            self._adam.turn_into_step(self._direction, self._rate * self.rate_scale)
            self._trained += self._direction
        else:
            _add_gradient(self._layers, inputs, signals, self._safe_rates(inputs, signals))
        return loss, errors

    def predict(self, x: Features) -> Targets:
        outputs = self._forward(x)[-1]
        return outputs.argmax(axis=1) if self._classes else self._values(outputs)

    def scores(self, x: Features) -> Matrix:
        outputs = self._forward(x)[-1]
        if self._classes == 2:
            return np.asarray(outputs[:, 1] - outputs[:, 0])
        return outputs if self._classes else self._values(outputs)

    def _usual_rate(self, batch_size: int) -> float:
        root = math.sqrt(min(batch_size, 64))
        return root * (0.0005 if self._adam else 0.03 if self._classes else 0.015)

    def _forward(self, x: Features) -> list[Features]:
        """The input of each layer, then the outputs."""
        values = [x]
        for weights, biases in self._layers:
            if len(values) > 1:
                np.maximum(values[-1], 0, out=values[-1])
            values.append(values[-1] @ weights + biases)
        return values

    def _safe_rates(self, inputs: list[Features], signals: list[Matrix]) -> Matrix:
        """Each example's share of the rate, cut where its step would overshoot its own target."""
        gradient_norms = sum(
            (squared_norms(rows) + 1) * np.vecdot(signal, signal)
            for rows, signal in zip(inputs, signals, strict=True)
        )
        # Softmax is flatter than the squared loss, so its outputs may move further.
        reach = (2.0 if self._classes else 0.5) * np.vecdot(signals[-1], signals[-1])
        # Beyond twice its reach, a regression step would increase the example's error.
        reach *= self.rate_scale if self._classes else min(self.rate_scale, 2.0)
        rate = self._rate * self.rate_scale
        rates = np.minimum(rate / len(reach), reach / (gradient_norms + 1e-30))
        return np.asarray(rates[:, None], np.float32)

    def _values(self, outputs: Matrix) -> Matrix:
        centre, spread = self._target.tolist()
        values: Matrix = centre + spread * outputs[:, 0].astype(float)
        return values

    def _standardise(self, y: Targets, step: int) -> Matrix:
        """Update the targets' running mean and mean deviation, and express `y` in them."""
        centre, spread = self._target.tolist()
        centre += (y.mean() - centre) / step
        spread += (np.abs(y - centre).mean() - spread) / step
        self._target[:] = centre, spread
        return np.asarray((y - centre) / (spread or 1), np.float32)


def _layers(views: list[Vector]) -> list[tuple[Matrix, Matrix]]:
    """Weights and biases in pairs, without any tensor after them."""
    return list(zip(views[::2], views[1::2], strict=False))


def _add_gradient(
    layers: list[tuple[Matrix, Matrix]],
    inputs: list[Features],
    signals: list[Matrix],
    factors: Matrix | float,
) -> None:
    for (weights, biases), rows, signal in zip(layers, inputs, signals, strict=True):
        scaled = signal * factors
        add_rows(weights, rows, scaled)
        biases += scaled.sum(axis=0)
