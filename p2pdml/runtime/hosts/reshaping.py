"""How the graph changes when a node comes or goes."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from p2pdml.errors import InputError
from p2pdml.names import Adjacency, NodeId, is_coordinator, node_name
from p2pdml.topology import graphs

Addresses = Mapping[NodeId, str | None]


def check_dialable(graph: Adjacency, addresses: Addresses) -> None:
    if pair := _undialable(graph, addresses):
        raise InputError(
            f"{node_name(pair[0])} and {node_name(pair[1])} would be neighbours, and neither has "
            "an address; give one of them an address, or link them to nodes that have one"
        )


def with_node(
    graph: Adjacency,
    node: NodeId,
    addresses: Addresses,
    links: Collection[NodeId],
    spec: str,
    seed: int,
) -> Adjacency:
    """Unless `links` are given, a ring stays a ring, and so on; else the least busy take it."""
    if not links and (rebuilt := _rebuilt(graph, [*graph, node], addresses, spec, seed)):
        return rebuilt
    if not links:
        hubs = [n for n in graph if is_coordinator(n) and not all(map(is_coordinator, graph[n]))]
        by_load = sorted(hubs or graph, key=lambda n: len(graph[n]))
        dialable = [n for n in by_load if addresses[n] or addresses[node]] or by_load
        links = dialable[: 1 if hubs else 2]
    return _linked({**graph, node: ()}, [(node, other) for other in links])


def without_node(
    graph: Adjacency, node: NodeId, addresses: Addresses, spec: str, seed: int
) -> Adjacency:
    """Where the named topology cannot be kept, the node's neighbours close the gap."""
    rest = {n: tuple(e for e in ends if e != node) for n, ends in graph.items() if n != node}
    if rebuilt := _rebuilt(graph, list(rest), addresses, spec, seed):
        return rebuilt
    chain = [n for n in graph[node] if addresses[n]] or graph[node][:1]
    callers = [(chain[i % len(chain)], n) for i, n in enumerate(graph[node]) if n not in chain]
    return _linked(rest, [*pairwise(chain), *callers])


def _rebuilt(
    graph: Adjacency, nodes: Sequence[NodeId], addresses: Addresses, spec: str, seed: int
) -> Adjacency | None:
    """The named topology over `nodes`, if `graph` is still that topology and it can be dialled."""

    def build(members: Sequence[NodeId]) -> Adjacency:
        ranks = graphs.adjacency(graphs.build(spec, len(members), seed))
        return {members[r]: tuple(members[end] for end in ends) for r, ends in ranks.items()}

    # Another count of learners could call for coordinators that have no hosts.
    if graphs.is_file_spec(spec) or is_coordinator(min(graph)):
        return None
    try:
        rebuilt = build(nodes) if build(list(graph)) == graph else None
    except InputError:  # Some topologies do not exist at every size.
        return None
    return None if rebuilt is None or _undialable(rebuilt, addresses) else rebuilt


def _linked(graph: Adjacency, links: Collection[tuple[NodeId, NodeId]]) -> Adjacency:
    ends = {node: set(neighbours) for node, neighbours in graph.items()}
    for a, b in links:
        ends[a].add(b)
        ends[b].add(a)
    return {node: tuple(sorted(neighbours)) for node, neighbours in ends.items()}


def _undialable(graph: Adjacency, addresses: Addresses) -> tuple[NodeId, NodeId] | None:
    pairs = ((a, b) for a in graph if not addresses[a] for b in graph[a] if not addresses[b])
    return next(pairs, None)
