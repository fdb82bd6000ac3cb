"""Figures with a row for each setting: where its bytes go, how long syncs take, and its seeds."""

from collections.abc import Callable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from p2pdml.experiments import style, tables
from p2pdml.experiments.settings import Metric, Setting

_MAIN, _OTHER = style.COLOURS[0], style.COLOURS[4]


def draw_bytes(settings: Sequence[Setting]) -> Figure:
    figure, (total, busiest, peak, split) = _rows(settings, 4)
    _bars(total, "Total", _means(settings, "total_bytes"), tables.size)
    _bars(busiest, "Busiest node", _means(settings, "busiest_node_bytes"), tables.size)
    title = f"Peak per {settings[0].time_unit}"
    _bars(peak, title, _means(settings, "peak_bytes_rate"), tables.size)
    parts = zip(_means(settings, "model_bytes"), _means(settings, "total_bytes"), strict=True)
    shares = [model / whole if whole else 0 for model, whole in parts]
    split.barh(range(len(shares)), 1, 0.66, color=_OTHER, label="control")
    split.barh(range(len(shares)), shares, 0.66, color=_MAIN, label="models")
    _write_values(split, [1] * len(shares), [f"{share:.0%}" for share in shares])
    split.set(title="Models against control", xlim=(0, 1.25), xticks=[])
    figure.legend(loc="outside lower right", ncols=2, reverse=True)
    return figure


def draw_latency(settings: Sequence[Setting]) -> Figure:
    figure, (median, high, whole) = _rows(settings, 3)
    _bars(median, "Wait for a sync, median", _means(settings, "sync_seconds_median"), _seconds)
    _bars(high, "95th percentile", _means(settings, "sync_seconds_p95"), _seconds)
    _bars(whole, "Training time", _means(settings, "training_seconds"), _seconds)
    return figure


def draw_seeds(settings: Sequence[Setting], metrics: Sequence[Metric]) -> Figure:
    shown = [*metrics, Metric("total_bytes", "Total bytes")]
    figure, axes = _rows(settings, len(shown))
    for ax, metric in zip(axes, shown, strict=True):
        points = [(v, row) for row, each in enumerate(settings) for v in each.values(metric.key)]
        means = [(each.mean(metric.key), row) for row, each in enumerate(settings)]
        ax.plot(*zip(*points, strict=True), "o", color=_MAIN, alpha=0.55, markeredgewidth=0)
        ax.plot(*zip(*means, strict=True), "|", color=style.INK, markersize=11)
        if style.spans_decades([value for value, _ in points]) and not metric.higher_is_better:
            ax.set_xscale("log")
        ax.set_title(metric.title)
        ax.grid(True)
        ax.spines["bottom"].set_visible(True)
        spell = style.byte_tick if metric is shown[-1] else style.number
        style.label_ticks(ax.xaxis, spell, most=4)
    return figure


def _rows(settings: Sequence[Setting], columns: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((style.WIDTH_IN, 0.75 + 0.23 * len(settings)), layout="constrained")
    axes = list(figure.subplots(1, columns, sharey=True, squeeze=False)[0])
    axes[0].set_yticks(range(len(settings)), [style.fitted(each.label) for each in settings])
    for ax in axes:
        ax.set_ylim(len(settings) - 0.4, -0.6)
        ax.tick_params(axis="y", length=0)
        ax.grid(False)
        ax.spines["bottom"].set_visible(False)
    return figure, axes


def _means(settings: Sequence[Setting], key: str) -> list[float]:
    return [setting.mean(key) or 0 for setting in settings]


def _bars(ax: Axes, title: str, values: list[float], spell: Callable[[float], str]) -> None:
    ax.barh(range(len(values)), values, 0.66, color=_MAIN)
    _write_values(ax, values, [spell(value) for value in values])
    ax.set(title=title, xlim=(0, 1.5 * max(values) or 1), xticks=[])


def _write_values(ax: Axes, ends: Sequence[float], texts: Sequence[str]) -> None:
    gap = max(ends) / 40
    for row, (end, text) in enumerate(zip(ends, texts, strict=True)):
        ax.text(end + gap, row, text, size=8, va="center", in_layout=False)


def _seconds(value: float) -> str:
    return tables.duration(value) if value else "none"
