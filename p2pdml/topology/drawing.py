"""A graph, and the traffic on its links, on a matplotlib Axes."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.ticker import EngFormatter, MaxNLocator

from p2pdml.names import NodeId, in_roster_order, is_coordinator, node_name
from p2pdml.topology.placement import Placement, Point, place
from p2pdml.topology.vocabulary import Graph, label

Link = tuple[NodeId, NodeId]

_LEARNER_COLOUR, _COORDINATOR_COLOUR, _LINK_COLOUR = "#1f5f99", "#222222", "#7d8793"
# Neither end may fade into a white page or into the nodes.
_TRAFFIC_COLOURS = ListedColormap(colormaps["YlOrRd"](np.linspace(0.3, 1, 128)))
_MOST_PLAIN_LINKS = 20_000
_MOST_LABELS = 48
_LABEL_CHARACTERS = 24
_MARGIN = 1.22


def draw(graph: Graph, ax: Axes, traffic: Mapping[Link, float] | None = None) -> None:
    """Learners are discs, coordinators squares. `traffic` is in bytes; both directions add up.

    Traffic between nodes with no link in `graph`, as around a failed node, is drawn dashed.
    """
    placement = place(graph)
    ax.set(xlim=(-_MARGIN, _MARGIN), ylim=(-_MARGIN - 0.2 * bool(traffic), _MARGIN), aspect="equal")
    ax.set_axis_off()
    side_pt = min(ax.bbox.width, ax.bbox.height) * 72 / ax.figure.dpi
    spacing_pt = _spacing(placement) * side_pt / (2 * _MARGIN)
    node_pt = min(max(0.72 * spacing_pt, 2.5), 20, side_pt / 13)
    _draw_links(graph, ax, placement, traffic or {}, node_pt)
    for coordinators, marker, colour, name in (
        (False, "o", _LEARNER_COLOUR, "learner"),
        (True, "s", _COORDINATOR_COLOUR, "coordinator"),
    ):
        points = [p for node, p in placement.points.items() if is_coordinator(node) == coordinators]
        if points:
            x, y = np.transpose(points)
            size = max(node_pt, 9) if len(points) == 1 else node_pt
            ax.scatter(x, y, size**2, colour, marker=marker, linewidths=0, zorder=3, label=name)
    if -1 in graph:
        legend = ax.legend(
            loc="upper left",
            frameon=False,
            fontsize=7,
            borderaxespad=0,
            borderpad=0,
            handletextpad=0,
        )
        for handle in filter(None, legend.legend_handles):
            handle.set(sizes=[25])
    _draw_labels(graph, ax, placement, node_pt)


def _spacing(placement: Placement) -> float:
    """How close the more crowded nodes are to their nearest."""
    points = np.array(list(placement.points.values()))
    if len(points) == 1:
        return 2
    some = points[:: math.ceil(len(points) / 64)]
    nearest = [np.partition(np.hypot(*(points - point).T), 1)[1] for point in some]
    return float(np.quantile(nearest, 0.2))


def _draw_links(
    graph: Graph, ax: Axes, placement: Placement, traffic: Mapping[Link, float], node_pt: float
) -> None:
    loads: dict[Link, float] = defaultdict(float)
    for (a, b), amount in traffic.items():
        if amount > 0:
            loads[min(a, b), max(a, b)] += amount
    idle = [(a, b) for a, b in graph.edges if (min(a, b), max(a, b)) not in loads]
    # Past this many, a dense graph is one grey disc however many of its links are drawn.
    if len(idle) > max(_MOST_PLAIN_LINKS, 2 * len(graph)):
        chosen = np.random.default_rng(0).choice(len(idle), _MOST_PLAIN_LINKS, replace=False)
        idle = [idle[index] for index in chosen]
    crowding = max(1, len(idle) / len(graph) / 2)
    ax.add_collection(
        LineCollection(
            [_path(placement, link) for link in idle],
            colors=_LINK_COLOUR,
            linewidths=min(max(node_pt / 14, 0.5), 1.3) / (2 if loads else 1),
            alpha=max(0.02, (0.5 if loads else 1) / crowding),
        ),
        autolim=False,
    )
    if not loads:
        return
    # The busiest links come last, and so lie on top.
    links = sorted(loads, key=loads.__getitem__)
    amounts = np.array([loads[link] for link in links])
    widest_pt = min(max(node_pt / 3, 2.2), 5)
    lines = LineCollection(
        [_path(placement, link) for link in links],
        array=amounts,
        cmap=_TRAFFIC_COLOURS,
        norm=Normalize(0, amounts[-1]),
        linewidths=widest_pt * (0.15 + 0.85 * amounts / amounts[-1]),
        linestyles=["solid" if graph.has_edge(*link) else "dashed" for link in links],
        zorder=2.5,
    )
    ax.add_collection(lines, autolim=False)
    scale = ax.figure.colorbar(
        lines,
        cax=ax.inset_axes((0.2, 0.055, 0.6, 0.018)),
        orientation="horizontal",
        format=EngFormatter(unit="B"),
        ticks=MaxNLocator(3, integer=True),
    )
    scale.ax.tick_params(labelsize=7, length=2, pad=1)
    scale.ax.set_frame_on(False)


def _path(placement: Placement, link: Link) -> Point:
    """On a circle, short chords bow inward, or they would hide behind the nodes they skip."""
    start, end = placement.points[link[0]], placement.points[link[1]]
    nodes = len(placement.points)
    chord = math.dist(start, end)
    if placement.shape != "circle" or chord > 1.2 or chord < 2.01 * math.sin(math.pi / nodes):
        return np.array([start, end])
    control = (start + end) / 2 * (1 - min(0.22 + chord, 0.5) * (1 - chord / 1.2))
    along = np.linspace(0, 1, 13)[:, None]
    return (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end


def _draw_labels(graph: Graph, ax: Axes, placement: Placement, node_pt: float) -> None:
    """Numbers go inside nodes that have the room, and users' names beside them."""
    has_room = node_pt >= (9 if len(graph) <= 100 else 14)
    every = 1 if len(graph) <= _MOST_LABELS else 2 ** math.ceil(math.log2(len(graph) / 16))
    for node in in_roster_order(graph):
        point, name = placement.points[node], label(graph, node)
        number = f"c{-1 - node}" if is_coordinator(node) else str(node)
        if has_room:
            size = min(9, node_pt * (0.56 if len(graph) <= 100 else 0.44))
            x, y = point
            ax.text(x, y, number, size=size, color="white", ha="center", va="center_baseline")
        if name == node_name(node):
            is_on_the_rim = placement.shape in ("circle", "radial") and math.hypot(*point) > 0.99
            if has_room or not is_on_the_rim:
                continue
            name = number
        if node % every == 0 or node == -1:
            _draw_name(ax, placement, point, name, node_pt)


def _draw_name(ax: Axes, placement: Placement, point: Point, name: str, node_pt: float) -> None:
    is_round = placement.shape in ("circle", "radial") and point.any()
    x, y = point / math.hypot(*point) if is_round else (0, -1)
    ax.annotate(
        name if len(name) <= _LABEL_CHARACTERS else f"{name[: _LABEL_CHARACTERS - 1]}…",
        tuple(point),
        xytext=(x * (node_pt / 2 + 2), y * (node_pt / 2 + 2)),
        textcoords="offset points",
        ha="left" if x > 0.3 else "right" if x < -0.3 else "center",
        va="bottom" if y > 0.3 else "top" if y < -0.3 else "center",
        size=8 if node_pt > 12 else 6.5,
        bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.6},
        parse_math=False,
        usetex=False,
        zorder=4,
    )
