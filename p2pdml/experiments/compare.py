"""`compare`: an experiment's runs, resumed where they stopped, and their table and page."""

import contextlib
import os
from pathlib import Path
from typing import Any

from p2pdml.errors import InputError
from p2pdml.experiments import tables
from p2pdml.experiments.checks import check_cells
from p2pdml.experiments.grid import Experiment, Source, read_experiment
from p2pdml.experiments.settings import Comparison, Run, gather
from p2pdml.experiments.store import Store
from p2pdml.experiments.sweep import MAX_JOBS, run_here, run_on_dask


class Progress:
    """Hears how a comparison is going, and by default says nothing."""

    def note(self, text: str) -> None:
        """Something that people should know, such as which columns are used."""

    def advance(self, done: int, total: int) -> None:
        """Called before the first run and after each."""


def compare(
    experiment: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    fresh: bool = False,
    **overrides: Any,
) -> list[tables.Row]:
    """Run a shipped experiment, a TOML file or a dict of that shape. Return a row for each run.

    With `out`, runs are kept there to resume from, beside results.csv and report.html. Other
    keywords replace the experiment's options. A failed run's row has its cause under "failure".

    >>> rows = compare({"topology": ["ring", "star"], "protocol": "periodic"}, rounds=10, jobs=1)
    >>> [(row["topology"], row["model_messages"]) for row in rows]
    [('ring', 60), ('star', 80)]
    """
    comparison = run_experiment(
        read_experiment(experiment, overrides),
        None if out is None else Path(out),
        Progress(),
        jobs=jobs,
        scheduler=scheduler,
        overwrite=overwrite,
        fresh=fresh,
    )
    return tables.rows(comparison.runs)


def run_experiment(
    experiment: Experiment,
    out: Path | None,
    progress: Progress,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    fresh: bool = False,
) -> Comparison:
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs cannot be {jobs}; give 1 to {MAX_JOBS}, or leave it out")
    if jobs is not None and scheduler:
        raise InputError("a Dask cluster sets its own number of workers; leave out --jobs")
    keyed = check_cells(experiment.cells, progress.note)
    cells = dict(keyed)
    store = Store(out, cells, overwrite=overwrite) if out else None
    stored = {key: store.load(key) for key in cells} if store and not fresh else {}
    records = {key: record for key, record in stored.items() if record}
    if records:
        progress.note(f"{len(records):,} of {len(cells):,} runs are in {out} already.")
    progress.advance(len(records), len(cells))
    if pending := {key: cell for key, cell in cells.items() if key not in records}:
        outcomes = run_on_dask(pending, scheduler) if scheduler else run_here(pending, jobs)
        with contextlib.closing(outcomes):
            for key, record in outcomes:
                records[key] = record
                if store and not record.failure:
                    store.keep(key, record)
                progress.advance(len(records), len(cells))
    comparison = gather(experiment, [Run(cell, records[key]) for key, cell in keyed])
    if store:
        from p2pdml.experiments.page import render

        store.publish(tables.as_csv(tables.rows(comparison.runs)), *render(comparison))
    return comparison
