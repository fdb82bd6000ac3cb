"""Quality against bytes, with the Pareto front."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from p2pdml.experiments import style
from p2pdml.experiments.settings import Metric, Panel, Setting, on_front

_MARKERS = "osD^vPX*"
_MOST_FAMILIES = 36
_MOST_LABELS = 80
_CLUSTER_PIXELS = 20
# Where a point's label may go, in points, by preference.
_PLACES = ((6, 4), (6, -11), (-6, 4), (-6, -11), (0, 8), (0, -15))


def draw_trade_off(panel: Panel) -> Figure:
    families = defaultdict(list)
    for setting in panel.settings:
        families[setting.family].append(setting)
    looks = _looks([members[0] for members in families.values()])
    handles = [Line2D([], [], linestyle="", **look) for look in looks[:_MOST_FAMILIES]]
    handles.append(Line2D([], [], color=style.FAINT, linestyle="--", linewidth=1))
    shared = {name: _shared_amounts(members) for name, members in families.items()}
    names = [" ".join([name, *amounts]) for name, amounts in shared.items()]
    names = [*map(style.fitted, names[:_MOST_FAMILIES]), "Pareto front"]
    columns = max(1, min(6, 140 // (max(map(len, names)) + 7)))
    height_in = (4.0 if len(panel.settings) < 30 else 5.5) + 0.2 * math.ceil(len(names) / columns)
    figure = Figure((style.WIDTH_IN, height_in), layout="constrained")
    axes = figure.subplots(1, len(panel.metrics), squeeze=False)[0]
    for ax, metric in zip(axes, panel.metrics, strict=True):
        for members, look in zip(families.values(), looks, strict=True):
            _draw_family(ax, members, metric, look)
        _finish_axes(ax, panel.settings, metric)
    figure.legend(handles, names, loc="outside lower center", ncols=columns)
    # Labels are placed by their size on the page, so the layout is settled first.
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    figure.set_layout_engine("none")
    colours = {name: look["color"] for name, look in zip(families, looks, strict=True)}
    for ax, metric in zip(axes, panel.metrics, strict=True):
        _label_points(ax, panel.settings, metric, colours, shared)
    return figure


def _looks(settings: Sequence[Setting]) -> list[dict[str, Any]]:
    """Among many families, the first word picks the colour and the others the marker."""
    is_crowded = len(settings) > 6 and len({setting.words[0] for setting in settings}) > 2
    firsts = [setting.words[0] if is_crowded else setting.family for setting in settings]
    rests = [" ".join(setting.words[is_crowded:]) for setting in settings]
    colours = {word: place for place, word in enumerate(dict.fromkeys(firsts))}
    markers = {word: place for place, word in enumerate(dict.fromkeys(rests))}
    return [
        {
            "color": style.COLOURS[colours[first] % len(style.COLOURS)],
            "marker": _MARKERS[markers[rest] % len(_MARKERS)],
            "markersize": 7,
            "markeredgecolor": "white",
            "markeredgewidth": 0.6,
        }
        for first, rest in zip(firsts, rests, strict=True)
    ]


def _shared_amounts(family: Sequence[Setting]) -> list[str]:
    return [each for each in family[0].amounts if all(each in other.amounts for other in family)]


def _points(settings: Sequence[Setting], metric: Metric) -> list[tuple[float, float, Setting]]:
    scored = [
        (setting.mean("total_bytes") or 0, score, setting)
        for setting in settings
        if (score := setting.mean(metric.key)) is not None and math.isfinite(score)
    ]
    return sorted(scored, key=lambda point: point[:2])


def _draw_family(
    ax: Axes, members: Sequence[Setting], metric: Metric, look: dict[str, Any]
) -> None:
    if not (points := _points(members, metric)):
        return
    x, y, settings = zip(*points, strict=True)
    ranges = [setting.values(metric.key) for setting in settings]
    colour = look["color"]
    ax.vlines(x, [*map(min, ranges)], [*map(max, ranges)], colour, linewidth=1, alpha=0.5)
    # A line suggests one dial being turned.
    if max(len(setting.amounts) for setting in settings) == len(_shared_amounts(members)) + 1:
        ax.plot(x, y, color=colour, linewidth=1.2, alpha=0.45)
    ax.plot(x, y, linestyle="", zorder=3, **look)


def _finish_axes(ax: Axes, settings: Sequence[Setting], metric: Metric) -> None:
    points = _points(settings, metric)
    x, y = [point[0] for point in points], [point[1] for point in points]
    if front := _points(on_front(settings, metric), metric):
        front_x, front_y, _ = zip(*front, strict=True)
        steps = [*front_x, max(x)], [*front_y, front_y[-1]]
        ax.step(*steps, "--", where="post", color=style.FAINT, linewidth=1)
    if style.spans_decades(x, 8):
        ax.set_xscale("log")
    if style.spans_decades(y, 8) and not metric.higher_is_better:
        ax.set_yscale("log")
    ax.margins(0.09)
    better = "higher" if metric.higher_is_better else "lower"
    ax.set(title=f"{metric.title} ({better} is better)", xlabel="Total bytes")
    style.label_ticks(ax.xaxis, style.byte_tick)
    style.label_ticks(ax.yaxis, style.number)


def _label_points(
    ax: Axes,
    settings: Sequence[Setting],
    metric: Metric,
    colours: dict[str, str],
    shared: dict[str, list[str]],
) -> None:
    """A label that would cover a point or another label is left out; the front goes first."""
    points = sorted(_points(settings, metric), key=lambda point: not point[2].is_on_front)
    taken = [Bbox([centre := ax.transData.transform(p[:2]), centre]).padded(4) for p in points]
    said = defaultdict[str, list[Bbox]](list)
    for (x, y, setting), spot in zip(points[:_MOST_LABELS], taken.copy(), strict=False):
        label = " ".join(each for each in setting.amounts if each not in shared[setting.family])
        # One label serves a cluster of points with the same amounts.
        if not label or spot.padded(_CLUSTER_PIXELS).count_overlaps(said[label]):
            continue
        for right, up in _PLACES:
            text = ax.annotate(
                label,
                (x, y),
                (right, up),
                textcoords="offset points",
                ha="left" if right > 0 else "right" if right else "center",
                size=7.5,
                color=colours[setting.family],
            )
            box = text.get_window_extent()
            if not box.count_overlaps(taken) and ax.bbox.x0 < box.x0 < box.x1 < ax.bbox.x1 + 4:
                taken.append(box)
                said[label].append(spot)
                break
            text.remove()
