"""One node's side of the protocol, from the first link to the last."""

from collections.abc import Callable

from p2pdml.errors import Error, PeerError
from p2pdml.names import NodeId, is_coordinator, node_name, node_names
from p2pdml.options.sync import SyncOptions
from p2pdml.protocol import messages
from p2pdml.protocol.agreements import Agreements, Merge
from p2pdml.protocol.membership import Membership
from p2pdml.protocol.moments import MomentReplica
from p2pdml.protocol.port import Port
from p2pdml.protocol.replica import Replica, Standing
from p2pdml.protocol.stalls import StallProber
from p2pdml.protocol.syncer import SYNCS_ON_THE_WAY, Syncer
from p2pdml.protocol.transport import Clock, Timer, Transport
from p2pdml.protocol.view import INTACT, Roster

# Neighbours may start syncing before this node has its model. A model has far fewer pieces.
MAX_EARLY_MESSAGES = 100_000
_AGREEMENTS = messages.Inquiry, messages.Offer, messages.Agreed
_PROBES = messages.Probe, messages.Busy


class Node:
    """A `Listener`. Calls `notify` whenever something that the learner may wait for has changed."""

    def __init__(
        self,
        node: NodeId,
        roster: Roster,
        options: SyncOptions,
        transport: Transport,
        clock: Clock,
        *,
        merge: Merge,
        notify: Callable[[], None],
    ) -> None:
        self.id = node
        self.membership = Membership(node, roster, options, transport, clock, self._change_view)
        self._port = Port(node, self.membership, transport, clock)
        self.agreements = Agreements(self._port, merge, self._is_everyone_here, self._agreed)
        self.syncer: Syncer | None = None
        # Set by the learner's thread.
        self.is_learner_waiting = False
        self.prober = StallProber(self._port, self._is_busy)
        self.is_closed = False
        self.failure: Error | None = None
        # Who was missing from the final sync; None before it.
        self.lost: list[NodeId] | None = None
        self._options = options
        self._clock = clock
        self._notify = notify
        self._early: list[tuple[NodeId, messages.Message]] = []
        self._deadline: Timer | None = None

    def start(self, agreed: dict[str, bytes] | None = None) -> None:
        """Begin linking up. `agreed` holds the agreements of an earlier life, to resume from."""
        self.agreements.results.update(agreed or {})
        if not agreed:
            # Neighbours give up on absent nodes at the timeout; their reports need a moment.
            grace_s = min(2.0, self._options.start_timeout / 4)
            self._set_deadline(self._options.start_timeout + grace_s, self._fail_to_start)
        self.membership.start(resumed=bool(agreed))

    def attach(
        self,
        replica: Replica,
        moments: MomentReplica | None = None,
        *,
        is_large: bool,
        starts_alike: bool,
    ) -> None:
        """Begin syncing `replica`. `starts_alike` says that all nodes began with equal models."""
        if self.is_closed:
            return
        averages = replica.gives = replica.wants = self._options.protocol in SYNCS_ON_THE_WAY
        is_late = self._port.view.key != INTACT and averages
        if replica.standing == Standing.FRESH:
            replica.awaits_start = is_late or not starts_alike
        else:
            replica.awaits_start = is_late
        if not replica.awaits_start:
            replica.standing = Standing.LIVE
        self._port.space = replica.space
        self.syncer = Syncer(
            self._port,
            replica,
            moments,
            self._options,
            is_large=is_large,
            notify=self._notify,
            on_final=self._note_lost,
            on_all_done=self._close,
        )
        early, self._early = self._early, []
        for peer, message in early:
            try:
                self.receive(peer, message)
            except PeerError as error:
                self.fail(PeerError(f"{node_name(peer)} broke the protocol: {error}"))
        self.syncer.advance()
        self._notify()

    def change_roster(self, roster: Roster) -> None:
        if self.is_closed:
            return
        if self.id in roster.graph:
            self.membership.change_roster(roster)
        else:
            self.fail(Error(f"{node_name(self.id)} has been removed from the network"))

    def fail(self, failure: Error) -> None:
        if not self.is_closed:
            self.failure = failure
            self.stop()

    def stop(self) -> None:
        """Take no further part. To the others this is a lost node, unless the run is over."""
        self.is_closed = True
        self._clear_deadline()
        self.membership.stop()
        if self.syncer:
            self.syncer.stop()
        self._notify()

    def link_up(self, peer: NodeId) -> None:
        if not self.is_closed:
            self.membership.link_up(peer)
            self._port.link_up(peer)
            self.room(peer)

    def link_down(self, peer: NodeId) -> None:
        if self.is_closed:
            return
        self._early = [(sender, message) for sender, message in self._early if sender != peer]
        if self._port.space is not None:
            self._port.space.forget(peer)
        self.membership.link_down(peer)

    def room(self, peer: NodeId) -> None:
        if self.syncer and not self.is_closed:
            self.syncer.advance()
            self.syncer.advance_moments()

    def receive(self, peer: NodeId, message: messages.Message) -> None:
        if self.is_closed:
            return
        if isinstance(message, messages.InView):
            if message.view != self._port.view.key:
                return
            if isinstance(message, _PROBES):
                self.prober.receive(peer, message)
                return
            if self.syncer and type(message) not in _AGREEMENTS:
                self.syncer.receive(peer, message)
                return
        if isinstance(message, _AGREEMENTS):
            self.agreements.receive(peer, message)
        elif isinstance(message, messages.LinkState):
            self.membership.receive(peer, message)
        elif isinstance(message, messages.Close):
            if self.lost is not None:
                self._close()
        elif self._port.space is not None and isinstance(message, messages.Supplement):
            try:
                self._port.space.absorb(message.content, peer)
            except ValueError as error:
                raise PeerError(f"it sent {error}") from error
        elif len(self._early) < MAX_EARLY_MESSAGES:
            self._early.append((peer, message))
        else:
            raise PeerError("it sent too much before the run began")

    def _change_view(self) -> None:
        view = self.membership.view
        self._port.change_view()
        self._early = [item for item in self._early if not isinstance(item[1], messages.InView)]
        if self.agreements.results and is_coordinator(self.id):
            self._clear_deadline()
            if not view.learners:
                self._set_deadline(self._options.start_timeout, self._fail_alone)
        self.agreements.change_view()
        if self.syncer:
            self.syncer.change_view()
            self.syncer.advance()
        self._notify()

    def _is_busy(self) -> bool:
        return not (self.is_learner_waiting or is_coordinator(self.id))

    def _is_everyone_here(self) -> bool:
        return len(self._port.view.graph) == len(self.membership.roster.graph)

    def _agreed(self) -> None:
        self._clear_deadline()
        self._notify()

    def _note_lost(self) -> None:
        self.lost = self.membership.missing()

    def _close(self) -> None:
        # On every link, so that no neighbour takes the hang-up for a crash.
        for peer in sorted(self.membership.linked):
            self._port.send(peer, messages.Close())
        self.stop()

    def _set_deadline(self, delay_s: float, callback: Callable[[], None]) -> None:
        self._deadline = self._clock.call_later(delay_s, callback)

    def _clear_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None

    def _fail_to_start(self) -> None:
        missing = ", ".join(node_names(self.membership.missing())) or "some node"
        self.fail(
            Error(
                f"{node_name(self.id)} waited {self._options.start_timeout:g} s and could not "
                f"reach {missing}; start every node, check their addresses, "
                "or raise --start-timeout"
            )
        )

    def _fail_alone(self) -> None:
        self.fail(Error(f"{node_name(self.id)} has lost every learner"))
