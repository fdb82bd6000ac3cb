"""Keeps a model that diverges to large but finite values out of the average.

A drift far above this node's earlier ones is withheld for a few steps, while the node trains on
locally. It is discarded if it explodes, or if it ends far larger than the model itself without
having grown steadily, as it does when the data has changed. Otherwise it is published late.
All drifts and norms here are squared.
"""

from collections.abc import Callable
from enum import Enum, auto

# Ratios of squared distances: 10 and 100 times the distance.
SUSPECT_RATIO, EXPLOSION_RATIO = 1e2, 1e4
# A suspect drift is withheld for this many steps, and for enough checks to show a trend.
WITHHELD_STEPS, MIN_CHECKS = 8, 3
# Before this many steps, a model's norm and drifts say little about its final scale.
MIN_HISTORY_STEPS = 16


class Action(Enum):
    PUBLISH = auto()
    WITHHOLD = auto()
    DISCARD = auto()


class DivergenceGuard:
    def __init__(self, get_model_norm: Callable[[], float]) -> None:
        self._get_model_norm = get_model_norm
        self._peak_drift = 0.0
        # Updated only when the step count doubles, so that they do not follow exponential growth.
        self._baseline_drift = self._baseline_norm = 0.0
        self._first_step = self._next_update_step = 0
        self._withheld_drifts: list[float] = []
        self._withheld_from_step = 0
        self._is_on_probation = False

    @property
    def is_withholding(self) -> bool:
        return bool(self._withheld_drifts)

    def classify(self, drift: float, step: int, *, may_withhold: bool) -> Action:
        """Decide on a finite `drift`, measured after `step` steps of this process."""
        is_suspect = 0 < SUSPECT_RATIO * self._baseline_drift < drift
        if not (is_suspect or self._is_on_probation):
            return self._accept(drift, step)
        if not self._withheld_drifts:
            self._withheld_from_step = step
        self._withheld_drifts.append(drift)
        is_overdue = step - self._withheld_from_step >= WITHHELD_STEPS
        is_final = not may_withhold or (is_overdue and len(self._withheld_drifts) >= MIN_CHECKS)
        if self._has_diverged(drift, step, is_suspect=is_suspect, is_final=is_final):
            self._withheld_drifts, self._is_on_probation = [], True
            return Action.DISCARD
        if not is_final:
            return Action.WITHHOLD
        self._baseline_drift = max(self._baseline_drift, drift)
        return self._accept(drift, step)

    def _has_diverged(self, drift: float, step: int, *, is_suspect: bool, is_final: bool) -> bool:
        drifts = self._withheld_drifts
        has_exploded = 0 < EXPLOSION_RATIO * drifts[0] < drift
        if self._is_on_probation:
            return has_exploded or is_suspect
        if drift <= self._get_model_norm():
            return False
        if has_exploded:
            return True
        has_history = self._withheld_from_step - self._first_step >= MIN_HISTORY_STEPS
        if not (has_history and drift > SUSPECT_RATIO * self._baseline_norm):
            return False
        if drift > SUSPECT_RATIO * EXPLOSION_RATIO * max(self._baseline_norm, self._peak_drift):
            return True
        is_steady = len(drifts) >= MIN_CHECKS and drifts == sorted(set(drifts))
        return is_final and not is_steady

    def _accept(self, drift: float, step: int) -> Action:
        self._withheld_drifts.clear()
        self._is_on_probation = False
        if not self._peak_drift:
            self._first_step = step
        self._peak_drift = max(self._peak_drift, drift)
        if drift and (step >= self._next_update_step or not self._baseline_drift):
            self._next_update_step = 2 * step - self._first_step + 1
            self._baseline_drift = self._peak_drift
            self._baseline_norm = self._get_model_norm()
        return Action.PUBLISH
