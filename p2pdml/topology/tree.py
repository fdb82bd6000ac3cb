"""Spanning trees. Every node derives the same tree from the same graph, without talking.

These work on plain adjacency lists, so that node processes start without loading networkx.
"""

from dataclasses import dataclass

from p2pdml.names import Adjacency, NodeId

Parents = dict[NodeId, NodeId | None]


@dataclass(frozen=True)
class Tree:
    parents: Parents
    children: Adjacency

    def neighbours(self, node: NodeId) -> tuple[NodeId, ...]:
        parent = self.parents[node]
        return self.children[node] if parent is None else (*self.children[node], parent)


def breadth_first(graph: Adjacency, start: NodeId) -> Parents:
    """Each reachable node's parent, nearest nodes first."""
    parents: Parents = {start: None}
    frontier = [start]
    for node in frontier:
        for neighbour in graph[node]:
            if neighbour not in parents:
                parents[neighbour] = node
                frontier.append(neighbour)
    return parents


def path_up(parents: Parents, node: NodeId) -> list[NodeId]:
    """From `node` to the root."""
    path = [node]
    while (parent := parents[path[-1]]) is not None:
        path.append(parent)
    return path


def shallow_tree(graph: Adjacency) -> Tree:
    """Few hops from any node to the root: best when latency costs more than bytes.

    >>> shallow_tree({0: (1,), 1: (0, 2), 2: (1,)}).children
    {1: (0, 2), 0: (), 2: ()}
    """
    far_end = next(reversed(breadth_first(graph, min(graph))))
    across = breadth_first(graph, far_end)
    longest = path_up(across, next(reversed(across)))
    parents = breadth_first(
        graph, min(longest[(len(longest) - 1) // 2], longest[len(longest) // 2])
    )
    return Tree(parents, _children(parents))


def slim_tree(graph: Adjacency) -> Tree:
    """Few links at any node, a chain where one is found: best when bytes cost more than latency.

    A node sends one model for each of its tree links, so the widest node sets the pace.
    """
    start = min(graph, key=lambda node: (len(graph[node]), node))
    links: dict[NodeId, list[NodeId]] = {start: []}
    trail = [start]
    while trail:
        node = trail[-1]
        # Visiting poorly connected nodes first leaves fewer of them stranded as branches.
        unvisited = [(len(graph[n]), n) for n in graph[node] if n not in links]
        if unvisited:
            _, neighbour = min(unvisited)
            links[node].append(neighbour)
            links[neighbour] = [node]
            trail.append(neighbour)
        else:
            trail.pop()
    return shallow_tree({node: tuple(sorted(ends)) for node, ends in links.items()})


def _children(parents: Parents) -> Adjacency:
    children: dict[NodeId, list[NodeId]] = {node: [] for node in parents}
    for node, parent in parents.items():
        if parent is not None:
            children[parent].append(node)
    return {node: tuple(sorted(below)) for node, below in children.items()}
