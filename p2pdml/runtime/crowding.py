"""Scheduling for a machine with more nodes than cores. Only Linux lets a process ask for it.

A sync is a relay race between threads, and most of its cost is in waking them and in cold caches.
So a woken thread waits for its turn rather than interrupting one that may hold the interpreter,
and neighbours in the tree keep their network threads on one core. Training may run on any core.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

from p2pdml.names import NodeId
from p2pdml.topology.tree import Tree

# A node with more links than this has so much to do that it needs whichever core is free.
_MOST_LINKS = 3


def core_for(node: NodeId, tree: Tree, cores: list[int]) -> int | None:
    """Each core gets one stretch of a walk through the tree, so its branches work side by side.

    >>> from p2pdml.topology.tree import slim_tree
    >>> chain = slim_tree({0: (2,), 2: (0, 1), 1: (2, 3), 3: (1,)})
    >>> [core_for(node, chain, [4, 5]) for node in (0, 2, 1, 3)]
    [4, 4, 5, 5]
    """
    if any(len(tree.neighbours(each)) > _MOST_LINKS for each in tree.parents):
        return None
    ahead, places = [next(reversed(tree.parents))], dict[NodeId, int]()
    while ahead:
        places[here := ahead.pop()] = len(places)
        ahead += [end for end in tree.neighbours(here) if end not in places]
    return cores[places[node] * len(cores) // len(places)]


class Crowd:
    """One node's part. It does nothing if there are cores enough, or the system refuses."""

    def __init__(self, node: NodeId, local_nodes: int) -> None:
        self._node = node
        self._cores = os.sched_getaffinity(0) if sys.platform == "linux" else set()
        self._is_crowded = 0 < len(self._cores) < local_nodes
        self._tree: Tree | None = None
        self._home: set[int] | None = None

    @contextlib.contextmanager
    def taking_turns(self) -> Iterator[None]:
        """For this thread, and all that it starts meanwhile."""
        if not self._is_crowded or os.sched_getscheduler(0) != os.SCHED_OTHER:
            yield
            return
        # Under `async with`, another thread may be the one that leaves.
        thread = threading.get_native_id()
        _set_policy(thread, os.SCHED_BATCH)
        try:
            yield
        finally:
            _set_policy(thread, os.SCHED_OTHER)

    def follow(self, tree: Tree) -> None:
        """Call on the network's thread, and first before gRPC starts threads that take after it."""
        if not self._is_crowded or tree is self._tree:
            return
        core = core_for(self._node, tree, sorted(self._cores))
        earlier, self._tree = self._home, tree
        self._home = home = None if core is None else {core}
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, home or self._cores)
            for thread in map(int, os.listdir("/proc/self/task")):
                if os.sched_getaffinity(thread) == earlier:
                    os.sched_setaffinity(thread, home or self._cores)


def _set_policy(thread: int, policy: int) -> None:
    with contextlib.suppress(OSError):
        os.sched_setscheduler(thread, policy, os.sched_param(0))
