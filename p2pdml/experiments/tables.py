"""A comparison as rows: one a run for programs and spreadsheets, one a setting for people."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rich.filesize import decimal

from p2pdml.experiments.settings import Metric, Panel, Run, Setting

Row = dict[str, Any]


def rows(runs: Sequence[Run]) -> list[Row]:
    """Every row has every option that any run sets, and every measure."""
    written = (key for run in runs for key in run.cell.written)
    options = dict.fromkeys(["name", "runner", *written, "seed"])
    measures = dict.fromkeys(["status", *(key for run in runs for key in run.record.measures)])
    return [
        {key: run.cell.value(key) for key in options}
        | measures
        | {"status": "failed", **run.record.measures, "failure": run.record.failure}
        for run in runs
    ]


def as_csv(table: Sequence[Row]) -> str:
    r"""Text that a spreadsheet would run as a formula gets an apostrophe.

    >>> as_csv([{"name": "=1+1", "loss": -2.5}])
    "name,loss\r\n'=1+1,-2.5\r\n"
    """
    writer = csv.writer(text := io.StringIO())
    writer.writerow(table[0])
    writer.writerows([_as_text(value) for value in row.values()] for row in table)
    return text.getvalue()


def _as_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # Where a spreadsheet splits at semicolons or tabs, a formula could also start after one.
    return re.sub(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@])", r"\1'", value)


@dataclass(frozen=True)
class Column:
    title: str
    text: Callable[[Setting], str]
    # Whether a terminal has the room for it.
    is_essential: bool = False


def size(value: float) -> str:
    """
    >>> size(12), size(1234567.8)
    ('12 B', '1.2 MB')
    """
    return decimal(round(value)) if value >= 1000 else f"{value:.0f} B"


def duration(seconds: float) -> str:
    """
    >>> duration(0.01234), duration(75.3)
    ('12.3 ms', '75.3 s')
    """
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def count(value: float) -> str:
    return f"{value:,.0f}"


def columns(panel: Panel) -> list[Column]:
    """Those that say something about this panel."""
    settings = panel.settings
    counted = [each for each in settings if each.values("models_per_full_sync")]
    compares_graphs = len({each.cell.value("topology") for each in counted}) > 1
    has_losses = any(each.cell.value("faults") or each.mean("lost") for each in settings)
    candidates = [
        *(Column(metric.title, _score(metric), True) for metric in panel.metrics),
        *[Column("Lost nodes", _mean("lost", "{:.4g}".format), True)] * has_losses,
        Column("Total bytes", _mean("total_bytes", size), True),
        Column("Busiest node", _mean("busiest_node_bytes", size), True),
        Column("Peak rate", _peak_rate),
        Column("Models sent", _mean("model_messages", count), True),
        Column("Control messages", _mean("control_messages", count)),
        Column("Full syncs", _mean("full_syncs", count)),
        Column("Partial syncs", _mean("partial_syncs", count)),
        *[Column("Models a sync (formula)", _per_full_sync, True)] * compares_graphs,
        Column("Sync latency", _mean("sync_seconds_median", duration), True),
        Column("Training time", _mean("training_seconds", duration)),
    ]
    return [column for column in candidates if any(map(column.text, settings))]


def _mean(key: str, spell: Callable[[float], str]) -> Callable[[Setting], str]:
    return lambda setting: "" if (value := setting.mean(key)) is None else spell(value)


def _score(metric: Metric) -> Callable[[Setting], str]:
    return _mean(metric.key, lambda value: format(value, metric.format))


def _peak_rate(setting: Setting) -> str:
    unit = "s" if setting.time_unit == "second" else "round"
    return _mean("peak_bytes_rate", lambda value: f"{size(value)}/{unit}")(setting)


def _per_full_sync(setting: Setting) -> str:
    formula = setting.mean("models_per_full_sync_formula")
    return _mean("models_per_full_sync", lambda sent: f"{sent:,.6g} ({formula:,.0f})")(setting)
