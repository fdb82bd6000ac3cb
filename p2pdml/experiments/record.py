"""What is kept of one run: its figures, its course over time, and its traffic by link."""

from collections import Counter

import numpy as np
from msgspec import Struct

from p2pdml.names import NodeId, is_coordinator, node_name
from p2pdml.runtime.report import Sample, is_majority
from p2pdml.runtime.result import Result

FORMAT_VERSION = 1
MOST_DRIFTS = 1000
# The peak rate is that of the busiest of this many equal parts of a run.
PEAK_WINDOWS = 100

Measures = dict[str, int | float | str | None]


class Record(Struct):
    version: int = FORMAT_VERSION
    measures: Measures = {}
    timeline: list[Sample] = []
    # When the concept changed, in the timeline's unit.
    drifts: list[float] = []
    traffic: list[tuple[NodeId, NodeId, int]] = []
    failure: str | None = None


def measure(result: Result) -> Record:
    traffic = Counter[tuple[NodeId, NodeId]]()
    for report in result.reports:
        for entry in report.ledger:
            traffic[min(report.node, entry.peer), max(report.node, entry.peer)] += entry.total_bytes
    return Record(
        measures=_outcome(result) | _communication(result, traffic) | _timing(result),
        timeline=result.timeline,
        drifts=_drift_times(result),
        traffic=[(*link, size) for link, size in sorted(traffic.items())],
    )


def _outcome(result: Result) -> Measures:
    summary, options = result.summary, result.plan.options
    examples, test = summary["examples"], summary["test"]
    # Private learners, and those that fit all at once, report no training error.
    is_scored = examples and options.epsilon is None and (summary["loss"] or summary["errors"])
    has_errors = is_scored and "mse" not in test
    return {
        "status": _get_status(result),
        "learners": options.nodes,
        "lost": len(summary["lost"]),
        "examples": examples,
        "errors": summary["errors"] if has_errors else None,
        "error_rate": summary["errors"] / examples if has_errors else None,
        "loss": summary["loss"] if is_scored else None,
        "mean_loss": summary["loss"] / examples if is_scored else None,
        **{f"test_{name}": test.get(name) for name in ("accuracy", "auc", "mse", "mae")},
    }


def _communication(result: Result, traffic: Counter[tuple[NodeId, NodeId]]) -> Measures:
    summary, options = result.summary, result.plan.options
    loads = Counter[NodeId]()
    for link, size in traffic.items():
        loads.update(dict.fromkeys(link, size))
    busiest = max(loads, key=loads.__getitem__, default=0)
    entries = [(report.node, entry) for report in result.reports for entry in report.ledger]
    in_full_syncs = sum(entry.models for _, entry in entries if entry.kind in ("up", "down"))
    full = summary["syncs"]["full"]
    # Under dynamic averaging, a balance that reaches every node also counts as a full sync.
    is_plain = (options.protocol, options.aggregate, options.faults) == ("periodic", "mean", "")
    has_formula = is_plain and full and not summary["lost"]
    return {
        "full_syncs": full,
        "partial_syncs": summary["syncs"]["partial"],
        "model_messages": summary["messages"]["model"],
        "control_messages": summary["messages"]["control"],
        "uploads": sum(entry.models for node, entry in entries if not is_coordinator(node)),
        "models_per_full_sync": in_full_syncs / full if has_formula else None,
        "models_per_full_sync_formula": 2 * (len(result.plan.graph) - 1) if has_formula else None,
        "total_bytes": summary["bytes"]["total"],
        "model_bytes": summary["bytes"]["model"],
        "control_bytes": summary["bytes"]["total"] - summary["bytes"]["model"],
        "busiest_node": node_name(busiest),
        "busiest_node_bytes": loads[busiest],
    }


def _timing(result: Result) -> Measures:
    summary = result.summary
    is_timed = _is_timed(result)
    return {
        "peak_bytes_rate": _peak_rate(result.timeline, is_timed=is_timed),
        "time_unit": "second" if is_timed else "round",
        "sync_seconds_median": summary["sync_seconds"].get("median"),
        "sync_seconds_p95": summary["sync_seconds"].get("p95"),
        "training_seconds": summary["training_seconds"] if is_timed else None,
        "wall_seconds": summary["seconds"],
    }


def _is_timed(result: Result) -> bool:
    """Lockstep rounds have no length."""
    return result.plan.options.timed or any(report.training_s for report in result.reports)


def _peak_rate(timeline: list[Sample], *, is_timed: bool) -> float | None:
    times = [sample.time for sample in timeline]
    if not times or times[-1] <= times[0]:
        return None
    if not is_timed:
        # A round is sampled before its sync, so the last sample holds a round's bytes more.
        times[-1] += 1
    windows = PEAK_WINDOWS if is_timed else min(PEAK_WINDOWS, max(1, int(times[-1] - times[0])))
    edges, window = np.linspace(times[0], times[-1], windows + 1, retstep=True)
    sent = np.interp(edges, times, [sample.bytes for sample in timeline])
    return float(np.diff(sent).max() / window)


def _drift_times(result: Result) -> list[float]:
    steps = [step for report in result.reports for step in report.drifts][:MOST_DRIFTS]
    if not (steps and result.timeline):
        return []
    if not _is_timed(result):
        return [float(step) for step in steps]
    reached, times = np.transpose([(sample.steps, sample.time) for sample in result.timeline])
    return [float(time) for time in np.interp(steps, reached, times)]


def _get_status(result: Result) -> str:
    if result.succeeded:
        return "finished"
    return "data missing" if is_majority(result.plan.graph, result.summary["lost"]) else "most lost"
