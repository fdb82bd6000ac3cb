"""From a `--topology` value to a connected graph, its nodes numbered as in `p2pdml.names`.

networkx is loaded only to make a graph, so that a node, which has its roster, starts without it.
"""

import os
import re
from pathlib import Path

from p2pdml.errors import InputError
from p2pdml.names import Adjacency, in_roster_order, is_coordinator
from p2pdml.options.common import MAX_NODES, CommonOptions
from p2pdml.topology.vocabulary import Graph, quoted, suggestion


def build(spec: str, nodes: int | None, seed: int = 0) -> Graph:
    """The named topology with `nodes` learners, or the one in a graph file.

    `nodes=None` takes the file's own count, or the default one.

    >>> adjacency(build("star", 2))
    {0: (-1,), 1: (-1,), -1: (0, 1)}
    """
    if nodes is not None and not 1 <= nodes <= MAX_NODES:
        raise InputError(f"--nodes must be between 1 and {MAX_NODES:,}, not {nodes}")
    if is_file_spec(spec):
        return _from_file(spec, nodes)
    return _from_family(spec, nodes or CommonOptions.nodes, seed)


def is_file_spec(spec: str) -> bool:
    """A topology's name wins over a file of that name, which can be given as `./ring`.

    >>> [is_file_spec(spec) for spec in ("small-world:2:0.5", "rign", "sites.json")]
    [False, False, True]
    """
    from p2pdml.topology.families import FAMILIES

    name = spec.partition(":")[0]
    if name in FAMILIES:
        return False
    return os.path.exists(spec) or "." in name or os.path.basename(spec) != spec


def adjacency(graph: Graph) -> Adjacency:
    return {node: tuple(sorted(graph[node])) for node in in_roster_order(graph)}


def learner_count(graph: Graph) -> int:
    return sum(not is_coordinator(node) for node in graph)


def _from_file(path: str, nodes: int | None) -> Graph:
    from p2pdml.topology.reading import read_graph

    graph = read_graph(Path(os.path.expanduser(path)))
    if nodes not in (None, learners := learner_count(graph)):
        raise InputError(
            f"{quoted(path)} has {learners} learners, but --nodes is {nodes}; "
            "leave --nodes out, or change the file"
        )
    return graph


def _from_family(spec: str, nodes: int, seed: int) -> Graph:
    from p2pdml.topology.families import FAMILIES

    name, *texts = spec.split(":")
    if name not in FAMILIES:
        raise InputError(
            f"unknown topology {quoted(name)}{suggestion(name, FAMILIES)}; give a graph file or "
            f"one of {', '.join(family.usage for family in FAMILIES.values())}"
        )
    family = FAMILIES[name]
    letters = family.usage.split(":")[1:]
    if len(texts) > len(letters):
        raise InputError(f"topology {quoted(spec)} has too many arguments; write {family.usage}")
    arguments = [
        _argument(text, letter, family.usage) for text, letter in zip(texts, letters, strict=False)
    ]
    graph = family.make(nodes, *arguments, **({"seed": seed} if family.is_random else {}))
    graph.graph["family"] = name
    return graph


def _argument(text: str, letter: str, usage: str) -> float:
    if letter == "P":
        if re.fullmatch(r"[0-9]*\.?[0-9]+", text) and float(text) <= 1:
            return float(text)
        raise InputError(f"in {usage}, P must be a probability from 0 to 1, not {quoted(text)}")
    if re.fullmatch(r"[0-9]{1,18}", text) and int(text) > 0:
        return int(text)
    raise InputError(f"in {usage}, {letter} must be a whole number from 1 up, not {quoted(text)}")
