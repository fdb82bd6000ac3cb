"""Addresses as people write them: HOST:PORT, with an IPv6 host in brackets."""

import errno
import ipaddress
import os
import re
import socket

from p2pdml.errors import InputError

# Stands in a list of hosts for a node that only dials out.
NO_ADDRESS = "-"
LOOPBACK, EVERYWHERE = "127.0.0.1", "[::]"

_ADDRESS = re.compile(r"(?:(\[[0-9a-f:.]+\]|[a-z0-9_][a-z0-9_.-]{0,252})?:)?([0-9]{1,5})")


def split(address: str) -> tuple[str, int]:
    """
    >>> split("[::1]:7000")
    ('::1', 7000)
    """
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def parse(text: str, flag: str, default_host: str | None = None) -> str:
    """The address in one spelling. With a `default_host`, a port alone will do.

    >>> parse(" Site-A:7000", "--hosts"), parse("9100", "--metrics", LOOPBACK)
    ('site-a:7000', '127.0.0.1:9100')
    """
    match = _ADDRESS.fullmatch(text.strip().lower())
    host = match and (match[1] or default_host)
    if match and host and 0 < int(match[2]) < 65536:
        looks_numeric = re.fullmatch(r"\[.*\]|[0-9.]+", host)
        if not looks_numeric or _literal(host.strip("[]")):
            return f"{host}:{int(match[2])}"
    raise InputError(
        f"{flag} cannot use {text!r}; write HOST:PORT, as in site-a.example:7000, 10.0.0.5:7000 "
        "or [fd00::5]:7000"
    )


def parse_advertised(text: str, flag: str) -> str | None:
    """Where other nodes dial this one; None if they cannot."""
    if text.strip() == NO_ADDRESS:
        return None
    if not text.strip():
        raise InputError(f"{flag} has an empty entry; write - for a node that only dials out")
    address = parse(text, flag)
    if (literal := _literal(split(address)[0])) and literal.is_unspecified:
        raise InputError(
            f"{flag} says where others reach a node, which cannot be {address}; give the host's "
            "name or address, and use `p2pdml node --bind` to choose where it listens"
        )
    return address


def default_bind(advertised: str | None) -> str:
    """No wider than it must be. A name, or an address behind NAT, may lead to any interface."""
    if advertised is None:
        return f"{LOOPBACK}:0"  # Only `p2pdml status` on this host calls there.
    host, port = split(advertised)
    if host == "localhost":
        return f"{LOOPBACK}:{port}"
    if _literal(host) and _try_to_listen(host, 0) is None:
        return advertised
    return f"{EVERYWHERE}:{port}"


def from_this_host(bind: str, port: int) -> str:
    """
    >>> from_this_host("0.0.0.0:0", 7000)
    '127.0.0.1:7000'
    """
    literal = _literal(split(bind)[0])
    return f"{LOOPBACK if literal and literal.is_unspecified else bind.rpartition(':')[0]}:{port}"


def check_free(bind: str, flag: str) -> None:
    """gRPC is content with one of an address's sockets, and does not say why it got none."""
    host, port = split(bind)
    error = _try_to_listen("" if host == "::" else host, port)
    if error is None:
        return
    if error.errno == errno.EADDRINUSE:
        raise InputError(f"cannot listen on {bind}: the port is in use; free it, or change {flag}")
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    raise InputError(f"cannot listen on {bind}: {cause}; give {flag} an address of this machine")


def _try_to_listen(host: str, port: int) -> OSError | None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        return error
    return None


def _literal(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
