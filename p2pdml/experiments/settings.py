"""Runs gathered for people: seeds into settings, and comparable settings into panels."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from p2pdml.experiments.cell import PACKAGED, Cell
from p2pdml.experiments.grid import Experiment
from p2pdml.experiments.record import Record
from p2pdml.wording import shortened

# Runs that differ in these solve different problems.
_USUAL_PANELS = ("data", "nodes")
# Their values speak for themselves.
BARE_KEYS = ("name", "data", "learner", "topology", "protocol", "aggregate", "optimizer", "runner")
_SYMBOLS = {"delta": "Δ", "period": "b", "fraction": "C", "epsilon": "ε"}
_LONGEST_VALUE = 40


@dataclass(frozen=True)
class Run:
    cell: Cell
    record: Record


@dataclass(frozen=True)
class Metric:
    """A measure of a model's quality."""

    key: str
    title: str
    format: str = ".4g"
    higher_is_better: bool = False


LOSS, ERRORS = Metric("mean_loss", "Mean loss"), Metric("errors", "Errors", ",.0f")
ERROR_RATE = Metric("error_rate", "Error rate")
ACCURACY = Metric("test_accuracy", "Test accuracy", ".4f", higher_is_better=True)
AUC = Metric("test_auc", "Test AUC", ".4f", higher_is_better=True)
SQUARED_ERROR = Metric("test_mse", "Test squared error")


@dataclass
class Setting:
    """Runs that differ only in their seed."""

    runs: list[Run]
    # What sets it apart in its panel: choices, which name its family, and amounts.
    words: list[str] = field(default_factory=list)
    amounts: list[str] = field(default_factory=list)
    is_on_front: bool = False

    @property
    def cell(self) -> Cell:
        return self.runs[0].cell

    @property
    def family(self) -> str:
        return " ".join(self.words)

    @property
    def label(self) -> str:
        return " ".join(self.words + self.amounts)

    def values(self, key: str) -> list[float]:
        found = (run.record.measures.get(key) for run in self.runs)
        return [value for value in found if isinstance(value, (int, float))]

    def mean(self, key: str) -> float | None:
        values = self.values(key)
        return sum(values) / len(values) if values else None

    @property
    def time_unit(self) -> str:
        return str(self.runs[0].record.measures["time_unit"])


@dataclass(frozen=True)
class Panel:
    title: str
    settings: list[Setting]
    # The first decides the Pareto front.
    metrics: list[Metric]


@dataclass(frozen=True)
class Comparison:
    experiment: Experiment
    runs: list[Run]
    panels: list[Panel]

    @property
    def failed(self) -> list[Run]:
        return [run for run in self.runs if run.record.failure]


def gather(experiment: Experiment, runs: list[Run]) -> Comparison:
    keys = experiment.panels
    if keys is None:
        keys = [key for key in varying([run.cell for run in runs]) if key in _USUAL_PANELS]
    groups: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        cell = run.cell
        if not run.record.failure:
            setting = repr((cell.name, cell.runner, sorted((cell.written | {"seed": 0}).items())))
            groups[repr([cell.value(key) for key in keys])][setting].append(run)
    panels = [
        _panel([Setting(runs) for runs in group.values()], keys, experiment.metric)
        for group in groups.values()
    ]
    return Comparison(experiment, runs, panels)


def varying(cells: Sequence[Cell]) -> list[str]:
    """The keys that tell these cells apart, other than the seed."""
    keys = dict.fromkeys([*BARE_KEYS, *(key for cell in cells for key in cell.written)])
    return [key for key in keys if key != "seed" and len({cell.value(key) for cell in cells}) > 1]


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The places of the points that no other beats in one coordinate and matches in the other.

    >>> pareto_front([(1, 5), (2, 5), (3, 1), (1, 5), (4, 2)])
    [0, 3, 2]
    """
    front: list[int] = []
    for place in sorted(range(len(points)), key=points.__getitem__):
        if (
            not front
            or points[place][1] < points[front[-1]][1]
            or points[place] == points[front[-1]]
        ):
            front.append(place)
    return front


def on_front(settings: Iterable[Setting], metric: Metric) -> list[Setting]:
    """The best trades of `metric` against total bytes, from the cheapest.

    Scores are rounded, since the order of a sum alone must not put a setting on the front.
    """
    sign = -1 if metric.higher_is_better else 1
    scored = [
        (setting, (setting.mean("total_bytes") or 0, sign * float(f"{score:.5g}")))
        for setting in settings
        if (score := setting.mean(metric.key)) is not None and math.isfinite(score)
    ]
    return [scored[place][0] for place in pareto_front([point for _, point in scored])]


def plain(text: str) -> str:
    r"""Users' text, with control characters spelt out.

    >>> print(plain("a\x00b"))
    a\x00b
    """
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def spell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else plain(str(value))


def _panel(settings: list[Setting], keys: list[str], wanted: str | None) -> Panel:
    by_name = defaultdict(list)
    for setting in settings:
        by_name[setting.cell.name].append(setting)
    for name, named in by_name.items():
        # A grid's name stands for all that its runs share.
        apart = varying([setting.cell for setting in (named if name else settings)])
        for setting in named:
            _name(setting, [key for key in dict.fromkeys(["name", *apart]) if key not in keys])
    metrics = _metrics(settings, wanted)
    for setting in on_front(settings, metrics[0]) if metrics else ():
        setting.is_on_front = True
    title = ", ".join(_heading(key, settings[0].cell.value(key)) for key in keys)
    return Panel(title, settings, metrics)


def _name(setting: Setting, keys: list[str]) -> None:
    cell = setting.cell
    for key in keys:
        value = cell.value(key)
        is_stated = key in cell.written or (key in BARE_KEYS and key != "aggregate")
        if value in (None, "") or value is False or not is_stated:
            continue
        if key in BARE_KEYS:
            setting.words.append(_short(value))
        elif value is True:
            setting.words.append(key.replace("_", " "))
        else:
            is_amount = key in _SYMBOLS or not isinstance(value, str)
            part = f"{_SYMBOLS.get(key, key)}={_short(value)}"
            (setting.amounts if is_amount else setting.words).append(part)
    if not setting.words:
        setting.words.append(cell.value("protocol"))


def _heading(key: str, value: Any) -> str:
    if value in (None, ""):
        return f"no {key}"
    if key == "nodes":
        return f"{value:,} nodes"
    return _short(value) if key in BARE_KEYS else f"{key} = {_short(value)}"


def _short(value: Any) -> str:
    return shortened(spell(value).removeprefix(PACKAGED), _LONGEST_VALUE)


def _metrics(settings: list[Setting], wanted: str | None) -> list[Metric]:
    """A training and a test metric, where the runs have them."""

    def first(*choices: Metric) -> list[Metric]:
        counts = [sum(bool(each.values(metric.key)) for each in settings) for metric in choices]
        return [choices[counts.index(max(counts))]] if max(counts) else []

    # Each learner has its own loss, but all count errors alike.
    is_mixed = len({setting.cell.value("learner") for setting in settings}) > 1
    by_errors = wanted == "errors" or (is_mixed and wanted != "loss")
    # A run that lost nodes saw fewer examples, and so had fewer chances to err.
    errors = ERRORS if len({each.mean("examples") for each in settings}) == 1 else ERROR_RATE
    training = first(errors, LOSS) if by_errors else first(LOSS)
    test = first(*[AUC] * (wanted == "auc"), ACCURACY, SQUARED_ERROR)
    lacks = not training or not all(setting.values(training[0].key) for setting in settings)
    tests_first = wanted in ("test", "auc") or (lacks and not wanted)
    return test + training if tests_first else training + test
