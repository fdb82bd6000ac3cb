"""Moves the model between the learner and its replica, and keeps a broken one out of syncs."""

import logging
import math

from p2pdml.errors import Error
from p2pdml.learners.base import Adapter
from p2pdml.models.space import Model
from p2pdml.names import node_name
from p2pdml.protocol.anchor import MeanStep
from p2pdml.protocol.divergence import Action, DivergenceGuard
from p2pdml.protocol.replica import Replica

log = logging.getLogger(__name__)

# A node stops after this many resets in a row: of a non-finite model, or of any diverged one.
MAX_NON_FINITE_RESETS, MAX_RESETS = 10, 50
_REMEDY = "lower the learning rate, or look for NaN in the data or the optimiser's state"
_PUBLISH, _WITHHOLD = Action.PUBLISH, Action.WITHHOLD


class Publisher:
    """Use it on the learner's thread."""

    def __init__(
        self, adapter: Adapter, replica: Replica, model: Model, protocol: str, *, may_diverge: bool
    ) -> None:
        """`model` is what the adapter holds. Only a vector model `may_diverge`."""
        self.adapter = adapter
        # Whether the learner's model has changed since it was last published.
        self.has_trained = False
        # The learner's step count when it was.
        self.step = replica.step
        self.reset_count = self.discarded_step_count = self.result_count = 0
        self.guard = DivergenceGuard(self._get_published_norm) if may_diverge else None
        self.mean_step: MeanStep | None = None
        self._replica = replica
        # Gossip never moves the reference, so its drift is measured from the last exchange.
        self._has_current_reference = protocol != "gossip"
        # The published model that the learner's own grew from.
        self._base = model
        self._consecutive_reset_count = 0

    @property
    def has_diverged(self) -> bool:
        return self.reset_count > 0

    @property
    def is_withholding(self) -> bool:
        return self.guard is not None and self.guard.is_withholding

    @property
    def has_latest_result(self) -> bool:
        return self._replica.published is self._base

    def take_result(self) -> None:
        published = self._replica.published
        if published is self._base:
            return
        if self.has_trained:
            self.adapter.write(published + (self.adapter.read() - self._base))
        else:
            self.adapter.write(published)
        self._base = published
        self.result_count += 1

    def publish(
        self,
        step: int,
        tick: int,
        due_tick: int | None,
        checks: bool = False,
        *,
        may_withhold: bool = True,
        is_alone: bool = False,
    ) -> bool:
        """Publish the learner's model, and return whether `checks` found a new violation.

        A model that `is_alone` harms no other, and a reset would wipe out all its training.
        """
        replica, base, step_count = self._replica, self._base, step - self.step
        own = model = self.adapter.read()
        with replica.lock:
            if replica.published is not base:
                # In this order the result stays exact where nothing was trained meanwhile.
                model = replica.published + (own - base)
                self.result_count += 1
            origin = replica.reference if self._has_current_reference else replica.published
            drift = replica.space.distance(model, origin)
            if not drift < math.inf:
                if is_alone:
                    raise Error(f"the model turned non-finite by step {step}; {_REMEDY}")
                action = Action.DISCARD
            elif self.guard and step_count and not is_alone:
                action = self.guard.classify(drift, step, may_withhold=may_withhold)
            else:
                action = _PUBLISH
            if action is _PUBLISH:
                replica.published, replica.drift = model, drift
                replica.lineage.unmerged_count += replica.weight * step_count
            if action is not _WITHHOLD:
                self.step = replica.step = step
            if replica.seek_tick is None:
                replica.tick = tick
                if due_tick is not None:
                    replica.advance_tick(due_tick)
            is_new = checks and replica.drift > replica.threshold.at(tick) and not replica.violated
            if is_new:
                replica.violated = True
            self._base = replica.published
        self.has_trained = action is _WITHHOLD
        if action is Action.DISCARD:
            self.adapter.write(self._base)
            self._record_reset(step, step_count, drift)
            return is_new
        if model is not own:
            self.adapter.write(model)
        if action is _PUBLISH:
            self._consecutive_reset_count = 0
            if self.mean_step and step_count and step >= self.mean_step.next_sample_step:
                self.mean_step.add_sample(base, own, step_count, step)
        return is_new

    def _get_published_norm(self) -> float:
        return self._replica.space.get_squared_norm(self._replica.published)

    def _record_reset(self, step: int, step_count: int, drift: float) -> None:
        name, is_finite = node_name(self._replica.node), drift < math.inf
        self.reset_count += 1
        self.discarded_step_count += step_count
        self._consecutive_reset_count += 1
        cause = f"diverged by {math.sqrt(drift):.3g}" if is_finite else "turned non-finite"
        if self._consecutive_reset_count >= (MAX_RESETS if is_finite else MAX_NON_FINITE_RESETS):
            raise Error(
                f"{name}'s model {cause} at {self._consecutive_reset_count} checks in a row; "
                f"{_REMEDY}"
            )
        if self.reset_count <= MAX_NON_FINITE_RESETS:
            log.warning(
                "%s's model %s at step %d; it was reset and excluded from the average",
                name,
                cause,
                step,
            )
