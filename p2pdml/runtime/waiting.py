"""Logs which nodes a learner waits for, once a single wait has lasted long."""

import logging

from p2pdml.names import NodeId, node_name, node_names
from p2pdml.runtime.member import Member
from p2pdml.wording import first_of

log = logging.getLogger(__name__)

# The first message comes after this long, and each further one after twice the wait so far.
FIRST_MESSAGE_S = 10.0
_PROBE_LEAD_S = 2.0
_MAX_NAMES = 8


class WaitLogger:
    """Call `poll` several times a second, on the network's thread."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self._wait_start_s: float | None = None
        self._message_after_s = FIRST_MESSAGE_S
        self._has_probed = False
        self._logged_absent: set[NodeId] = set()

    def poll(self, now_s: float) -> None:
        member, node = self._member, self._member.node
        if not node.is_learner_waiting or node.is_closed:
            return
        if member.waiting_since_s != self._wait_start_s:
            self._wait_start_s = member.waiting_since_s
            self._message_after_s, self._has_probed = FIRST_MESSAGE_S, False
        absent = node.syncer.rejoin_timer.awaited if node.syncer else set()
        waited_s = now_s - member.waiting_since_s
        if absent != self._logged_absent and waited_s > _PROBE_LEAD_S:
            self._logged_absent = set(absent)
            if absent:
                self._log(f"waits for {_list_names(absent)} to return (see --rejoin-timeout)")
        if not self._has_probed and waited_s > self._message_after_s - _PROBE_LEAD_S:
            self._has_probed = True
            node.prober.send_probe()
        elif waited_s > self._message_after_s:
            self._message_after_s, self._has_probed = 2 * waited_s, False
            self._log(f"has waited {waited_s:.0f} s for {self._describe_cause(absent)}")

    def _describe_cause(self, absent: set[NodeId]) -> str:
        node = self._member.node
        if absent:
            return f"{_list_names(absent)} to return"
        if node.prober.busy_nodes:
            return f"the training loop of {_list_names(node.prober.busy_nodes)}"
        if unlinked := set(node.membership.view.graph[node.id]) - node.membership.linked:
            return f"{_list_names(unlinked)} to start"
        return "a sync in progress" if node.syncer else "the other nodes to start"

    def _log(self, text: str) -> None:
        # A warning, so that it shows under `launch`, where nothing configures logging.
        log.warning("%s %s", node_name(self._member.node.id), text)


def _list_names(nodes: set[NodeId]) -> str:
    return first_of(node_names(nodes)[:_MAX_NAMES], len(nodes))
