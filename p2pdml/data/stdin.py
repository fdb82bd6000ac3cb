"""Endless CSV rows on standard input, each handed over as soon as its line arrives.

Nodes agree on a schema before the first row, so a stream can offer only its header. Scaling and
categories come from its --test file, or from nodes that hold files; failing both, every column is
a number, and is not scaled.
"""

import csv
import math
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from p2pdml.data import cells
from p2pdml.data.encoding import Encoder
from p2pdml.data.layout import SEPARATORS, split_line
from p2pdml.data.schema import Batch, Column, Kind, Schema, Totals
from p2pdml.data.stored import VERSION, Manifest, Store
from p2pdml.errors import InputError
from p2pdml.options.data import DataOptions, listed

MAX_LINE_BYTES = 2**24


def prepare_stdin(options: DataOptions, folder: Path, regression: bool | None) -> list[str]:
    """With no test file, all there is to record is the kind of target."""
    if regression is None:
        raise InputError(
            "rows on stdin cannot show in advance what they predict; list the classes, as in "
            "--classes no,yes, or give --target-kind numbers"
        )
    target = Column("", {"values" if regression else "classes": 0})
    Store(folder).save(Manifest(VERSION, Totals(0, (target,)), {}, {}, width=1, epochs=1))
    return ["Rows on stdin are scaled only if --test or another node's file shows their range."]


class StdinShare:
    steps = examples = None
    drifts = ()

    def __init__(self, options: DataOptions, folder: Path, rank: int) -> None:
        self._options, self._rank, self._store = options, rank, Store(folder)
        self._line = 0
        self._lines = self._read_lines()

    def _read_lines(self) -> Iterator[str]:
        # Not sys.stdin itself: a thread left waiting on its lock would abort Python's exit.
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            while line := stream.readline(MAX_LINE_BYTES):
                self._line += 1
                if len(line) == MAX_LINE_BYTES:
                    raise self._error(f"it is over {MAX_LINE_BYTES:,} bytes long, the limit")
                try:
                    text = line.decode()
                except UnicodeDecodeError:
                    raise self._error("it is not UTF-8 text; convert the stream") from None
                if text.strip(SEPARATORS + " \r\n"):
                    yield text.removeprefix("\ufeff")

    def _error(self, cause: str) -> InputError:
        return InputError(f"stdin, line {self._line}: {cause}")

    def _split(self, line: str, separator: str) -> list[str]:
        try:
            return split_line(line, separator)
        except csv.Error as error:
            raise self._error(f"{error}; send one CSV row a line") from None

    @cached_property
    def _header(self) -> tuple[str, list[str]]:
        line = next(self._lines, None)
        if line is None:
            raise InputError("stdin ended before its header; send column names, then rows")
        separator = max(SEPARATORS, key=line.count)
        names = [
            cells.tidy(name) for name in self._split(line.rstrip(separator + "\r\n"), separator)
        ]
        distinct = len({cells.name_key(name) for name in names})
        if not 2 <= distinct == len(names) or all(cells.number(n) is not None for n in names):
            raise self._error(
                f"{cells.quoted(names)} is no header; begin with a different name for each column"
            )
        return separator, names

    def set_pooled_row_count(self, row_count: int) -> None:
        pass

    def get_classes(self, schema: Schema) -> Sequence[int]:
        return ()

    def totals(self) -> Totals:
        names, sample = self._header[1], self._store.load().totals.as_node(self._rank)
        if self._options.test:
            return sample
        target, ignored, categorical = cells.choose_columns(names, self._options, "stdin")
        if categorical - {target}:
            raise InputError("--categorical on stdin needs a --test file that shows the categories")
        columns = []
        for at, name in enumerate(names):
            # What is named like an identifier or a date counts only if another node uses it.
            kind: Kind = (
                "unused" if at in ignored else "empty" if cells.named_as(name) else "unseen"
            )
            columns.append(Column(name, {kind: self._rank}))
        classes = tuple(listed(self._options.classes))
        columns[target] = replace(sample.columns[0], name=names[target], texts=classes)
        return Totals(self._rank, tuple(columns), forms={"table": self._rank})

    def test_batches(self, schema: Schema) -> Iterator[Batch]:
        return self._store.test_batches(schema) if self._options.test else iter(())

    def batches(self, schema: Schema, start: int = 0) -> Iterator[Batch]:
        """One row a step, whatever the batch size. A resumed node goes on with the next row."""
        rounds = self._options.rounds
        return islice(self._rows(schema), rounds and max(rounds - start, 0))

    def _rows(self, schema: Schema) -> Iterator[Batch]:
        separator, names = self._header
        target, *positions = (
            cells.find_column(name, names, "the network's columns", "stdin")
            for name in (schema.target, *(each.name for each in schema.inputs))
        )
        codes = [{text: code for code, text in enumerate(i.categories)} for i in schema.inputs]
        classes = {cells.class_key(label): code for code, label in enumerate(schema.classes)}
        encoder = Encoder(schema, {each.name: each.categories for each in schema.inputs})
        decimal = cells.DECIMAL_MARKS[self._options.decimal]

        def number(row: list[str], at: int) -> float:
            value = cells.number(row[at], decimal)
            if value is None or abs(value) > cells.LARGEST:
                raise self._error(
                    f"{cells.quoted([row[at]])} in column {names[at]!r} is not a usable number; "
                    "correct it, or see --decimal, --ignore, and --test for categories"
                )
            return value

        for line in self._lines:
            row = self._split(line, separator)
            if len(row) < len(names) or any(cell.strip() for cell in row[len(names) :]):
                raise self._error(f"{len(row)} field(s), but the header has {len(names)}")
            values = [
                known.get(cells.category_key(row[at]), math.nan) if known else number(row, at)
                for at, known in zip(positions, codes, strict=True)
            ]
            y = classes.get(cells.class_key(row[target])) if classes else number(row, target)
            if y is None or math.isnan(y):
                wanted = f"one of {cells.quoted(schema.classes)}" if classes else "a number"
                remedy = "list every class with --classes" if classes else "correct it"
                raise self._error(
                    f"the target {cells.quoted([row[target]])} is not {wanted}; {remedy}"
                )
            yield encoder.features(np.array([[y, *values]], float)), np.array([y])
