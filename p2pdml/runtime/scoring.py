"""A finished model's score on held-out examples."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from p2pdml.data.schema import Batch, Schema
from p2pdml.learners.base import Learner

# Ranking needs all scores at once, so the AUC is taken on this many rows at most.
MAX_RANKED_ROWS = 1_000_000


def score(learner: Learner, schema: Schema, batches: Iterable[Batch]) -> dict[str, float]:
    """Accuracy, and AUC for two classes; or mean squared and absolute error. Empty without rows."""
    rows, totals = 0, dict.fromkeys(["accuracy"] if schema.classes else ["mse", "mae"], 0.0)
    scores, truths = [], []
    for x, y in batches:
        predicted = learner.predict(x)
        if schema.classes:
            totals["accuracy"] += int(np.count_nonzero(predicted == y))
        else:
            totals["mse"] += float(np.square(predicted - y).sum())
            totals["mae"] += float(np.abs(predicted - y).sum())
        if len(schema.classes) == 2 and rows < MAX_RANKED_ROWS:
            scores.append(learner.scores(x))
            truths.append(y == 1)
        rows += len(y)
    result = {name: total / rows for name, total in totals.items() if rows}
    if truths and 0 < (positive := np.concatenate(truths)).sum() < len(positive):
        result["auc"] = _auc(np.concatenate(scores), positive)
    return result


def _auc(scores: NDArray[np.floating], positive: NDArray[np.bool_]) -> float:
    """How often a positive outranks a negative; scikit-learn's takes a second to import.

    >>> _auc(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, False, True, True]))
    0.875
    """
    negatives = np.sort(scores[~positive])
    below = negatives.searchsorted(scores[positive], "left")
    at_most = negatives.searchsorted(scores[positive], "right")
    return float((below + at_most).mean() / (2 * len(negatives)))
