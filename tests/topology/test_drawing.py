import io

import numpy as np
import pytest
from matplotlib.figure import Figure

from p2pdml.topology.drawing import draw
from p2pdml.topology.families import FAMILIES
from p2pdml.topology.graphs import build
from p2pdml.topology.placement import place


def drawn(graph, traffic=None):
    ax = Figure().add_subplot()
    draw(graph, ax, traffic)
    return ax


@pytest.mark.parametrize("nodes", [1, 2, 8, 32])
@pytest.mark.parametrize("spec", FAMILIES)
def test_nodes_lie_apart_and_inside_the_picture(spec, nodes):
    points = np.array(list(place(build(spec, nodes)).points.values()))
    gaps = np.linalg.norm(points[:, None] - points, axis=2) + np.eye(len(points))
    assert gaps.min() > 0.08
    assert np.abs(points).max() <= 1 + 1e-9


def test_every_link_and_node_is_drawn_and_coordinators_stand_out():
    links, learners, coordinators = drawn(build("hierarchical:2", 4)).collections
    assert len(links.get_paths()) == 6
    assert (len(learners.get_offsets()), len(coordinators.get_offsets())) == (4, 3)
    assert coordinators.get_label() == "coordinator"


def test_busier_links_are_wider_and_both_directions_add_up():
    traffic = {(0, 1): 30, (1, 0): 40, (1, 2): 50, (0, 2): 10, (2, 3): 0}
    idle, busy, _ = drawn(build("ring", 4), traffic).collections
    assert len(idle.get_paths()) == 2
    assert busy.get_array().tolist() == [10, 50, 70]
    assert (np.diff(busy.get_linewidths()) > 0).all()
    assert [dashes is not None for _, dashes in busy.get_linestyles()] == [True, False, False]


def test_names_stay_plain_text():
    graph = build("ring", 3)
    graph.nodes[0]["label"] = r"$\broken{$ <b>"
    drawn(graph).figure.savefig(picture := io.StringIO(), format="svg")
    assert r"$\broken{$ &lt;b&gt;" in picture.getvalue()
