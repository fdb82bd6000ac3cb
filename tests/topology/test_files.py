import json
import tempfile
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from p2pdml.errors import InputError
from p2pdml.topology import reading
from p2pdml.topology.graphs import adjacency, build
from p2pdml.topology.writing import export

EXAMPLES = sorted((Path(__file__).parents[2] / "topologies").iterdir())
SUFFIXES = [".txt", ".graphml", ".json"]


def read(content, suffix=".txt", nodes=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"graph{suffix}")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return build(str(path), nodes)


def graphml(body, keys=""):
    return f"<graphml>{keys}<graph>{body}</graph></graphml>"


def labels(graph):
    return [graph.nodes[node]["label"] for node in adjacency(graph)]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_every_example_survives_every_format(example, suffix):
    graph = build(str(example), None)
    assert nx.utils.graphs_equal(read(export(graph, Path(f"x{suffix}")), suffix), graph)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("spec", "nodes"), [("ring", 1), ("hierarchical:2", 23), ("grid", 12)])
def test_a_named_topology_keeps_its_numbers_in_a_file(spec, nodes, suffix):
    graph = build(spec, nodes)
    assert adjacency(read(export(graph, Path(f"x{suffix}")), suffix)) == adjacency(graph)


@given(st.text("ab é漢\"'#=,;<&{\\$", min_size=1, max_size=8), st.floats(1e-30, 1e30))
def test_any_name_and_number_survives_an_export(text, number):
    graph = read("a b")
    graph.nodes[0].update(label=" ".join(text.split()) or "a", speed=number)
    graph.edges[0, 1]["latency_ms"] = number
    for suffix in SUFFIXES:
        assert nx.utils.graphs_equal(read(export(graph, Path(f"x{suffix}")), suffix), graph)


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        ('"a x" b latency_ms=1.5\nb c', ".txt"),
        ('\ufeff# mine\r\n\r\n"a x"\tb  latency_ms = 1.5 # slow\r\n b, c\r\nc b\r\n', ".edges"),
        ("\"a x\" b {'latency_ms': 1.5, 'weight': 1}\rb c {}", ".edgelist"),
        ("source,target,latency_ms\na x,b,1.5\nb,c", ".txt"),
        ("My links;;\n;;\nFrom;To;Latency (ms)\na x;b;1,5\nb;c;\n", ".csv"),
        (",latency_ms,target,source,Type\n0,1.5,b,a x,Undirected\n1,,c,b,Undirected", ".CSV"),
        ("source\ttarget\tlatency_ms\tnotes\na\u00a0x \tb\t1.5\nb\tc\t\told", ".tsv"),
        (
            '{"links": [{"source": "a x", "target": "b", "latency_ms": "1.5"},'
            '{"source": "b", "target": "c", "latency_ms": null}]}',
            ".json",
        ),
        (
            graphml(
                '<edge source="n0" target="b"><data key="d1">1.5</data></edge>'
                '<node id="n0"><data key="d0"><y:Shape xmlns:y="y"><y:NodeLabel>a x</y:NodeLabel>'
                '</y:Shape></data></node><node id="b"/><node id="c"/><edge source="b" target="c"/>',
                '<key id="d0" yfiles.type="nodegraphics"/><key id="d1" attr.name="latency_ms"/>',
            ).encode("utf-16"),
            ".graphml",
        ),
    ],
)
def test_files_as_people_save_them_give_the_same_graph(content, suffix):
    graph = read(content, suffix)
    assert labels(graph) == ["a x", "b", "c"]
    assert list(graph.edges.data()) == [(0, 1, {"latency_ms": 1.5}), (1, 2, {})]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("10 2\n2 1", ["1", "2", "10"]),
        ("node-10 node-9\nnode-9 coordinator-0", ["node-9", "node-10", "coordinator-0"]),
        ("0 -2\n-2 -1\n-1 1", ["0", "1", "-1", "-2"]),
        ("zed amy\namy 3", ["zed", "amy", "3"]),
        (
            "a left\nb right\nleft top\nright top\n"
            "left coordinator=yes\nright coordinator=1\ntop coordinator=True",
            ["a", "b", "top", "left", "right"],
        ),
    ],
)
def test_numbered_names_keep_their_order_and_the_middle_coordinator_is_the_root(content, expected):
    assert labels(read(content)) == expected


def test_graphml_defaults_apply_where_no_value_is_given():
    graph = build(str(EXAMPLES[0].with_name("regions.graphml")), 5)
    assert [graph.edges[link]["latency_ms"] for link in ((-1, -2), (-2, 0))] == [25, 2]


def test_a_count_that_contradicts_the_file_is_refused():
    with pytest.raises(InputError, match="has 2 learners, but --nodes is 3"):
        read("a b\nb coordinator-0", nodes=3)


BOMB = '<!DOCTYPE g [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;">]><graphml>&b;</graphml>'


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        ("a b\nb c\nOslo Rome", ".txt", r"2 parts .*\['Oslo', 'Rome'\], \['a', 'b', 'c'\]"),
        ("a b\na sped=2", ".txt", "line 2: unknown key 'sped' .did you mean 'speed'"),
        ("a b latency=2", ".txt", "did you mean 'latency_ms'"),
        ("a b speed=2", ".txt", "'speed' belongs on a node"),
        ("a b\na type=coordinator", ".txt", "unknown key 'type'"),
        ("a b weight=3", ".txt", "unknown key 'weight'"),
        ("a b 20", ".txt", "latency_ms=20"),
        ("a b\na speed=1,5", ".txt", "cannot read '5'"),
        ("a b#c", ".txt", "cannot read 'b#c'"),
        ("a b\na speed=0", ".txt", "above 0"),
        ("a b latency_ms=nan", ".txt", "plain number"),
        ("a b latency_ms=1\nb a latency_ms=2", ".txt", "both 1.0 and 2.0"),
        ("a a", ".txt", "linked to itself"),
        ("Oslo a\noslo b\na b", ".txt", "'Oslo' and 'oslo' look like one node"),
        ("a b\x1b[2J", ".txt", r"'b\\x1b\[2J' holds an invisible character"),
        ("Köln a".encode("cp1252"), ".txt", "line 1 is not UTF-8"),
        ("", ".txt", "no learner"),
        ("<graphml/>", ".txt", r"\*\.graphml"),
        ("a " + "b" * 20_000, ".txt", "longer than 10,000"),
        ("a,b,3", ".csv", "'3' is in a column with no name"),
        ('a,"b\nb,c', ".csv", "line 1: a quoted cell"),
        ("a,b\nsource,target\nb,c", ".csv", "header must come before"),
        ("from;to;latency_ms\na;b;1,234", ".csv", "plain number"),
        ('{"node": []}', ".json", "did you mean 'nodes'"),
        ('{"graph": {"latency_ms": 3}}', ".json", "belongs on a link"),
        ('{"nodes": [{"id": 1}, {"id": "1"}]}', ".json", "two nodes have the id"),
        ('{"nodes": [{"id": 1, "speed": 1, "speed": 2}]}', ".json", "given twice"),
        (
            '{"nodes": [{"id": "Oslo"}], "edges": [{"source": "Oslo", "target": "Osloo"}]}',
            ".json",
            "entry 1 of edges: 'Osloo' is not among the nodes .did you mean 'Oslo'",
        ),
        ("[" * 40 + "]" * 40, ".json", "nested more than 32"),
        ("[" * 100_000, ".json", "nested more than 32"),
        ("<a>" * 100_000, ".graphml", "nested more than 32"),
        (BOMB, ".graphml", "declares XML entities"),
        (BOMB.encode("utf-16"), ".graphml", "declares XML entities"),
        (graphml('<node id="a"/><egde/>'), ".graphml", "did you mean 'edge'"),
        (graphml('<node id="a" sped="2"/>'), ".graphml", "did you mean 'speed'"),
        (graphml('<node id="a"><data key="d">2</data></node>'), ".graphml", "no <key> declares"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_cause(content, suffix, message):
    with pytest.raises(InputError, match=message):
        read(content, suffix)


def test_a_file_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read("a b\n" * 3)


SPLICES = st.binary(max_size=4) | st.sampled_from(
    [bytes([byte]) for byte in b"\"'{}[]<>=,;:#&\\/ \t\r\n\0-"]
    + [b"null", b"1e999", b"[]", b"{}", b'""', b"\\ud800", b"<graph/>", b"<key/>", b"source"]
)


@settings(max_examples=400)
@given(
    st.sampled_from(EXAMPLES),
    st.lists(st.tuples(st.integers(0, 1500), st.integers(0, 12), SPLICES), min_size=1, max_size=3),
    st.sampled_from([None, None, None, ".csv", *SUFFIXES]),
)
def test_a_damaged_file_gives_a_sound_graph_or_a_clean_refusal(example, edits, suffix):
    content = example.read_bytes()
    for place, length, splice in edits:
        start = len(content) - place % (len(content) + 1)
        content = content[:start] + splice + content[start + length :]
    assert_sound_or_refused(content, suffix or example.suffix)


KEYS = st.sampled_from(
    ["id", "source", "target", "speed", "label", "name", "coordinator", "weight"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=3,
)
ENTRIES = st.lists(st.dictionaries(KEYS, VALUES, max_size=3), max_size=2) | VALUES


@given(st.dictionaries(st.sampled_from(["nodes", "edges", "graph"]), ENTRIES))
def test_json_of_any_shape_gives_a_sound_graph_or_a_clean_refusal(document):
    assert_sound_or_refused(json.dumps(document), ".json")


def assert_sound_or_refused(content, suffix):
    try:
        graph = read(content, suffix)
    except InputError as error:
        assert str(error).isprintable()
    else:
        assert 0 in graph
        assert nx.is_connected(graph)
