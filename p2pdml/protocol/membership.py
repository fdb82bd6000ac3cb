"""Who is reachable.

Every node assumes that the roster's links are up, so a healthy network says nothing about them.
A node whose links differ floods a record of the difference. Records are passed on before any
message that depends on them, and links keep order, so a receiver always knows all that the sender
knew. If their views still differ, the sender's is the older one and is about to change. Dropping
such a message is therefore safe: on every change of view, all conversations start again.
"""

import logging
from collections.abc import Callable

from p2pdml.errors import PeerError
from p2pdml.names import NodeId, node_name, node_names
from p2pdml.options.sync import SyncOptions
from p2pdml.protocol.bridges import Bridges
from p2pdml.protocol.damping import LinkDamper
from p2pdml.protocol.messages import MAX_COUNT, LinkState
from p2pdml.protocol.transport import Clock, Timer, Transport
from p2pdml.protocol.view import Roster

log = logging.getLogger(__name__)


class Membership:
    def __init__(
        self,
        node: NodeId,
        roster: Roster,
        options: SyncOptions,
        transport: Transport,
        clock: Clock,
        on_change: Callable[[], None],
    ) -> None:
        self.roster = roster
        self.view = roster.intact
        self.linked: set[NodeId] = set()
        self._node = node
        self._options = options
        self._transport = transport
        self._clock = clock
        self._on_change = on_change
        self._records: dict[NodeId, LinkState] = {}
        self._bridges = Bridges(node, options.silence_s / 2, clock, self._dial)
        self._damper = LinkDamper(clock, options.silence_s, self._announce)
        # Neighbours that may simply not have started yet.
        self._awaited = set(roster.graph[node])
        self._patience: Timer | None = None
        self._has_seen_trouble = False

    def start(self, *, resumed: bool) -> None:
        self._wait_for_neighbours(self._options.start_timeout)
        self._dial()
        if resumed:
            # Any record ends the intact view, so that the first sync reconciles the checkpoints.
            self._adopt(LinkState(self._node, 0), self._node)

    def stop(self) -> None:
        self._bridges.stop()
        self._damper.stop()
        self._awaited.clear()
        self._wait_for_neighbours(0)

    def missing(self) -> list[NodeId]:
        return [node for node in self.roster.graph if node not in self.view.graph]

    def settling_s(self) -> float:
        """How long after a change of view to wait for missing nodes, before ending without them."""
        missing, graph, silence_s = self.missing(), self.roster.graph, self._options.silence_s
        reachable = self.view.graph.keys()
        is_cut_off = 2 * len(missing) >= len(graph) or any(
            reachable.isdisjoint(graph[node]) for node in missing
        )
        # Those behind a gap may well be alive, and a bridge to them takes time.
        return silence_s if is_cut_off else min(1.0, silence_s) if missing else 0.0

    def admits(self, peer: NodeId) -> bool:
        graph = self.roster.graph
        return peer in graph[self._node] or (self._may_bridge() and peer in graph)

    def link_up(self, peer: NodeId) -> None:
        self.linked.add(peer)
        if peer in self.view.graph and self._damper.suppress_if_unstable(peer):
            log.info(
                "%s leaves its unstable link to %s unused for now",
                node_name(self._node),
                node_name(peer),
            )
        self._awaited.discard(peer)
        if not self._awaited:
            self._wait_for_neighbours(0)
        if self._records or peer not in self.roster.graph[self._node]:
            self._announce(catch_up=peer)

    def link_down(self, peer: NodeId) -> None:
        self.linked.discard(peer)
        self._damper.record_failure(peer)
        self._announce()

    def change_roster(self, roster: Roster) -> None:
        self.roster = roster
        self._records = {node: r for node, r in self._records.items() if node in roster.graph}
        self._awaited.clear()
        self.renew()

    def renew(self) -> None:
        self._announce(always=True)

    def receive(self, peer: NodeId, record: LinkState) -> None:
        if max(len(record.down), len(record.bridges)) > len(self.roster.graph) + 1000:
            raise PeerError("it listed more links than there are nodes")
        if record.sequence > MAX_COUNT:
            raise PeerError("it sent a record with an impossible sequence number")
        known = self._records.get(record.origin)
        if record.origin not in self.roster.graph or (known is not None and record <= known):
            return
        if record.origin == self._node:
            # A record from this node's earlier life: outbid it.
            self._records[self._node] = record
            self.renew()
        else:
            self._adopt(record, peer)

    def _announce(self, *, always: bool = False, catch_up: NodeId | None = None) -> None:
        planned = set(self.roster.graph[self._node])
        usable = self.linked - self._damper.suppressed.keys()
        down = tuple(sorted(planned - usable - self._awaited))
        bridges = tuple(sorted(usable - planned))
        last = self._records.get(self._node) or LinkState(self._node, 0)
        record = LinkState(self._node, last.sequence + 1, down, bridges)
        is_news = always or (down, bridges) != (last.down, last.bridges)
        if catch_up is not None:
            # Never the outdated record, or a newcomer would for a moment think itself alone.
            known = self._records | {self._node: record} if is_news else self._records
            for each in known.values():
                self._transport.send(catch_up, each)
        if is_news:
            self._adopt(record, self._node if catch_up is None else catch_up)

    def _adopt(self, record: LinkState, source: NodeId) -> None:
        self._records[record.origin] = record
        for peer in sorted(self.linked - {source}):
            self._transport.send(peer, record)
        if record.sequence and not self._has_seen_trouble:
            # The run is under way, so a neighbour that stays away is lost, not late.
            self._has_seen_trouble = True
            self._wait_for_neighbours(self._options.silence_s / 2)
        view = self.roster.view(self._node, self._records)
        before, self.view = self.view, view
        self._log_change(set(before.graph), set(self.view.graph))
        self._dial()
        self._on_change()
        if self._damper.release_unreachable(view.graph):
            self._announce()

    def _log_change(self, before: set[NodeId], after: set[NodeId]) -> None:
        name = node_name(self._node)
        if gone := before - after:
            log.info("%s cannot reach %s", name, ", ".join(node_names(gone)))
        if back := after - before:
            log.info("%s can reach %s", name, ", ".join(node_names(back)))

    def _wait_for_neighbours(self, patience_s: float) -> None:
        if self._patience:
            self._patience.cancel()
        if self._awaited:
            self._patience = self._clock.call_later(patience_s, self._give_up_on_neighbours)

    def _give_up_on_neighbours(self) -> None:
        self._awaited.clear()
        self._announce()

    def _may_bridge(self) -> bool:
        return not (self._options.no_bridges or self.roster.has_coordinators)

    def _dial(self) -> None:
        wanted = set(self.roster.graph[self._node])
        if self._records and self._may_bridge():
            lost = wanted - self.linked - self._awaited
            wanted |= self._bridges.choose(self.roster.graph, self.view, lost)
        self._transport.want(wanted)
