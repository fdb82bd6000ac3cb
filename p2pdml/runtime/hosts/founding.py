"""`init`: a new network's authority, and a folder for each of its nodes."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from p2pdml.data.generators import parse_generator
from p2pdml.data.stored import Store
from p2pdml.errors import InputError
from p2pdml.learners.catalogue import check_learner
from p2pdml.names import NodeId, is_coordinator, node_name
from p2pdml.network.authority import Authority, key_pem, new_key
from p2pdml.options.data import STDIN
from p2pdml.options.run import RunOptions
from p2pdml.packing import pack
from p2pdml.runtime.hosts import folders
from p2pdml.runtime.hosts.addresses import parse_advertised
from p2pdml.runtime.hosts.administration import OFFICE, OFFICE_KEY, Office, make_roster
from p2pdml.runtime.hosts.files import write_whole
from p2pdml.runtime.plan import check_real_run, make_plan, prepare_data
from p2pdml.runtime.saved import read_model
from p2pdml.topology import graphs

AUTHORITY_DAYS = 30 * 365


def found(
    path: Path,
    hosts: Sequence[str],
    coordinators: Sequence[str],
    values: Mapping[str, Any],
    days: float,
) -> tuple[dict[NodeId, str | None], list[str]]:
    """Write the network's folders in `path`. Returns each node's address, and notes for people."""
    values = {"network": "lan", **values}
    if not graphs.is_file_spec(values.get("topology", RunOptions.topology)):
        values.setdefault("nodes", len(hosts))
    plan = make_plan(values)
    options, graph = plan.options, graphs.adjacency(plan.graph)
    check_real_run(options, has_program=False)
    check_learner(options)
    addresses = _assign(list(graph), hosts, coordinators)
    names = [OFFICE, *map(node_name, graph)]
    if taken := [name for name in names if (path / name).exists()]:
        raise InputError(
            f"{path} already holds a network ({taken[0]}); choose another folder, or change "
            "this network with `p2pdml add` and `p2pdml remove`"
        )
    signer, keys = Authority.create(AUTHORITY_DAYS), {node: new_key() for node in graph}
    certificates = {n: signer.certify(node_name(n), keys[n].public_key(), days) for n in graph}
    roster = make_roster(1, options.nodes, graph, addresses, certificates)
    try:
        path.mkdir(parents=True, exist_ok=True)
        # Made aside, so that a failure leaves no half of a network behind.
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=path) as scratch:
            draft = Path(scratch)
            notes = _deal(options, draft)
            _open_office(draft / OFFICE, signer, options, has_data="data" in values)
            office = Office(draft, signer)
            for node in graph:
                office.furnish(node, keys[node])
                _copy_share(draft, node)
            office.publish(roster)
            for name in names:
                (draft / name).rename(path / name)
    except OSError as error:
        raise InputError(f"cannot write the network in {path}: {error.strerror}") from error
    return addresses, notes


def _assign(
    nodes: Sequence[NodeId], hosts: Sequence[str], coordinators: Sequence[str]
) -> dict[NodeId, str | None]:
    needed = sum(map(is_coordinator, nodes))
    learners = len(nodes) - needed
    if len(hosts) + len(coordinators) != len(nodes) or (coordinators and len(hosts) != learners):
        raise InputError(
            f"this topology has {learners} learner(s) and {needed} coordinator(s), but --hosts "
            f"lists {len(hosts)} and --coordinators {len(coordinators)}; give each an address"
        )
    entries = [parse_advertised(host, "--hosts") for host in hosts]
    entries += [parse_advertised(host, "--coordinators") for host in coordinators]
    return dict(zip(nodes, entries, strict=True))


def _deal(options: RunOptions, folder: Path) -> list[str]:
    """A file given here is dealt out, as by `launch`. Other data is for each host to check."""
    if options.data != STDIN and not parse_generator(options.data):
        if not Path(options.data).exists():
            raise InputError(
                f"--data {options.data!r} is neither a file here nor a generator; if each host "
                "has its own file, give that to `p2pdml node --data`"
            )
        return prepare_data(options, folder)
    if options.test:
        raise InputError("--test goes with a --data file; give it to `p2pdml node` on each host")
    return []


def _open_office(folder: Path, signer: Authority, options: RunOptions, *, has_data: bool) -> None:
    folder.mkdir(0o700)
    settings = options.changed()
    if has_data:
        settings["data"] = options.data  # `node` accepts the default generator only by name.
    if options.start_from:
        write_whole(folder / folders.START_MODEL, pack(read_model(Path(options.start_from))))
        settings["start_from"] = folders.START_MODEL
    write_whole(folder / folders.SETTINGS, folders.settings_toml(settings))
    write_whole(folder / OFFICE_KEY, key_pem(signer.key))


def _copy_share(draft: Path, node: NodeId) -> None:
    """The node's own rows, and the held-out ones, but no other node's."""
    dealt, own = Store(draft).folder, Store(draft / node_name(node))
    if dealt.exists() and not is_coordinator(node):
        own.clear()
        for pattern in ("manifest", "test*", f"share-{node}", f"share-{node}.*"):
            for file in dealt.glob(pattern):
                shutil.copyfile(file, own.folder / file.name)
