"""A graph in a file's own names. Every format's reader fills one in, so all get the same checks."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import networkx as nx

from p2pdml.errors import InputError
from p2pdml.names import NodeId
from p2pdml.options.common import MAX_NODES
from p2pdml.topology.vocabulary import (
    LINK_KEYS,
    MAX_NAME_CHARACTERS,
    NODE_KEYS,
    Graph,
    check_link_count,
    middle,
    quoted,
    suggestion,
)
from p2pdml.wording import first_of

# What graph editors add, and room for remarks. None of it bears on a run.
_DECORATIONS = frozenset(
    {"comment", "comments", "description", "note", "notes", "remark", "remarks", "url"}
    | {"name", "id", "key", "label", "edgelabel", "edgeid"}
    | {"x", "y", "z", "pos", "size", "shape", "color", "colour", "r", "g", "b"}
)
# Editors put these on every link. Another weight would be meant to change the run.
_EMPTY_PHRASES = {"weight": ("1", "1.0"), "type": ("directed", "undirected")}

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_COORDINATOR_NAME = re.compile(r"coordinator-[0-9]+|-[1-9][0-9]*")
_NUMBERED_NAME = re.compile(r"([^0-9]*)([0-9]+)")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# With three digits after it, a comma could as well separate thousands.
_DECIMAL_COMMA = re.compile(r"[0-9]+,([0-9]{1,2}|[0-9]{4,})")
_SHOWN = 5


class Sketch:
    def __init__(self) -> None:
        self._graph: nx.Graph[str] = nx.Graph()
        self._spellings: dict[str | float, str] = {}
        self._links = 0

    def add_node(self, name: object, attributes: Mapping[str, Any]) -> None:
        node = self._node(name)
        _merge(self._graph.nodes[node], _checked(attributes, "node"))

    def add_link(self, source: object, target: object, attributes: Mapping[str, Any]) -> None:
        """Links run both ways, so a repeated or reversed one is the same link."""
        ends = self._node(source), self._node(target)
        if ends[0] == ends[1]:
            raise InputError(f"{quoted(ends[0])} is linked to itself; remove that link")
        self._links += not self._graph.has_edge(*ends)
        check_link_count(self._links)
        self._graph.add_edge(*ends)
        if attributes:
            _merge(self._graph.edges[ends], _checked(attributes, "link"))

    def declare_node(self, name: object, attributes: Mapping[str, Any]) -> None:
        """For formats that list each node once, ahead of the links."""
        if _name(name) in self._graph:
            raise InputError(f"two nodes have the id {quoted(name)}; give each its own")
        self.add_node(name, attributes)

    def link_declared(self, source: object, target: object, attributes: Mapping[str, Any]) -> None:
        for end in map(_name, (source, target)):
            if end not in self._graph:
                hint = suggestion(end, self._graph)
                raise InputError(f"{quoted(end)} is not among the nodes{hint}")
        self.add_link(source, target, attributes)

    def numbered(self) -> Graph:
        """The finished graph: learners 0, 1, ..., and coordinators -1, -2, ... from the middle."""
        roles: dict[bool, list[str]] = {False: [], True: []}
        for name, attributes in self._graph.nodes(data=True):
            by_name = bool(_COORDINATOR_NAME.fullmatch(name))
            roles[attributes.pop("coordinator", by_name)].append(name)
            attributes.setdefault("label", name)
        learners, coordinators = roles[False], roles[True]
        if not learners:
            raise InputError("it has no learner; list at least one node that is no coordinator")
        if len(learners) > MAX_NODES:
            raise InputError(f"it has {len(learners):,} learners, and the limit is {MAX_NODES:,}")
        self._check_connected()
        learners = _by_number(learners) or learners
        if coordinators and not all(map(_COORDINATOR_NAME.fullmatch, coordinators)):
            hops = nx.single_source_shortest_path_length(self._graph, middle(self._graph))
            coordinators.sort(key=hops.__getitem__)
        else:
            coordinators = _by_number(coordinators) or coordinators
        ids: dict[str, NodeId] = {name: rank for rank, name in enumerate(learners)}
        ids |= {name: -1 - index for index, name in enumerate(coordinators)}
        graph: Graph = nx.Graph()
        graph.add_nodes_from((node, self._graph.nodes[name]) for name, node in ids.items())
        graph.add_edges_from((ids[a], ids[b], link) for a, b, link in self._graph.edges(data=True))
        return graph

    def _node(self, raw: object) -> str:
        if isinstance(raw, str) and raw in self._graph:
            return raw
        name = _name(raw)
        # A typing slip would otherwise add a node without a word.
        known = self._spellings.setdefault(_meaning(name), name)
        if known != name:
            raise InputError(
                f"{quoted(known)} and {quoted(name)} look like one node; "
                "spell them alike, or name them apart"
            )
        if len(self._spellings) > 2 * MAX_NODES:
            raise InputError(f"it has more nodes than the limit of {2 * MAX_NODES:,}")
        self._graph.add_node(name)
        return name

    def _check_connected(self) -> None:
        parts = list(nx.connected_components(self._graph))
        if len(parts) == 1:
            return
        # The smallest parts are likeliest to be the mistake, so they must not be cut from the list.
        parts.sort(key=len)
        shown = []
        for part in parts[:_SHOWN]:
            labels = [quoted(self._graph.nodes[n]["label"]) for n in self._graph if n in part]
            shown.append(f"[{first_of(labels[:_SHOWN], len(labels))}]")
        raise InputError(
            f"the graph falls into {len(parts):,} parts with no link between them: "
            f"{first_of(shown, len(parts))}; add links that join them"
        )


def check_keys(keys: Iterable[str], allowed: Sequence[str], owner: str) -> None:
    for key in keys:
        if key in allowed or key.lower().replace(" ", "") in _DECORATIONS:
            continue
        if key in NODE_KEYS + LINK_KEYS:
            home = "node" if key in NODE_KEYS else "link"
            raise InputError(f"{key!r} belongs on a {home}, not on a {owner}")
        known = f"; a {owner} takes {', '.join(allowed)}" if allowed else "; remove it"
        hint = suggestion(key, (*allowed, *NODE_KEYS, *LINK_KEYS))
        raise InputError(f"unknown key {quoted(key)}{hint}{known}")


def _checked(attributes: Mapping[str, Any], owner: str) -> dict[str, Any]:
    allowed = NODE_KEYS if owner == "node" else LINK_KEYS
    telling = (k for k, v in attributes.items() if str(v).lower() not in _EMPTY_PHRASES.get(k, ()))
    check_keys(telling, allowed, owner)
    if owner == "node" and attributes.get("name"):
        attributes = {"label": attributes["name"], **attributes}
    return {key: _value(key, attributes[key]) for key in allowed if attributes.get(key) is not None}


def _value(key: str, raw: object) -> str | bool | float:
    if key == "label":
        return _name(raw)
    text = str(raw).strip()
    if key == "coordinator":
        if text.lower() not in _TRUTHS:
            raise InputError(f"coordinator must be true or false, not {quoted(raw)}")
        return _TRUTHS[text.lower()]
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    number = float(text) if len(text) < 50 and _NUMBER.fullmatch(text) else math.nan
    may_be_zero = key == "latency_ms"
    if not (0 < number < math.inf or (may_be_zero and number == 0)):
        bound = "of 0 or more" if may_be_zero else "above 0"
        raise InputError(f"{key} must be a plain number {bound}, such as 2.5, not {quoted(raw)}")
    return number


def _merge(known: dict[str, Any], attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        if known.setdefault(key, value) != value:
            raise InputError(f"{key} is both {quoted(known[key])} and {quoted(value)}; keep one")


def _name(raw: object) -> str:
    if isinstance(raw, bool) or not isinstance(raw, str | int | float):
        raise InputError(f"a node's name must be text or a number, not {quoted(raw)}")
    name = " ".join(str(raw).split())
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        raise InputError(f"a name needs 1 to {MAX_NAME_CHARACTERS} characters, not {quoted(name)}")
    # Persian and several Indic scripts cannot be written without the two joiners.
    if not name.replace("\u200c", "").replace("\u200d", "").isprintable():
        raise InputError(f"the name {quoted(name)} holds an invisible character; remove it")
    return unicodedata.normalize("NFC", name)


def _meaning(name: str) -> str | float:
    return float(name) if re.fullmatch(r"[0-9]{1,15}(\.0+)?", name) else name.casefold()


def _by_number(names: Sequence[str]) -> list[str] | None:
    """Sort names that differ only in a final number, such as node-2 and node-10."""
    matches = [match for name in names if (match := _NUMBERED_NAME.fullmatch(name))]
    if len(matches) < len(names) or len({match[1] for match in matches}) > 1:
        return None
    return [match[0] for match in sorted(matches, key=lambda match: int(match[2]))]
