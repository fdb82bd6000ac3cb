"""The network's common clock, on which sites of any size advance together.

A run lasts `length` ticks: the step count of the site with the most steps. A site that has taken k
of its T steps has completed k * length / T ticks. Barriers, pacing and rate schedules count ticks,
so every site contributes its share of the examples to every part of the run.
"""

from collections.abc import Collection

from msgspec import Struct

# Bounds the per-step weight of a node whose remaining steps do not match the remaining ticks.
MIN_WEIGHT_SCALE, MAX_WEIGHT_SCALE = 1e-6, 4.0


class SitePlan(Struct, frozen=True, array_like=True):
    """What one node plans to train on."""

    # None for a stream, 0 for a node without data.
    step_count: int | None
    # Examples per step, in units common to the network.
    weight: float
    # Little-endian bit mask of the classes that this site holds; empty if unknown.
    class_mask: bytes = b""

    @property
    def example_count(self) -> float:
        return (self.step_count or 0) * self.weight


def get_mean_step_ratio(sites: Collection[SitePlan], length: int) -> float:
    """Return the steps per tick that the weighted mean model takes; 1 for equal step counts.

    >>> get_mean_step_ratio([SitePlan(300, 1), SitePlan(100, 1)], 300)
    0.6666666666666666
    """
    finite_sites = [site for site in sites if site.example_count]
    step_counts = {site.step_count or 0 for site in finite_sites}
    if step_counts <= {length}:
        return 1.0
    total_weight = sum(site.weight for site in finite_sites)
    return sum(site.example_count for site in finite_sites) / total_weight / length


def get_effective_learner_count(sites: Collection[SitePlan]) -> float:
    """Return the factor by which averaging shrinks the largest site's independent squared drift.

    >>> get_effective_learner_count([SitePlan(50, 2)] * 4)
    4.0
    >>> round(get_effective_learner_count([SitePlan(1000, 1), SitePlan(1, 1)]))
    4
    """
    length = max((site.step_count or 0 for site in sites), default=0)
    variance = sum(
        site.weight**2 * (site.step_count / length if site.step_count else 1) for site in sites
    )
    return sum(site.weight for site in sites) ** 2 / variance if variance else 1.0


class Progress:
    """Maps one node's step count to ticks. On a stream, a tick is a step."""

    def __init__(self, total_steps: int | None, length: int) -> None:
        self.total_steps = total_steps or 0
        self.length = length
        self._first_step = self._first_tick = 0
        # Whether `get_tick` returns its argument, as on a stream or the largest site.
        self.is_identity = self.total_steps in (0, length)

    def get_tick(self, step_count: int) -> int:
        """Return the last tick before this node's next step is due.

        >>> [Progress(4, 100).get_tick(step_count) for step_count in range(6)]
        [0, 25, 50, 75, 100, 101]
        """
        total_steps, first_step, first_tick = self.total_steps, self._first_step, self._first_tick
        if step_count >= total_steps:
            return step_count - total_steps + self.length if total_steps else step_count
        remaining_ticks = self.length - first_tick
        return first_tick + (step_count - first_step) * remaining_ticks // (
            total_steps - first_step
        )

    def get_planned_step_count(self, tick: int) -> int:
        """Return how many steps an uninterrupted node has taken once `tick` is complete."""
        return min(self.total_steps, -(-tick * self.total_steps // self.length))

    def align(self, step_count: int, tick: int) -> float:
        """Spread the steps after `step_count` over the ticks after `tick`.

        Return the factor on the node's weight that keeps its share of those ticks.

        >>> progress = Progress(100, 100)
        >>> progress.align(20, 60), progress.get_tick(60)
        (0.5, 80)
        """
        planned_step_count = self.get_planned_step_count(tick)
        if step_count == planned_step_count or step_count >= self.total_steps:
            self._first_step = self._first_tick = 0
            self.is_identity = self.total_steps == self.length
            return 1.0
        self.is_identity = False
        self._first_step, self._first_tick = step_count, min(tick, self.length)
        scale = (self.total_steps - planned_step_count) / (self.total_steps - step_count)
        return min(max(scale, MIN_WEIGHT_SCALE), MAX_WEIGHT_SCALE)
