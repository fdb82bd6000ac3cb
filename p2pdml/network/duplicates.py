"""Tells a second running copy of a node from a restart of it.

Both dial with a new incarnation while a neighbour still has a link to the previous one. After a
restart that link ends within the timeout, so one that outlasts the timeout proves a copy.
"""

from dataclasses import dataclass

from p2pdml.names import NodeId

# In timeouts. Keepalive ends a dead link within 0.9 of one.
PROOF_TIMEOUTS = 1.2
_MAX_CONFLICTS = 1024


@dataclass(frozen=True)
class Conflict:
    node: NodeId
    linked_incarnation: int
    calling_incarnation: int


class DuplicateDetector:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._first_seen_s: dict[Conflict, float] = {}

    def is_proven(self, conflict: Conflict, now_s: float) -> bool:
        """Record `conflict`, and return whether both processes are known to have run at once.

        >>> detector, conflict = DuplicateDetector(timeout_s=6), Conflict(1, 10, 20)
        >>> [detector.is_proven(conflict, now_s) for now_s in (100, 106, 108)]
        [False, False, True]
        """
        first_seen_s = self._first_seen_s.setdefault(conflict, now_s)
        if len(self._first_seen_s) > _MAX_CONFLICTS:
            del self._first_seen_s[next(iter(self._first_seen_s))]
        return now_s - first_seen_s > PROOF_TIMEOUTS * self._timeout_s
