import random

import networkx as nx
import pytest
from hypothesis import given

from p2pdml.topology.graphs import adjacency, build
from p2pdml.topology.tree import path_up, shallow_tree, slim_tree
from tests.protocol.world import random_graph, seeds


@pytest.mark.parametrize("make_tree", [shallow_tree, slim_tree])
@given(seeds)
def test_a_tree_spans_the_graph_along_its_edges(make_tree, seed):
    graph = random_graph(random.Random(seed), most=30)
    tree = make_tree(adjacency(graph))
    links = nx.Graph({node: tree.neighbours(node) for node in tree.parents})
    assert nx.is_tree(links) and set(links) == set(graph)
    assert all(graph.has_edge(*edge) for edge in links.edges)


@pytest.mark.parametrize("spec", ["ring", "knn:3", "mesh", "grid"])
def test_large_models_get_a_chain_rooted_in_its_middle(spec):
    tree = slim_tree(adjacency(build(spec, 16)))
    assert max(len(tree.neighbours(node)) for node in tree.parents) == 2
    assert max(len(path_up(tree.parents, node)) for node in tree.parents) == 9
