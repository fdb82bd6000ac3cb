"""Rows of numbers on disk: appended, read back by position, and shuffled in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

# A float64 array or csr_array with the target in column 0, then one column for each of the
# file's: a number, a category's code, or NaN where the value is missing.
Rows = Any

MAX_SPARSE_FEATURES = 2**26
SHUFFLE_BYTES = 2**25
_BUCKETS = 64
_ENTRY = np.dtype([("column", "<i4"), ("value", "<f8")])


def sparse_rows(values: Any, columns: Any, ends: Any) -> Rows:
    from scipy.sparse import csr_array

    return csr_array((values, columns, ends), shape=(len(ends) - 1, MAX_SPARSE_FEATURES + 1))


def targets(rows: Rows) -> NDArray[np.float64]:
    column: NDArray[np.float64] = (
        rows[:, 0] if isinstance(rows, np.ndarray) else rows.data[rows.indptr[:-1]]
    )
    return column


class RowFile:
    """Holds no descriptor between calls, so one process can have thousands. Width 0 is sparse."""

    def __init__(self, path: Path, width: int) -> None:
        self._path, self._ends, self._width = path, path.with_suffix(".ends"), width

    def __len__(self) -> int:
        counted = self._path if self._width else self._ends
        return counted.stat().st_size // (8 * (self._width or 1)) if counted.exists() else 0

    @property
    def nbytes(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    @property
    def values_per_row(self) -> int:
        return self._width or self.nbytes // _ENTRY.itemsize // len(self)

    def append(self, rows: Rows) -> None:
        with self._path.open("ab") as file:
            if self._width:
                file.write(np.ascontiguousarray(rows).data)
                return
            before = file.tell() // _ENTRY.itemsize
            entries = np.empty(rows.nnz, _ENTRY)
            entries["column"], entries["value"] = rows.indices, rows.data
            file.write(entries.tobytes())
        with self._ends.open("ab") as file:
            file.write(rows.indptr[1:].astype(np.int64) + before)

    def read(self, start: int, stop: int) -> Rows:
        if self._width:
            return _read(self._path, np.dtype((float, self._width)), start, stop)
        ends = _read(self._ends, np.dtype(np.int64), max(start - 1, 0), stop)
        if start == 0:
            ends = np.concatenate([[0], ends])
        entries = _read(self._path, _ENTRY, int(ends[0]), int(ends[-1]))
        return sparse_rows(entries["value"].copy(), entries["column"].copy(), ends - ends[0])

    def blocks(self, values: int) -> Iterator[Rows]:
        """All rows in order, about `values` numbers at a time."""
        if count := len(self):
            length = max(1, values // self.values_per_row)
            for start in range(0, count, length):
                yield self.read(start, min(start + length, count))

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)
        self._ends.unlink(missing_ok=True)


def _read(path: Path, dtype: np.dtype[Any], start: int, stop: int) -> NDArray[Any]:
    with path.open("rb", buffering=0) as file:
        file.seek(start * dtype.itemsize)
        return np.frombuffer(file.read((stop - start) * dtype.itemsize), dtype, stop - start)


def scatter(rows: Rows, chosen: NDArray[np.integer], files: list[RowFile]) -> None:
    """Append each row to its chosen file, keeping their order."""
    order = np.argsort(chosen.astype(np.min_scalar_type(len(files))), kind="stable")
    counts = np.bincount(chosen, minlength=len(files))
    ends = np.cumsum(counts)
    for index in np.flatnonzero(counts):
        files[index].append(rows[order[ends[index] - counts[index] : ends[index]]])


def shuffled(blocks: Iterable[Rows], scratch: Path, width: int, rng: Generator) -> Iterator[Rows]:
    """Every row once, in a uniformly random order. All are read before the first is returned.

    What does not fit in memory is scattered over files at random, and each is shuffled in turn.
    """
    blocks, held, size = iter(blocks), [], 0
    for rows in blocks:
        held.append(rows)
        size += rows.nbytes if width else rows.nnz * _ENTRY.itemsize
        if size > SHUFFLE_BYTES and len(held) > 1:
            break
    else:
        if held:
            rows = _stack(held)
            held.clear()
            yield rows[rng.permutation(rows.shape[0])]
        return
    buckets = [RowFile(Path(f"{scratch}-{index}"), width) for index in range(_BUCKETS)]
    for rows in chain((held.pop() for _ in range(len(held))), blocks):
        scatter(rows, rng.integers(_BUCKETS, size=rows.shape[0]), buckets)
    # Small buckets go together, as every block that is dealt costs a write to each share.
    together = max(1, SHUFFLE_BYTES // max(bucket.nbytes for bucket in buckets))
    for first in range(0, _BUCKETS, together):
        group = buckets[first : first + together]
        blocks = chain.from_iterable(bucket.blocks(SHUFFLE_BYTES // 32) for bucket in group)
        yield from shuffled(blocks, Path(f"{scratch}-{first}"), width, rng)
        for bucket in group:
            bucket.delete()


def _stack(blocks: list[Rows]) -> Rows:
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    from scipy.sparse import vstack

    return vstack(blocks, format="csr")
