"""The network as a node believes it to be."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import xxhash

from p2pdml.names import Adjacency, NodeId, is_coordinator
from p2pdml.protocol.messages import LinkState
from p2pdml.topology.tree import Tree, breadth_first, shallow_tree, slim_tree

INTACT = 0


@dataclass(frozen=True, eq=False)
class View:
    """The nodes that can reach each other, and the links between them.

    Nodes whose keys are equal have the same graph, and so the same trees.
    """

    key: int
    graph: Adjacency

    @cached_property
    def shallow_tree(self) -> Tree:
        return shallow_tree(self.graph)

    @cached_property
    def slim_tree(self) -> Tree:
        return slim_tree(self.graph)

    @cached_property
    def learners(self) -> int:
        return sum(not is_coordinator(node) for node in self.graph)

    @cached_property
    def hub(self) -> NodeId | None:
        """The coordinator of a star, which sees every violation."""
        centre = min(self.graph)
        leaves = sum(len(ends) == 1 for node, ends in self.graph.items() if node != centre)
        is_star = len(self.graph[centre]) == leaves == self.learners == len(self.graph) - 1
        return centre if is_coordinator(centre) and is_star else None


@dataclass(frozen=True, eq=False)
class Roster:
    """The topology as planned. Its version rises when a node is added or removed."""

    graph: Adjacency
    version: int = 1

    @cached_property
    def intact(self) -> View:
        return View(INTACT, self.graph)

    @cached_property
    def has_coordinators(self) -> bool:
        return is_coordinator(min(self.graph))

    def view(self, node: NodeId, records: Mapping[NodeId, LinkState]) -> View:
        """What `node` can reach. A link counts only if both its ends count it."""
        if not records:
            return self.intact
        claims = {origin: set(ends) for origin, ends in self.graph.items()}
        for origin, record in records.items():
            claims[origin] = claims[origin].difference(record.down).union(record.bridges)
        usable = {
            origin: tuple(sorted(end for end in ends if origin in claims.get(end, ())))
            for origin, ends in claims.items()
        }
        # Records only ever rise, so a key never comes back and a stale message stays stale.
        known = [(r.origin, r.sequence, r.down, r.bridges) for r in sorted(records.values())]
        key = xxhash.xxh3_64_intdigest(repr(known).encode(), seed=self.version) or 1
        return View(key, {member: usable[member] for member in breadth_first(usable, node)})
