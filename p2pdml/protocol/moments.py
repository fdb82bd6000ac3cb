"""Shares the second moment of Adam and its relatives.

A node that divides its gradient by its own second moment pulls as hard as any other, whatever the
size of its gradient, so the average of such steps is not the pooled step. With one second moment
for all nodes it is. The moment changes slowly, so it is averaged rarely and coarsely, in full syncs
of its own that no learner waits for.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import cast

import numpy as np
from msgspec import structs

from p2pdml.learners.base import Moments
from p2pdml.models.layout import Vector
from p2pdml.models.moments import MomentSpace
from p2pdml.models.space import Model
from p2pdml.names import NodeId
from p2pdml.options.sync import SyncOptions
from p2pdml.protocol.full_sync import FullSync
from p2pdml.protocol.messages import Down, Message, Up, Wake
from p2pdml.protocol.port import Port
from p2pdml.protocol.replica import Replica, Snapshot
from p2pdml.protocol.threshold import Schedule
from p2pdml.topology.tree import Tree

# The interval grows with the tick, up to a tenth of the moment's memory of 1 / (1 - decay) steps.
INTERVAL_DIVISOR, MEMORY_SHARE = 4, 0.1
MIN_LIMIT_TICKS, MAX_LIMIT_TICKS = 10, 100


def get_next_share_tick(tick: int, decay: float) -> int:
    """Return the first scheduled tick after `tick`. The schedule is the same on every node.

    >>> [get_next_share_tick(tick, 0.999) for tick in (0, 1, 20, 1000)]
    [1, 2, 22, 1100]
    """
    limit = max(MIN_LIMIT_TICKS, round(min(MEMORY_SHARE / (1 - decay or 1e-9), MAX_LIMIT_TICKS)))
    share_tick = 1
    while share_tick <= tick and share_tick < INTERVAL_DIVISOR * limit:
        share_tick += max(1, share_tick // INTERVAL_DIVISOR)
    return share_tick if share_tick > tick else (tick // limit + 1) * limit


class MomentReplica(Replica):
    """The published second moment. `tick` is that of the learner's latest scheduled read."""

    def __init__(self, node: NodeId, space: MomentSpace, weight: float) -> None:
        super().__init__(node, space, None, weight, Schedule(math.inf, 0.0))
        self.gives = self.wants = False
        self.requested_tick = 0

    def _replace(self, snapshot: Snapshot, result: Model, residual: dict[int, Model]) -> None:
        self.published = _cover(result, self.published, snapshot.model)


def _cover(mean: Vector, current: Vector, contributed: Vector) -> Vector:
    """Gradients since `contributed` are in the first moment, so the second must cover them."""
    return np.maximum(mean, current - contributed)


class MomentPublisher:
    """The learner's side. Use it on the learner's thread."""

    def __init__(self, moments: Moments, replica: MomentReplica) -> None:
        self.next_tick = 1
        self._moments = moments
        self._replica = replica
        self._base = replica.published
        self._is_enabled = True

    @property
    def update_count(self) -> int:
        return self._moments.update_count

    @property
    def is_sharing(self) -> bool:
        return self._replica.gives

    def publish(self, tick: int, *, requests_sync: bool) -> None:
        self.take_result()
        replica, share_tick = self._replica, self.next_tick
        self.next_tick = get_next_share_tick(tick, self._moments.decay)
        moment = self._moments.read() if self._is_enabled else None
        is_usable = moment is not None and bool(np.isfinite(moment).all())
        with replica.lock:
            replica.gives = replica.wants = is_usable
            replica.tick = self.next_tick - 1
            if is_usable:
                replica.published = self._base = moment
                if requests_sync:
                    replica.requested_tick = share_tick

    def take_result(self) -> None:
        published = self._replica.published
        if published is self._base:
            return
        current = self._moments.read() if self._is_enabled else None
        if current is not None:
            self._moments.write(_cover(published, current, self._base))
        self._base = published

    def seek(self, tick: int) -> None:
        self.next_tick, self._replica.tick = tick + 1, tick

    def disable(self) -> None:
        """After divergence this node's moments are huge, and would stall every other optimiser."""
        self._is_enabled = self._replica.gives = self._replica.wants = False


class _MomentPort:
    """A `Port` that marks what it sends as belonging to a sync of moments."""

    def __init__(self, port: Port) -> None:
        self.node, self.view, self.has_room = port.node, port.view, port.has_room
        self._port = port

    def send(self, peer: NodeId, message: Message) -> None:
        self._port.send(peer, structs.replace(message, moments=True))


class MomentSyncer:
    """The network's side, within one view."""

    def __init__(
        self,
        port: Port,
        replica: MomentReplica,
        options: SyncOptions,
        tree: Tree,
        is_waited_for: Callable[[], bool],
    ) -> None:
        """A round includes this node's moment at the requested tick while `is_waited_for()`."""
        self._port = cast(Port, _MomentPort(port))
        self._replica = replica
        self._options = dataclasses.replace(options, aggregate="mean", compress=0.0)
        self._tree = tree
        self._is_waited_for = is_waited_for
        # A request from an earlier view may be for a tick that the run has gone back from.
        self._synced_tick = replica.requested_tick = 0
        self._open_round(0)

    def receive(self, peer: NodeId, message: Up | Down | Wake) -> None:
        self._round.receive(peer, message)
        self.advance()

    def advance(self) -> None:
        replica, current = self._replica, None
        while current is not self._round:
            current = self._round
            if replica.requested_tick > self._synced_tick:
                current.wake(tick=replica.requested_tick)
            if current.woken:
                current.advance(may_enter=replica.tick >= current.tick or not self._is_waited_for())

    def _open_round(self, number: int) -> None:
        self._round = FullSync(
            self._port,
            self._replica,
            self._options,
            self._tree,
            number,
            absolute=True,
            on_commit=self._end_round,
        )

    def _end_round(self, _had_result: bool, _is_final: bool) -> None:
        self._synced_tick = max(self._synced_tick, self._round.tick)
        self._open_round(self._round.number + 1)
