import networkx as nx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from p2pdml.errors import InputError
from p2pdml.topology.description import describe
from p2pdml.topology.families import FAMILIES
from p2pdml.topology.graphs import adjacency, build, is_file_spec

SPECS = st.sampled_from(list(FAMILIES)) | st.builds(
    str.format,
    st.sampled_from(
        ["knn:{}", "tree:{}", "hierarchical:{}", "random-regular:{}", "small-world:{}:0.9"]
    ),
    st.integers(2, 50),
)


def degrees(graph):
    return {degree for _, degree in graph.degree}


@given(SPECS, st.integers(1, 40), st.integers(0, 9))
def test_every_topology_is_connected_numbered_and_described_truly(spec, nodes, seed):
    assume(not (spec.startswith("random-regular:") and nodes * int(spec[15:]) % 2))
    graph = build(spec, nodes, seed)
    assert sorted(graph) == list(range(nodes - len(graph), nodes))
    assert nx.is_connected(graph)
    assert not nx.number_of_selfloops(graph)
    assert adjacency(graph) == adjacency(build(spec, nodes, seed))
    description = describe(graph)
    assert (description.diameter, description.diameter_is_exact) == (nx.diameter(graph), True)
    assert description.model_messages_per_full_sync == 2 * len(nx.bfs_tree(graph, 0).edges)


@pytest.mark.parametrize("spec", FAMILIES)
def test_one_or_two_nodes_work_and_four_are_the_default(spec):
    assert [describe(build(spec, nodes)).learners for nodes in (1, 2, None)] == [1, 2, 4]


@pytest.mark.parametrize(
    ("spec", "nodes", "expected"),
    [
        ("ring", 9, {2}),
        ("knn:3", 9, {6}),
        ("knn:1000000000", 6, {5}),
        ("mesh", 5, {4}),
        ("star", 7, {1, 7}),
        ("tree:3", 13, {1, 3, 4}),
        ("tree:1", 5, {1, 2}),
        ("grid", 16, {2, 3, 4}),
        ("random-regular:2", 30, {2}),
        ("random-regular:3", 30, {3}),
        ("random-regular:27", 30, {27}),
        ("small-world:2:0", 30, {4}),
    ],
)
def test_families_have_their_degrees(spec, nodes, expected):
    assert degrees(build(spec, nodes)) == expected


@pytest.mark.parametrize(("children", "nodes"), [(2, 8), (3, 27), (4, 64)])
def test_a_full_hierarchy_has_the_size_that_the_thesis_gives(children, nodes):
    graph = build(f"hierarchical:{children}", nodes)
    assert len(graph) == (children * nodes - 1) // (children - 1)
    assert nx.center(graph) == [-1]


@given(st.integers(2, 6), st.integers(2, 100))
def test_no_coordinator_is_idle_or_overloaded(children, nodes):
    tree = nx.bfs_tree(build(f"hierarchical:{children}", nodes), -1)
    for node, below in tree.out_degree:
        assert 2 <= below <= children if node < 0 else below == 0


@pytest.mark.parametrize("spec", ["random-regular", "small-world"])
def test_another_seed_gives_another_random_graph(spec):
    assert adjacency(build(spec, 64, 1)) != adjacency(build(spec, 64, 2))


def test_the_diameter_is_exact_beyond_one_batch_of_searches():
    graph = nx.complete_graph(3)
    graph.add_edges_from((0, node) for node in range(3, 300))
    graph.add_edges_from([(298, 300), (299, 301)])
    description = describe(graph)
    assert (description.diameter, description.diameter_is_exact) == (4, True)
    assert description.cut_vertices == ["node-0", "node-298", "node-299"]


def test_a_diameter_too_costly_to_find_is_marked_as_a_bound():
    description = describe(nx.cycle_graph(4000))
    assert (description.diameter, description.diameter_is_exact) == (2000, False)


@pytest.mark.parametrize(
    ("spec", "nodes", "message"),
    [
        ("rign", 4, "did you mean 'ring'"),
        ("Star", 4, "did you mean 'star'"),
        ("", 4, "unknown topology"),
        ("ring:2", 4, "too many arguments"),
        ("knn:0", 4, "K must be a whole number"),
        ("tree:1.5", 4, "R must be a whole number"),
        ("hierarchical:1", 4, "2 or more"),
        ("small-world:2:7", 9, "probability"),
        ("random-regular:3", 7, "even"),
        ("random-regular:1", 4, "cannot connect"),
        ("ring", 0, "between 1 and"),
        ("mesh", 100_000, "limit is 2,100,000"),
        ("missing.json", None, "cannot read it: No such file"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(spec, nodes, message):
    with pytest.raises(InputError, match=message):
        build(spec, nodes)


def test_a_file_named_like_a_topology_needs_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ring", "links"):
        (tmp_path / name).write_text("a b")
    assert [is_file_spec(spec) for spec in ("ring", "./ring", "links")] == [False, True, True]
