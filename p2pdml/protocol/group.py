"""A balancing group's running sum, and where it should go next."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from p2pdml.models.space import Model
from p2pdml.names import Adjacency, NodeId, is_coordinator
from p2pdml.topology.tree import breadth_first, path_up


@dataclass
class Group:
    # The weighted sum of the members' drifts.
    pieces: list[Model]
    weight: float
    # The strictest member's.
    threshold: float
    # Violations that no coordinator has counted yet.
    violations: int
    members: set[NodeId]
    edges: list[tuple[NodeId, NodeId]] = field(default_factory=list)
    declined: set[NodeId] = field(default_factory=set)
    # The members' examples that no reference holds yet.
    example_count: float = 0.0
    # The tick of the latest violation.
    tick: int = 0

    @property
    def learners(self) -> int:
        return sum(not is_coordinator(member) for member in self.members)

    def merge(self, other: "Group", edge: tuple[NodeId, NodeId]) -> None:
        self.pieces = [a + b for a, b in zip(self.pieces, other.pieces, strict=True)]
        self.weight += other.weight
        self.threshold = min(self.threshold, other.threshold)
        self.violations += other.violations
        self.example_count += other.example_count
        self.tick = max(self.tick, other.tick)
        self.members |= other.members
        self.edges += [*other.edges, edge]
        self.declined |= other.declined

    def candidates(self, graph: Adjacency, member: NodeId, start: int = 0) -> Iterator[NodeId]:
        """The member's neighbours that may yet join, going round from place `start`."""
        ends = graph.get(member, ())
        for end in chain(ends[start:], ends[:start]):
            if end not in self.members and end not in self.declined:
                yield end

    def is_dead_end(self, graph: Adjacency, candidate: NodeId) -> bool:
        """Whether the sum could only come straight back from this candidate."""
        return self.members.issuperset(graph[candidate])

    def way_on(self, graph: Adjacency, holder: NodeId) -> NodeId | None:
        """The first hop to the nearest other member with a candidate; None if boxed in."""
        links: dict[NodeId, tuple[NodeId, ...]] = dict.fromkeys(self.members, ())
        for a, b in self.edges:
            links[a] += (b,)
            links[b] += (a,)
        parents = breadth_first(links, holder)
        for member in parents:
            if member != holder and next(self.candidates(graph, member), None) is not None:
                return path_up(parents, member)[-2]
        return None
