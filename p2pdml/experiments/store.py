"""An experiment's `--out` folder: finished runs to resume from, and the outputs made of them."""

import contextlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Struct

from p2pdml.errors import Error, InputError
from p2pdml.experiments.record import FORMAT_VERSION, Record
from p2pdml.files import replace_file
from p2pdml.packing import pack, unpack

TABLE_FILE, PAGE_FILE, FIGURES_FOLDER = "results.csv", "report.html", "figures"


class _Index(Struct):
    """Which runs the outputs were made of, and which figures are ours to replace."""

    version: int = FORMAT_VERSION
    keys: list[str] = []
    figures: list[str] = []


class Store:
    def __init__(self, folder: Path, keys: Collection[str], *, overwrite: bool) -> None:
        self._folder, self._runs, self._keys = folder, folder / "runs", sorted(keys)
        self._index_file, self._earlier = self._runs / "index.msgpack", _Index()
        with contextlib.suppress(OSError, ValueError):
            self._earlier = unpack(self._index_file.read_bytes(), _Index)
        names = (TABLE_FILE, PAGE_FILE, FIGURES_FOLDER)
        found = [name for name in names if os.path.lexists(folder / name)]
        if found and self._earlier.keys != self._keys and not overwrite:
            raise InputError(
                f"{folder} holds the result of other runs ({found[0]}); choose another --out, "
                "or add --overwrite, which keeps the runs that are unchanged"
            )
        try:
            self._runs.mkdir(parents=True, exist_ok=True)
            replace_file(self._index_file, pack(self._earlier))
        except OSError as error:
            raise InputError(
                f"cannot write to {folder}: {error.strerror}; choose another --out"
            ) from error

    def load(self, key: str) -> Record | None:
        """A damaged run, or one in another format, counts as missing."""
        try:
            record = unpack((self._runs / f"{key}.msgpack").read_bytes(), Record)
        except (OSError, ValueError):
            return None
        return record if record.version == FORMAT_VERSION and record.measures else None

    def keep(self, key: str, record: Record) -> None:
        save(self._runs / f"{key}.msgpack", pack(record))

    def publish(self, table: str, page: str, figures: Mapping[str, str]) -> None:
        save(self._index_file, pack(_Index(keys=self._keys, figures=list(figures))))
        save(self._folder / TABLE_FILE, table.encode("utf-8", "backslashreplace"))
        save(self._folder / PAGE_FILE, page.encode())
        for name, drawing in figures.items():
            save(self._folder / FIGURES_FOLDER / name, drawing.encode())
        for path in (self._folder / FIGURES_FOLDER).glob("*.svg"):
            if path.name in self._earlier.figures and path.name not in figures:
                path.unlink()


def save(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        replace_file(path, content)
    except OSError as error:
        raise Error(f"cannot save {path}: {error.strerror}") from error
