"""Everything that `p2pdml node` can check before it joins: its options, ports, data and state."""

import dataclasses
import hashlib
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from p2pdml.data.generators import parse_generator
from p2pdml.data.shares import Share, deal_own, open_share
from p2pdml.data.stored import Store
from p2pdml.errors import InputError
from p2pdml.learners.catalogue import check_learner, wants_regression
from p2pdml.names import is_coordinator
from p2pdml.network import authority
from p2pdml.options.data import STDIN, DataOptions
from p2pdml.options.run import RunOptions, all_options, clean_values
from p2pdml.runtime import terms
from p2pdml.runtime.hosts import addresses, folders, ranks
from p2pdml.runtime.hosts.folders import NodeFolder

log = logging.getLogger(__name__)

# These take effect as a file is dealt out.
_DEALING = {field.name for field in dataclasses.fields(DataOptions)} - {"rounds", "batch_size"}


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the command was told, beside the run options in `values`."""

    path: Path
    values: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    program: tuple[str, ...] = ()
    bind: str | None = None
    state: Path | None = None
    out: Path | None = None
    overwrite: bool = False
    fresh: bool = False
    checkpoint_every: float = 2.0
    metrics: str | None = None
    health: str | None = None
    joins: int = 1


def locate(request: Request) -> Request:
    """Under a launcher all ranks get one command, so each takes its own folders and files."""
    if folders.is_node_folder(request.path):
        return request
    path = ranks.folder_by_rank(request.path)
    out, state = (folder and folder / path.name for folder in (request.out, request.state))
    return dataclasses.replace(request, path=path, out=out, state=state)


def settings_for(folder: NodeFolder, values: Mapping[str, Any]) -> dict[str, Any]:
    """The network's settings, with this node's own over them."""
    stored, own = folders.read_settings(folder.path), clean_values(values)
    for name in own.keys() & {"data", "test"}:
        own[name] = own[name].replace("{rank}", str(folder.node))
    if "data" in own:
        stored.pop("test", None)
    if own.keys() & {"rounds", "epochs"}:
        stored.update(rounds=None, epochs=None)
    if "start_from" in stored:
        stored["start_from"] = str(folder.path / stored["start_from"])
    return stored | own


def check_ports(request: Request, folder: NodeFolder) -> tuple[str, str | None, str | None]:
    """Where to listen for peers, for Prometheus and for health probes."""
    bind = addresses.default_bind(folder.address(folder.node))
    if request.bind:
        bind = addresses.parse(request.bind, "--bind", addresses.EVERYWHERE)
    addresses.check_free(bind, "--bind")

    def extra(text: str | None, flag: str) -> str | None:
        if text is None:
            return None
        address = addresses.parse(text, flag, addresses.LOOPBACK)
        addresses.check_free(address, flag)
        return address

    return bind, extra(request.metrics, "--metrics"), extra(request.health, "--health")


def open_state(folder: NodeFolder) -> None:
    try:
        folder.state.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make {folder.state}: {error.strerror}; give --state a folder for checkpoints"
        ) from error
    if os.name == "posix" and (folder.path / folders.KEY).stat().st_mode & 0o007:
        log.warning("other users may read %s; run chmod 600 on it", folder.path / folders.KEY)


def uses_default_generator(folder: NodeFolder, request: Request) -> bool:
    """Whether this node would learn from a generator that neither `init` nor `node` named."""
    if request.program or is_coordinator(folder.node):
        return False
    return "data" not in settings_for(folder, request.values)


def check_default_generator(folder: NodeFolder, request: Request) -> None:
    """`--rounds` marks a trial run. Without it, `--data` has probably been forgotten."""
    if "rounds" not in folders.read_settings(folder.path) | dict(request.values):
        raise InputError(
            f"{folder.name} has no data; give `--data FILE`, or `-- PROGRAM` to train your own "
            f"model, or `--data {RunOptions.data}` to train on synthetic data"
        )
    log.warning(
        "%s trains on synthetic data (%s), because no --data was given",
        folder.name,
        RunOptions.data,
    )


def open_data(
    folder: NodeFolder, options: RunOptions, given: Mapping[str, Any], work: Path
) -> tuple[Share, str]:
    """This node's examples, and a name for them that changes if they do."""
    check_learner(options)
    is_file = options.data != STDIN and not parse_generator(options.data)
    if is_file and "data" not in given:
        work = folder.path
        if not Store(work).folder.exists():
            raise InputError(f"{folder.path} holds no share of {options.data}; give --data")
        if name := min(_DEALING & given.keys(), default=None):
            flag = all_options()[name].flag
            raise InputError(f"this node's rows were dealt by init, so {flag} needs --data too")
    else:
        for note in deal_own(options, work, folder.node, regression=wants_regression(options)):
            log.info("%s", note)
    share = open_share(options, work, folder.node)
    if not is_file:
        return share, options.data
    digest = xxhash.xxh3_64()
    for path in sorted(Store(work).folder.glob("share-*")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return share, f"{share.examples:,} rows (digest {digest.hexdigest()[:8]})"


def origin(
    folder: NodeFolder, options: RunOptions, share: Share | None, data: str | None
) -> dict[str, str]:
    """What a checkpoint must share with this run, under the names that people know."""
    settings = terms.shared_settings(options, built_in=share is not None)
    known = all_options()
    facts: dict[str, object] = {
        "the network": authority.fingerprint(authority.public_key(folder.trusted)),
        "the node": folder.name,
        **{known[n].flag if n in known else f"the {n}": value for n, value in settings.items()},
    }
    if share:
        facts |= {"--data": data, "--batch-size": options.batch_size}
        if options.epsilon is not None:
            facts["the number of private steps"] = share.steps
    return {name: str(value) for name, value in facts.items()}
