"""Which examples a node's model holds, and how models that have parted are merged.

Each reference counts the examples averaged into it. When a node becomes unreachable, the others
record that count. On reunion, a part weighs the examples that it holds beyond the recorded count,
so a stale checkpoint or a suspended node weighs almost nothing, whichever process was restarted.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from p2pdml.names import NodeId, is_coordinator
from p2pdml.protocol.progress import SitePlan


class Parting(Struct, frozen=True, array_like=True, order=True):
    """The observer's state when another node became unreachable."""

    example_count: float
    tick: int


class Lineage(Struct):
    """Stored in checkpoints."""

    # Equal on nodes that hold the same reference.
    digest: int = 0
    # Examples averaged into the reference, over all nodes.
    example_count: float = 0.0
    # This node's published examples that no reference holds yet.
    unmerged_count: float = 0.0
    partings: dict[NodeId, Parting] = {}
    # A lower bound on the network's tick, and the length of the run in ticks.
    tick: int = 0
    length: int = 0
    # False if `length` is only this node's own step count, as an earlier release's checkpoint has.
    is_length_agreed: bool = True
    # For each node that has been away, the ticks that the network trained without it.
    missed_ticks: dict[NodeId, int] = {}

    def get_parting(self, node: NodeId) -> Parting:
        return self.partings.get(node) or Parting(self.example_count, self.tick)


class MergeRecord(Struct, frozen=True):
    """One node's input to `plan_merge`."""

    node: NodeId
    site: SitePlan
    weight: float
    lineage: Lineage
    # False until the node has received the network's model for the first time.
    has_model: bool
    is_resumed: bool
    can_rewind: bool


class Seek(Struct, frozen=True, array_like=True):
    """Where a node continues, and how many more ticks it has missed by then."""

    tick: int
    missed_ticks: int


class MergePlan(Struct, frozen=True):
    # In the average of whole models; a node that is not listed adds nothing.
    weights: dict[NodeId, float]
    example_count: float
    length: int
    # A node that is not listed keeps its position.
    seeks: dict[NodeId, Seek]
    sites: dict[NodeId, SitePlan]
    # The latest record of each node that is still absent, since a restarted node has an older one.
    partings: dict[NodeId, Parting]


Part = list[MergeRecord]


def plan_merge(records: Sequence[MergeRecord]) -> MergePlan:
    records = sorted(records, key=lambda record: record.node)
    length = max(record.lineage.length for record in records)
    for lineage in (record.lineage for record in records):
        if lineage.length and not lineage.is_length_agreed:
            lineage.tick = lineage.tick * length // lineage.length
    parts_by_digest: dict[int, Part] = defaultdict(list)
    for record in records:
        # A coordinator of users' programs holds only drifts, and no usable model.
        if record.has_model and not is_coordinator(record.node):
            parts_by_digest[record.lineage.digest].append(record)
    parts = list(parts_by_digest.values())
    weights, example_count = _weigh_parts(parts)
    sites = {record.node: record.site for record in records}
    partings: dict[NodeId, Parting] = {}
    for record in records:
        for node, parting in record.lineage.partings.items():
            if node not in sites:
                partings[node] = max(partings.get(node, parting), parting)
    seeks = _plan_seeks(records, parts, length)
    return MergePlan(weights, example_count, length, seeks, sites, partings)


def _get_example_count(part: Part) -> float:
    merged_count = max(record.lineage.example_count for record in part)
    return merged_count + sum(record.lineage.unmerged_count for record in part)


def _get_shared_count(first: Part, second: Part) -> float:
    """Return the examples that both parts hold. The later of their records is the current one."""
    recorded_count = max(
        observer[0].lineage.get_parting(record.node).example_count
        for observer, observed in ((first, second), (second, first))
        for record in observed
    )
    merged_counts = (max(r.lineage.example_count for r in part) for part in (first, second))
    return min(recorded_count, *merged_counts)


def _weigh_parts(parts: list[Part]) -> tuple[dict[NodeId, float], float]:
    """Return each node's weight, and the examples that the merged model holds."""
    if not parts:
        return {}, 0.0
    parts = sorted(parts, key=_get_example_count, reverse=True)
    leader, leader_count = parts[0], _get_example_count(parts[0])
    # An example that several parts hold counts for the first of them.
    counted, unique_counts, fork_count = [leader], [], leader_count
    for part in parts[1:]:
        shared_counts = [_get_shared_count(part, other) for other in counted]
        if (unique_count := _get_example_count(part) - max(shared_counts)) > 0:
            counted.append(part)
            unique_counts.append(unique_count)
            fork_count = min(fork_count, shared_counts[0])
    example_count = leader_count + sum(unique_counts)
    if len(counted) == 1:
        if len(leader) == 1 and leader[0].is_resumed:
            return {leader[0].node: 1.0}, example_count  # Keeps the checkpoint's bits.
        return _get_member_weights(leader), example_count
    unique_counts.insert(0, leader_count - fork_count)
    # Compression residuals are in units of the nodes' weights, so the total must keep that scale.
    total_weight = sum(record.weight for part in parts for record in part) or 1.0
    weights: dict[NodeId, float] = {}
    for part, unique_count in zip(counted, unique_counts, strict=True):
        members = _get_member_weights(part)
        scale = total_weight * unique_count / sum(unique_counts) / sum(members.values())
        weights |= {node: weight * scale for node, weight in members.items()}
    return weights, example_count


def _get_member_weights(part: Part) -> dict[NodeId, float]:
    weights = {record.node: record.weight for record in part if record.weight}
    return weights or {part[0].node: 1.0}


def _plan_seeks(records: Part, parts: list[Part], length: int) -> dict[NodeId, Seek]:
    """Move returning nodes to the tick of the part that has the most planned examples."""
    finite_records = [record for record in records if record.site.step_count]
    finite_parts = [[record for record in part if record.site.step_count] for part in parts]
    main_part = max(filter(None, finite_parts), key=_get_precedence, default=None)
    if main_part is None:
        return {}
    main, main_nodes = main_part[0], {record.node for record in main_part}
    others = [record for record in finite_records if record.node not in main_nodes]
    main_tick = max(record.lineage.tick for record in main_part)
    # The main part may have resumed from checkpoints older than its last contact with the others.
    contact_ticks = [record.lineage.get_parting(main.node).tick for record in others]
    tick = min(length, max(main_tick, *contact_ticks, 0))

    last_contact_ticks = {}
    for record, contact_tick in zip(others, contact_ticks, strict=True):
        has_parted = record.node in main.lineage.partings or main.node in record.lineage.partings
        if has_parted or record.is_resumed or not record.has_model:
            parting = main.lineage.partings.get(record.node)
            # A node that has just been added to the roster has missed everything.
            default_tick = main_tick if record.has_model else 0
            observed_tick = parting.tick if parting else default_tick
            last_contact_ticks[record.node] = min(tick, max(contact_tick, observed_tick))
    target_tick = tick
    if last_contact_ticks and all(record.can_rewind for record in finite_records):
        # End with all sites together for at least as many ticks as one of them has missed.
        target_tick = min(tick, length - (tick - min(last_contact_ticks.values())))

    seeks = {}
    for record in finite_records:
        if record.node in last_contact_ticks:
            missed_ticks = max(0, target_tick - last_contact_ticks[record.node])
            seeks[record.node] = Seek(target_tick, missed_ticks)
        elif target_tick < tick or (tick > main_tick and record.is_resumed):
            seeks[record.node] = Seek(target_tick, 0)
        elif record.lineage.length != length:
            seeks[record.node] = Seek(record.lineage.tick, 0)
    return seeks


def _get_precedence(part: Part) -> tuple[float, int]:
    planned_count = sum(record.site.example_count for record in part)
    # Rounded, so that float error does not break a tie between equal sites.
    return float(f"{planned_count:.9g}"), max(record.lineage.tick for record in part)
