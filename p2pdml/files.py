"""Files that no reader sees half of."""

import os
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """Written aside first, so that an interruption or a full disk leaves the old file whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
