"""Stands in for the training of a node whose loop has ended while others train on.

That happens when a loop ends before its planned step count, or another runs past its own. The
others' training would otherwise undo what this node's data taught the model. Whenever the
reference has moved against this node's mean step, the anchor repeats that step: as often as undoes
the move, and at most as often as the node would have stepped. Other moves are left alone.
"""

from p2pdml.models.layout import Vector

# The mean step is a moving average over this many samples, up to this many steps apart.
SAMPLE_COUNT, MAX_SAMPLE_INTERVAL = 8, 8


class MeanStep:
    """A moving average of the learner's own updates to its first `trained_size` parameters."""

    def __init__(self, trained_size: int) -> None:
        self.value: Vector | None = None
        self.next_sample_step = 0
        self._trained_size = trained_size
        self._sample_count = 0

    def add_sample(self, before: Vector, after: Vector, step_count: int, step: int) -> None:
        self._sample_count += 1
        self.next_sample_step = step + min(1 + self._sample_count // 32, MAX_SAMPLE_INTERVAL)
        rate = 1 / min(self._sample_count, SAMPLE_COUNT)
        sample = after[: self._trained_size] - before[: self._trained_size]
        sample *= rate / step_count
        if self.value is None:
            self.value = sample
        else:
            self.value *= 1 - rate
            self.value += sample


class Anchor:
    def __init__(
        self, mean_step: Vector, model: Vector, tick: int, steps_per_tick: float, share: float
    ) -> None:
        """`share` is the node's part of the total weight, by which a sync scales its drift."""
        self._mean_step = mean_step
        self._squared_length = float(mean_step @ mean_step)
        self._level = self._project(model)
        self._tick = tick
        self._steps_per_tick = steps_per_tick
        self._share = share

    def apply(self, reference: Vector, tick: int) -> Vector:
        """Return the model to publish, given a new reference at the network's `tick`."""
        max_step_count = (tick - self._tick) * self._steps_per_tick
        self._tick = max(self._tick, tick)
        deficit = self._level - self._project(reference)
        if not (deficit > 0 and max_step_count > 0 and self._squared_length > 0):
            return reference
        step_count = min(deficit / self._squared_length / self._share, max_step_count)
        model = reference.copy()
        model[: len(self._mean_step)] += step_count * self._mean_step
        return model

    def _project(self, model: Vector) -> float:
        return float(model[: len(self._mean_step)] @ self._mean_step)
