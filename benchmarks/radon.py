"""The Radon machine beside its base learner, on 1,000,000 x 18 made-up rows.

Run: python benchmarks/radon.py [--rows N] [--jobs N]
"""

import argparse
import time
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.svm import LinearSVC

from p2pdml.learners.radon_machine import RadonMachine

FEATURES = 18
TEST_ROWS = 100_000


def make_data(rows: int) -> tuple[Any, Any]:
    """Correlated, skewed features with noisy labels: the shape of SUSY, which is not at hand."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, FEATURES)) @ random.normal(size=(FEATURES, FEATURES))
    x[:, ::2] = np.exp(x[:, ::2] / 8)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    signal = x @ random.normal(size=FEATURES)
    return x, (2 * signal / signal.std() + random.logistic(size=rows) > 0).astype(int)


def measure(model: Any, x: Any, y: Any, repeats: int) -> tuple[list[float], float, float]:
    """The seconds of each fit, and the test AUC and loss."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        model.fit(x[TEST_ROWS:], y[TEST_ROWS:])
        seconds.append(time.perf_counter() - start)
    x, y = x[:TEST_ROWS], y[:TEST_ROWS]
    scores = model.decision_function(x)
    if hasattr(model, "predict_proba"):
        loss = log_loss(y, model.predict_proba(x))
    else:
        loss = np.mean(np.maximum(0, 1 - (2 * y - 1) * scores) ** 2)
    return seconds, roc_auc_score(y, scores), loss


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(arguments)
    x, y = make_data(options.rows + TEST_ROWS)
    print(f"{options.rows:,} x {FEATURES}, {options.jobs} jobs; each base learner's own test loss")
    print(f"{'':34}{'first s':>8}{'best s':>8}{'speed-up':>10}{'AUC':>8}{'loss':>8}")
    for base in (LinearSVC(), LogisticRegression()):
        models = {type(base).__name__: base}
        for height in (1, "max"):
            models[f"  Radon machine, height {height}"] = RadonMachine(base, height, options.jobs)
        base_seconds = 0.0
        for name, model in models.items():
            seconds, auc, loss = measure(model, x, y, options.repeats)
            base_seconds = base_seconds or min(seconds)
            print(
                f"{name:34}{seconds[0]:8.2f}{min(seconds):8.2f}{base_seconds / min(seconds):9.1f}x"
                f"{auc:8.4f}{loss:8.4f}"
            )


if __name__ == "__main__":
    main()
