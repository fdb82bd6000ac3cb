"""An experiment's TOML, checked and spread out into its runs."""

import itertools
import math
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from p2pdml.errors import InputError
from p2pdml.experiments.catalogue import find
from p2pdml.experiments.cell import RUNNERS, Cell, anchor, normal_delta
from p2pdml.options.run import all_options, clean_values, read_toml
from p2pdml.wording import suggest

MAX_RUNS = 10_000
MAX_TEXT_CHARACTERS = 2000
METRICS = ("loss", "errors", "test", "auc")

_PAGE_KEYS = ("title", "about", "metric", "panels")
_GRID_KEYS = ("name", "runner")
# Either one sets a run's length, so each replaces the other.
_LENGTH = {"rounds", "epochs"}

Source = str | os.PathLike[str] | Mapping[str, Any]
# For each key, its values.
Axes = dict[str, list[Any]]


@dataclass(frozen=True)
class Experiment:
    title: str
    cells: list[Cell]
    about: str = ""
    # Both are chosen from the runs if they are None.
    metric: str | None = None
    panels: list[str] | None = None


def read_experiment(source: Source, overrides: Mapping[str, Any] | None = None) -> Experiment:
    """Read a shipped name, a TOML file, or a dict of the same shape."""
    changes = _spelt(overrides or {}, (*_PAGE_KEYS, "runner"))
    if isinstance(source, Mapping):
        return _experiment(source, changes, "Comparison", Path.cwd())
    path = find(source)
    content = read_toml(path)
    if not content:
        raise InputError(f"{path} sets nothing; `p2pdml compare drift --show` prints an example")
    try:
        return _experiment(content, changes, path.stem, path.absolute().parent)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def _experiment(
    content: Mapping[str, Any], changes: dict[str, Any], title: str, folder: Path
) -> Experiment:
    shared = _spelt(content, (*_PAGE_KEYS, *_GRID_KEYS, "grid"))
    page = {key: changes.pop(key, shared.pop(key, None)) for key in _PAGE_KEYS}
    tables = _listed(shared.pop("grid", {}))
    if not (tables and all(isinstance(table, Mapping) for table in tables)):
        raise InputError("grid must be a list of tables; start each with a line [[grid]]")
    grids = [_axes(_over(shared, _spelt(table, _GRID_KEYS))) for table in tables]
    for key, values in _axes(changes).items():
        same = _LENGTH if key in _LENGTH else {key}
        places = [place for place, grid in enumerate(grids) if same & grid.keys()]
        for place in places or range(len(grids)):
            grids[place] = _over(grids[place], {key: values})
    if (runs := sum(math.prod(map(len, grid.values())) for grid in grids)) > MAX_RUNS:
        raise InputError(
            f"that makes {runs:,} runs, and the limit is {MAX_RUNS:,}; shorten the lists, "
            "or split the experiment"
        )
    if page["metric"] not in (None, *METRICS):
        raise InputError(f"metric cannot be {page['metric']!r}; give {', '.join(METRICS)}")
    return Experiment(
        _text("title", page["title"] or title),
        [cell for grid in grids for cell in _cells(grid, folder, changes)],
        _text("about", page["about"] or ""),
        page["metric"],
        None if page["panels"] is None else _panel_keys(_listed(page["panels"])),
    )


def _spelt(table: Mapping[str, Any], own_keys: Collection[str]) -> dict[str, Any]:
    """The table with each key known, and spelt with underscores."""
    known, spelt = [*all_options(), *own_keys], {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name in _PAGE_KEYS and name not in known:
            raise InputError(f"{key} is about the whole experiment; put it above the first grid")
        if name not in known and isinstance(value, Mapping):
            raise InputError(
                f"there is no table [{key}]; put shared options at the top of the file, "
                "and others under [[grid]]"
            )
        if name not in known:
            raise InputError(f"there is no option {key!r}; {suggest(name.lower(), known)}")
        if name in spelt:
            raise InputError(f"{name} is set twice, with - and with _; keep one")
        spelt[name] = value
    return spelt


def _over(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    replaced = _LENGTH - above.keys() if _LENGTH & above.keys() else set()
    return {key: value for key, value in below.items() if key not in replaced} | above


def _axes(table: Mapping[str, Any]) -> Axes:
    axes = {key: [_clean(key, value) for value in _listed(given)] for key, given in table.items()}
    for key, values in axes.items():
        if not values:
            raise InputError(f"{key} is an empty list; give it a value, or leave it out")
    return axes


def _clean(key: str, value: Any) -> Any:
    if key == "name":
        return _text(key, value)
    if key != "runner":
        return normal_delta(clean_values({key: value}))[key]
    if value not in RUNNERS:
        raise InputError(f"runner cannot be {value!r}; give {' or '.join(RUNNERS)}")
    return value


def _cells(grid: Axes, folder: Path, changed: Collection[str]) -> Iterator[Cell]:
    # Seeds vary fastest, so that a setting's runs stand together.
    keys = sorted(grid, key=lambda key: key == "seed")
    for values in itertools.product(*(grid[key] for key in keys)):
        written = dict(zip(keys, values, strict=True))
        runner, name = written.pop("runner", RUNNERS[0]), written.pop("name", "")
        anchored = {
            key: anchor(key, value, Path.cwd() if key in changed else folder)
            for key, value in written.items()
        }
        yield Cell(written, anchored, runner, name)


def _panel_keys(keys: list[Any]) -> list[str]:
    return list(_spelt(dict.fromkeys(_text("panels", key) for key in keys), _GRID_KEYS))


def _listed(value: Any) -> list[Any]:
    if isinstance(value, range) and len(value) > MAX_RUNS:
        raise InputError(f"{value} makes more than the limit of {MAX_RUNS:,} runs; shorten it")
    return list(value) if isinstance(value, (list, tuple, range)) else [value]


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str) or len(value) > MAX_TEXT_CHARACTERS:
        raise InputError(f"{key} must be text in quotes, up to {MAX_TEXT_CHARACTERS:,} characters")
    return " ".join(value.split())
