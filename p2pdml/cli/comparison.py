"""A comparison as people see it: progress on stderr, and its tables at the end."""

import time
from pathlib import Path

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table

from p2pdml.cli.text import printable
from p2pdml.experiments import tables
from p2pdml.experiments.compare import Progress
from p2pdml.experiments.settings import Comparison
from p2pdml.experiments.store import PAGE_FILE, TABLE_FILE

_LOG_GAP_S = 5.0
_WIDE_PIPE = 400


class SweepDisplay(Progress):
    """A bar on a terminal, and a line now and then anywhere else."""

    def __init__(self, title: str) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._title = printable(title)
        self._task = self._bar.add_task(self._title, total=None)
        self._logged_at_s = time.monotonic() - _LOG_GAP_S

    def __enter__(self) -> "SweepDisplay":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def note(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def advance(self, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total)
        is_due = done == total or time.monotonic() >= self._logged_at_s + _LOG_GAP_S
        if is_due and not self._console.is_terminal:
            self._logged_at_s = time.monotonic()
            self.note(f"{self._title}: {done:,} of {total:,} runs")


def show_comparison(comparison: Comparison) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDE_PIPE

    def shown(text: str) -> str:
        return text.encode(console.encoding, "backslashreplace").decode(console.encoding)

    for panel in comparison.panels:
        columns = [each for each in tables.columns(panel) if each.is_essential]
        cells = [[column.text(setting) for column in columns] for setting in panel.settings]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
        table.add_column(shown(panel.title), overflow="fold")
        for place, column in enumerate(columns):
            # Headings wrap, and in a narrow terminal names do; numbers are never cut.
            width = max(map(len, [*column.title.split(), *(row[place] for row in cells)]))
            table.add_column(column.title, justify="right", width=width, no_wrap=False)
        for setting, row in zip(panel.settings, cells, strict=True):
            table.add_row(f"{'*' if setting.is_on_front else ' '} {shown(setting.label)}", *row)
        console.print(table, "")
    if comparison.panels:
        console.print("Means over seeds. * is on the Pareto front of the first column and bytes.")


def closing_line(comparison: Comparison, out: Path | None) -> str:
    total, failed = len(comparison.runs), len(comparison.failed)
    line = f"Finished {total - failed:,} of {total:,} runs"
    if out is None:
        return f"{line}; add --out DIR to keep them, with a report."
    line += f"; saved {out / PAGE_FILE} and {out / TABLE_FILE}."
    return line + " The same command tries the failed ones again." * bool(failed)
