"""The model as the network sees it: the one place where the learner and the network meet.

The learner publishes a copy of its model at each check. Syncs work on that copy, so they never wait
for a training step. A result replaces the published copy at once; the learner picks it up later
and adds what it has trained since. Published models are never changed in place, so a snapshot is
just a reference.
"""

import math
import threading
from collections.abc import Iterable
from enum import IntEnum

from msgspec import Struct

from p2pdml.models.space import Model, Space
from p2pdml.names import NodeId, is_coordinator
from p2pdml.options.common import MAX_NODES
from p2pdml.protocol.anchor import Anchor
from p2pdml.protocol.lineage import Lineage, MergePlan, Parting
from p2pdml.protocol.messages import FINAL_BARRIER, STREAM_BARRIER
from p2pdml.protocol.progress import SitePlan
from p2pdml.protocol.threshold import Threshold


class Standing(IntEnum):
    """When absolute models are averaged, only those of the highest standing count.

    So a newcomer adds nothing while a trained node is there. At `IDLE`, `FRESH` and `FINAL`, the
    lowest rank's model is copied to everyone rather than averaged. `STALE` is a node that FedAvg
    has not sampled for its last round.
    """

    COORDINATOR = 0
    IDLE = 1
    FRESH = 2
    STALE = 3
    LIVE = 4
    FINAL = 5


_COPIED = (Standing.COORDINATOR, Standing.IDLE, Standing.FRESH, Standing.FINAL)
_PLACES = 4 * MAX_NODES


class Snapshot(Struct, gc=False):
    """What a node brings to one sync."""

    model: Model
    weight: float
    threshold: float
    violated: bool
    barrier: int
    gives: bool
    wants: bool
    handing_in: bool
    example_count: float
    # The squared drift, if this node takes outer steps; otherwise 0.
    outer_drift: float


class Replica:
    def __init__(
        self, node: NodeId, space: Space, model: Model, weight: float, threshold: Threshold
    ) -> None:
        self.lock = threading.Lock()
        self.node = node
        self.space = space
        self.weight = weight
        self.threshold = threshold
        self.published = model
        self.reference = model
        self.generation = 0
        self.digest = 0
        self.standing = Standing.LIVE
        # Weighted rounding errors of compressed sums, by piece, owed to the next sum.
        self.residual: dict[int, Model] = {}
        # Several models to aggregate in place of the published one.
        self.sub_models: list[Model] = []
        self.drift = 0.0
        # Of the published model: the learner's step count, and the tick that it has completed.
        self.step = self.tick = 0
        self.lineage = Lineage()
        self._part_key = 0
        self.sites: dict[NodeId, SitePlan] = {}
        # Examples in full syncs whose result this node has not taken yet.
        self._pending_example_count = 0.0
        # This node's weight in the sync that follows a change of view.
        self.merge_weight: float | None = None
        self.anchor: Anchor | None = None
        # The learner raises these, and the network lowers them.
        self.violated = False
        self.barrier = 0
        self.gossiping = False
        self.handing_in = False
        # Whether the learner cannot reach a later tick until others have.
        self.is_blocked = False
        # The network sets these. The learner does not train during a reconciliation or from
        # `hold_tick` on, continues from `seek_tick`, and posts `advance` at `awaited_tick`.
        self.is_reconciling = False
        self.hold_tick = self.awaited_tick = math.inf
        self.seek_tick: int | None = None
        # Whether the learner can take earlier steps again.
        self.can_rewind = False
        # Whether the learner trains a neural network by gradient steps, under the default protocol.
        self.takes_outer_steps = False
        # Whether those steps are divided by a second moment.
        self.is_adaptive = False
        # A node without the network's model waits for it before it trains.
        self.awaits_start = False
        # Whether this node's model goes into a full sync, and whether it takes the result.
        self.gives = True
        self.wants = True

    @property
    def finished(self) -> bool:
        return self.barrier == FINAL_BARRIER

    def snapshot(self) -> Snapshot:
        with self.lock:
            takes_part = self.awaits_start or self.is_reconciling
            return Snapshot(
                self.published,
                self.weight,
                self.threshold.at(self.tick) if self.weight else math.inf,
                self.violated,
                self.barrier,
                self.gives or takes_part,
                self.wants or takes_part,
                self.handing_in,
                self.lineage.unmerged_count,
                self.drift * self.takes_outer_steps,
            )

    def claim(self) -> tuple[int, float]:
        """This node's standing and weight among absolute models."""
        standing = self.standing
        if self.merge_weight is not None and standing not in (Standing.FRESH, Standing.FINAL):
            return (Standing.LIVE + 1) * _PLACES * (self.merge_weight > 0), self.merge_weight
        if not self.weight and standing != Standing.FINAL:
            if is_coordinator(self.node):
                standing = Standing.COORDINATOR
            elif standing != Standing.FRESH:
                standing = Standing.IDLE
        if standing in _COPIED:
            place = MAX_NODES - self.node if is_coordinator(self.node) else self.node
            return (standing + 1) * _PLACES - place, 1.0
        return (standing + 1) * _PLACES, self.weight

    def share(self, snapshot: Snapshot, index: int, *, absolute: bool, weight: float) -> Model:
        """This node's term in piece `index` of a weighted sum, for the caller to add to."""
        piece = self.space.piece(snapshot.model, index)
        if absolute:
            piece = piece * weight
        else:
            piece = piece - self.space.piece(self.reference, index)
            if weight != 1:
                piece *= weight
        if index in self.residual:
            piece += self.residual[index]
        return piece

    def apply_balance(self, snapshot: Snapshot, result: Model, residual: dict[int, Model]) -> None:
        with self.lock:
            self.threshold.balanced(self.tick)
            self._replace(snapshot, result, residual)

    def apply_gossip(self, snapshot: Snapshot, result: Model, learner_count: int) -> None:
        """Gossip has no sum over all nodes, so each estimates the examples from its own."""
        with self.lock:
            self.lineage.example_count += snapshot.example_count * learner_count
            self.lineage.unmerged_count -= snapshot.example_count
            self._replace(snapshot, result, {})

    def advance_tick(self, tick: int) -> None:
        """Record that the network has reached `tick`, by this node's step or another's request."""
        if tick > self.lineage.tick:
            self.lineage.tick = tick

    def count_examples(self, example_count: float) -> None:
        """Record the new examples in a sync of all nodes, before any `rebase` to its result."""
        self._pending_example_count += example_count

    def record_partings(self, nodes: Iterable[NodeId]) -> None:
        lineage = self.lineage
        # A node without a plan has just been added to the roster, and has missed every tick.
        partings = {
            node: Parting(lineage.example_count, lineage.tick * (node in self.sites))
            for node in nodes
        }
        lineage.partings = partings | lineage.partings

    def apply_merge_plan(self, plan: MergePlan) -> None:
        """Call once the models have been merged by `plan`."""
        with self.lock:
            lineage = self.lineage
            lineage.example_count, lineage.length = plan.example_count, plan.length
            lineage.partings = plan.partings
            # Two parts may each start from the same model, and must still be told apart later.
            self._part_key = max(plan.sites, default=0) % _PLACES << 32
            lineage.digest = self.digest | self._part_key
            self.sites = self.sites | plan.sites
            lineage.is_length_agreed = True
            lineage.missed_ticks = lineage.missed_ticks | {
                node: lineage.missed_ticks.get(node, 0) + seek.missed_ticks
                for node, seek in plan.seeks.items()
                if seek.missed_ticks
            }
            if (seek := plan.seeks.get(self.node)) and not self.finished:
                self.seek_tick = self.tick = lineage.tick = seek.tick
                if self.barrier < STREAM_BARRIER:
                    self.barrier = 0
            self.merge_weight = None
            self.is_reconciling = self.awaits_start = False

    def rebase(
        self,
        snapshot: Snapshot,
        result: Model,
        residual: dict[int, Model],
        generation: int,
        digest: int,
        *,
        barrier: int = 0,
        gain: float = 1.0,
    ) -> None:
        """Make `result` the reference. A sync at a `barrier` says nothing of the threshold."""
        with self.lock:
            if not (self.awaits_start or barrier):
                old = self.reference
                self.threshold.rebased(
                    self.tick, lambda: self.space.distance(result, old) / gain**2
                )
            self.reference, self.generation, self.digest = result, generation, digest
            lineage = self.lineage
            lineage.digest = digest | self._part_key
            lineage.example_count += self._pending_example_count
            lineage.unmerged_count -= snapshot.example_count
            self._pending_example_count = 0.0
            self._replace(snapshot, result, residual)
            if self.anchor and self.published is result and barrier != FINAL_BARRIER:
                self.published = self.anchor.apply(result, lineage.tick)
            # Only now, as the learner reads these without the lock.
            self.standing = Standing.LIVE
            self.awaits_start &= self.is_reconciling
            self.handing_in &= not snapshot.handing_in

    def _replace(self, snapshot: Snapshot, result: Model, residual: dict[int, Model]) -> None:
        self.residual = residual
        if self.published is snapshot.model:
            self.published, self.violated = result, False
            if result is self.reference:
                self.drift = 0.0
            return
        # The learner published again while the sync was in flight: keep that training.
        self.published = result + (self.published - snapshot.model)
        self.drift = self.space.distance(self.published, self.reference)
        self.violated = self.drift > self.threshold.at(self.tick) and not self.barrier
