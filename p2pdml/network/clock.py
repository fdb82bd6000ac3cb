"""Simulated time."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any


class VirtualClock:
    """Runs events in order of time, and those of one instant in the order they were set."""

    def __init__(self) -> None:
        self.now_s = 0.0
        # Called after every event, to check what must always hold.
        self.after_event: Callable[[], object] | None = None
        self._events: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._order = itertools.count()

    def call_at(self, time_s: float, callback: Callable[..., object], *arguments: Any) -> None:
        heapq.heappush(self._events, (time_s, next(self._order), callback, arguments))

    def run(self, until_s: float = math.inf) -> None:
        """Run every event that is due by then, and those that they set."""
        events, after_event = self._events, self.after_event
        while events and events[0][0] <= until_s:
            self.now_s, _, callback, arguments = heapq.heappop(events)
            callback(*arguments)
            if after_event:
                after_event()

    @property
    def next_event_s(self) -> float:
        return self._events[0][0] if self._events else math.inf
