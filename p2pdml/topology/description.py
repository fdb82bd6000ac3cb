"""The figures by which topologies are compared."""

from dataclasses import dataclass

import networkx as nx
import numpy as np

from p2pdml.names import node_names
from p2pdml.topology.graphs import learner_count
from p2pdml.topology.vocabulary import Graph

# Searches that run side by side, one a bit, and the 64-bit operations to spend on all of them.
_SEARCHES = 256
_EXACT_DIAMETER_BUDGET = 400_000_000


@dataclass(frozen=True)
class Degree:
    min: int
    mean: float
    max: int


@dataclass(frozen=True)
class Description:
    """`diameter` is a lower bound if the graph is too large, and too irregular, to search."""

    learners: int
    coordinators: int
    links: int
    degree: Degree
    diameter: int
    diameter_is_exact: bool
    # Nodes whose failure would split the graph.
    cut_vertices: list[str]
    # One model up and one down each link of a spanning tree.
    model_messages_per_full_sync: int


def describe(graph: Graph) -> Description:
    degrees = [degree for _, degree in graph.degree]
    learners = learner_count(graph)
    diameter, is_exact = _diameter(graph)
    return Description(
        learners=learners,
        coordinators=len(graph) - learners,
        links=sum(degrees) // 2,
        degree=Degree(min(degrees), sum(degrees) / len(graph), max(degrees)),
        diameter=diameter,
        diameter_is_exact=is_exact,
        cut_vertices=node_names(nx.articulation_points(graph)),
        model_messages_per_full_sync=2 * (len(graph) - 1),
    )


def _diameter(graph: Graph) -> tuple[int, bool]:
    """networkx searches from every node, which takes minutes on 10,000 of them."""
    family, links = graph.graph.get("family"), graph.number_of_edges()
    if family == "grid":
        return nx.diameter(graph, usebounds=True), True
    # Two sweeps are exact on a tree, and wherever every node sees the same graph around it.
    at_least = nx.approximation.diameter(graph, seed=0)
    if family in ("ring", "knn", "mesh") or links == len(graph) - 1:
        return at_least, True
    if at_least * 2 * links * len(graph) / 64 > _EXACT_DIAMETER_BUDGET:
        return at_least, False
    return _longest_search(graph), True


def _longest_search(graph: Graph) -> int:
    """Search from every node, a bit each: a node is reached once a neighbour has been."""
    index = {node: position for position, node in enumerate(graph)}
    neighbours = np.array([index[other] for node in graph for other in (node, *graph[node])])
    starts = np.cumsum([0, *(len(graph[node]) + 1 for node in graph)])[:-1]
    longest = 0
    for first in range(0, len(graph), _SEARCHES):
        sources = np.eye(len(graph), _SEARCHES, -first, dtype=bool)
        reached = np.packbits(sources, axis=1).view(np.uint64).T.copy()
        hops = 0
        while (reached != reached[:, :1]).any():
            reached = np.bitwise_or.reduceat(reached.take(neighbours, axis=1), starts, axis=1)
            hops += 1
        longest = max(longest, hops)
    return longest
