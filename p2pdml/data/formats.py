"""Opens any supported file as a `Table`, going by its content and not its name."""

import csv
import io
import math
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa

from p2pdml.data.batching import LARGE_BLOCK
from p2pdml.data.cells import name_key, quoted, tidy
from p2pdml.data.delimited import read_delimited
from p2pdml.data.layout import is_aligned
from p2pdml.data.libsvm import is_libsvm, read_libsvm
from p2pdml.data.table import MAX_COLUMNS, Block, Table
from p2pdml.errors import InputError

MAX_LINE = 2**24
MAX_UNZIP_RATIO = 1000
_HEAD_LINES = 200
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_FEATURE_ARRAYS = ("x", "data", "features", "x_train", "arr_0")
_TARGET_ARRAYS = ("y", "target", "targets", "label", "labels", "y_train", "arr_1")


@contextmanager
def open_table(path: Path, known: Sequence[str] = (), named: bool = True) -> Iterator[Table]:
    """`known` and `named` describe the header of the file that this one should resemble."""
    source = str(path)
    with ExitStack() as stack:
        with _reading(source):
            if not path.is_file():
                what = "is not a regular file" if path.exists() else "does not exist"
                raise InputError(f"{source} {what}; give the path of a saved data file")
            table = _open(path, source, stack, known, named)
        _check_names(table)
        table.blocks = _guarded(table.blocks, source)
        yield table


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{source} is not UTF-8 text; save it as CSV UTF-8, Parquet, NPZ or LIBSVM"
        ) from None
    except (
        OSError,
        EOFError,
        ValueError,
        pa.ArrowException,
        zipfile.BadZipFile,
        zlib.error,
        csv.Error,
        NotImplementedError,
    ) as error:
        cause = repr(str(error)[:200])
        raise InputError(f"{source} cannot be read: {cause}; check it, or save it again") from error


def _guarded(blocks: Iterator[Block], source: str) -> Iterator[Block]:
    with _reading(source):
        yield from blocks


def _check_names(table: Table) -> None:
    if len(table.names) > MAX_COLUMNS:
        raise InputError(
            f"{table.source} has {len(table.names):,} columns, and the limit is {MAX_COLUMNS:,}; "
            "use a sparse LIBSVM file"
        )
    seen: dict[str, int] = {}
    for index, name in enumerate(table.names, 1):
        if (first := seen.setdefault(name_key(name), index)) != index:
            raise InputError(
                f"{table.source}: columns {first} and {index} are both named {quoted([name])}; "
                "give each column its own name, in one row at the top"
            )


def _open(path: Path, source: str, stack: ExitStack, known: Sequence[str], named: bool) -> Table:
    if _starts(path, b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(path))
        scratch = _scratch(stack)
        if all(name.endswith(".npy") for name in archive.namelist()):
            return _read_npz(archive, scratch, source)
        path = _extract(archive, _only_member(archive, source), scratch, source)
    if _starts(path, b"PAR1\x15"):
        return _read_parquet(path, source, stack)
    compression = next((c for magic, c in _COMPRESSIONS.items() if _starts(path, magic)), None)

    def stream() -> pa.NativeFile:
        return pa.input_stream(str(path), compression)

    def text() -> io.TextIOWrapper:
        return stack.enter_context(io.TextIOWrapper(stream(), "utf-8-sig", newline=""))

    head = _head(text(), source)
    if is_libsvm(head):
        return read_libsvm(text(), source)
    if is_aligned(head):
        with (tabbed := _scratch(stack) / "tabbed").open("w", encoding="utf-8") as file:
            file.writelines("\t".join(line.split()) + "\n" for line in text())
        path, compression = tabbed, None
        head = _head(text(), source)
    return read_delimited(stream(), head, source, known, named)


def _scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="p2pdml-")))


def _starts(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def _head(text: io.TextIOWrapper, source: str) -> list[str]:
    # Split at a separator that the file does not use, a whole line is one field.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
    lines: list[str] = []
    size = 0
    while len(lines) < _HEAD_LINES and (size < 2**18 or len(lines) < 8):
        if not (line := text.readline(MAX_LINE)):
            break
        if len(line) == MAX_LINE:
            raise InputError(f"{source} has a line of over {MAX_LINE:,} characters, the limit")
        lines.append(line)
        size += len(line)
    if re.match(r'\s*(\[?\s*\{\s*"|<([?!]|html|table))', "".join(lines[:3])[:100], re.IGNORECASE):
        raise InputError(f"{source} holds JSON or markup, not a table; save it as CSV")
    return lines


def _only_member(archive: zipfile.ZipFile, source: str) -> str:
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        raise InputError(f"{source} is a workbook; save its sheet as CSV UTF-8")
    members = [
        name
        for name in archive.namelist()
        if not name.endswith("/")
        and not PurePosixPath(name).name.lower().startswith((".", "readme", "licen"))
    ]
    if len(members) != 1:
        raise InputError(
            f"{source} holds {len(members)} files ({quoted(members)}); unpack it and give one"
        )
    return members[0]


def _extract(archive: zipfile.ZipFile, member: str, scratch: Path, source: str) -> Path:
    info = archive.getinfo(member)
    if info.flag_bits & 1:
        raise InputError(f"{source} is encrypted; unpack it first")
    if info.file_size > max(2**30, MAX_UNZIP_RATIO * info.compress_size):
        raise InputError(f"{source} unpacks to over {MAX_UNZIP_RATIO:,} times its size, the limit")
    return Path(archive.extract(info, scratch))


def _read_parquet(path: Path, source: str, stack: ExitStack) -> Table:
    from pyarrow import parquet

    file = stack.enter_context(parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False))
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]

    def blocks() -> Iterator[Block]:
        done = 0
        for batch in file.iter_batches(LARGE_BLOCK // len(names) + 1, columns=names):
            yield Block(batch.columns, np.arange(done + 1, done + batch.num_rows + 1))
            done += batch.num_rows

    return Table(source, [tidy(name) for name in names], blocks())


def _read_npz(archive: zipfile.ZipFile, scratch: Path, source: str) -> Table:
    members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
    chosen = [
        next((members[name] for name in names if name in members), None)
        for names in (_FEATURE_ARRAYS, _TARGET_ARRAYS)
    ]
    if chosen[0] is None or "indptr" in members:
        raise InputError(
            f"{source} holds {quoted(list(members))}; save dense arrays with "
            "numpy.savez(file, X=features, y=targets), or sparse ones as LIBSVM"
        )
    # Unpacked, an array can be mapped, whichever order its values are in.
    paths = [_extract(archive, member, scratch, source) for member in chosen if member]
    try:
        shapes = [np.load(path, "r", allow_pickle=False).shape for path in paths]
    except ValueError as error:
        raise InputError(
            f"{source} holds Python objects, which are never unpickled, or is damaged; save "
            "arrays of numbers or strings, as in y.astype(str)"
        ) from error
    count = shapes[0][0] if shapes[0] else 0
    width = math.prod(shapes[0][1:])
    if not count or not 0 < width <= MAX_COLUMNS or set(shapes[1:]) - {(count,), (count, 1)}:
        raise InputError(
            f"{source} has arrays of shape {' and '.join(map(str, shapes))}; X needs a row of at "
            f"most {MAX_COLUMNS:,} values for each example, and y one value for each"
        )

    def blocks() -> Iterator[Block]:
        length = LARGE_BLOCK // width
        for start in range(0, count, length):
            stop = min(start + length, count)
            parts = [np.load(path, "r")[start:stop].reshape(stop - start, -1) for path in paths]
            native = [part.T.astype(part.dtype.newbyteorder("="), order="C") for part in parts]
            columns = [pa.array(column) for part in native for column in part]
            yield Block(columns, np.arange(start + 1, stop + 1))

    names = [f"x{index + 1}" for index in range(width)] + ["y"] * (len(paths) - 1)
    return Table(source, names, blocks(), named=False)
