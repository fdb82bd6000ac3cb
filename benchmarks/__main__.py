"""Runs the named benchmarks, or all, and prints their tables: python -m benchmarks [NAME...]"""

import subprocess
import sys

NAMES = (
    "loopback",
    "slow_links",
    "ledger",
    "learning",
    "everyday",
    "recovery",
    "radon",
    "pooling",
    "auto_delta",
    "bytes_at_equal_quality",
)

chosen = sys.argv[1:] or NAMES
if not set(chosen) <= set(NAMES):
    sys.exit(f"{__doc__}\nThe names are {', '.join(NAMES)}.")
# Each has a process of its own, so that none inherits another's heap or threads.
failed = [name for name in chosen if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])]
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
