"""Holds work files in the launcher's memory while the temporary directory is full.

The Unix socket is in the private work directory, and is bound at the start, so using it needs no
disk space. A connection carries one request: a header line `NAME SIZE`, then SIZE bytes to store.
A SIZE of 0 reads instead. Every reply is a `SIZE` line and that many bytes.
"""

import contextlib
import logging
import os
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

log = logging.getLogger(__name__)

_SOCKET_NAME = "overflow.socket"
_TIMEOUT_S = 30.0


def store_content(path: Path, content: bytes) -> None:
    """Raises OSError if no server runs for the directory of `path`."""
    _send_request(path, content)


def fetch_content(path: Path) -> bytes:
    """Raises OSError if no server runs for the directory of `path`."""
    return _send_request(path, b"")


@contextlib.contextmanager
def serve_overflow(directory: Path) -> Iterator[None]:
    """Does nothing where a Unix socket cannot be bound; writes then need disk space."""
    with contextlib.ExitStack() as cleanup:
        with contextlib.suppress(OSError):
            listener = cleanup.enter_context(_create_socket())
            with _open_address(directory) as address:
                listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            cleanup.callback(_Server(listener, directory).stop)
        yield


class _Server:
    def __init__(self, listener: socket.socket, directory: Path) -> None:
        self._listener = listener
        self._directory = directory
        self._contents: dict[bytes, bytes] = {}
        self._is_stopping = False
        self._warn_once = threading.Lock()
        threading.Thread(target=self._accept_all, name="p2pdml overflow", daemon=True).start()

    def stop(self) -> None:
        self._is_stopping = True
        # A connection unblocks accept() on every platform, and closing the listener does not.
        with contextlib.suppress(OSError), _connect_to(self._directory):
            pass

    def _accept_all(self) -> None:
        with contextlib.suppress(OSError):
            while not self._is_stopping:
                connection, _ = self._listener.accept()
                # One thread each, so that a suspended node blocks no other.
                threading.Thread(target=self._serve_request, args=[connection], daemon=True).start()

    def _serve_request(self, connection: socket.socket) -> None:
        with (
            contextlib.suppress(OSError, ValueError),
            connection,
            connection.makefile("rb") as file,
        ):
            name, size = file.readline().split()
            content = file.read(int(size))
            if len(content) != int(size):
                return
            if content:
                self._contents[name] = content
                if self._warn_once.acquire(blocking=False):
                    log.warning(
                        "the temporary directory %s (TMPDIR) is full or not writable; "
                        "results are kept in memory instead",
                        self._directory.parent,
                    )
            reply = b"" if content else self._contents.get(name, b"")
            connection.sendall(b"%d\n" % len(reply))
            if reply:
                connection.sendall(reply)


def _send_request(path: Path, content: bytes) -> bytes:
    with _connect_to(path.parent) as connection, connection.makefile("rb") as file:
        connection.sendall(b"%s %d\n" % (path.name.encode(), len(content)))
        if content:
            connection.sendall(content)
        size = int(file.readline() or -1)
        if size < 0 or len(reply := file.read(size)) != size:
            raise ConnectionError(f"the launcher did not answer a request for {path.name}")
        return reply


@contextlib.contextmanager
def _connect_to(directory: Path) -> Iterator[socket.socket]:
    with _create_socket() as connection:
        with _open_address(directory) as address:
            connection.connect(address)
        connection.settimeout(_TIMEOUT_S)
        yield connection


def _create_socket() -> socket.socket:
    if not hasattr(socket, "AF_UNIX"):
        raise OSError("this platform has no Unix sockets")
    return socket.socket(socket.AF_UNIX)


@contextlib.contextmanager
def _open_address(directory: Path) -> Iterator[str]:
    """A socket's path is limited to about 100 bytes, which TMPDIR alone may exceed."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        alias = Path(f"/proc/self/fd/{descriptor}")
        yield str((alias if alias.exists() else directory) / _SOCKET_NAME)
    finally:
        os.close(descriptor)
