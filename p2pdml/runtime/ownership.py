"""One process is one node: its child processes inherit its placement, but must not join."""

import errno
import multiprocessing
import os
import sys
from pathlib import Path

from p2pdml.errors import InputError
from p2pdml.names import node_name
from p2pdml.runtime.placement import Placement

# Never closed: closing any descriptor of a file releases this process's lock on it.
_lock_descriptors: dict[Path, int] = {}


def claim_placement(placement: Placement) -> None:
    """Reserve `placement` for this process until it exits. Raises InputError if it cannot."""
    # The flag that multiprocessing's own "bootstrapping phase" check reads.
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        raise InputError(
            "p2pdml.join was called while multiprocessing imported the main module in a child "
            "process, such as a DataLoader worker; move the training code under "
            '`if __name__ == "__main__":`'
        )
    if sys.platform == "win32" or not placement.has_program:
        return
    import fcntl

    name = node_name(placement.node)
    path = _get_lock_path(placement)
    try:
        if path not in _lock_descriptors:
            _lock_descriptors[path] = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        # Unlike a flock, this lock is not shared with forked children.
        fcntl.lockf(_lock_descriptors[path], fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error means that the file system has no locks, which must not prevent a run.
        if error.errno in (errno.EACCES, errno.EAGAIN):
            raise InputError(
                f"process {os.getpid()} cannot join as {name}, because another running process "
                "has joined as that node; call p2pdml.join in one process for each node, and not "
                "in its child processes"
            ) from None


def is_claimed(placement: Placement) -> bool:
    """Whether a process that has joined with `placement` is running. Call it from another one."""
    if sys.platform == "win32":
        return False
    try:
        with _get_lock_path(placement).open("r+b") as file:
            os.lockf(file.fileno(), os.F_TEST, 0)
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EAGAIN)
    return False


def _get_lock_path(placement: Placement) -> Path:
    return Path(placement.work) / f"{node_name(placement.node)}.lock"
