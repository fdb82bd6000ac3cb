"""Where a drawing puts each node. Every placement fits the square from -1 to 1."""

import math
from dataclasses import dataclass
from typing import Literal

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from p2pdml.names import NodeId, in_roster_order
from p2pdml.topology.families import grid_columns
from p2pdml.topology.vocabulary import Graph, middle

Point = NDArray[np.float64]

_MOST_LEAVES_IN_A_ROW = 12
# Kamada and Kawai's method takes time and memory quadratic in the nodes.
_MOST_SPRUNG_NODES = 300


@dataclass(frozen=True)
class Placement:
    """On a "circle", links may need to bend; "radial" is round too, but keeps them straight."""

    shape: Literal["circle", "radial", "layers", "free"]
    points: dict[NodeId, Point]


def place(graph: Graph) -> Placement:
    family = graph.graph.get("family")
    if len(graph) == 1:
        return Placement("free", {node: np.zeros(2) for node in graph})
    if family == "grid":
        columns = grid_columns(len(graph))
        return _fitted({n: np.array([n % columns, -(n // columns)], float) for n in graph})
    if family not in ("ring", "knn", "mesh", "small-world"):
        if graph.number_of_edges() == len(graph) - 1:
            return _tree(graph)
        if len(graph) <= _MOST_SPRUNG_NODES:
            return _fitted(nx.kamada_kawai_layout(graph))
    order = enumerate(in_roster_order(graph))
    points = {node: _on_circle(index / len(graph)) for index, node in order}
    return Placement("radial" if family == "mesh" else "circle", points)


def _on_circle(turns: float) -> Point:
    """Clockwise from the top."""
    return np.array([math.sin(math.tau * turns), math.cos(math.tau * turns)])


def _fitted(points: dict[NodeId, Point]) -> Placement:
    stacked = np.array(list(points.values()), dtype=float)
    low, high = stacked.min(axis=0), stacked.max(axis=0)
    fitted = (2 * stacked - low - high) / (high - low).max()
    return Placement("free", dict(zip(points, fitted, strict=True)))


def _tree(graph: Graph) -> Placement:
    """Leaves are spaced evenly, and each parent sits over the middle of its children."""
    root = -1 if -1 in graph else 0 if "family" in graph.graph else middle(graph)
    depth = nx.single_source_shortest_path_length(graph, root)
    across: dict[NodeId, float] = {}
    leaves = 0
    for node in nx.dfs_postorder_nodes(graph, root):
        if children := [across[other] for other in graph[node] if depth[other] > depth[node]]:
            across[node] = (min(children) + max(children)) / 2
        else:
            across[node], leaves = leaves, leaves + 1
    height = max(depth.values())
    if leaves > _MOST_LEAVES_IN_A_ROW or (height == 1 and leaves > 2):
        points = {node: _on_circle(across[node] / leaves) * depth[node] / height for node in graph}
        return Placement("radial", points)
    rise = min(0.6, 2 / height)
    pitch = 2 / max(leaves - 1, 2)
    points = {
        node: np.array(
            [pitch * (across[node] - (leaves - 1) / 2), rise * (height / 2 - depth[node])]
        )
        for node in graph
    }
    return Placement("layers", points)
