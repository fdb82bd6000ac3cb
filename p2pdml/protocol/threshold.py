"""How far a model may drift from the reference, as a squared distance."""

import math
import sys
from collections.abc import Callable
from typing import Protocol

from p2pdml.options.sync import SyncOptions


class Threshold(Protocol):
    def at(self, step: int) -> float:
        """The threshold at this node's check after `step` steps. Called on every check."""

    def balanced(self, step: int) -> None:
        """This node took part in a balance."""

    def rebased(self, step: int, moved: Callable[[], float]) -> None:
        """A full sync moved the reference by the squared distance `moved()`, a pass over it."""


class Schedule:
    """`start / step ** power`; fixed if the power is 0."""

    def __init__(self, start: float, power: float) -> None:
        self._start = start
        self._power = power

    def at(self, step: int) -> float:
        return self._start / math.pow(step or 1, self._power) if self._power else self._start

    def balanced(self, step: int) -> None:
        pass

    def rebased(self, step: int, moved: Callable[[], float]) -> None:
        pass


class Auto:
    """Rises with each sync and falls with silence, and so finds the size of an unusual drift.

    It starts at zero, takes its units from the reference's moves, and settles where a node syncs
    about once in `USUAL_SILENCE_STEPS`, or more rarely late in a long run whose steps have shrunk.
    Larger steps buy a burst of syncs while it catches up.
    """

    SYNCS_TO_DOUBLE = 16
    USUAL_SILENCE_STEPS = 40
    LONGEST_SILENCE_STEPS = 1000
    LONGEST_SHARE_OF_RUN = 0.01
    LEAST_SHARE_OF_MOVE = 0.15
    # Each rounding on the way to the mean adds noise that would pass for movement. Measured on a
    # ring of 8; on a shallower tree it errs towards more syncs.
    ROUNDINGS = 6

    def __init__(self, learners: float, compress: float = 0.0) -> None:
        self._learners = learners
        self._inflation = (1 + compress) ** self.ROUNDINGS
        self._level = self._highest_level = 0.0
        self._synced_step = 0
        self._last_move = 0.0
        self._usual_silence = float(self.USUAL_SILENCE_STEPS)

    def at(self, step: int) -> float:
        # Squared, so that a threshold which is far too high is soon forgotten.
        silence = (step - self._synced_step) / self._usual_silence
        return self._level * math.exp2(-silence * silence / self.SYNCS_TO_DOUBLE)

    def balanced(self, step: int) -> None:
        risen = self.at(step) * math.exp2(1 / self.SYNCS_TO_DOUBLE)
        self._level, self._synced_step = min(risen, sys.float_info.max), step

    def rebased(self, step: int, moved: Callable[[], float]) -> None:
        self.balanced(step)
        # Two moves, because one alone may be a leap, such as to a target's offset.
        move = moved() / self._inflation
        smaller, larger = sorted((move, self._last_move))
        self._last_move = move
        self._level = max(self._level, self.LEAST_SHARE_OF_MOVE * smaller)
        # The mean of m independent drifts is 1/m of their squared size. If less is left, the nodes
        # pull against each other, as on unlike data, and long silences cost accuracy.
        independent = self._learners * larger
        left = independent / self._level if independent < self._level else 1.0
        self._usual_silence = max(1.0, self._silence_on_like_data(step) * left * left)

    def _silence_on_like_data(self, step: int) -> float:
        """A drift that was borne earlier can be borne again, however many steps it now takes."""
        self._highest_level = max(self._highest_level, self._level)
        shrinkage = self._highest_level / self._level if self._level else 1.0
        usual = self.USUAL_SILENCE_STEPS
        longest = min(self.LONGEST_SHARE_OF_RUN * step, self.LONGEST_SILENCE_STEPS)
        return max(usual, min(usual * shrinkage, longest))


def make_threshold(options: SyncOptions, learner_count: float | None = None) -> Threshold:
    """`learner_count` is the effective one, where sites differ in size."""
    if options.protocol != "dynamic":
        return Schedule(math.inf, 0.0)
    schedule = options.schedule()
    if schedule is None:
        return Auto(learner_count or options.nodes, options.compress)
    start, power = schedule
    if options.aggregate == "median":
        # The median is central for the plain distance, so that is what the user bounds.
        return Schedule(start * start, 2 * power)
    return Schedule(start, power)
