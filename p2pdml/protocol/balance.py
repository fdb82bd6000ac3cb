"""Balancing: a violator averages with a few other nodes, and no coordinator is needed.

One member of a group holds its running sum. While the mean is too far from the reference, the
holder invites a neighbour, and the sum moves on to it. A neighbour that leads nowhere else sends
its model instead. At a dead end the sum walks back through the group. The mean returns along the
edges used. On a star the sum moves to the hub, which pulls leaves: that is Algorithm 4.

A holder also accepts invitations, which merges two groups. It then waits for the inviter's sum, so
waits could form a cycle. They cannot, because a node that waits sends no invitation, and one whose
invitation is out accepts only higher-numbered inviters. Any other busy node declines at once.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain
from typing import Protocol

from p2pdml.errors import PeerError
from p2pdml.models.space import Model
from p2pdml.names import NodeId, is_coordinator
from p2pdml.protocol.group import Group
from p2pdml.protocol.messages import Answer, Invite, Release, Result, Sum
from p2pdml.protocol.port import Port
from p2pdml.protocol.replica import Replica, Snapshot
from p2pdml.protocol.transfer import (
    Assembly,
    Encoder,
    check_example_count,
    check_weight,
    decode,
    sole_payload,
)


class Outcome(Enum):
    BALANCED = auto()
    # The group grew to everyone, so its mean is the new reference.
    REBASED = auto()
    BOXED_IN = auto()
    ESCALATED = auto()


class Host(Protocol):
    """The rest of the node, as a balance sees it."""

    @property
    def needs_full_sync(self) -> bool: ...

    def balance_ended(self, outcome: Outcome, *, held_sum: bool) -> None: ...


@dataclass
class _Seat:
    """This node's place in a group."""

    own: Snapshot
    encoder: Encoder
    # None while the sum is with another member.
    group: Group | None
    fellows: list[NodeId] = field(default_factory=list)
    invited: set[NodeId] = field(default_factory=set)
    # Who accepted this node's invitation, and whose invitations it accepted.
    successor: NodeId | None = None
    expected: set[NodeId] = field(default_factory=set)
    incoming: dict[NodeId, tuple[Sum, list[Model]]] = field(default_factory=dict)
    result: Assembly | None = None


class Balancer:
    """One node's part in balances, within one view."""

    def __init__(
        self, port: Port, replica: Replica, host: Host, *, limit: int, error: float
    ) -> None:
        self.seat: _Seat | None = None
        # A coordinator's hedging counter: violations seen since the last full sync.
        self.violations_seen = 0
        self._port = port
        self._replica = replica
        self._space = replica.space
        self._host = host
        self._limit = limit
        self._error = error
        self._key = port.view.key
        self._graph = port.view.graph
        # Invitations go round the neighbours, so that the same ones are not always asked.
        self._turn = 0

    def begin(self) -> _Seat:
        replica = self._replica
        own = replica.snapshot()
        pieces = [
            replica.share(own, index, absolute=False, weight=own.weight)
            for index in range(self._space.piece_count)
        ]
        group = Group(pieces, own.weight, own.threshold, int(own.violated), {self._port.node})
        group.example_count, group.tick = own.example_count, replica.lineage.tick * own.violated
        self.seat = _Seat(own, Encoder(self._space, self._error), group)
        return self.seat

    def receive_invite(self, peer: NodeId, message: Invite) -> None:
        seat = self.seat
        if self._host.needs_full_sync or message.reference != self._replica.digest:
            accepted = False
        elif seat is None:
            seat, accepted = self.begin(), True
            if message.pull:
                self._hand_over(seat, peer)
                return
        else:
            is_inviting = bool(seat.invited) or seat.successor is not None
            accepted = seat.group is not None and (not is_inviting or peer > self._port.node)
        if seat is not None and accepted:
            seat.expected.add(peer)
        self._port.send(peer, Answer(self._key, accepted))

    def receive_answer(self, peer: NodeId, message: Answer) -> None:
        seat = self.seat
        if seat is None or seat.group is None or peer not in seat.invited:
            raise PeerError("it answered an invitation that it never got")
        seat.invited.remove(peer)
        if message.accepted:
            seat.successor = peer
        else:
            seat.group.declined.add(peer)

    def receive_sum(self, peer: NodeId, message: Sum) -> None:
        seat = self.seat
        if seat is None or not (
            peer in seat.expected or peer in (seat.invited if seat.group else seat.fellows)
        ):
            raise PeerError("it sent a sum that nobody asked for")
        head, pieces = seat.incoming.setdefault(peer, (message, []))
        payload = sole_payload(message, len(pieces), self._space)
        pieces.append(decode(self._space, payload, message.index))
        if len(pieces) < self._space.piece_count:
            return
        del seat.incoming[peer]
        group = self._read_group(peer, head, pieces)
        if seat.group is None:
            seat.group = group
            return
        if not group.members.isdisjoint(seat.group.members):
            raise PeerError("its sum would count a node twice")
        seat.group.merge(group, (self._port.node, peer))
        seat.fellows.append(peer)
        (seat.expected if peer in seat.expected else seat.invited).remove(peer)

    def receive_release(self, peer: NodeId, message: Release) -> None:
        seat = self.seat
        if seat is not None and peer in seat.expected:
            seat.expected.remove(peer)
        elif seat is not None and seat.group is None and peer in seat.fellows:
            self._release(seat, escalate=message.escalate, source=peer)
        else:
            raise PeerError("it ended a group that this node is not in")

    def receive_result(self, peer: NodeId, message: Result) -> None:
        seat = self.seat
        if seat is None or seat.group is not None or peer not in seat.fellows:
            raise PeerError("it sent the result of a group that this node is not in")
        check_example_count(message.example_count)
        seat.result = seat.result or self._assembly()
        seat.result.receive(message)
        self._tell_fellows(seat, message, peer)
        if seat.result.is_whole:
            self._commit(seat, seat.result, message)

    def advance(self) -> None:
        """If the sum is here and nothing is awaited, finish or take the next step."""
        seat = self.seat
        if seat is None or seat.group is None or seat.invited or seat.expected:
            return
        group, node, view = seat.group, self._port.node, self._port.view
        if is_coordinator(node):
            self.violations_seen += group.violations
            group.violations = 0
        hedges = self.violations_seen >= view.learners
        if not (seat.fellows or seat.own.violated):
            self._withdraw(seat)
            self.seat = None
        elif len(group.members) == len(self._graph) and group.weight:
            self._try_to_finish(seat, group, everyone=True)
        elif self._host.needs_full_sync:
            self._release(seat, escalate=True)
        elif hedges and node == view.hub and (rest := list(group.candidates(self._graph, node))):
            for peer in rest:
                self._invite(seat, group, peer)
        elif hedges:
            self._release(seat, escalate=True)
        elif not self._try_to_finish(seat, group, everyone=False):
            self._grow(seat, group)

    def _grow(self, seat: _Seat, group: Group) -> None:
        graph, node = self._graph, self._port.node
        if group.learners >= self._limit:
            self._release(seat, escalate=True)
            return
        if seat.successor is not None:
            self._hand_over(seat, seat.successor)
            return
        group.declined.update(set(graph[node]) - self._port.linked)
        choice = None
        for candidate in group.candidates(graph, node, self._turn):
            if group.is_dead_end(graph, candidate):
                choice = candidate
                break
            choice = candidate if choice is None else choice
        if choice is not None:
            self._turn = graph[node].index(choice) + 1
            self._invite(seat, group, choice)
        elif (hop := group.way_on(graph, node)) is not None:
            self._hand_over(seat, hop)
        else:
            self._release(seat, escalate=False)

    def _invite(self, seat: _Seat, group: Group, peer: NodeId) -> None:
        seat.invited.add(peer)
        pull = group.is_dead_end(self._graph, peer)
        self._port.send(peer, Invite(self._key, self._replica.digest, pull, group.tick))

    def _hand_over(self, seat: _Seat, peer: NodeId) -> None:
        group = seat.group
        assert group is not None
        seat.group = seat.successor = None
        if peer not in seat.fellows:
            seat.fellows.append(peer)
        head = (
            group.weight,
            group.threshold,
            group.violations,
            tuple(chain.from_iterable(group.edges)),
            tuple(sorted(group.declined - group.members)),
            group.example_count,
            group.tick,
        )
        for index, piece in enumerate(group.pieces):
            payloads = (seat.encoder.encode(piece, index)[0],)
            message = (
                Sum(self._key, index, payloads) if index else Sum(self._key, 0, payloads, *head)
            )
            self._port.send(peer, message)

    def _read_group(self, peer: NodeId, head: Sum, pieces: list[Model]) -> Group:
        check_weight(head.weight)
        check_example_count(head.example_count)
        members = {peer, *head.edges}
        edges = list(zip(head.edges[::2], head.edges[1::2], strict=False))
        if len(head.edges) != 2 * (len(members) - 1) or not members <= self._graph.keys():
            raise PeerError("its group is not a tree of known nodes")
        return Group(
            pieces,
            head.weight,
            head.threshold,
            head.violations,
            members,
            edges,
            set(head.declined),
            head.example_count,
            head.tick,
        )

    def _try_to_finish(self, seat: _Seat, group: Group, *, everyone: bool) -> bool:
        """Send the mean to all members, if it is close enough to the reference."""
        if not group.weight:
            return False
        space, reference = self._space, self._replica.reference
        means = [space.limit(piece / group.weight, reference) for piece in group.pieces]

        def is_safe(model: Model) -> bool:
            return space.distance(model, reference) <= group.threshold

        if not everyone:
            exact = None
            for index, mean in enumerate(means):
                exact = space.place(exact, index, mean, reference)
            if not is_safe(exact):
                return False
        encoder, result, messages = Encoder(space, self._error), self._assembly(), []
        for index, mean in enumerate(means):
            payload, decoded = encoder.encode(mean, index, group.weight)
            result.add(payload, decoded)
            example_count = group.example_count * everyone
            messages.append(Result(self._key, index, (payload,), everyone, example_count))
        if self._error and not everyone and not is_safe(result.model):
            return False
        for index, lost in encoder.residual.items():
            seat.encoder.owe(index, lost)
        self._withdraw(seat)
        for message in messages:
            self._tell_fellows(seat, message)
        self._commit(seat, result, messages[-1])
        return True

    def _assembly(self) -> Assembly:
        return Assembly(self._space, self._replica.reference, self._replica.digest)

    def _commit(self, seat: _Seat, result: Assembly, message: Result) -> None:
        replica, residual = self._replica, seat.encoder.residual
        if message.everyone:
            generation = replica.generation + 1
            replica.count_examples(message.example_count)
            replica.rebase(seat.own, result.model, residual, generation, result.digest(generation))
        else:
            replica.apply_balance(seat.own, result.model, residual)
        self._end(seat, Outcome.REBASED if message.everyone else Outcome.BALANCED)

    def _release(self, seat: _Seat, *, escalate: bool, source: NodeId | None = None) -> None:
        self._withdraw(seat)
        self._tell_fellows(seat, Release(self._key, escalate), source)
        self._end(seat, Outcome.ESCALATED if escalate else Outcome.BOXED_IN)

    def _withdraw(self, seat: _Seat) -> None:
        if seat.successor is not None:
            self._port.send(seat.successor, Release(self._key))

    def _tell_fellows(
        self, seat: _Seat, message: Result | Release, source: NodeId | None = None
    ) -> None:
        for fellow in seat.fellows:
            if fellow != source:
                self._port.send(fellow, message)

    def _end(self, seat: _Seat, outcome: Outcome) -> None:
        self.seat = None
        self._host.balance_ended(outcome, held_sum=seat.group is not None)
