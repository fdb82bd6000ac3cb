"""Where one process stands in a network. Launchers write it down, and nodes read it."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from p2pdml.errors import InputError
from p2pdml.files import replace_file
from p2pdml.names import NodeId, node_name
from p2pdml.options.run import RunOptions, make_options
from p2pdml.packing import pack, unpack
from p2pdml.runtime import overflow
from p2pdml.runtime.temporary import make_write_error

# Names the file that holds this process's placement.
PLACEMENT_VARIABLE = "P2PDML_PLACEMENT"
# Marker files: a node has left a session, and its process has exited.
LEFT, EXITED = "left", "exited"


class Site(Struct, frozen=True):
    """What `p2pdml node` adds to a placement."""

    # The node's folder, and the one for what it stores as it runs.
    folder: str
    state: str
    # The least gap between checkpoints; 0 for none.
    checkpoint_every_s: float
    # What a checkpoint must share with this run to be resumed.
    origin: dict[str, str]
    # Addresses to serve these on, without TLS.
    metrics: str | None = None
    health: str | None = None
    # The roster's `next_rank`, which counts removed learners too.
    rank_count: int = 0
    program_digest: str = ""


class Placement(Struct, frozen=True, dict=True):
    node: NodeId
    graph: dict[NodeId, tuple[NodeId, ...]]
    # The options that differ from their defaults.
    settings: dict[str, Any]
    # In PEM.
    authority: bytes
    certificate: bytes
    key: bytes
    # A folder that only this user can read, for `WorkFolder`.
    work: str
    # None for a node that only dials out.
    bind: str | None = "127.0.0.1:0"
    # Whether the learners are a user's program rather than built in.
    has_program: bool = False
    # None under `launch`.
    site: Site | None = None

    @cached_property
    def options(self) -> RunOptions:
        return make_options(self.settings)

    @property
    def size(self) -> int:
        """Above every rank, removed ones included, so that a removal changes no node's shard."""
        return max(max(self.graph) + 1, self.site.rank_count if self.site else 0)

    def environment(self) -> Mapping[str, str]:
        """Write this placement down, and return the variable that leads a process to it."""
        path = Path(self.work) / f"{node_name(self.node)}.placement"
        try:
            path.touch(0o600)
            path.write_bytes(pack(self))
        except OSError as error:
            raise make_write_error(path.parent.parent, error) from error
        return {PLACEMENT_VARIABLE: str(path)}


def find_placement() -> Placement | None:
    """This process's placement; None if no launcher started it."""
    path = os.environ.get(PLACEMENT_VARIABLE)
    if path is None:
        return None
    try:
        return unpack(Path(path).read_bytes(), Placement)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{PLACEMENT_VARIABLE} names {path}, which cannot be read ({error}); start this "
            "program through `p2pdml launch` or `p2pdml node`, or unset the variable"
        ) from error


def rank() -> int:
    """This node's number, from 0. Works before `join`, for picking a shard."""
    placement = find_placement()
    return placement.node if placement else 0


def size() -> int:
    """The number of learners, removed ones included; 1 for a program that no launcher started."""
    placement = find_placement()
    return placement.size if placement else 1


@dataclass(frozen=True)
class WorkFolder:
    """How node processes and whoever started them tell each other things.

    A session is one `join`; a program may have several, one after the other. An empty file
    means that the disk was full, and that its content is in the launcher's memory.
    """

    path: Path

    def file(self, node: NodeId, session: int, kind: str) -> Path:
        return self.path / f"{node_name(node)}.{session}.{kind}"

    def write(self, node: NodeId, session: int, kind: str, content: bytes) -> None:
        """Raises InputError if neither the disk nor the launcher can store `content`."""
        path = self.file(node, session, kind)
        try:
            replace_file(path, content)
        except OSError as error:
            try:
                overflow.store_content(path, content)
                replace_file(path, b"")
            except OSError:
                raise make_write_error(self.path.parent, error) from error

    def mark(self, node: NodeId, session: int, kind: str) -> None:
        # Without the marker, others only wait until their timeout.
        with contextlib.suppress(OSError):
            self.file(node, session, kind).touch()

    def read(self, node: NodeId, session: int, kind: str) -> bytes | None:
        path = self.file(node, session, kind)
        try:
            return path.read_bytes() or overflow.fetch_content(path)
        except (FileNotFoundError, ConnectionError, TimeoutError):
            return None


@dataclass(frozen=True)
class LocalDirectory:
    """Finds local nodes by the ports they got. No port is picked ahead, so none can be taken."""

    work: WorkFolder
    session: int

    def address(self, node: NodeId) -> str | None:
        port = self.work.read(node, self.session, "port")
        return f"127.0.0.1:{port.decode()}" if port else None

    def certified_name(self, node: NodeId) -> str:
        return node_name(node)
