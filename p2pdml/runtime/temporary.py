"""The private temporary directory of a `launch` or `node` run."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from p2pdml.errors import InputError
from p2pdml.runtime.overflow import serve_overflow

_PROBE_BYTES = 1 << 16


def make_write_error(directory: Path | str, error: OSError) -> InputError:
    return InputError(
        f"cannot write to the temporary directory {directory}: {error.strerror}; free space "
        "there, or set TMPDIR to another directory"
    )


@contextlib.contextmanager
def create_work_directory() -> Iterator[Path]:
    # Left to itself, tempfile would put keys and data shares in /tmp when TMPDIR is full.
    parent = os.environ.get("TMPDIR", "")
    with contextlib.ExitStack() as cleanup:
        try:
            parent = os.path.abspath(parent) if os.path.isdir(parent) else tempfile.gettempdir()
            directory = tempfile.TemporaryDirectory(
                prefix="p2pdml-", dir=parent, ignore_cleanup_errors=True
            )
            path = Path(cleanup.enter_context(directory))
            (path / "probe").write_bytes(bytes(_PROBE_BYTES))
            (path / "probe").unlink()
        except OSError as error:
            raise make_write_error(parent, error) from error
        cleanup.enter_context(serve_overflow(path))
        yield path
