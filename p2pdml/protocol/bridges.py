"""Extra links across the gap that dead nodes leave."""

from collections.abc import Callable, Set

from p2pdml.names import Adjacency, NodeId
from p2pdml.protocol.transport import Clock, Timer
from p2pdml.protocol.view import View

# Past this many silent nodes in a row, the network has split and dialling further is noise.
WIDEST_GAP = 16


def across(graph: Adjacency, node: NodeId, gap: Set[NodeId]) -> set[NodeId]:
    """Whom `node` links to so that the rim of `gap` becomes a ring.

    >>> across({0: (1,), 1: (0, 2), 2: (1, 3), 3: (2,)}, 0, {1, 2})
    {3}
    """
    rim = sorted({end for member in gap for end in graph[member]} - set(gap) | {node})
    place = rim.index(node)
    return {rim[place - 1], rim[(place + 1) % len(rim)]} - {node}


class Bridges:
    """Reaches past lost neighbours, and further while those it dials stay silent too."""

    def __init__(
        self, node: NodeId, patience_s: float, clock: Clock, choose_again: Callable[[], None]
    ) -> None:
        self._node = node
        self._patience_s = patience_s
        self._clock = clock
        self._choose_again = choose_again
        self._tried: set[NodeId] = set()
        self._silent: set[NodeId] = set()
        self._timer: Timer | None = None

    def choose(self, graph: Adjacency, view: View, lost: Set[NodeId]) -> set[NodeId]:
        """The extra peers to dial, given the neighbours whose links are `lost`."""
        if not lost:
            self.stop()
            self._tried, self._silent = set(), set()
            return set()
        self._silent = {node for node in self._silent if node in graph and node not in view.graph}
        gap = self._silent | {node for node in lost if node not in view.graph}
        untried = across(graph, self._node, gap) - self._tried if gap else set()
        # A bridge stays until the neighbour is back: dropping it sooner could cut the view again.
        self._tried = {node for node in self._tried | untried if node in graph}
        unanswered = self._tried - gap - view.graph.keys()
        if unanswered and self._timer is None and len(gap) < WIDEST_GAP:
            self._timer = self._clock.call_later(self._patience_s, lambda: self._widen(unanswered))
        return self._tried

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _widen(self, unanswered: set[NodeId]) -> None:
        self._timer = None
        self._silent |= unanswered
        self._choose_again()
