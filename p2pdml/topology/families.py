"""The named topologies. Each works from one learner upward, and is always connected."""

import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import networkx as nx

from p2pdml.errors import InputError
from p2pdml.topology.vocabulary import Graph, check_link_count


def knn(nodes: int, reach: int = 2) -> Graph:
    """A ring on which each learner links to the `reach` nearest on each side."""
    reach = min(reach, nodes // 2)
    check_link_count(min(nodes * reach, math.comb(nodes, 2)))
    graph: Graph = nx.circulant_graph(nodes, list(range(1, reach + 1)))
    return graph


def ring(nodes: int) -> Graph:
    return knn(nodes, 1)


def mesh(nodes: int) -> Graph:
    check_link_count(math.comb(nodes, 2))
    graph: Graph = nx.complete_graph(nodes)
    return graph


def tree(nodes: int, children: int = 2) -> Graph:
    graph: Graph = nx.empty_graph(nodes)
    graph.add_edges_from(((node - 1) // children, node) for node in range(1, nodes))
    return graph


def star(nodes: int) -> Graph:
    return hierarchical(nodes, max(nodes, 2))


def hierarchical(nodes: int, children: int | None = None) -> Graph:
    """Learners are the leaves of a tree of coordinators; by default one of two levels."""
    if children == 1:
        raise InputError("hierarchical:R needs R of 2 or more children for each coordinator")
    children = children or max(2, math.ceil(math.sqrt(nodes)))
    graph: Graph = nx.empty_graph(nodes)
    coordinators = itertools.count(-1, -1)
    waiting = [(next(coordinators), range(nodes))]
    for coordinator, learners in waiting:
        # The fewest full subtrees that hold these learners, then filled evenly.
        capacity = 1
        while capacity * children < len(learners):
            capacity *= children
        shares = math.ceil(len(learners) / capacity)
        cuts = [len(learners) * share // shares for share in range(shares + 1)]
        for start, stop in itertools.pairwise(cuts):
            if stop - start == 1:
                graph.add_edge(coordinator, learners[start])
            else:
                child = next(coordinators)
                graph.add_edge(coordinator, child)
                waiting.append((child, learners[start:stop]))
    return graph


def grid_columns(nodes: int) -> int:
    return math.ceil(math.sqrt(nodes))


def grid(nodes: int) -> Graph:
    """As square as `nodes` allows, filled row by row."""
    columns = grid_columns(nodes)
    graph: Graph = nx.empty_graph(nodes)
    graph.add_edges_from((node - 1, node) for node in range(nodes) if node % columns)
    graph.add_edges_from((node - columns, node) for node in range(columns, nodes))
    return graph


def random_regular(nodes: int, degree: int = 4, *, seed: int) -> Graph:
    if degree >= nodes - 1:
        return mesh(nodes)
    if degree == 1:
        raise InputError(
            f"random-regular:1 cannot connect {nodes} nodes; use a degree of 2 or more"
        )
    if nodes * degree % 2:
        raise InputError(
            f"no graph has {nodes} nodes of {degree} links each, as every link has two ends; "
            "make the degree or the number of nodes even"
        )
    check_link_count(nodes * degree // 2)
    chance = random.Random(seed)
    graph: Graph
    if degree == 2:
        # Only a single cycle is connected, and drawing one by chance is rare.
        graph = nx.cycle_graph(chance.sample(range(nodes), nodes))
    elif 2 * degree >= nodes:
        # Pairing at random gets stuck on dense graphs, which are always connected.
        graph = nx.complement(nx.random_regular_graph(nodes - 1 - degree, nodes, seed=chance))
    else:
        while not nx.is_connected(graph := nx.random_regular_graph(degree, nodes, seed=chance)):
            pass
    return graph


def small_world(nodes: int, reach: int = 2, rewiring: float = 0.1, *, seed: int) -> Graph:
    """Watts and Strogatz's graph: `knn`, with each link moved with probability `rewiring`."""
    if 2 * reach >= nodes - 1:
        return mesh(nodes)
    check_link_count(nodes * reach)
    graph: Graph = nx.watts_strogatz_graph(nodes, 2 * reach, rewiring, seed=seed)
    # Rewiring can cut parts off, nearly always so on a long thin ring.
    nx.add_path(graph, sorted(min(part) for part in nx.connected_components(graph)))
    return graph


@dataclass(frozen=True)
class Family:
    """`usage` names the arguments: P is a probability, any other letter a positive integer."""

    usage: str
    make: Callable[..., Graph]
    is_random: bool = False


FAMILIES = {
    family.usage.partition(":")[0]: family
    for family in (
        Family("ring", ring),
        Family("knn:K", knn),
        Family("tree:R", tree),
        Family("mesh", mesh),
        Family("star", star),
        Family("hierarchical:R", hierarchical),
        Family("random-regular:D", random_regular, is_random=True),
        Family("small-world:K:P", small_world, is_random=True),
        Family("grid", grid),
    )
}
