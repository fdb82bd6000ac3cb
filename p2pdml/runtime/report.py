"""What a node says about itself, and the summary of a whole run."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from msgspec import Struct, structs

from p2pdml.names import NodeId, in_roster_order, is_coordinator, node_name, node_names
from p2pdml.network.ledger import Entry

TIMELINE_POINTS = 200

Summary = dict[str, Any]


class Sample(Struct, frozen=True, array_like=True, gc=False):
    """A node's counts at one moment: seconds since the start, or a lockstep round."""

    time: float
    steps: float
    examples: float
    errors: float
    loss: float
    bytes: float
    full_syncs: float
    partial_syncs: float


class SiteShortfall(Struct, frozen=True):
    """A site of which some planned examples did not train with the rest."""

    node: NodeId
    merged_fraction: float
    # Of all sites' planned examples.
    example_share: float


class NodeReport(Struct):
    node: NodeId
    has_started: bool = False
    has_finished: bool = False
    steps: int = 0
    total_steps: int | None = None
    examples: int = 0
    errors: int = 0
    loss: float = 0.0
    resets: int = 0
    full_syncs: int = 0
    partial_syncs: int = 0
    generation: int = 0
    drift: float = 0.0
    threshold: float = 0.0
    members: list[NodeId] = []
    links: list[NodeId] = []
    lost: list[NodeId] = []
    ledger: list[Entry] = []
    waits_s: list[float] = []
    timeline: list[Sample] = []
    drifts: list[int] = []
    training_s: float = 0.0
    model_digest: str | None = None
    test: dict[str, float] = {}
    merged_fraction: float = 0.0
    # Known once the node has finished: all sites' shortfalls, and why they invalidate the model.
    shortfalls: list[SiteShortfall] = []
    missing_data: str | None = None
    # Why the node failed, and whether that was the user's input.
    failure: str | None = None
    is_bad_input: bool = False

    @property
    def bytes_sent(self) -> int:
        return sum(entry.total_bytes for entry in self.ledger)

    def after(self, earlier: "NodeReport") -> "NodeReport":
        """This report with the counts of the same program's earlier `join` added."""
        added = (
            *("steps", "examples", "errors", "loss", "resets"),
            *("full_syncs", "partial_syncs", "ledger", "waits_s", "training_s"),
        )
        return structs.replace(
            self, **{name: getattr(earlier, name) + getattr(self, name) for name in added}
        )


class Watcher(Protocol):
    def note(self, text: str) -> None:
        """Something that people should know, such as which columns are used."""

    def progress(self, reports: Sequence[NodeReport]) -> None: ...


def summarise(reports: Sequence[NodeReport], seconds: float) -> Summary:
    """The summary of these nodes. A node is lost if it did not finish, or a finisher missed it."""
    by_node = {report.node: report for report in reports}
    reports = [by_node[node] for node in in_roster_order(by_node)]
    ledger = [entry for report in reports for entry in report.ledger]
    survivors = largest_part(reports)
    lost = {report.node for report in reports if not report.has_finished}
    lost.update(node for report in survivors for node in report.lost)
    waits_s = [wait_s for report in reports for wait_s in report.waits_s]
    finishers = survivors or [report for report in reports if report.has_finished]
    # The node with the most steps knows best at which tick another was lost.
    finishers = sorted(finishers, key=lambda report: report.total_steps or 0, reverse=True)
    shortfalls = finishers[0].shortfalls if finishers else []
    # A lost node may have trained on by itself, so the survivors' count is the one that holds.
    merged_fractions = {shortfall.node: shortfall.merged_fraction for shortfall in shortfalls}
    return {
        "examples": sum(report.examples for report in reports),
        "errors": sum(report.errors for report in reports),
        "loss": sum(report.loss for report in reports),
        "test": _mean_scores([report.test for report in survivors if report.test]),
        "seconds": round(seconds, 3),
        "training_seconds": round(max(report.training_s for report in reports), 6),
        "lost": node_names(lost),
        "shortfalls": [
            {
                "name": node_name(shortfall.node),
                "merged_fraction": round(shortfall.merged_fraction, 6),
                "example_share": round(shortfall.example_share, 6),
            }
            for shortfall in shortfalls
        ],
        "missing_data": finishers[0].missing_data if finishers else None,
        "syncs": {
            "full": max(report.full_syncs for report in reports),
            "partial": sum(report.partial_syncs for report in reports),
        },
        "sync_seconds": _percentiles(waits_s),
        **_traffic(ledger),
        "kinds": _traffic_by_kind(ledger),
        "nodes": [
            {
                "name": node_name(report.node),
                "examples": report.examples,
                "merged_fraction": round(
                    merged_fractions.get(report.node, report.merged_fraction), 6
                ),
                "bytes_sent": report.bytes_sent,
                "model_digest": report.model_digest,
                "resets": report.resets,
            }
            for report in reports
        ],
    }


def largest_part(reports: Iterable[NodeReport]) -> list[NodeReport]:
    """The most learners that finished together; all of them, unless the network split."""
    parts = defaultdict(list)
    for report in reports:
        if report.has_finished and not is_coordinator(report.node):
            parts[tuple(report.lost)].append(report)
    return max(parts.values(), key=len, default=[])


def is_majority(roster: Iterable[NodeId], lost: Iterable[str]) -> bool:
    """Whether most of the roster's learners finished together."""
    learners = {node_name(node) for node in roster if not is_coordinator(node)}
    return 2 * len(learners.difference(lost)) > len(learners)


def pool_timelines(reports: Sequence[NodeReport]) -> list[Sample]:
    """The whole network's counts over time. Steps and full syncs are the furthest node's."""
    tables = [
        np.array([structs.astuple(sample) for sample in report.timeline], float)
        for report in reports
        if report.timeline
    ]
    if not tables:
        return []
    times = max(tables, key=lambda table: table[-1, 0])[:, 0]
    stacked = np.array(
        [[np.interp(times, table[:, 0], column) for column in table.T] for table in tables]
    )
    pooled = stacked.sum(axis=0)
    for place, name in enumerate(Sample.__struct_fields__):
        if name in ("time", "steps", "full_syncs"):
            pooled[place] = stacked[:, place].max(axis=0)
    return [Sample(*row) for row in pooled.T.tolist()]


def _traffic(entries: Sequence[Entry]) -> Summary:
    return {
        "messages": {
            "model": sum(entry.models for entry in entries),
            "control": sum(entry.control for entry in entries),
        },
        "bytes": {
            "model": sum(entry.model_bytes for entry in entries),
            "total": sum(entry.total_bytes for entry in entries),
        },
    }


def _traffic_by_kind(ledger: Sequence[Entry]) -> Summary:
    by_kind = defaultdict(list)
    for entry in ledger:
        by_kind[entry.kind].append(entry)
    return {kind: _traffic(entries) for kind, entries in sorted(by_kind.items())}


def _mean_scores(scores: Sequence[dict[str, float]]) -> dict[str, float]:
    """All alike, except under nosync."""
    names = scores[0] if scores else ()
    return {name: statistics.mean(s[name] for s in scores if name in s) for name in names}


def _percentiles(values: Sequence[float]) -> dict[str, float]:
    if not values:
        return {}
    median, high = np.percentile(values, [50, 95]).round(6).tolist()
    return {"median": median, "p95": high}
