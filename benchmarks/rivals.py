"""Environments for the rivals, whose pins conflict with ours. Each is made on first use."""

import subprocess
import sys
from pathlib import Path

WORKERS = Path(__file__).parent / "workers"
REQUIREMENTS = {"flower": ["flwr"], "gossipy": ["torch", "gossipy-dfl"]}


def python_for(rival: str) -> Path:
    home = Path(__file__).parent / ".rivals" / rival
    python, is_ready = home / "bin/python", home / "ready"
    if not is_ready.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[rival]], check=True)
        is_ready.touch()
    return python
