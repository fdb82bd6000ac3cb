"""Finds an experiment's mistakes before its first run."""

import dataclasses
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from p2pdml.errors import InputError
from p2pdml.experiments.cell import Cell, file_digest, identify
from p2pdml.learners.catalogue import check_learner
from p2pdml.options.data import DataOptions
from p2pdml.options.learner import LearnerOptions
from p2pdml.options.run import RunOptions
from p2pdml.runtime.plan import check_real_run, make_plan, prepare_data

# A larger file is tried once, not once for each way of using it.
_SMALL_FILE_BYTES = 32 << 20


def check_cells(cells: Sequence[Cell], note: Callable[[str], None]) -> list[tuple[str, Cell]]:
    """The cells with their keys, less repeats. Tells `note` how the data will be read."""
    distinct: dict[tuple[str, str], Cell] = {}
    digest, note = cache(file_digest), cache(note)
    planned: set[str] = set()
    rehearsed: set[str] = set()
    for cell in cells:
        try:
            distinct.setdefault((identify(cell, digest), cell.name), cell)
            if _is_new(planned, (cell.runner, cell.anchored | {"seed": 0})):
                options = make_plan(cell.run_values()).options
                check_learner(options)
                if cell.runner == "launch":
                    check_real_run(options, has_program=False)
                if _is_new(rehearsed, _use_of_data(options)):
                    with tempfile.TemporaryDirectory(prefix="p2pdml-") as scratch:
                        for text in prepare_data(options, Path(scratch)):
                            note(text)
        except InputError as error:
            raise InputError(f"{error} (in the run with {cell})") from error
    return [(key, cell) for (key, _), cell in distinct.items()]


def _is_new(seen: set[str], value: object) -> bool:
    count = len(seen)
    seen.add(repr(value))
    return len(seen) > count


def _use_of_data(options: RunOptions) -> object:
    if os.path.isfile(options.data) and os.path.getsize(options.data) > _SMALL_FILE_BYTES:
        return options.data
    options = dataclasses.replace(options, seed=0)
    return (
        options.changed(DataOptions),
        options.changed(LearnerOptions),
        options.start_from,
        options.protocol == "at-end",
        options.aggregate != "mean" and (options.aggregate, options.fraction),
    )
