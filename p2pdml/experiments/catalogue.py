"""The experiments that ship with the package."""

import os
from pathlib import Path

from p2pdml.errors import InputError
from p2pdml.wording import suggest

_FOLDER = Path(__file__).with_name("shipped")


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.toml"))}


def find(experiment: str | os.PathLike[str]) -> Path:
    """A shipped name wins over a file of that name, which can be given as `./drift`."""
    if isinstance(experiment, str) and experiment in shipped():
        return shipped()[experiment]
    if not os.path.exists(path := os.path.expanduser(experiment)):
        raise InputError(
            f"{path!r} is neither a file nor a shipped experiment; {suggest(path, shipped())}"
        )
    return Path(path)
