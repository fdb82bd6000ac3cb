"""A lasting node's log, on stderr."""

import contextlib
import logging
import math
import os
import re
import sys
import threading
import time
from collections.abc import Iterator

from p2pdml.network.reasons import explain

log = logging.getLogger(__name__)

_GRPC_LINE = re.compile(rb"([IWE])(?!0000)\d{4} [\d:.]+ +\d+ (\w+)\.cc:\d+\] ([^\n]*)\n")
_REPEAT_AFTER_S = 60.0


def start_logging() -> None:
    """A user's program that has given our logger a handler keeps its own."""
    ours = logging.getLogger("p2pdml")
    if not ours.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        ours.addHandler(handler)
        ours.setLevel(logging.INFO)
        ours.propagate = False


@contextlib.contextmanager
def node_log() -> Iterator[None]:
    """Log, and say why handshakes fail, here and in child processes. Enter it before gRPC loads.

    gRPC tells a server of a refused handshake only by writing to descriptor 2, as often as a
    stranger likes. So that descriptor is read here, and all else on it is passed on unchanged.
    """
    if os.environ.get("GRPC_VERBOSITY", "NONE") == "NONE":
        os.environ["GRPC_VERBOSITY"] = "INFO"
    else:  # The user wants gRPC's own words.
        start_logging()
        yield
        return
    real, (reading, writing) = os.dup(2), os.pipe()
    # Python's own writes skip the pipe, so they are not lost if this process is killed.
    sys.stderr = open(real, "w", 1, sys.stderr.encoding, "backslashreplace", closefd=False)  # noqa: SIM115
    start_logging()
    os.dup2(writing, 2)
    os.close(writing)
    reader = threading.Thread(target=_pass_on, args=(reading, real), name="p2pdml log", daemon=True)
    reader.start()
    try:
        yield
    finally:
        os.dup2(real, 2)
        reader.join(1)


def _pass_on(source: int, sink: int) -> None:
    said_at_s: dict[str, float] = {}

    def translate(line: re.Match[bytes]) -> bytes:
        level, source_file, text = line.groups()
        if text.startswith(b"Handshake failed"):
            cause = explain(text.decode(errors="replace"))
            if time.monotonic() > said_at_s.get(cause, -math.inf) + _REPEAT_AFTER_S:
                said_at_s[cause] = time.monotonic()
                log.warning("refused a connection: %s", cause)
        is_chatter = level == b"I" or source_file in (b"log", b"ssl_transport_security")
        return b"" if is_chatter else line[0]

    with open(source, "rb", 0) as pipe, open(sink, "wb", closefd=False) as out:
        while chunk := pipe.read(1 << 16):
            # With nobody left to read the log, the pipe must still be emptied.
            with contextlib.suppress(OSError):
                out.write(_GRPC_LINE.sub(translate, chunk))
                out.flush()
