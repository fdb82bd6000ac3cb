"""The full sync: models flow up a spanning tree, and their aggregate flows down.

Rounds are numbered within a view. A node enters a round once its children have, and it has either
been woken by a violator or arrived at a barrier or the end of its data. It enters once, whatever
the reason, and sums always meet at the tree's root, so any number of initiators cause one sync.
Each piece is added up and passed on as it arrives, so a large model moves up and down at once.
A node applies the result only when it has every piece.

A crash on the way down leaves nodes on different references. So the first round of a changed view
averages absolute, uncompressed models, and every other round drifts from a named reference.
"""

from collections.abc import Callable

from msgspec import structs

from p2pdml.errors import PeerError
from p2pdml.models.space import Model, Payload
from p2pdml.names import NodeId
from p2pdml.options.sync import SyncOptions
from p2pdml.protocol.aggregate import aggregate
from p2pdml.protocol.messages import FINAL_BARRIER, MAX_COUNT, STREAM_BARRIER, Down, Up, Wake
from p2pdml.protocol.outer_step import ADAPTIVE_GAIN_FACTOR, MAX_CODING_ERROR, get_gain
from p2pdml.protocol.port import Port
from p2pdml.protocol.replica import Replica
from p2pdml.protocol.transfer import (
    Assembly,
    Encoder,
    check_example_count,
    check_order,
    check_weight,
    decode,
)
from p2pdml.topology.tree import Tree

MAX_MODELS_PER_SYNC = 1_000_000

# Takes whether there was a result, and whether the run is over.
OnCommit = Callable[[bool, bool], None]


class FullSync:
    """One round, as one node sees it."""

    def __init__(
        self,
        port: Port,
        replica: Replica,
        options: SyncOptions,
        tree: Tree,
        number: int,
        *,
        absolute: bool,
        on_commit: OnCommit,
    ) -> None:
        self.number = number
        self.woken = False
        self.entered = False
        # The tick up to which the first node to wake this one needs everyone's training.
        self.tick = 0
        self._port = port
        self._replica = replica
        self._space = replica.space
        self._options = options
        self._parent = tree.parents[port.node]
        self._children = tree.children[port.node]
        self._absolute = absolute
        self._on_commit = on_commit
        self._adds_up = options.aggregate == "mean"
        self._heads: dict[NodeId, Up] = {}
        self._received: dict[NodeId, int] = {}
        self._pieces: dict[int, dict[NodeId, list[Model]]] = {}
        self._passed_on = 0

    def wake(self, source: NodeId | None = None, *, tick: int = 0) -> None:
        if self.woken:
            return
        self.woken, self.tick = True, tick
        message = Wake(self._port.view.key, self.number, tick)
        for child in self._children:
            if child != source and child not in self._heads:
                self._port.send(child, message)
        if self._parent is not None and self._parent != source:
            self._port.send(self._parent, message)

    def receive(self, peer: NodeId, message: Up | Down | Wake) -> None:
        if isinstance(message, Wake):
            if message.round == self.number:
                self.wake(peer, tick=min(message.tick, MAX_COUNT))
            return
        if max(message.generation, message.barrier) > MAX_COUNT:
            raise PeerError(f"its generation or barrier exceeds MAX_COUNT ({MAX_COUNT})")
        check_example_count(message.example_count)
        if isinstance(message, Up):
            self._receive_up(peer, message)
        else:
            self._receive_down(peer, message)

    def _receive_up(self, child: NodeId, message: Up) -> None:
        if message.round != self.number or child not in self._children:
            raise PeerError(f"it sent a sum for round {message.round} out of turn")
        check_order(message, self._received.get(child, 0), self._space)
        weights = self._heads.setdefault(child, message).weights
        most = 1 if self._adds_up else MAX_MODELS_PER_SYNC
        if not len(message.payloads) == len(weights) <= most:
            raise PeerError(f"it sent {len(message.payloads)} models with {len(weights)} weights")
        for weight in message.weights:
            check_weight(weight)
        self._received[child] = message.index + 1 if weights else self._space.piece_count
        decoded = [decode(self._space, payload, message.index) for payload in message.payloads]
        if decoded:
            self._pieces.setdefault(message.index, {})[child] = decoded

    def _receive_down(self, peer: NodeId, message: Down) -> None:
        if message.round != self.number or peer != self._parent or not self.entered:
            raise PeerError(f"it sent a result for round {message.round} out of turn")
        if message.index >= self._passed_on < self._piece_count:
            raise PeerError("it sent a result before it had the sum")
        max_gain = ADAPTIVE_GAIN_FACTOR * self._port.view.learners
        if message.gain and (self._absolute or not 1 <= message.gain <= max_gain):
            raise PeerError(f"gain {message.gain} is not between 1 and {max_gain}")
        if message.payloads:
            self._result.receive(message)
        elif self._result.count:
            raise PeerError("it broke off a result")
        self._pass_down(message)

    def advance(self, *, may_enter: bool, may_end_run: bool = True) -> None:
        """Enter the round if it is time, and pass on every piece that is complete."""
        if not self.entered:
            replica = self._replica
            if len(self._heads) < len(self._children) or not self._port.view.learners:
                return
            if not (may_enter and (self.woken or replica.barrier)):
                return
            barriers = (head.barrier for head in self._heads.values())
            is_last = replica.finished and min(barriers, default=FINAL_BARRIER) == FINAL_BARRIER
            if is_last and self._parent is None and not may_end_run:
                return
            for head in self._heads.values():
                if head.reference != replica.digest and not self._absolute:
                    self._port.start_over()
                    return
            self._enter()
        while self._passed_on < self._piece_count:
            index = self._passed_on
            if len(self._pieces.get(index, ())) < self._givers:
                return
            if index and self._parent is not None and not self._port.has_room(self._parent):
                return
            self._passed_on += 1
            terms = self._terms(index)
            if self._parent is None:
                self._conclude(index, terms)
            else:
                self._send_up(self._parent, index, terms)

    def _enter(self) -> None:
        self.entered = True
        replica = self._replica
        own = self._own = replica.snapshot()
        standing, weight = replica.claim() if self._absolute else (0, own.weight)
        gives = own.gives and (weight > 0 or (self._adds_up and bool(replica.residual)))
        self._barrier, self._wants = own.barrier, own.wants
        self._example_count = max(0.0, own.example_count) * own.gives
        self._square_sum = own.weight * own.outer_drift
        self._is_adaptive = replica.is_adaptive
        self._generation, self._standing, self._givers = replica.generation, standing * gives, 0
        for head in self._heads.values():
            self._barrier = min(self._barrier, head.barrier)
            self._wants |= head.wants
            self._givers += bool(head.weights)
            self._generation = max(self._generation, head.generation)
            self._standing = max(self._standing, head.standing)

        self._own_weight = weight if gives and standing == self._standing else None
        weights = [weight] * (len(replica.sub_models) or 1) if self._own_weight is not None else []
        self._counted: list[NodeId] = []
        # Float addition depends on order, so the order of arrival must not reach the sum.
        for child in self._children:
            head = self._heads[child]
            self._example_count += head.example_count
            self._square_sum += head.square_sum
            self._is_adaptive |= head.adaptive
            if head.weights and head.standing == self._standing:
                self._counted.append(child)
                weights += head.weights
        self._weights = (sum(weights),) if self._adds_up and weights else tuple(weights)
        self._piece_count = self._space.piece_count if weights else 1

        # No later sum could make up for rounding in the last one.
        is_exact = self._absolute or self._barrier == FINAL_BARRIER
        error = min(self._options.compress, MAX_CODING_ERROR if self._square_sum else 1.0)
        self._encoder = Encoder(self._space, 0.0 if is_exact else error)
        self._origin = None if self._absolute else replica.reference
        self._result = Assembly(self._space, self._origin, replica.digest)
        self._gathered: list[Model] = [None] * len(self._weights)

    def _terms(self, index: int) -> list[Model]:
        """Piece `index` of this subtree's sum, or of each of its models."""
        replica, terms = self._replica, []
        if self._own_weight is not None:
            if replica.sub_models:
                terms = [self._space.piece(model, index) for model in replica.sub_models]
            else:
                weight = self._own_weight if self._adds_up else 1.0
                terms = [replica.share(self._own, index, absolute=self._absolute, weight=weight)]
        below = self._pieces.pop(index, {})
        for child in self._counted:
            terms += below[child]
        if not self._adds_up or len(terms) < 2:
            return terms
        # Only this node's own share may be changed in place.
        is_own = self._own_weight is not None and not replica.sub_models
        total = terms.pop(0) if is_own else terms.pop(0) + terms.pop(0)
        for term in terms:
            total += term
        return [total]

    def _send_up(self, parent: NodeId, index: int, terms: list[Model]) -> None:
        payloads = tuple([self._encoder.encode(term, index)[0] for term in terms])
        key = self._port.view.key
        if index:
            self._port.send(parent, Up(key, index, payloads, self.number))
            return
        head = Up(
            key,
            0,
            payloads,
            self.number,
            self._weights,
            0 if self._absolute else self._replica.digest,
            self._generation if self._absolute else 0,
            self._standing,
            self._barrier,
            self._wants,
            self._example_count,
            square_sum=self._square_sum,
            adaptive=self._is_adaptive,
        )
        self._port.send(parent, head)

    def _conclude(self, index: int, terms: list[Model]) -> None:
        """At the root: turn terms into the result."""
        space, total = self._space, sum(self._weights)
        if not total:
            self._passed_on = self._piece_count
            self._pass_down(self._down(0, ()))
        elif self._adds_up:
            self._announce(index, space.limit(terms[0] / total, self._origin), total)
        else:
            self._gathered = [
                space.place(model, index, term, None)
                for model, term in zip(self._gathered, terms, strict=True)
            ]
            if index + 1 == space.piece_count:
                centre = aggregate(self._options.aggregate, self._gathered, self._weights)
                for part in range(space.piece_count):
                    self._announce(part, space.piece(centre, part), total)

    def _announce(self, index: int, piece: Model, total_weight: float) -> None:
        payload, decoded = self._encoder.encode(piece, index, total_weight)
        self._result.add(payload, decoded)
        message = self._down(index, (payload,))
        if self._square_sum and self._result.is_whole and not (self._absolute or self._barrier):
            lineage = self._replica.lineage
            gain = get_gain(
                self._square_sum / total_weight,
                self._space.distance(self._result.model, self._origin),
                self._space.get_squared_norm(self._origin),
                self._port.view.learners * (ADAPTIVE_GAIN_FACTOR if self._is_adaptive else 1),
                lineage.tick / max(1, lineage.length),
            )
            message = structs.replace(message, gain=gain)
        self._pass_down(message)

    def _down(self, index: int, payloads: tuple[Payload, ...]) -> Down:
        key, generation = self._port.view.key, self._generation + 1
        return Down(
            key, index, payloads, self.number, generation, self._barrier, self._example_count
        )

    def _pass_down(self, message: Down) -> None:
        last = not message.payloads or self._result.is_whole
        for child in self._children:
            if self._heads[child].wants:
                self._port.send(child, message)
            elif last:
                notice = structs.replace(message, index=0, payloads=(), generation=0)
                self._port.send(child, notice)
        if last:
            self._commit(message)

    def _commit(self, message: Down) -> None:
        replica, result = self._replica, self._result
        own_barrier = self._own.barrier
        replica.count_examples(message.example_count)
        if result.is_whole and self._own.wants:
            gain = max(1.0, message.gain)
            result.extrapolate(gain)
            replica.rebase(
                self._own,
                result.model,
                self._encoder.residual,
                message.generation,
                result.digest(message.generation),
                barrier=message.barrier,
                gain=gain,
            )
        is_final = message.barrier == FINAL_BARRIER
        is_released = message.barrier and own_barrier in (message.barrier, STREAM_BARRIER)
        if is_released and not is_final:
            replica.barrier = 0
        self._on_commit(result.is_whole, is_final)
