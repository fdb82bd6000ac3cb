"""Why a connection failed, from gRPC's words into a user's."""

_LONGEST = 300
_TLS = {
    "WRONG_VERSION_NUMBER": "the other end speaks plaintext, not TLS",
    "HTTP_REQUEST": "the other end speaks plaintext HTTP, not TLS",
    "certificate has expired": "the other end's certificate has expired; run `p2pdml renew`",
    "not yet valid": "the other end's certificate is not valid yet; check both hosts' clocks",
    "CERTIFICATE_VERIFY_FAILED": "the other end's certificate is from another authority; "
    "all folders must come from one `p2pdml init`",
    "PEER_DID_NOT_RETURN_A_CERTIFICATE": "the other end showed no certificate",
    "Hostname Verification": "another node answers there, or one with a replaced key",
}
_NETWORK = {
    "Connection refused": "nothing listens there yet",
    "Socket closed": "it hung up; if that goes on, its log says why",
    "Connection reset": "it hung up; if that goes on, its log says why",
    "No route to host": "there is no route to that host",
    "Deadline Exceeded": "no answer",
    "timed out": "no answer",
    "Timeout": "no answer",
    "resolving": "its host name does not resolve",
    "DNS": "its host name does not resolve",
}


def is_about_tls(reason: str) -> bool:
    return "SSL_ERROR" in reason or any(sign in reason for sign in _TLS)


def explain(reason: str) -> str:
    """
    >>> explain("ipv4:127.0.0.1:7000: connect failed: Connection refused (111)")
    'nothing listens there yet'
    """
    known = (plain for sign, plain in (_TLS | _NETWORK).items() if sign in reason)
    # The rest may be a peer's own words, which must stay text on one line.
    return next(known, "".join(c if c.isprintable() else "?" for c in reason[:_LONGEST]))
