"""Graph files in: edge lists, tables of links, GraphML and node-link JSON."""

import ast
import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from p2pdml.errors import InputError
from p2pdml.topology.sketch import Sketch, check_keys
from p2pdml.topology.vocabulary import (
    MAX_FILE_BYTES,
    MAX_LINE_CHARACTERS,
    MAX_NESTING,
    Graph,
    quoted,
    suggestion,
)

_HEADERS = (("source", "target"), ("from", "to"), ("src", "dst"), ("node1", "node2"))
_SEPARATORS = ",;\t| "
_MOST_TITLE_LINES = 10
_WORD = re.compile(
    r"""\s*(?: (?P<rest>[#{].*)
             | (?:(?P<key>[^\s,;="#]+)\s*=\s*)?
               (?:"(?P<quoted>(?:[^"]|"")*)" | (?P<bare>[^\s,;="#]+)) (?=[\s,;]|$) [\s,;]* )""",
    re.VERBOSE,
)
_CHILDREN = {"graphml": ("key", "graph"), "graph": ("node", "edge"), "node": ("port",), "edge": ()}
_TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep, which no graph needs"


def read_graph(path: Path) -> Graph:
    """The suffix tells the format; a file with any other is an edge list."""
    with _at(f"graph file {str(path)!r}"):
        try:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read it: {getattr(error, 'strerror', error)}") from error
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
        sketch = Sketch()
        _READERS.get(path.suffix.lower(), _read_edge_list)(content, sketch)
        return sketch.numbered()


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__


def _text(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text; save the file as UTF-8") from error


def _lines(content: bytes) -> Iterator[tuple[str, str]]:
    """The lines that say something, each after its place."""
    for number, line in enumerate(io.StringIO(_text(content), newline=None), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(f"line {number} is longer than {MAX_LINE_CHARACTERS:,} characters")
        if line.strip()[:1] not in ("", "#") and line.strip(",; \t\n"):
            yield f"line {number}", line.rstrip("\n")


def _once(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for key, value in pairs:
        if key in attributes:
            raise InputError(f"the key {quoted(key)} is given twice; keep one")
        attributes[key] = value
    return attributes


def _header(cells: list[str]) -> list[str] | None:
    """The keys of a table's columns, if this row names them.

    >>> _header(["To", "From", "Latency (ms)"])
    ['target', 'source', 'latency_ms']
    """
    keys = ["_".join(re.findall(r"\w+", cell.lower())) for cell in cells]
    for source, target in _HEADERS:
        if source in keys and target in keys:
            return [{source: "source", target: "target"}.get(key, key) for key in keys]
    return None


def _add(sketch: Sketch, names: list[str], attributes: dict[str, Any]) -> None:
    if len(names) == 1:
        sketch.add_node(names[0], attributes)
    elif len(names) == 2:
        sketch.add_link(names[0], names[1], attributes)
    else:
        raise InputError(
            f"expected one name (a node) or two (a link), not {quoted(names)}; put names with "
            'spaces in "quotes", name values as in latency_ms=20, and start remarks with #'
        )


def _read_edge_list(content: bytes, sketch: Sketch) -> None:
    for index, (place, line) in enumerate(_lines(content)):
        with _at(place):
            if index == 0 and line.lstrip()[0] in "<{[":
                raise InputError("this is no edge list; name GraphML *.graphml and JSON *.json")
            names, attributes = _words(line.strip())
            if index or attributes or not _header(names):
                _add(sketch, names, attributes)
                continue
        _read_table(content, sketch)
        break


def _words(line: str) -> tuple[list[str], dict[str, Any]]:
    """
    >>> _words('"New York" Paris latency_ms=80  # by sea')
    (['New York', 'Paris'], {'latency_ms': '80'})
    """
    names: list[str] = []
    pairs: list[tuple[str, Any]] = []
    position = 0
    while position < len(line):
        word = _WORD.match(line, position)
        if word is None or (pairs and not (word["key"] or word["rest"])):
            raise InputError(
                f"cannot read {quoted(line[position:])}; write one or two names, then values "
                'such as speed=1.5; put a name with # or = in "quotes", and close them'
            )
        position = word.end()
        text = word["bare"] or (word["quoted"] or "").replace('""', '"')
        if word["rest"]:
            pairs += _literal(word["rest"]).items() if word["rest"][0] == "{" else []
        elif word["key"]:
            pairs.append((word["key"], text))
        else:
            names.append(text)
    return names, _once(pairs)


def _literal(text: str) -> dict[str, Any]:
    """The attributes that networkx's `write_edgelist` puts after a link."""
    with contextlib.suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        if len(text) <= 1000 and isinstance(value := ast.literal_eval(text), dict):
            return {str(key): item for key, item in value.items()}
    raise InputError(f"cannot read {quoted(text)}; write values as in latency_ms=20")


def _read_table(content: bytes, sketch: Sketch) -> None:
    """One link a row, or one node where the target is empty. A header names further columns."""
    lines = list(_lines(content))
    separator, keys, first_row = _table_form(lines)
    for place, line in lines[first_row:]:
        with _at(place):
            cells = itertools.zip_longest(keys, _cells(line, separator, strict=True), fillvalue="")
            filled = [(key, cell) for key, cell in cells if cell]
            if unnamed := [cell for key, cell in filled if not key]:
                raise InputError(
                    f"{quoted(unnamed[0])} is in a column with no name; "
                    "start the file with a header such as source,target,latency_ms"
                )
            row = _once(filled)
            if row:
                names = [_take(row, "source"), *([row.pop("target")] if "target" in row else [])]
                _add(sketch, names, row)


def _table_form(lines: list[tuple[str, str]]) -> tuple[str, list[str], int]:
    """The separator, the columns' keys and where the rows start. Above a header is its title."""
    for index, (place, line) in enumerate(lines[:_MOST_TITLE_LINES]):
        for separator in _SEPARATORS:
            if (keys := _header(_cells(line, separator))) and (separator != " " or not index):
                if any(sum(map(bool, _cells(above, separator))) > 1 for _, above in lines[:index]):
                    raise InputError(f"{place}: this header must come before all links")
                # pandas and R number the rows in a first column with no name.
                return separator, [keys[0] or "id", *keys[1:]], index + 1
    separator = max(_SEPARATORS, key=lambda mark: sum(mark in line for _, line in lines[:100]))
    return separator, ["source", "target"], 0


def _cells(line: str, separator: str, *, strict: bool = False) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=strict))
    except csv.Error as error:
        raise InputError(
            f"a quoted cell in {quoted(line)} does not end at a separator on this line"
        ) from error
    return [cell.strip() for cell in row]


def _read_node_link(content: bytes, sketch: Sketch) -> None:
    try:
        document = json.loads(content, object_pairs_hook=_once)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"it is not valid JSON: {error}") from error
    _check_depth(document)
    if not isinstance(document, dict):
        raise InputError('expected an object such as {"nodes": [...], "edges": [...]}')
    check_keys(document, ("nodes", "edges", "links", "graph", "directed", "multigraph"), "file")
    if isinstance(settings := document.get("graph"), dict):
        check_keys((key for key, value in settings.items() if value != {}), (), "graph")
    for place, node in _entries(document, "nodes"):
        with _at(place):
            sketch.declare_node(_take(node, "id"), node)
    add_link = sketch.link_declared if "nodes" in document else sketch.add_link
    for place, link in itertools.chain(_entries(document, "edges"), _entries(document, "links")):
        with _at(place):
            add_link(_take(link, "source"), _take(link, "target"), link)


def _check_depth(document: object) -> None:
    level = [document]
    for _ in range(MAX_NESTING):
        groups = (v.values() if isinstance(v, dict) else v for v in level)
        level = [v for g in groups if isinstance(g, Iterable) for v in g if type(v) in (dict, list)]
    if level:
        raise InputError(_TOO_DEEP)


def _entries(document: dict[str, Any], key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    entries = document.get(key, [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        example = '{"id": "a"}' if key == "nodes" else '{"source": "a", "target": "b"}'
        raise InputError(f'"{key}" must be a list of objects such as {example}')
    return ((f"entry {number} of {key}", entry) for number, entry in enumerate(entries, 1))


def _take(entry: dict[str, Any], key: str) -> Any:
    if key not in entry:
        raise InputError(f"{key!r} is missing; it has {quoted(list(entry))}")
    return entry.pop(key)


def _read_graphml(content: bytes, sketch: Sketch) -> None:
    root, places = _parse_xml(content)
    graphs = list(root.iter("graph"))
    if root.tag != "graphml" or len(graphs) != 1:
        raise InputError("expected a <graphml> element with exactly one <graph>, none nested")
    for parent in (root, graphs[0], *graphs[0]):
        for child in parent if parent.tag in _CHILDREN else ():
            if child.tag not in (allowed := (*_CHILDREN[parent.tag], "data", "desc")):
                tag = f"{quoted(child.tag)}{suggestion(child.tag, allowed)}"
                raise InputError(f"{places[child]}: a <{parent.tag}> cannot hold {tag}")
    # A key with no name is an editor's own, such as yEd's drawing of a node.
    names = {
        key.get("id"): None if "yfiles.type" in key.attrib else key.get("attr.name", key.get("id"))
        for key in root.findall("key")
    }
    defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}, "graph": {}}
    for key in root.findall("key[default]"):
        name, value = names[key.get("id")], key.findtext("default", "").strip()
        if name and value:
            either = "edge" if name == "latency_ms" else "node"
            defaults.get(key.get("for", ""), defaults[either])[name] = value

    def attributes(element: Element) -> dict[str, Any]:
        pairs = []
        for data in element.findall("data"):
            if data.get("key") not in names:
                raise InputError(f"no <key> declares {quoted(data.get('key'))}")
            if (name := names[data.get("key")]) and (value := (data.text or "").strip()):
                pairs.append((name, value))
        # yEd keeps the name that its user typed inside the drawing.
        typed = element.findtext("data//NodeLabel", "").strip() if element.tag == "node" else ""
        return defaults[element.tag] | ({"label": typed} if typed else {}) | _once(pairs)

    check_keys(attributes(graphs[0]), (), "graph")
    for element in sorted(graphs[0], key=lambda element: element.tag != "node"):
        with _at(places[element]):
            own = dict(element.attrib)
            if element.tag == "node":
                sketch.declare_node(_take(own, "id"), own | attributes(element))
            elif element.tag == "edge":
                own.pop("directed", None)
                ends = _take(own, "source"), _take(own, "target")
                sketch.link_declared(*ends, own | attributes(element))


def _parse_xml(content: bytes) -> tuple[Element, dict[Element, str]]:
    """The tree without namespaces, and where each element starts. Entities are refused."""
    builder = TreeBuilder()
    parser = expat.ParserCreate(namespace_separator=" ")
    places: dict[Element, str] = {}
    open_tags: list[str] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        open_tags.append(name.rpartition(" ")[2])
        if len(open_tags) > MAX_NESTING:
            raise InputError(_TOO_DEEP)
        own = {key: value for key, value in attributes.items() if " " not in key}
        places[builder.start(open_tags[-1], own)] = f"line {parser.CurrentLineNumber}"

    def refuse_declarations(*_: object) -> None:
        raise InputError("it declares XML entities or defaults; remove its <!DOCTYPE>")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: builder.end(open_tags.pop())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse_declarations
    try:
        parser.Parse(content, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"it is not valid XML: {error}") from error
    return builder.close(), places


_READERS: dict[str, Callable[[bytes, Sketch], None]] = {
    ".csv": _read_table,
    ".tsv": _read_table,
    ".json": _read_node_link,
    ".graphml": _read_graphml,
    ".xml": _read_graphml,
}
