"""What a graph may hold, how large it may be, and how its parts are named in messages."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, TypeVar

from p2pdml.errors import InputError
from p2pdml.names import NodeId, node_name
from p2pdml.wording import closest

if TYPE_CHECKING:
    import networkx as nx

type Graph = nx.Graph[NodeId]
Node = TypeVar("Node", bound=Hashable)

NODE_KEYS = ("label", "coordinator", "speed", "bandwidth_mbit")
LINK_KEYS = ("latency_ms",)

# A full mesh of 2,048 nodes fits.
MAX_LINKS = 2_100_000
MAX_FILE_BYTES = 64 * 2**20
MAX_LINE_CHARACTERS = 10_000
MAX_NAME_CHARACTERS = 200
MAX_NESTING = 32


def check_link_count(links: int) -> None:
    if links > MAX_LINKS:
        raise InputError(
            f"the topology has {links:,} links, and the limit is {MAX_LINKS:,}; "
            "use fewer nodes or a sparser one, such as random-regular:8"
        )


def label(graph: Graph, node: NodeId) -> str:
    """What the user calls `node`, if that says more than its number; otherwise its run name."""
    own = str(graph.nodes[node].get("label", node))
    return node_name(node) if own == str(node) else own


def middle(graph: "nx.Graph[Node]") -> Node:
    """Halfway along a long path found by two sweeps. On a tree, that is its centre."""
    import networkx as nx

    start = end = next(iter(graph))
    for _ in range(2):
        hops = nx.single_source_shortest_path_length(graph, start)
        end, start = start, max(hops, key=hops.__getitem__)
    path = nx.shortest_path(graph, start, end)
    return path[len(path) // 2]


def quoted(value: object) -> str:
    """A user's value for a message: short, and with control characters spelt out."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def suggestion(word: str, known: Iterable[str]) -> str:
    """
    >>> suggestion("Sped", NODE_KEYS)
    " (did you mean 'speed'?)"
    """
    close = closest(word[:MAX_NAME_CHARACTERS].lower(), known)
    return f" (did you mean {close!r}?)" if close else ""
