"""CSV, TSV and their relatives."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from p2pdml.data.cells import quoted, tidy
from p2pdml.data.layout import Layout, find_layout
from p2pdml.data.table import Block, Table
from p2pdml.errors import InputError

BLOCK_BYTES = 2**20
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def read_delimited(
    stream: pa.NativeFile, head: Sequence[str], source: str, known: Sequence[str], named: bool
) -> Table:
    """`head` is the first lines of `stream`."""
    layout = find_layout(head, source, known, named)
    notes = []
    if layout.skipped_rows:
        notes.append(f"Skipped {layout.skipped_rows:,} row(s) of titles or units in {source}.")
    if not layout.named:
        notes.append(f"{source} has no header, so its columns are numbered from 1.")
    # Wide rows need large blocks, or the work for each column would outweigh that for its cells.
    longest = max(map(len, head))
    size = max(BLOCK_BYTES, min(1000 * longest, 4 * BLOCK_BYTES), 8 * longest)
    blocks = _without_total(_blocks(stream, layout, size, source), source, notes)
    return Table(source, layout.names, blocks, layout.named, unit="line", notes=notes)


def _blocks(stream: pa.NativeFile, layout: Layout, size: int, source: str) -> Iterator[Block]:
    # For each line left out, how many rows came before it, to keep line numbers true.
    skipped: list[int] = []
    ragged = []

    def on_ragged(row: csv.InvalidRow) -> str:
        if row.text.strip(layout.separator + " \t\x1a") and not row.text.startswith(("#", "```")):
            ragged.append(row)
            return "error"
        skipped.append(row.number - 1 - layout.first_data_line - len(skipped))
        return "skip"

    fields = [str(index) for index in range(layout.fields)]
    done = 0
    try:
        for batch in csv.open_csv(
            stream,
            csv.ReadOptions(
                use_threads=False,
                block_size=size,
                skip_rows=layout.first_data_line,
                column_names=fields,
            ),
            csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(fields, pa.string())),
        ):
            rows = np.arange(done, done + batch.num_rows)
            done += batch.num_rows
            lines = rows + np.searchsorted(skipped, rows, "right") + layout.first_data_line + 1
            block = _tidy_block(batch, lines, layout, source)
            if len(block.places):
                yield block
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise InputError(
                f"{source}, line {row.number}: {row.actual_columns} field(s) where other lines "
                f"have {row.expected_columns}, in {quoted([row.text])}; correct or remove the "
                f"line, and put quotes around any value that holds {layout.separator!r}"
            ) from None
        if "straddl" in str(error):
            line = done + bisect_right(skipped, done) + layout.first_data_line
            raise InputError(
                f"{source}: a row after line {line} is over {size // 2**20} MB long; look for a "
                "quote that is never closed"
            ) from None
        if "UTF8" in str(error):
            raise UnicodeError from error
        # pyarrow's words for a header with nothing after it.
        if not re.search("Empty CSV|Could not skip", str(error)):
            raise


def _tidy_block(
    batch: pa.RecordBatch, lines: NDArray[np.int64], layout: Layout, source: str
) -> Block:
    empty = _blank(batch.column(0))
    for column in batch.columns[1:]:
        if not empty.any():
            break
        empty &= _blank(column)
    if empty.any():
        batch, lines = batch.filter(pa.array(~empty)), lines[~empty]
    columns, width = batch.columns, len(layout.names)
    for column in columns[width:]:
        if not (blank := _blank(column)).all():
            raise InputError(
                f"{source}, line {lines[blank.argmin()]}: a value to the right of the last "
                "column; remove it, or give its column a name"
            )
    # An open quote in the last column swallows whole rows without upsetting the count of fields.
    if pc.any(pc.match_substring(columns[-1], "\n")).as_py():
        row = f"([^\\n{layout.separator}]*[{layout.separator}]){{{min(width - 1, 999)}}}.*\\n"
        swallowed = pc.match_substring_regex(columns[-1], f"\\n{row}({row}|$)")
        if (at := pc.index(swallowed, True).as_py()) >= 0:
            raise InputError(f"{source}, line {lines[at]}: a quote is not closed; close it")
    return Block(columns[:width], lines)


def _blank(column: pa.Array) -> NDArray[np.bool_]:
    return np.array(pc.equal(pc.ascii_trim_whitespace(column), ""), bool)


def _without_total(blocks: Iterator[Block], source: str, notes: list[str]) -> Iterator[Block]:
    """A spreadsheet's last row is often the sum of the others."""
    last = next(blocks, None)
    if last is None:
        return
    for block in blocks:
        yield last
        last = block
    for column in last.columns[:-1]:
        if cell := tidy(column[-1].as_py()):
            if _TOTAL.fullmatch(cell) and pc.index(column, column[-1]).as_py() == len(column) - 1:
                notes.append(f"Skipped the row of totals on line {last.places[-1]} of {source}.")
                last = Block([each[:-1] for each in last.columns], last.places[:-1])
            break
    if len(last.places):
        yield last
