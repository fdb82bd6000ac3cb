"""report.html: a comparison, or a single run, as one page that needs nothing else."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from p2pdml.experiments import bars, style, tables
from p2pdml.experiments.cell import Cell
from p2pdml.experiments.course import draw_course
from p2pdml.experiments.grid import Experiment
from p2pdml.experiments.record import measure
from p2pdml.experiments.settings import (
    BARE_KEYS,
    Comparison,
    Panel,
    Run,
    Setting,
    gather,
    plain,
    spell,
    varying,
)
from p2pdml.experiments.store import PAGE_FILE, save
from p2pdml.experiments.trade_off import draw_trade_off
from p2pdml.runtime.result import Result
from p2pdml.topology.drawing import draw

# Tables hold every setting. Figures stop here, and the page says so.
MOST_PANELS, MOST_ROWS, MOST_GRAPHS = 12, 72, 60
MOST_GRAPH_LINKS = 50_000
# Past this many, links are drawn as one image inside the SVG.
_MOST_VECTOR_LINKS = 1000

_CAPTIONS = {
    "trade-off": (
        "Quality against bytes",
        "Each point is the mean over seeds, and its whisker their range. No setting beats one on "
        "the Pareto front in both quality and bytes.",
    ),
    "course": (
        "Over time",
        "The first seed of each setting. Dotted lines, or triangles, mark concept drifts. Counts "
        "are sampled, and the syncs between two samples are spread evenly.",
    ),
    "bytes": (
        "Where the bytes go",
        "The busiest node counts what it sent and received. The peak is the whole network's rate "
        "in the busiest hundredth of the run. Control is all that is not a model's payload.",
    ),
    "latency": ("Sync latency", "From a node asking for a sync to its having the result."),
    "seeds": ("Spread over seeds", "A dot for each seed, and a bar at their mean."),
    "links": (
        "Traffic on each link",
        "Bytes in both directions, for one run on each graph. Dashed links were added to bridge "
        "a gap.",
    ),
}


@dataclass(frozen=True)
class Picture:
    file: str
    svg: str
    caption: str = ""

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()


@dataclass(frozen=True)
class Section:
    panel: Panel
    columns: list[tables.Column]
    pictures: dict[str, list[Picture]]


def render(comparison: Comparison) -> tuple[str, dict[str, str]]:
    """The page, and its figures by file name."""
    panels, sections = comparison.panels, []
    graphs_each = max(1, MOST_GRAPHS // max(1, min(len(panels), MOST_PANELS)))
    with style.styled():
        for number, panel in enumerate(panels, 1):
            pictures: dict[str, list[Picture]] = defaultdict(list)
            drawn = _figures(panel, graphs_each) if number <= MOST_PANELS else ()
            for kind, figure, caption in drawn:
                name = f"{number}-{kind}-{len(pictures[kind]) + 1}.svg"
                pictures[kind].append(Picture(name, style.as_svg(figure), caption))
            sections.append(Section(panel, tables.columns(panel), pictures))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    page = templates.get_template("report.html.j2").render(
        comparison=comparison,
        sections=sections,
        captions=_CAPTIONS,
        shared=_shared_options([run.cell for run in comparison.runs]),
        most_panels=MOST_PANELS,
        most_rows=MOST_ROWS,
    )
    every = (each for section in sections for kind in section.pictures.values() for each in kind)
    return page, {picture.file: picture.svg for picture in every}


def save_report(result: Result, runner: str, folder: Path) -> None:
    options = result.plan.options
    values = {"nodes": options.nodes} | options.changed()
    cell = Cell(values, values, runner)
    title = f"{options.nodes:,} nodes, {options.topology}, {options.protocol}"
    page, _ = render(gather(Experiment(title, [cell]), [Run(cell, measure(result))]))
    save(folder / PAGE_FILE, page.encode())


def _figures(panel: Panel, most_graphs: int) -> Iterator[tuple[str, Figure, str]]:
    settings = panel.settings[:MOST_ROWS]
    if panel.metrics and len(panel.settings) > 1:
        yield "trade-off", draw_trade_off(panel), ""
    # Rounds and seconds cannot share an axis.
    by_unit = defaultdict(list)
    for setting in settings:
        by_unit[setting.time_unit].append(setting)
    for alike in by_unit.values():
        for part in _even_parts([each for each in alike if each.runs[0].record.timeline]):
            yield "course", draw_course(part, panel.metrics), ""
    for alike in by_unit.values():
        yield "bytes", bars.draw_bytes(alike), ""
    if "second" in by_unit:
        yield "latency", bars.draw_latency(by_unit["second"]), ""
    if any(len(setting.runs) > 1 for setting in settings):
        yield "seeds", bars.draw_seeds(settings, panel.metrics), ""
    for setting in _one_for_each_graph(panel.settings)[:most_graphs]:
        topology = spell(setting.cell.value("topology"))
        label = setting.label if topology in setting.words else f"{topology}, {setting.label}"
        if figure := _draw_links(setting.runs[0]):
            yield "links", figure, label


def _even_parts(settings: list[Setting]) -> Iterator[list[Setting]]:
    """As many lines in a figure as there are colours, and some of each protocol in each."""
    parts = math.ceil(len(settings) / len(style.COLOURS))
    return (settings[part::parts] for part in range(parts))


def _one_for_each_graph(settings: Sequence[Setting]) -> list[Setting]:
    """A dynamic one where there is one, since a periodic run loads all its links alike."""
    chosen: dict[tuple[object, ...], Setting] = {}
    for setting in sorted(settings, key=lambda each: each.cell.value("protocol") != "dynamic"):
        keys = ("topology", "nodes", "faults", "no_bridges")
        chosen.setdefault(tuple(map(setting.cell.value, keys)), setting)
    return list(chosen.values())


def _draw_links(run: Run) -> Figure | None:
    graph = run.cell.graph()
    if graph.number_of_edges() > MOST_GRAPH_LINKS:
        return None
    figure = Figure((3.6, 3.9))
    ax = figure.add_axes((0.03, 0.02, 0.94, 0.96))
    draw(graph, ax, {(a, b): sent for a, b, sent in run.record.traffic})
    if graph.number_of_edges() > _MOST_VECTOR_LINKS:
        ax.set_rasterization_zorder(2.6)
    return figure


def _shared_options(cells: Sequence[Cell]) -> dict[str, str]:
    """Each option that the experiment sets, with all its values."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    choices = [key for key in varying(cells) if key in BARE_KEYS]
    for cell in cells:
        for key in ("runner", *cell.written, *choices):
            value = cell.value(key)
            found[key]["default" if value is None else spell(value) or "none"] = None
    return {key: ", ".join(values) for key, values in found.items()}
