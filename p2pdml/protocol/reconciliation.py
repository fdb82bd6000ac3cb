"""After a change of view, gathers every node's `MergeRecord` and distributes the `MergePlan`."""

import math
from collections.abc import Callable
from itertools import chain

from p2pdml.errors import PeerError
from p2pdml.names import NodeId, node_name
from p2pdml.packing import pack, unpack
from p2pdml.protocol.lineage import MergePlan, MergeRecord, plan_merge
from p2pdml.protocol.messages import Plan, Records
from p2pdml.protocol.port import Port
from p2pdml.topology.tree import Tree


class Reconciler:
    """One node's part in one view."""

    def __init__(
        self, port: Port, tree: Tree, record: MergeRecord, on_plan: Callable[[MergePlan], None]
    ) -> None:
        self.plan: MergePlan | None = None
        self._port = port
        self._parent = tree.parents[port.node]
        self._children = tree.children[port.node]
        self._on_plan = on_plan
        self._records: dict[NodeId, tuple[bytes, ...]] = {port.node: (pack(record),)}

    def receive(self, peer: NodeId, message: Records | Plan) -> None:
        if isinstance(message, Plan) and peer == self._parent and self.plan is None:
            self._apply_plan(message)
        elif isinstance(message, Records) and peer in self._children and peer not in self._records:
            self._records[peer] = message.records
            self.forward_records()
        else:
            raise PeerError(f"unexpected {type(message).__name__} from {node_name(peer)}")

    def forward_records(self) -> None:
        """Send the subtree's records to the parent once complete; at the root, make the plan."""
        if len(self._records) <= len(self._children):
            return
        port, records = self._port, tuple(chain.from_iterable(self._records.values()))
        if self._parent is not None:
            port.send(self._parent, Records(port.view.key, records))
            return
        try:
            plan = plan_merge([unpack(record, MergeRecord) for record in records])
        except (ValueError, ArithmeticError) as error:
            raise PeerError(f"invalid merge record ({error})") from error
        self._apply_plan(Plan(port.view.key, pack(plan)))

    def _apply_plan(self, message: Plan) -> None:
        try:
            plan = unpack(message.content, MergePlan)
        except ValueError as error:
            raise PeerError(f"invalid merge plan ({error})") from error
        if not all(0 <= value < math.inf for value in (plan.example_count, *plan.weights.values())):
            raise PeerError("merge plan has a negative or non-finite weight")
        self.plan = plan
        for child in self._children:
            self._port.send(child, message)
        self._on_plan(plan)
