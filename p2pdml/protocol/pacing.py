"""Keeps nodes with finite data at the same fraction of it, so that speed buys no influence."""

import math

from p2pdml.errors import PeerError
from p2pdml.names import NodeId
from p2pdml.protocol.messages import Pace
from p2pdml.protocol.port import Port

DONE = 100


def stage_after(steps: int, total_steps: int) -> tuple[int, float]:
    """A node's stage, from 0 to `DONE`, and the step at which it reaches a later one.

    Stages shorten toward the end, since a final model owes most to whoever trained last.

    >>> [stage_after(steps, 10_000) for steps in (0, 7500, 9999, 10_000)]
    [(0, 199), (50, 7599), (99, 10000), (100, inf)]
    """
    if steps >= total_steps:
        return DONE, math.inf
    stages_left = math.isqrt(-(-(total_steps - steps) * DONE**2 // total_steps) - 1) + 1
    return DONE - stages_left, total_steps - (stages_left - 1) ** 2 * total_steps // DONE**2


class Pacer:
    """Tells each tree neighbour the least progress on this side of their link, when it changes."""

    def __init__(self, port: Port) -> None:
        self._port = port
        self._heard = dict.fromkeys(port.view.shallow_tree.neighbours(port.node), 0)
        self._told = dict(self._heard)
        self._own = 0
        self._at_slowest = len(self._heard)
        # The earliest stage of all other nodes.
        self.slowest = 0 if self._heard else DONE

    def report(self, stage: int) -> None:
        if stage != self._own:
            self._own = stage
            self._tell()

    def receive(self, peer: NodeId, message: Pace) -> None:
        if peer not in self._heard or message.stage > DONE:
            raise PeerError(f"it reported stage {message.stage} out of turn")
        before, self._heard[peer] = self._heard[peer], message.stage
        self._at_slowest += (message.stage == self.slowest) - (before == self.slowest)
        # While two others are as slow as before, no notice changes; a hub skips most this way.
        if message.stage < before or self._at_slowest < 2:
            self._tell()

    def _tell(self) -> None:
        least, second, *_ = [*sorted(self._heard.values()), DONE, DONE]
        self.slowest = least
        self._at_slowest = sum(heard == least for heard in self._heard.values())
        for peer, heard in self._heard.items():
            stage = min(self._own, second if heard == least else least)
            if stage != self._told[peer]:
                self._told[peer] = stage
                self._port.send(peer, Pace(self._port.view.key, stage))
