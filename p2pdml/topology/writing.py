"""Graph files out. Nodes are written under their run names, with the user's names as labels."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx

from p2pdml.errors import InputError
from p2pdml.names import in_roster_order, is_coordinator, node_name
from p2pdml.topology.vocabulary import Graph, quoted


def export(graph: Graph, path: Path) -> bytes:
    """The content of a file named `path`, which `build` reads back as the same graph."""
    if (write := _WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"cannot export to {quoted(path.name)}; end it in {', '.join(_WRITERS)}")
    named: nx.Graph[str] = nx.Graph()
    for node in in_roster_order(graph):
        name = node_name(node)
        own = {key: value for key, value in graph.nodes[node].items() if value != name}
        named.add_node(name, **({"coordinator": True} if is_coordinator(node) else {}), **own)
    named.add_edges_from((node_name(a), node_name(b), link) for a, b, link in graph.edges.data())
    return f"{write(named)}\n".encode()


def _edge_list(graph: "nx.Graph[str]") -> str:
    nodes = [_line([name], own) for name, own in graph.nodes.data() if own or len(graph) == 1]
    return "\n".join(nodes + [_line([a, b], link) for a, b, link in graph.edges.data()])


def _line(names: list[str], attributes: dict[str, Any]) -> str:
    """
    >>> print(_line(["a"], {"label": 'the "big" one', "coordinator": True}))
    a label="the ""big"" one" coordinator=true
    """
    values = (
        '{}="{}"'.format(key, value.replace('"', '""'))
        if isinstance(value, str)
        else f"{key}={json.dumps(value)}"
        for key, value in attributes.items()
    )
    return " ".join([*names, *values])


def _node_link(graph: "nx.Graph[str]") -> str:
    return json.dumps(nx.node_link_data(graph, edges="edges"), indent=1, ensure_ascii=False)


def _graphml(graph: "nx.Graph[str]") -> str:
    lines = nx.generate_graphml(graph, named_key_ids=True)
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *lines])


_WRITERS: dict[str, Callable[["nx.Graph[str]"], str]] = {
    ".txt": _edge_list,
    ".edges": _edge_list,
    ".edgelist": _edge_list,
    ".graphml": _graphml,
    ".json": _node_link,
}
