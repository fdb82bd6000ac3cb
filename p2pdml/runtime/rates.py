"""Factors on the learning rate that make up for averaging a node's steps.

The mean of m sites' steps is 1/m of their sum, so without it a network would learn less from a pass
than one machine with the pooled rows. Neural networks under the default protocol need none, because
they take outer steps.
"""

import math

from p2pdml.data.generators import parse_generator
from p2pdml.options.learner import GRADIENT_LEARNERS
from p2pdml.options.run import RunOptions
from p2pdml.protocol.outer_step import has_outer_step
from p2pdml.protocol.syncer import SYNCS_ON_THE_WAY

# The default rate of `mlp` grows with the root of the batch size up to this one, as higher rates
# are unstable.
MAX_RATE_BATCH_SIZE = 64
MAX_LINEAR_RATE_SCALE, MAX_ADAPTIVE_RATE_SCALE = 3.0, 4.0
# With longer periods each model fits its own site between syncs, and a higher rate adds only noise.
MAX_SCALED_PERIOD, MAX_SCALED_LINEAR_PERIOD = 100, 16


def get_rate_scale(options: RunOptions, learner_count: int) -> float:
    """Return the factor on a built-in learner's default rate.

    >>> get_rate_scale(RunOptions(data="rows.csv"), 4), get_rate_scale(RunOptions(), 4)
    (2.0, 1.0)
    """
    has_default_rate = not (options.learning_rate or options.constant_rate or options.epsilon)
    if not (has_default_rate and _is_averaged_often(options)):
        return 1.0
    averaged_count = learner_count * options.fraction
    if options.learner == "mlp" and not has_outer_step(options):
        return min(averaged_count, math.sqrt(MAX_RATE_BATCH_SIZE / options.batch_size))
    # A generator's examples are fresh, and its measure is the online loss, which noise raises.
    is_linear_on_file = options.learner in GRADIENT_LEARNERS and not parse_generator(options.data)
    if is_linear_on_file and options.period <= MAX_SCALED_LINEAR_PERIOD:
        # The sum of rate / sqrt(t) over m times as many steps is sqrt(m) times as large.
        return min(math.sqrt(averaged_count), MAX_LINEAR_RATE_SCALE)
    return 1.0


def get_adaptive_rate_scale(options: RunOptions, learner_count: int) -> float:
    """Return the factor on the rate of a user's optimiser whose second moment is shared.

    Adam on the sites' joint batch would divide by a second moment m times smaller than theirs, and
    about twice that where sites are unlike.

    >>> [get_adaptive_rate_scale(RunOptions(protocol=name), 2) for name in ("periodic", "dynamic")]
    [2.0, 1.0]
    """
    if learner_count < 2 or has_outer_step(options) or not _is_averaged_often(options):
        return 1.0
    return min(math.sqrt(2 * learner_count * options.fraction), MAX_ADAPTIVE_RATE_SCALE)


def _is_averaged_often(options: RunOptions) -> bool:
    takes_mean = options.protocol in SYNCS_ON_THE_WAY and options.aggregate == "mean"
    return takes_mean and options.period <= MAX_SCALED_PERIOD
