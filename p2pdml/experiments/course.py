"""Loss and bytes over time, with each setting's syncs and the data's drifts."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from p2pdml.experiments import style
from p2pdml.experiments.record import Record
from p2pdml.experiments.settings import ERROR_RATE, ERRORS, Metric, Setting

_MOST_DRIFT_LINES = 40
_MOST_SYNC_MARKS = 600


def draw_course(settings: Sequence[Setting], metrics: Sequence[Metric]) -> Figure:
    """The first seed of each setting. They must share a unit of time."""
    records = [setting.runs[0].record for setting in settings]
    measure, title = ("errors", "Errors") if {ERRORS, ERROR_RATE} & {*metrics} else ("loss", "Loss")
    curves = [("bytes", "Bytes sent so far", style.byte_tick)]
    if any(record.measures[measure] is not None for record in records):
        curves.insert(0, (measure, f"{title} so far", style.number))
    strip_in = 0.75 + 0.2 * len(settings)
    figure = Figure((style.WIDTH_IN, 3.3 + strip_in), layout="constrained")
    halves = figure.add_gridspec(2, height_ratios=[3.3, strip_in])
    above, below = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    axes = [*above.subplots(1, len(curves), squeeze=False)[0], below.subplots()]
    for ax, (field, heading, spell) in zip(axes, curves, strict=False):
        _draw_curves(ax, records, field)
        ax.set_title(heading)
        style.label_ticks(ax.yaxis, spell)
    _draw_syncs(axes[-1], settings)
    end = max(record.timeline[-1].time for record in records)
    drifts = _shared_drifts(records)
    for ax in axes:
        ax.set(xlim=(0, end or 1), xlabel=settings[0].time_unit.capitalize() + "s")
        style.label_ticks(ax.xaxis, style.number)
        _mark_drifts(ax, drifts)
    for row, record in enumerate(records if not drifts else ()):
        axes[-1].plot(record.drifts, [row] * len(record.drifts), "v", color=style.INK, markersize=4)
    return figure


def _draw_curves(ax: Axes, records: Sequence[Record], field: str) -> None:
    ends = []
    for record, colour in zip(records, style.COLOURS, strict=False):
        if record.measures.get(field, 0) is not None:
            times, values = _series(record, field)
            ax.plot(times, values, color=colour, linewidth=1.4)
            ends.append(float(values[-1]))
    if style.spans_decades(ends, 12):
        ax.set_yscale("log", nonpositive="mask")
        finite = [end for end in ends if np.isfinite(end)]
        ax.set_ylim(min(finite) / 8, max(finite) * 1.4)
    else:
        ax.set_ylim(bottom=0)


def _draw_syncs(ax: Axes, settings: Sequence[Setting]) -> None:
    """A row for each setting, which also serves as the legend."""
    for row, (setting, colour) in enumerate(zip(settings, style.COLOURS, strict=False)):
        for field, reach, alpha in (("partial_syncs", 0.18, 0.55), ("full_syncs", 0.4, 1.0)):
            times = _sync_times(setting.runs[0].record, field)
            ax.vlines(times, row - reach, row + reach, colour, linewidth=1.1, alpha=alpha)
    ax.set_yticks(range(len(settings)), [style.fitted(setting.label) for setting in settings])
    for label, colour in zip(ax.get_yticklabels(), style.COLOURS, strict=False):
        label.set(color=colour, weight="bold", size=8.5)
    ax.set(ylim=(len(settings) - 0.4, -0.6), title="Syncs (tall: full, short: partial)")
    ax.tick_params(axis="y", length=0)
    ax.grid(False)


def _series(record: Record, field: str) -> tuple[np.ndarray, np.ndarray]:
    samples = [(sample.time, getattr(sample, field)) for sample in record.timeline]
    times, values = np.transpose(samples)
    return times, values


def _sync_times(record: Record, field: str) -> list[float]:
    """Spread between the samples. A few marks stand for more than would show."""
    times, counts = _series(record, field)
    most = max(2, _MOST_SYNC_MARKS // len(times))
    added = np.diff(np.floor(counts + 1e-9), prepend=0).astype(int).clip(0, most)
    spans = zip([0, *times], times, added, strict=False)
    return [time for start, end, syncs in spans for time in np.linspace(start, end, syncs + 1)[1:]]


def _shared_drifts(records: Sequence[Record]) -> list[float]:
    """In real time, each run meets the same drift at another moment."""
    first = records[0].drifts
    return first if all(record.drifts == first for record in records) else []


def _mark_drifts(ax: Axes, drifts: Sequence[float]) -> None:
    height = 1 if len(drifts) <= _MOST_DRIFT_LINES else 0.03
    whole = ax.get_xaxis_transform()
    if drifts:
        ax.grid(False, axis="x")
        ax.vlines(drifts, 0, height, style.FAINT, ":", linewidth=0.9, transform=whole, zorder=1)
