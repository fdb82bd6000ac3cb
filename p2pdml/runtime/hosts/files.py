"""Private files that are replaced whole or not at all."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from p2pdml.errors import InputError


def write_whole(path: Path, content: bytes, *, keep_as: Path | None = None) -> None:
    """Write with mode 0600. What was there moves to `keep_as`, once the new content is on disk."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if keep_as and path.exists():
            path.replace(keep_as)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if sys.platform != "win32":
        with _opened(path.parent) as folder:
            os.fsync(folder)


@contextlib.contextmanager
def held(folder: Path, refusal: str) -> Iterator[None]:
    """Keep other processes out of `folder`. The lock ends with this one, however that ends."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    with _opened(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(refusal) from None
        except OSError:
            pass  # Some network file systems cannot lock a folder.
        yield


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
