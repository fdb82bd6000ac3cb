"""Ends the nodes' process groups and removes their work folder if the launcher is killed.

Runs as a script, with the folder as its argument. It reads process ids, one a line: positive as a
process starts, negative once it is gone. The end of its input means that the launcher is.
"""

import contextlib
import os
import shutil
import signal
import sys


def kill_group(pid: int, *, gently: bool = False) -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGTERM if gently else signal.SIGKILL)


if __name__ == "__main__":
    # systemd and Slurm send TERM to every process, and the launcher still needs this one then.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    running: set[int] = set()
    for line in sys.stdin:
        running ^= {abs(int(line))}
    for pid in running:
        kill_group(pid)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
