"""LIBSVM (SVMlight) text: `label index:value ...`. An index is its feature's number, as written."""

import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from p2pdml.data.cells import LARGEST, quoted
from p2pdml.data.rows import MAX_SPARSE_FEATURES, sparse_rows
from p2pdml.data.table import Block, Table
from p2pdml.errors import InputError

BLOCK_BYTES = 2**21
_PAIR = r"\d{1,18}:[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_START = re.compile(rf"\s*([^\s:;]+\s+)?(qid:\d+\s+)?{_PAIR}(\s+\d+:|\s*$|\s*#)")


def is_libsvm(head: Sequence[str]) -> bool:
    rows = [line for line in head if len(line.partition("#")[0].split()) > 1 or ":" in line]
    return sum(bool(_START.match(row)) for row in rows) > len(rows) / 2


def read_libsvm(text: io.TextIOWrapper, source: str) -> Table:
    return Table(source, ["y"], _blocks(text, source), named=False, sparse=True, unit="line")


def _blocks(text: io.TextIOWrapper, source: str) -> Iterator[Block]:
    done = 0
    while lines := text.readlines(BLOCK_BYTES):
        rows = {
            place: _labelled(row)
            for place, line in enumerate(lines, done + 1)
            if (row := line.partition("#")[0].strip())
        }
        done += len(lines)
        if rows:
            yield _block(rows, source)


def _labelled(row: str) -> str:
    if "qid:" in row:
        row = re.sub(r"\sqid:\d+", "", row)
    return f"? {row}" if ":" in row.split(None, 1)[0] else row


def _block(rows: dict[int, str], source: str) -> Block:
    places = np.array(list(rows))
    split = pc.ascii_split_whitespace(pa.array(rows.values()))
    tokens, ends = split.flatten(), split.offsets.to_numpy()
    is_pair = np.ones(len(tokens), bool)
    is_pair[ends[:-1]] = False
    pairs = tokens.filter(is_pair)

    def refuse(wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            at = np.flatnonzero(is_pair)[wrong.argmax()]
            line = places[np.searchsorted(ends, at, "right") - 1]
            raise InputError(f"{source}, line {line}: {quoted([tokens[at].as_py()])} {cause}")

    matches = np.array(pc.match_substring_regex(pairs, f"^{_PAIR}$"), bool)
    refuse(~matches, "is not index:value, as in 3:0.25; correct it")
    halves = pc.split_pattern(pairs, ":").flatten()
    indices = pc.cast(halves[::2], pa.int64()).to_numpy()
    numbers = pc.cast(halves[1::2], pa.float64()).to_numpy()
    refuse(indices >= MAX_SPARSE_FEATURES, f"is past the limit of {MAX_SPARSE_FEATURES:,} features")
    refuse(np.abs(numbers) > LARGEST, "is too large to learn from; correct it")
    columns, values = np.zeros(len(tokens), np.int32), np.zeros(len(tokens))
    columns[is_pair], values[is_pair] = indices + 1, numbers
    sparse = sparse_rows(values, columns, ends.copy())
    sparse.sort_indices()
    repeated = np.diff(sparse.indices, prepend=-1) == 0
    refuse(repeated[is_pair], "is on a line that gives one index twice; keep one of them")
    return Block([tokens.take(ends[:-1])], places, sparse)
