"""A bound on how often something may happen."""

import time
from collections.abc import Callable


class Allowance:
    """Allows `burst` events at once, and `per_second` of them in the long run.

    >>> allowance = Allowance(2, per_second=1, time_s=lambda: 0.0)
    >>> [allowance.take() for _ in range(3)]
    [True, True, False]
    """

    def __init__(
        self, burst: float, *, per_second: float, time_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._left = self._burst = burst
        self._per_second = per_second
        self._time_s = time_s
        self._counted_at_s = time_s()

    def take(self) -> bool:
        earlier_s, self._counted_at_s = self._counted_at_s, self._time_s()
        earned = (self._counted_at_s - earlier_s) * self._per_second
        self._left = min(self._burst, self._left + earned)
        is_allowed = self._left >= 1
        self._left -= is_allowed
        return is_allowed
