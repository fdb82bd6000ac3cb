"""What else users call, at a usual size and at ten times that."""

import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from pyarrow import csv

from benchmarks.rounds import P2PDML
from benchmarks.tables import duration, print_row, start_table
from p2pdml.learners.adapters.adapt import adapt


def command_s(*arguments: object) -> float:
    began_s = time.perf_counter()
    subprocess.run([*P2PDML, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - began_s


def write_table(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(20, rows)).round(4)
    columns = {f"x{place}": column for place, column in enumerate(x)}
    columns["region"] = random.choice(["north", "south", "east", "west"], rows)
    csv.write_csv(pa.table({**columns, "label": np.where(x.sum(0) > 0, "yes", "no")}), path)


def adapter_s(layers: int) -> float:
    adapter = adapt(torch.nn.Sequential(*(torch.nn.Linear(500, 500) for _ in range(layers))))
    return min(timeit.repeat(lambda: adapter.write(adapter.read()), number=1, repeat=20))


def main() -> None:
    start_table("Job", "Usual", "Time", "Ten times that", "Time")

    def row(name: str, usual: int, unit: str, measure) -> None:
        cells = [(f"{size:,} {unit}", duration(measure(size))) for size in (usual, 10 * usual)]
        print_row(name, *cells[0], *cells[1])

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tables = {rows: folder / f"{rows}.csv" for rows in (100_000, 1_000_000)}
        for rows, path in tables.items():
            write_table(path, rows)

        def on_file(*arguments: object):
            return lambda rows: command_s(*arguments, tables[rows])

        def sweep(runs: int) -> float:
            (path := folder / "sweep.toml").write_text(f"delta = 1\nseed = {list(range(runs))}")
            return command_s("compare", path, "--out", folder / f"sweep-{runs}")

        out = ("--out", folder / "model", "--overwrite")
        row(
            "Read and deal a 22-column CSV",
            100_000,
            "rows",
            on_file("simulate", "--rounds=1", "--data"),
        )
        row("`launch` on it, 4 nodes", 100_000, "rows", on_file("launch", *out, "--data"))
        row("`simulate` on it, 4 nodes", 100_000, "rows", on_file("simulate", "--data"))
        row("`predict` on it", 100_000, "rows", on_file("predict", folder / "model"))
        row("`compare`, with its report", 10, "runs", sweep)
    row(
        "`launch`, 32 processes",
        2000,
        "steps",
        lambda n: command_s("launch", "--nodes=32", "--rounds", n),
    )
    row("`launch`, 2,000 steps", 4, "processes", lambda n: command_s("launch", "--nodes", n))
    row("Read and write a PyTorch model", 10, "layers of 250,500", adapter_s)
    print_row(
        "`--help`", "", duration(min(command_s("launch", "--help") for _ in range(5))), "", ""
    )


if __name__ == "__main__":
    main()
