"""The bytes that periodic and dynamic averaging need to reach the same test accuracy.

The bar for a task is half a point below the best mean accuracy of uncompressed periodic averaging
at any period. Every method gets its cheapest setting that clears the bar.
"""

import argparse
import csv
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from statistics import mean
from typing import Any

from joblib import Parallel, delayed

import p2pdml
from benchmarks.models import mnist, river_file
from p2pdml.runtime.report import Summary

log = logging.getLogger(__name__)

NODES, ROUNDS = 8, 400
TOLERANCE = 0.005
COMPRESS = 0.2
# From cheap to dear. The longest period averages only once, at the end.
PERIODS = (ROUNDS, 200, 100, 50, 20, 10, 5, 2, 1)
DELTAS = (10, 5, 2, 1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.005)

PERIODIC, CODED_PERIODIC = "periodic", "periodic, compressed"
AUTO, CODED_AUTO, CODED_TUNED = "auto", "auto, compressed", "tuned delta, compressed"
METHODS = (PERIODIC, CODED_PERIODIC, AUTO, CODED_AUTO, CODED_TUNED)

Options = dict[str, Any]


@dataclass(frozen=True)
class Row:
    """One setting's means over the seeds."""

    task: str
    method: str
    setting: str
    accuracy: float
    total_bytes: float


def tasks(folder: Path) -> dict[str, Options]:
    images, shards = mnist(folder), {"partition": "shards:2"}
    mlp = {**images, "learner": "mlp"}
    # The rate that suits averaging after every step on both partitions, found on seed 0.
    cnn = {**images, "learner": "benchmarks.models:cnn", "learning_rate": 0.2}
    table = {"data": river_file("segment.csv.zip"), "learner": "mlp", "batch_size": 10}
    return {
        "MNIST MLP, shards": mlp | shards,
        "MNIST CNN, shards": cnn | shards,
        "Segment MLP, shards": table | shards,
        "MNIST MLP, iid": mlp,
        "MNIST CNN, iid": cnn,
    }


def summary_of(**options: Any) -> Summary:
    return p2pdml.simulate(**options).summary


def measure(task: str, options: Options, seeds: Sequence[int]) -> Iterator[Row]:
    def run(method: str, **setting: Any) -> Row:
        protocol = "periodic" if "period" in setting else "dynamic"
        fixed = {**options, **setting, "protocol": protocol, "nodes": NODES, "rounds": ROUNDS}
        runs = Parallel(len(seeds))(delayed(summary_of)(**fixed, seed=seed) for seed in seeds)
        row = Row(
            task,
            method,
            " ".join(f"--{name} {value}" for name, value in setting.items()),
            round(mean(summary["test"]["accuracy"] for summary in runs), 6),
            round(mean(summary["bytes"]["total"] for summary in runs)),
        )
        log.info("%s", row)
        return row

    periodic = [run(PERIODIC, period=period) for period in PERIODS]
    yield from periodic
    bar = accuracy_bar(periodic)

    def until_one_clears(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            yield row
            if row.accuracy >= bar:
                return

    # Rounding is not expected to allow a much longer period than exact averaging does.
    periods = PERIODS[max(0, periodic.index(chosen(periodic, bar)) - 1) :]
    yield from until_one_clears(run(CODED_PERIODIC, period=p, compress=COMPRESS) for p in periods)
    yield run(AUTO, delta="auto")
    yield run(CODED_AUTO, delta="auto", compress=COMPRESS)
    yield from until_one_clears(run(CODED_TUNED, delta=d, compress=COMPRESS) for d in DELTAS)


def accuracy_bar(rows: Iterable[Row]) -> float:
    return round(max(row.accuracy for row in rows if row.method == PERIODIC) - TOLERANCE, 6)


def chosen(rows: Sequence[Row], bar: float) -> Row:
    """The cheapest row that clears the bar, or else the one that comes closest."""
    return min(rows, key=lambda row: (max(0, bar - row.accuracy), row.total_bytes))


def by_task(rows: Iterable[Row]) -> dict[str, dict[str, list[Row]]]:
    groups: dict[str, dict[str, list[Row]]] = {}
    for row in rows:
        groups.setdefault(row.task, {}).setdefault(row.method, []).append(row)
    return groups


def table(rows: Iterable[Row]) -> Iterator[str]:
    yield "| Task | Method | Setting | Accuracy | MB | Fewer bytes |"
    yield "| --- | --- | --- | --- | --- | --- |"
    for task, methods in by_task(rows).items():
        bar = accuracy_bar(methods[PERIODIC])
        rival = chosen(methods[PERIODIC], bar)
        for method, tried in methods.items():
            row = chosen(tried, bar)
            name = f"{task} (bar {bar:.2%})" if row is rival else ""
            verdict = "" if row.accuracy >= bar else f" ({100 * (bar - row.accuracy):.2f} short)"
            yield (
                f"| {name} | {method} | `{row.setting}` | {row.accuracy:.2%}{verdict} "
                f"| {row.total_bytes / 1e6:.2f} | {rival.total_bytes / row.total_bytes:.1f}x |"
            )


def draw(rows: Iterable[Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

    looks: dict[str, Options] = {
        PERIODIC: {"color": "#666666", "marker": "o", "markersize": 4},
        CODED_PERIODIC: {"color": "#009e73", "marker": "s", "markersize": 4},
        AUTO: {"color": "#d55e00", "marker": "*", "markersize": 12, "ls": "", "mfc": "none"},
        CODED_AUTO: {"color": "#d55e00", "marker": "*", "markersize": 12, "ls": "", "zorder": 3},
        CODED_TUNED: {"color": "#0072b2", "marker": "^", "markersize": 5},
    }
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    panels = list(figure.subplots(2, 3).flat)
    for axes, (task, methods) in zip(panels, by_task(rows).items(), strict=False):
        bar = accuracy_bar(methods[PERIODIC])
        for method, tried in methods.items():
            points = sorted((row.total_bytes / 1e6, row.accuracy) for row in tried)
            axes.plot(*zip(*points, strict=True), label=method, linewidth=1.2, **looks[method])
        axes.axhline(bar, color="black", ls=":", linewidth=1, label="best periodic less 0.5 points")
        axes.set(title=task, xscale="log", xlabel="total MB", ylim=(bar - 0.05, bar + 0.03))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_locator(matplotlib.ticker.MultipleLocator(0.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[::3]:
        axes.set_ylabel("test accuracy")
    for axes in panels:
        if not axes.lines:
            axes.set_axis_off()
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "p2pdml"}):
        figure.savefig(path, metadata={"Date": None})


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        _, *lines = csv.reader(file)
    return [Row(task, method, setting, float(a), float(b)) for task, method, setting, a, b in lines]


def write_rows(rows: Iterable[Row], path: Path) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([[field.name for field in fields(Row)], *map(astuple, rows)])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--csv", type=Path, help="write every setting tried to this file")
    parser.add_argument("--from-csv", type=Path, help="show such a file, and measure nothing")
    parser.add_argument("--picture", type=Path, help="draw accuracy against bytes: .svg or .png")
    options = parser.parse_args(arguments)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    rows = read_rows(options.from_csv) if options.from_csv else []
    if not options.from_csv:
        with tempfile.TemporaryDirectory() as folder:
            for task, task_options in tasks(Path(folder)).items():
                rows += measure(task, task_options, options.seeds)
                if options.csv:
                    write_rows(rows, options.csv)
    print("\n".join(table(rows)))
    if options.picture:
        draw(rows, options.picture)


if __name__ == "__main__":
    main()
