"""What a running network is doing, as its nodes tell it."""

import datetime
import math
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from p2pdml.errors import PeerError
from p2pdml.names import is_coordinator, node_names
from p2pdml.network.calls import ask_all
from p2pdml.network.frames import Report
from p2pdml.packing import unpack
from p2pdml.runtime.hosts import folders
from p2pdml.runtime.hosts.folders import NodeFolder
from p2pdml.runtime.report import NodeReport

PATIENCE_S = 3.0

Status = dict[str, Any]


class Answer(Struct, frozen=True):
    report: NodeReport
    roster_version: int
    # When the node's certificate ends, in seconds since 1970.
    expires_s: Annotated[float, Meta(ge=0, le=1e11)]


def survey(path: Path, state: Path | None = None) -> Status:
    """Ask every node that has an address, with the key in a node's folder or the authority's."""
    from p2pdml.runtime.hosts.administration import Office, is_network_folder

    own, local = None, {}
    if is_network_folder(path):
        office = Office.read(path)
        roster, identity = office.roster, office.identity()
    else:
        folder = NodeFolder(path, state)
        own, roster, identity = folder.name, folder.roster, folder.identity()
        if (listening := folder.state / folders.LISTENING).exists():
            local = {own: folders.load(listening, bytes.decode)}
    addresses = {name: local.get(name) or host.address for name, host in roster.hosts.items()}
    targets = {n: (roster.hosts[n].certified_name, at) for n, at in addresses.items() if at}
    replies = ask_all(identity, list(targets.values()), Report(b""), PATIENCE_S)
    heard = dict(zip(targets, map(_read, replies), strict=True))
    answers = {name: answer for name, answer in heard.items() if isinstance(answer, Answer)}
    started = {name: a.report for name, a in answers.items() if a.report.has_started}
    # Before the start, a node assumes that all will come, so only links show who has.
    linked = {name for answer in answers.values() for name in node_names(answer.report.links)}
    speaker = started.get(own or "") or max(started.values(), key=_reach, default=None)
    members = node_names(speaker.members) if speaker else [*answers, *linked]
    rows = []
    for name, host in roster.hosts.items():
        answer = heard.get(name, "it only dials out")
        if isinstance(answer, Answer):
            facts = _facts(answer)
        else:
            facts = {"state": "member" if name in members else "unreachable", "problem": answer}
        rows.append({"name": name, "address": host.address, **facts})
    return {
        "node": own,
        "roster_version": max([roster.version, *(a.roster_version for a in answers.values())]),
        "answered": len(answers),
        "members": [name for name in roster.hosts if name in members],
        "lost": [name for name in roster.hosts if name not in members],
        "generation": speaker.generation if speaker else 0,
        "nodes": rows,
    }


def _read(reply: bytes | PeerError) -> Answer | str:
    try:
        return str(reply) if isinstance(reply, PeerError) else unpack(reply, Answer)
    except ValueError:
        return "its answer is unreadable"


def _reach(report: NodeReport) -> int:
    return len(report.members)


def _facts(answer: Answer) -> Status:
    report = answer.report
    is_relay = is_coordinator(report.node) or report.steps >= (report.total_steps or math.inf)
    is_relay |= report.total_steps == 0
    expiry = datetime.datetime.fromtimestamp(answer.expires_s, datetime.UTC)
    return {
        "state": "starting" if not report.has_started else "relaying" if is_relay else "training",
        "members": node_names(report.members) if report.has_started else [],
        "links": node_names(report.links),
        "generation": report.generation,
        "steps": report.steps,
        "total_steps": report.total_steps,
        "examples": report.examples,
        "errors": report.errors,
        "loss": _finite(report.loss),
        "drift": _finite(report.drift),
        "threshold": _finite(report.threshold),
        "resets": report.resets,
        "syncs": {"full": report.full_syncs, "partial": report.partial_syncs},
        "bytes_sent": report.bytes_sent,
        "roster_version": answer.roster_version,
        "certificate_expires": expiry.isoformat(),
    }


def _finite(number: float) -> float | None:
    """JSON has no infinity."""
    return number if math.isfinite(number) else None
