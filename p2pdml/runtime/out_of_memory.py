"""Recognises failed allocations, and reports their size, the limit and the remedy."""

import contextlib
import errno
import re
import sys
from pathlib import Path

# How PyTorch, threading and the dynamic loader report a failed allocation.
_ALLOCATION_FAILURES = ("can't allocate memory", "can't start new thread", "failed to map segment")
_REMEDY = (
    "use a smaller model (such as --hidden) or --batch-size, run fewer nodes on this machine, "
    "or raise the limit"
)


def is_out_of_memory(error: BaseException | None) -> bool:
    if isinstance(error, RuntimeError | ImportError):
        return any(text in str(error) for text in _ALLOCATION_FAILURES)
    is_enomem = isinstance(error, OSError) and error.errno == errno.ENOMEM
    return is_enomem or isinstance(error, MemoryError)


def describe_out_of_memory(error: BaseException) -> str:
    # NumPy and PyTorch name the size. A bare MemoryError does not, so the usage is given too.
    facts = [str(error).strip().splitlines()[-1]] if str(error).strip() else []
    if used_bytes := _read_kibibytes("/proc/self/status", "VmPeak"):
        facts.append(f"the process had mapped up to {_format_size(used_bytes)}")
    facts.append(describe_memory_limit())
    return f"out of memory: {'; '.join(filter(None, facts))}; {_REMEDY}"


def describe_memory_limit() -> str:
    """The lowest limit that applies to this process; empty if none is known."""
    limits = {"the machine's memory": _read_kibibytes("/proc/meminfo", "MemTotal")}
    if sys.platform != "win32":
        import resource

        limits["ulimit -v"] = resource.getrlimit(resource.RLIMIT_AS)[0]
        limits["ulimit -d"] = resource.getrlimit(resource.RLIMIT_DATA)[0]
    limits["the control group's memory.max"] = _read_cgroup_limit()
    known = [(size, source) for source, size in limits.items() if size > 0]
    if not known:
        return ""
    size, source = min(known)
    return f"the limit is {_format_size(size)} ({source})"


def _read_cgroup_limit() -> int:
    limits = []
    with contextlib.suppress(OSError):
        match = re.search(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
        group = Path(match[1] if match else "")
        for ancestor in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(Path("/sys/fs/cgroup", ancestor, "memory.max").read_text()))
    return min(limits, default=0)


def _read_kibibytes(path: str, field: str) -> int:
    """The field's value in bytes; 0 if it cannot be read."""
    with contextlib.suppress(OSError):
        if match := re.search(rf"^{field}:\s*(\d+) kB".encode(), Path(path).read_bytes(), re.M):
            return int(match[1]) << 10
    return 0


def _format_size(byte_count: int) -> str:
    """
    >>> _format_size(3000 << 20)
    '2.93 GiB'
    """
    return f"{byte_count / 2**30:.2f} GiB"
