"""One node's figures, for Prometheus."""

import contextlib
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from p2pdml.errors import InputError
from p2pdml.names import node_name
from p2pdml.runtime.hosts import addresses
from p2pdml.runtime.hosts.status import Answer


@contextlib.contextmanager
def serve_metrics(bind: str, answer: Callable[[], Answer]) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_Figures(answer))
    host, port = addresses.split(bind)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise InputError(f"cannot listen on {bind}: {error.strerror}; change --metrics") from error
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class _Figures(Collector):
    def __init__(self, answer: Callable[[], Answer]) -> None:
        self._answer = answer

    def collect(self) -> Iterator[Metric]:
        answer = self._answer()
        report = answer.report
        gauges = {
            "members": (len(report.members) * report.has_started, "Nodes in reach, with this one."),
            "links": (len(report.links), "Open links."),
            "generation": (report.generation, "The generation of the reference model."),
            "drift": (report.drift, "Squared distance from the reference."),
            "threshold": (report.threshold, "The drift at which this node asks for a sync."),
            "loss": (report.loss, "Summed over all examples."),
            "roster_version": (answer.roster_version, "The version of the roster."),
            "certificate_expiry_timestamp_seconds": (answer.expires_s, "When it must be renewed."),
        }
        counters = {
            "steps": (report.steps, "Training steps."),
            "examples": (report.examples, "Examples learned from."),
            "errors": (report.errors, "Wrong predictions."),
            "resets": (report.resets, "Times that the model turned non-finite."),
            "full_syncs": (report.full_syncs, "Full syncs."),
            "partial_syncs": (report.partial_syncs, "Balances that ended here."),
        }
        for family, figures in ((GaugeMetricFamily, gauges), (CounterMetricFamily, counters)):
            for name, (value, meaning) in figures.items():
                yield family(f"p2pdml_{name}", meaning, value)
        sent = CounterMetricFamily("p2pdml_sent_bytes", "Bytes sent.", labels=["peer", "kind"])
        for entry in report.ledger:
            sent.add_metric([node_name(entry.peer), entry.kind], entry.total_bytes)
        yield sent
