"""Who belongs to a network, where each listens and whom it links to, as its authority signed it."""

from functools import cached_property
from typing import Annotated

import msgspec
from cryptography import x509
from msgspec import Meta, Struct

from p2pdml.errors import InputError
from p2pdml.names import NodeId, in_roster_order, node_id, node_name
from p2pdml.network import authority
from p2pdml.network.authority import Authority

FORMAT_VERSION = 1
# It travels as one frame.
MAX_ROSTER_BYTES = 2 << 20


class Host(Struct, frozen=True, dict=True):
    # None for a node that only dials out.
    address: str | None
    links: tuple[str, ...]
    # In PEM. It pins the node's key, and carries renewals to it.
    certificate: str

    @cached_property
    def parsed(self) -> x509.Certificate:
        return authority.load_certificate(self.certificate.encode())

    @cached_property
    def certified_name(self) -> str:
        name = authority.holder_name(self.parsed)
        return authority.pinned_name(name, authority.public_key(self.parsed))


class Roster(Struct, frozen=True, dict=True):
    version: Annotated[int, Meta(ge=1, lt=2**62)]
    # A removed node's rank is not given out again.
    next_rank: int
    hosts: dict[str, Host]

    @cached_property
    def graph(self) -> dict[NodeId, tuple[NodeId, ...]]:
        links = {node_id(name): host.links for name, host in self.hosts.items()}
        return {node: tuple(sorted(map(node_id, links[node]))) for node in in_roster_order(links)}

    def host(self, node: NodeId) -> Host | None:
        return self.hosts.get(node_name(node))


class _Header(Struct):
    format: int


class _Signed(Struct, forbid_unknown_fields=True):
    format: int
    roster: Roster
    signature: bytes


def sign(roster: Roster, signer: Authority) -> bytes:
    signed = msgspec.json.encode(_Signed(FORMAT_VERSION, roster, signer.sign(_canonical(roster))))
    if len(signed) > MAX_ROSTER_BYTES:
        raise InputError(
            f"the roster would take {len(signed):,} bytes, and the limit is {MAX_ROSTER_BYTES:,}; "
            "choose a topology with fewer links, such as random-regular:8"
        )
    return signed


def verify(signed: bytes, trusted: x509.Certificate) -> Roster:
    """Raises ValueError unless this authority signed exactly this roster."""
    try:
        version = msgspec.json.decode(signed, type=_Header).format
        if version != FORMAT_VERSION:
            raise ValueError(f"it has format {version}; upgrade p2pdml to read it")
        parsed = msgspec.json.decode(signed, type=_Signed)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"it is damaged ({error})") from error
    if not authority.is_signed_by(_canonical(parsed.roster), parsed.signature, trusted):
        raise ValueError("it was edited, or signed by another authority")
    return parsed.roster


def for_reading(signed: bytes) -> bytes:
    return msgspec.json.format(signed) + b"\n"


def for_sending(signed: bytes) -> bytes:
    return msgspec.json.format(signed, indent=-1)


def _canonical(roster: Roster) -> bytes:
    return b"p2pdml roster " + msgspec.json.encode(roster, order="deterministic")
