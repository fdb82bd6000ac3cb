"""Checkpoints on disk: whole or absent, versioned and checksummed, with the one before kept."""

import logging
from collections.abc import Mapping
from pathlib import Path

import xxhash
from msgspec import Struct

from p2pdml.errors import InputError
from p2pdml.packing import pack, unpack
from p2pdml.runtime.checkpoint import Checkpoint
from p2pdml.runtime.hosts.files import write_whole

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
FRESH_START = "add --fresh to start anew"


class _Envelope(Struct):
    """The same in every version, so that damage is not taken for a newer format."""

    version: int
    checksum: bytes
    content: bytes


class _Content(Struct):
    origin: dict[str, str]
    checkpoint: Checkpoint


def encode(checkpoint: Checkpoint, origin: Mapping[str, str]) -> bytes:
    content = pack(_Content(dict(origin), checkpoint))
    return pack(_Envelope(FORMAT_VERSION, _checksum(FORMAT_VERSION, content), content))


def decode(stored: bytes, origin: Mapping[str, str]) -> Checkpoint:
    """Raises InputError if it is whole but not for this run, and ValueError if it is damaged."""
    envelope = unpack(stored, _Envelope)
    if envelope.checksum != _checksum(envelope.version, envelope.content):
        raise ValueError("its checksum is wrong")
    if envelope.version != FORMAT_VERSION:
        raise InputError(f"it has format {envelope.version}; upgrade p2pdml")
    content = unpack(envelope.content, _Content)
    for name in {**origin, **content.origin}:
        then, now = content.origin.get(name, "the default"), origin.get(name, "the default")
        if then != now:
            raise InputError(f"{name} was {then} then, and is {now} now; change it back")
    return content.checkpoint


def _checksum(version: int, content: bytes) -> bytes:
    return xxhash.xxh3_128_digest(content) + xxhash.xxh3_64_digest(str(version).encode())


def has_any(state: Path) -> bool:
    return any(state.glob("checkpoint-*"))


def set_aside(state: Path) -> Path:
    """Move all checkpoints to a new folder, so that even a mistaken fresh start loses nothing."""
    number = len(list(state.glob("earlier-*"))) + 1
    while (aside := state / f"earlier-{number}").exists():
        number += 1
    aside.mkdir(0o700)
    for path in list(state.glob("checkpoint-*")):
        path.rename(aside / path.name)
    return aside


class CheckpointFile:
    """The checkpoint of one session."""

    def __init__(self, state: Path, session: int, origin: Mapping[str, str]) -> None:
        self.path = state / f"checkpoint-{session}"
        self._previous = self.path.with_suffix(".previous")
        self._origin = origin

    def exists(self) -> bool:
        return self.path.exists() or self._previous.exists()

    def save(self, checkpoint: Checkpoint) -> None:
        """Raises OSError, having changed nothing."""
        write_whole(self.path, encode(checkpoint, self._origin), keep_as=self._previous)

    def load(self, *, may_fall_back: bool = True) -> Checkpoint | None:
        try:
            return self._read(self.path if self.path.exists() else self._previous)
        except InputError:
            raise
        except ValueError as error:
            damage = f"the checkpoint {self.path} is damaged ({error})"
        try:
            earlier = self._read(self._previous) if may_fall_back else None
        except ValueError:
            earlier = None
        if earlier is None:
            raise InputError(f"{damage}; restore it from a backup, or {FRESH_START}")
        kept = self.path.with_suffix(".damaged")
        self.path.replace(kept)
        log.warning("%s; it is kept as %s, and the one before it is used", damage, kept.name)
        return earlier

    def _read(self, path: Path) -> Checkpoint | None:
        try:
            return decode(path.read_bytes(), self._origin)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"cannot read the checkpoint {path}: {error.strerror}") from error
        except InputError as error:
            raise InputError(f"cannot resume from {path}: {error}, or {FRESH_START}") from None
