"""A node's folder: all that its host needs."""

import json
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cryptography import x509

from p2pdml.errors import InputError
from p2pdml.names import NodeId, node_id, node_name
from p2pdml.network import authority
from p2pdml.network.channels import Identity
from p2pdml.options.run import clean_values, read_toml
from p2pdml.runtime.hosts import roster as rosters
from p2pdml.runtime.hosts.files import write_whole
from p2pdml.runtime.hosts.roster import Roster

log = logging.getLogger(__name__)

KEY, CERTIFICATE, AUTHORITY, ROSTER = "node.key", "node.crt", "authority.crt", "roster.json"
SETTINGS, START_MODEL, STATE = "settings.toml", "start.msgpack", "state"
# In the state folder: where this host can call its running node.
LISTENING = "listening"
SETTINGS_VERSION = 1


def load[T](path: Path, parse: Callable[[bytes], T]) -> T:
    try:
        return parse(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"cannot use {path}: {error}; copy it again from its source") from error


def load_roster(path: Path, trusted: x509.Certificate) -> tuple[Roster, bytes]:
    return load(path, lambda text: (rosters.verify(text, trusted), rosters.for_sending(text)))


def settings_toml(settings: Mapping[str, Any]) -> bytes:
    values = {"version": SETTINGS_VERSION, **settings}
    # A JSON string, number or truth value is also one in TOML.
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items()]
    return "\n".join(
        ["# The run's options. Nodes compare them as they start.", *lines, ""]
    ).encode()


def read_settings(folder: Path) -> dict[str, Any]:
    path = folder / SETTINGS
    values = read_toml(path)
    if values.pop("version", None) != SETTINGS_VERSION:
        raise InputError(f"{path} is not of version {SETTINGS_VERSION}; upgrade p2pdml to read it")
    try:
        return clean_values(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def is_node_folder(path: Path) -> bool:
    return (path / CERTIFICATE).exists()


class NodeFolder:
    """Also the transport's `Keeper`: it holds the newest roster, and stores those that arrive."""

    def __init__(self, path: Path, state: Path | None = None) -> None:
        if not is_node_folder(path):
            raise InputError(
                f"{path} is not a node's folder; give one that `p2pdml init` made, "
                "such as DIR/node-0"
            )
        self.path, self.state = path, state or path / STATE
        self.trusted = load(path / AUTHORITY, authority.load_certificate)
        self.node: NodeId = load(
            path / CERTIFICATE,
            lambda pem: node_id(authority.holder_name(authority.load_certificate(pem))),
        )
        self.name = node_name(self.node)
        self.roster, self.signed = load_roster(path / ROSTER, self.trusted)
        if (self.state / ROSTER).exists():
            # Falling back on the older one could let a removed node in again.
            stored = load_roster(self.state / ROSTER, self.trusted)
            if stored[0].version > self.version:
                self.roster, self.signed = stored

    @property
    def version(self) -> int:
        return self.roster.version

    def address(self, node: NodeId) -> str | None:
        host = self.roster.host(node)
        return host.address if host else None

    def certified_name(self, node: NodeId) -> str | None:
        host = self.roster.host(node)
        return host.certified_name if host else None

    def offer(self, signed: bytes) -> bool:
        roster = rosters.verify(signed, self.trusted)
        if roster.version <= self.version:
            return False
        self.roster, self.signed = roster, rosters.for_sending(signed)
        try:
            write_whole(self.state / ROSTER, rosters.for_reading(signed))
        except OSError as error:
            log.warning(
                "%s cannot store the roster in %s: %s", self.name, self.state, error.strerror
            )
        return True

    def identity(self) -> Identity:
        """The key, and the newer of the folder's certificate and the roster's."""
        host, path = self.roster.host(self.node), self.path
        if host is None:
            raise InputError(f"{self.name} has been removed from the network")
        own = load(path / CERTIFICATE, authority.load_certificate)
        if not authority.is_issued_by(own, self.trusted):
            raise InputError(
                f"{path / CERTIFICATE} is from another authority than {path / AUTHORITY}; "
                "all of a folder's files must come from one `p2pdml init`"
            )
        key = load(path / KEY, authority.load_key)
        if authority.public_key(host.parsed) != key.public_key():
            raise InputError(
                f"{path / KEY} is not the key that the roster has for {self.name}; if that was "
                "replaced, copy the node's new folder here"
            )
        fitting = [c for c in (host.parsed, own) if c.public_key() == key.public_key()]
        certificate = max(fitting, key=lambda c: c.not_valid_before_utc)
        if authority.days_left(certificate) <= 0:
            raise InputError(
                f"{self.name}'s certificate expired on {certificate.not_valid_after_utc:%F %R} "
                f"UTC; run `p2pdml renew`, and copy the new {CERTIFICATE} and {ROSTER} to {path}"
            )
        pem = authority.certificate_pem
        return Identity(pem(self.trusted), pem(certificate), authority.key_pem(key))
