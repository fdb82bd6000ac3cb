"""Default settings on uneven, unlike sites, beside training on the pooled rows.

    python -m benchmarks.pooling [--seeds 1 2 3]

Four `node` processes each read their own file. The sites' sizes are as 1,000 : 300 : 30 : 1, and
each has a skewed mix of the targets.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, mean_squared_error
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import p2pdml
from benchmarks.models import river_file, shuttle
from benchmarks.tables import print_row, start_table
from tests.hosts.network import Network

SITE_SIZES = np.array([1000, 300, 30, 1])
# The standard deviation of the noise on each row's target rank, which lies between 0 and 1.
SKEW_NOISE = 0.15


def load_tasks() -> list[tuple[str, pd.DataFrame, dict[str, str]]]:
    """Return each task's name, its table with the target last, and its learner's options."""
    digits, segment = load_digits(as_frame=True).frame, pd.read_csv(river_file("segment.csv.zip"))
    adam = {"learner": "mlp", "optimizer": "adam"}
    return [
        ("UCI Shuttle", pd.read_csv(shuttle()), {"learner": "logistic"}),
        ("UCI Image Segmentation", segment, {"learner": "logistic"}),
        ("UCI Image Segmentation", segment, {"learner": "mlp"}),
        ("UCI digits", digits, {"learner": "mlp"}),
        ("UCI digits", digits, adam),
        (
            "Diabetes (squared error)",
            load_diabetes(as_frame=True).frame,
            {"learner": "least-squares"},
        ),
    ]


def split_unevenly(table: pd.DataFrame, rng: np.random.Generator) -> list[pd.DataFrame]:
    """Sort the rows by their target's rank plus noise, and cut them into sites."""
    ranks = table.iloc[:, -1].rank(pct=True).to_numpy()
    order = np.argsort(ranks + rng.normal(0, SKEW_NOISE, len(table)))
    sizes = np.maximum(2, SITE_SIZES * len(table) // SITE_SIZES.sum())
    ends = len(table) - np.cumsum(sizes[:0:-1])[::-1]
    return [table.iloc[indices] for indices in np.split(order, ends)]


def score_sklearn(train: pd.DataFrame, test: pd.DataFrame, learner: str, seed: int) -> float:
    estimator = {
        "logistic": LogisticRegression(max_iter=2000),
        "mlp": MLPClassifier((64,), max_iter=2000, random_state=seed),
        "least-squares": Ridge(),
    }[learner]
    model = make_pipeline(StandardScaler(), estimator).fit(train.iloc[:, :-1], train.iloc[:, -1])
    metric = mean_squared_error if learner == "least-squares" else accuracy_score
    return float(metric(test.iloc[:, -1], model.predict(test.iloc[:, :-1])))


def measure(table: pd.DataFrame, options: dict[str, str], seed: int) -> list[float]:
    """Return the test score of the network, of its largest site, of one node, and of sklearn."""
    table = table.sample(frac=1, random_state=seed)
    test, train = table[: len(table) // 4], table[len(table) // 4 :]
    sites = split_unevenly(train, np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as name, Network(directory := Path(name)) as network:
        for key, rows in {"test": test, "pooled": train, **dict(enumerate(sites))}.items():
            rows.to_csv(directory / f"{key}.csv", index=False)
        flags = [word for key, value in options.items() for word in (f"--{key}", value)]
        network.init(len(sites), *flags, "--seed", seed)
        for rank in range(len(sites)):
            network.start(rank, "--json", "--data", f"{rank}.csv", "--test", "test.csv")
        if any(process.wait() for process in network.processes.values()):
            raise RuntimeError(network.logs())
        summaries = [json.loads(network.output(0))]
        for key in (0, "pooled"):
            paths = {"data": directory / f"{key}.csv", "test": directory / "test.csv"}
            summaries.append(p2pdml.simulate(nodes=1, seed=seed, **paths, **options).summary)
    metric = "mse" if options["learner"] == "least-squares" else "accuracy"
    scores = [summary["test"][metric] for summary in summaries]
    return [*scores, score_sklearn(train, test, options["learner"], seed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    seeds = parser.parse_args().seeds
    start_table("Table", "Learner", "Four sites", "Largest alone", "Pooled", "scikit-learn, pooled")
    for name, table, options in load_tasks():
        columns = zip(*(measure(table, options, seed) for seed in seeds), strict=True)
        print_row(name, ", ".join(options.values()), *(f"{mean(each):.4g}" for each in columns))


if __name__ == "__main__":
    main()
