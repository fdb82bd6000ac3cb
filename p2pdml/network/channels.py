"""gRPC servers and channels with mutual TLS, and the settings that keep their streams honest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import grpc

from p2pdml.network.frames import MAX_FRAME_BYTES

Settings = list[tuple[str, int | str]]

# A peer needs one connection. Past this many, callers wait; even those with no certificate count.
MAX_CONNECTIONS = 4096


@dataclass(frozen=True)
class Identity:
    """A node's key and certificate, and the authority that it trusts, all in PEM."""

    authority: bytes
    certificate: bytes
    key: bytes


@dataclass(frozen=True)
class LinkLimits:
    silence_s: float
    # Notices queue behind unacknowledged data, so a slow link must not hold much of it.
    window_bytes: int
    # A ping queues there too, and gRPC hangs up if its answer is late, whatever else arrives.
    # But it pings only after a silence, which heartbeats prevent however slow the link is.
    has_heartbeats: bool = False

    @property
    def heartbeat_gap_s(self) -> float | None:
        return 0.2 * self.silence_s if self.has_heartbeats else None


def _settings(limits: LinkLimits) -> Settings:
    # gRPC's own threads answer pings, so a busy interpreter is not taken for a dead one.
    # The last tenth of the timeout is left for the others to regroup.
    shares = (0.6, 0.3) if limits.has_heartbeats else (0.2, 0.7)
    ping_ms, reply_ms = (round(1000 * share * limits.silence_s) for share in shares)
    return [
        ("grpc.keepalive_time_ms", ping_ms),
        # This one becomes the time that TCP may wait for an acknowledgement.
        ("grpc.keepalive_timeout_ms", ping_ms + reply_ms),
        ("grpc.http2.ping_timeout_ms", reply_ms),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", limits.window_bytes),
        ("grpc.http2.max_frame_size", 1 << 20),
        ("grpc.max_receive_message_length", MAX_FRAME_BYTES),
        ("grpc.enable_channelz", 0),
    ]


def make_server(
    identity: Callable[[], Identity], bind: str, limits: LinkLimits
) -> tuple[grpc.aio.Server, int]:
    """A server that demands a certificate, and its port. Raises RuntimeError if it cannot bind.

    `identity` is asked at each handshake, so a renewed certificate needs no restart.
    """
    server = grpc.aio.server(
        options=[
            *_settings(limits),
            ("grpc.http2.min_ping_interval_without_data_ms", 50),
            ("grpc.http2.max_ping_strikes", 0),
            ("grpc.max_concurrent_streams", 8),
            ("grpc.max_allowed_incoming_connections", MAX_CONNECTIONS),
            ("grpc.server_handshake_timeout_ms", round(max(limits.silence_s, 5) * 2000)),
            ("grpc.so_reuseport", 0),
        ],
        maximum_concurrent_rpcs=MAX_CONNECTIONS,
    )

    served = identity()

    def configuration() -> grpc.ServerCertificateConfiguration:
        pair = served.key, served.certificate
        return grpc.ssl_server_certificate_configuration([pair], served.authority)

    def renewal() -> Any:
        # Each configuration makes gRPC swap its TLS state, which can crash a handshake beside it.
        nonlocal served
        earlier, served = served, identity()
        return None if served == earlier else configuration()

    credentials = grpc.dynamic_ssl_server_credentials(
        configuration(), renewal, require_client_authentication=True
    )
    return server, server.add_secure_port(bind, credentials)


def make_channel(
    identity: Identity, certified_name: str, address: str, limits: LinkLimits
) -> grpc.aio.Channel:
    """A channel that connects only if `address` answers with a certificate for that name."""
    credentials = grpc.ssl_channel_credentials(
        identity.authority, identity.key, identity.certificate
    )
    return grpc.aio.secure_channel(
        f"dns:///{address}",
        credentials,
        options=[
            *_settings(limits),
            # Certificates name nodes, because addresses change behind NAT.
            ("grpc.ssl_target_name_override", certified_name),
            ("grpc.enable_http_proxy", 0),
            ("grpc.enable_retries", 0),
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.use_local_subchannel_pool", 1),
        ],
    )
