"""Decides what a node does about its model: balance, full sync, gossip, or finish."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from p2pdml.errors import PeerError
from p2pdml.names import NodeId
from p2pdml.options.sync import SyncOptions
from p2pdml.protocol import messages
from p2pdml.protocol.balance import Balancer, Outcome
from p2pdml.protocol.full_sync import FullSync
from p2pdml.protocol.gossip import Gossiper
from p2pdml.protocol.lineage import MergePlan, MergeRecord
from p2pdml.protocol.moments import MomentReplica, MomentSyncer
from p2pdml.protocol.pacing import Pacer
from p2pdml.protocol.port import Port
from p2pdml.protocol.progress import SitePlan
from p2pdml.protocol.reconciliation import Reconciler
from p2pdml.protocol.rejoin import RejoinTimer
from p2pdml.protocol.replica import Replica, Standing
from p2pdml.protocol.transport import Timer
from p2pdml.protocol.view import INTACT

# With no hub to count violations, a learner asks for a full sync on this many of its own.
HEDGE_AFTER = 5
BALANCE_LIMIT = 12
# Nodes keep one reference under these protocols, and so can send drifts from it.
SHARED_REFERENCE = ("dynamic", "periodic", "gossip")
SYNCS_ON_THE_WAY = (*SHARED_REFERENCE, "fedavg")


@dataclass
class Tally:
    full: int = 0
    # Counted where the sum ended, so that each balance counts once in the network.
    partial: int = 0
    # How long the learner's latest syncs took, from asking to having the result.
    waits_s: deque[float] = field(default_factory=lambda: deque(maxlen=1000))


class Syncer:
    def __init__(
        self,
        port: Port,
        replica: Replica,
        moments: MomentReplica | None,
        options: SyncOptions,
        *,
        is_large: bool,
        notify: Callable[[], None],
        on_final: Callable[[], None],
        on_all_done: Callable[[], None],
    ) -> None:
        self.tally = Tally()
        # What nodes have announced as they finished with examples left out.
        self.shortfalls: dict[NodeId, messages.Shortfall] = {}
        self.rejoin_timer = RejoinTimer(replica, port.clock, options.rejoin_timeout_s, notify)
        self._port = port
        self._moments = moments
        self._site = replica.sites.get(port.node) or SitePlan(None, replica.weight)
        self._replica = replica
        self._options = options
        self._is_large = is_large
        self._notify = notify
        self._on_final = on_final
        self._on_all_done = on_all_done
        self._is_paced = options.protocol == "dynamic"
        self._shares_reference = options.protocol in SHARED_REFERENCE
        self._progress = 0
        self._asked_at_s: float | None = None
        self._rest: Timer | None = None
        self._tried_at_s: float | None = None
        self._is_retry = False
        self._settling: Timer | None = None
        self.change_view()

    @property
    def needs_full_sync(self) -> bool:
        return self._round.woken or self._round.entered

    def change_view(self) -> None:
        """Drop every conversation, and start again with a full sync."""
        port, replica = self._port, self._replica
        self.view = view = port.view
        self.is_alone = len(port.membership.roster.graph) == 1
        self.tree = view.slim_tree if self._is_large else view.shallow_tree
        self._limit = self._balance_limit()
        self._balancer = Balancer(
            port, replica, self, limit=self._limit, error=self._options.compress
        )
        self._gossiper = Gossiper(port, replica) if self._options.protocol == "gossip" else None
        self.pacer = Pacer(port)
        if self._is_paced:
            self.pacer.report(self._progress)
        self._is_final = False
        self._done: set[NodeId] = set()
        self._forget_violations()
        self._stop_timers()
        if settling_s := port.membership.settling_s():
            self._settling = port.clock.call_later(settling_s, self._has_settled)
        self._deferred_invites: dict[NodeId, messages.Invite] = {}
        self._moment_syncer = self._moments and MomentSyncer(
            port, self._moments, self._options, self.tree, self._is_training
        )
        own_shortfall, self.shortfalls = self.shortfalls.get(port.node), {}
        if own_shortfall:
            self.announce_shortfall(own_shortfall.merged_fraction, own_shortfall.is_represented)
        replica.record_partings(missing := port.membership.missing())
        replica.merge_weight = self._reconciler = None
        replica.is_reconciling = view.key != INTACT and self._options.protocol in SYNCS_ON_THE_WAY
        is_absolute = replica.awaits_start or replica.is_reconciling
        self._open_round(0, absolute=is_absolute)
        if is_absolute:
            self._round.wake()
        if replica.is_reconciling:
            self.rejoin_timer.update(set(missing))
            self._reconciler = Reconciler(port, self.tree, self._make_record(), self._set_weight)
            self._reconciler.forward_records()

    def stop(self) -> None:
        self._stop_timers()
        self.rejoin_timer.stop()

    def announce_shortfall(self, merged_fraction: float, is_represented: bool) -> None:
        """Call before finishing. It follows the sync's tree, and so precedes the final result."""
        port = self._port
        message = messages.Shortfall(port.view.key, port.node, merged_fraction, is_represented)
        self._record_shortfall(message, None)

    def advance_moments(self) -> None:
        if self._moment_syncer and not self._is_final:
            self._moment_syncer.advance()

    def report_progress(self, stage: int) -> None:
        self._progress = stage
        self.pacer.report(stage)

    def ask(self) -> None:
        """The learner has raised a flag on the replica."""
        if self._asked_at_s is None and not self._replica.finished:
            self._asked_at_s = self._port.clock.time()
        self.advance()
        if self._replica.finished:
            self.advance_moments()

    def receive(self, peer: NodeId, message: messages.InView) -> None:
        match message:
            case messages.Up() | messages.Down() | messages.Wake():
                if not message.moments:
                    self._observe_tick(self._get_tick(message))
                    self._round.receive(peer, message)
                elif self._moment_syncer:
                    self._moment_syncer.receive(peer, message)
                else:
                    raise PeerError("it sent a second moment, which this model does not have")
            case messages.Pace():
                before = self.pacer.slowest
                self.pacer.receive(peer, message)
                if self.pacer.slowest != before:
                    self._notify()
                return
            case messages.Invite():
                self._observe_tick(message.tick)
                self._deferred_invites[peer] = message
            case messages.Answer():
                self._balancer.receive_answer(peer, message)
            case messages.Sum():
                self._balancer.receive_sum(peer, message)
            case messages.Result():
                self._balancer.receive_result(peer, message)
            case messages.Release():
                self._balancer.receive_release(peer, message)
            case messages.Gossip() if self._gossiper:
                self._gossiper.receive(peer, message)
            case messages.Records() | messages.Plan() if self._reconciler:
                self._reconciler.receive(peer, message)
            case messages.Shortfall() if 0 <= message.merged_fraction <= 1:
                self._record_shortfall(message, peer)
            case messages.Done() if self._is_final:
                self._done.add(peer)
                self._acknowledge()
            case _:
                raise PeerError(f"it sent a {type(message).__name__} message out of turn")
        self.advance()

    def advance(self) -> None:
        """Do whatever can be done now. Ending one conversation may let the next begin."""
        replica, balancer = self._replica, self._balancer
        while not self._is_final:
            current = self._round
            if self._deferred_invites:
                self._answer_invites()
            balancer.advance()
            if balancer.seat is not None:
                return
            if replica.handing_in:
                current.wake()
            if replica.violated and not self.needs_full_sync and self._rest is None:
                self._resolve_violation()
                continue
            if self._gossiper and not current.woken and self._gossiper.advance():
                self.tally.partial += 1
                self._release_learner()
            may_enter = current.entered or self._may_enter()
            current.advance(may_enter=may_enter, may_end_run=self._settling is None)
            if self._round is current:
                return

    def balance_ended(self, outcome: Outcome, *, held_sum: bool) -> None:
        if outcome is Outcome.ESCALATED:
            self._request_full_sync()
        elif outcome is Outcome.BOXED_IN:
            self._retry_later()
        else:
            if outcome is Outcome.REBASED:
                self.tally.full += 1
                self._forget_violations()
            else:
                self.tally.partial += held_sum
            self._release_learner()

    def _is_training(self) -> bool:
        """Whether this node has a planned number of steps, and has not finished."""
        return bool(self._site.step_count) and not self._replica.finished

    def _has_reached(self, tick: int) -> bool:
        """Whether this node has trained up to `tick`, or cannot until a sync has run.

        A sync waits for that, or each node's violation at one tick would cause a sync of its own.
        """
        replica = self._replica
        if replica.tick >= tick or not self._is_training():
            return True
        # Set first, so that either this thread sees the learner's progress or the learner posts.
        replica.awaited_tick = min(replica.awaited_tick, tick)
        is_waiting = replica.violated or replica.is_blocked or replica.handing_in
        return replica.tick >= tick or is_waiting or replica.barrier > 0

    def _may_enter(self) -> bool:
        if self._replica.is_reconciling:
            return self._replica.merge_weight is not None
        return self._has_reached(self._round.tick)

    def _answer_invites(self) -> None:
        for peer, invite in list(self._deferred_invites.items()):
            if self.needs_full_sync or self._has_reached(invite.tick):
                del self._deferred_invites[peer]
                self._balancer.receive_invite(peer, invite)

    def _request_full_sync(self) -> None:
        self._round.wake(tick=self._replica.lineage.tick)

    def _observe_tick(self, tick: int) -> None:
        self._replica.advance_tick(min(tick, messages.MAX_COUNT))

    def _get_tick(self, message: messages.Up | messages.Down | messages.Wake) -> int:
        if isinstance(message, messages.Wake):
            return message.tick
        is_numbered = message.barrier < messages.STREAM_BARRIER
        return message.barrier * self._options.period * is_numbered

    def _make_record(self) -> MergeRecord:
        replica = self._replica
        return MergeRecord(
            replica.node,
            self._site,
            replica.weight,
            replica.lineage,
            has_model=replica.standing != Standing.FRESH,
            is_resumed=replica.awaits_start,
            can_rewind=replica.can_rewind and not replica.finished,
        )

    def _set_weight(self, plan: MergePlan) -> None:
        self._replica.merge_weight = plan.weights.get(self._port.node, 0.0)

    def _record_shortfall(self, message: messages.Shortfall, source: NodeId | None) -> None:
        if message.node in self.view.graph and self.shortfalls.get(message.node) != message:
            self.shortfalls[message.node] = message
            self._port.broadcast(self.tree, message, source)

    def _stop_timers(self) -> None:
        self._stop_resting()
        if self._settling is not None:
            self._settling.cancel()
            self._settling = None

    def _has_settled(self) -> None:
        self._settling = None
        self.advance()

    def _resolve_violation(self) -> None:
        self._own_violations += not self._is_retry
        hedges = self._own_violations >= HEDGE_AFTER and self._port.view.hub is None
        # A balance would average away the differences between drifts that the outer step measures.
        avoids_balance = self._replica.takes_outer_steps and self._options.balance_limit is None
        if hedges or avoids_balance or self._limit < 2:
            self._request_full_sync()
        else:
            self._tried_at_s = self._port.clock.time()
            self._balancer.begin()

    def _retry_later(self) -> None:
        """Busy neighbours will soon be free: try once more before troubling everyone."""
        if not self._replica.violated or self._rest is not None:
            return
        if self._is_retry:
            self._request_full_sync()
            return
        self._is_retry = True
        # Neighbours rest for different times, or they would box each other in again.
        stagger = 1 + 3 * (self._port.node * 0.618 % 1)
        clock = self._port.clock
        took_s = 0.0 if self._tried_at_s is None else clock.time() - self._tried_at_s
        self._rest = clock.call_later(took_s * stagger, self._stop_resting_and_advance)

    def _stop_resting_and_advance(self) -> None:
        self._rest = None
        self.advance()

    def _stop_resting(self) -> None:
        if self._rest is not None:
            self._rest.cancel()
        self._rest, self._is_retry = None, False
        self._tried_at_s = None

    def _balance_limit(self) -> int:
        options, view = self._options, self._port.view
        if options.aggregate != "mean":
            return 0
        if options.balance_limit is not None:
            return options.balance_limit
        if self._is_large:
            # A sum walks hop by hop, while a full sync moves on all links at once.
            return 0
        return view.learners + 1 if view.hub is not None else BALANCE_LIMIT

    def _forget_violations(self) -> None:
        self._own_violations = self._balancer.violations_seen = 0
        self._stop_resting()

    def _open_round(self, number: int, *, absolute: bool) -> None:
        self._round = FullSync(
            self._port,
            self._replica,
            self._options,
            self.tree,
            number,
            absolute=absolute or not self._shares_reference,
            on_commit=self._round_ended,
        )

    def _round_ended(self, had_result: bool, is_final: bool) -> None:
        self.tally.full += had_result
        self._forget_violations()
        if self._reconciler and self._reconciler.plan:
            self._replica.apply_merge_plan(self._reconciler.plan)
            self._reconciler = None
        self._open_round(self._round.number + 1, absolute=False)
        if is_final:
            self._is_final = True
            if self._replica.wants:
                # Should the network split now, each part copies this model and keeps its bits.
                self._replica.standing = Standing.FINAL
                self._replica.sub_models = []
            self._on_final()
            self._acknowledge()
        self._release_learner()

    def _acknowledge(self) -> None:
        node = self._port.node
        if self._done == set(self.tree.children[node]):
            parent = self.tree.parents[node]
            if parent is None:
                self._on_all_done()
            else:
                self._port.send(parent, messages.Done(self._port.view.key))

    def _release_learner(self) -> None:
        replica = self._replica
        self._stop_resting()
        if self._asked_at_s is not None and not (
            0 < replica.barrier < messages.FINAL_BARRIER or replica.gossiping
        ):
            self.tally.waits_s.append(self._port.clock.time() - self._asked_at_s)
            self._asked_at_s = None
        self._notify()
