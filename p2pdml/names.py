"""Nodes are numbered: learners from 0 upward (their rank), coordinators from -1 downward."""

from collections.abc import Iterable, Mapping

NodeId = int
Adjacency = Mapping[NodeId, tuple[NodeId, ...]]


def is_coordinator(node: NodeId) -> bool:
    return node < 0


def node_name(node: NodeId) -> str:
    """
    >>> node_name(3), node_name(-1)
    ('node-3', 'coordinator-0')
    """
    return f"coordinator-{-1 - node}" if is_coordinator(node) else f"node-{node}"


def node_id(name: str) -> NodeId:
    """Undo `node_name`; raise ValueError for any other text."""
    role, _, number = name.partition("-")
    node = int(number) if role == "node" else -1 - int(number)
    if node_name(node) != name:
        raise ValueError(f"{name!r} is not a node's name")
    return node


def in_roster_order(nodes: Iterable[NodeId]) -> list[NodeId]:
    """Learners by rank, then coordinators."""
    return sorted(nodes, key=lambda node: (is_coordinator(node), abs(node)))


def node_names(nodes: Iterable[NodeId]) -> list[str]:
    return [node_name(node) for node in in_roster_order(nodes)]
