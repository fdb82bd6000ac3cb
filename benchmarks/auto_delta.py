"""`--delta auto`, untouched, beside averaging at every step and at a period of the same cost."""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import p2pdml
from benchmarks.models import mnist, shuttle

Options = dict[str, Any]
REGRESSION = {"data": "regression", "learner": "least-squares"}


def streams(folder: Path) -> dict[str, Options]:
    p2pdml.simulate(**REGRESSION).save(folder / "pretrained")
    return {
        "Disjunctions": {"data": "disjunctions"},
        "Drifting disjunctions": {"data": "drifting-disjunctions", "rounds": 4000},
        "Two-layer, `pa`": {"data": "two-layer", "learner": "pa"},
        "Two-layer, `logistic`": {"data": "two-layer"},
        "Shuttle": {"data": shuttle()},
        "Target offset by 100": {**REGRESSION, "data": "regression:offset=100,every=1000"},
        "Pretrained start": {**REGRESSION, "start_from": str(folder / "pretrained")},
        "Long run: drifting disjunctions, `pa`": {
            "data": "drifting-disjunctions",
            "learner": "pa",
            "rounds": 20_000,
        },
        "Long run: Shuttle": {"data": shuttle(), "rounds": 20_000},
    }


def beside_periodic(options: Options) -> tuple[float, float, float]:
    """Auto's loss and saving, and the loss of a period that saves as much; all as ratios."""
    auto = p2pdml.simulate(**options).summary
    every = p2pdml.simulate(**options, protocol="periodic").summary
    saving = every["messages"]["model"] / auto["messages"]["model"]
    fixed = p2pdml.simulate(**options, protocol="periodic", period=max(1, int(saving))).summary
    # No protocol changes the first round's loss, and with an offset it would hide the rest.
    first = p2pdml.simulate(**{**options, "rounds": 1}).summary["loss"]
    auto_loss, fixed_loss = ((s["loss"] - first) / (every["loss"] - first) for s in (auto, fixed))
    return auto_loss, saving, fixed_loss


def stream_table(folder: Path, common: Options, seeds: Sequence[int]) -> Iterator[str]:
    yield "| Case | Extra loss (worst) | Fewer messages (worst) | Extra loss of a fixed period |"
    yield "| --- | --- | --- | --- |"
    for name, options in streams(folder).items():
        runs = [beside_periodic({**options, **common, "seed": seed}) for seed in seeds]
        losses, savings, fixed = zip(*runs, strict=True)
        yield (
            f"| {name} | {mean(losses) - 1:+.1%} ({max(losses) - 1:+.1%}) "
            f"| {mean(savings):.1f}x ({min(savings):.1f}x) | {mean(fixed) - 1:+.1%} |"
        )


def network_table(folder: Path, common: Options, seeds: Sequence[int]) -> Iterator[str]:
    yield "| Partition | Steps | Accuracy, every step | Accuracy, auto | Fewer messages |"
    yield "| --- | --- | --- | --- | --- |"
    options = {**mnist(folder), **common, "learner": "mlp"}
    for partition in ("iid", "shards:2"):
        for rounds in (100, 500, 2000):
            case = {**options, "partition": partition, "rounds": rounds}
            accuracies, messages = [], []
            for protocol in ("periodic", "dynamic"):
                runs = [p2pdml.simulate(**case, protocol=protocol, seed=s).summary for s in seeds]
                accuracies.append(mean(run["test"]["accuracy"] for run in runs))
                messages.append(mean(run["messages"]["model"] for run in runs))
            yield (
                f"| {partition} | {rounds:,} | {accuracies[0]:.1%} | {accuracies[1]:.1%} "
                f"| {messages[0] / messages[1]:.1f}x |"
            )


def main(arguments: list[str] | None = None) -> None:
    tables = {"streams": stream_table, "networks": network_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=8)
    parser.add_argument("--topology", default="ring")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    options = parser.parse_args(arguments)
    common = {"nodes": options.nodes, "topology": options.topology}
    with tempfile.TemporaryDirectory() as folder:
        for name in options.tables:
            for line in tables[name](Path(folder), common, options.seeds):
                print(line, flush=True)
            print()


if __name__ == "__main__":
    main()
