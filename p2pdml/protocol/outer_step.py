"""The default protocol's outer step, which gives neural networks the pace of pooled training.

One learner on the pooled rows takes every site's steps, while the mean of m drifts is 1/m of their
sum. So a full sync multiplies the mean drift by a gain: the drifts' mean square over their squared
mean. It is m for independent drifts, which then add up, and 1 for equal ones, whose sum overshoots.
"""

import math

import numpy as np

from p2pdml.options.sync import SyncOptions

# Over this last share of a run the gain falls to 1, which averages out the noise that it has added.
ANNEALING_SHARE = 0.25
# The gain is at most m, the pace of pooled SGD. A shared second moment also holds the variance
# between unlike sites, which shortens adaptive steps, so their gain may be this many times higher.
ADAPTIVE_GAIN_FACTOR = 3
# The gain adds at most this share of the model's norm to a move. A large drift is a sign of
# instability, and a multiple of it can kill a network's units.
TRUST_RADIUS = 0.08
# The gain multiplies rounding errors too, so `--compress` is capped at this.
MAX_CODING_ERROR = 0.05
# After more optimiser updates than this between checks, as when a step is a whole epoch, each drift
# may already reach its site's optimum, and a multiple of their mean would overshoot.
MAX_UPDATES_PER_CHECK = 4


def has_outer_step(options: SyncOptions, updates_per_step: float = 1.0) -> bool:
    is_default = (options.protocol, options.delta, options.aggregate) == ("dynamic", "auto", "mean")
    return is_default and 0 < updates_per_step * options.period <= MAX_UPDATES_PER_CHECK


def anneal_gain(gain: float, done_fraction: float) -> float:
    """
    >>> [anneal_gain(4.0, done_fraction) for done_fraction in (0.5, 0.875, 1.0)]
    [4.0, 2.0, 1.0]
    """
    return float(gain ** min(1.0, max(0.0, 1 - done_fraction) / ANNEALING_SHARE))


def get_gain(
    mean_square: float,
    squared_mean: float,
    squared_norm: float,
    max_gain: int,
    done_fraction: float,
) -> float:
    """Return the gain, as the float32 that travels. `squared_norm` is the reference's.

    >>> [get_gain(1.0, squared_mean, 1e6, 8, 0.0) for squared_mean in (1.0, 0.25, 1e-9)]
    [1.0, 4.0, 8.0]
    >>> get_gain(1.0, 0.25, 12.5**2, 8, 0.0)
    3.0
    """
    if not mean_square > squared_mean > 0:
        return 1.0
    trusted_gain = 1 + TRUST_RADIUS * math.sqrt(squared_norm / squared_mean)
    gain = min(mean_square / squared_mean, max_gain, trusted_gain)
    return float(np.float32(anneal_gain(gain, done_fraction)))
