"""How much of each site's data reached the model, and whether it is still the network's model."""

from collections.abc import Iterable, Mapping

from p2pdml.names import NodeId, in_roster_order, node_names
from p2pdml.protocol.gate import Gate
from p2pdml.protocol.messages import Shortfall
from p2pdml.protocol.node import Node
from p2pdml.protocol.progress import SitePlan
from p2pdml.protocol.replica import Replica
from p2pdml.runtime.report import SiteShortfall
from p2pdml.wording import first_of

# The model reflects a site that merged this fraction of its examples. One that was lost needs more,
# since the final model owes most to the end of the run.
MIN_MERGED_FRACTION, MIN_MERGED_FRACTION_IF_LOST = 0.5, 0.9
_MAX_NAMES = 8


def make_class_mask(class_indices: Iterable[int]) -> bytes:
    mask = sum(1 << index for index in class_indices)
    return mask.to_bytes((mask.bit_length() + 7) // 8, "little")


def measure_own(gate: Gate, replica: Replica) -> tuple[float, bool]:
    """Return this node's merged fraction so far, and whether the model reflects its data."""
    total_steps, discarded_count = gate.progress.total_steps, gate.publisher.discarded_step_count
    if not total_steps:
        return max(0.0, 1 - discarded_count / max(1, gate.steps)), True
    lineage = replica.lineage
    missed_ticks = lineage.missed_ticks.get(replica.node, 0)
    left_out = missed_ticks / lineage.length + discarded_count / total_steps
    merged_fraction = max(0.0, min(1.0, gate.tick / lineage.length) - left_out)
    # A loop that ends early has chosen to, and keeps its share of what it has trained.
    return merged_fraction, merged_fraction > 0 and 1 - left_out >= MIN_MERGED_FRACTION


def assess(
    node: Node, replica: Replica, announced: Mapping[NodeId, Shortfall], protocol: str
) -> tuple[list[SiteShortfall], str | None]:
    """At the end of a run, return the shortfalls, and why they invalidate the model if they do."""
    roster, lineage = node.membership.roster.graph, replica.lineage
    sites = {site_id: site for site_id, site in replica.sites.items() if site_id in roster}
    fractions = {site_id: each.merged_fraction for site_id, each in announced.items()}
    missing = {site_id for site_id, each in announced.items() if not each.is_represented}
    for site_id in node.lost or ():
        if site_id in sites and sites[site_id].step_count:
            tick = 0 if protocol == "at-end" else lineage.get_parting(site_id).tick
            lost_at = min(1.0, tick / lineage.length)
            merged_fraction = lost_at - lineage.missed_ticks.get(site_id, 0) / lineage.length
            fractions[site_id] = max(0.0, merged_fraction)
            # A node without steps of its own knows only a lower bound on that tick.
            if sites[node.id].step_count and (
                lost_at < MIN_MERGED_FRACTION_IF_LOST or merged_fraction < MIN_MERGED_FRACTION
            ):
                missing.add(site_id)
    total_count = sum(site.example_count for site in sites.values()) or 1.0
    shares = {site_id: site.example_count / total_count for site_id, site in sites.items()}
    shortfalls = [
        SiteShortfall(site_id, fractions[site_id], shares.get(site_id, 0.0))
        for site_id in in_roster_order(fractions)
    ]
    missing &= sites.keys()
    # Loops that all end before their first step have left out nothing in favour of another's data.
    has_trained = any(site.example_count and fractions.get(n, 1) for n, site in sites.items())
    if not (missing and (has_trained or node.lost)) or protocol == "nosync":
        return shortfalls, None
    missing_share = sum(shares[site_id] for site_id in missing)
    present_classes = _get_classes(sites[site_id] for site_id in sites.keys() - missing)
    missing_classes = _get_classes(sites[site_id] for site_id in missing) & ~present_classes
    if missing_share > 0.499999:
        loss = f"{missing_share:.0%} of the examples"
    elif missing_classes and present_classes:
        loss = f"the only examples of {missing_classes.bit_count()} class(es)"
    else:
        return shortfalls, None
    names = first_of(node_names(missing)[:_MAX_NAMES], len(missing))
    return shortfalls, (
        f"this is not the network's model, since it lacks {names}, with {loss}; "
        "start all nodes again"
    )


def _get_classes(sites: Iterable[SitePlan]) -> int:
    mask = 0
    for site in sites:
        mask |= int.from_bytes(site.class_mask, "little")
    return mask
