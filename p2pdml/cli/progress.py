"""A run as people see it: live progress on stderr, and the result at the end."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console, Group
from rich.filesize import decimal
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from p2pdml.cli.text import printable
from p2pdml.names import is_coordinator, node_name
from p2pdml.options.run import RunOptions
from p2pdml.runtime.report import NodeReport, Summary
from p2pdml.wording import first_of

_MOST_ROWS = 16
_LOG_GAP_S = 2.0
_SCORE_NAMES = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "mse": "squared error",
    "mae": "absolute error",
}


class Display:
    """A `Watcher`: a live table on a terminal, and a line now and then anywhere else."""

    def __init__(self, options: RunOptions) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._live = Live(console=self._console, auto_refresh=False, redirect_stdout=False)
        self._title = f"{options.nodes} nodes, {printable(options.topology)}, {options.protocol}"
        self._logged_at_s = time.monotonic() - _LOG_GAP_S

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        self._live.transient = True
        self._live.stop()

    def note(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def progress(self, reports: Sequence[NodeReport]) -> None:
        line = f"{self._title}: {_progress_line(reports)}"
        if self._console.is_terminal:
            self._live.start()
            self._live.update(Group(Text(line), _progress_table(reports)), refresh=True)
        elif time.monotonic() >= self._logged_at_s + _LOG_GAP_S:
            self._logged_at_s = time.monotonic()
            self.note(line)


def show_summary(summary: Summary) -> None:
    table = Table.grid(padding=(0, 2))
    examples, messages, sent = summary["examples"], summary["messages"], summary["bytes"]
    scores = [f"{_SCORE_NAMES[name]} {value:.4g}" for name, value in summary["test"].items()]
    digests = {node["model_digest"] for node in summary["nodes"]} - {None}
    learned = f"{examples:,} examples"
    if summary["loss"] or summary["errors"]:
        mistakes = f"{summary['errors']:,} errors, " * bool(summary["errors"])
        learned += f", {mistakes}mean loss {summary['loss'] / examples:.4g}"
    model = f"{len(digests)} different ones" if len(digests) > 1 else "".join(digests)[:12]
    if len(digests) == 1 and len(summary["nodes"]) > 1:
        model = f"the same on every node{' that finished' * bool(summary['lost'])} ({model})"
    rows = {
        "Model": model,
        "Test": ", ".join(scores),
        "Training": learned,
        "Syncs": "{full:,} full, {partial:,} partial".format(**summary["syncs"]),
        "Messages": f"{messages['model']:,} models, {messages['control']:,} control",
        "Bytes": f"{decimal(sent['total'])} in all, {decimal(sent['model'])} of it models",
        "Training time": f"{summary['training_seconds']:.3g} s" * bool(summary["training_seconds"]),
    }
    for name, text in rows.items():
        if text:
            table.add_row(Text(name, "bold"), Text(text))
    Console().print(table)


def closing_line(summary: Summary, *, succeeded: bool, out: Path | None) -> str:
    line = f"{'Finished' if succeeded else 'Failed'} in {summary['seconds']:.1f} s"
    if out:
        line += f"; saved in {printable(str(out))}"
    if reset := [node["name"] for node in summary["nodes"] if node["resets"]]:
        line += f"; diverged models were reset and excluded on {', '.join(reset)}"
    if shortfalls := summary["shortfalls"]:
        shown = [
            f"{entry['name']} ({entry['example_share']:.1%} of the examples) merged "
            f"{math.floor(100 * entry['merged_fraction'])}% of its own"
            for entry in shortfalls[:_MOST_ROWS]
        ]
        line += f"; {first_of(shown, len(shortfalls))}"
    if summary["missing_data"]:
        line += f"; {summary['missing_data']}"
    if summary["lost"]:
        line += f"; lost {', '.join(summary['lost'])}"
    return line + "."


def _progress_line(reports: Sequence[NodeReport]) -> str:
    if not any(report.has_started for report in reports):
        return "starting"
    total = sum(report.total_steps or 0 for report in reports)
    steps = sum(report.steps for report in reports)
    done = f"{min(1, steps / total):.0%}" if total else f"{steps:,} steps"
    full = max(report.full_syncs for report in reports)
    partial = sum(report.partial_syncs for report in reports)
    sent = decimal(sum(report.bytes_sent for report in reports))
    return f"{done}, {full:,} full and {partial:,} partial syncs, {sent} sent"


def _progress_table(reports: Sequence[NodeReport]) -> Table:
    table = Table("node", "", "steps", "mean loss", "drift", "sent", box=None, pad_edge=False)
    for column in table.columns[2:]:
        column.justify = "right"
    for report in reports[:_MOST_ROWS]:
        learns = not is_coordinator(report.node)
        bar = ProgressBar(report.total_steps, report.steps, width=20)
        table.add_row(
            node_name(report.node),
            Text("failed", "red") if report.failure else bar if report.total_steps else "",
            f"{report.steps:,}" * learns,
            f"{report.loss / report.examples:.4g}" if report.loss else "",
            f"{report.drift:.3g}" * learns,
            decimal(report.bytes_sent),
        )
    if len(reports) > _MOST_ROWS:
        table.add_row(f"{len(reports) - _MOST_ROWS} more")
    return table
