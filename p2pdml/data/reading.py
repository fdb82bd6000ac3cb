"""Turns a table into rows of numbers, the same way for training, testing and prediction."""

from collections.abc import Iterator, Sequence

import numpy as np

from p2pdml.data.cells import name_key, quoted
from p2pdml.data.columns import ColumnReader, Origin, find_decimal
from p2pdml.data.rows import Rows
from p2pdml.data.table import Table
from p2pdml.errors import InputError


class RowReader:
    """Fills one stored column from each reader, which reads the table's column at its position."""

    def __init__(
        self,
        table: Table,
        readers: Sequence[ColumnReader],
        positions: Sequence[int | None],
        *,
        decimal: str | None = None,
        usual_decimal: str | None = None,
    ) -> None:
        """`decimal` overrules the file; `usual_decimal` serves if the file leaves it in doubt."""
        self._table, self._readers, self._positions = table, readers, positions
        self.decimal, self._usual_decimal = decimal, usual_decimal

    def __iter__(self) -> Iterator[Rows]:
        for index, block in enumerate(self._table.blocks):
            if index == 0:
                self.decimal = self.decimal or find_decimal(block) or self._usual_decimal
            origin = Origin(self._table, block, self.decimal)
            columns = np.empty((len(self._readers), len(block.places)))
            for column, reader, at in zip(columns, self._readers, self._positions, strict=True):
                column[:] = np.nan if at is None else reader.read(block.columns[at], origin)
            if block.sparse is None:
                yield columns.T
            else:
                block.sparse.data[block.sparse.indptr[:-1]] = columns[0]
                yield block.sparse


def locate(
    table: Table,
    wanted: Sequence[str],
    *,
    header: Sequence[str],
    target: str,
    named: bool,
    sparse: bool,
) -> list[int]:
    """Find the `wanted` columns of a training file, which had `header`, in another table."""
    if table.sparse != sparse:
        form = "LIBSVM" if sparse else "a table"
        raise InputError(f"{table.source} must be {form}, as the training data is; convert it")
    if sparse:
        return [0] * len(wanted)
    positions = {name_key(name): at for at, name in enumerate(table.names)}
    keys = [name_key(name) for name in wanted]
    if not table.named or not (named or positions.keys() >= set(keys)):
        names = list(header)
        if len(table.names) == len(names) - 1 and target not in wanted:
            names.remove(target)
        if len(table.names) != len(names):
            raise InputError(
                f"{table.source} has {len(table.names)} column(s), but the training data has "
                f"{len(header)} with its target, and there are no names to match them by; give "
                f"it the columns {quoted(header)} in that order"
            )
        positions = {name_key(name): at for at, name in enumerate(names)}
    if missing := [name for name in wanted if name_key(name) not in positions]:
        raise InputError(
            f"{table.source} lacks the column(s) {quoted(missing)} of the training data; add or "
            f"rename them (it has {quoted(table.names)})"
        )
    return [positions[key] for key in keys]
